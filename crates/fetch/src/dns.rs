//! Asynchronous DNS resolution that follows the system's resolver: the hosts file, then each name of the search list at
//! each name server in order.
//!
//! hickory sends and caches the queries. Its own search loop reports only the last name's error, and one name server's
//! timeout uses up the time of the others, so both loops are here.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use hickory_resolver::config::{ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, Resolver, TokioResolver, system_conf};
use mannerly_core::address;
use mannerly_core::model::fetch_error::FetchError;
use tokio::time::timeout;

/// Each name server gets an equal part at most, so that a lookup reaches the last.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(6);
/// How long an A response waits for the AAAA response, which some name servers never send (RFC 8305, section 3).
const RESOLUTION_DELAY: Duration = Duration::from_millis(200);
/// An address must stay valid until its request starts.
const MIN_TTL: Duration = Duration::from_secs(1);
pub(crate) const MAX_TTL: Duration = Duration::from_secs(300);

/// A host's addresses, IPv6 first.
#[derive(Debug, PartialEq)]
pub(crate) struct Resolution {
    pub addresses: Vec<IpAddr>,
    pub ttl: Duration,
}

/// Initialised on first use, which is inside the runtime.
#[derive(Clone, Default)]
pub(crate) struct DnsResolver(Arc<OnceLock<SystemResolver>>);

struct SystemResolver {
    hosts: Hosts,
    /// One for each name server.
    servers: Vec<TokioResolver>,
    search_domains: Vec<Name>,
    options: ResolverOpts,
}

impl DnsResolver {
    /// Without `may_query`, resolves only what needs no name server: IP addresses, the hosts file and `localhost`.
    pub async fn resolve_host(&self, host: &str, may_query: bool) -> Result<Resolution, FetchError> {
        if let Some(address) = address::parse_ip_literal(host) {
            return Ok(Resolution { addresses: vec![address], ttl: MAX_TTL });
        }
        let resolver = self.0.get_or_init(SystemResolver::from_system);
        let name = parse_host_name(host).ok_or(FetchError::NoSuchHost)?;
        match resolver.find_static_addresses(&name) {
            Some(addresses) => Ok(Resolution { addresses, ttl: MAX_TTL }),
            None if !may_query => Err(FetchError::NoSuchHost),
            None => timeout(LOOKUP_TIMEOUT, resolver.search_name(name))
                .await
                .unwrap_or_else(|_| Err(FetchError::Dns("the name server did not respond".into()))),
        }
    }
}

impl SystemResolver {
    /// Without a system configuration, only the hosts file is used, and never a public name server.
    fn from_system() -> Self {
        let hosts_path = match std::env::var("SystemRoot") {
            Ok(root) if cfg!(windows) => format!(r"{root}\System32\drivers\etc\hosts"),
            _ => "/etc/hosts".to_owned(),
        };
        let (config, options) = system_conf::read_system_conf()
            .unwrap_or_else(|_| (ResolverConfig::from_name_servers(Vec::new()), ResolverOpts::default()));
        Self::new(&std::fs::read(hosts_path).unwrap_or_default(), config, options)
    }

    fn new(hosts_file: &[u8], config: ResolverConfig, mut options: ResolverOpts) -> Self {
        options.timeout = options.timeout.min(LOOKUP_TIMEOUT / config.name_servers().len().max(1) as u32);
        let mut hosts = Hosts::default();
        // The parser fails only on bytes that are not UTF-8.
        drop(hosts.read_hosts_conf(String::from_utf8_lossy(hosts_file).as_bytes()));
        let mut server_options = options.clone();
        server_options.attempts = 0;
        server_options.use_hosts_file = ResolveHosts::Never;
        server_options.cache_size = 16_384;
        server_options.max_active_requests = 2048;
        let (domain, mut search_domains, name_servers) = config.into_parts();
        search_domains.extend(domain.filter(|_| search_domains.is_empty()));
        let servers = name_servers.into_iter().filter_map(|server| {
            let config = ResolverConfig::from_name_servers(vec![server]);
            let builder = Resolver::builder_with_config(config, TokioRuntimeProvider::default());
            builder.with_options(server_options.clone()).build().ok()
        });
        Self { hosts, servers: servers.collect(), search_domains, options }
    }

    fn find_static_addresses(&self, name: &Name) -> Option<Vec<IpAddr>> {
        let lookups = [RecordType::AAAA, RecordType::A]
            .map(|record_type| self.hosts.lookup_static_host(&Query::query(name.clone(), record_type)));
        let addresses: Vec<_> = lookups.iter().flatten().flat_map(list_addresses).collect();
        match addresses.is_empty() {
            true => name.is_localhost().then(|| vec![Ipv6Addr::LOCALHOST.into(), Ipv4Addr::LOCALHOST.into()]),
            false => Some(addresses),
        }
    }

    /// A temporary failure for any name of the search list outweighs the names that do not exist.
    async fn search_name(&self, name: Name) -> Result<Resolution, FetchError> {
        let domains = self.search_domains.iter().filter(|_| !name.is_fqdn());
        let mut names: Vec<_> = domains.filter_map(|domain| name.clone().append_domain(domain).ok()).collect();
        let index = if usize::from(name.num_labels()) > self.options.ndots { 0 } else { names.len() };
        names.insert(index, name);
        let mut error = FetchError::NoSuchHost;
        for mut name in names {
            name.set_fqdn(true);
            match self.query_addresses(&name).await {
                Err(FetchError::NoSuchHost) => {}
                Err(temporary_error) => error = temporary_error,
                resolution => return resolution,
            }
        }
        Err(error)
    }

    async fn query_addresses(&self, name: &Name) -> Result<Resolution, FetchError> {
        let queries = (pin!(self.query_servers(name, RecordType::A)), pin!(self.query_servers(name, RecordType::AAAA)));
        let (ipv4, ipv6) = match select(queries.0, queries.1).await {
            Either::Left((Ok(ipv4), ipv6)) => {
                (Ok(ipv4), timeout(RESOLUTION_DELAY, ipv6).await.ok().and_then(Result::ok))
            }
            Either::Left((ipv4, ipv6)) => (ipv4, ipv6.await.ok()),
            Either::Right((ipv6, ipv4)) => (ipv4.await, ipv6.ok()),
        };
        let lookups = || ipv6.iter().chain(&ipv4);
        let addresses: Vec<_> = lookups().flat_map(list_addresses).collect();
        match lookups().map(Lookup::valid_until).min().filter(|_| !addresses.is_empty()) {
            Some(expiry) => {
                let ttl = expiry.saturating_duration_since(Instant::now()).clamp(MIN_TTL, MAX_TTL);
                Ok(Resolution { addresses, ttl })
            }
            None => Err(ipv4.err().unwrap_or(FetchError::NoSuchHost)),
        }
    }

    /// The next name server is queried only if the previous one fails. A negative response is final.
    async fn query_servers(&self, name: &Name, record_type: RecordType) -> Result<Lookup, FetchError> {
        let mut cause = "no name server is configured".to_owned();
        for server in (0..self.options.attempts.max(1)).flat_map(|_| &self.servers) {
            match timeout(self.options.timeout, server.lookup(name.clone(), record_type)).await {
                Ok(Ok(lookup)) => return Ok(lookup),
                Ok(Err(error)) if error.is_no_records_found() => return Err(FetchError::NoSuchHost),
                Ok(Err(error)) => cause = error.to_string(),
                Err(_) => cause = "the name server did not respond".to_owned(),
            }
        }
        Err(FetchError::Dns(cause))
    }
}

fn list_addresses(lookup: &Lookup) -> impl Iterator<Item = IpAddr> {
    lookup.answers().iter().filter_map(|record| record.data.ip_addr())
}

/// Builds the name from raw labels, since hickory's parser rejects the underscores and leading hyphens of real hosts.
fn parse_host_name(host: &str) -> Option<Name> {
    let mut name = Name::from_labels(host.strip_suffix('.').unwrap_or(host).split('.').map(str::as_bytes)).ok()?;
    name.set_fqdn(host.ends_with('.'));
    Some(name)
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use hickory_resolver::config::NameServerConfig;

    use super::*;

    const ADDRESSES: u8 = 0;
    const SERVFAIL: u8 = 2;
    const NXDOMAIN: u8 = 3;
    const REFUSED: u8 = 5;
    const NO_RESPONSE: u8 = 255;

    /// Responds with `code` for `a.shop`, where `ADDRESSES` has a TTL of 60 s, and with NXDOMAIN for other names.
    fn start_name_server(code: u8) -> NameServerConfig {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let mut config = NameServerConfig::udp(Ipv4Addr::LOCALHOST.into());
        config.connections[0].port = socket.local_addr().unwrap().port();
        std::thread::spawn(move || {
            let mut query = [0; 512];
            while let Ok((_, client)) = socket.recv_from(&mut query) {
                let end = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap() + 5;
                let code = if query[12..].starts_with(b"\x01a\x04shop\0") { code } else { NXDOMAIN };
                let header = [0x81, 0x80 | code, 0, 1, 0, u8::from(code == ADDRESSES), 0, 0, 0, 0];
                let mut response = [&query[..2], &header, &query[12..end]].concat();
                if code == ADDRESSES {
                    let address = if query[end - 3] == 1 { &[127, 0, 0, 9][..] } else { &Ipv6Addr::LOCALHOST.octets() };
                    response.extend(
                        [&[0xc0, 12], &query[end - 4..end], &[0, 0, 0, 60, 0, address.len() as u8], address].concat(),
                    );
                }
                if code != NO_RESPONSE {
                    socket.send_to(&response, client).unwrap();
                }
            }
        });
        config
    }

    fn resolve_host(codes: &[u8], host: &str, may_query: bool) -> Result<Resolution, FetchError> {
        let search_domains = ["corp.", "shop."].map(|domain| domain.parse().unwrap()).into();
        let config =
            ResolverConfig::from_parts(None, search_domains, codes.iter().copied().map(start_name_server).collect());
        let mut options = ResolverOpts::default();
        options.attempts = 1;
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let resolver = SystemResolver::new(b"# caf\xe9\n127.0.0.7 wiki.corp\n", config, options);
            DnsResolver(Arc::new(resolver.into())).resolve_host(host, may_query).await
        })
    }

    #[test]
    fn both_families_are_resolved_with_their_ttl_also_through_the_search_list() {
        for host in ["a.shop", "a.shop.", "a"] {
            let Resolution { addresses, ttl } = resolve_host(&[ADDRESSES], host, true).unwrap();
            assert_eq!((format!("{addresses:?}"), ttl.as_secs().div_ceil(10)), ("[::1, 127.0.0.9]".to_owned(), 6));
        }
    }

    #[test]
    fn next_name_server_is_queried_only_after_a_failure() {
        assert_eq!(resolve_host(&[NXDOMAIN, ADDRESSES], "a.shop", true), Err(FetchError::NoSuchHost));
        for code in [ADDRESSES, SERVFAIL, REFUSED, NO_RESPONSE] {
            let codes = [code, if code == ADDRESSES { NXDOMAIN } else { ADDRESSES }];
            assert!(resolve_host(&codes, "a.shop", true).is_ok(), "{codes:?}");
        }
    }

    #[test]
    fn servfail_is_temporary_despite_a_search_list() {
        assert!(matches!(resolve_host(&[SERVFAIL], "a.shop", true), Err(FetchError::Dns(_))));
    }

    #[test]
    fn hosts_file_needs_no_query_and_may_have_any_encoding() {
        assert_eq!(resolve_host(&[], "wiki.corp", false).unwrap().addresses, [Ipv4Addr::new(127, 0, 0, 7)]);
        assert_eq!(resolve_host(&[ADDRESSES], "a.shop", false), Err(FetchError::NoSuchHost));
    }

    #[test]
    fn host_names_may_contain_underscores_and_leading_hyphens() {
        let name = parse_host_name("-ann_b-.blog.example").unwrap();
        assert_eq!(name.iter().collect::<Vec<_>>(), [&b"-ann_b-"[..], b"blog", b"example"]);
    }
}

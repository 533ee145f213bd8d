//! The resolved addresses and HTTP clients of the open hosts.
//!
//! reqwest's pool has no global limit, so each origin has a client of its own: dropping it closes its connections.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::settings::Settings;
use mannerly_core::{PageUrl, SeedBuffer};
use reqwest::Client;
use reqwest::header::HeaderMap;
use tower::util::MapResponseLayer;

use crate::client_factory::ClientFactory;
use crate::dns::DnsResolver;
use crate::error::{SetupError, convert_client_error};
use crate::ip_filter::IpFilter;
use crate::request::ConnectionReport;

/// The limit for the read buffers that idle connections keep after large bodies.
const MAX_IDLE_BUFFER_BYTES: usize = 16 << 20;

type Addresses = Result<Vec<IpAddr>, FetchError>;

pub(crate) struct ClientPool {
    ip_filter: IpFilter,
    connected_host_sender: flume::Sender<Arc<str>>,
    connected_host_receiver: flume::Receiver<Arc<str>>,
    client_factory: ClientFactory,
    hosts: HashMap<Arc<str>, HostEntry>,
    /// If a proxy resolves names itself: the hosts with a request that does not use that proxy.
    locally_resolved_hosts: Option<HashSet<String>>,
    per_host: usize,
    idle_capacity: IdleCapacity,
}

/// What further clients may keep in idle connections.
struct IdleCapacity {
    client_count: usize,
    buffer_bytes: usize,
}

impl IdleCapacity {
    /// Closes the connections of `host`, once their requests in flight end.
    fn drop_clients(&mut self, host: &mut HostEntry) {
        self.client_count += std::mem::take(&mut host.clients).len();
        self.buffer_bytes += std::mem::take(&mut host.buffer_bytes);
    }

    /// Returns whether the connections of `host` may keep a read buffer of `byte_count` bytes.
    fn try_reserve_buffer(&mut self, host: &mut HostEntry, byte_count: usize) -> bool {
        let growth = if host.clients.is_empty() { 0 } else { byte_count.saturating_sub(host.buffer_bytes) };
        let Some(remaining_bytes) = self.buffer_bytes.checked_sub(growth) else { return false };
        (self.buffer_bytes, host.buffer_bytes) = (remaining_bytes, host.buffer_bytes + growth);
        true
    }
}

struct HostEntry {
    /// In the order in which they are tried.
    addresses: Addresses,
    requires_http1: bool,
    clients: Vec<OriginClient>,
    buffer_bytes: usize,
}

struct OriginClient {
    origin: String,
    client: Client,
    headers: HeaderMap,
}

impl ClientPool {
    pub fn new(settings: &Settings, seeds: &SeedBuffer, max_idle_connections: usize) -> Result<Self, SetupError> {
        let per_host = settings.politeness.per_host.get() as usize;
        let (connected_host_sender, connected_host_receiver) = flume::unbounded();
        let client_factory = ClientFactory::new(settings, seeds)?;
        Ok(Self {
            locally_resolved_hosts: client_factory.proxy_rules().has_remote_resolution().then(HashSet::default),
            ip_filter: IpFilter::new(settings.scope.allow_private),
            connected_host_sender,
            connected_host_receiver,
            client_factory,
            hosts: HashMap::default(),
            per_host,
            idle_capacity: IdleCapacity {
                client_count: (max_idle_connections / per_host).max(1),
                buffer_bytes: MAX_IDLE_BUFFER_BYTES,
            },
        })
    }

    pub async fn trust_seeds(
        &mut self,
        seeds: &SeedBuffer,
        dns: &DnsResolver,
        cached_decision: &mut Option<(u64, bool)>,
    ) {
        self.ip_filter.trust_seeds(seeds, dns, self.client_factory.proxy_rules(), cached_decision).await;
    }

    /// Notes a request for `url`. Returns whether it makes [`Self::may_query_name`] true for its host.
    pub fn register_url(&mut self, url: &PageUrl) -> bool {
        self.locally_resolved_hosts.as_mut().is_some_and(|hosts| {
            !self.client_factory.proxy_rules().is_resolved_remotely(url) && hosts.insert(url.host().to_owned())
        })
    }

    /// Whether the local name servers may be asked for `name`.
    pub fn may_query_name(&self, name: &str) -> bool {
        self.locally_resolved_hosts.as_ref().is_none_or(|hosts| hosts.contains(name))
    }

    /// Returns a channel that receives a host's name each time a connection to it is established.
    pub fn connected_hosts(&self) -> flume::Receiver<Arc<str>> {
        self.connected_host_receiver.clone()
    }

    /// Stores the result of a DNS lookup. Returns the address whose concurrency limit applies to the host.
    pub fn record_addresses(&mut self, name: Arc<str>, addresses: Addresses) -> Option<IpAddr> {
        let host = self.hosts.entry(name).or_insert_with(|| HostEntry {
            addresses: Err(FetchError::NoSuchHost),
            requires_http1: false,
            clients: Vec::new(),
            buffer_bytes: 0,
        });
        match (&mut host.addresses, addresses) {
            // As in RFC 8767, expired addresses outlast a failed lookup.
            (Ok(_), Err(_)) => {}
            // Round-robin DNS reorders its records, so clients are kept while their first address is still listed.
            (Ok(previous), Ok(mut current)) if previous.first().is_some_and(|first| current.contains(first)) => {
                current.sort_by_key(|address| Some(address) != previous.first());
                *previous = current;
            }
            (previous, current) => {
                *previous = current;
                self.idle_capacity.drop_clients(host);
            }
        }
        // Hosts on one server share an IPv4 address more often than an IPv6 address, and the lowest is stable.
        host.addresses.iter().flatten().min().copied()
    }

    /// Replaces the host's clients if an attempt showed that its connections or its first address are unusable, or
    /// if their read buffers do not fit.
    ///
    /// A stalled HTTP/2 connection would otherwise stay in the pool, and time out every later request.
    pub fn record_attempt(&mut self, name: &str, report: ConnectionReport, error: Option<&FetchError>) {
        let Some(host) = self.hosts.get_mut(name) else { return };
        let is_too_large = !self.idle_capacity.try_reserve_buffer(host, report.read_buffer_bytes);
        let addresses = host.addresses.as_deref_mut().unwrap_or_default();
        let has_failed = matches!(error, Some(FetchError::Timeout(_) | FetchError::Connect(_)));
        let first_index = match report.remote_address {
            Some(remote_address) => addresses.iter().position(|address| *address == remote_address).unwrap_or(0),
            None => usize::from(has_failed && addresses.len() > 1),
        };
        // The two families are raced, so only a dead address of the same family makes new connections slow.
        let is_reordered = first_index > 0 && addresses[0].is_ipv4() == addresses[first_index].is_ipv4();
        addresses.rotate_left(first_index);
        host.requires_http1 |= report.requires_http1;
        if has_failed || is_too_large || is_reordered || report.requires_http1 {
            self.idle_capacity.drop_clients(host);
        }
    }

    /// Sends the configured headers to the origin of `seed` too.
    pub fn add_seed(&mut self, seed: &PageUrl) {
        self.client_factory.add_seed_origin(seed.origin());
        for cached in self.hosts.get_mut(seed.host()).into_iter().flat_map(|host| &mut host.clients) {
            cached.headers = self.client_factory.build_headers(&cached.origin);
        }
    }

    pub fn close_host(&mut self, name: &str) {
        self.hosts.remove(name).iter_mut().for_each(|host| self.idle_capacity.drop_clients(host));
        self.locally_resolved_hosts.iter_mut().for_each(|hosts| _ = hosts.remove(name));
    }

    /// Returns the client and the default headers for the origin of `url`.
    ///
    /// A retry uses a new connection, since the previous attempt may have raced with the server closing an idle one.
    pub fn get_client(&mut self, url: &PageUrl, is_retry: bool) -> Result<(Client, HeaderMap), FetchError> {
        let (name, origin) = (url.host(), url.origin());
        let host = self.hosts.get_mut(name).ok_or(FetchError::NoSuchHost)?;
        if let Some(cached) = host.clients.iter().find(|cached| cached.origin == origin && !is_retry) {
            return Ok((cached.client.clone(), cached.headers.clone()));
        }
        let addresses = match &host.addresses {
            Ok(addresses) => self.ip_filter.filter_addresses(origin, addresses)?,
            Err(_) if self.client_factory.proxy_rules().select_proxy(url, false).is_some() => Vec::new(),
            Err(error) => return Err(error.clone()),
        };
        let (sender, name) = (self.connected_host_sender.clone(), Arc::<str>::from(name));
        let notification_layer = MapResponseLayer::new(move |connection| {
            drop(sender.send(name.clone()));
            connection
        });
        let is_cached = self.idle_capacity.client_count > 0 && !is_retry;
        let max_idle = if is_cached { self.per_host } else { 0 };
        let client = self
            .client_factory
            .create_builder(url, &addresses, host.requires_http1)?
            .pool_max_idle_per_host(max_idle)
            .connector_layer(notification_layer)
            .build()
            .map_err(convert_client_error)?;
        let headers = self.client_factory.build_headers(origin);
        if is_cached {
            self.idle_capacity.client_count -= 1;
            host.clients.push(OriginClient {
                origin: origin.to_owned(),
                client: client.clone(),
                headers: headers.clone(),
            });
        }
        Ok((client, headers))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_connections_with_large_read_buffers_are_bounded() {
        let mut pool = ClientPool::new(&Settings::default(), &SeedBuffer::default(), 100).unwrap();
        for index in 1..=30 {
            let url = PageUrl::parse(&format!("http://a{index}.test/")).unwrap();
            pool.ip_filter = IpFilter::new(true);
            pool.record_addresses(url.host().into(), Ok(vec![[127, 0, 0, index].into()]));
            pool.get_client(&url, false).unwrap();
            pool.record_attempt(
                url.host(),
                ConnectionReport { read_buffer_bytes: 1 << 20, ..Default::default() },
                None,
            );
        }
        assert_eq!(pool.hosts.values().map(|host| host.clients.len()).sum::<usize>(), 16);
        pool.close_host("a1.test");
        assert_eq!(pool.idle_capacity.buffer_bytes, 1 << 20);
    }

    #[test]
    fn address_order_follows_failures_and_successes_and_survives_a_lookup() {
        let mut pool = ClientPool::new(&Settings::default(), &SeedBuffer::default(), 8).unwrap();
        let addresses = [1, 2, 3].map(|octet| IpAddr::from([127, 0, 0, octet]));
        let get_first = |pool: &ClientPool| pool.hosts["a"].addresses.as_ref().unwrap()[0];
        pool.record_addresses("a".into(), Ok(addresses.into()));
        pool.record_attempt("a", ConnectionReport::default(), Some(&FetchError::Timeout(Default::default())));
        assert_eq!(get_first(&pool), addresses[1]);
        pool.record_attempt("a", ConnectionReport { remote_address: Some(addresses[2]), ..Default::default() }, None);
        assert_eq!(pool.record_addresses("a".into(), Ok(addresses.into())), Some(addresses[0]));
        assert_eq!(get_first(&pool), addresses[2]);
        pool.record_addresses("a".into(), Ok(addresses[..1].into()));
        assert_eq!(get_first(&pool), addresses[0]);
    }
}

//! Prevents server-side request forgery: links and redirects from public sites cannot reach private addresses.

use std::net::IpAddr;

use foldhash::HashSet;
use futures_util::{StreamExt, stream};
use mannerly_core::SeedBuffer;
use mannerly_core::address::{self, AddressClass};
use mannerly_core::model::fetch_error::FetchError;

use crate::dns::DnsResolver;
use crate::proxy::ProxyRules;

const MAX_CONCURRENT_LOOKUPS: usize = 32;
/// Bounds the time spent on a long seed list when no name server responds.
const MAX_FAILED_LOOKUPS: usize = 64;

pub(crate) struct IpFilter {
    allowed: AddressClass,
    private_origins: HashSet<String>,
}

impl IpFilter {
    pub fn new(allow_private: bool) -> Self {
        Self {
            allowed: if allow_private { AddressClass::LinkLocal } else { AddressClass::Public },
            private_origins: HashSet::default(),
        }
    }

    /// Returns the `addresses` allowed for `origin`. The connection is pinned to them, which prevents DNS rebinding.
    pub fn filter_addresses(&self, origin: &str, addresses: &[IpAddr]) -> Result<Vec<IpAddr>, FetchError> {
        let allowed =
            if self.private_origins.contains(origin) { self.allowed.max(AddressClass::Private) } else { self.allowed };
        let permitted: Vec<_> =
            addresses.iter().copied().filter(|address| AddressClass::from_ip(*address) <= allowed).collect();
        match permitted.is_empty() {
            true => Err(addresses.first().map_or(FetchError::NoSuchHost, |address| FetchError::Private(*address))),
            false => Ok(permitted),
        }
    }

    pub async fn trust_seeds(
        &mut self,
        seeds: &SeedBuffer,
        dns: &DnsResolver,
        proxy_rules: &ProxyRules,
        cached_decision: &mut Option<(u64, bool)>,
    ) {
        let fingerprint = seeds.fingerprint();
        if self.allowed == AddressClass::Public
            && cached_decision.is_none_or(|(cached_fingerprint, _)| cached_fingerprint != fingerprint)
        {
            *cached_decision = are_all_private(seeds, dns, proxy_rules).await.map(|all| (fingerprint, all));
        }
        if *cached_decision == Some((fingerprint, true)) {
            self.allowed = self.allowed.max(AddressClass::Private);
        }
        if self.allowed == AddressClass::Public {
            let private = seeds.iter().filter(|seed| is_private_literal(seed.host()));
            self.private_origins.extend(private.map(|seed| seed.origin().to_owned()));
        }
    }
}

fn is_private_literal(host: &str) -> bool {
    host == "localhost"
        || address::parse_ip_literal(host).is_some_and(|ip| AddressClass::from_ip(ip) == AddressClass::Private)
}

/// Returns `None` if no seed resolves, or if more than `MAX_FAILED_LOOKUPS` lookups fail before a public one is found.
async fn are_all_private(seeds: &SeedBuffer, dns: &DnsResolver, proxy_rules: &ProxyRules) -> Option<bool> {
    let mut last_host = String::new();
    let hosts = seeds.iter().filter(|seed| std::mem::replace(&mut last_host, seed.host().to_owned()) != seed.host());
    let mut lookups = stream::iter(hosts)
        .map(|seed| async move {
            let may_query = !proxy_rules.is_resolved_remotely(&seed);
            (dns.resolve_host(seed.host(), may_query).await.map(|resolution| resolution.addresses), may_query)
        })
        .buffer_unordered(MAX_CONCURRENT_LOOKUPS);
    let (mut all_private, mut failure_count) = (None, 0);
    while let Some((addresses, may_query)) = lookups.next().await {
        match addresses {
            Ok(addresses)
                if addresses.iter().any(|address| AddressClass::from_ip(*address) == AddressClass::Public) =>
            {
                return Some(false);
            }
            Ok(_) => all_private = Some(true),
            // Only the proxy knows the address, so it counts as public.
            Err(_) if !may_query => return Some(false),
            Err(FetchError::Dns(_)) if failure_count == MAX_FAILED_LOOKUPS => return None,
            Err(FetchError::Dns(_)) => failure_count += 1,
            Err(_) => {}
        }
    }
    all_private
}

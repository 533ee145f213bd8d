//! The politeness receipt: measured request statistics for each host.

use mannerly_core::Timestamp;
use mannerly_core::model::state::HostState;
use mannerly_core::model::statistics::RobotsVersion;
use serde::Serialize;

use super::serialize::serialize_rfc3339;
use super::snapshot::CrawlSnapshot;
use crate::error::Result;

/// The request statistics of one host over all runs and passes. They are measured, not derived from the settings.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The host name, without `www.` unless only that name was crawled.
    pub host: String,
    /// The names that the statistics cover, with all their schemes and ports: `host`, and its `www.` name if both were
    /// crawled.
    pub host_names: Vec<String>,
    /// Requests sent, including robots.txt, redirects and retries.
    pub requests: u64,
    /// Attempts that failed before a request was sent: in DNS, connecting or TLS, or at a private address.
    pub unsent: u64,
    /// Bytes of complete or truncated response bodies, before decompression.
    pub bytes: u64,
    /// The minimum interval between the starts of consecutive requests, rounded down.
    pub min_gap_ms: Option<u64>,
    /// The maximum number of concurrent requests.
    pub most_at_once: usize,
    /// The `Crawl-delay` of its robots.txt, in seconds.
    pub crawl_delay: Option<f64>,
    /// The number of `Retry-After` pauses.
    pub pauses: u64,
    /// The total duration of those pauses.
    pub paused_ms: u64,
    /// The number of its URLs whose outcome is `blocked`.
    pub blocked: u64,
    /// The last 50 versions of its robots.txt files, oldest first.
    pub robots: Vec<RobotsFileVersion>,
    /// The number of older versions, which `robots` omits.
    pub earlier_robots: u64,
}

/// One version of a robots.txt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RobotsFileVersion {
    /// The origin that it applied to.
    pub origin: String,
    /// When this version was first fetched.
    #[serde(serialize_with = "serialize_rfc3339")]
    pub fetched_at: Timestamp,
    /// When this version was last fetched.
    #[serde(serialize_with = "serialize_rfc3339")]
    pub confirmed_at: Timestamp,
    /// The HTTP status of the final response, after any redirects.
    pub status: u16,
    /// The SHA-256 of the body, if the status was 2xx.
    pub sha256: Option<String>,
}

impl Receipt {
    fn new(key: &str, state: HostState) -> Self {
        let (host, host_names) = (state.get_display_name(key), state.list_host_names());
        let HostState { statistics, politeness_state, .. } = state;
        let convert_version = |RobotsVersion { origin, status, sha256, first, last }| RobotsFileVersion {
            origin: origin.to_string(),
            fetched_at: first,
            confirmed_at: last,
            status,
            sha256,
        };
        let crawl_delay = politeness_state.crawl_delay;
        Self {
            host_names: if host_names.is_empty() { vec![host.clone()] } else { host_names },
            host,
            requests: statistics.requests,
            unsent: statistics.unsent,
            bytes: statistics.bytes,
            min_gap_ms: statistics.min_gap_us.map(|gap| gap / 1000),
            most_at_once: statistics.max_in_flight,
            crawl_delay: (!crawl_delay.is_zero()).then_some(crawl_delay.as_secs_f64()),
            pauses: statistics.pauses,
            paused_ms: statistics.paused_us / 1000,
            blocked: statistics.blocked,
            robots: statistics.robots.into_iter().map(convert_version).collect(),
            earlier_robots: statistics.evicted_robots_version_count,
        }
    }
}

/// Iterates over the hosts with at least one request attempt, ordered by host key, in constant memory.
pub(crate) fn iter_receipts(snapshot: &mut CrawlSnapshot) -> impl Iterator<Item = Result<Receipt>> {
    let receipts = snapshot.iter_hosts().map(|host| host.map(|(name, state)| Receipt::new(&name, state)));
    receipts.filter(|receipt| !receipt.as_ref().is_ok_and(|receipt| receipt.requests + receipt.unsent == 0))
}

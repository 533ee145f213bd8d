//! Politeness limits, and the state that decides when a host may receive its next request.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Timestamp, is_default};

const MAX_ADAPTIVE_DELAY: Duration = Duration::from_secs(30);

/// The politeness settings that the scheduler enforces.
#[derive(Debug, Clone, Copy)]
pub struct PolitenessLimits {
    pub delay: Duration,
    pub per_host: usize,
    pub concurrency: usize,
}

/// The state of a host when a request to it was sent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Dispatch {
    /// The time since the previous request started or, if it needed a new connection, since that was established.
    pub interval: Option<Duration>,
    /// Includes this request.
    pub in_flight_count: usize,
}

/// Why the scheduler stops sending requests to a host. The serde form is the store's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SuspensionReason {
    /// Its `Crawl-delay` exceeds the longest wait.
    CrawlDelay { delay: Duration, until: Timestamp },
    /// Its `Retry-After` exceeds the longest wait.
    RetryAfter { until: Timestamp },
    /// Every request fails.
    Down,
    /// The hosts with its registrable domain and its address respond only with 429 or 503.
    GroupDown,
    /// It responded with a bot challenge.
    Challenge,
    /// It responded with 403 to many consecutive requests.
    Forbidden,
}

/// The state that is stored so that a host's request interval is kept across a restart.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PolitenessState {
    pub last_start: Timestamp,
    pub last_end: Timestamp,
    /// That of the last response.
    #[serde(rename = "think_ms", with = "millis")]
    pub time_to_first_byte: Duration,
    /// From `Retry-After`.
    #[serde(skip_serializing_if = "is_default")]
    pub paused_until: Timestamp,
    /// The longest `Crawl-delay` of the host's origins, or zero.
    #[serde(rename = "crawl_delay_ms", with = "millis", skip_serializing_if = "is_default")]
    pub crawl_delay: Duration,
    /// The backoff after the last response. It is used only for reporting.
    #[serde(rename = "backoff_ms", with = "millis", skip_serializing_if = "is_default")]
    pub backoff: Duration,
}

impl PolitenessState {
    /// Whether the host has a `Crawl-delay`, or a `Retry-After` pause that lasts beyond `now`.
    pub fn has_requested_delay(&self, now: Timestamp) -> bool {
        self.paused_until > now || !self.crawl_delay.is_zero()
    }

    pub fn get_max_connections(&self, limits: &PolitenessLimits) -> usize {
        if self.crawl_delay.is_zero() { limits.per_host } else { 1 }
    }

    /// Returns the earliest start of the next request. `backoff` is added to the delay. No other code computes the
    /// delay.
    pub fn get_ready_time(&self, limits: &PolitenessLimits, backoff: Duration) -> Timestamp {
        let gap = limits.delay.max(self.crawl_delay).saturating_add(backoff);
        let earliest_start = if self.get_max_connections(limits) > 1 {
            self.last_start + gap
        } else if limits.delay.is_zero() {
            self.last_end + gap
        } else {
            self.last_end + gap.max(self.time_to_first_byte.min(MAX_ADAPTIVE_DELAY))
        };
        earliest_start.max(self.paused_until)
    }

    /// Assumes that a request ended at `time`, as one may have just before a crash.
    pub fn assume_request_at(&mut self, time: Timestamp) {
        self.last_start = self.last_start.max(time);
        self.last_end = self.last_end.max(time);
    }

    /// Merges `other`, which may be older than `self`.
    pub fn merge(&mut self, other: Self) {
        if other.last_end >= self.last_end {
            (self.last_end, self.time_to_first_byte, self.backoff) =
                (other.last_end, other.time_to_first_byte, other.backoff);
        }
        self.last_start = self.last_start.max(other.last_start);
        self.paused_until = self.paused_until.max(other.paused_until);
    }
}

mod millis {
    use super::*;

    pub fn serialize<S: serde::Serializer>(duration: &Duration, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_u64(duration.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX))
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
        u64::deserialize(input).map(Duration::from_millis)
    }
}

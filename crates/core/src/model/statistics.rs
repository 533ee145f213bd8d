//! Measured statistics of the requests to one host.
//!
//! The serde forms are the store's format: add fields with defaults, and never rename one.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::politeness::Dispatch;
use crate::{Timestamp, is_default};

/// Bounds the history of a robots.txt that changes on every request, such as one that contains a timestamp.
const MAX_ROBOTS_VERSIONS: usize = 50;

/// A host's totals over all runs and passes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostStatistics {
    pub requests: u64,
    /// Attempts that failed before a request was sent.
    #[serde(skip_serializing_if = "is_default")]
    pub unsent: u64,
    pub bytes: u64,
    /// The total duration of all requests.
    pub busy_us: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub min_gap_us: Option<u64>,
    #[serde(rename = "most_at_once")]
    pub max_in_flight: usize,
    #[serde(skip_serializing_if = "is_default")]
    pub pauses: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub paused_us: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub blocked: u64,
    /// Oldest first.
    pub robots: Vec<RobotsVersion>,
    #[serde(rename = "robots_forgotten", skip_serializing_if = "is_default")]
    pub evicted_robots_version_count: u64,
}

/// One version of robots.txt, and the period in which it was observed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RobotsVersion {
    pub origin: Arc<str>,
    pub status: u16,
    /// The hash of the body, if the response had a file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sha256: Option<String>,
    pub first: Timestamp,
    pub last: Timestamp,
}

impl HostStatistics {
    pub fn record_request(&mut self, dispatch: Dispatch, duration: Duration, bytes: u64) {
        // The first request has no predecessor, even if one was assumed after a crash.
        let gap = dispatch.interval.filter(|_| self.requests > 0).map(to_micros);
        self.min_gap_us = self.min_gap_us.into_iter().chain(gap).min();
        self.max_in_flight = self.max_in_flight.max(dispatch.in_flight_count);
        self.requests += 1;
        self.bytes += bytes;
        self.busy_us = self.busy_us.saturating_add(to_micros(duration));
    }

    pub fn record_pause(&mut self, pause: Duration) {
        self.pauses += 1;
        self.paused_us = self.paused_us.saturating_add(to_micros(pause));
    }

    pub fn record_robots_version(&mut self, version: RobotsVersion) {
        match self.robots.iter_mut().rfind(|known| known.origin == version.origin) {
            Some(known) if (known.status, &known.sha256) == (version.status, &version.sha256) => {
                known.last = version.last;
            }
            _ => self.robots.push(version),
        }
        if self.robots.len() > MAX_ROBOTS_VERSIONS {
            self.robots.remove(0);
            self.evicted_robots_version_count += 1;
        }
    }

    /// Returns the mean duration of a request.
    pub fn get_mean_duration(&self) -> Duration {
        Duration::from_micros(self.busy_us / self.requests.max(1))
    }
}

fn to_micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `statuses` are one origin's consecutive responses, and `expected` the versions that remain.
    #[track_caller]
    fn assert_versions(
        statuses: impl IntoIterator<Item = u16>,
        expected: impl IntoIterator<Item = u16>,
        evicted_count: u64,
    ) {
        let (mut statistics, now) = (HostStatistics::default(), Timestamp::default());
        for status in statuses {
            statistics.record_robots_version(RobotsVersion {
                origin: "http://a".into(),
                status,
                sha256: None,
                first: now,
                last: now,
            });
        }
        assert!(statistics.robots.iter().map(|version| version.status).eq(expected), "{statistics:?}");
        assert_eq!(statistics.evicted_robots_version_count, evicted_count);
    }

    #[test]
    fn each_change_of_robots_txt_is_a_version() {
        assert_versions([200, 200, 200], [200], 0);
        assert_versions([200, 404, 404, 200], [200, 404, 200], 0);
        assert_versions(400..460, 410..460, 10);
    }
}

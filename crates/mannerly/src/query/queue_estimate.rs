//! Estimates the time to fetch the queued URLs, and names the factor that limits each host's request rate.

use std::cmp::Reverse;
use std::fmt;
use std::time::Duration;

use mannerly_core::model::counters::Counters;
use mannerly_core::model::state::{CrawlState, HostState};
use mannerly_core::scheduler::{PolitenessLimits, PolitenessState};
use mannerly_core::{Timestamp, get_host_key};
use serde::Serialize;

use super::serialize::serialize_millis;

const MAX_LISTED_HOSTS: usize = 5;

/// The factor that limits a host's request rate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LimitingFactor {
    /// The `--delay` setting.
    Delay,
    /// The `Crawl-delay` of its robots.txt.
    CrawlDelay,
    /// A `Retry-After` pause.
    RetryAfter,
    /// Backoff after recent failures.
    #[serde(rename = "back-off")]
    Backoff,
    /// Its mean response time.
    #[serde(rename = "answers")]
    ResponseTime,
    /// The `--max-rate` setting.
    MaxRate,
}

impl fmt::Display for LimitingFactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Delay => "--delay",
            Self::CrawlDelay => "Crawl-delay",
            Self::RetryAfter => "Retry-After",
            Self::Backoff => "backoff",
            Self::ResponseTime => "responses",
            Self::MaxRate => "--max-rate",
        })
    }
}

/// A host with queued URLs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BusyHost {
    /// The host name.
    pub host: String,
    /// The number of its queued URLs that the page limits allow.
    pub queued: u64,
    /// The factor that limits its request rate.
    pub waits_for: LimitingFactor,
    /// The remainder of a `Retry-After` pause; otherwise the delay per request.
    #[serde(rename = "wait_ms", serialize_with = "serialize_millis")]
    pub wait: Duration,
}

/// An estimate of the remaining work, from the URLs queued now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct QueueEstimate {
    /// The time to fetch the queued URLs under the politeness limits. Undiscovered URLs add to it.
    #[serde(rename = "time_left_ms", serialize_with = "serialize_millis")]
    pub time_left: Duration,
    /// The number of hosts with URLs to request.
    pub busy_hosts: u64,
    /// The 5 hosts with the longest queues.
    pub busiest: Vec<BusyHost>,
}

/// Accumulates a [`QueueEstimate`] one host at a time.
pub(crate) struct QueueEstimator<'a> {
    crawl: &'a CrawlState,
    limits: PolitenessLimits,
    now: Timestamp,
    remaining_pages: u64,
    /// The crawl's queued URLs, minus those that the added hosts will not request.
    total_queued_count: u64,
    /// The queued URLs that the added hosts will request.
    added_queued_count: u64,
    /// The combined request rate of the added hosts.
    requests_per_second: f64,
    estimate: QueueEstimate,
}

impl<'a> QueueEstimator<'a> {
    pub fn new(crawl: &'a CrawlState, counters: &Counters, now: Timestamp) -> Self {
        Self {
            crawl,
            limits: crawl.settings_snapshot.limits(),
            now,
            remaining_pages: crawl.get_remaining_pages(counters),
            total_queued_count: counters.queued(),
            added_queued_count: 0,
            requests_per_second: 0.0,
            estimate: QueueEstimate::default(),
        }
    }

    pub fn add_host(&mut self, name: &str, host: &HostState) {
        let crawl = self.crawl;
        let active_origins =
            host.origins.iter().filter(|origin| host.find_suspension(&origin.origin, crawl.run).is_none());
        let host_budget = crawl.get_remaining_host_pages(host);
        let queued = active_origins.map(|origin| origin.queued).sum::<u64>().min(host_budget);
        self.total_queued_count = self.total_queued_count.saturating_sub(host.queued() - queued);
        self.added_queued_count += queued;
        if queued.min(self.remaining_pages) == 0 {
            return;
        }
        let interval = self.get_request_interval(host);
        self.requests_per_second += 1.0 / interval.as_secs_f64();
        let remaining_pause = host.politeness_state.paused_until.since(self.now);
        let host_time = remaining_pause.saturating_add(multiply_duration(interval, queued));
        self.estimate.time_left = self.estimate.time_left.max(host_time);
        self.estimate.busy_hosts += 1;

        let (waits_for, wait) = self.get_limiting_factor(host);
        let busiest = &mut self.estimate.busiest;
        let index = busiest
            .partition_point(|other| (Reverse(other.queued), get_host_key(&other.host)) < (Reverse(queued), name));
        if index < MAX_LISTED_HOSTS {
            let queued = queued.min(self.remaining_pages);
            busiest.insert(index, BusyHost { host: host.get_display_name(name), queued, waits_for, wait });
            busiest.truncate(MAX_LISTED_HOSTS);
        }
    }

    /// Returns the estimate for the added hosts only, for a cluster worker that owns a subset of the hosts.
    pub fn finish_for_added_hosts(self) -> QueueEstimate {
        Self { total_queued_count: self.added_queued_count, ..self }.finish()
    }

    /// Returns the estimate for the whole crawl, assuming that the added hosts' combined rate applies to all of it.
    pub fn finish(self) -> QueueEstimate {
        let mut estimate = self.estimate;
        if estimate.busy_hosts == 0 {
            return estimate;
        }
        let interval = Duration::try_from_secs_f64(1.0 / self.requests_per_second).unwrap_or(Duration::MAX);
        let min_interval = self.crawl.settings_snapshot.min_global_interval;
        let total_time =
            multiply_duration(interval.max(min_interval), self.total_queued_count.min(self.remaining_pages));
        // A page limit ends the crawl without waiting for the slowest host.
        let reaches_page_limit = self.remaining_pages < self.total_queued_count;
        estimate.time_left = if reaches_page_limit { total_time } else { estimate.time_left.max(total_time) };
        if min_interval > interval {
            for host in estimate.busiest.iter_mut().filter(|host| host.waits_for != LimitingFactor::RetryAfter) {
                if multiply_duration(min_interval, estimate.busy_hosts) > host.wait {
                    (host.waits_for, host.wait) = (LimitingFactor::MaxRate, min_interval);
                }
            }
        }
        estimate
    }

    /// Returns the interval between request starts on `host`, at its mean response time.
    fn get_request_interval(&self, host: &HostState) -> Duration {
        let (start, response_time) = (Timestamp::default(), host.statistics.get_mean_duration());
        let politeness_state = PolitenessState {
            last_start: start,
            last_end: start + response_time,
            time_to_first_byte: response_time,
            paused_until: start,
            ..host.politeness_state
        };
        let connections = politeness_state.get_max_connections(&self.limits).try_into().unwrap_or(u32::MAX);
        politeness_state
            .get_ready_time(&self.limits, politeness_state.backoff)
            .since(start)
            .max(response_time / connections)
            .max(Duration::from_micros(1))
    }

    fn get_limiting_factor(&self, host: &HostState) -> (LimitingFactor, Duration) {
        let (politeness_state, response_time) = (&host.politeness_state, host.statistics.get_mean_duration());
        let delay = self.limits.delay.max(politeness_state.crawl_delay);
        if politeness_state.paused_until > self.now {
            (LimitingFactor::RetryAfter, politeness_state.paused_until.since(self.now))
        } else if !politeness_state.backoff.is_zero() {
            (LimitingFactor::Backoff, delay.saturating_add(politeness_state.backoff))
        } else if response_time >= delay {
            (LimitingFactor::ResponseTime, response_time)
        } else if politeness_state.crawl_delay > self.limits.delay {
            (LimitingFactor::CrawlDelay, delay)
        } else {
            (LimitingFactor::Delay, delay)
        }
    }
}

fn multiply_duration(duration: Duration, factor: u64) -> Duration {
    duration.saturating_mul(factor.try_into().unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use mannerly_core::model::counters;
    use mannerly_core::model::state::OriginState;
    use mannerly_core::settings::Settings;

    use super::LimitingFactor::{Backoff, CrawlDelay, Delay, MaxRate, ResponseTime, RetryAfter};
    use super::*;

    /// Two hosts have 10 queued URLs each and a delay of 2 s. `modify_host` applies to the one listed first.
    #[track_caller]
    fn assert_estimate(
        toml: &str,
        modify_host: impl Fn(&mut HostState),
        expected_factor: LimitingFactor,
        expected_seconds: u64,
    ) {
        let settings = Settings::from_toml(toml.as_bytes(), |_| None).unwrap();
        let limits = PolitenessLimits { delay: Duration::from_secs(2), per_host: 1, concurrency: 8 };
        let settings_snapshot = Arc::new(settings.get_snapshot(limits, std::iter::empty()));
        let crawl = CrawlState { settings_snapshot, budget: settings.limits.budget(), ..CrawlState::default() };
        let mut counters = Counters::default();
        counters.add(counters::QUEUED, 20);
        let mut host = HostState::default();
        host.origins.push(OriginState { queued: 10, ..OriginState::default() });

        let mut estimator = QueueEstimator::new(&crawl, &counters, Timestamp::default());
        estimator.add_host("b", &host);
        modify_host(&mut host);
        estimator.add_host("a", &host);
        let estimate = estimator.finish();
        assert_eq!(estimate.busiest[0].waits_for, expected_factor);
        assert_eq!(estimate.time_left, Duration::from_secs(expected_seconds));
    }

    #[test]
    fn limiting_factor_determines_the_remaining_time() {
        let pause_end = Timestamp::default() + Duration::from_secs(60);
        assert_estimate("", |_| {}, Delay, 20);
        assert_estimate("", |host| host.politeness_state.crawl_delay = Duration::from_secs(5), CrawlDelay, 50);
        assert_estimate("", |host| host.politeness_state.backoff = Duration::from_secs(1), Backoff, 30);
        assert_estimate("", |host| host.politeness_state.paused_until = pause_end, RetryAfter, 80);
        assert_estimate("", |host| host.statistics.busy_us = 3_000_000, ResponseTime, 60);
        assert_estimate("politeness.max_rate = 0.25", |_| {}, MaxRate, 80);
        assert_estimate("limits.max_pages = 4", |_| {}, Delay, 4);
        assert_estimate("limits.max_pages_per_host = 3", |_| {}, Delay, 6);
    }

    #[test]
    fn limiting_factors_serialize_to_the_documented_values() {
        let json = serde_json::to_string(&[Delay, CrawlDelay, RetryAfter, Backoff, ResponseTime, MaxRate]).unwrap();
        assert_eq!(json, r#"["delay","crawl-delay","retry-after","back-off","answers","max-rate"]"#);
    }
}

//! Measures each request: for its host's statistics, for the crawl's counters and for live monitoring.

use std::time::Duration;

use mannerly_core::Timestamp;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::state::HostState;
use mannerly_core::model::{counters, timeline};
use mannerly_core::request::RequestKind;
use mannerly_core::scheduler::RetryDecision;
use mannerly_fetch::FetchResult;

use crate::frontier::Frontier;
use crate::query::{LATENCY_BOUNDS_MS, QueueEstimate, QueueEstimator, get_latency_bucket};

/// An estimate visits every open host, which is too costly for every commit unless there are few.
const ESTIMATE_INTERVAL: Duration = Duration::from_millis(500);
const FEW_HOSTS: usize = 32;

/// What this process has sent and received since it started, and the work that remains for it.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Activity {
    /// The completed requests.
    pub traffic: Traffic,
    /// The queues of the hosts that this process has open.
    pub queue_estimate: QueueEstimate,
}

/// Totals of requests, including robots.txt and retries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Request counts, parallel to [`Traffic::CLASSES`].
    pub by_class: [u64; 5],
    /// Request counts by the lowest of [`Traffic::TIME_BOUNDS`] that they did not exceed. The last has no bound.
    pub by_time: [u64; 11],
    /// The sum of their durations.
    pub time: Duration,
    /// Body bytes before decompression.
    pub bytes: u64,
    /// Pauses that hosts requested with `Retry-After`.
    pub pauses: u64,
}

impl Traffic {
    /// `error` is a request without a complete response, or with a status of no other class.
    pub const CLASSES: [&str; 5] = ["2xx", "3xx", "4xx", "5xx", "error"];
    /// In milliseconds.
    pub const TIME_BOUNDS: [u64; 10] = LATENCY_BOUNDS_MS;

    /// The total number of requests.
    pub fn requests(&self) -> u64 {
        self.by_class.iter().sum()
    }

    fn record_request(&mut self, status: Option<u16>, elapsed: Duration, bytes: u64) {
        let class_index = status.filter(|status| (200..600).contains(status)).map_or(4, |status| status / 100 - 2);
        self.by_class[usize::from(class_index)] += 1;
        self.by_time[get_latency_bucket(elapsed)] += 1;
        self.time = self.time.saturating_add(elapsed);
        self.bytes += bytes;
    }
}

/// Keeps plain sums, which reach the crawl's counters once per commit and not once per request.
pub(super) struct MetricsRecorder {
    traffic: Traffic,
    flushed_traffic: Traffic,
    unflushed_page_count: i64,
    next_estimate_at: Timestamp,
    /// The open hosts are only this worker's share of the crawl's.
    is_shared: bool,
}

impl MetricsRecorder {
    /// `traffic` is that of this run's earlier sessions.
    pub fn new(traffic: Traffic, is_shared: bool) -> Self {
        let next_estimate_at = Timestamp::default();
        Self { traffic, flushed_traffic: traffic, unflushed_page_count: 0, next_estimate_at, is_shared }
    }

    /// Must be called before the result's politeness state is merged into `host`.
    pub fn record_attempt(&mut self, host: &mut HostState, result: &FetchResult<RequestKind>) {
        let is_page = matches!(result.request.payload, RequestKind::Page(_));
        self.unflushed_page_count += i64::from(is_page && result.retry_decision == RetryDecision::Done);
        let pause_start = host.politeness_state.paused_until.max(result.politeness_state.last_end);
        if result.politeness_state.paused_until > pause_start {
            host.statistics.record_pause(result.politeness_state.paused_until.since(pause_start));
            self.traffic.pauses += 1;
        }
        let (status, bytes) = match &result.result {
            Ok(response) => (Some(response.status.as_u16()), response.bytes_received()),
            Err(FetchError::Timeout(_) | FetchError::InvalidResponse(_)) => (None, 0),
            Err(_) => return host.statistics.unsent += 1,
        };
        host.statistics.record_request(result.dispatch, result.elapsed, bytes);
        self.traffic.record_request(status, result.elapsed, bytes);
    }

    /// Adds the sums to the frontier's counters. Must directly precede a commit.
    pub fn flush_counters(&mut self, frontier: &mut Frontier, now: Timestamp) {
        let flushed = std::mem::replace(&mut self.flushed_traffic, self.traffic);
        if self.traffic != flushed {
            frontier.add_to_counter(counters::REQUESTS, (self.traffic.requests() - flushed.requests()) as i64);
            frontier.add_to_counter(counters::BYTES, (self.traffic.bytes - flushed.bytes) as i64);
        }
        if let page_count @ 1.. = std::mem::take(&mut self.unflushed_page_count) {
            frontier.add_to_counter(&timeline::key(now.since(frontier.crawl().pass_started_at)), page_count);
        }
    }

    pub fn update_activity(&mut self, activity: &mut Activity, frontier: &Frontier, now: Timestamp) {
        activity.traffic = self.traffic;
        if now >= self.next_estimate_at || frontier.hosts().len() <= FEW_HOSTS {
            self.next_estimate_at = now + ESTIMATE_INTERVAL;
            let mut estimator = QueueEstimator::new(frontier.crawl(), frontier.counters(), now);
            frontier.hosts().for_each(|(name, host)| estimator.add_host(name, host));
            activity.queue_estimate =
                if self.is_shared { estimator.finish_for_added_hosts() } else { estimator.finish() };
        }
    }
}

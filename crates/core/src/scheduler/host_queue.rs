//! The request queue, retries and politeness state of one host key.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::backoff::{BackoffState, CompletedAttempt, HOST_FAILURE_TIMEOUT};
use super::feedback::{Feedback, ResponseClass, RetryDecision};
use crate::address::get_registrable_domain;
use crate::model::politeness::{PolitenessLimits, PolitenessState, SuspensionReason};
use crate::request::FetchRequest;
use crate::{PageUrl, Timestamp};

/// A `Retry-After` or Crawl-delay longer than this suspends the host.
const MAX_WAIT: Duration = Duration::from_secs(300);
/// A request with this rank precedes even retries. No sender uses it.
const URGENT_RANK: i64 = i64::MIN + 1;

#[derive(Debug, Clone, Copy)]
pub(super) struct ResolvedAddress {
    /// `None` after a failed lookup. The next request reports the error, unless a proxy resolves the name.
    pub ip: Option<IpAddr>,
    pub expires_at: Timestamp,
}

/// The position in a [`HostQueue`] of the request to send next.
enum NextRequest {
    Retry((Timestamp, u64)),
    New((i64, u64)),
}

/// Selects the requests that may start by their payload. `None` selects all.
pub type PayloadFilter<T> = Option<fn(&T) -> bool>;

#[derive(Debug)]
pub(super) struct QueuedRequest<T> {
    pub request: FetchRequest<T>,
    pub attempt_count: u8,
    pub first_started_at: Option<Timestamp>,
}

#[derive(Debug)]
pub(super) struct HostQueue<T> {
    pub key: Arc<str>,
    /// The hash of its registrable domain.
    pub domain_hash: u64,
    pub politeness_state: PolitenessState,
    /// By host name, since the names with one key may have different addresses.
    pub addresses: BTreeMap<Arc<str>, ResolvedAddress>,
    pub is_resolving: bool,
    pub in_flight: usize,
    /// The key of its entry in the scheduler's ready queue.
    pub scheduled_time: Option<Timestamp>,
    /// It is queued for the concurrency limit of its address, or for the rate limit of its group.
    pub is_waiting: bool,
    pub suspension: Option<SuspensionReason>,
    /// No request starts while this is above zero.
    pub hold_count: usize,
    backoff: BackoffState,
    /// Requests that have not been attempted, by rank and sequence number.
    new_requests: BTreeMap<(i64, u64), FetchRequest<T>>,
    /// By retry time and sequence number.
    retries: BTreeMap<(Timestamp, u64), QueuedRequest<T>>,
    sequence_number: u64,
}

impl<T> HostQueue<T> {
    pub fn new(key: Arc<str>, politeness_state: PolitenessState) -> Self {
        Self {
            domain_hash: xxh3_64(get_registrable_domain(&key).as_bytes()),
            key,
            politeness_state,
            addresses: BTreeMap::new(),
            is_resolving: false,
            in_flight: 0,
            scheduled_time: None,
            is_waiting: false,
            suspension: None,
            hold_count: 0,
            backoff: BackoffState::default(),
            new_requests: BTreeMap::new(),
            retries: BTreeMap::new(),
            sequence_number: 0,
        }
    }

    pub fn push(&mut self, request: FetchRequest<T>) {
        self.sequence_number += 1;
        self.new_requests.insert((request.rank, self.sequence_number), request);
    }

    /// Moves the unattempted request for `url` to the front. Returns whether there is one.
    pub fn promote_request(&mut self, url: &PageUrl) -> bool {
        let found = self.new_requests.extract_if(.., |_, request| request.url == *url).next();
        found
            .map(|((_, sequence_number), request)| self.new_requests.insert((URGENT_RANK, sequence_number), request))
            .is_some()
    }

    pub fn drain(&mut self) -> Vec<FetchRequest<T>> {
        let retries = std::mem::take(&mut self.retries).into_values().map(|queued| queued.request);
        std::mem::take(&mut self.new_requests).into_values().chain(retries).collect()
    }

    /// Returns `None` if the queue is empty, the host is held or at its concurrency limit, or a lookup is in flight.
    pub fn next_request_time(&self, limits: &PolitenessLimits) -> Option<Timestamp> {
        if self.in_flight >= self.politeness_state.get_max_connections(limits)
            || self.is_resolving
            || self.hold_count > 0
        {
            return None;
        }
        let available_at =
            if self.new_requests.is_empty() { self.retries.first_key_value()?.0.0 } else { Timestamp::default() };
        Some(available_at.max(self.get_ready_time(limits)))
    }

    /// Returns a suspension if `Retry-After` or Crawl-delay exceeds `MAX_WAIT`.
    pub fn check_excessive_wait(&self, limits: &PolitenessLimits, now: Timestamp) -> Option<SuspensionReason> {
        let PolitenessState { paused_until, crawl_delay, .. } = self.politeness_state;
        let until = self.politeness_state.get_ready_time(limits, Duration::ZERO);
        if paused_until > now + MAX_WAIT {
            Some(SuspensionReason::RetryAfter { until })
        } else if crawl_delay > MAX_WAIT.max(limits.delay) && until > now {
            Some(SuspensionReason::CrawlDelay { delay: crawl_delay, until })
        } else {
            None
        }
    }

    /// The URL that [`Self::start_attempt`] would return at `now`.
    pub fn peek_url(&self, now: Timestamp, filter: PayloadFilter<T>) -> Option<&PageUrl> {
        let request = match self.select_request(now, filter)? {
            NextRequest::Retry(key) => &self.retries.get(&key)?.request,
            NextRequest::New(key) => self.new_requests.get(&key)?,
        };
        Some(&request.url)
    }

    /// The time of the first retry that `accepts` selects.
    pub fn find_retry_time(&self, accepts: fn(&T) -> bool) -> Option<Timestamp> {
        self.retries.iter().find(|(_, retry)| accepts(&retry.request.payload)).map(|((due, _), _)| *due)
    }

    pub fn start_attempt(&mut self, now: Timestamp, filter: PayloadFilter<T>) -> Option<QueuedRequest<T>> {
        let mut queued = match self.select_request(now, filter)? {
            NextRequest::Retry(key) => self.retries.remove(&key)?,
            NextRequest::New(key) => {
                QueuedRequest { request: self.new_requests.remove(&key)?, attempt_count: 0, first_started_at: None }
            }
        };
        queued.attempt_count += 1;
        queued.first_started_at.get_or_insert(now);
        self.in_flight += 1;
        self.politeness_state.last_start = now;
        Some(queued)
    }

    pub fn complete_attempt(
        &mut self,
        limits: &PolitenessLimits,
        (started_at, now): (Timestamp, Timestamp),
        queued: QueuedRequest<T>,
        feedback: Feedback,
    ) -> RetryDecision {
        self.in_flight -= 1;
        self.politeness_state.last_end = now;
        self.politeness_state.time_to_first_byte = feedback.time_to_first_byte;
        if let Some(retry_after) = feedback.retry_after {
            self.politeness_state.paused_until = self.politeness_state.paused_until.max(now + retry_after);
        }
        let attempt =
            CompletedAttempt { url: &queued.request.url, is_first_attempt: queued.attempt_count == 1, started_at, now };
        self.backoff.record_attempt(&attempt, feedback.class, limits.delay);
        self.politeness_state.backoff = self.backoff.extra_delay;

        let failed = feedback.class.is_retryable();
        if feedback.class == ResponseClass::Challenge {
            self.suspension = Some(SuspensionReason::Challenge);
        } else if self.backoff.is_access_denied() {
            self.suspension = Some(SuspensionReason::Forbidden);
        } else if failed && self.suspension.is_none() {
            let down = self.backoff.is_down(self.get_ready_time(limits)).then_some(SuspensionReason::Down);
            self.suspension = self.check_excessive_wait(limits, now).or(down);
        }

        let retry_at = now + Duration::from_secs(3u64.saturating_pow(u32::from(queued.attempt_count) - 1));
        let estimated_retry_end = retry_at.max(self.get_ready_time(limits)) + now.since(started_at);
        let exceeds_timeout = queued.request.is_awaited
            && estimated_retry_end > queued.first_started_at.unwrap_or(started_at) + HOST_FAILURE_TIMEOUT;
        let is_requeued = self.suspension.is_some() && (failed || feedback.class == ResponseClass::Challenge);
        if is_requeued || (failed && queued.attempt_count < queued.request.max_attempts && !exceeds_timeout) {
            self.sequence_number += 1;
            self.retries.insert((retry_at, self.sequence_number), queued);
            return RetryDecision::Retry;
        }
        RetryDecision::Done
    }

    /// Due retries precede new requests, except while probing, or if it is the final attempt and the host is failing.
    fn select_request(&self, now: Timestamp, filter: PayloadFilter<T>) -> Option<NextRequest> {
        let is_accepted = |request: &FetchRequest<T>| filter.is_none_or(|accepts| accepts(&request.payload));
        let mut urgent_requests = self.new_requests.range((URGENT_RANK, 0)..=(URGENT_RANK, u64::MAX));
        if let Some((key, _)) = urgent_requests.find(|(_, request)| is_accepted(request)) {
            return Some(NextRequest::New(*key));
        }
        let needs_probe = self.backoff.needs_probe();
        let mut new_requests = self.new_requests.iter().filter(|(_, request)| is_accepted(request));
        // Probe with the lowest-priority URL to distinguish a failing path prefix from a failing host.
        let new_request = if needs_probe { new_requests.next_back() } else { new_requests.next() };
        let retry = self.retries.iter().find(|(_, retry)| is_accepted(&retry.request)).filter(|((due, _), retry)| {
            let is_last = retry.attempt_count + 1 >= retry.request.max_attempts;
            *due <= now && (new_request.is_none() || !(needs_probe || is_last && self.backoff.is_failing()))
        });
        retry.map(|(key, _)| NextRequest::Retry(*key)).or(new_request.map(|(key, _)| NextRequest::New(*key)))
    }

    fn get_ready_time(&self, limits: &PolitenessLimits) -> Timestamp {
        self.politeness_state.get_ready_time(limits, self.backoff.extra_delay)
    }
}

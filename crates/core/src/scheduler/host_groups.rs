//! The rate limit and the backoff of hosts that share a registrable domain and an IP address.
//!
//! Such hosts are usually wildcard subdomains of one application, whose load is the sum of their request rates.

use std::collections::{BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::backoff::{HOST_FAILURE_TIMEOUT, MAX_BACKOFF, increase_backoff};
use super::feedback::{Feedback, ResponseClass};
use crate::Timestamp;

/// Over all workers.
const MAX_REQUESTS_PER_DELAY: usize = 8;
/// A group backs off once this many of its hosts have responded with 429 or 503 within `THROTTLE_LIFETIME`.
const MIN_THROTTLED_HOSTS: usize = 3;
const THROTTLE_LIFETIME: Duration = Duration::from_secs(120);
/// A group is not down before its backoff has increased this many times without a successful response.
const MIN_INCREASES_WHEN_DOWN: u32 = 3;
const MIN_BACKOFF: Duration = Duration::from_millis(5);
const MIN_EVICTION_THRESHOLD: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GroupKey {
    pub domain_hash: u64,
    /// `None` if the lookup failed. A proxy may still resolve the name.
    pub ip: Option<IpAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Admission {
    Granted,
    /// [`HostGroups::pop_waiting_host`] will return the host.
    Queued,
    /// The group is down, and the host must be suspended.
    Refused,
}

#[derive(Debug)]
pub(super) struct HostGroups {
    delay: Duration,
    /// This worker's share of `MAX_REQUESTS_PER_DELAY`.
    capacity: usize,
    /// A group outlives its hosts, since a host with one page may be closed within the delay.
    groups: HashMap<GroupKey, Group>,
    /// Exactly one entry for each group that has waiting hosts.
    timers: BTreeSet<(Timestamp, GroupKey)>,
    /// The number of groups at which the expired ones are evicted.
    eviction_threshold: usize,
}

#[derive(Debug, Default)]
struct Group {
    /// The start time and the host id of the latest requests, oldest first.
    recent_starts: VecDeque<(Timestamp, usize)>,
    waiting_hosts: VecDeque<usize>,
    /// The latest hosts that responded with 429 or 503, oldest first.
    throttled_hosts: VecDeque<(Timestamp, Arc<str>)>,
    /// Added to the delay.
    backoff: Duration,
    increased_at: Timestamp,
    paused_until: Timestamp,
    /// The time of the first increase of `backoff` since the last successful response, and the number of increases.
    failure_streak: Option<(Timestamp, u32)>,
}

impl HostGroups {
    pub fn new(delay: Duration) -> Self {
        Self {
            delay,
            capacity: MAX_REQUESTS_PER_DELAY,
            groups: HashMap::default(),
            timers: BTreeSet::new(),
            eviction_threshold: MIN_EVICTION_THRESHOLD,
        }
    }

    pub fn set_worker_count(&mut self, worker_count: usize) {
        self.capacity = (MAX_REQUESTS_PER_DELAY / worker_count.max(1)).max(1);
    }

    pub fn admit_host(&mut self, now: Timestamp, key: GroupKey, host_id: usize) -> Admission {
        let Some(group) = self.groups.get_mut(&key) else { return Admission::Granted };
        let ready_time = group.get_ready_time(self.delay, self.capacity);
        if ready_time <= now {
            return Admission::Granted;
        }
        if group.is_down(now) {
            return Admission::Refused;
        }
        if group.waiting_hosts.is_empty() {
            self.timers.insert((ready_time, key));
        }
        group.waiting_hosts.push_back(host_id);
        Admission::Queued
    }

    /// Returns a queued host that [`Self::admit_host`] would not queue again at `now`.
    pub fn pop_waiting_host(&mut self, now: Timestamp) -> Option<usize> {
        while let Some(&(time, key)) = self.timers.first().filter(|(time, _)| *time <= now) {
            let group = self.groups.entry(key).or_default();
            let ready_time = group.get_ready_time(self.delay, self.capacity);
            if ready_time > now && !group.is_down(now) {
                self.timers.remove(&(time, key));
                self.timers.insert((ready_time, key));
                continue;
            }
            let host_id = group.waiting_hosts.pop_front();
            if group.waiting_hosts.is_empty() {
                self.timers.remove(&(time, key));
            }
            return host_id;
        }
        None
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub fn record_start(&mut self, now: Timestamp, key: GroupKey, host_id: usize) {
        if self.groups.len() >= self.eviction_threshold {
            self.groups.retain(|_, group| !group.is_expired(now, self.delay));
            self.eviction_threshold = MIN_EVICTION_THRESHOLD.max(2 * self.groups.len());
        }
        let recent_starts = &mut self.groups.entry(key).or_default().recent_starts;
        if recent_starts.len() == MAX_REQUESTS_PER_DELAY {
            recent_starts.pop_front();
        }
        recent_starts.push_back((now, host_id));
    }

    /// Stops counting the latest request of `host_id`.
    pub fn remove_start(&mut self, key: GroupKey, host_id: usize) {
        if let Some(group) = self.groups.get_mut(&key)
            && let Some(index) = group.recent_starts.iter().rposition(|(_, id)| *id == host_id)
        {
            group.recent_starts.remove(index);
        }
    }

    pub fn record_feedback(&mut self, now: Timestamp, key: GroupKey, host_key: &Arc<str>, feedback: Feedback) {
        let Some(group) = self.groups.get_mut(&key) else { return };
        match feedback.class {
            ResponseClass::Throttled => group.record_throttle(now, host_key, feedback.retry_after, self.delay),
            ResponseClass::Normal | ResponseClass::Forbidden => {
                group.failure_streak = None;
                group.backoff = if group.backoff < MIN_BACKOFF { Duration::ZERO } else { group.backoff * 7 / 8 };
            }
            _ => {}
        }
    }
}

impl Group {
    /// During backoff the requests are also evenly spaced, since a rate limiter rejects a burst at any mean rate.
    fn get_ready_time(&self, delay: Duration, capacity: usize) -> Timestamp {
        let window = delay.saturating_add(self.backoff);
        let get_start = |index| self.recent_starts.iter().nth_back(index).map(|(start, _)| *start);
        let window_end = get_start(capacity - 1).map(|start| start + window);
        let gap_end = get_start(0).filter(|_| !self.backoff.is_zero()).map(|start| start + window / capacity as u32);
        window_end.max(gap_end).unwrap_or_default().max(self.paused_until)
    }

    /// Without this state, each of many hosts would have to fail separately at the group's reduced rate.
    fn is_down(&self, now: Timestamp) -> bool {
        self.failure_streak.is_some_and(|(started_at, increase_count)| {
            increase_count >= MIN_INCREASES_WHEN_DOWN && now > started_at + HOST_FAILURE_TIMEOUT
        })
    }

    fn is_expired(&self, now: Timestamp, delay: Duration) -> bool {
        let last_start = self.recent_starts.back().map(|(start, _)| *start).unwrap_or_default();
        self.waiting_hosts.is_empty() && last_start + delay + THROTTLE_LIFETIME < now
    }

    fn record_throttle(&mut self, now: Timestamp, host_key: &Arc<str>, retry_after: Option<Duration>, delay: Duration) {
        self.throttled_hosts.retain(|(time, key)| key != host_key && *time + delay + THROTTLE_LIFETIME > now);
        self.throttled_hosts.push_back((now, host_key.clone()));
        if self.throttled_hosts.len() < MIN_THROTTLED_HOSTS {
            return;
        }
        self.throttled_hosts.drain(..self.throttled_hosts.len() - MIN_THROTTLED_HOSTS);
        // Each host obeys its own `Retry-After` in full. The others may be healthy, so their pause is bounded.
        self.paused_until = self.paused_until.max(now + retry_after.unwrap_or_default().min(MAX_BACKOFF));
        // The responses of one window count as one.
        if now >= self.increased_at + delay + self.backoff {
            (self.backoff, self.increased_at) = (increase_backoff(self.backoff, delay), now);
            self.paused_until = self.paused_until.max(now + self.backoff);
            self.failure_streak.get_or_insert((now, 0)).1 += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expired_groups_are_evicted() {
        let mut groups = HostGroups::new(Duration::from_secs(1));
        for index in 0..10_000 {
            let now = Timestamp::default() + Duration::from_secs(index);
            groups.record_start(now, GroupKey { domain_hash: index, ip: None }, 0);
        }
        assert!(groups.groups.len() <= MIN_EVICTION_THRESHOLD, "{} groups", groups.groups.len());
    }
}

//! Determines which request may be sent next, and when.
//!
//! The scheduler never blocks: it returns the time to wait for. Sending a request requires a [`Permit`], which only
//! [`Scheduler::poll`] creates, once the host's delay has elapsed, both the host and its IP address are below their
//! concurrency limits, and its group is below its rate limit. Every pushed request ends exactly once, with
//! [`RetryDecision::Done`] or in a [`Step::Cancel`].
//!
//! A host is all the names with one [`PageUrl::host_key`], and any of those names identifies it.

mod backoff;
mod feedback;
mod host_groups;
mod host_queue;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use slab::Slab;

pub use self::feedback::{Feedback, ResponseClass, RetryDecision};
use self::host_groups::{Admission, GroupKey, HostGroups};
pub use self::host_queue::PayloadFilter;
use self::host_queue::{HostQueue, QueuedRequest, ResolvedAddress};
pub use crate::model::politeness::{Dispatch, PolitenessLimits, PolitenessState, SuspensionReason};
use crate::request::FetchRequest;
use crate::robots::AuthorizedRequest;
use crate::{PageUrl, Timestamp, get_host_key};

const MIN_CONCURRENCY_PER_IP: usize = 8;

/// The permission to send one attempt of a request.
#[derive(Debug)]
pub struct Permit<T> {
    host_id: usize,
    ip: Option<IpAddr>,
    started_at: Timestamp,
    dispatch: Dispatch,
    queued: QueuedRequest<T>,
}

impl<T> Permit<T> {
    pub fn request(&self) -> &FetchRequest<T> {
        &self.queued.request
    }

    pub fn is_retry(&self) -> bool {
        self.queued.attempt_count > 1
    }

    pub fn dispatch(&self) -> Dispatch {
        self.dispatch
    }

    pub fn started_at(&self) -> Timestamp {
        self.started_at
    }
}

/// The next action for the caller of [`Scheduler::poll`].
#[derive(Debug)]
pub enum Step<T> {
    /// Resolve this host name, then call [`Scheduler::record_address`].
    Resolve(Arc<str>),
    /// Send this request, then call [`Scheduler::complete_request`].
    Fetch(Permit<T>),
    Cancel(CancelledRequests<T>),
    WaitUntil(Timestamp),
    /// There is nothing to do until a request is pushed, or a request or lookup completes.
    Idle,
}

/// Requests that were removed from a host's queue and will not be sent.
#[derive(Debug)]
pub struct CancelledRequests<T> {
    /// The host key.
    pub host: Arc<str>,
    pub requests: Vec<FetchRequest<T>>,
    /// If set, every request to the host is cancelled until the host is closed and opened again.
    pub suspension: Option<SuspensionReason>,
}

/// The requests in flight to one IP address, and the hosts that are waiting for its concurrency limit.
#[derive(Debug, Default)]
struct IpSlot {
    in_flight: usize,
    waiting_hosts: VecDeque<usize>,
}

#[derive(Debug)]
pub struct Scheduler<T> {
    limits: PolitenessLimits,
    hosts: Slab<HostQueue<T>>,
    host_ids: HashMap<Arc<str>, usize>,
    /// Host ids, ordered by the time of their next request.
    ready_queue: BTreeSet<(Timestamp, usize)>,
    ip_slots: HashMap<IpAddr, IpSlot>,
    /// Addresses where a request has completed since their waiting hosts were last checked.
    released_ips: Vec<IpAddr>,
    groups: HostGroups,
    payload_filter: PayloadFilter<T>,
    /// Hosts that were due, but had no request that `payload_filter` accepts.
    deferred_hosts: BTreeSet<usize>,
    cancellations: VecDeque<CancelledRequests<T>>,
    /// The number of requests and DNS lookups in flight.
    active_count: usize,
}

impl<T> Scheduler<T> {
    pub fn new(limits: PolitenessLimits) -> Self {
        Self {
            limits,
            hosts: Slab::new(),
            host_ids: HashMap::default(),
            ready_queue: BTreeSet::new(),
            ip_slots: HashMap::default(),
            released_ips: Vec::new(),
            groups: HostGroups::new(limits.delay),
            payload_filter: None,
            deferred_hosts: BTreeSet::new(),
            cancellations: VecDeque::new(),
            active_count: 0,
        }
    }

    /// Merges a host's stored state and sets its `crawl_delay`. Call it before pushing the host's first request.
    pub fn open_host(&mut self, now: Timestamp, name: &str, politeness_state: PolitenessState) {
        let id = self.get_or_insert_host(name);
        let state = &mut self.hosts[id].politeness_state;
        state.merge(politeness_state);
        state.crawl_delay = politeness_state.crawl_delay;
        // The wall clock may have been set back since the state was stored.
        (state.last_start, state.last_end) = (state.last_start.min(now), state.last_end.min(now));
        self.reschedule_host(id);
    }

    /// Cancels the host's queued requests and discards its state. Does nothing while a request or lookup is in flight.
    ///
    /// Returns the host names whose addresses it discarded.
    pub fn close_host(&mut self, name: &str) -> Vec<Arc<str>> {
        let is_idle = |host: &HostQueue<T>| host.in_flight == 0 && !host.is_resolving;
        let Some(id) = self.find_host(name).filter(|id| is_idle(&self.hosts[*id])) else { return Vec::new() };
        self.cancel_queued_requests(id);
        let host = self.hosts.remove(id);
        self.host_ids.remove(&host.key);
        host.addresses.into_keys().collect()
    }

    /// Divides the rate limit of each group of hosts among `worker_count` schedulers.
    pub fn set_worker_count(&mut self, worker_count: usize) {
        self.groups.set_worker_count(worker_count);
    }

    /// Defers the requests that `filter` rejects, until it is set to `None`.
    pub fn set_payload_filter(&mut self, filter: PayloadFilter<T>) {
        self.payload_filter = filter;
        while let Some(id) = filter.is_none().then(|| self.deferred_hosts.pop_first()).flatten() {
            if self.hosts.contains(id) {
                self.reschedule_host(id);
            }
        }
    }

    pub fn push(&mut self, request: AuthorizedRequest<T>) {
        let id = self.get_or_insert_host(request.url.host());
        self.hosts[id].push(request.into_inner());
        self.reschedule_host(id);
    }

    /// Cancels the host's queued requests. Requests in flight are unaffected.
    pub fn cancel_host(&mut self, name: &str) {
        if let Some(id) = self.find_host(name) {
            self.cancel_queued_requests(id);
        }
    }

    /// Starts no request to the host until [`Self::resume_host`] has been called as often as this.
    pub fn hold_host(&mut self, name: &str) {
        if let Some(&id) = self.host_ids.get(get_host_key(name)) {
            self.hosts[id].hold_count += 1;
            self.reschedule_host(id);
        }
    }

    pub fn resume_host(&mut self, name: &str) {
        if let Some(&id) = self.host_ids.get(get_host_key(name)) {
            self.hosts[id].hold_count = self.hosts[id].hold_count.saturating_sub(1);
            self.reschedule_host(id);
        }
    }

    /// Makes the queued request for `url` the next of its host. Returns whether there is one.
    pub fn promote_request(&mut self, url: &PageUrl) -> bool {
        self.host_ids.get(get_host_key(url.host())).is_some_and(|id| self.hosts[*id].promote_request(url))
    }

    /// Completes a [`Step::Resolve`]. `ip` is `None` if the lookup failed.
    pub fn record_address(&mut self, now: Timestamp, name: &str, ip: Option<IpAddr>, ttl: Duration) {
        self.active_count = self.active_count.saturating_sub(1);
        if let Some(id) = self.find_host(name) {
            let host = &mut self.hosts[id];
            host.addresses.insert(name.into(), ResolvedAddress { ip, expires_at: now + ttl });
            host.is_resolving = false;
            self.reschedule_host(id);
        }
    }

    /// Forces a new DNS lookup before the next request to `name`.
    pub fn invalidate_address(&mut self, name: &str) {
        if let Some(address) = self.find_host(name).and_then(|id| self.hosts[id].addresses.get_mut(name)) {
            address.expires_at = Timestamp::default();
        }
    }

    /// Moves the start of the host's last request to `now`, since the server receives it only after the handshake.
    pub fn record_connection(&mut self, now: Timestamp, name: &str) {
        if let Some(id) = self.find_host(name) {
            let host = &mut self.hosts[id];
            host.politeness_state.last_start = now;
            if let Some(address) = host.addresses.get(name) {
                let group_key = GroupKey { domain_hash: host.domain_hash, ip: address.ip };
                self.groups.remove_start(group_key, id);
                self.groups.record_start(now, group_key, id);
            }
            self.reschedule_host(id);
        }
    }

    /// Returns the next action. `admit` is the last check before each request, and its error is the time to wait for.
    pub fn poll(&mut self, now: Timestamp, mut admit: impl FnMut() -> Result<(), Timestamp>) -> Step<T> {
        loop {
            if let Some(cancelled) = self.cancellations.pop_front() {
                return Step::Cancel(cancelled);
            }
            if self.active_count >= self.limits.concurrency {
                return Step::Idle;
            }
            let first_ready = self.ready_queue.first().copied();
            let due_host = first_ready.filter(|(request_time, _)| *request_time <= now).map(|(_, id)| id);
            let Some(id) = self.pop_waiting_host(now).or(due_host) else {
                let wake_times = first_ready.map(|(time, _)| time).into_iter().chain(self.groups.next_timer());
                return wake_times.min().map_or(Step::Idle, Step::WaitUntil);
            };
            if let Some(step) = self.poll_host(now, id, &mut admit) {
                return step;
            }
        }
    }

    /// Consumes `permit`, so that a concurrency slot cannot be released twice.
    pub fn complete_request(
        &mut self,
        now: Timestamp,
        permit: Permit<T>,
        feedback: Feedback,
    ) -> (RetryDecision, PolitenessState) {
        self.active_count -= 1;
        if let Some((ip, ip_slot)) = permit.ip.and_then(|ip| Some((ip, self.ip_slots.get_mut(&ip)?))) {
            ip_slot.in_flight -= 1;
            self.released_ips.push(ip);
        }
        let host = &mut self.hosts[permit.host_id];
        let group_key = GroupKey { domain_hash: host.domain_hash, ip: permit.ip };
        self.groups.record_feedback(now, group_key, &host.key, feedback);
        if permit.ip.is_none() && feedback.class == ResponseClass::PermanentError {
            // The name does not exist, so no server received a request.
            self.groups.remove_start(group_key, permit.host_id);
        }
        let was_suspended = host.suspension.is_some();
        let retry_decision = host.complete_attempt(&self.limits, (permit.started_at, now), permit.queued, feedback);
        if host.suspension.is_some() && !was_suspended {
            self.cancellations.push_back(CancelledRequests {
                host: host.key.clone(),
                requests: host.drain(),
                suspension: host.suspension,
            });
        }
        let politeness_state = host.politeness_state;
        self.reschedule_host(permit.host_id);
        (retry_decision, politeness_state)
    }

    fn find_host(&self, name: &str) -> Option<usize> {
        self.host_ids.get(get_host_key(name)).copied()
    }

    fn get_or_insert_host(&mut self, name: &str) -> usize {
        self.find_host(name).unwrap_or_else(|| {
            let key = Arc::<str>::from(get_host_key(name));
            let id = self.hosts.insert(HostQueue::new(key.clone(), PolitenessState::default()));
            self.host_ids.insert(key, id);
            id
        })
    }

    /// Updates the host's entry in `ready_queue`. It must be called after every change to a host.
    fn reschedule_host(&mut self, id: usize) {
        let host = &mut self.hosts[id];
        if host.suspension.is_some() {
            return self.cancel_queued_requests(id);
        }
        let request_time = host.next_request_time(&self.limits).filter(|_| !host.is_waiting);
        // A host whose delay may require a suspension is checked immediately instead of after the delay.
        let last_end = host.politeness_state.last_end;
        let request_time = request_time.map(|request_time| {
            if host.check_excessive_wait(&self.limits, last_end).is_some() { last_end } else { request_time }
        });
        self.set_scheduled_time(id, request_time);
    }

    fn set_scheduled_time(&mut self, id: usize, request_time: Option<Timestamp>) {
        let previous_time = std::mem::replace(&mut self.hosts[id].scheduled_time, request_time);
        if previous_time != request_time {
            previous_time.map(|previous_time| self.ready_queue.remove(&(previous_time, id)));
            request_time.map(|request_time| self.ready_queue.insert((request_time, id)));
        }
    }

    fn cancel_queued_requests(&mut self, id: usize) {
        self.set_scheduled_time(id, None);
        let host = &mut self.hosts[id];
        let requests = host.drain();
        if !requests.is_empty() {
            self.cancellations.push_back(CancelledRequests {
                host: host.key.clone(),
                requests,
                suspension: host.suspension,
            });
        }
    }

    fn pop_waiting_host(&mut self, now: Timestamp) -> Option<usize> {
        loop {
            let id = self.pop_host_waiting_for_ip_slot().or_else(|| self.groups.pop_waiting_host(now))?;
            // The host may have been closed while it waited.
            if let Some(host) = self.hosts.get_mut(id) {
                host.is_waiting = false;
                return Some(id);
            }
        }
    }

    fn pop_host_waiting_for_ip_slot(&mut self) -> Option<usize> {
        let ip_limit = self.concurrency_per_ip();
        while let Some(&ip) = self.released_ips.last() {
            let ip_slot = self.ip_slots.entry(ip).or_default();
            if ip_slot.in_flight < ip_limit
                && let Some(id) = ip_slot.waiting_hosts.pop_front()
            {
                return Some(id);
            }
            if ip_slot.in_flight == 0 {
                self.ip_slots.remove(&ip);
            }
            self.released_ips.pop();
        }
        None
    }

    fn poll_host(
        &mut self,
        now: Timestamp,
        id: usize,
        admit: &mut impl FnMut() -> Result<(), Timestamp>,
    ) -> Option<Step<T>> {
        let ip_limit = self.concurrency_per_ip();
        let host = &mut self.hosts[id];
        let request_time = host.next_request_time(&self.limits);
        if let Some(suspension) = request_time.and_then(|_| host.check_excessive_wait(&self.limits, now)) {
            host.suspension = Some(suspension);
            self.cancel_queued_requests(id);
            return None;
        }
        if request_time.is_none_or(|request_time| request_time > now) {
            self.set_scheduled_time(id, request_time);
            return None;
        }
        let url = host.peek_url(now, self.payload_filter);
        if let (None, Some(accepts)) = (url, self.payload_filter) {
            let retry_time = host.find_retry_time(accepts);
            self.deferred_hosts.insert(id);
            self.set_scheduled_time(id, retry_time);
            return None;
        }
        let name = url.map_or(&*host.key, PageUrl::host);
        let Some(&ResolvedAddress { ip, .. }) = host.addresses.get(name).filter(|address| address.expires_at > now)
        else {
            let step = Step::Resolve(name.into());
            host.is_resolving = true;
            self.active_count += 1;
            self.set_scheduled_time(id, None);
            return Some(step);
        };
        let group_key = GroupKey { domain_hash: host.domain_hash, ip };
        match self.groups.admit_host(now, group_key, id) {
            Admission::Granted => {}
            Admission::Queued => {
                host.is_waiting = true;
                self.set_scheduled_time(id, None);
                return None;
            }
            Admission::Refused => {
                host.suspension = Some(SuspensionReason::GroupDown);
                self.cancel_queued_requests(id);
                return None;
            }
        }
        if let Some(ip_slot) =
            ip.and_then(|ip| self.ip_slots.get_mut(&ip)).filter(|ip_slot| ip_slot.in_flight >= ip_limit)
        {
            host.is_waiting = true;
            ip_slot.waiting_hosts.push_back(id);
            self.set_scheduled_time(id, None);
            return None;
        }
        if let Err(until) = admit() {
            self.set_scheduled_time(id, request_time);
            return Some(Step::WaitUntil(until));
        }
        let interval = (host.politeness_state.last_start != Timestamp::default())
            .then(|| now.since(host.politeness_state.last_start));
        let dispatch = Dispatch { interval, in_flight_count: host.in_flight + 1 };
        let queued = host.start_attempt(now, self.payload_filter)?;
        if let Some(ip) = ip {
            self.ip_slots.entry(ip).or_default().in_flight += 1;
        }
        self.groups.record_start(now, group_key, id);
        self.active_count += 1;
        self.reschedule_host(id);
        Some(Step::Fetch(Permit { host_id: id, ip, started_at: now, dispatch, queued }))
    }

    fn concurrency_per_ip(&self) -> usize {
        MIN_CONCURRENCY_PER_IP.max(self.limits.per_host)
    }
}

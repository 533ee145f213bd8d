//! The per-origin queues. URLs enter through the filters, and leave for the fetcher through the robots.txt check.
//!
//! The queues are rows of the store. Each open origin has a window of its next URLs dispatched.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use mannerly_core::filter::traps::Verdict;
use mannerly_core::model::outcome::{Outcome, SkipReason};
use mannerly_core::model::record::{Tier, UrlRecord};
use mannerly_core::model::state::OriginState;
use mannerly_core::request::RequestKind;
use mannerly_core::robots::{Authorization, RobotsManager};
use mannerly_core::{PageUrl, Timestamp};

use super::dispatcher::Dispatcher;
use super::host::{ActiveOrigin, Host, TdmRepState};
use super::robots_loader::{RobotsLoader, RobotsSitemaps};
use super::tables::{OwnedHosts, Tables};
use super::tdmrep_loader::{Readiness, TdmRepLoader};
use super::trap_tracking::TrapTracker;
use super::url_policy::UrlPolicy;
use crate::error::Result;

/// An idle host keeps its connections this long, in case a link to it is discovered.
const HOST_IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// With fewer open hosts, one that waits for a commit slows the whole crawl.
const FEW_HOSTS: usize = 16;

pub(super) struct UrlQueue {
    pub tables: Tables,
    pub dispatcher: Dispatcher,
    pub policy: UrlPolicy,
    pub robots: RobotsManager,
    pub traps: TrapTracker,
    robots_sitemaps: Vec<RobotsSitemaps>,
    /// Hosts whose next URLs cannot be read from the store until the next commit.
    hosts_awaiting_commit: HashSet<Arc<str>>,
    /// Hosts that could use pages of `--max-pages` that are dispatched to other hosts.
    hosts_awaiting_budget: HashSet<Arc<str>>,
}

enum Admission {
    Accepted,
    /// It is queued behind all other URLs.
    Deferred,
    Rejected(Outcome),
}

impl UrlQueue {
    pub fn new(tables: Tables, dispatcher: Dispatcher, policy: UrlPolicy, robots: RobotsManager) -> Self {
        let (robots_sitemaps, hosts_awaiting_commit, hosts_awaiting_budget) = Default::default();
        let traps = TrapTracker::new(&policy.filter.settings.allow_traps);
        Self {
            tables,
            dispatcher,
            policy,
            robots,
            traps,
            robots_sitemaps,
            hosts_awaiting_commit,
            hosts_awaiting_budget,
        }
    }

    pub fn robots_loader(&mut self, now: Timestamp) -> RobotsLoader<'_> {
        RobotsLoader {
            manager: &mut self.robots,
            tables: &mut self.tables,
            dispatcher: &mut self.dispatcher,
            filter: &self.policy.filter,
            sitemaps: &mut self.robots_sitemaps,
            now,
        }
    }

    pub fn take_robots_sitemaps(&mut self) -> Vec<RobotsSitemaps> {
        std::mem::take(&mut self.robots_sitemaps)
    }

    /// Queues a record that is not queued, or stores why it is skipped or blocked. Returns whether it is queued.
    pub fn filter_and_enqueue(&mut self, now: Timestamp, url: &PageUrl, mut record: UrlRecord) -> Result<bool> {
        let admission = self.check_url(now, url, &mut record)?;
        if let Admission::Rejected(outcome) = admission {
            record.reject(outcome);
            self.tables.put_record(url, record)?;
            return Ok(false);
        }
        record.priority = self.policy.get_priority(url);
        record.enqueue_with_new_attempts(match admission {
            Admission::Deferred if record.priority <= 0 => Tier::Deferred,
            _ if record.is_known_page() => Tier::FetchedBefore,
            _ => Tier::New,
        });
        self.tables.put_record(url, record.clone())?;
        if self.is_next_in_queue(now, url, &record) {
            self.dispatch_page(now, url, &record)?;
        }
        Ok(true)
    }

    /// Dispatches `url` ahead of its origin's window, if it is queued and the page limits allow it.
    pub fn dispatch_immediately(&mut self, now: Timestamp, url: &PageUrl) -> Result<()> {
        let is_waiting = |record: &UrlRecord| record.rank.is_some() && !self.tables.records.is_dispatched(url);
        let Some(mut record) = self.tables.records.get(url).filter(|record| is_waiting(record)).cloned() else {
            return Ok(());
        };
        if self.find_dispatchable_origin(now, url).is_some()
            && matches!(self.check_url(now, url, &mut record)?, Admission::Accepted)
        {
            self.dispatch_page(now, url, &record)?;
        }
        Ok(())
    }

    /// Filters again the skipped URLs of hosts on which a pattern was reopened. Returns `true` if it must be called
    /// again after a commit.
    pub fn requeue_reopened_urls(&mut self, now: Timestamp) -> Result<bool> {
        if self.traps.needs_refilter() && self.tables.are_records_committed() {
            for (url, record) in self.traps.load_skipped_records(&mut self.tables)? {
                self.filter_and_enqueue(now, &url, record)?;
            }
        }
        Ok(self.traps.needs_refilter())
    }

    /// Refills the window of each host that is marked for dispatch, and closes the idle ones.
    pub fn dispatch_requests(&mut self, now: Timestamp) -> Result<()> {
        if !self.hosts_awaiting_budget.is_empty() {
            let available_pages = self.get_available_pages().try_into().unwrap_or(usize::MAX);
            let unblocked = self.hosts_awaiting_budget.extract_if(|_| true).take(available_pages);
            unblocked.for_each(|name| self.tables.hosts.mark_for_dispatch(&name));
        }
        for name in self.tables.hosts.take_marked() {
            self.dispatch_host(now, &name)?;
            if self.tables.hosts.get(&name).is_some_and(|host| self.should_close(now, host)) {
                self.dispatcher.close_host(&mut self.tables, &name);
            }
        }
        Ok(())
    }

    /// Whether no request is dispatched, and no host in memory can have one without new input.
    pub fn is_idle(&self) -> bool {
        self.dispatcher.dispatched_request_count() == 0
            && !self.tables.hosts.has_marked()
            && self.hosts_awaiting_commit.is_empty()
            && !self.traps.has_pending_work()
    }

    pub fn get_available_pages(&self) -> u64 {
        self.dispatcher.budget.get_available_pages(&self.tables)
    }

    pub fn acknowledge_commit(&mut self) {
        self.tables.acknowledge_commit(|host| {
            self.robots.deactivate_host(&host.name, host.state.origins.iter().map(|origin| &*origin.origin));
        });
        self.dispatcher.is_commit_urgent = false;
        self.hosts_awaiting_commit.drain().for_each(|name| self.tables.hosts.mark_for_dispatch(&name));
    }

    /// Checks robots.txt only if the origin's policy is cached; otherwise that happens at dispatch.
    fn check_url(&mut self, now: Timestamp, url: &PageUrl, record: &mut UrlRecord) -> Result<Admission> {
        let skip_reason = self.policy.find_skip_reason(self.tables.crawl.pass, url, record);
        if let Some(outcome) = skip_reason.map(Outcome::Skipped).or_else(|| self.robots.check_url(url, now)) {
            return Ok(Admission::Rejected(outcome));
        }
        Ok(match self.traps.check_url(&mut self.tables, url, record)? {
            Verdict::Accept => Admission::Accepted,
            Verdict::Defer | Verdict::Sample => Admission::Deferred,
            Verdict::Skip(evidence) => Admission::Rejected(Outcome::Skipped(SkipReason::TrapPattern(evidence))),
        })
    }

    fn get_window(&self) -> u64 {
        self.dispatcher.budget.get_window(&self.tables, self.dispatcher.limits.per_host)
    }

    /// Whether a URL that was just queued can be dispatched without reading its queue from the store.
    fn is_next_in_queue(&self, now: Timestamp, url: &PageUrl, record: &UrlRecord) -> bool {
        let Some((origin, active_origin)) = self.find_dispatchable_origin(now, url) else { return false };
        let dispatched_count = active_origin.dispatched_page_count;
        let has_room = |window_count| dispatched_count < window_count * self.get_window();
        // The window may be full of deferred URLs.
        let has_suspect_pattern =
            || self.tables.hosts.get(url.host()).is_some_and(|host| host.state.trap_state.has_suspect_pattern());
        let may_overtake = || record.priority > 0 || (!record.is_deferred() && has_suspect_pattern());
        (origin.queued == dispatched_count + 1 && has_room(1)) || (may_overtake() && has_room(2))
    }

    /// Returns the origin of `url` if its host is open, it is due, and the page limits allow another request.
    fn find_dispatchable_origin(&self, now: Timestamp, url: &PageUrl) -> Option<(&OriginState, &ActiveOrigin)> {
        let Tables { hosts, crawl, .. } = &self.tables;
        let host = hosts.get(url.host()).filter(|host| host.is_open && !host.is_releasing)?;
        host.origins().find(|(origin, _)| *origin.origin == *url.origin()).filter(|(origin, _)| {
            host.is_origin_due(origin, crawl.run, now)
                && host.get_available_pages(crawl).min(self.get_available_pages()) > 0
        })
    }

    fn dispatch_host(&mut self, now: Timestamp, name: &Arc<str>) -> Result<()> {
        let Tables { hosts, crawl, .. } = &self.tables;
        let Some(host) = hosts.get(name).filter(|host| host.has_work(crawl, now)) else { return Ok(()) };
        // A host that was claimed only to deliver its messages is not part of this worker's share.
        let may_open =
            || self.tables.owned_hosts() == OwnedHosts::All && self.dispatcher.get_host_capacity(&self.tables) > 0;
        if !host.is_open && !may_open() {
            return Ok(());
        }
        if host.is_open && !host.pending_robots_fetches.is_empty() {
            return self.robots_loader(now).dispatch_delegated_fetches(name);
        }
        let low_watermark = self.get_window() / 2;
        let mut due_origins: Vec<_> = host
            .origins()
            .filter(|(origin, active)| origin.queued > active.dispatched_page_count)
            .filter(|(origin, active)| {
                active.dispatched_page_count <= low_watermark && host.is_origin_due(origin, crawl.run, now)
            })
            .map(|(origin, _)| origin.origin.clone())
            .collect();
        // Under a page limit, each pass favors another origin.
        let rotation = crawl.pass as usize % due_origins.len().max(1);
        due_origins.rotate_left(rotation);
        for origin in due_origins {
            self.dispatcher.open_host(&mut self.tables, name)?;
            // The filter skips every URL of an opted-out host, whose robots.txt must not be requested either.
            if self.policy.filter.opt_out.covers(name) || self.ensure_site_files(now, name, &origin)? {
                self.refill_window(now, name, &origin)?;
            }
        }
        Ok(())
    }

    /// Returns whether the robots.txt and any tdmrep.json of `origin` are loaded. Otherwise requests them.
    fn ensure_site_files(&mut self, now: Timestamp, name: &Arc<str>, origin: &str) -> Result<bool> {
        if !self.robots_loader(now).ensure_policy(name, origin)? {
            return Ok(false);
        }
        let readiness = TdmRepLoader(self.robots_loader(now)).ensure_rules(origin)?;
        if matches!(readiness, Readiness::AwaitingPolicy) {
            self.hosts_awaiting_commit.insert(name.clone());
        }
        Ok(matches!(readiness, Readiness::Ready))
    }

    fn refill_window(&mut self, now: Timestamp, name: &Arc<str>, origin: &str) -> Result<()> {
        let (window, available_pages) = (self.get_window(), self.get_available_pages());
        let Some(host) = self.tables.hosts.get(name) else { return Ok(()) };
        let Some((_, active_origin)) = host.origins().find(|(state, _)| *state.origin == *origin) else {
            return Ok(());
        };
        let dispatched_count = active_origin.dispatched_page_count;
        if available_pages == 0 {
            self.hosts_awaiting_budget.insert(name.clone());
            return Ok(());
        }
        if active_origin.is_queue_dirty {
            self.hosts_awaiting_commit.insert(name.clone());
            let limits = self.dispatcher.limits;
            let has_idle_connection = dispatched_count < limits.per_host as u64;
            self.dispatcher.is_commit_urgent |=
                has_idle_connection && (limits.delay.is_zero() || self.tables.hosts.open_count() < FEW_HOSTS);
            return Ok(());
        }
        let mut free_slots = window
            .saturating_sub(dispatched_count)
            .min(host.get_available_pages(&self.tables.crawl))
            .min(available_pages);
        if free_slots == 0 {
            return Ok(());
        }
        // A whole window is read even for few free slots, so that consecutive blocked URLs are processed quickly.
        let limit = (dispatched_count + window) as usize;
        let queued_records = self.tables.store.list_queued_records(origin, limit)?;
        if queued_records.len() < limit {
            // The rows are authoritative: a wrong count must not keep the crawl from ending.
            self.tables.load_host(name)?.get_or_insert_origin(origin).0.queued = queued_records.len() as u64;
        }
        for (url, mut record) in queued_records {
            if self.tables.records.is_dispatched(&url) {
                continue;
            }
            self.tables.records.insert_stored(url.clone(), record.clone());
            let (was_sample, was_deferred) = (record.is_trap_sample, record.is_deferred());
            let admission = self.check_url(now, &url, &mut record)?;
            if let Admission::Rejected(outcome) = admission {
                record.reject(outcome);
                self.tables.put_record(&url, record)?;
            } else if matches!(admission, Admission::Deferred)
                && (record.is_trap_sample != was_sample || (!was_deferred && record.priority <= 0))
            {
                record.enqueue(Tier::Deferred);
                self.tables.put_record(&url, record)?;
            } else if free_slots > 0 {
                free_slots -= 1;
                self.dispatch_page(now, &url, &record)?;
            }
        }
        self.tables.hosts.mark_for_dispatch(name);
        Ok(())
    }

    /// Without an unexpired robots.txt policy, or the rules of a required tdmrep.json, the URL stays queued.
    fn dispatch_page(&mut self, now: Timestamp, url: &PageUrl, record: &UrlRecord) -> Result<()> {
        let mut request = self.policy.build_request(&self.tables.crawl, url, record);
        if let (Some(_), RequestKind::Page(options)) = (self.robots.purpose(), &mut request.payload) {
            let active_origin = self.tables.load_host(url.host())?.get_or_insert_origin(url.origin()).1;
            let TdmRepState::Loaded(rules) = &active_origin.tdmrep else { return Ok(()) };
            options.tdm_reservation = rules.find_reservation(url);
        }
        match self.robots.authorize(request, now) {
            Authorization::Granted(request) => self.dispatcher.send_request(&mut self.tables, request),
            Authorization::Rejected(_) | Authorization::PolicyMissing(_) => Ok(()),
        }
    }

    fn should_close(&self, now: Timestamp, host: &Host) -> bool {
        let crawl = &self.tables.crawl;
        let is_idle =
            host.dispatched_request_count == 0 && !self.robots.is_fetching(&host.name) && !host.has_work(crawl, now);
        is_idle
            && (host.is_releasing
                || host.is_suspended(crawl.run, now)
                || host.state.politeness_state.last_end + HOST_IDLE_TIMEOUT < now
                || self.dispatcher.get_host_capacity(&self.tables) == 0)
    }
}

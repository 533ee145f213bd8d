//! One host in memory: its stored state, and the requests that this run has dispatched to it.

use std::sync::Arc;
use std::time::Duration;

use mannerly_core::Timestamp;
use mannerly_core::login::SessionMonitor;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::politeness::SuspensionReason;
use mannerly_core::model::state::RobotsFetch;
use mannerly_core::model::state::{CrawlState, HostState, OriginState};
use mannerly_core::model::suspension::{Suspension, SuspensionCause};
use mannerly_core::robots::tdmrep::TdmRules;
use mannerly_store::HostStatus;

const INITIAL_SUSPENSION: Duration = Duration::from_secs(15);
const MAX_SUSPENSION: Duration = Duration::from_secs(3600);

pub(super) struct Host {
    /// The host key.
    pub name: Arc<str>,
    pub state: HostState,
    /// Parallel to `state.origins`.
    active_origins: Vec<ActiveOrigin>,
    /// The fetcher has this host's politeness state, and accepts requests for it.
    pub is_open: bool,
    /// It gets no more pages, and is released to the store when its requests have completed.
    pub is_releasing: bool,
    /// The next commit must write it.
    pub is_dirty: bool,
    pub dispatched_request_count: usize,
    /// The entries of `state.robots_fetches` that are not dispatched.
    pub pending_robots_fetches: Vec<RobotsFetch>,
    /// Set while no healthy host has work. A suspension that would end after this time does not end.
    pub retry_cutoff: Option<Timestamp>,
    /// Only some origins are suspended, but the fetcher cancels every request until the host is opened again.
    needs_reopen: bool,
    last_error: Option<FetchError>,
}

/// The state of one origin that is not stored.
#[derive(Default)]
pub(super) struct ActiveOrigin {
    pub dispatched_page_count: u64,
    /// Those of the dispatched pages that have been received, and are being rendered.
    pub rendering_page_count: u64,
    /// Its queue in the store lacks uncommitted changes.
    pub is_queue_dirty: bool,
    pub tdmrep: TdmRepState,
    /// An attempt has failed since its last successful page.
    is_failing: bool,
    /// Present only in a crawl with credentials.
    pub session_monitor: Option<Box<SessionMonitor>>,
}

/// The progress of loading an origin's tdmrep.json.
#[derive(Default)]
pub(super) enum TdmRepState {
    #[default]
    Unknown,
    Fetching,
    /// This hop is next, and is not dispatched.
    Redirected(RobotsFetch),
    Loaded(Box<TdmRules>),
}

impl Host {
    pub fn new(name: Arc<str>, state: HostState, retry_cutoff: Option<Timestamp>) -> Self {
        Self {
            name,
            active_origins: state.origins.iter().map(|_| ActiveOrigin::default()).collect(),
            is_open: false,
            is_releasing: false,
            is_dirty: false,
            dispatched_request_count: 0,
            pending_robots_fetches: state.robots_fetches.clone(),
            retry_cutoff,
            needs_reopen: false,
            last_error: None,
            state,
        }
    }

    pub fn origins(&self) -> impl Iterator<Item = (&OriginState, &ActiveOrigin)> {
        self.state.origins.iter().zip(&self.active_origins)
    }

    pub fn get_or_insert_origin(&mut self, origin: &str) -> (&mut OriginState, &mut ActiveOrigin) {
        let index = self.state.origins.iter().position(|known| *known.origin == *origin).unwrap_or_else(|| {
            self.state.origins.push(OriginState { origin: origin.into(), ..OriginState::default() });
            self.active_origins.push(ActiveOrigin::default());
            self.active_origins.len() - 1
        });
        (&mut self.state.origins[index], &mut self.active_origins[index])
    }

    /// The remainder of `--max-pages-per-host`, assuming that every dispatched page counts against it.
    pub fn get_available_pages(&self, crawl: &CrawlState) -> u64 {
        let dispatched_page_count = self.active_origins.iter().map(|origin| origin.dispatched_page_count).sum();
        crawl.get_remaining_host_pages(&self.state).saturating_sub(dispatched_page_count)
    }

    /// Whether `run` may request the queued URLs of `origin` at `now`.
    pub fn is_origin_due(&self, origin: &OriginState, run: u32, now: Timestamp) -> bool {
        self.has_resumed(self.get_origin_due_time(origin, run), now)
    }

    /// Whether the fetcher accepts no request for this host.
    pub fn is_suspended(&self, run: u32, now: Timestamp) -> bool {
        self.needs_reopen || !self.has_resumed(Suspension::get_resume_time(self.state.suspension.as_ref(), run), now)
    }

    pub fn has_work(&self, crawl: &CrawlState, now: Timestamp) -> bool {
        !self.is_releasing && self.has_resumed(self.get_due_time(crawl), now)
    }

    /// Whether it has URLs to request that are not the retry of a suspension.
    pub fn has_healthy_work(&self, crawl: &CrawlState) -> bool {
        let is_healthy = |origin| self.get_origin_due_time(origin, crawl.run) == Some(Timestamp::default());
        // A dispatched page counts here, although it reduces `get_available_pages`.
        crawl.get_remaining_host_pages(&self.state) > 0 && self.state.origins.iter().any(is_healthy)
    }

    pub fn get_status(&self, crawl: &CrawlState, now: Timestamp) -> HostStatus {
        if self.is_open {
            return HostStatus::Claimed;
        }
        match self.get_due_time(crawl) {
            // Hosts that the pass has not reached are claimed by the pass of their last page, so that the stalest get
            // the pages of `--max-pages`.
            Some(due_time) if due_time == Timestamp::default() && self.state.pages.0 < crawl.pass => {
                HostStatus::Due(Timestamp::from_micros(self.state.pages.0.into()))
            }
            Some(due_time) if due_time == Timestamp::default() => HostStatus::Due(now),
            Some(due_time) => HostStatus::SuspendedUntil(due_time.max(now)),
            None if self.state.queued() > 0 => HostStatus::NextRun,
            None => HostStatus::NothingQueued,
        }
    }

    pub fn record_failure(&mut self, origin: &str, error: FetchError) {
        self.get_or_insert_origin(origin).1.is_failing = true;
        self.last_error = Some(error);
    }

    /// Ends the suspensions of the host and of `origin`.
    pub fn record_page_success(&mut self, origin: &str) {
        let (origin, active_origin) = self.get_or_insert_origin(origin);
        active_origin.is_failing = false;
        origin.suspension.take_if(|suspension| matches!(suspension.reason, SuspensionCause::Host { .. }));
        self.state.suspension = None;
    }

    /// Stores the scheduler's suspension of this host.
    ///
    /// An origin that does not respond is no evidence about the others: often only the `www.` name has a server. So
    /// while an origin with queued URLs has not failed, only the failing origins are suspended.
    pub fn suspend(&mut self, reason: SuspensionReason, run: u32, now: Timestamp) {
        if self.is_suspended(run, now) {
            return;
        }
        let is_unresponsive =
            reason == SuspensionReason::Down && !matches!(self.last_error, None | Some(FetchError::Status(_)));
        let cause = SuspensionCause::Host { reason, last_error: self.last_error.clone() };
        let has_healthy_origin = self.origins().any(|(origin, active)| {
            !active.is_failing && origin.queued > 0 && origin.suspension.as_ref().is_none_or(|own| own.run != run)
        });
        if !(is_unresponsive && has_healthy_origin) {
            tracing::info!(host = %self.name, reason = %cause, "host suspended");
            self.state.suspension = Some(build_suspension(self.state.suspension.as_ref(), cause, run, now));
            return;
        }
        for (origin, _) in
            self.state.origins.iter_mut().zip(&self.active_origins).filter(|(_, active)| active.is_failing)
        {
            tracing::info!(origin = %origin.origin, reason = %cause, "origin suspended");
            origin.suspension = Some(build_suspension(origin.suspension.as_ref(), cause.clone(), run, now));
        }
        (self.is_releasing, self.needs_reopen) = (true, true);
    }

    pub fn acknowledge_commit(&mut self) {
        self.is_dirty = false;
        self.active_origins.iter_mut().for_each(|origin| origin.is_queue_dirty = false);
    }

    fn has_resumed(&self, resume_time: Option<Timestamp>, now: Timestamp) -> bool {
        resume_time.is_some_and(|resume_time| resume_time <= self.retry_cutoff.unwrap_or(now))
    }

    /// Returns `Timestamp::default()` for an origin that has no suspension in `run`.
    fn get_origin_due_time(&self, origin: &OriginState, run: u32) -> Option<Timestamp> {
        let host_time = Suspension::get_resume_time(self.state.suspension.as_ref(), run)?;
        let origin_time = Suspension::get_resume_time(origin.suspension.as_ref(), run)?;
        (origin.queued > 0 && origin.robots_delegated_in_run != Some(run)).then_some(host_time.max(origin_time))
    }

    fn get_due_time(&self, crawl: &CrawlState) -> Option<Timestamp> {
        if !self.state.robots_fetches.is_empty() {
            return Some(Timestamp::default());
        }
        let due_times = self.state.origins.iter().filter_map(|origin| self.get_origin_due_time(origin, crawl.run));
        due_times.min().filter(|_| self.get_available_pages(crawl) > 0)
    }
}

/// Builds the suspension that follows `previous`. Its length doubles with each consecutive suspension in `run`.
pub(super) fn build_suspension(
    previous: Option<&Suspension>,
    reason: SuspensionCause,
    run: u32,
    now: Timestamp,
) -> Suspension {
    let previous_count =
        previous.filter(|previous| previous.run == run).map_or(0, |previous| previous.consecutive_count);
    let retry_at = match reason {
        SuspensionCause::Host {
            reason: SuspensionReason::CrawlDelay { until, .. } | SuspensionReason::RetryAfter { until },
            ..
        } => Some(until),
        SuspensionCause::Host { reason: SuspensionReason::Challenge | SuspensionReason::Forbidden, .. } => None,
        _ => Some(now + INITIAL_SUSPENSION.saturating_mul(2u32.saturating_pow(previous_count)).min(MAX_SUSPENSION)),
    };
    Suspension { reason, run, retry_at, consecutive_count: previous_count + 1 }
}

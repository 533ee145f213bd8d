//! The frontier's side of the fetcher: it opens and closes hosts, sends requests, and accounts for each one until it
//! completes or is cancelled.

use std::sync::Arc;
use std::time::Duration;

use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::politeness::{PolitenessLimits, PolitenessState};
use mannerly_core::request::{FetchRequest, RequestKind};
use mannerly_core::robots::AuthorizedRequest;
use mannerly_core::scheduler::{Feedback, RetryDecision};
use mannerly_core::{PageUrl, Timestamp, get_host_key};
use mannerly_fetch::{FetchResult, FetcherCommand};

use super::page_budget::PageBudget;
use super::tables::Tables;
use crate::error::Result;

/// At a delay of 1 s and a response time of 50 ms, this many hosts keep one connection busy.
const HOSTS_PER_CONNECTION: usize = 20;
const MIN_OPEN_HOST_LIMIT: usize = 1024;

pub(super) struct Dispatcher {
    pub limits: PolitenessLimits,
    pub budget: PageBudget,
    /// In a cluster, the most by which two workers' clocks can differ. Stored times are moved later by it.
    pub max_clock_skew: Option<Duration>,
    /// A change must reach the store without waiting for the commit interval.
    pub is_commit_urgent: bool,
    commands: Vec<FetcherCommand<RequestKind>>,
    dispatched_request_count: usize,
    worker_count: usize,
}

impl Dispatcher {
    pub fn new(limits: PolitenessLimits) -> Self {
        Self {
            limits,
            budget: PageBudget::default(),
            max_clock_skew: None,
            is_commit_urgent: true,
            commands: Vec::new(),
            dispatched_request_count: 0,
            worker_count: 1,
        }
    }

    pub fn dispatched_request_count(&self) -> usize {
        self.dispatched_request_count
    }

    pub fn take_commands(&mut self) -> Vec<FetcherCommand<RequestKind>> {
        std::mem::take(&mut self.commands)
    }

    pub fn set_worker_count(&mut self, worker_count: usize) {
        if std::mem::replace(&mut self.worker_count, worker_count) != worker_count {
            self.commands.push(FetcherCommand::SetWorkerCount(worker_count));
        }
    }

    /// How many more hosts may be opened. Hosts beyond the remaining pages would only have robots.txt requested.
    pub fn get_host_capacity(&self, tables: &Tables) -> usize {
        let remaining_pages = tables.get_remaining_pages().try_into().unwrap_or(usize::MAX);
        let open_host_limit = self.limits.concurrency.saturating_mul(HOSTS_PER_CONNECTION).max(MIN_OPEN_HOST_LIMIT);
        open_host_limit.min(remaining_pages).saturating_sub(tables.hosts.open_count())
    }

    pub fn open_host(&mut self, tables: &mut Tables, name: &str) -> Result<()> {
        if tables.load_host(name)?.is_open {
            return Ok(());
        }
        if let Some(host) = tables.hosts.set_open(name, true) {
            let state = &mut host.state.politeness_state;
            state.assume_request_at(tables.crawl.crash_detected_at);
            state.backoff = Duration::ZERO;
            self.send_stored_politeness_state(host.name.clone(), *state);
            tables.hosts.mark_for_dispatch(name);
        }
        Ok(())
    }

    /// Sends the fetcher a `state` whose times may come from another worker's clock.
    pub fn send_stored_politeness_state(&mut self, name: Arc<str>, mut state: PolitenessState) {
        for time in [&mut state.last_start, &mut state.last_end, &mut state.paused_until] {
            *time = *time + self.max_clock_skew.unwrap_or_default();
        }
        self.commands.push(FetcherCommand::OpenHost(name, state));
    }

    /// Sends the fetcher a `state` with a changed `crawl_delay`, which must also hold after a crash.
    pub fn send_crawl_delay(&mut self, name: Arc<str>, state: PolitenessState) {
        self.commands.push(FetcherCommand::OpenHost(name, state));
        self.is_commit_urgent = true;
    }

    pub fn close_host(&mut self, tables: &mut Tables, name: &str) {
        let host = tables.hosts.set_open(name, false);
        self.commands.extend(host.map(|host| FetcherCommand::CloseHost(host.name.clone())));
    }

    /// Has the fetcher send the configured headers to the origin of `seed`.
    pub fn add_seed_origin(&mut self, seed: PageUrl) {
        self.commands.push(FetcherCommand::AddSeed(seed));
    }

    /// Has the fetcher return the host's requests that are not in flight.
    pub fn cancel_host(&mut self, name: &str) {
        self.commands.push(FetcherCommand::CancelHost(get_host_key(name).into()));
    }

    /// Answers a result that holds the host `name`.
    pub fn resume_host(&mut self, name: &str, target: Option<PageUrl>) {
        self.commands.push(FetcherCommand::ResumeHost { host: name.into(), target });
    }

    pub fn send_request(&mut self, tables: &mut Tables, request: AuthorizedRequest<RequestKind>) -> Result<()> {
        self.open_host(tables, request.url.host())?;
        self.count_request(tables, &request, 1)?;
        self.commands.push(FetcherCommand::Fetch(request));
        Ok(())
    }

    /// Accounts for a request that the fetcher no longer has.
    pub fn release_request(&mut self, tables: &mut Tables, request: &FetchRequest<RequestKind>) -> Result<()> {
        tables.hosts.mark_for_dispatch(request.url.host());
        self.count_request(tables, request, -1)
    }

    /// Applies to the host what one attempt showed, and releases the request if that attempt was its last.
    pub fn record_attempt(
        &mut self,
        tables: &mut Tables,
        now: Timestamp,
        result: &FetchResult<RequestKind>,
    ) -> Result<()> {
        let (run, request) = (tables.crawl.run, &result.request);
        let host = tables.load_host(request.url.host())?;
        host.state.politeness_state.merge(result.politeness_state);
        match &result.result {
            Err(error) => host.record_failure(request.url.origin(), error.clone()),
            Ok(response)
                if result.retry_decision == RetryDecision::Retry
                    || Feedback::from_response(response, now).class.is_retryable() =>
            {
                host.record_failure(request.url.origin(), FetchError::Status(response.status.as_u16()));
            }
            Ok(_) if matches!(request.payload, RequestKind::Page(_)) && !host.is_suspended(run, now) => {
                host.record_page_success(request.url.origin());
            }
            Ok(_) => {}
        }
        // A Retry-After pause must survive a crash.
        self.is_commit_urgent |= result.politeness_state.paused_until > now;
        if result.retry_decision == RetryDecision::Done {
            self.release_request(tables, request)?;
        }
        Ok(())
    }

    fn count_request(&mut self, tables: &mut Tables, request: &FetchRequest<RequestKind>, delta: i8) -> Result<()> {
        let url = &request.url;
        let host = tables.load_host(url.host())?;
        host.dispatched_request_count = host.dispatched_request_count.saturating_add_signed(delta.into());
        self.dispatched_request_count = self.dispatched_request_count.saturating_add_signed(delta.into());
        let origin = host.get_or_insert_origin(url.origin()).1;
        match &request.payload {
            RequestKind::Page(_) => {
                origin.dispatched_page_count = origin.dispatched_page_count.saturating_add_signed(delta.into());
                self.budget.add_dispatched_pages(delta.into());
                if !request.payload.is_session_probe() {
                    tables.records.set_dispatched(url, delta > 0);
                }
            }
            // In a cluster, a fetch on behalf of another host is stored while it is dispatched. Otherwise a crash
            // would leave that host's owner waiting for it.
            RequestKind::Robots(fetch)
                if self.max_clock_skew.is_some() && fetch.robots_url.host_key() != url.host_key() =>
            {
                host.state.robots_fetches.retain(|stored| stored != fetch);
                host.state.robots_fetches.extend((delta > 0).then(|| fetch.clone()));
            }
            RequestKind::Robots(_) | RequestKind::TdmRep(_) | RequestKind::Subresource(_) => {}
        }
        Ok(())
    }
}

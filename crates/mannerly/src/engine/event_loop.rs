//! The engine: it routes events between the components, and is the only caller of the store's `commit` in a crawl.
//!
//! It commits only between events, so a page's result and its outlinks are stored together.

use std::sync::Arc;
use std::time::Duration;

use flume::RecvTimeoutError;
use mannerly_core::model::politeness::{PolitenessLimits, PolitenessState};
use mannerly_core::model::state::Stage;
use mannerly_core::request::RequestKind;
use mannerly_core::scheduler::RetryDecision;
use mannerly_core::settings::Settings;
use mannerly_core::subresource::{SubresourceError, SubresourceResult};
use mannerly_core::{PageUrl, Timestamp};
use mannerly_fetch::{Clock, FetchResult, Fetcher, FetcherCommand, Lease, LeaseInstant};
use mannerly_parse::ParseResult;

use super::control::CrawlControl;
use super::event::{CommandBatch, EngineEvent, RenderJob};
use super::metrics::MetricsRecorder;
use super::opt_out_file::OptOutFile;
use super::render_pool::RenderPool;
use super::result_stream::{CONSUMER_POLL_INTERVAL, ResultStream};
use crate::cluster::{HostOwnership, NextStep};
use crate::cursor::Cursor;
use crate::error::Result;
use crate::frontier::{CompletedAttempt, Frontier};
use crate::query::Counts;
use crate::seed_list::SeedList;
use crate::warc::Archive;

const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
const TIMEOUT_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// While the fetcher has many requests, events are left to accumulate: a thread wakeup costs as much as one event.
const MIN_BATCH_DELAY: Duration = Duration::from_millis(2);
const MAX_BATCH_DELAY: Duration = Duration::from_millis(25);
const SEEDS_PER_COMMIT: usize = 5000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PassState {
    Crawling,
    /// Nothing is left to fetch, unless the consumer adds a seed.
    AwaitingConsumer,
    Finished,
}

pub(super) struct Engine {
    pub frontier: Frontier,
    /// Synced before each commit, which may store the rows of its responses.
    pub archive: Option<Arc<Archive>>,
    /// Present if rendering is enabled.
    pub render_pool: Option<RenderPool>,
    stream: ResultStream,
    metrics: MetricsRecorder,
    opt_out_file: Option<OptOutFile>,
    control: Arc<CrawlControl>,
    clock: Clock,
    lease: Lease,
    limits: PolitenessLimits,
    pass_state: PassState,
}

impl Engine {
    pub fn new(
        mut frontier: Frontier,
        fetcher: &Fetcher,
        stream: ResultStream,
        metrics: MetricsRecorder,
        opt_out_file: Option<OptOutFile>,
        control: Arc<CrawlControl>,
    ) -> Self {
        opt_out_file.iter().for_each(|file| frontier.set_opt_out(file.list().clone()));
        let (clock, lease, limits) = (fetcher.clock, fetcher.lease.clone(), fetcher.limits);
        Self {
            frontier,
            archive: None,
            render_pool: None,
            stream,
            metrics,
            opt_out_file,
            control,
            clock,
            lease,
            limits,
            pass_state: PassState::Crawling,
        }
    }

    pub fn is_pass_finished(&self) -> bool {
        self.pass_state == PassState::Finished
    }

    /// Stores the seeds, and brings the stored records in line with `settings`. The frontier must own every host.
    pub fn start_run(&mut self, settings: &Settings, seeds: &SeedList) -> Result<()> {
        self.frontier.start_run(self.clock.now(), settings, seeds.as_ref())?;
        let mut seed_urls = seeds.iter().peekable();
        while seed_urls.peek().is_some() {
            let chunk: Vec<PageUrl> = seed_urls.by_ref().take(SEEDS_PER_COMMIT).collect();
            self.frontier.add_seeds(self.clock.now(), &chunk)?;
            self.propagate_discoveries()?;
            self.commit()?;
        }
        self.deliver_all_messages()?;
        let fingerprint = self.frontier.get_filter_fingerprint(settings, seeds.as_ref());
        if self.frontier.needs_refilter(fingerprint) {
            self.refilter_records()?;
        }
        self.frontier.mark_filtered(fingerprint);
        self.commit()
    }

    /// Runs until the fetcher and the parsers have exited, and their last event is handled.
    ///
    /// `commands` is dropped on return, which makes a fetcher that is still running abort its requests.
    pub fn run(
        &mut self,
        ownership: &mut dyn HostOwnership,
        commands: flume::Sender<CommandBatch>,
        events: &flume::Receiver<EngineEvent>,
    ) -> Result<()> {
        let (mut commit_at, mut check_timeouts_at) = (Timestamp::default(), self.clock.now() + TIMEOUT_CHECK_INTERVAL);
        loop {
            if self.clock.now() >= check_timeouts_at {
                self.handle_timeouts();
                check_timeouts_at = self.clock.now() + TIMEOUT_CHECK_INTERVAL;
            }
            let was_finished = self.is_pass_finished();
            if !was_finished {
                self.frontier.dispatch_requests(self.clock.now())?;
                if let Some(pool) = &self.render_pool {
                    self.frontier
                        .take_rejected_subresources()
                        .into_iter()
                        .for_each(|result| pool.complete_subresource(result));
                }
                self.propagate_discoveries()?;
            }
            if self.clock.now() >= commit_at || self.needs_commit_now(ownership) {
                self.commit()?;
                commit_at = self.clock.now() + COMMIT_INTERVAL;
                // In this order, because a consumer adds seeds before it acknowledges the page.
                let is_consumer_idle = self.stream.is_acknowledged() && events.is_empty();
                self.sync_hosts(ownership, is_consumer_idle)?;
            }
            let mut batch = self.frontier.take_commands();
            batch.extend((self.is_pass_finished() && !was_finished).then_some(FetcherCommand::Stop));
            if !batch.is_empty() {
                // If the fetcher has exited, `events` is about to disconnect.
                drop(commands.send(batch));
            }
            let timeout = self.get_event_timeout(ownership, commit_at);
            if self.stream.is_full() {
                self.stream.flush_page(timeout);
                continue;
            }
            if !timeout.is_zero() && events.is_empty() {
                self.wait_for_event_batch();
            }
            match events.recv_timeout(self.get_event_timeout(ownership, commit_at)) {
                Ok(first_event) => {
                    self.handle_events(std::iter::once(first_event).chain(events.try_iter()), commit_at)?
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    }

    /// Must follow the fetcher's exit.
    pub fn commit_final_state(&mut self, ownership: &mut dyn HostOwnership) -> Result<()> {
        self.frontier.close_all_hosts();
        self.commit()?;
        self.stream.wait_for_consumer();
        if ownership.is_shared() {
            // Other workers fetch the pages that are still stored as unacknowledged when this one leaves.
            self.commit()?;
        }
        let is_pass_finished = self.is_pass_finished();
        let is_last_worker = ownership.leave(&mut self.frontier, is_pass_finished)?;
        if is_last_worker {
            // An export must not lack the URLs in undelivered messages.
            self.deliver_all_messages()?;
            self.frontier.crawl_mut().stage = if is_pass_finished { Stage::Finished } else { Stage::Stopped };
            self.commit()?;
        }
        Ok(())
    }

    /// After a failure: the `Retry-After` pauses and `Crawl-delay` values that may not have been committed.
    pub fn list_uncommitted_delays(
        &self,
        unhandled_events: flume::Receiver<EngineEvent>,
    ) -> Vec<(Arc<str>, PolitenessState)> {
        let from_hosts = self.frontier.hosts().map(|(name, host)| (name.clone(), host.politeness_state));
        let from_events = unhandled_events.into_iter().filter_map(|event| match event {
            EngineEvent::Completed { result, .. } => {
                Some((result.request.url.host_key().into(), result.politeness_state))
            }
            _ => None,
        });
        from_hosts.chain(from_events).filter(|(_, state)| state.has_requested_delay(self.clock.now())).collect()
    }

    fn commit(&mut self) -> Result<()> {
        let now = self.clock.now();
        self.metrics.flush_counters(&mut self.frontier, now);
        self.metrics.update_activity(&mut self.control.activity(), &self.frontier, now);
        self.stream.remove_acknowledged_pages(&mut self.frontier);
        self.archive.as_deref().map_or(Ok(()), Archive::sync)?;
        let requested_at = LeaseInstant::now();
        let (batch, store) = self.frontier.take_write_batch(now);
        tracing::debug_span!("commit", record_count = batch.records.len(), host_count = batch.hosts.len())
            .in_scope(|| store.commit(&batch))?;
        self.lease.renew(requested_at);
        self.frontier.acknowledge_commit();
        *self.control.counts() = Counts::new(self.frontier.counters());
        Ok(())
    }

    /// With no request dispatched, a single worker can get more work only from a commit.
    fn needs_commit_now(&self, ownership: &dyn HostOwnership) -> bool {
        let is_stalled = self.frontier.dispatched_request_count() == 0 && !ownership.is_shared();
        self.frontier.is_commit_urgent()
            || match self.pass_state {
                PassState::Crawling => is_stalled,
                PassState::AwaitingConsumer => is_stalled && self.stream.is_acknowledged(),
                PassState::Finished => false,
            }
    }

    fn get_event_timeout(&self, ownership: &dyn HostOwnership, commit_at: Timestamp) -> Duration {
        match self.pass_state {
            _ if self.needs_commit_now(ownership) => Duration::ZERO,
            PassState::AwaitingConsumer => CONSUMER_POLL_INTERVAL,
            _ => commit_at.since(self.clock.now()),
        }
    }

    fn wait_for_event_batch(&self) {
        if self.frontier.dispatched_request_count() > 2 * self.limits.per_host.max(8) {
            std::thread::sleep((self.limits.delay / 8).clamp(MIN_BATCH_DELAY, MAX_BATCH_DELAY));
        }
    }

    fn sync_hosts(&mut self, ownership: &mut dyn HostOwnership, is_consumer_idle: bool) -> Result<()> {
        if self.is_pass_finished() {
            return Ok(());
        }
        self.pass_state = match ownership.sync_hosts(&mut self.frontier, &self.clock)? {
            NextStep::Continue => PassState::Crawling,
            NextStep::Refilter => {
                self.refilter_records()?;
                ownership.release_leadership(&mut self.frontier)?;
                PassState::Crawling
            }
            NextStep::FinishWhenConsumed if !is_consumer_idle => PassState::AwaitingConsumer,
            NextStep::FinishWhenConsumed | NextStep::Finish => PassState::Finished,
        };
        self.propagate_discoveries()
    }

    fn handle_timeouts(&mut self) {
        if let Some(opt_out) = self.opt_out_file.as_mut().and_then(OptOutFile::reload_if_changed) {
            self.frontier.set_opt_out(opt_out.clone());
        }
        self.frontier.handle_timeouts(self.clock.now());
    }

    /// Stops early when a commit is due, or when the consumer has no room for another page.
    fn handle_events(&mut self, events: impl Iterator<Item = EngineEvent>, commit_at: Timestamp) -> Result<()> {
        for event in events {
            let now = self.clock.now();
            self.handle_event(event, now)?;
            self.propagate_discoveries()?;
            if now >= commit_at || self.frontier.is_write_buffer_full() || self.stream.is_full() {
                break;
            }
        }
        Ok(())
    }

    fn handle_event(&mut self, event: EngineEvent, now: Timestamp) -> Result<()> {
        match event {
            EngineEvent::Completed { result, parse_result, received_at } => {
                let url = &result.request.url;
                let _span = tracing::debug_span!("result", host = url.host(), %url).entered();
                if let Some(host) = self.frontier.get_host_mut(url.host()) {
                    self.metrics.record_attempt(host, &result);
                }
                match (&self.render_pool, &parse_result) {
                    (Some(pool), ParseResult::Page(page))
                        if page.needs_rendering && result.retry_decision == RetryDecision::Done =>
                    {
                        self.frontier.start_rendering(&result)?;
                        pool.submit_job(RenderJob { result, parse_result, received_at });
                        Ok(())
                    }
                    _ => self.complete_request(now, result, parse_result, received_at),
                }
            }
            EngineEvent::Rendered(RenderJob { result, parse_result, received_at }) => {
                match self.frontier.finish_rendering(now, &result.request, &parse_result)? {
                    true => self.complete_request(now, result, parse_result, received_at),
                    false => Ok(()),
                }
            }
            EngineEvent::SubresourceRequested(request) => {
                self.frontier.add_subresource(*request);
                Ok(())
            }
            EngineEvent::Cancelled(cancelled) => self.frontier.handle_cancelled_requests(now, cancelled),
            EngineEvent::SeedAdded(seed) => self.frontier.add_late_seed(now, seed),
            EngineEvent::Failed(error) => Err(error),
        }
    }

    /// Applies an attempt to the frontier, and passes its response to the consumer or to the browser.
    fn complete_request(
        &mut self,
        now: Timestamp,
        result: Box<FetchResult<RequestKind>>,
        parse_result: ParseResult,
        received_at: Timestamp,
    ) -> Result<()> {
        let attempt = CompletedAttempt { result: &result, parse_result, received_at };
        match (self.frontier.complete_request(now, attempt)?, &self.render_pool, &result.request.payload) {
            (Some(record), ..) => {
                self.stream.push_page(&mut self.frontier, &result.request.url, record, result.result.ok())?
            }
            (None, Some(pool), RequestKind::Subresource(options)) if result.retry_decision == RetryDecision::Done => {
                let (id, elapsed) = (options.id, result.elapsed);
                let result = result.result.map_err(SubresourceError::Failed);
                pool.complete_subresource(SubresourceResult { id, result, elapsed });
            }
            _ => {}
        }
        Ok(())
    }

    fn propagate_discoveries(&mut self) -> Result<()> {
        while self.frontier.propagate_discoveries(self.clock.now())? {
            self.commit()?;
        }
        Ok(())
    }

    /// Ends with a commit.
    fn refilter_records(&mut self) -> Result<()> {
        let mut cursor = Cursor::new();
        loop {
            self.commit()?;
            if !self.frontier.refilter_records(self.clock.now(), &mut cursor)? {
                return Ok(());
            }
        }
    }

    /// Must directly follow a commit, and the frontier must own every host.
    fn deliver_all_messages(&mut self) -> Result<()> {
        loop {
            let batches = self.frontier.read_messages()?;
            if batches.is_empty() {
                return Ok(());
            }
            self.frontier.deliver_messages(self.clock.now(), &batches)?;
            self.propagate_discoveries()?;
            self.commit()?;
        }
    }
}

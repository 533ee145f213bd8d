//! One run of a crawl. It is one worker session, unless a cluster worker loses its lease or the database: then it
//! joins again with a new session.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mannerly_core::PageUrl;
use mannerly_core::model::counters;
use mannerly_core::settings::{Settings, Span};

use super::control::CrawlControl;
use super::event::Channels;
use super::remaining_rows::{send_remaining_rows, send_remaining_rows_once};
use super::result_stream::ResultSender;
use super::retry_policy::RetryPolicy;
use super::session::{RunConfig, SessionEnd, WorkerSession};
use super::stored_settings::{open_stored_crawl, restore_settings};
use crate::cluster::{ClusterWorker, HostOwnership, JoinOutcome, SingleWorker};
use crate::error::{Error, Result};
use crate::query::{CrawlSnapshot, StopReason, Summary, summarize_run};
use crate::seed_list::SeedList;
use crate::warc::Archive;

/// Between attempts to reach the database or to join the cluster.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
/// A longer wait to join the cluster is logged.
const SLOW_JOIN_TIME: Duration = Duration::from_secs(3);
/// The summary explains up to this many seeds that led nowhere.
const SUMMARIZED_SEED_COUNT: usize = 20;

pub(crate) struct Runner {
    config: RunConfig,
    /// The settings that the caller omitted and the stored crawl remembers.
    remembered_names: Vec<&'static str>,
    seeds: SeedList,
    summarized_seeds: Vec<PageUrl>,
    ownership: Box<dyn HostOwnership>,
    results: ResultSender,
    control: Arc<CrawlControl>,
    retry_policy: RetryPolicy,
    /// When `--max-time` elapses.
    deadline: Option<Instant>,
    /// The pass's fetched pages before this run. Zero for a worker that joined a run that another started.
    initial_fetched_count: Option<u64>,
}

impl Runner {
    pub fn new(config: RunConfig, seeds: SeedList, results: ResultSender, control: Arc<CrawlControl>) -> Self {
        let (ownership, remembered_names) = (create_ownership(&config, &seeds), Vec::new());
        let deadline = config.settings.limits.max_time.and_then(|max_time| Instant::now().checked_add(max_time.0));
        let summarized_seeds = seeds.iter().take(SUMMARIZED_SEED_COUNT).collect();
        Self {
            config,
            remembered_names,
            seeds,
            summarized_seeds,
            ownership,
            results,
            control,
            retry_policy: RetryPolicy::new(Instant::now()),
            deadline,
            initial_fetched_count: None,
        }
    }

    /// Fails on an invalid setting or directory, before any request.
    pub fn open_first_session(&mut self) -> Result<WorkerSession> {
        self.retry_operation(Self::restore_stored_settings)?;
        let session = self.open_session_with_retries()?;
        self.config.fresh = false;
        Ok(session)
    }

    /// The settings in effect, and the names of those that come from the stored crawl.
    pub fn get_settings(&self) -> (Settings, Vec<&'static str>) {
        (self.config.settings.clone(), self.remembered_names.clone())
    }

    pub fn run(mut self, mut session: WorkerSession) -> Result<(Summary, CrawlSnapshot)> {
        let mut is_last_session = false;
        loop {
            match self.run_session(session).and_then(|end| self.summarize(end)) {
                Err(Error::Store(error))
                    if !is_last_session && self.retry_policy.should_retry(Instant::now(), &error) => {}
                result => return result,
            }
            // A run that must stop gets one more session, in which it releases its hosts and reads its results.
            is_last_session = self.get_stop_reason().is_some();
            std::thread::sleep(RETRY_INTERVAL);
            session = self.open_session_with_retries()?;
        }
    }

    fn open_session_with_retries(&mut self) -> Result<WorkerSession> {
        let channels = self.control.open_channels();
        self.retry_operation(|runner| runner.open_session(channels.clone()))
    }

    /// Repeats `operation` after a transient error, until the run must stop.
    fn retry_operation<T>(&mut self, operation: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            match operation(self) {
                Err(Error::Store(error))
                    if self.get_stop_reason().is_none() && self.retry_policy.should_retry(Instant::now(), &error) => {}
                result => return result.inspect(|_| self.retry_policy.record_connection()),
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    fn restore_stored_settings(&mut self) -> Result<()> {
        if !self.config.fresh
            && let Some(mut store) = open_stored_crawl(&self.config.settings)?
        {
            self.remembered_names.extend(restore_settings(&mut self.config.settings, &mut *store)?);
            // Workers compare the settings in effect.
            self.ownership = create_ownership(&self.config, &self.seeds);
        }
        Ok(())
    }

    fn open_session(&mut self, channels: Channels) -> Result<WorkerSession> {
        self.config.settings.limits.max_time = self.get_remaining_time().map(Span);
        let is_shared = self.ownership.is_shared();
        WorkerSession::open(&self.config, &self.seeds, channels, self.results.clone(), &self.control, is_shared)
    }

    fn run_session(&mut self, mut session: WorkerSession) -> Result<SessionEnd> {
        if self.config.trusts_private_seeds {
            session.trust_private_seeds(&self.seeds);
        }
        let archive = Archive::open(&self.config.settings)?.map(Arc::new);
        let join_start = Instant::now();
        let fetched_count = loop {
            match (session.join(&mut *self.ownership, &self.config, &self.seeds)?, self.get_stop_reason()) {
                (JoinOutcome::StartRun, _) => break session.get_fetched_count(),
                (JoinOutcome::Joined, _) => break 0,
                (JoinOutcome::PassFinished, _) => return Ok(session.abandon(StopReason::Complete)),
                (JoinOutcome::RetryLater, Some(stop_reason)) => return Ok(session.abandon(stop_reason)),
                (JoinOutcome::RetryLater, None) => std::thread::sleep(RETRY_INTERVAL),
            }
            if join_start.elapsed() > SLOW_JOIN_TIME {
                self.retry_policy.log_once("waiting to join: another worker is starting or finishing a run".into());
            }
        };
        self.retry_policy.record_join();
        self.initial_fetched_count.get_or_insert(fetched_count);
        if !self.ownership.is_shared() {
            // No later session needs them, and there may be millions.
            self.seeds = SeedList::default();
        }
        session.run(&mut *self.ownership, &self.config.settings, archive)
    }

    fn summarize(&self, SessionEnd { mut store, stop_reason }: SessionEnd) -> Result<(Summary, CrawlSnapshot)> {
        let stream_lease = store.as_cluster().map(|cluster| cluster.close()).transpose()?;
        store.release_lock()?;
        let mut snapshot = CrawlSnapshot::new(store)?;
        match stream_lease {
            _ if stop_reason != StopReason::Complete => {}
            Some(mut lease) => send_remaining_rows_once(&self.results, &mut snapshot, &mut *lease, || {
                self.get_stop_reason().is_some()
            })?,
            None => send_remaining_rows(&self.results, &mut snapshot, || Ok(()))?,
        }
        let pass_fetched_count = snapshot.counters().get(counters::PASS_FETCHED);
        let fetched_count = pass_fetched_count.saturating_sub(self.initial_fetched_count.unwrap_or(0));
        let summary = summarize_run(&mut snapshot, stop_reason, fetched_count, &self.summarized_seeds)?;
        snapshot.store().release_snapshot()?;
        Ok((summary, snapshot))
    }

    fn get_stop_reason(&self) -> Option<StopReason> {
        if self.control.is_stop_requested() {
            return Some(StopReason::Stopped);
        }
        self.get_remaining_time().filter(Duration::is_zero).map(|_| StopReason::TimeLimit)
    }

    fn get_remaining_time(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }
}

fn create_ownership(config: &RunConfig, seeds: &SeedList) -> Box<dyn HostOwnership> {
    match config.settings.store {
        Some(_) => Box::new(ClusterWorker::new(config.settings.get_shared_settings(seeds.iter()))),
        None => Box::new(SingleWorker),
    }
}

//! One worker session: a store connection, an engine, and the fetcher and parser threads that serve it.
//!
//! A session that fails ends as a crash would, with nothing more sent or stored.

use std::sync::Arc;

use mannerly_core::model::counters;
use mannerly_core::model::politeness::PolitenessState;
use mannerly_core::model::state::Stage;
use mannerly_core::settings::Settings;
use mannerly_fetch::{Clock, Fetcher, FetcherExit};
use mannerly_store::{SqliteStore, StoreError, StoreWriter};

use super::control::CrawlControl;
use super::event::Channels;
use super::event_loop::Engine;
use super::metrics::MetricsRecorder;
use super::opt_out_file::OptOutFile;
use super::parser_pool::ParserPool;
use super::render_pool::RenderPool;
use super::result_stream::{ResultSender, ResultStream};
use crate::cluster::{HostOwnership, JoinOutcome};
use crate::error::{Error, Result};
use crate::frontier::{Frontier, Hooks};
use crate::query::{StopReason, load_crawl_state};
use crate::seed_list::SeedList;
use crate::store_location::{OpenedStore, StoreLocation};
use crate::thread::spawn_thread;
use crate::warc::Archive;

/// Everything that the caller decides about a run, except its seeds.
#[derive(Clone, Default)]
pub(crate) struct RunConfig {
    pub settings: Settings,
    /// Discard the stored crawl first.
    pub fresh: bool,
    /// Resume a finished pass instead of beginning the next.
    pub no_refresh: bool,
    pub trusts_private_seeds: bool,
    pub hooks: Hooks,
}

/// The end of a session that did not fail.
pub(super) struct SessionEnd {
    pub store: Box<dyn StoreWriter>,
    pub stop_reason: StopReason,
}

pub(crate) struct WorkerSession {
    engine: Engine,
    fetcher: Fetcher,
    channels: Channels,
    /// The delays that the hosts of a discarded crawl requested, until the run starts.
    inherited_delays: Vec<(Arc<str>, PolitenessState)>,
}

impl WorkerSession {
    /// Does everything that can fail on an invalid setting or directory, and sends no request.
    pub(super) fn open(
        config: &RunConfig,
        seeds: &SeedList,
        channels: Channels,
        results: ResultSender,
        control: &Arc<CrawlControl>,
        is_shared: bool,
    ) -> Result<Self> {
        let settings = &config.settings;
        if settings.content.warc && settings.dir.is_none() {
            return Err(Error::Setting("WARC files are written to the crawl directory; set `dir`".to_owned()));
        }
        if !settings.render.is_enabled() && (settings.render.screenshot || settings.render.wait_for.is_some()) {
            return Err(Error::Setting("--screenshot and --wait-for need --render auto or --render always".to_owned()));
        }
        let mut fetcher = Fetcher::new(settings, seeds)?;
        let opt_out_file = settings.politeness.opt_out.as_deref().map(OptOutFile::open).transpose()?;
        let start_render_pool = || RenderPool::start(settings, &channels.event_sender.downgrade());
        let render_pool = settings.render.is_enabled().then(start_render_pool).transpose()?;
        let location = StoreLocation::from_settings(settings);
        let discarded_location = location.as_ref().filter(|_| config.fresh);
        let inherited_delays =
            discarded_location.map(StoreLocation::list_politeness_states_to_keep).unwrap_or_default();
        let OpenedStore { mut store, has_discarded } = match location {
            Some(location) => location.open_writer(config.fresh)?,
            None => OpenedStore { store: Box::new(SqliteStore::open_temporary()?), has_discarded: false },
        };
        if let Some(cluster) = store.as_cluster() {
            fetcher.clock = Clock::set_to(cluster.get_time()?);
        }
        let mut crawl = load_crawl_state(&mut *store)?;
        if has_discarded {
            // The times of the hosts' last requests were discarded too.
            crawl.crash_detected_at = fetcher.clock.now();
        }
        let frontier = Frontier::new(store, crawl, settings, fetcher.limits, config.hooks.clone(), seeds.as_ref())?;
        let stream = ResultStream::new(results, fetcher.memory_budget.clone());
        let metrics = MetricsRecorder::new(control.activity().traffic, is_shared);
        let mut engine = Engine::new(frontier, &fetcher, stream, metrics, opt_out_file, control.clone());
        engine.render_pool = render_pool;
        Ok(Self { engine, fetcher, channels, inherited_delays })
    }

    pub(super) fn trust_private_seeds(&mut self, seeds: &SeedList) {
        self.fetcher.trust_private_seeds(seeds, &mut self.engine.frontier.crawl_mut().private_seeds);
    }

    /// Joins the crawl's workers, and starts the run if this is the first.
    pub(super) fn join(
        &mut self,
        ownership: &mut dyn HostOwnership,
        config: &RunConfig,
        seeds: &SeedList,
    ) -> Result<JoinOutcome> {
        let outcome = ownership.join(&mut self.engine.frontier, &self.fetcher.lease)?;
        if outcome == JoinOutcome::StartRun {
            for (host, state) in std::mem::take(&mut self.inherited_delays) {
                self.engine.frontier.restore_politeness_state(&host, state)?;
            }
            let crawl = self.engine.frontier.crawl_mut();
            if config.no_refresh && crawl.stage == Stage::Finished {
                crawl.stage = Stage::Stopped;
            }
            self.engine.start_run(&config.settings, seeds)?;
            ownership.release_leadership(&mut self.engine.frontier)?;
        }
        Ok(outcome)
    }

    /// The pages that the pass has fetched so far.
    pub(super) fn get_fetched_count(&self) -> u64 {
        self.engine.frontier.counters().get(counters::PASS_FETCHED)
    }

    /// Ends a session that has not joined.
    pub(super) fn abandon(self, stop_reason: StopReason) -> SessionEnd {
        SessionEnd { store: self.engine.frontier.into_store(), stop_reason }
    }

    pub(super) fn run(
        self,
        ownership: &mut dyn HostOwnership,
        settings: &Settings,
        archive: Option<Arc<Archive>>,
    ) -> Result<SessionEnd> {
        let Self { mut engine, fetcher, channels, .. } = self;
        engine.archive = archive.clone();
        let Channels { command_sender, command_receiver, event_sender, event_receiver } = channels;
        let (mut parsers, lease) = (ParserPool::start(settings, archive.clone(), event_sender)?, fetcher.lease.clone());
        let fetcher_thread =
            spawn_thread("fetcher", move || fetcher.run(command_receiver, |event| parsers.submit_event(event)))?;
        let loop_result = engine.run(ownership, command_sender, &event_receiver);
        engine.render_pool = None;
        let exit = fetcher_thread.join().map_err(|_| Error::system("its fetcher thread panicked"))?;
        let final_result = loop_result.and_then(|()| match lease.is_expired() {
            true => Err(StoreError::LeaseLost.into()),
            false => engine.commit_final_state(ownership),
        });
        if final_result.is_err() {
            ownership.retain_politeness_states(engine.list_uncommitted_delays(event_receiver));
        }
        let archive_result = archive.map_or(Ok(()), |archive| archive.close());
        final_result?;
        archive_result?;
        let stop_reason = match exit {
            _ if engine.is_pass_finished() => StopReason::Complete,
            FetcherExit::TimeLimit => StopReason::TimeLimit,
            FetcherExit::Stopped => StopReason::Stopped,
        };
        Ok(SessionEnd { store: engine.frontier.into_store(), stop_reason })
    }
}

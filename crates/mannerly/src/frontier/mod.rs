//! The frontier accounts for every URL: it decides what to request, and records each result with its outlinks.
//!
//! It has no channel, thread or clock, and never commits. A URL stays queued in the store until the write batch with
//! its result is committed, so a crash can only repeat work.

mod added_seeds;
mod completion;
mod dispatcher;
mod header_nofollow;
mod host;
mod host_table;
mod inbox;
mod link_graph;
mod login_session;
mod outbox;
mod page_budget;
mod pass;
mod record_cache;
mod render_queue;
mod result_handler;
mod retained_fields;
mod robots_loader;
mod subdomain_traps;
mod tables;
mod tdmrep_loader;
#[cfg(test)]
mod tests;
mod trap_tracking;
mod url_identity;
mod url_policy;
mod url_queue;

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use mannerly_core::SeedBuffer;
use mannerly_core::filter::opt_out::OptOut;
use mannerly_core::filter::scope::Scope;
use mannerly_core::filter::url_filter::UrlFilter;
use mannerly_core::model::counters::{self, Counters};
use mannerly_core::model::message::{Discovery, ScopeChange};
use mannerly_core::model::politeness::{PolitenessLimits, PolitenessState};
use mannerly_core::model::record::{DiscoveryPath, UrlRecord};
use mannerly_core::model::state::{CrawlState, HostState};
use mannerly_core::request::{FetchRequest, RequestKind};
use mannerly_core::robots::RobotsManager;
use mannerly_core::settings::Settings;
use mannerly_core::subresource::SubresourceResult;
use mannerly_core::{PageUrl, Timestamp};
use mannerly_fetch::{CancelledRequests, FetchResult, FetcherCommand};
use mannerly_parse::ParseResult;
use mannerly_store::{MessageBatch, StoreWriter, WriteBatch};
use xxhash_rust::xxh3::Xxh3;

pub(crate) use self::completion::CompletedAttempt;
use self::dispatcher::Dispatcher;
use self::link_graph::LinkGraph;
pub(crate) use self::pass::is_streamed;
use self::render_queue::RenderQueue;
pub(crate) use self::tables::OwnedHosts;
use self::tables::Tables;
pub(crate) use self::url_policy::Hooks;
use self::url_policy::UrlPolicy;
use self::url_queue::UrlQueue;
use crate::cursor::Cursor;
use crate::error::Result;
use crate::input::get_rereadable_path;

const MAX_MESSAGE_BATCHES: usize = 4000;

pub(crate) struct Frontier {
    queue: UrlQueue,
    graph: LinkGraph,
    /// The seeds that earlier runs added, until this run starts.
    added_seeds: Vec<PageUrl>,
    render_queue: RenderQueue,
}

/// Construction, and the start of a run.
impl Frontier {
    pub fn new(
        store: Box<dyn StoreWriter>,
        crawl: CrawlState,
        settings: &Settings,
        limits: PolitenessLimits,
        hooks: Hooks,
        seeds: &SeedBuffer,
    ) -> Result<Self> {
        let mut filter = UrlFilter {
            scope: Scope::new(settings.scope.kind),
            settings: settings.scope.clone(),
            max_depth: settings.limits.max_depth,
            opt_out: OptOut::default(),
        };
        seeds.iter().for_each(|seed| filter.scope.add_seed(&seed));
        let robots = RobotsManager::new(settings.user_agent.token(), settings.robots.denied, settings.content.purpose);
        let mut queue = UrlQueue::new(
            Tables::new(store, crawl)?,
            Dispatcher::new(limits),
            UrlPolicy::new(filter, hooks, settings, seeds),
            robots,
        );
        let added_seeds = added_seeds::list_added_seeds(&mut queue.tables)?;
        for seed in &added_seeds {
            link_graph::apply_scope_change(&mut queue, &ScopeChange::SeedAdded(seed.clone()));
        }
        Ok(Self { queue, added_seeds, graph: LinkGraph::default(), render_queue: RenderQueue::default() })
    }

    /// Resumes the stored pass or begins the next, and makes every host with queued URLs due.
    pub fn start_run(&mut self, now: Timestamp, settings: &Settings, seeds: &SeedBuffer) -> Result<()> {
        let mut snapshot = settings.get_snapshot(self.queue.dispatcher.limits, seeds.iter());
        snapshot.opt_out_file = settings.politeness.opt_out.as_deref().and_then(get_rereadable_path);
        pass::start_run(&mut self.queue.tables, now, settings, snapshot);
        pass::requeue_unacknowledged_pages(&mut self.queue)?;
        let added_seeds = std::mem::take(&mut self.added_seeds);
        self.add_seeds(now, &added_seeds)?;
        Ok(self.queue.tables.store.reset_host_due_times()?)
    }

    pub fn restore_politeness_state(&mut self, host: &str, state: PolitenessState) -> Result<()> {
        self.queue.tables.load_host(host)?.state.politeness_state = state;
        Ok(())
    }

    /// Adds seeds that are in scope already.
    pub fn add_seeds(&mut self, now: Timestamp, seeds: &[PageUrl]) -> Result<()> {
        self.discover_seeds(now, seeds, Discovery::default())
    }

    fn discover_seeds(&mut self, now: Timestamp, seeds: &[PageUrl], template: Discovery) -> Result<()> {
        let keys = seeds.iter().map(|seed| url_identity::get_record_key(&mut self.queue, seed));
        let seeds = keys.collect::<Result<Vec<_>>>()?;
        let discovery_path = DiscoveryPath { pass: self.crawl().pass, ..DiscoveryPath::default() };
        let discovery = Discovery { discovery_path, ..template };
        self.graph.add_urls(&mut self.queue, now, seeds.iter().map(|seed| (seed, &discovery)))?;
        if self.crawl().run > 1 {
            seeds.iter().try_for_each(|seed| pass::restore_seed_redirects(&mut self.queue, &mut self.graph, seed))?;
        }
        Ok(())
    }

    /// Adds a seed to a running crawl, and widens the scope by it.
    pub fn add_late_seed(&mut self, now: Timestamp, seed: PageUrl) -> Result<()> {
        self.graph.widen_scope(&mut self.queue, ScopeChange::SeedAdded(seed.clone()));
        self.add_to_counter(counters::ADDED_SEEDS, 1);
        self.discover_seeds(now, &[seed], Discovery { is_added_seed: true, ..Discovery::default() })
    }

    /// A hash of everything that decides whether a URL is requested.
    pub fn get_filter_fingerprint(&self, settings: &Settings, seeds: &SeedBuffer) -> u64 {
        let (policy, mut hasher) = (&self.queue.policy, Xxh3::new());
        (settings.get_filter_fingerprint(), seeds.fingerprint(), &policy.filter.opt_out).hash(&mut hasher);
        (policy.hooks.link_filter.is_some(), self.crawl().private_seeds, policy.has_credentials).hash(&mut hasher);
        hasher.finish()
    }

    /// Whether the stored records were filtered in another pass or under another `fingerprint`.
    pub fn needs_refilter(&self, fingerprint: u64) -> bool {
        let crawl = self.crawl();
        // A link filter is code, so a change to it cannot be detected.
        let may_differ = self.queue.policy.hooks.link_filter.is_some() || self.graph.has_scope_grown;
        crawl.run > 1 && (may_differ || crawl.last_filter_fingerprint != Some((crawl.pass, fingerprint)))
    }

    /// Filters the next chunk of stored records again. Returns `false` after the last chunk. Each call must directly
    /// follow a commit. After a crash, the next run repeats the scan.
    pub fn refilter_records(&mut self, now: Timestamp, cursor: &mut Cursor<PageUrl>) -> Result<bool> {
        self.graph.has_scope_grown = false;
        let Some(chunk) = cursor.next_records(&mut *self.queue.tables.store)? else { return Ok(false) };
        let replacements = url_identity::list_replacements(&self.queue, &chunk);
        chunk.into_iter().try_for_each(|(url, record)| pass::refilter_record(&mut self.queue, now, &url, record))?;
        self.graph.add_urls(&mut self.queue, now, replacements.iter().map(|(url, discovery)| (url, discovery)))?;
        Ok(true)
    }

    /// Ends the start of a run. From here on, hosts are dispatched in the order in which they are claimed.
    pub fn mark_filtered(&mut self, fingerprint: u64) {
        let tables = &mut self.queue.tables;
        tables.crawl.last_filter_fingerprint = Some((tables.crawl.pass, fingerprint));
        tables.hosts.take_marked();
        self.graph.has_scope_grown = false;
    }
}

/// Requests and results.
impl Frontier {
    pub fn dispatch_requests(&mut self, now: Timestamp) -> Result<()> {
        self.render_queue.dispatch_subresources(&mut self.queue, now)?;
        self.queue.dispatch_requests(now)
    }

    /// The commands for the fetcher since the last call.
    pub fn take_commands(&mut self) -> Vec<FetcherCommand<RequestKind>> {
        self.queue.dispatcher.take_commands()
    }

    /// Returns the page's record if `attempt` gave it an outcome. [`Self::propagate_discoveries`] must follow.
    pub fn complete_request(&mut self, now: Timestamp, attempt: CompletedAttempt<'_>) -> Result<Option<UrlRecord>> {
        let result = attempt.result;
        let record = completion::handle_attempt(&mut self.queue, &mut self.graph, now, attempt)?;
        if result.holds_host {
            completion::continue_redirect(&mut self.queue, now, result)?;
        }
        Ok(record)
    }

    pub fn handle_cancelled_requests(
        &mut self,
        now: Timestamp,
        cancelled: CancelledRequests<RequestKind>,
    ) -> Result<()> {
        let subresources =
            cancelled.requests.iter().filter(|request| matches!(request.payload, RequestKind::Subresource(_)));
        self.render_queue.add_subresources(subresources.cloned());
        completion::handle_cancelled_requests(&mut self.queue, now, cancelled)
    }

    /// Adds the sitemaps, shorter depths and reopened patterns that the last operations found. Returns `true` if it must be called
    /// again after a commit.
    pub fn propagate_discoveries(&mut self, now: Timestamp) -> Result<bool> {
        self.graph.add_robots_sitemaps(&mut self.queue, now)?;
        self.graph.add_trap_replacements(&mut self.queue, now)?;
        Ok(self.graph.propagate_depths(&mut self.queue, now)? || self.queue.requeue_reopened_urls(now)?)
    }

    /// Applies what only the passage of time changes: expired robots.txt policies, suspensions and idle hosts.
    pub fn handle_timeouts(&mut self, now: Timestamp) {
        let UrlQueue { tables, dispatcher, robots, .. } = &mut self.queue;
        robots.take_newly_expired(now).iter().for_each(|robots_url| dispatcher.cancel_host(robots_url.host()));
        let waiting_hosts = tables.hosts.iter().filter(|host| {
            let has_suspended_origin = || host.state.origins.iter().any(|origin| origin.suspension.is_some());
            host.is_open && (host.dispatched_request_count == 0 || has_suspended_origin())
        });
        let names: Vec<_> = waiting_hosts.map(|host| host.name.clone()).collect();
        names.iter().for_each(|name| tables.hosts.mark_for_dispatch(name));
    }

    pub fn set_opt_out(&mut self, opt_out: OptOut) {
        let opted_out = self.queue.tables.hosts.iter().filter(|host| host.is_open && opt_out.covers(&host.name));
        opted_out.for_each(|host| self.queue.dispatcher.cancel_host(&host.name));
        self.queue.policy.filter.opt_out = opt_out;
    }

    pub fn dispatched_request_count(&self) -> usize {
        self.queue.dispatcher.dispatched_request_count()
    }

    pub fn dispatched_page_count(&self) -> u64 {
        self.queue.dispatcher.budget.dispatched_page_count()
    }

    /// The remainder of `--max-pages` for all workers together.
    pub fn get_remaining_pages(&self) -> u64 {
        self.queue.tables.get_remaining_pages()
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }

    pub fn has_scope_grown(&self) -> bool {
        self.graph.has_scope_grown
    }
}

/// Rendering.
impl Frontier {
    /// Keeps the page of `result` dispatched until [`Self::finish_rendering`].
    pub fn start_rendering(&mut self, result: &FetchResult<RequestKind>) -> Result<()> {
        self.render_queue.add_page(&mut self.queue, result)
    }

    /// Returns whether [`Self::complete_request`] must follow. Otherwise the page is queued again.
    pub fn finish_rendering(
        &mut self,
        now: Timestamp,
        request: &FetchRequest<RequestKind>,
        parse_result: &ParseResult,
    ) -> Result<bool> {
        self.render_queue.remove_page(&mut self.queue, now, request, parse_result)
    }

    /// The next [`Self::dispatch_requests`] sends `request`, rejects it, or requests its origin's robots.txt.
    pub fn add_subresource(&mut self, request: FetchRequest<RequestKind>) {
        self.render_queue.add_subresources([request]);
    }

    pub fn take_rejected_subresources(&mut self) -> Vec<SubresourceResult> {
        self.render_queue.take_rejected_subresources()
    }
}

/// Stored state and commits.
impl Frontier {
    pub fn crawl(&self) -> &CrawlState {
        &self.queue.tables.crawl
    }

    pub fn crawl_mut(&mut self) -> &mut CrawlState {
        &mut self.queue.tables.crawl
    }

    pub fn counters(&self) -> &Counters {
        self.queue.tables.counters()
    }

    pub fn add_to_counter(&mut self, key: &str, delta: i64) {
        self.queue.tables.add_to_counter(key, delta);
    }

    pub fn get_extract(&mut self, url: &PageUrl) -> Result<Vec<u8>> {
        self.queue.tables.get_extract(url)
    }

    pub fn store_mut(&mut self) -> &mut dyn StoreWriter {
        &mut *self.queue.tables.store
    }

    pub fn into_store(self) -> Box<dyn StoreWriter> {
        self.queue.tables.store
    }

    pub fn is_write_buffer_full(&self) -> bool {
        self.queue.tables.is_write_buffer_full()
    }

    pub fn is_commit_urgent(&self) -> bool {
        self.is_write_buffer_full() || self.queue.dispatcher.is_commit_urgent
    }

    /// Every change since the last commit, and the store to commit it to. [`Self::acknowledge_commit`] must follow.
    pub fn take_write_batch(&mut self, now: Timestamp) -> (WriteBatch<'_>, &mut dyn StoreWriter) {
        self.queue.tables.take_write_batch(now)
    }

    pub fn acknowledge_commit(&mut self) {
        self.queue.acknowledge_commit();
    }
}

/// Hosts and their ownership.
impl Frontier {
    /// The hosts in memory.
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = (&Arc<str>, &HostState)> {
        self.queue.tables.hosts.iter().map(|host| (&host.name, &host.state))
    }

    pub fn get_host_mut(&mut self, name: &str) -> Option<&mut HostState> {
        self.queue.tables.hosts.get_mut(name).map(|host| &mut host.state)
    }

    /// Claims and opens up to `max_count` due hosts. Returns how many.
    pub fn claim_hosts(&mut self, now: Timestamp, max_count: usize) -> Result<usize> {
        let UrlQueue { tables, dispatcher, .. } = &mut self.queue;
        let limit = dispatcher.get_host_capacity(tables).min(max_count);
        let claimed_hosts = match tables.hosts.are_retries_enabled() {
            true => tables.store.claim_due_and_suspended_hosts(now, limit)?,
            false => tables.store.claim_due_hosts(now, limit)?,
        };
        let claimed_count = claimed_hosts.len();
        for (name, state) in claimed_hosts {
            tables.hosts.insert_stored(&name, state);
            dispatcher.open_host(tables, &name)?;
        }
        Ok(claimed_count)
    }

    /// Takes in a claimed host without opening it, so that the next commit releases it.
    pub fn insert_claimed_host(&mut self, name: &str, state: HostState) {
        self.queue.tables.hosts.insert_stored(name, state);
    }

    /// Whether an open host that is not being released has dispatched requests or due URLs.
    pub fn has_busy_hosts(&self, now: Timestamp) -> bool {
        let mut open_hosts = self.queue.tables.hosts.iter().filter(|host| host.is_open && !host.is_releasing);
        open_hosts.any(|host| host.dispatched_request_count > 0 || host.has_work(self.crawl(), now))
    }

    /// The open hosts with URLs to request that are not the retry of a suspension.
    pub fn iter_healthy_hosts(&self) -> impl Iterator<Item = &Arc<str>> {
        let open_hosts = self.queue.tables.hosts.iter().filter(|host| host.is_open && !host.is_releasing);
        open_hosts.filter(|host| host.has_healthy_work(self.crawl())).map(|host| &host.name)
    }

    /// Retries of suspended hosts and origins must be enabled only while a healthy host has work on some worker.
    /// Otherwise unresponsive hosts would keep the run going for each other.
    pub fn set_retries_enabled(&mut self, now: Timestamp, is_enabled: bool) {
        self.queue.tables.hosts.set_retries_enabled(now, is_enabled);
    }

    pub fn set_worker_count(&mut self, worker_count: usize) {
        self.queue.dispatcher.set_worker_count(worker_count);
    }

    /// Cancels the host's requests, and closes it when those in flight have completed.
    pub fn release_host(&mut self, name: &str) -> Result<()> {
        self.queue.tables.load_host(name)?.is_releasing = true;
        self.queue.dispatcher.cancel_host(name);
        self.queue.tables.hosts.mark_for_dispatch(name);
        Ok(())
    }

    pub fn close_all_hosts(&mut self) {
        let names: Vec<_> = self.hosts().map(|(name, _)| name.clone()).collect();
        names.iter().for_each(|name| self.queue.dispatcher.close_host(&mut self.queue.tables, name));
    }

    /// Prepares for a store that other workers write to, whose clocks differ from this one by at most `max_clock_skew`.
    pub fn enable_sharing(&mut self, max_clock_skew: Duration) {
        self.queue.dispatcher.max_clock_skew = Some(max_clock_skew);
    }

    /// Must directly follow a commit.
    pub fn set_owned_hosts(&mut self, owned_hosts: OwnedHosts) {
        self.queue.tables.set_owned_hosts(owned_hosts);
    }

    /// Takes in other workers' counts. Must directly follow a commit.
    pub fn reload_counters(&mut self) -> Result<()> {
        self.queue.tables.reload_counters()
    }

    /// Limits this worker to `page_count` more pages, including those that are dispatched.
    pub fn set_page_grant(&mut self, page_count: u64) {
        self.queue.dispatcher.budget.set_grant(&self.queue.tables, page_count);
    }

    pub fn apply_scope_change(&mut self, change: &ScopeChange) {
        link_graph::apply_scope_change(&mut self.queue, change);
    }

    /// The next messages for this worker. Must directly follow a commit, which deletes the delivered ones.
    pub fn read_messages(&mut self) -> Result<Vec<MessageBatch>> {
        Ok(self.queue.tables.store.list_messages_after(0, MAX_MESSAGE_BATCHES)?)
    }

    /// [`Self::propagate_discoveries`] must follow.
    pub fn deliver_messages(&mut self, now: Timestamp, batches: &[MessageBatch]) -> Result<()> {
        inbox::deliver_messages(&mut self.queue, &mut self.graph, now, batches)
    }
}

//! The store's tables as the frontier sees them: the committed rows, overlaid with the changes since the last commit.

use std::sync::Arc;

use foldhash::HashMap;
use mannerly_core::model::counters::Counters;
use mannerly_core::model::outcome::Outcome;
use mannerly_core::model::outlinks::{EncodedOutlinks, Outlink, OutlinkKind};
use mannerly_core::model::record::UrlRecord;
use mannerly_core::model::state::{CrawlState, StoredRobotsFile};
use mannerly_core::{PageUrl, Timestamp, get_host_key};
use mannerly_store::{StoreWriter, WriteBatch};

use super::host::Host;
use super::host_table::HostTable;
use super::outbox::Outbox;
use super::record_cache::RecordCache;
use crate::error::{Error, Result};

/// More uncommitted robots.txt files and extracts than this cause a commit.
const MAX_PENDING_BYTES: usize = 8 << 20;

/// The hosts whose rows a frontier may read and write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OwnedHosts {
    All,
    /// Those in the host table. Work for other hosts goes to the outbox.
    Claimed,
}

pub(super) struct Tables {
    pub store: Box<dyn StoreWriter>,
    pub crawl: CrawlState,
    pub records: RecordCache,
    pub hosts: HostTable,
    pub outbox: Outbox,
    /// The totals, including uncommitted changes.
    counters: Counters,
    pending: PendingWrites,
    committed_crawl: Option<CrawlState>,
    owned_hosts: OwnedHosts,
}

#[derive(Default)]
struct PendingWrites {
    outlinks: HashMap<PageUrl, EncodedOutlinks>,
    extracts: HashMap<PageUrl, Vec<u8>>,
    robots_files: HashMap<Arc<str>, StoredRobotsFile>,
    /// The size of `extracts` and `robots_files`.
    byte_count: usize,
    counter_deltas: Counters,
}

impl Tables {
    pub fn new(mut store: Box<dyn StoreWriter>, crawl: CrawlState) -> Result<Self> {
        Ok(Self {
            counters: store.get_counters()?,
            store,
            crawl,
            records: RecordCache::default(),
            hosts: HostTable::default(),
            outbox: Outbox::new(),
            pending: PendingWrites::default(),
            committed_crawl: None,
            owned_hosts: OwnedHosts::All,
        })
    }

    pub fn owned_hosts(&self) -> OwnedHosts {
        self.owned_hosts
    }

    /// Must directly follow a commit, since it discards the record cache.
    pub fn set_owned_hosts(&mut self, owned_hosts: OwnedHosts) {
        self.owned_hosts = owned_hosts;
        if owned_hosts == OwnedHosts::Claimed {
            self.records = RecordCache::with_host_index();
        }
    }

    pub fn owns_host(&self, name: &str) -> bool {
        self.owned_hosts == OwnedHosts::All || self.hosts.contains(name)
    }

    pub fn owns_url(&self, url: &PageUrl) -> bool {
        self.owned_hosts == OwnedHosts::All || self.hosts.contains(url.host())
    }

    /// Returns an owned host, from the store on a cache miss. The next commit writes it.
    pub fn load_host(&mut self, name: &str) -> Result<&mut Host> {
        if self.owned_hosts == OwnedHosts::All && !self.hosts.contains(name) {
            self.hosts.insert_stored(name, self.store.get_host(get_host_key(name))?.unwrap_or_default());
        }
        self.hosts.get_mut(name).ok_or_else(|| Error::system(format!("a bug accessed host {name} without a lease")))
    }

    /// Caches the stored records of the owned `urls`, in one query.
    pub fn load_records<'a>(&mut self, urls: impl IntoIterator<Item = &'a PageUrl>) -> Result<()> {
        let is_missing = |url: &&PageUrl| self.owns_url(url) && self.records.needs_query(url);
        let missing_urls: Vec<_> = urls.into_iter().filter(is_missing).cloned().collect();
        if !missing_urls.is_empty() {
            let records = self.store.get_records(&missing_urls)?;
            let found = missing_urls.into_iter().zip(records).filter_map(|(url, record)| Some((url, record?)));
            found.for_each(|(url, record)| self.records.insert_stored(url, record));
        }
        Ok(())
    }

    pub fn load_record(&mut self, url: &PageUrl) -> Result<Option<UrlRecord>> {
        self.load_records([url])?;
        Ok(self.records.get(url).cloned())
    }

    /// The only function that changes a record, which keeps the counters and each origin's queue length correct.
    /// A stored record must have been loaded first.
    pub fn put_record(&mut self, url: &PageUrl, mut record: UrlRecord) -> Result<()> {
        if record.outcome.is_reserved() {
            // A reserved page also loses what earlier runs kept of it.
            self.put_extract(url, &record, Vec::new());
            record.content_mut().into_iter().for_each(|content| content.withhold());
        }
        if self.records.get(url) == Some(&record) {
            return Ok(());
        }
        let is_blocked = |record: &UrlRecord| record.rank.is_none() && matches!(record.outcome, Outcome::Blocked(_));
        let (is_queued, mut was_queued, mut blocked_delta) =
            (record.rank.is_some(), false, i64::from(is_blocked(&record)));
        self.add_to_counter(record.counter_key(), 1);
        let (evidence, mut previous_evidence) = (record.get_trap_evidence().cloned(), None);
        if let Some(previous) = self.records.insert_dirty(url, record) {
            previous_evidence = previous.get_trap_evidence().cloned();
            self.add_to_counter(previous.counter_key(), -1);
            was_queued = previous.rank.is_some();
            blocked_delta -= i64::from(is_blocked(&previous));
        }
        for (evidence, delta) in evidence.iter().zip([1]).chain(previous_evidence.iter().zip([-1])) {
            self.load_host(url.host())?.state.trap_state.add_to_skipped_count(evidence, delta);
        }
        if blocked_delta != 0 {
            let statistics = &mut self.load_host(url.host())?.state.statistics;
            statistics.blocked = statistics.blocked.saturating_add_signed(blocked_delta);
        }
        if is_queued || was_queued {
            let (origin, active_origin) = self.load_host(url.host())?.get_or_insert_origin(url.origin());
            origin.queued = (origin.queued + u64::from(is_queued)).saturating_sub(u64::from(was_queued));
            active_origin.is_queue_dirty = true;
            self.hosts.mark_for_dispatch(url.host());
        }
        Ok(())
    }

    /// The redirect target of `record`, or else the outlinks of its last successful response.
    pub fn get_outlinks(&mut self, url: &PageUrl, record: &UrlRecord) -> Result<Vec<Outlink>> {
        Ok(match (record.redirect_target().cloned(), self.pending.outlinks.get(url)) {
            (Some(to), _) => vec![Outlink { to, kind: OutlinkKind::Redirect }],
            _ if !record.is_known_page() => Vec::new(),
            (None, Some(outlinks)) => outlinks.decode(url),
            (None, None) => self.store.get_outlinks(url)?.decode(url),
        })
    }

    pub fn put_outlinks(&mut self, url: &PageUrl, outlinks: EncodedOutlinks) {
        self.pending.outlinks.insert(url.clone(), outlinks);
    }

    pub fn get_extract(&mut self, url: &PageUrl) -> Result<Vec<u8>> {
        self.pending.extracts.get(url).map_or_else(|| Ok(self.store.get_extract(url)?), |extract| Ok(extract.clone()))
    }

    /// Replaces the extract that belongs to `previous`. An empty `extract` deletes it.
    pub fn put_extract(&mut self, url: &PageUrl, previous: &UrlRecord, extract: Vec<u8>) {
        if !extract.is_empty() || previous.content().is_some_and(|content| content.has_extract) {
            self.pending.byte_count += extract.len();
            self.pending.extracts.insert(url.clone(), extract);
        }
    }

    pub fn get_robots_file(&mut self, origin: &str) -> Result<Option<StoredRobotsFile>> {
        match self.pending.robots_files.get(origin) {
            Some(file) => Ok(Some(file.clone())),
            None => Ok(self.store.get_robots_file(origin)?),
        }
    }

    pub fn put_robots_file(&mut self, origin: &str, file: StoredRobotsFile) {
        self.pending.byte_count += file.body.len();
        self.pending.robots_files.insert(origin.into(), file);
    }

    pub fn is_write_buffer_full(&self) -> bool {
        self.pending.byte_count >= MAX_PENDING_BYTES
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn add_to_counter(&mut self, key: &str, delta: i64) {
        self.counters.add(key, delta);
        self.pending.counter_deltas.add(key, delta);
    }

    /// Takes in other workers' counts. Must directly follow a commit.
    pub fn reload_counters(&mut self) -> Result<()> {
        self.counters = self.store.get_counters()?;
        Ok(())
    }

    /// Whether the store has every change to a record.
    pub fn are_records_committed(&self) -> bool {
        self.records.list_dirty().is_empty()
    }

    /// The remainder of `--max-pages` for all workers together.
    pub fn get_remaining_pages(&self) -> u64 {
        self.crawl.get_remaining_pages(&self.counters)
    }

    /// Every change since the last commit, and the store to commit it to.
    pub fn take_write_batch(&mut self, now: Timestamp) -> (WriteBatch<'_>, &mut dyn StoreWriter) {
        let hosts = self.hosts.iter_dirty().map(|host| (&*host.name, &host.state, host.get_status(&self.crawl, now)));
        let batch = WriteBatch {
            crawl_state: Some(&self.crawl).filter(|crawl| self.committed_crawl.as_ref() != Some(crawl)),
            counters: std::mem::take(&mut self.pending.counter_deltas),
            records: self.records.list_dirty(),
            outlinks: self.pending.outlinks.iter().collect(),
            extracts: self.pending.extracts.iter().map(|(url, extract)| (url, &extract[..])).collect(),
            hosts: hosts.collect(),
            robots_files: self.pending.robots_files.iter().map(|(origin, file)| (&**origin, file)).collect(),
            ..self.outbox.build_write_batch()
        };
        (batch, &mut *self.store)
    }

    /// Marks everything clean, and evicts the hosts that the commit released.
    pub fn acknowledge_commit(&mut self, mut on_evict: impl FnMut(&Host)) {
        self.pending = PendingWrites::default();
        self.committed_crawl = Some(self.crawl.clone());
        self.outbox.acknowledge_commit();
        self.records.acknowledge_commit();
        self.hosts.acknowledge_commit(|host| {
            self.records.evict_host(&host.name);
            on_evict(&host);
        });
    }
}

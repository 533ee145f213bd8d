//! The traits that every store implements, and the types in their signatures.

use std::sync::Arc;
use std::time::Duration;

use mannerly_core::model::counters::Counters;
use mannerly_core::model::message::{HostMessage, ScopeChange};
use mannerly_core::model::outlinks::EncodedOutlinks;
use mannerly_core::model::record::UrlRecord;
use mannerly_core::model::state::{CrawlState, HostState, StoredRobotsFile};
use mannerly_core::{PageUrl, Timestamp};

use crate::cluster::ClusterStore;
use crate::error::Result;

/// Added to the stored due time of a suspended host, which then follows that of every healthy host in one index.
const SUSPENSION_OFFSET: Duration = Duration::from_micros(1 << 62);

/// Changes that are committed atomically.
#[derive(Debug, Default)]
pub struct WriteBatch<'a> {
    pub crawl_state: Option<&'a CrawlState>,
    /// Added to the stored counters.
    pub counters: Counters,
    pub records: Vec<(&'a PageUrl, &'a UrlRecord)>,
    pub outlinks: Vec<(&'a PageUrl, &'a EncodedOutlinks)>,
    /// Each page's extracted content, such as Markdown, encoded by the caller. An empty slice clears it.
    pub extracts: Vec<(&'a PageUrl, &'a [u8])>,
    pub hosts: Vec<(&'a str, &'a HostState, HostStatus)>,
    /// By origin.
    pub robots_files: Vec<(&'a str, &'a StoredRobotsFile)>,
    /// By destination host. Each entry becomes one [`MessageBatch`].
    pub messages: Vec<(&'a str, &'a [HostMessage])>,
    /// The [`MessageBatch::id`] of each batch that has been processed, and is deleted.
    pub acknowledged_message_ids: &'a [i64],
    /// For the other workers of this run, if there are any.
    pub scope_changes: &'a [ScopeChange],
}

/// Messages for the owner of one host.
#[derive(Debug, Clone, PartialEq)]
pub struct MessageBatch {
    /// Greater than 0.
    pub id: i64,
    pub host: String,
    pub messages: Vec<HostMessage>,
}

/// Whether a host can be claimed. Committing any status other than `Claimed` releases the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HostStatus {
    Claimed,
    Due(Timestamp),
    /// All its queued URLs are suspended until this time. Only [`StoreWriter::claim_due_and_suspended_hosts`] claims
    /// it, and it does not keep a pass from finishing.
    SuspendedUntil(Timestamp),
    /// The host has queued URLs that this run will not request.
    NextRun,
    NothingQueued,
}

impl HostStatus {
    /// The status of `host` while no run is active. [`StoreWriter::reset_host_due_times`] then makes it due.
    pub fn between_runs(host: &HostState) -> Self {
        if host.queued() > 0 || !host.robots_fetches.is_empty() { Self::NextRun } else { Self::NothingQueued }
    }

    /// The time from which the host can be claimed, in microseconds.
    pub(crate) fn due_micros(self) -> Option<i64> {
        match self {
            Self::Due(time) => Some(time.as_micros()),
            Self::SuspendedUntil(time) => Some((time + SUSPENSION_OFFSET).as_micros()),
            Self::NextRun => Some(i64::MAX),
            Self::Claimed | Self::NothingQueued => None,
        }
    }
}

/// Read access to a crawl's frontier and results.
pub trait StoreReader: Send {
    fn get_crawl_state(&mut self) -> Result<CrawlState>;
    fn get_counters(&mut self) -> Result<Counters>;
    /// Whether a worker is alive. The stored stage cannot distinguish a running crawl from a crashed one.
    fn has_workers(&mut self) -> Result<bool>;
    /// Ends the snapshot of a store whose lock is released, so that it holds back no later crawl. The next read begins
    /// a new one.
    fn release_snapshot(&mut self) -> Result<()> {
        Ok(())
    }

    /// One entry for each of `urls`, in the same order.
    fn get_records(&mut self, urls: &[PageUrl]) -> Result<Vec<Option<UrlRecord>>>;
    /// Up to `limit` records that follow `after`, ordered by origin and then path.
    fn list_records_after(&mut self, after: Option<&PageUrl>, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>>;
    /// Up to `limit` queued records of `origin`, lowest rank first.
    fn list_queued_records(&mut self, origin: &str, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>>;
    fn get_outlinks(&mut self, page: &PageUrl) -> Result<EncodedOutlinks>;
    /// The last value of [`WriteBatch::extracts`] for `page`, or an empty vector.
    fn get_extract(&mut self, page: &PageUrl) -> Result<Vec<u8>>;

    /// The name of a host, here and in every other method, is its [`PageUrl::host_key`].
    fn get_host(&mut self, name: &str) -> Result<Option<HostState>>;
    /// Up to `limit` hosts that follow `after`, ordered by name.
    fn list_hosts_after(&mut self, after: &str, limit: usize) -> Result<Vec<(Arc<str>, HostState)>>;
    fn get_robots_file(&mut self, origin: &str) -> Result<Option<StoredRobotsFile>>;

    /// Up to `limit` batches with an id greater than `after`, ordered by id. A cluster member gets only those addressed
    /// to it, which may include batches for hosts that it has released.
    fn list_messages_after(&mut self, after: i64, limit: usize) -> Result<Vec<MessageBatch>>;
}

/// Write access to a crawl.
pub trait StoreWriter: StoreReader {
    /// Makes every host with queued URLs due, at the start of a run.
    fn reset_host_due_times(&mut self) -> Result<()>;
    /// Claims up to `limit` hosts, earliest due time first. They stay `Claimed` until a commit changes their status.
    fn claim_due_hosts(&mut self, now: Timestamp, limit: usize) -> Result<Vec<(Arc<str>, HostState)>>;
    /// Like [`Self::claim_due_hosts`], and after those hosts claims the ones whose suspension has ended at `now`.
    fn claim_due_and_suspended_hosts(&mut self, now: Timestamp, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        self.claim_due_hosts(now + SUSPENSION_OFFSET, limit)
    }
    fn commit(&mut self, batch: &WriteBatch<'_>) -> Result<()>;

    /// Lets another crawl open the store. From here on, this store can only be read.
    fn release_lock(&mut self) -> Result<()> {
        Ok(())
    }

    /// The cluster operations of a shared store. With `None`, the process that opened the store owns every host.
    fn as_cluster(&mut self) -> Option<&mut dyn ClusterStore> {
        None
    }
}

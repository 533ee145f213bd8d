//! The operations of a store that several workers share: leases, leader election and the shared page budget.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use mannerly_core::Timestamp;
use mannerly_core::model::message::{HostMessage, ScopeChange};
use mannerly_core::model::state::HostState;

use crate::error::Result;

/// A worker owns its hosts for this long after it joins or starts a commit, by the store's clock.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);

/// Settings that must be equal on all workers, by name. `join_cluster` rejects a worker whose values differ.
pub type SharedSettings = BTreeMap<String, String>;

/// Identifies one membership of a cluster. It is never reused, so it is the fencing token for late commits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WorkerId(pub i64);

/// Whether a worker joins for the first time in its run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    /// The worker may start a new pass.
    New,
    /// The worker lost its lease, and may only resume the current pass.
    Rejoin,
}

/// The result of [`ClusterStore::join_cluster`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JoinResponse {
    /// No other worker is active, so this one is the leader until it releases the leadership.
    Leader(WorkerId),
    Member(WorkerId),
    /// Another worker is the leader, or the last workers of a finished pass have not left yet.
    RetryLater,
    /// The active workers use these settings, which differ from the caller's.
    SettingsMismatch(SharedSettings),
    /// The pass that a rejoining worker left has finished.
    PassFinished,
}

/// A snapshot of the whole cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ClusterStatus {
    /// The store's clock.
    pub now: Timestamp,
    pub worker_count: usize,
    /// The sum of the busy host counts that the other workers last reported.
    pub other_busy_host_count: usize,
    /// Unclaimed hosts that are due, up to [`Self::MAX_DUE_HOST_COUNT`].
    pub due_host_count: usize,
    pub is_any_host_claimed: bool,
    /// Scope changes since the run started.
    pub scope_change_count: usize,
    pub is_finished: bool,
}

impl ClusterStatus {
    /// The limit of `due_host_count`, which bounds the cost of the query.
    pub const MAX_DUE_HOST_COUNT: usize = 1000;
}

/// What a worker must do after it acquires the leadership of an idle cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeaderTask {
    /// The scope has widened since the records were filtered.
    Refilter,
    FinishPass,
}

/// Whether the pass may fetch more pages. Due hosts count as work only while it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageBudgetState {
    Available,
    Exhausted,
}

/// One worker's interface to the cluster.
///
/// A worker may write only the rows of hosts that it has claimed. The leader may write any row and receives all
/// messages; while there is a leader, no other worker can join or claim. After a lease expires, every write fails with
/// [`StoreError::LeaseLost`](crate::StoreError::LeaseLost).
///
/// The `unacknowledged_urls` of a committed crawl state belong to that worker. They keep the pass from finishing, and
/// become [`HostMessage::Unacknowledged`] messages when the worker is removed.
pub trait ClusterStore {
    /// Reads the clock that all workers use.
    fn get_time(&mut self) -> Result<Timestamp>;

    /// Releases the hosts of `worker`, an earlier membership that has stopped sending requests, and stores its final
    /// `messages`.
    fn remove_worker(&mut self, worker: WorkerId, messages: &[(&str, &[HostMessage])]) -> Result<()>;
    fn join_cluster(&mut self, settings: &SharedSettings, kind: JoinKind) -> Result<JoinResponse>;

    /// Reports this worker's load, and releases the hosts of workers whose lease has expired.
    fn poll_status(&mut self, busy_host_count: usize) -> Result<ClusterStatus>;
    /// This run's scope changes in order, after the first `skip_count`.
    fn list_scope_changes(&mut self, skip_count: usize) -> Result<Vec<ScopeChange>>;
    /// Claims hosts that have pending messages and no owner.
    fn claim_hosts_with_messages(&mut self) -> Result<Vec<(Arc<str>, HostState)>>;
    /// Replaces this worker's reservation with up to `requested_count` of the pass's `limit` pages. Returns the count
    /// granted.
    ///
    /// A commit consumes as many as it counts. Unused pages stay reserved for as long as the worker requests them.
    fn reserve_pages(&mut self, requested_count: u64, limit: u64) -> Result<u64>;

    /// Acquires the leadership if no host is claimed or due, no message is pending, and the run has exactly
    /// `applied_scope_change_count` scope changes.
    fn acquire_leadership_if_idle(
        &mut self,
        page_budget: PageBudgetState,
        applied_scope_change_count: usize,
    ) -> Result<Option<LeaderTask>>;
    /// Releases the leadership. All records then count as filtered under the scope changes so far.
    fn release_leadership(&mut self) -> Result<()>;
    /// Leaves the cluster, unless this is the last worker, which becomes the leader instead. Returns whether it did.
    fn leave_or_acquire_leadership(&mut self) -> Result<bool>;
    /// Leaves the cluster if still a member. The store then is a read-only snapshot.
    fn close(&mut self) -> Result<Box<dyn StreamLease>>;
}

/// Elects the one worker that streams the remaining rows of a finished `run`. It lasts for [`LEASE_DURATION`].
pub trait StreamLease {
    fn acquire_or_renew(&mut self, run: u32) -> Result<StreamLeaseStatus>;
    /// Records that a consumer has acknowledged every row.
    fn mark_completed(&mut self, run: u32) -> Result<()>;
}

/// The result of [`StreamLease::acquire_or_renew`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StreamLeaseStatus {
    Acquired,
    HeldByOther,
    Completed,
}

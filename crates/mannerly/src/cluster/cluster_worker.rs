//! One of the workers that share a PostgreSQL crawl: its membership, and its round with the others after each commit.

use std::sync::Arc;
use std::time::Duration;

use mannerly_core::Timestamp;
use mannerly_core::model::counters;
use mannerly_core::model::message::HostMessage;
use mannerly_core::model::politeness::PolitenessState;
use mannerly_core::model::state::{CrawlState, Stage};
use mannerly_fetch::{Clock, Lease, LeaseInstant};
use mannerly_store::{
    ClusterStatus, ClusterStore, JoinKind, JoinResponse, LEASE_DURATION, LeaderTask, PageBudgetState, SharedSettings,
    StoreError, WorkerId,
};

use super::ownership::{HostOwnership, JoinOutcome, NextStep};
use super::rebalancer::Rebalancer;
use crate::error::{Error, Result};
use crate::frontier::{Frontier, OwnedHosts};
use crate::query::load_crawl_state;

/// Slightly below the commit interval, so that urgent commits add no rounds and regular ones skip none.
const ROUND_INTERVAL: Duration = Duration::from_millis(90);
/// Without `--max-pages`, other workers' counts are needed only for display.
const COUNTER_RELOAD_INTERVAL: Duration = Duration::from_secs(1);
/// A worker claims up to `MAX_RETRY_CLAIMS` hosts whose suspension has ended in each such interval.
const RETRY_CLAIM_INTERVAL: Duration = Duration::from_secs(1);
const MAX_RETRY_CLAIMS: usize = 200;
/// How far a worker's clock may drift from the store's before the worker rejoins, which resets the clock.
const CLOCK_TOLERANCE: Duration = Duration::from_millis(125);

pub(crate) struct ClusterWorker {
    shared_settings: SharedSettings,
    rejoin: RejoinState,
    membership: Membership,
}

/// All that a worker keeps when it loses its lease.
#[derive(Default)]
struct RejoinState {
    /// The membership to remove before joining again.
    worker: Option<WorkerId>,
    politeness_messages: Vec<(Arc<str>, [HostMessage; 1])>,
    /// The stored run number at the first attempt to join.
    initial_run: Option<u32>,
    /// A run was unfinished at some time since that attempt, so this worker must not begin another pass.
    has_seen_active_run: bool,
}

/// The state of one lease.
#[derive(Default)]
struct Membership {
    /// The leader owns every host, and sends no requests.
    is_leader: bool,
    applied_scope_change_count: usize,
    next_round_at: Timestamp,
    next_counter_reload_at: Timestamp,
    next_retry_claim_at: Timestamp,
    rebalancer: Rebalancer,
}

impl ClusterWorker {
    pub fn new(shared_settings: SharedSettings) -> Self {
        Self { shared_settings, rejoin: RejoinState::default(), membership: Membership::default() }
    }

    /// Must follow the store's grant of the leadership.
    fn become_leader(&mut self, frontier: &mut Frontier) -> Result<()> {
        self.membership.is_leader = true;
        frontier.set_owned_hosts(OwnedHosts::All);
        frontier.reload_counters()?;
        self.apply_scope_changes(frontier)
    }

    fn apply_scope_changes(&mut self, frontier: &mut Frontier) -> Result<()> {
        let changes = get_cluster(frontier)?.list_scope_changes(self.membership.applied_scope_change_count)?;
        changes.iter().for_each(|change| frontier.apply_scope_change(change));
        self.membership.applied_scope_change_count += changes.len();
        Ok(())
    }

    /// Returns whether there were any messages.
    fn receive_messages(&mut self, frontier: &mut Frontier, now: Timestamp, status: &ClusterStatus) -> Result<bool> {
        for (name, state) in get_cluster(frontier)?.claim_hosts_with_messages()? {
            frontier.insert_claimed_host(&name, state);
        }
        let batches = frontier.read_messages()?;
        // Read after the messages, so that a link is filtered under every scope change that its sender had applied.
        if !batches.is_empty() || status.scope_change_count > self.membership.applied_scope_change_count {
            self.apply_scope_changes(frontier)?;
        }
        frontier.deliver_messages(now, &batches)?;
        Ok(!batches.is_empty())
    }

    /// Tries to become the leader of an idle cluster, which either refilters the records or finishes the pass.
    fn conclude_pass(&mut self, frontier: &mut Frontier, page_budget: PageBudgetState) -> Result<NextStep> {
        let applied_count = self.membership.applied_scope_change_count;
        let Some(task) = get_cluster(frontier)?.acquire_leadership_if_idle(page_budget, applied_count)? else {
            return Ok(NextStep::Continue);
        };
        self.become_leader(frontier)?;
        if task == LeaderTask::Refilter && frontier.counters().get(counters::OUT_OF_SCOPE) > 0 {
            return Ok(NextStep::Refilter);
        }
        // The other workers learn of the end from this stage.
        frontier.crawl_mut().stage = Stage::Finished;
        Ok(NextStep::Finish)
    }
}

impl HostOwnership for ClusterWorker {
    fn is_shared(&self) -> bool {
        true
    }

    fn join(&mut self, frontier: &mut Frontier, lease: &Lease) -> Result<JoinOutcome> {
        let (crawl, rejoin) = (frontier.crawl(), &mut self.rejoin);
        rejoin.has_seen_active_run |=
            crawl.stage != Stage::Finished || *rejoin.initial_run.get_or_insert(crawl.run) != crawl.run;
        let cluster = get_cluster(frontier)?;
        if let Some(previous_worker) = rejoin.worker {
            let messages = rejoin.politeness_messages.iter().map(|(host, message)| (&**host, &message[..]));
            cluster.remove_worker(previous_worker, &messages.collect::<Vec<_>>())?;
            (rejoin.worker, rejoin.politeness_messages) = Default::default();
        }
        let requested_at = LeaseInstant::now();
        let kind = if rejoin.has_seen_active_run { JoinKind::Rejoin } else { JoinKind::New };
        let (worker, is_leader) = match cluster.join_cluster(&self.shared_settings, kind)? {
            JoinResponse::Leader(worker) => (worker, true),
            JoinResponse::Member(worker) => (worker, false),
            JoinResponse::RetryLater => return Ok(JoinOutcome::RetryLater),
            JoinResponse::PassFinished => return Ok(JoinOutcome::PassFinished),
            JoinResponse::SettingsMismatch(active) => return Err(describe_mismatch(&self.shared_settings, &active)),
        };
        tracing::info!(worker = worker.0, is_leader, "joined the cluster");
        rejoin.worker = Some(worker);
        self.membership = Membership { is_leader, ..Membership::default() };
        lease.acquire(requested_at, LEASE_DURATION);

        // Other workers may have changed the crawl since the store was opened.
        let (stored, crawl) = (load_crawl_state(frontier.store_mut())?, frontier.crawl_mut());
        let crash_detected_at = stored.crash_detected_at.max(crawl.crash_detected_at);
        *crawl = CrawlState { crash_detected_at, private_seeds: crawl.private_seeds, ..stored };
        frontier.reload_counters()?;
        frontier.enable_sharing(2 * CLOCK_TOLERANCE);
        if is_leader {
            return Ok(JoinOutcome::StartRun);
        }
        become_member(frontier);
        rejoin.has_seen_active_run = true;
        Ok(JoinOutcome::Joined)
    }

    fn release_leadership(&mut self, frontier: &mut Frontier) -> Result<()> {
        get_cluster(frontier)?.release_leadership()?;
        become_member(frontier);
        (self.membership.is_leader, self.rejoin.has_seen_active_run) = (false, true);
        Ok(())
    }

    fn sync_hosts(&mut self, frontier: &mut Frontier, clock: &Clock) -> Result<NextStep> {
        let now = clock.now();
        if now < self.membership.next_round_at {
            return frontier.dispatch_requests(now).map(|()| NextStep::Continue);
        }
        self.membership.next_round_at = now + ROUND_INTERVAL;
        // Only healthy hosts count as load, so that retries on one worker do not enable those on another.
        let busy_hosts: Vec<_> = frontier.iter_healthy_hosts().cloned().collect();
        let is_busy = frontier.has_busy_hosts(now);
        let status = poll_status(frontier, clock, busy_hosts.len())?;
        if status.is_finished {
            return Ok(NextStep::Finish);
        }
        let has_healthy_work = busy_hosts.len() + status.other_busy_host_count > 0;
        frontier.set_retries_enabled(now, has_healthy_work);
        frontier.set_worker_count(status.worker_count);
        if frontier.crawl().budget.pages.is_some() || now >= self.membership.next_counter_reload_at {
            self.membership.next_counter_reload_at = now + COUNTER_RELOAD_INTERVAL;
            frontier.reload_counters()?;
        }
        let page_budget =
            if frontier.get_remaining_pages() == 0 { PageBudgetState::Exhausted } else { PageBudgetState::Available };

        let plan = self.membership.rebalancer.plan_round(now, busy_hosts.len(), &status, page_budget);
        busy_hosts.iter().take(plan.release_count).try_for_each(|name| frontier.release_host(name))?;
        let mut claim_count = plan.claim_count;
        // `status` does not count the hosts whose suspension has ended.
        if has_healthy_work
            && status.due_host_count == 0
            && page_budget == PageBudgetState::Available
            && now >= self.membership.next_retry_claim_at
        {
            (claim_count, self.membership.next_retry_claim_at) = (MAX_RETRY_CLAIMS, now + RETRY_CLAIM_INTERVAL);
        }
        let claimed_count = if claim_count > 0 { frontier.claim_hosts(clock.now(), claim_count)? } else { 0 };
        // After the claim and before any request, since a message may report a Retry-After pause.
        let has_messages = self.receive_messages(frontier, clock.now(), &status)?;
        let has_work = is_busy || claimed_count > 0 || has_messages;
        reserve_pages(frontier, has_work, status.worker_count)?;
        frontier.dispatch_requests(clock.now())?;
        if has_work || frontier.dispatched_request_count() > 0 {
            return Ok(NextStep::Continue);
        }
        frontier.close_all_hosts();
        let has_due_hosts = status.due_host_count > 0 && page_budget == PageBudgetState::Available;
        if status.is_any_host_claimed || has_due_hosts || frontier.hosts().len() > 0 {
            return Ok(NextStep::Continue);
        }
        self.conclude_pass(frontier, page_budget)
    }

    fn leave(&mut self, frontier: &mut Frontier, is_pass_finished: bool) -> Result<bool> {
        if !self.membership.is_leader && !is_pass_finished && get_cluster(frontier)?.leave_or_acquire_leadership()? {
            self.become_leader(frontier)?;
        }
        Ok(self.membership.is_leader)
    }

    fn retain_politeness_states(&mut self, states: Vec<(Arc<str>, PolitenessState)>) {
        let messages = states.into_iter().map(|(name, state)| (name, [HostMessage::PolitenessState(state)]));
        self.rejoin.politeness_messages.extend(messages);
    }
}

fn get_cluster(frontier: &mut Frontier) -> Result<&mut dyn ClusterStore> {
    Ok(frontier.store_mut().as_cluster().ok_or(StoreError::LeaseLost)?)
}

/// A member owns only the hosts that it claims and, under `--max-pages`, only the pages that it reserves.
fn become_member(frontier: &mut Frontier) {
    frontier.set_owned_hosts(OwnedHosts::Claimed);
    if frontier.crawl().budget.pages.is_some() {
        frontier.set_page_grant(0);
    }
}

/// Fails with [`StoreError::LeaseLost`] if `clock` has drifted from the store's.
fn poll_status(frontier: &mut Frontier, clock: &Clock, busy_host_count: usize) -> Result<ClusterStatus> {
    let requested_at = clock.now();
    let status = get_cluster(frontier)?.poll_status(busy_host_count)?;
    let drift = requested_at.since(status.now).max(status.now.since(clock.now()));
    if drift > CLOCK_TOLERANCE {
        tracing::warn!(?drift, "this machine's clock has drifted from the database's");
        return Err(StoreError::LeaseLost.into());
    }
    Ok(status)
}

/// Reserves the dispatched pages and, while the worker has work, an equal share of the remainder.
fn reserve_pages(frontier: &mut Frontier, has_work: bool, worker_count: usize) -> Result<()> {
    let Some(limit) = frontier.crawl().budget.pages else { return Ok(()) };
    let share = if has_work { frontier.get_remaining_pages().div_ceil(worker_count.max(1) as u64) } else { 0 };
    let requested_count = frontier.dispatched_page_count().max(share);
    let granted_count = get_cluster(frontier)?.reserve_pages(requested_count, limit)?;
    frontier.set_page_grant(granted_count);
    Ok(())
}

fn describe_mismatch(local: &SharedSettings, active: &SharedSettings) -> Error {
    let names = local.keys().chain(active.keys().filter(|name| !local.contains_key(*name)));
    let differences: String = names
        .map(|name| (name, [local, active].map(|settings| settings.get(name).map_or("not given", String::as_str))))
        .filter(|(_, [local, active])| local != active)
        .map(|(name, [local, active])| format!("\n  {name}: {local} here, but {active} in the running crawl"))
        .collect();
    Error::Setting(format!(
        "this worker's settings differ from those of the crawl's active workers:{differences}\n\
         Use their settings or another --name, or stop them first (a killed worker counts as active for {} s)",
        LEASE_DURATION.as_secs()
    ))
}

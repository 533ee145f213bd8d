//! Moves one worker towards an equal share of the cluster's busy hosts.

use std::time::Duration;

use mannerly_core::Timestamp;
use mannerly_store::{ClusterStatus, PageBudgetState};

/// Claimed per round while more hosts are due than the store counts.
const MAX_CLAIMS_PER_ROUND: usize = ClusterStatus::MAX_DUE_HOST_COUNT / 2;
/// Loads are reported one round late, so an excess must last this long before hosts are released.
const IMBALANCE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Rebalancing {
    pub claim_count: usize,
    pub release_count: usize,
}

#[derive(Default)]
pub(super) struct Rebalancer {
    balanced_at: Timestamp,
}

impl Rebalancer {
    pub fn plan_round(
        &mut self,
        now: Timestamp,
        busy_count: usize,
        status: &ClusterStatus,
        page_budget: PageBudgetState,
    ) -> Rebalancing {
        let due_count = status.due_host_count;
        let share = match page_budget {
            PageBudgetState::Exhausted => 0,
            _ if due_count >= ClusterStatus::MAX_DUE_HOST_COUNT => busy_count + MAX_CLAIMS_PER_ROUND,
            _ => (busy_count + status.other_busy_host_count + due_count).div_ceil(status.worker_count.max(1)),
        };
        let is_balanced = busy_count <= share + share / 16;
        let must_release =
            !is_balanced && (now > self.balanced_at + IMBALANCE_TIMEOUT || page_budget == PageBudgetState::Exhausted);
        if is_balanced || must_release {
            self.balanced_at = now;
        }
        Rebalancing {
            claim_count: share.saturating_sub(busy_count).min(due_count),
            release_count: if must_release { busy_count - share } else { 0 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_claims_up_to_its_share_and_releases_a_lasting_excess() {
        let mut rebalancer = Rebalancer::default();
        let mut plan_round = |millisecond: i64, busy_count, due_host_count, page_budget| {
            let status = ClusterStatus { worker_count: 2, due_host_count, ..ClusterStatus::default() };
            let plan =
                rebalancer.plan_round(Timestamp::from_micros(millisecond * 1000), busy_count, &status, page_budget);
            (plan.claim_count, plan.release_count)
        };
        assert_eq!(plan_round(0, 10, 90, PageBudgetState::Available), (40, 0));
        assert_eq!(plan_round(900, 100, 0, PageBudgetState::Available), (0, 0));
        assert_eq!(plan_round(1100, 100, 0, PageBudgetState::Available), (0, 50));
        assert_eq!(plan_round(1200, 50, 10, PageBudgetState::Exhausted), (0, 50));
    }
}

//! The only worker of a SQLite crawl. It owns every host, and claims one only to open it.

use std::sync::Arc;

use mannerly_core::model::counters;
use mannerly_core::model::politeness::PolitenessState;
use mannerly_fetch::{Clock, Lease};

use super::ownership::{HostOwnership, JoinOutcome, NextStep};
use crate::error::Result;
use crate::frontier::Frontier;

pub(crate) struct SingleWorker;

impl HostOwnership for SingleWorker {
    fn is_shared(&self) -> bool {
        false
    }

    fn join(&mut self, _: &mut Frontier, _: &Lease) -> Result<JoinOutcome> {
        Ok(JoinOutcome::StartRun)
    }

    fn release_leadership(&mut self, _: &mut Frontier) -> Result<()> {
        Ok(())
    }

    fn sync_hosts(&mut self, frontier: &mut Frontier, clock: &Clock) -> Result<NextStep> {
        let has_healthy_work = frontier.iter_healthy_hosts().next().is_some();
        frontier.set_retries_enabled(clock.now(), has_healthy_work);
        let is_budget_exhausted = frontier.get_remaining_pages() == 0 && frontier.dispatched_page_count() == 0;
        let claimed_count = if is_budget_exhausted { 0 } else { frontier.claim_hosts(clock.now(), usize::MAX)? };
        frontier.dispatch_requests(clock.now())?;
        let is_idle = claimed_count == 0 && frontier.is_idle();
        Ok(if is_idle && frontier.hosts().len() > 0 {
            // Idle hosts may hold the capacity that due hosts in the store need.
            frontier.close_all_hosts();
            NextStep::Continue
        } else if is_idle && frontier.has_scope_grown() && frontier.counters().get(counters::OUT_OF_SCOPE) > 0 {
            NextStep::Refilter
        } else if is_idle || is_budget_exhausted {
            NextStep::FinishWhenConsumed
        } else {
            NextStep::Continue
        })
    }

    fn leave(&mut self, _: &mut Frontier, _: bool) -> Result<bool> {
        Ok(true)
    }

    /// A failure ends the run, and the next run waits one full delay for every host.
    fn retain_politeness_states(&mut self, _: Vec<(Arc<str>, PolitenessState)>) {}
}

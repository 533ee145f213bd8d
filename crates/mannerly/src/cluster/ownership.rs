//! The interface between the engine and the worker's role.

use std::sync::Arc;

use mannerly_core::model::politeness::PolitenessState;
use mannerly_fetch::{Clock, Lease};

use crate::error::Result;
use crate::frontier::Frontier;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum JoinOutcome {
    /// This worker owns every host. It must start the run, and then release the leadership.
    StartRun,
    /// Another worker has started the run.
    Joined,
    RetryLater,
    /// The other workers finished the pass while this one had no lease.
    PassFinished,
}

/// What the engine must do after [`HostOwnership::sync_hosts`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NextStep {
    Continue,
    /// The scope has widened: refilter the stored records, and then release the leadership.
    Refilter,
    /// Nothing is left to fetch, but the consumer of the result stream may still add a seed.
    FinishWhenConsumed,
    Finish,
}

/// It outlives each worker session of a run. It never commits: every method but `join` must directly follow a commit.
pub(crate) trait HostOwnership {
    /// Whether other workers may write to the store.
    fn is_shared(&self) -> bool;

    fn join(&mut self, frontier: &mut Frontier, lease: &Lease) -> Result<JoinOutcome>;

    /// Ends an operation that needed every host.
    fn release_leadership(&mut self, frontier: &mut Frontier) -> Result<()>;

    /// Claims or releases hosts, and detects the end of the pass.
    fn sync_hosts(&mut self, frontier: &mut Frontier, clock: &Clock) -> Result<NextStep>;

    /// Returns whether this is the last worker, which then owns every host and must store the crawl's final stage.
    fn leave(&mut self, frontier: &mut Frontier, is_pass_finished: bool) -> Result<bool>;

    /// Keeps the politeness states that a failed session could not commit, for the next owners of those hosts.
    fn retain_politeness_states(&mut self, states: Vec<(Arc<str>, PolitenessState)>);
}

//! Which hosts this worker owns, and when the pass is finished. No other module branches on a worker's role.

mod cluster_worker;
mod ownership;
mod rebalancer;
mod single_worker;

pub(crate) use self::cluster_worker::ClusterWorker;
pub(crate) use self::ownership::{HostOwnership, JoinOutcome, NextStep};
pub(crate) use self::single_worker::SingleWorker;

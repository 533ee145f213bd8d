//! The progress of a stored crawl.

use std::fmt;
use std::time::SystemTime;

use mannerly_core::model::counters;
use mannerly_core::model::state::Stage;
use mannerly_core::{PageUrl, Timestamp};
use serde::Serialize;

use super::counts::{Counts, SuspendedOrigin, count_urls};
use super::queue_estimate::{QueueEstimate, QueueEstimator};
use super::serialize::serialize_rfc3339;
use super::snapshot::CrawlSnapshot;
use crate::error::Result;

/// Whether a crawl is running, and otherwise how its last run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// At least one worker is alive.
    Running,
    /// The last run fetched every URL that its limits allowed.
    Finished,
    /// A signal, a crash or `--max-time` left the pass incomplete. The same command resumes it.
    Interrupted,
}

impl fmt::Display for RunState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Interrupted => "interrupted",
        })
    }
}

/// The state and totals of a crawl.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether the crawl is running, finished or interrupted.
    pub state: RunState,
    /// The pass number, starting at 1. Each refresh is a new pass.
    pub pass: u32,
    /// The start time of the current pass.
    #[serde(serialize_with = "serialize_rfc3339")]
    pub began_at: Timestamp,
    /// The first seed of the last run.
    pub seed: Option<PageUrl>,
    /// The `User-Agent` of the last run.
    pub user_agent: String,
    /// URL counts by outcome.
    #[serde(flatten)]
    pub counts: Counts,
    /// Requests sent in all runs and passes, including robots.txt and retries.
    pub requests: u64,
    /// Response body bytes received in all runs and passes.
    pub bytes: u64,
    /// The estimated time to fetch the queued URLs, and the busiest hosts.
    #[serde(flatten)]
    pub queue_estimate: QueueEstimate,
    /// The 10 suspended origins with the most pending URLs.
    pub held_back: Vec<SuspendedOrigin>,
    /// The total number of suspended origins.
    pub origins_held_back: u64,
}

/// Reads the counters and, if URLs are queued, the hosts. Reads no URL record.
pub(crate) fn get_status(snapshot: &mut CrawlSnapshot) -> Result<Status> {
    let crawl = snapshot.state().clone();
    let state = match crawl.stage {
        Stage::Finished => RunState::Finished,
        Stage::Running | Stage::NotStarted if snapshot.store().has_workers()? => RunState::Running,
        _ => RunState::Interrupted,
    };
    let mut estimator = QueueEstimator::new(&crawl, snapshot.counters(), SystemTime::now().into());
    let totals = count_urls(snapshot, |name, host| estimator.add_host(name, host))?;
    Ok(Status {
        state,
        pass: crawl.pass.saturating_add(1),
        began_at: crawl.pass_started_at,
        seed: crawl.settings_snapshot.seeds.first().cloned(),
        user_agent: crawl.user_agent.clone(),
        counts: totals.counts,
        requests: snapshot.counters().get(counters::REQUESTS),
        bytes: snapshot.counters().get(counters::BYTES),
        queue_estimate: estimator.finish(),
        held_back: totals.suspended_origins,
        origins_held_back: totals.suspended_origin_count,
    })
}

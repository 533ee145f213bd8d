//! URL counts by outcome, with the queued URLs classified by their pending reason.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use mannerly_core::model::counters::{self, Counters};
use mannerly_core::model::outcome::OutcomeKind;
use mannerly_core::model::page::PendingReason;
use mannerly_core::model::state::HostState;
use serde::Serialize;

use super::snapshot::CrawlSnapshot;
use crate::error::Result;

const MAX_LISTED_ORIGINS: usize = 10;

/// URL counts by outcome.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are the outcomes")]
pub struct Counts {
    pub fetched: u64,
    pub redirected: u64,
    pub blocked: u64,
    pub failed: u64,
    pub skipped: u64,
    pub pending: u64,
    /// Skipped URLs by cause: `scope`, `filter`, `depth`, `limit`, `nofollow`, `trap`, `action`, `opt-out` or
    /// `private`.
    pub skipped_for: BTreeMap<String, u64>,
}

impl Counts {
    /// Counts every queued URL as pending.
    pub(crate) fn new(counters: &Counters) -> Self {
        let causes = counters
            .iter()
            .filter_map(|(key, count)| Some((key.strip_prefix("skipped.")?.to_owned(), count.try_into().ok()?)));
        let skipped_for: BTreeMap<_, u64> = causes.filter(|(_, count)| *count > 0).collect();
        let get_count = |outcome: OutcomeKind| counters.get(outcome.as_str());
        Self {
            fetched: get_count(OutcomeKind::Fetched),
            redirected: get_count(OutcomeKind::Redirected),
            blocked: get_count(OutcomeKind::Blocked),
            failed: get_count(OutcomeKind::Failed),
            skipped: skipped_for.values().sum(),
            pending: counters.queued(),
            skipped_for,
        }
    }
}

/// An origin whose URLs are pending because it or its host is suspended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SuspendedOrigin {
    /// Scheme, host and port.
    pub origin: String,
    /// The number of its pending URLs.
    pub pending: u64,
    /// The cause of the suspension, and the next step.
    pub reason: String,
}

pub(super) struct UrlTotals {
    pub counts: Counts,
    /// At most [`MAX_LISTED_ORIGINS`], by descending pending count.
    pub suspended_origins: Vec<SuspendedOrigin>,
    pub suspended_origin_count: u64,
}

/// Counts URLs by outcome. A queued URL beyond a page limit counts as skipped, or as fetched if an earlier pass
/// fetched it. If any URL is queued, calls `visit_host` with each host.
pub(super) fn count_urls(
    snapshot: &mut CrawlSnapshot,
    mut visit_host: impl FnMut(&str, &HostState),
) -> Result<UrlTotals> {
    let counts = Counts::new(snapshot.counters());
    let mut totals = UrlTotals { counts, suspended_origins: Vec::new(), suspended_origin_count: 0 };
    if totals.counts.pending == 0 {
        return Ok(totals);
    }
    let (crawl, counters) = (snapshot.state().clone(), snapshot.counters().clone());
    let mut over_limit_count = 0;
    for host in snapshot.iter_hosts() {
        let (name, host) = host?;
        visit_host(&name, &host);
        for origin in host.origins.iter().filter(|origin| origin.queued > 0) {
            match PendingReason::for_origin(&origin.origin, &host, &crawl, &counters) {
                PendingReason::Limit(_) => over_limit_count += origin.queued,
                PendingReason::Suspension(reason) => {
                    totals.suspended_origin_count += 1;
                    let listed = &mut totals.suspended_origins;
                    listed.push(SuspendedOrigin {
                        origin: origin.origin.to_string(),
                        pending: origin.queued,
                        reason: reason.to_string(),
                    });
                    listed.sort_by_key(|origin| Reverse(origin.pending));
                    listed.truncate(MAX_LISTED_ORIGINS);
                }
                PendingReason::Queued => {}
            }
        }
    }
    let counts = &mut totals.counts;
    counts.pending = counts.pending.saturating_sub(over_limit_count);
    let requeued_count = snapshot.counters().get(counters::QUEUED_AGAIN);
    let unrefreshed_count = requeued_count.saturating_sub(counts.pending).min(over_limit_count);
    let skipped_count = over_limit_count - unrefreshed_count;
    counts.fetched += unrefreshed_count;
    counts.skipped += skipped_count;
    counts.skipped_for.extend((skipped_count > 0).then(|| ("limit".to_owned(), skipped_count)));
    Ok(totals)
}

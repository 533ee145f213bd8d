//! The summary of a run, with a diagnosis of each seed that led to no other page.

use std::collections::BTreeMap;

use mannerly_core::PageUrl;
use mannerly_core::model::counters;
use mannerly_core::model::outcome::OutcomeKind;
use mannerly_core::model::page::Page;

use super::counts::{Counts, SuspendedOrigin, count_urls};
use super::cut_patterns::{CutPattern, list_cut_patterns};
use super::redirects::get_redirect_chain;
use super::snapshot::CrawlSnapshot;
use crate::error::Result;

const MAX_CUT_PATTERNS: usize = 20;
const MAX_SAMPLED_OUTLINKS: usize = 200;

/// Why a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    /// It fetched every URL that its limits allowed. The next run is a refresh, unless a limit is raised.
    Complete,
    /// It reached its time limit. The next run resumes the pass.
    TimeLimit,
    /// It received a stop request. The next run resumes the pass.
    Stopped,
}

/// The result of a run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Summary {
    /// Why the run ended.
    pub stop_reason: StopReason,
    /// URL counts of the whole crawl, including earlier runs.
    pub counts: Counts,
    /// Whether this pass refreshes an earlier one.
    pub is_refresh: bool,
    /// Pages fetched in this run.
    pub fetched_in_run: u64,
    /// Pages fetched in this pass, including the runs that this one resumed.
    pub fetched_in_pass: u64,
    /// The entries of the sitemaps and feeds of this pass that had no usable URL, or exceeded a limit.
    pub dropped_sitemap_entries: u64,
    /// The 10 suspended origins with the most pending URLs.
    pub held_back: Vec<SuspendedOrigin>,
    /// The total number of suspended origins.
    pub origins_held_back: u64,
    /// The 20 URL patterns of which the trap guard skipped the most URLs.
    pub cut_patterns: Vec<CutPattern>,
    /// The number of other patterns that it cut.
    pub unlisted_cut_pattern_count: u64,
    /// Those of the first 20 seeds that failed or had no followed outlink, each with the reason.
    pub unproductive_seeds: Vec<(PageUrl, String)>,
}

/// Builds the summary of a run. `seeds` are diagnosed only if `stop_reason` is [`StopReason::Complete`].
pub(crate) fn summarize_run(
    snapshot: &mut CrawlSnapshot,
    stop_reason: StopReason,
    fetched_in_run: u64,
    seeds: &[PageUrl],
) -> Result<Summary> {
    let totals = count_urls(snapshot, |_, _| {})?;
    let mut unproductive_seeds = Vec::new();
    for seed in seeds.iter().filter(|_| stop_reason == StopReason::Complete) {
        unproductive_seeds.extend(diagnose_seed(snapshot, seed)?.map(|reason| (seed.clone(), reason)));
    }
    let (cut_patterns, unlisted_cut_pattern_count) = list_cut_patterns(snapshot, MAX_CUT_PATTERNS)?;
    Ok(Summary {
        stop_reason,
        counts: totals.counts,
        is_refresh: snapshot.state().pass > 0,
        fetched_in_run,
        fetched_in_pass: snapshot.counters().get(counters::PASS_FETCHED),
        dropped_sitemap_entries: snapshot.counters().get(counters::PASS_DROPPED_ENTRIES),
        held_back: totals.suspended_origins,
        origins_held_back: totals.suspended_origin_count,
        cut_patterns,
        unlisted_cut_pattern_count,
        unproductive_seeds,
    })
}

/// Returns why `seed` led to no other page, or `None` if it led to one.
fn diagnose_seed(snapshot: &mut CrawlSnapshot, seed: &PageUrl) -> Result<Option<String>> {
    let Some(record) = snapshot.get_record(seed)? else { return Ok(None) };
    let final_url = get_redirect_chain(snapshot, seed, &record)?.pop().map_or_else(|| seed.clone(), |hop| hop.url);
    let Some(page) = snapshot.get_page(&final_url)? else { return Ok(None) };
    let prefix = if page.url == *seed { String::new() } else { format!("it redirects to {}: ", page.url) };
    Ok(match (page.outcome, &page.reason) {
        (OutcomeKind::Redirected, _) => Some("it redirects in a loop".into()),
        (outcome, Some(reason)) if outcome != OutcomeKind::Fetched || snapshot.get_outlinks(&page.url)?.is_empty() => {
            Some(format!("{prefix}{reason}"))
        }
        _ if snapshot.state().budget.depth == Some(0) => None,
        _ => diagnose_outlinks(snapshot, &page.url)?.map(|reason| format!("{prefix}{reason}")),
    })
}

/// Returns why no outlink of `url` was followed, or `None` if one was or may have been.
fn diagnose_outlinks(snapshot: &mut CrawlSnapshot, url: &PageUrl) -> Result<Option<String>> {
    let outlinks = snapshot.get_outlinks(url)?;
    let mut reason_counts = BTreeMap::<String, usize>::new();
    for outlink in outlinks.iter().take(MAX_SAMPLED_OUTLINKS) {
        match snapshot.get_page(&outlink.to)? {
            Some(Page { outcome: OutcomeKind::Skipped | OutcomeKind::Blocked, reason: Some(reason), .. }) => {
                *reason_counts.entry(reason).or_default() += 1;
            }
            _ => return Ok(None),
        }
    }
    let record = snapshot.get_record(url)?.unwrap_or_default();
    let has_scripts = record.content().is_some_and(|content| content.scripted);
    let rendering = record.content().and_then(|content| content.rendering.as_ref());
    Ok(match reason_counts.into_iter().max_by_key(|(_, count)| *count) {
        Some(_) if outlinks.len() > MAX_SAMPLED_OUTLINKS => None,
        Some((reason, _)) => Some(format!("none of its links was followed, most for this reason: {reason}")),
        None if let Some(blocked_url) = rendering.and_then(|rendering| rendering.blocked_urls.first()) => {
            Some(format!("it has no links; robots.txt blocks {blocked_url}, which it may need"))
        }
        None if has_scripts && rendering.is_none() => {
            let flag = if snapshot.state().columns.rendered { "--render always" } else { "--render auto" };
            Some(format!("it has no links; it may be built by scripts, which were not run (try {flag}, or --sitemaps)"))
        }
        None => Some("it has no links".into()),
    })
}

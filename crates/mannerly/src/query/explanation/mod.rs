//! Explains the outcome of one URL, for the `why` command.

mod opt_out;
mod remedy;
mod robots_decision;
mod undiscovered;

use foldhash::HashSet;
use mannerly_core::PageUrl;
use mannerly_core::model::outcome::{Outcome, OutcomeKind, SkipReason};
use serde::Serialize;

use self::opt_out::load_opt_out;
use self::remedy::{get_page_remedy, get_skip_remedy};
pub use self::robots_decision::RobotsDecision;
use self::robots_decision::get_robots_decision;
use self::undiscovered::{Prediction, is_scope_exclusion, predict_outcome};
use super::redirects::{RedirectHop, get_redirect_chain};
use super::snapshot::CrawlSnapshot;
use crate::error::Result;

/// Bounds [`Explanation::path`], since pagination can reach a depth of a million.
const MAX_PATH_LENGTH: usize = 1000;

/// The actual or predicted outcome of a URL, with its evidence.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The normalized URL.
    pub url: PageUrl,
    /// `None` if the crawl has not discovered the URL.
    pub outcome: Option<OutcomeKind>,
    /// A description of the outcome and its cause.
    pub reason: String,
    /// The flag or action that would change the outcome.
    pub remedy: Option<String>,
    /// The HTTP status of the last response.
    pub status: Option<u16>,
    /// Request attempts since the URL was last queued.
    pub tries: u8,
    /// The minimum link depth from a seed.
    pub depth: Option<u32>,
    /// The shortest discovery path from a seed to the URL, inclusive, truncated to its last 1,000 URLs.
    pub path: Vec<PageUrl>,
    /// The redirect chain that starts at the URL.
    pub redirects: Vec<RedirectHop>,
    /// Whether scope, `--include` and `--exclude` accept the URL. `None` if the stored seeds cannot determine it.
    pub in_scope: Option<bool>,
    /// The decision of the origin's stored robots.txt. `None` if none has been fetched.
    pub robots: Option<RobotsDecision>,
    /// The first 20 subresources of a rendered page that robots.txt blocked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blocked_subresources: Vec<PageUrl>,
}

/// Explains the outcome of `url`, or predicts it if the crawl has not discovered `url`.
pub(crate) fn explain_url(snapshot: &mut CrawlSnapshot, url: &PageUrl) -> Result<Explanation> {
    let url = &find_record_key(snapshot, url)?;
    let robots = get_robots_decision(snapshot, url)?;
    let Some(record) = snapshot.get_record(url)? else {
        let Prediction { in_scope, reason, remedy } = predict_outcome(snapshot, url, robots.as_ref())?;
        return Ok(Explanation {
            url: url.clone(),
            outcome: None,
            reason,
            remedy: Some(remedy),
            status: None,
            tries: 0,
            depth: None,
            path: Vec::new(),
            redirects: Vec::new(),
            in_scope,
            robots,
            blocked_subresources: Vec::new(),
        });
    };
    let rendering = record.content().and_then(|content| content.rendering.as_ref());
    let page = snapshot.load_page(url.clone(), record.clone())?;
    // The host may have opted out since the URL got its outcome.
    let opt_out_remedy = load_opt_out(snapshot).covers(url.host()).then(|| get_skip_remedy(&SkipReason::OptOut, 0));
    Ok(Explanation {
        url: url.clone(),
        outcome: Some(page.outcome),
        remedy: opt_out_remedy.or_else(|| get_page_remedy(&page, &record, robots.as_ref())),
        reason: page.reason.unwrap_or_else(|| match (page.status, page.fetched_at) {
            (Some(status), Some(time)) => format!("it returned HTTP {status} at {time}"),
            _ => "it is queued".to_owned(),
        }),
        status: page.status,
        tries: record.attempt_count(),
        depth: Some(page.depth),
        path: get_discovery_path(snapshot, url)?,
        redirects: get_redirect_chain(snapshot, url, &record)?,
        in_scope: Some(!matches!(&record.outcome, Outcome::Skipped(reason) if is_scope_exclusion(reason))),
        robots,
        blocked_subresources: rendering.map(|rendering| rendering.blocked_urls.clone()).unwrap_or_default(),
    })
}

/// A record may have been stored with its tracking parameters by format 1, or before `--ignore-param` was given.
fn find_record_key(snapshot: &mut CrawlSnapshot, url: &PageUrl) -> Result<PageUrl> {
    for key in url.to_format1().into_iter().chain([url.clone()]) {
        if snapshot.get_record(&key)?.is_some() {
            return Ok(key);
        }
    }
    Ok(url.remove_parameters(&snapshot.state().settings_snapshot.ignore_params).unwrap_or_else(|| url.clone()))
}

fn get_discovery_path(snapshot: &mut CrawlSnapshot, url: &PageUrl) -> Result<Vec<PageUrl>> {
    // Referrers recorded in different passes can form a cycle.
    let (mut path, mut visited, mut next) = (Vec::new(), HashSet::default(), Some(url.clone()));
    while let Some(current) = next.filter(|next| path.len() < MAX_PATH_LENGTH && visited.insert(next.clone())) {
        next = snapshot.get_record(&current)?.and_then(|record| record.discovery_path.referrer);
        path.push(current);
    }
    path.reverse();
    Ok(path)
}

//! Evaluates a URL against the stored robots.txt of its origin.

use mannerly_core::robots::RobotsManager;
use mannerly_core::{PageUrl, Timestamp};
use mannerly_robots::{State, product_token};
use serde::Serialize;

use crate::error::Result;
use crate::query::serialize::serialize_rfc3339;
use crate::query::snapshot::CrawlSnapshot;

/// The decision of a robots.txt for one URL and the crawl's user agent.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RobotsDecision {
    /// Whether the URL may be fetched.
    pub allowed: bool,
    /// The line number of the matching rule, if any.
    pub line: Option<u32>,
    /// The text of the matching rule, if any.
    pub rule: Option<String>,
    /// The state of the file: `rules`, `empty`, `html`, `missing` or `denied`.
    pub state: &'static str,
    /// When the stored file was fetched.
    #[serde(serialize_with = "serialize_rfc3339")]
    pub fetched_at: Timestamp,
}

/// Returns `None` if no robots.txt is stored for the origin of `url`.
pub(super) fn get_robots_decision(snapshot: &mut CrawlSnapshot, url: &PageUrl) -> Result<Option<RobotsDecision>> {
    let Some(file) = snapshot.store().get_robots_file(url.origin())? else { return Ok(None) };
    let crawl = snapshot.state();
    let manager = RobotsManager::new(product_token(&crawl.user_agent), crawl.settings_snapshot.denied, None);
    let policy = manager.build_policy(&file, None);
    let matching_rule = policy.rules().ok().and_then(|robots| robots.verdict(url.path_and_query()).rule());
    let (line, rule) = matching_rule.map(|rule| (rule.line(), rule.to_string())).unzip();
    Ok(Some(RobotsDecision {
        allowed: policy.check_url(url, None).is_none(),
        line,
        rule,
        state: State::of(file.status, &file.body).as_str(),
        fetched_at: file.fetched_at,
    }))
}

//! Selects the URLs of an export.

use std::str::FromStr;

use mannerly_core::PageUrl;
use mannerly_core::model::outcome::OutcomeKind;
use mannerly_core::model::record::UrlRecord;
use mannerly_core::settings::Pattern;

use super::duplicates::DuplicateIndex;
use crate::error::{Error, Result};
use crate::query::CrawlSnapshot;

/// Selects the URLs that satisfy every condition that is set. The default selects all URLs.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Any of these outcomes.
    pub outcomes: Vec<OutcomeKind>,
    /// Only pages that are new, changed or gone.
    pub changed: bool,
    /// On any of these hosts.
    pub hosts: Vec<Host>,
    /// Only the URLs that are `noindex`, or only those that are not.
    pub noindex: Option<bool>,
    /// Only the URLs that have a `duplicate_of`, or only those that have none.
    pub duplicate: Option<bool>,
    /// Matching any of these regular expressions.
    pub include: Vec<Pattern>,
    /// Matching none of these.
    pub exclude: Vec<Pattern>,
}

/// A host name on any port, or on one port. It is parsed from `example.org`, `example.org:8080` or a URL.
#[derive(Debug, Clone)]
pub struct Host(PageUrl);

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let scheme = if text.contains("://") { "" } else { "https://" };
        PageUrl::parse(&format!("{scheme}{}", text.trim()))
            .map(Self)
            .map_err(|error| Error::Setting(format!("invalid host name ({error}); give one such as example.org")))
    }
}

impl Host {
    fn matches(&self, url: &PageUrl) -> bool {
        self.0.host() == url.host() && (self.0.port().is_none() || self.0.port() == url.port())
    }
}

impl Filter {
    pub(super) fn matches_url(&self, url: &PageUrl) -> bool {
        let is_match = |pattern: &Pattern| pattern.is_match(url.as_str());
        (self.hosts.is_empty() || self.hosts.iter().any(|host| host.matches(url)))
            && (self.include.is_empty() || self.include.iter().any(is_match))
            && !self.exclude.iter().any(is_match)
    }

    /// Calls `visit` with each selected record, ordered by origin and then path.
    pub(super) fn for_each_match(
        &self,
        snapshot: &mut CrawlSnapshot,
        mut visit: impl FnMut(&mut CrawlSnapshot, PageUrl, UrlRecord) -> Result<()>,
    ) -> Result<()> {
        let mut duplicates = DuplicateIndex::default();
        snapshot.for_each_record(|snapshot, url, record| {
            let is_duplicate = self.duplicate.is_some() && duplicates.find_or_insert_original(&url, &record)?.is_some();
            if self.matches(snapshot, &url, &record, is_duplicate)? { visit(snapshot, url, record) } else { Ok(()) }
        })
    }

    pub(super) fn matches(
        &self,
        snapshot: &mut CrawlSnapshot,
        url: &PageUrl,
        record: &UrlRecord,
        is_duplicate: bool,
    ) -> Result<bool> {
        Ok(self.matches_url(url)
            && self.duplicate.is_none_or(|expected| expected == is_duplicate)
            && self.noindex.is_none_or(|expected| expected == record.content().is_some_and(|content| content.noindex))
            && (!self.changed || record.get_reportable_change().is_some())
            && (self.outcomes.is_empty() || self.outcomes.contains(&get_outcome_kind(snapshot, url, record)?)))
    }
}

/// Returns the `outcome` column of the pages list. For a queued URL it depends on the pending reason.
fn get_outcome_kind(snapshot: &mut CrawlSnapshot, url: &PageUrl, record: &UrlRecord) -> Result<OutcomeKind> {
    match record.rank {
        None => Ok(record.outcome.kind()),
        Some(_) => Ok(snapshot.load_page_without_extract(url.clone(), record.clone())?.outcome),
    }
}

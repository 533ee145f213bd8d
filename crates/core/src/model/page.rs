//! One row of the pages list.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::counters::Counters;
use crate::model::suspension::SuspensionCause;
use serde::{Serialize, Serializer};

use crate::model::content::{Extract, FieldValue, Metadata};
use crate::model::outcome::{Change, Outcome, OutcomeKind};
use crate::model::record::UrlRecord;
use crate::model::rendering::Rendering;
use crate::model::state::{CrawlState, HostState, Stage};
use crate::model::usage::Usage;
use crate::{PageUrl, Timestamp};

/// A discovered URL and its outcome.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Page {
    pub url: PageUrl,
    pub outcome: OutcomeKind,
    /// A description of every outcome except `fetched`, and of a fetched page whose rendering or extraction was incomplete.
    pub reason: Option<String>,
    pub status: Option<u16>,
    pub content_type: Option<String>,
    /// The body's size after decompression or, if it was not downloaded, its `Content-Length`.
    pub bytes: Option<u64>,
    #[serde(serialize_with = "serialize_as_text")]
    pub fetched_at: Option<Timestamp>,
    pub elapsed_ms: Option<u64>,
    pub redirect_to: Option<PageUrl>,
    /// The smallest number of links from a seed.
    pub depth: u32,
    pub referrer: Option<PageUrl>,
    pub title: Option<String>,
    pub canonical: Option<PageUrl>,
    pub noindex: Option<bool>,
    pub change: Option<Change>,
    /// Whether the body was longer than `--max-body`.
    pub truncated: Option<bool>,
    /// The first URL in the list with the same title and text. Only an export sets it.
    pub duplicate_of: Option<PageUrl>,
    /// The uses that the owner permits, if the owner declares any.
    pub usage: Option<Usage>,
    /// Whether the content comes from the DOM that the page's scripts built.
    pub rendered: Option<bool>,
    /// With `--screenshot`: the picture's path, relative to the crawl directory.
    pub screenshot: Option<String>,
    /// With `--extract`.
    pub fields: Option<BTreeMap<String, FieldValue>>,
    /// With `--metadata`.
    pub metadata: Option<Metadata>,
    /// With `--markdown`.
    pub markdown: Option<String>,
}

/// Why a queued URL has not been fetched. It is derived on reading, so that reaching a limit rewrites no record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PendingReason {
    /// Nothing blocks it; other URLs come first.
    Queued,
    Suspension(SuspensionCause),
    Limit(PageLimit),
}

/// A page limit that has been reached, with its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PageLimit {
    PerHost(u64),
    PerCrawl(u64),
}

impl PendingReason {
    /// Returns the reason that applies to every queued URL of `origin`, which belongs to `host`.
    pub fn for_origin(origin: &str, host: &HostState, crawl: &CrawlState, counters: &Counters) -> Self {
        let is_budget_exhausted = crawl.stage != Stage::Running && crawl.get_remaining_pages(counters) == 0;
        if let Some(limit) = crawl.budget.pages_per_host.filter(|_| crawl.get_remaining_host_pages(host) == 0) {
            Self::Limit(PageLimit::PerHost(limit))
        } else if let Some(suspension) = host.find_suspension(origin, crawl.run) {
            Self::Suspension(suspension.reason.clone())
        } else if let Some(limit) = crawl.budget.pages.filter(|_| is_budget_exhausted) {
            Self::Limit(PageLimit::PerCrawl(limit))
        } else {
            Self::Queued
        }
    }
}

impl fmt::Display for PendingReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queued => f.write_str("waiting for its turn"),
            Self::Suspension(cause) => cause.fmt(f),
            Self::Limit(PageLimit::PerHost(limit)) => write!(f, "the limit --max-pages-per-host {limit} was reached"),
            Self::Limit(PageLimit::PerCrawl(limit)) => write!(f, "the limit --max-pages {limit} was reached"),
        }
    }
}

impl Page {
    /// `pending_reason` is used only if the record is queued.
    #[doc(hidden)]
    pub fn new(url: PageUrl, record: UrlRecord, pending_reason: &PendingReason) -> Self {
        let fetch_state = record.fetch_state.map(|fetch_state| *fetch_state).unwrap_or_default();
        let (response, mut content) = (fetch_state.response, fetch_state.content);
        let redirect_to = response.as_ref().and_then(|response| response.redirect_to.clone());
        let rendering = content.as_mut().and_then(|content| content.rendering.take());
        let (outcome, reason) = match (record.rank, pending_reason, &record.outcome) {
            (Some(_), PendingReason::Queued | PendingReason::Suspension(_), _) => {
                (OutcomeKind::Pending, Some(pending_reason.to_string()))
            }
            // A page that a limit kept from being refreshed remains fetched.
            (_, _, Outcome::Fetched) => (OutcomeKind::Fetched, rendering.as_deref().and_then(Rendering::format_reason)),
            (Some(_), PendingReason::Limit(_), _) => (OutcomeKind::Skipped, Some(pending_reason.to_string())),
            (None, _, outcome) => (outcome.kind(), format_reason(outcome, redirect_to.as_ref())),
        };
        Self {
            url,
            outcome,
            reason,
            status: response.as_ref().map(|response| response.status),
            bytes: response.as_ref().and_then(|response| response.bytes),
            fetched_at: response.as_ref().map(|response| response.at),
            elapsed_ms: response.as_ref().map(|response| response.elapsed_ms),
            content_type: response.and_then(|response| response.content_type),
            redirect_to,
            depth: record.discovery_path.depth,
            referrer: record.discovery_path.referrer,
            canonical: content.as_ref().and_then(|content| content.canonical.clone()),
            noindex: content.as_ref().map(|content| content.noindex),
            truncated: content.as_ref().map(|content| content.truncated),
            usage: content.as_mut().and_then(|content| Usage::from_signals(std::mem::take(&mut content.usage))),
            rendered: content.as_ref().map(|_| rendering.as_ref().is_some_and(|rendering| rendering.is_rendered)),
            screenshot: rendering.and_then(|rendering| rendering.screenshot),
            title: content.and_then(|content| content.title),
            change: fetch_state.change,
            duplicate_of: None,
            fields: None,
            metadata: None,
            markdown: None,
        }
    }

    /// Adds the page's extracted data.
    #[must_use]
    #[doc(hidden)]
    pub fn with_extract(self, Extract { markdown, fields, metadata, error }: Extract) -> Self {
        Self {
            markdown,
            fields,
            metadata,
            reason: self.reason.or_else(|| error.map(|error| error.to_string())),
            ..self
        }
    }
}

/// The text of the `reason` field for `outcome`. A pending or fetched URL has none.
pub fn format_reason(outcome: &Outcome, redirect_to: Option<&PageUrl>) -> Option<String> {
    match outcome {
        Outcome::Pending | Outcome::Fetched => None,
        Outcome::Redirected => redirect_to.map(|target| format!("redirects to {target}")),
        Outcome::Blocked(reason) => Some(reason.to_string()),
        Outcome::Failed(error) => Some(error.to_string()),
        Outcome::Skipped(skip) => Some(skip.to_string()),
    }
}

fn serialize_as_text<S: Serializer>(timestamp: &Option<Timestamp>, output: S) -> Result<S::Ok, S::Error> {
    match timestamp {
        Some(timestamp) => output.collect_str(timestamp),
        None => output.serialize_none(),
    }
}

//! Aggregates the URL records for the report. Every record is counted, but only the rows that a table shows are kept.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use mannerly_core::PageUrl;
use mannerly_core::model::outcome::{Change, Outcome};
use mannerly_core::model::record::UrlRecord;
use xxhash_rust::xxh3::xxh3_64;

use super::format::truncate_text;
use super::sample::Sample;
use super::table::MAX_ROWS;
use crate::error::Result;
use crate::query::{CrawlSnapshot, LATENCY_BOUNDS_MS, get_latency_bucket};

/// The maximum number of examples in a table cell.
pub(super) const MAX_EXAMPLES: usize = 5;

pub(super) type UrlSample = Sample<PageUrl, MAX_EXAMPLES>;
type RecordSample = Sample<(PageUrl, UrlRecord), MAX_ROWS>;

#[derive(Default)]
pub(super) struct RecordStatistics {
    /// The key is `None` for a request without a response.
    pub status_counts: BTreeMap<Option<u16>, u64>,
    pub depth_counts: BTreeMap<u32, u64>,
    pub latency_counts: [u64; LATENCY_BOUNDS_MS.len() + 1],
    /// The first URL of each redirect chain.
    pub redirects: RecordSample,
    /// Blocked URLs, grouped by origin and reason.
    pub blocked: Sample<(String, String, UrlSample), MAX_ROWS>,
    pub untitled: RecordSample,
    /// By descending page count.
    pub duplicate_titles: Sample<(String, UrlSample), MAX_ROWS>,
    /// Gone, changed and new pages, sampled separately so that new pages cannot displace the others.
    pub changes: [RecordSample; 3],
    /// The origin of the last blocked URL.
    blocked_origin: String,
    /// The index in `blocked` of each reason of `blocked_origin`.
    blocked_indexes: HashMap<String, usize>,
    /// Page counts by title hash.
    title_counts: HashMap<u64, u32>,
}

impl RecordStatistics {
    pub fn collect(snapshot: &mut CrawlSnapshot) -> Result<Self> {
        let mut statistics = Self::default();
        snapshot.for_each_record(|snapshot, url, record| statistics.add_record(snapshot, &url, &record))?;
        statistics.collect_duplicate_titles(snapshot)?;
        Ok(statistics)
    }

    fn add_record(&mut self, snapshot: &mut CrawlSnapshot, url: &PageUrl, record: &UrlRecord) -> Result<()> {
        let clone_row = || (url.clone(), record.clone());
        if matches!(record.outcome, Outcome::Fetched | Outcome::Redirected | Outcome::Failed(_)) {
            *self.status_counts.entry(record.response().map(|response| response.status)).or_default() += 1;
            if let Some(response) = record.response() {
                self.latency_counts[get_latency_bucket(Duration::from_millis(response.elapsed_ms))] += 1;
            }
        }
        match &record.outcome {
            Outcome::Fetched => *self.depth_counts.entry(record.discovery_path.depth).or_default() += 1,
            Outcome::Redirected if !is_redirect_target(snapshot, record)? => self.redirects.add_with(clone_row),
            Outcome::Blocked(reason) if record.rank.is_none() => self.add_blocked_url(url, reason.to_string()),
            _ => {}
        }
        match get_indexable_title(url, record) {
            Some("") => self.untitled.add_with(clone_row),
            Some(title) => *self.title_counts.entry(xxh3_64(title.as_bytes())).or_default() += 1,
            None => {}
        }
        let ([gone, changed, new], pass) = (&mut self.changes, snapshot.state().pass);
        match record.get_reportable_change().filter(|_| pass > 0 && record.is_completed_in(pass)) {
            Some(Change::Gone) => gone.add_with(clone_row),
            Some(Change::Changed) => changed.add_with(clone_row),
            Some(Change::New) => new.add_with(clone_row),
            Some(Change::Unchanged) | None => {}
        }
        Ok(())
    }

    fn add_blocked_url(&mut self, url: &PageUrl, reason: String) {
        if self.blocked_origin != url.origin() {
            (self.blocked_origin, self.blocked_indexes) = (url.origin().to_owned(), HashMap::default());
        }
        let index = *self.blocked_indexes.entry(reason).or_insert_with_key(|reason| {
            let index = self.blocked.items.len();
            self.blocked.add_with(|| (url.origin().to_owned(), truncate_text(reason), UrlSample::default()));
            index
        });
        if let Some((_, _, urls)) = self.blocked.items.get_mut(index) {
            urls.add_with(|| url.clone());
        }
    }

    /// Scans the records a second time, so that the first scan keeps only hashes and no titles or URLs.
    fn collect_duplicate_titles(&mut self, snapshot: &mut CrawlSnapshot) -> Result<()> {
        let title_counts = std::mem::take(&mut self.title_counts);
        let mut duplicates: Vec<_> = title_counts.into_iter().filter(|(_, page_count)| *page_count > 1).collect();
        duplicates.sort_unstable_by_key(|(hash, page_count)| (Reverse(*page_count), *hash));
        duplicates.iter().for_each(|_| self.duplicate_titles.add_with(Default::default));
        let indexes: HashMap<_, _> = duplicates.into_iter().map(|(hash, _)| hash).zip(0..MAX_ROWS).collect();
        if indexes.is_empty() {
            return Ok(());
        }
        snapshot.for_each_record(|_, url, record| {
            if let Some(title) = get_indexable_title(&url, &record)
                && let Some(index) = indexes.get(&xxh3_64(title.as_bytes()))
                && let Some((text, urls)) = self.duplicate_titles.items.get_mut(*index)
            {
                *text = truncate_text(title);
                urls.add_with(|| url);
            }
            Ok(())
        })
    }
}

/// Returns whether `record` was discovered through a redirect.
fn is_redirect_target(snapshot: &mut CrawlSnapshot, record: &UrlRecord) -> Result<bool> {
    let Some(referrer) = record.discovery_path.referrer.as_ref().filter(|_| record.discovery_path.hops > 0) else {
        return Ok(false);
    };
    Ok(snapshot.get_record(referrer)?.is_some_and(|referrer| referrer.outcome == Outcome::Redirected))
}

/// Returns the title of a parsed HTML page that is canonical and not `noindex`, or `""` if such a page has none.
fn get_indexable_title<'a>(url: &PageUrl, record: &'a UrlRecord) -> Option<&'a str> {
    let (content, response) = (record.content()?, record.response()?);
    let is_html = response.content_type.as_ref().is_some_and(|value| value.to_ascii_lowercase().contains("html"));
    // A page whose body was not parsed has no text hash.
    let is_parsed = content.title.is_some() || (is_html && (content.text_hash.is_some() || content.scripted));
    let is_indexable = !content.noindex && content.canonical.as_ref().is_none_or(|canonical| canonical == url);
    (record.outcome == Outcome::Fetched && is_parsed && is_indexable)
        .then(|| content.title.as_deref().unwrap_or_default())
}

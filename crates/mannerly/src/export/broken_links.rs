//! Finds and exports the links that lead to a failed URL, directly or through redirects.

use std::io::Write;
use std::path::Path;

use mannerly_core::PageUrl;
use mannerly_core::model::outcome::Outcome;
use mannerly_core::model::outlinks::Outlink;
use mannerly_core::model::record::UrlRecord;
use mannerly_core::model::state::OriginState;
use mannerly_core::model::trap::MAX_REDIRECTS;
use mannerly_core::sitemap::DEFAULT_PATH;
use mannerly_store::SpillMap;

use super::filter::Filter;
use super::format::Format;
use super::links::get_current_outlinks;
use super::table::TableWriter;
use super::value::{Cell, ColumnType};
use crate::error::{Error, Result, map_write_error};
use crate::query::CrawlSnapshot;

const COLUMNS: [(&str, ColumnType); 5] = [
    ("url", ColumnType::Text),
    ("status", ColumnType::Integer),
    ("reason", ColumnType::Text),
    ("from", ColumnType::Text),
    ("via", ColumnType::Text),
];

pub(crate) struct BrokenLink<'a> {
    pub url: &'a str,
    /// `None` if there was no response.
    pub status: Option<u16>,
    pub reason: &'a str,
    /// The page that contains the link. `None` for a seed.
    pub from: Option<&'a str>,
    /// The link's target, if that redirects to `url`.
    pub via: Option<&'a str>,
}

pub(super) fn write_broken_links(
    snapshot: &mut CrawlSnapshot,
    output: impl Write,
    name: &Path,
    format: Format,
    filter: &Filter,
) -> Result<()> {
    let to_error = map_write_error(name);
    let mut table = TableWriter::new(output, format, &COLUMNS).map_err(to_error)?;
    for_each_broken_link(snapshot, filter, |BrokenLink { url, status, reason, from, via }| {
        let [url, reason, from, via] = [Some(url), Some(reason), from, via].map(|text| text.map(Cell::Text));
        table.write([url, status.map(|status| Cell::Integer(status.into())), reason, from, via]).map_err(to_error)
    })?;
    table.finish().map_err(to_error)
}

/// Calls `visit` with each link to a failed URL that matches `filter`, ordered by the failed URL.
pub(crate) fn for_each_broken_link(
    snapshot: &mut CrawlSnapshot,
    filter: &Filter,
    mut visit: impl FnMut(BrokenLink<'_>) -> Result<()>,
) -> Result<()> {
    let failures = FailureIndex::build(snapshot, filter)?;
    // The keys of `rows` are `url from via`, which sort in output order. A normalized URL contains no space.
    let (mut rows, mut linked_urls) = (SpillMap::default(), SpillMap::default());
    snapshot.for_each_record(|snapshot, from, record| {
        for Outlink { to, .. } in get_current_outlinks(snapshot, &from, &record)? {
            if let Some((url, cause)) = failures.resolve_link(&to, filter)? {
                let via = if url == to.as_str() { "" } else { to.as_str() };
                rows.put(format!("{url} {from} {via}"), cause)?;
                linked_urls.put(url, String::new())?;
            }
        }
        Ok(())
    })?;
    failures.entry_point_causes.for_each(|url, cause| match linked_urls.get(url)? {
        None => rows.put(format!("{url}  "), cause.to_owned()),
        Some(_) => Ok(()),
    })?;

    rows.for_each::<Error>(|key, cause| {
        let mut urls = key.split(' ').map(|url| (!url.is_empty()).then_some(url));
        let [url, from, via] = std::array::from_fn(|_| urls.next().flatten());
        let (status, reason) = decode_cause(cause);
        visit(BrokenLink { url: url.unwrap_or_default(), status, reason, from, via })
    })
}

/// The failed URLs and the redirects of a crawl. Each cause is a value of [`encode_cause`].
#[derive(Default)]
struct FailureIndex {
    causes: SpillMap,
    /// The failed URLs that are listed even without a link: this pass's seeds, and the sitemaps in robots.txt.
    entry_point_causes: SpillMap,
    redirect_targets: SpillMap,
}

impl FailureIndex {
    fn build(snapshot: &mut CrawlSnapshot, filter: &Filter) -> Result<Self> {
        let (mut index, mut cached_origin, pass) = (Self::default(), OriginState::default(), snapshot.state().pass);
        snapshot.for_each_record(|snapshot, url, record| {
            match (&record.outcome, record.response().and_then(|response| response.redirect_to.as_ref())) {
                (Outcome::Redirected, Some(target)) => {
                    index.redirect_targets.put(url.to_string(), target.to_string())?
                }
                (Outcome::Failed(error), _)
                    if record.rank.is_none() && filter.matches(snapshot, &url, &record, false)? =>
                {
                    // After a network error, the stored response is from an earlier pass.
                    let response = record.response().filter(|_| error.status().is_some());
                    index.add_failure(
                        &url,
                        &record,
                        pass,
                        encode_cause(response.map(|response| response.status), error),
                    )?;
                }
                // If a server is down, its robots.txt request fails and its URLs stay queued without a request.
                _ if record.rank.is_some() && filter.matches(snapshot, &url, &record, false)? => {
                    if *cached_origin.origin != *url.origin() {
                        let host = snapshot.store().get_host(url.host_key())?.unwrap_or_default();
                        cached_origin = host.origin(url.origin()).cloned().unwrap_or_default();
                    }
                    if let Some(suspension) = &cached_origin.suspension {
                        index.add_failure(&url, &record, pass, encode_cause(None, &suspension.reason))?;
                    }
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(index)
    }

    fn add_failure(&mut self, url: &PageUrl, record: &UrlRecord, pass: u32, cause: String) -> Result<()> {
        let is_default_sitemap_probe = !record.is_seed(pass) && url.path() == DEFAULT_PATH;
        if record.discovery_path.depth == 0 && record.discovery_path.pass == pass && !is_default_sitemap_probe {
            self.entry_point_causes.put(url.to_string(), cause.clone())?;
        }
        Ok(self.causes.put(url.to_string(), cause)?)
    }

    /// Follows redirects from `link`. Returns the final URL and its cause if it failed.
    fn resolve_link(&self, link: &PageUrl, filter: &Filter) -> Result<Option<(String, String)>> {
        let mut url = link.as_str().to_owned();
        for _ in 0..=MAX_REDIRECTS {
            if let Some(cause) = self.causes.get(&url)? {
                return Ok(Some((url, cause)));
            }
            let Some(target) = self.redirect_targets.get(&url)? else { return Ok(None) };
            url = target;
        }
        let cause = encode_cause(None, format!("it redirects in a loop, or more than {MAX_REDIRECTS} times"));
        Ok(filter.matches_url(link).then(|| (link.to_string(), cause)))
    }
}

/// Encodes a `SpillMap` value as `status reason`. The status is empty if there was no response.
fn encode_cause(status: Option<u16>, reason: impl std::fmt::Display) -> String {
    format!("{} {reason}", status.map(|status| status.to_string()).unwrap_or_default())
}

fn decode_cause(cause: &str) -> (Option<u16>, &str) {
    let (status, reason) = cause.split_once(' ').unwrap_or_default();
    (status.parse().ok(), reason)
}

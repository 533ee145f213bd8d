//! Connects the trap guard to the frontier: it checks URLs, counts fetched pages, and requeues reopened patterns.

use std::collections::VecDeque;

use mannerly_core::PageUrl;
use mannerly_core::filter::traps::{FetchedPage, TrapGuard, Verdict, convert_format1_counts, remove_parameter};
use mannerly_core::model::message::Discovery;
use mannerly_core::model::outcome::Outcome;
use mannerly_core::model::outlinks::Outlink;
use mannerly_core::model::record::{Content, UrlRecord};
use mannerly_core::model::trap::{MAX_REDIRECTS, PatternKind, Trap};
use mannerly_core::text_fingerprints::TextFingerprints;

use super::dispatcher::Dispatcher;
use super::subdomain_traps;
use super::tables::Tables;
use crate::cursor::CHUNK_SIZE;
use crate::error::Result;

pub(super) struct TrapTracker {
    /// `None` if `--allow-trap` lifts all of it.
    guard: Option<TrapGuard>,
    /// The URLs to add in place of those that were skipped for a parameter.
    replacements: Vec<(PageUrl, Discovery)>,
    /// For each origin whose skipped records must be filtered again, the last URL that was read.
    refilter_cursors: VecDeque<PageUrl>,
}

impl TrapTracker {
    pub fn new(allowed_traps: &[Trap]) -> Self {
        let guard = TrapGuard::is_needed(allowed_traps).then(|| TrapGuard::new(allowed_traps));
        Self { guard, replacements: Vec::new(), refilter_cursors: VecDeque::new() }
    }

    /// Marks `record` if it is chosen as a sample. Seeds, assets, sitemaps and URLs that were requested are accepted.
    pub fn check_url(&mut self, tables: &mut Tables, url: &PageUrl, record: &mut UrlRecord) -> Result<Verdict> {
        let is_exempt =
            record.discovery_path.depth == 0 || record.fetch_state.is_some() || record.is_asset || record.is_sitemap;
        let (Some(guard), Some(referrer), false) = (&self.guard, &record.discovery_path.referrer, is_exempt) else {
            return Ok(Verdict::Accept);
        };
        let mut verdict =
            if guard.allows_repeats() { Verdict::Accept } else { subdomain_traps::check_url(tables, url, record) };
        let host = &mut tables.load_host(url.host())?.state;
        convert_format1_counts(host, url, referrer);
        if verdict == Verdict::Accept && host.trap_state.has_suspect_pattern() {
            let needs_referrer = TrapGuard::needs_referrer(&host.trap_state, url, record);
            let referrer = if needs_referrer { tables.load_record(referrer)? } else { None };
            let is_recursive =
                referrer.as_ref().and_then(UrlRecord::content).is_some_and(|content| content.is_recursive);
            verdict = guard.check_url(&mut tables.load_host(url.host())?.state.trap_state, url, record, is_recursive);
        }
        record.is_trap_sample |= verdict == Verdict::Sample;
        if let Verdict::Skip(evidence) = &verdict {
            let (discovery_path, is_low_value) = (record.discovery_path.clone(), record.is_low_value);
            let discovery = Discovery { discovery_path, is_low_value, ..Discovery::default() };
            self.replacements.extend(remove_parameter(url, &evidence.pattern).map(|url| (url, discovery)));
        }
        Ok(verdict)
    }

    /// Marks the new `content` as productive or not. `record` is from before this response.
    pub fn classify_page(
        &mut self,
        tables: &mut Tables,
        (url, record): (&PageUrl, &UrlRecord),
        (content, outlinks): (&mut Content, &[Outlink]),
        fingerprints: &TextFingerprints,
    ) -> Result<()> {
        let Some(guard) = &mut self.guard else { return Ok(()) };
        let state = &mut tables.load_host(url.host())?.state.trap_state;
        guard.classify_page(state, (url, record), (content, outlinks), fingerprints);
        if !content.is_repeat && record.content().is_some_and(|earlier| earlier.is_repeat) {
            guard.credit_page(state, url, record);
        }
        self.schedule_refilter(tables, url)
    }

    /// Counts a page after its first fetch. Returns its referrer if that has thereby become productive.
    pub fn record_page(
        &mut self,
        tables: &mut Tables,
        dispatcher: &mut Dispatcher,
        page: FetchedPage<'_>,
    ) -> Result<Option<PageUrl>> {
        let (Some(guard), FetchedPage { url, record, .. }) = (&mut self.guard, page) else { return Ok(None) };
        if guard.record_page(&mut tables.load_host(url.host())?.state.trap_state, page) {
            // The dispatched requests pass the filter again.
            dispatcher.cancel_host(url.host());
        }
        subdomain_traps::record_page(tables, url, record);
        let is_productive = record.content().is_some_and(|content| !content.is_repeat);
        let mut credited_url = None;
        if is_productive
            && record.is_low_value
            && let Some((referrer, mut record)) = find_linking_page(tables, url, record)?
            && let Some(content) = record.content_mut().filter(|content| content.is_repeat)
        {
            (content.is_repeat, content.is_recursive) = (false, false);
            guard.credit_page(&mut tables.load_host(url.host())?.state.trap_state, &referrer, &record);
            tables.put_record(&referrer, record)?;
            credited_url = Some(referrer);
        }
        self.schedule_refilter(tables, url)?;
        Ok(credited_url)
    }

    pub fn record_redirect(
        &mut self,
        tables: &mut Tables,
        dispatcher: &mut Dispatcher,
        (url, target): (&PageUrl, &PageUrl),
        is_target_new: bool,
    ) -> Result<()> {
        if self.guard.is_none() {
            return Ok(());
        }
        if TrapGuard::record_redirect(&mut tables.load_host(url.host())?.state.trap_state, url, target, is_target_new) {
            dispatcher.cancel_host(url.host());
        }
        self.schedule_refilter(tables, url)
    }

    pub fn take_replacements(&mut self) -> Vec<(PageUrl, Discovery)> {
        std::mem::take(&mut self.replacements)
    }

    /// Whether it has replacements or records to filter again.
    pub fn has_pending_work(&self) -> bool {
        !self.replacements.is_empty() || self.needs_refilter()
    }

    pub fn needs_refilter(&self) -> bool {
        !self.refilter_cursors.is_empty()
    }

    /// Loads the records that a pattern skipped, from the next chunk of a host on which one was reopened. Must directly
    /// follow a commit.
    pub fn load_skipped_records(&mut self, tables: &mut Tables) -> Result<Vec<(PageUrl, UrlRecord)>> {
        // The next owner of a released host finds its `needs_refilter` still set.
        let Some(cursor) = self.refilter_cursors.pop_front().filter(|cursor| tables.owns_url(cursor)) else {
            return Ok(Vec::new());
        };
        let mut chunk = tables.store.list_records_after(Some(&cursor), CHUNK_SIZE)?;
        chunk.retain(|(url, _)| url.origin() == cursor.origin());
        self.refilter_cursors.extend(chunk.last().map(|(url, _)| url.clone()));
        if self.refilter_cursors.iter().all(|other| other.host() != cursor.host()) {
            tables.load_host(cursor.host())?.state.trap_state.needs_refilter = false;
        }
        chunk.retain(|(_, record)| record.get_trap_evidence().is_some());
        chunk.iter().for_each(|(url, record)| tables.records.insert_stored(url.clone(), record.clone()));
        Ok(chunk)
    }

    fn schedule_refilter(&mut self, tables: &mut Tables, url: &PageUrl) -> Result<()> {
        let host = &tables.load_host(url.host())?.state;
        if host.trap_state.needs_refilter && self.refilter_cursors.iter().all(|cursor| cursor.host() != url.host()) {
            // An origin without a path sorts before all of its URLs.
            self.refilter_cursors.extend(host.origins.iter().map(|state| PageUrl::from_normalised(&state.origin)));
        }
        Ok(())
    }
}

/// Whether `discovery` shows that a URL, which may be held back as a view of its referrer, is a page in its own right.
pub(super) fn is_independent_link(discovery: &Discovery, record: &UrlRecord) -> bool {
    (record.is_deferred()
        || record.get_trap_evidence().is_some_and(|evidence| evidence.pattern.kind == PatternKind::View))
        && !discovery.is_low_value
        && !record.is_low_value
        && !record.has_other_referrers
        && discovery.discovery_path.referrer != record.discovery_path.referrer
}

/// Whether one of the `outlinks` of an unproductive page is below its path, and is fetched or queued.
pub(super) fn has_known_child(tables: &Tables, url: &PageUrl, record: &UrlRecord, outlinks: &[Outlink]) -> bool {
    let is_child = |link: &&PageUrl| {
        let rest = link.as_str().strip_prefix(url.as_str().trim_end_matches('/'));
        link.query().is_none() && rest.is_some_and(|rest| rest.len() > 1 && rest.starts_with('/'))
    };
    let mut children = outlinks.iter().map(|link| &link.to).filter(is_child).filter_map(|url| tables.records.get(url));
    record.content().is_some_and(|content| content.is_repeat)
        && children.any(|child| child.is_known_page() || child.rank.is_some())
}

/// The page on the same host whose link led to `url`, through any redirects.
fn find_linking_page(tables: &mut Tables, url: &PageUrl, record: &UrlRecord) -> Result<Option<(PageUrl, UrlRecord)>> {
    let mut next = record.discovery_path.referrer.clone();
    for _ in 0..=MAX_REDIRECTS {
        let Some(referrer) = next.filter(|referrer| referrer.host() == url.host()) else { break };
        match tables.load_record(&referrer)? {
            Some(record) if record.outcome == Outcome::Redirected => next = record.discovery_path.referrer,
            record => return Ok(record.map(|record| (referrer, record))),
        }
    }
    Ok(None)
}

//! Read access to the records, pages and hosts of a stored crawl.

use std::sync::Arc;

use mannerly_core::PageUrl;
use mannerly_core::model::counters::Counters;
use mannerly_core::model::outlinks::Outlink;
use mannerly_core::model::page::{Page, PendingReason};
use mannerly_core::model::record::UrlRecord;
use mannerly_core::model::state::{CrawlState, HostState};
use mannerly_store::StoreReader;

use crate::cursor::{self, Cursor};
use crate::error::{Error, Result};

/// A store reader, with the crawl state and the counters that it held when the snapshot was created.
pub(crate) struct CrawlSnapshot {
    store: Box<dyn StoreReader>,
    state: CrawlState,
    counters: Counters,
    /// The pending reason of the last origin queried. Records are ordered by origin, so one entry is enough.
    cached_pending_reason: Option<(String, PendingReason)>,
}

impl CrawlSnapshot {
    pub fn new(mut store: Box<dyn StoreReader>) -> Result<Self> {
        Ok(Self {
            state: load_crawl_state(&mut *store)?,
            counters: store.get_counters()?,
            store,
            cached_pending_reason: None,
        })
    }

    pub fn store(&mut self) -> &mut dyn StoreReader {
        &mut *self.store
    }

    pub fn state(&self) -> &CrawlState {
        &self.state
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn get_record(&mut self, url: &PageUrl) -> Result<Option<UrlRecord>> {
        Ok(self.store.get_records(std::slice::from_ref(url))?.pop().flatten())
    }

    pub fn get_page(&mut self, url: &PageUrl) -> Result<Option<Page>> {
        self.get_record(url)?.map(|record| self.load_page(url.clone(), record)).transpose()
    }

    /// Returns the outlinks stored for `url`, even if the page is now gone or redirects.
    pub fn get_outlinks(&mut self, url: &PageUrl) -> Result<Vec<Outlink>> {
        Ok(self.store.get_outlinks(url)?.decode(url))
    }

    /// Iterates over the pages whose record satisfies `predicate`, ordered by origin and then path.
    pub fn iter_pages(&mut self, predicate: impl Fn(&UrlRecord) -> bool) -> impl Iterator<Item = Result<Page>> {
        let (mut cursor, mut records) = (Cursor::new(), Vec::new().into_iter());
        // Pages are loaded one at a time, since each may have megabytes of Markdown.
        cursor::flatten_chunks(move || match records.find(|(_, record)| predicate(record)) {
            Some((url, record)) => Ok(Some(vec![self.load_page(url, record)?])),
            None => Ok(cursor.next_records(&mut *self.store)?.map(|chunk| {
                records = chunk.into_iter();
                Vec::new()
            })),
        })
    }

    /// Iterates over all hosts, ordered by name, in constant memory.
    pub fn iter_hosts(&mut self) -> impl Iterator<Item = Result<(Arc<str>, HostState)>> {
        let mut cursor = Cursor::new();
        cursor::flatten_chunks(move || cursor.next_hosts(&mut *self.store))
    }

    /// Calls `visit` with each record, ordered by origin and then path. `visit` may query the snapshot.
    pub fn for_each_record(
        &mut self,
        mut visit: impl FnMut(&mut Self, PageUrl, UrlRecord) -> Result<()>,
    ) -> Result<()> {
        let mut cursor = Cursor::new();
        while let Some(chunk) = cursor.next_records(&mut *self.store)? {
            chunk.into_iter().try_for_each(|(url, record)| visit(self, url, record))?;
        }
        Ok(())
    }

    /// Converts `record` to a page, with its extracted Markdown, fields and metadata.
    pub fn load_page(&mut self, url: PageUrl, record: UrlRecord) -> Result<Page> {
        let extract = mannerly_parse::extract::load(&record, || self.store.get_extract(&url))?;
        Ok(self.load_page_without_extract(url, record)?.with_extract(extract))
    }

    pub fn load_page_without_extract(&mut self, url: PageUrl, record: UrlRecord) -> Result<Page> {
        if record.rank.is_some() && self.cached_pending_reason.as_ref().is_none_or(|(origin, _)| origin != url.origin())
        {
            let host = self.store.get_host(url.host_key())?.unwrap_or_default();
            let reason = PendingReason::for_origin(url.origin(), &host, &self.state, &self.counters);
            self.cached_pending_reason = Some((url.origin().to_owned(), reason));
        }
        Ok(Page::new(
            url,
            record,
            self.cached_pending_reason.as_ref().map_or(&PendingReason::Queued, |(_, reason)| reason),
        ))
    }
}

/// Reads the crawl state from `store`. Fails if `store` holds an incomplete copy.
pub(crate) fn load_crawl_state(store: &mut dyn StoreReader) -> Result<CrawlState> {
    let state = store.get_crawl_state()?;
    if state.is_partial_copy {
        return Err(Error::Setting("this crawl is an incomplete copy; copy it again with --fresh".into()));
    }
    Ok(state)
}

//! Delivers pages to the consumer, and keeps a page from being lost between the store and the consumer.
//!
//! Each commit lists the pages that the consumer has not acknowledged, and the next run requests those again. In a
//! cluster, other workers do so as soon as this one is removed.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use flume::{SendTimeoutError, TrySendError};
use http::HeaderMap;
use mannerly_core::PageUrl;
use mannerly_core::model::page::{Page, PendingReason};
use mannerly_core::model::record::UrlRecord;
use mannerly_core::response::Response;
use mannerly_fetch::MemoryBudget;

use crate::error::Result;
use crate::frontier::{Frontier, is_streamed};

/// How many pages the crawl may run ahead of the consumer.
const CHANNEL_CAPACITY: usize = 64;
/// How often an engine with no other work checks whether the consumer has caught up.
pub(super) const CONSUMER_POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A consumer that leaves the channel full for this long is slow.
const SLOW_CONSUMER_TIMEOUT: Duration = Duration::from_millis(3);

/// A page's row, which it dereferences to, with the server's response.
#[derive(Debug)]
pub struct Crawled {
    page: Page,
    response: Option<Response>,
}

impl Crawled {
    /// The row alone.
    pub fn into_page(self) -> Page {
        self.page
    }

    /// The response headers, if there was a response.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.response.as_ref().map(|response| &response.headers)
    }

    /// The decompressed body of a page or sitemap. A 304 has none, and other files are downloaded only for a WARC.
    pub fn body(&self) -> Option<Cow<'_, [u8]>> {
        Some(mannerly_parse::decompress_body(self.response.as_ref()?)?.ok()?.bytes)
    }
}

impl Deref for Crawled {
    type Target = Page;

    fn deref(&self) -> &Page {
        &self.page
    }
}

/// How many pages the consumer has finished with.
#[derive(Clone, Default)]
pub(crate) struct AcknowledgedCount(Arc<AtomicU64>);

impl AcknowledgedCount {
    pub fn advance_to(&self, page_count: u64) {
        self.0.fetch_max(page_count, SeqCst);
    }
}

/// The producer's half of [`create_result_channel`].
#[derive(Clone)]
pub(crate) struct ResultSender {
    pages: flume::Sender<Crawled>,
    /// Over all sessions of the run.
    sent_count: Arc<AtomicU64>,
    acknowledged_count: AcknowledgedCount,
}

impl ResultSender {
    /// Sends a row without a response. Returns it if the channel is still full after `timeout`.
    pub(super) fn send_row(&self, page: Page, timeout: Duration) -> Option<Page> {
        if let Err(SendTimeoutError::Timeout(crawled)) =
            self.pages.send_timeout(Crawled { page, response: None }, timeout)
        {
            return Some(crawled.page);
        }
        self.sent_count.fetch_add(1, SeqCst);
        None
    }

    /// Whether the consumer has dropped the stream.
    pub(super) fn is_closed(&self) -> bool {
        self.pages.is_disconnected()
    }

    pub(super) fn get_unacknowledged_count(&self) -> usize {
        self.sent_count.load(SeqCst).saturating_sub(self.acknowledged_count.0.load(SeqCst)) as usize
    }
}

pub(crate) fn create_result_channel() -> (ResultSender, flume::Receiver<Crawled>, AcknowledgedCount) {
    let ((pages, receiver), acknowledged_count) = (flume::bounded(CHANNEL_CAPACITY), AcknowledgedCount::default());
    (
        ResultSender { pages, sent_count: Arc::default(), acknowledged_count: acknowledged_count.clone() },
        receiver,
        acknowledged_count,
    )
}

/// One session's stream. When the channel is full it holds one page, and the engine takes no event until that is sent.
pub(super) struct ResultStream {
    sender: ResultSender,
    memory_budget: Arc<MemoryBudget>,
    unsent_page: Option<Crawled>,
}

impl ResultStream {
    pub fn new(sender: ResultSender, memory_budget: Arc<MemoryBudget>) -> Self {
        Self { sender, memory_budget, unsent_page: None }
    }

    /// Streams `record` if its outcome is final. Never blocks, and must not be called while [`Self::is_full`].
    pub fn push_page(
        &mut self,
        frontier: &mut Frontier,
        url: &PageUrl,
        record: UrlRecord,
        response: Option<Response>,
    ) -> Result<()> {
        if !is_streamed(&record, frontier.crawl().pass) {
            return Ok(());
        }
        self.sender.sent_count.fetch_add(1, SeqCst);
        frontier.crawl_mut().unacknowledged_urls.push(url.clone());
        let pages = &self.sender.pages;
        if pages.is_empty() || pages.is_disconnected() {
            self.memory_budget.restore_limit();
        }
        if !pages.is_disconnected() {
            let extract = mannerly_parse::extract::load(&record, || frontier.get_extract(url))?;
            let page = Page::new(url.clone(), record, &PendingReason::Queued).with_extract(extract);
            if let Err(TrySendError::Full(page)) = pages.try_send(Crawled { page, response }) {
                self.unsent_page = Some(page);
            }
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        self.unsent_page.is_some()
    }

    /// Waits about `timeout` for room for the held page. This is where a slow consumer slows the fetcher.
    pub fn flush_page(&mut self, timeout: Duration) {
        if !self.send_held_page(SLOW_CONSUMER_TIMEOUT) {
            self.memory_budget.reduce_limit();
            self.send_held_page(timeout);
        }
    }

    pub fn is_acknowledged(&self) -> bool {
        self.sender.get_unacknowledged_count() == 0
    }

    /// Blocks until the consumer has acknowledged every page, or has dropped the stream.
    pub fn wait_for_consumer(&self) {
        while !self.is_acknowledged() && !self.sender.pages.is_disconnected() {
            std::thread::sleep(CONSUMER_POLL_INTERVAL);
        }
    }

    /// Removes the acknowledged pages from the crawl state. Must directly precede a commit.
    pub fn remove_acknowledged_pages(&self, frontier: &mut Frontier) {
        let urls = &mut frontier.crawl_mut().unacknowledged_urls;
        urls.drain(..urls.len().saturating_sub(self.sender.get_unacknowledged_count()));
    }

    /// Returns whether no page is held any more.
    fn send_held_page(&mut self, timeout: Duration) -> bool {
        if let Some(page) = self.unsent_page.take()
            && let Err(SendTimeoutError::Timeout(page)) = self.sender.pages.send_timeout(page, timeout)
        {
            self.unsent_page = Some(page);
        }
        self.unsent_page.is_none()
    }
}

impl Drop for ResultStream {
    /// A failed session never sends its held page, so the consumer cannot acknowledge it.
    fn drop(&mut self) {
        self.sender.sent_count.fetch_sub(u64::from(self.is_full()), SeqCst);
    }
}

//! A running crawl: the engine's thread, and the consumer's half of the result stream.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use flume::r#async::RecvStream;
use futures_util::{FutureExt, Stream, StreamExt};
use mannerly_core::settings::Settings;
use mannerly_store::StoreError;
use tokio::sync::oneshot;

use super::handle::CrawlHandle;
use super::shutdown_signal::{ShutdownSignal, wait_for_dropped_crawls};
use super::stored_crawl::StoredCrawl;
use crate::engine::{AcknowledgedCount, CrawlControl, Crawled, RunConfig, Runner, create_result_channel};
use crate::error::{Error, Result};
use crate::query::Summary;
use crate::seed_list::SeedList;
use crate::thread::spawn_thread;

/// A running crawl, and the stream of its pages.
///
/// Fetched and failed pages are streamed as they complete. When the pass finishes, the other discovered URLs follow.
/// Each URL comes once, unless its body was skipped and is needed later, as when a linked file turns out to be a
/// sitemap. A slow consumer slows the crawl, and dropping the `Crawl` stops it.
///
/// A page is acknowledged when the next is requested, or the crawl is dropped. If a crawl with a directory is dropped
/// or its process dies, the next run there streams the unacknowledged pages again.
pub struct Crawl {
    pages: Option<RecvStream<'static, Crawled>>,
    received_count: u64,
    acknowledged_count: AcknowledgedCount,
    completion: Completion,
    shutdown_signal: ShutdownSignal,
    handle: CrawlHandle,
    settings: Settings,
    remembered_names: Vec<&'static str>,
}

enum Completion {
    Pending(oneshot::Receiver<Result<Finished>>),
    Ready(Box<Finished>),
    Taken,
}

/// A crawl that has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// The totals of the run, and why it ended.
    pub summary: Summary,
    /// Everything that it found, for export.
    pub stored: StoredCrawl,
}

impl Crawl {
    /// Starts the engine's thread, and waits until it has opened the store.
    pub(super) async fn start(config: RunConfig, seeds: SeedList) -> Result<Self> {
        let (start_sender, start_receiver) = oneshot::channel();
        spawn_thread("engine", move || {
            let (_shutdown_sender, shutdown_signal) = ShutdownSignal::new();
            let (finish_sender, finish_receiver) = oneshot::channel();
            let (results, pages, acknowledged_count) = create_result_channel();
            let control = Arc::<CrawlControl>::default();
            let mut runner = Runner::new(config, seeds, results, control.clone());
            let session = runner.open_first_session().or_else(|error| match error {
                Error::Store(StoreError::InUse(_)) => {
                    wait_for_dropped_crawls();
                    runner.open_first_session()
                }
                error => Err(error),
            });
            let session = match session {
                Ok(session) => session,
                Err(error) => return drop(start_sender.send(Err(error))),
            };
            let (settings, remembered_names) = runner.get_settings();
            // If the caller no longer waits, the crawl is dropped here, which stops it.
            drop(start_sender.send(Ok(Self {
                pages: Some(pages.into_stream()),
                received_count: 0,
                acknowledged_count,
                completion: Completion::Pending(finish_receiver),
                shutdown_signal,
                handle: CrawlHandle::new(control),
                settings,
                remembered_names,
            })));
            let finished =
                runner.run(session).map(|(summary, snapshot)| Finished { summary, stored: StoredCrawl::new(snapshot) });
            drop(finish_sender.send(finished));
        })?;
        start_receiver.await.map_err(Error::system)?
    }

    /// The next page, or `None` when the crawl has ended.
    pub async fn next(&mut self) -> Result<Option<Crawled>> {
        StreamExt::next(self).await.transpose()
    }

    /// Waits for the end. The remaining pages are stored, and never streamed.
    pub async fn finish(self) -> Result<Finished> {
        self.acknowledged_count.advance_to(u64::MAX);
        self.close().await
    }

    /// Stops the crawl, and waits until the requests in flight are stored.
    pub async fn stop(self) -> Result<Finished> {
        self.handle.stop();
        self.close().await
    }

    /// A handle that controls this crawl from any thread.
    pub fn remote(&self) -> CrawlHandle {
        self.handle.clone()
    }

    /// The settings in effect, including the content settings that the stored crawl remembers.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The names of the content settings that were omitted and come from the stored crawl, such as `markdown`.
    pub fn remembered_settings(&self) -> &[&'static str] {
        &self.remembered_names
    }

    async fn close(mut self) -> Result<Finished> {
        self.acknowledged_count.advance_to(self.received_count);
        self.pages = None;
        std::future::poll_fn(|context| self.poll_completion(context)).await?;
        match std::mem::replace(&mut self.completion, Completion::Taken) {
            Completion::Ready(finished) => Ok(*finished),
            _ => Err(Error::system("it has already ended with an error")),
        }
    }

    fn poll_completion(&mut self, context: &mut Context<'_>) -> Poll<Result<()>> {
        if let Completion::Pending(receiver) = &mut self.completion {
            let result = ready!(receiver.poll_unpin(context));
            self.completion = Completion::Taken;
            let finished = result.map_err(|_| Error::system("its engine thread panicked"))??;
            self.completion = Completion::Ready(Box::new(finished));
        }
        Poll::Ready(Ok(()))
    }
}

impl Stream for Crawl {
    type Item = Result<Crawled>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.acknowledged_count.advance_to(self.received_count);
        if let Some(pages) = &mut self.pages
            && let Some(page) = ready!(pages.poll_next_unpin(context))
        {
            self.received_count += 1;
            return Poll::Ready(Some(Ok(page)));
        }
        self.poll_completion(context).map(|result| result.err().map(Err))
    }
}

impl Drop for Crawl {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.acknowledged_count.advance_to(self.received_count);
        }
        self.shutdown_signal.register_dropped_crawl();
        self.handle.stop();
    }
}

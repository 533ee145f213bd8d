//! The subresource requests of one page: it limits them, passes them to the loader, and records those that failed.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mannerly_core::PageUrl;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::rendering::{MAX_BLOCKED_URLS, MAX_SUBRESOURCE_REQUESTS, RenderError, Rendering};
use mannerly_core::subresource::{SubresourceError, is_same_site};

use crate::browser::{Browser, BrowserEvent};
use crate::render_clock::RenderClock;
use crate::request_policy::{PausedRequest, ResourceKind, Subresource, build_subresource};
use crate::resource_loader::{LoadResult, LoaderCommand};

/// A request that the loader has cannot be withdrawn when its page ends, so the rest wait here.
const MAX_PENDING_LOADS: usize = 6;
/// These end polling, which a long delay would otherwise prolong without using the render timeout.
const MAX_IDENTICAL_REQUESTS: usize = 5;
const MAX_DATA_REQUESTS_PER_PATH: usize = 40;

pub(crate) struct Interceptor<'a> {
    page_url: &'a PageUrl,
    loader: &'a flume::Sender<LoaderCommand>,
    loads_media: bool,
    clock: RenderClock,
    /// With the id of each paused request.
    queue: VecDeque<(String, Subresource)>,
    pending_loads: HashMap<String, (ResourceKind, PageUrl)>,
    /// The URL and the body of each accepted request.
    accepted_requests: Vec<(PageUrl, Option<Vec<u8>>)>,
    rendering: Rendering,
    skipped_media_urls: Vec<PageUrl>,
}

impl<'a> Interceptor<'a> {
    pub fn new(page_url: &'a PageUrl, loader: &'a flume::Sender<LoaderCommand>, loads_media: bool) -> Self {
        let (queue, pending_loads, accepted_requests, rendering, skipped_media_urls) = Default::default();
        let clock = RenderClock::new(Instant::now());
        Self {
            page_url,
            loader,
            loads_media,
            clock,
            queue,
            pending_loads,
            accepted_requests,
            rendering,
            skipped_media_urls,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.pending_loads.is_empty()
    }

    pub fn accepted_count(&self) -> usize {
        self.accepted_requests.len()
    }

    /// The time that counts against the render timeout.
    pub fn get_elapsed(&self) -> Duration {
        self.clock.get_elapsed(Instant::now())
    }

    pub fn handle_request(&mut self, browser: &mut Browser, paused: PausedRequest) {
        match build_subresource(self.page_url, &paused).filter(|subresource| self.accept_request(subresource)) {
            Some(subresource) => {
                self.queue.push_back((paused.request_id, subresource));
                self.start_loads(browser);
            }
            None => {
                tracing::debug!(url = paused.request.url, kind = paused.resource_type, "browser request refused");
                browser.abort_request(&paused.request_id);
            }
        }
    }

    /// Ignores the result of a load that an earlier page started.
    pub fn handle_load_result(&mut self, browser: &mut Browser, request_id: &str, result: LoadResult) {
        let Some((kind, url)) = self.pending_loads.remove(request_id) else { return };
        self.clock.complete_request(Instant::now(), result.elapsed);
        let error = match result.fulfillment {
            Ok(fulfillment) => {
                browser.fulfill_request(request_id, &fulfillment);
                result.transient_status.map(|status| SubresourceError::Failed(FetchError::Status(status)))
            }
            Err(error) => {
                browser.abort_request(request_id);
                Some(error)
            }
        };
        error.into_iter().for_each(|error| self.record_error(kind, url.clone(), error));
        self.start_loads(browser);
    }

    /// Returns what is stored of the requests, and the media that the page requested and did not get.
    pub fn finish(self) -> (Rendering, Vec<PageUrl>) {
        (self.rendering, self.skipped_media_urls)
    }

    fn accept_request(&mut self, Subresource { kind, request }: &Subresource) -> bool {
        if *kind == ResourceKind::Media && !self.loads_media {
            if self.skipped_media_urls.len() < MAX_SUBRESOURCE_REQUESTS {
                self.skipped_media_urls.extend(PageUrl::parse(request.url.as_str()));
            }
            return false;
        }
        if self.accepted_requests.len() >= MAX_SUBRESOURCE_REQUESTS {
            self.rendering.error.get_or_insert(RenderError::TooManyRequests);
            return false;
        }
        let entry = (request.url.clone(), request.body.as_deref().map(<[u8]>::to_vec));
        let has_same_path = |url: &PageUrl| (url.origin(), url.path()) == (request.url.origin(), request.url.path());
        let same_path: Vec<_> = self.accepted_requests.iter().filter(|(url, _)| has_same_path(url)).collect();
        let is_polling = same_path.len() >= MAX_DATA_REQUESTS_PER_PATH
            || same_path.iter().filter(|earlier| ***earlier == entry).count() >= MAX_IDENTICAL_REQUESTS;
        let is_accepted = *kind != ResourceKind::Data || !is_polling;
        self.accepted_requests.extend(is_accepted.then_some(entry));
        is_accepted
    }

    fn start_loads(&mut self, browser: &Browser) {
        while self.pending_loads.len() < MAX_PENDING_LOADS
            && let Some((request_id, subresource)) = self.queue.pop_front()
        {
            self.clock.start_request(Instant::now());
            self.pending_loads.insert(request_id.clone(), (subresource.kind, subresource.request.url.clone()));
            let events = browser.event_sender();
            let callback = Box::new(move |result| drop(events.send(BrowserEvent::Loaded(request_id, result))));
            drop(self.loader.send(LoaderCommand::Load(Box::new(subresource), callback)));
        }
    }

    /// A failure is reported if it is likely to have left content out: that of a script, or of the site's own data.
    fn record_error(&mut self, kind: ResourceKind, url: PageUrl, error: SubresourceError) {
        let Rendering { blocked_urls, error: first_error, .. } = &mut self.rendering;
        let is_essential =
            kind == ResourceKind::Script || (kind == ResourceKind::Data && is_same_site(self.page_url, &url));
        match error {
            SubresourceError::Blocked if blocked_urls.len() < MAX_BLOCKED_URLS && !blocked_urls.contains(&url) => {
                blocked_urls.push(url);
            }
            SubresourceError::Failed(cause) if is_essential => {
                first_error.get_or_insert(RenderError::Subresource { url, cause });
            }
            SubresourceError::Blocked | SubresourceError::Action | SubresourceError::Failed(_) => {}
        }
    }
}

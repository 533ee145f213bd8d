//! Renders pages on threads of their own, each with one browser, and passes the browsers' requests to the engine.

use std::borrow::Cow;
use std::thread::JoinHandle;

use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::request::{FetchRequest, RequestKind};
use mannerly_core::response::Response;
use mannerly_core::settings::Settings;
use mannerly_core::subresource::{SubresourceOptions, SubresourceResult};
use mannerly_parse::decompress::Completeness;
use mannerly_render::{Network, Renderer};

use super::event::{EngineEvent, RenderJob};
use super::render_worker::RenderWorker;
use crate::error::{Error, Result};
use crate::thread::spawn_thread;

/// More threads than this would need more memory than a machine has.
const MAX_CONCURRENCY: u32 = 256;

/// Dropping it abandons the unfinished pages, and waits until every browser has ended.
pub(super) struct RenderPool {
    // The fields are dropped in this order.
    renderer: Renderer,
    jobs: flume::Sender<RenderJob>,
    _threads: WorkerThreads,
}

struct WorkerThreads(Vec<JoinHandle<()>>);

impl Drop for WorkerThreads {
    fn drop(&mut self) {
        self.0.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl RenderPool {
    /// `events` is weak, so that the engine's loop ends when the fetcher and the parsers have exited.
    pub fn start(settings: &Settings, events: &flume::WeakSender<EngineEvent>) -> Result<Self> {
        if settings.store.is_some() {
            return Err(Error::Setting(
                "--render cannot be combined with --store, because a page's subresources may be on a host that \
                 another worker holds, whose delay would not be kept; use a crawl directory instead of --store"
                    .into(),
            ));
        }
        let concurrency = settings.render.concurrency.get();
        if concurrency > MAX_CONCURRENCY {
            let message = format!("--render-concurrency must be at most {MAX_CONCURRENCY}, got {concurrency}");
            return Err(Error::Setting(message));
        }
        if settings.render.screenshot && settings.dir.is_none() {
            return Err(Error::Setting("screenshots are written to the crawl directory; set `dir`".into()));
        }
        let renderer = Renderer::start(settings, EngineNetwork(events.clone()));
        let mut renderer = renderer.map_err(|error| Error::Setting(error.to_string()))?;
        let ((jobs, receiver), mut threads) = (flume::unbounded(), Vec::new());
        for _ in 0..concurrency {
            let (worker, receiver) = (RenderWorker::new(settings, renderer.create_tab()), receiver.clone());
            let events = events.clone();
            threads.push(spawn_thread("render", move || worker.run(&receiver, &events))?);
        }
        Ok(Self { renderer, jobs, _threads: WorkerThreads(threads) })
    }

    /// The frontier bounds the number of jobs. They leave the fetcher's memory budget, which their subresources need.
    pub fn submit_job(&self, mut job: RenderJob) {
        job.result.reservation = Default::default();
        drop(self.jobs.send(job));
    }

    pub fn complete_subresource(&self, result: SubresourceResult) {
        self.renderer.complete_request(result);
    }
}

struct EngineNetwork(flume::WeakSender<EngineEvent>);

impl Network for EngineNetwork {
    fn send_request(&self, request: FetchRequest<SubresourceOptions>) {
        let request = request.map_payload(|options| RequestKind::Subresource(options.into()));
        if let Some(events) = self.0.upgrade() {
            drop(events.send(EngineEvent::SubresourceRequested(Box::new(request))));
        }
    }

    fn decode_body<'a>(&self, response: &'a Response) -> std::result::Result<Cow<'a, [u8]>, FetchError> {
        match mannerly_parse::decompress_body(response).transpose() {
            Ok(Some(body)) if body.completeness == Completeness::TruncatedAtLimit => {
                Err(FetchError::InvalidResponse("it is larger than --max-body".into()))
            }
            Ok(body) => Ok(body.map(|body| body.bytes).unwrap_or_default()),
            Err(error) => Err(FetchError::Decompression(error.to_string())),
        }
    }
}

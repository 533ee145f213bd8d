//! Parses and archives responses on threads of their own, so that no page delays the fetcher's timers.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::SystemTime;

use mannerly_core::request::RequestKind;
use mannerly_core::scheduler::RetryDecision;
use mannerly_core::settings::Settings;
use mannerly_fetch::{FetchResult, FetcherEvent};
use mannerly_parse::{ParseResult, ResponseParser};

use super::event::EngineEvent;
use crate::error::Result;
use crate::thread::spawn_thread;
use crate::warc::Archive;

/// One fetcher thread cannot keep more parser threads busy.
const MAX_THREAD_COUNT: usize = 6;
/// With these, a page that is slow to convert leaves a thread for other pages, even on one core.
const EXTRACTION_THREAD_COUNT: usize = 2;

pub(super) struct ParserPool {
    queue: flume::Sender<Box<FetchResult<RequestKind>>>,
    /// For results that are handled on the fetcher's thread.
    inline_worker: ParserWorker,
}

impl ParserPool {
    pub fn start(
        settings: &Settings,
        archive: Option<Arc<Archive>>,
        events: flume::Sender<EngineEvent>,
    ) -> Result<Self> {
        let (queue, receiver) = flume::unbounded::<Box<FetchResult<RequestKind>>>();
        let create_worker =
            || ParserWorker { parser: ResponseParser::new(settings), archive: archive.clone(), events: events.clone() };
        let inline_worker = create_worker();
        let core_count = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let extra_count = if inline_worker.parser.has_extractor() { EXTRACTION_THREAD_COUNT } else { 0 };
        for _ in 0..core_count.min(MAX_THREAD_COUNT) + extra_count {
            let (mut worker, receiver) = (create_worker(), receiver.clone());
            let results = receiver.into_iter().filter(|result| result.reservation.wait_for_parse_capacity());
            spawn_thread("parser", move || results.for_each(|result| worker.process_result(result)))?;
        }
        Ok(Self { queue, inline_worker })
    }

    /// Forwards `event` to the engine, after parsing. A send fails only if the engine has exited.
    pub fn submit_event(&mut self, event: FetcherEvent<RequestKind>) {
        match event {
            FetcherEvent::Cancelled(cancelled) => {
                drop(self.inline_worker.events.send(EngineEvent::Cancelled(cancelled)))
            }
            FetcherEvent::Completed(result) if self.needs_thread(&result) => drop(self.queue.send(result)),
            FetcherEvent::Completed(result) => self.inline_worker.process_result(result),
        }
    }

    fn needs_thread(&self, result: &FetchResult<RequestKind>) -> bool {
        result.result.as_ref().is_ok_and(|response| {
            // An attempt that will be retried must reach the engine before any later event about its request.
            let is_archived_last = response.sent_request.is_some() && result.retry_decision != RetryDecision::Retry;
            is_archived_last || (response.status.is_success() && !self.inline_worker.parser.is_cheap(response))
        })
    }
}

struct ParserWorker {
    parser: ResponseParser,
    archive: Option<Arc<Archive>>,
    events: flume::Sender<EngineEvent>,
}

impl ParserWorker {
    /// The response is archived before the engine can store its record.
    fn process_result(&mut self, mut result: Box<FetchResult<RequestKind>>) {
        let (request, received_at) = (&result.request, SystemTime::now().into());
        let _span = tracing::debug_span!("parse", url = %request.url).entered();
        let parse_result = match &result.result {
            Ok(response) => self.parser.parse(&request.url, &request.payload, response),
            Err(_) => ParseResult::Empty,
        };
        result.reservation.add_parsed_bytes(parse_result.heap_bytes());
        let event = match self.archive_response(&result, &parse_result) {
            Ok(()) => EngineEvent::Completed { result, parse_result, received_at },
            Err(error) => EngineEvent::Failed(error),
        };
        drop(self.events.send(event));
    }

    /// Skips a page or a subresource that is reserved against the crawl's purpose.
    fn archive_response(&self, result: &FetchResult<RequestKind>, parse_result: &ParseResult) -> Result<()> {
        let (Some(archive), Ok(response)) = (&self.archive, &result.result) else { return Ok(()) };
        let tdm_reservation = match &result.request.payload {
            RequestKind::Page(options) => Some(options.tdm_reservation),
            RequestKind::Subresource(_) => Some(None),
            RequestKind::Robots(_) | RequestKind::TdmRep(_) => None,
        };
        if tdm_reservation.is_some_and(|reservation| self.parser.is_reserved(reservation, response, parse_result)) {
            return Ok(());
        }
        archive.write_response(&result.request.url, response)
    }
}

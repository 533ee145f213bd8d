//! The inputs and outputs of the event loop.

use mannerly_core::request::{FetchRequest, RequestKind};
use mannerly_core::{PageUrl, Timestamp};
use mannerly_fetch::{CancelledRequests, FetchResult, FetcherCommand};
use mannerly_parse::ParseResult;

use crate::error::Error;

pub(super) type CommandBatch = Vec<FetcherCommand<RequestKind>>;

pub(super) enum EngineEvent {
    Completed {
        result: Box<FetchResult<RequestKind>>,
        parse_result: ParseResult,
        received_at: Timestamp,
    },
    /// The browser has finished with a page.
    #[cfg_attr(not(all(unix, feature = "render")), expect(dead_code))]
    Rendered(RenderJob),
    #[cfg_attr(not(all(unix, feature = "render")), expect(dead_code))]
    SubresourceRequested(Box<FetchRequest<RequestKind>>),
    Cancelled(CancelledRequests<RequestKind>),
    SeedAdded(PageUrl),
    /// Another thread had an error that ends the crawl.
    Failed(Error),
}

/// The last attempt for a page that needs rendering, which replaces its `parse_result`.
pub(super) struct RenderJob {
    pub result: Box<FetchResult<RequestKind>>,
    pub parse_result: ParseResult,
    pub received_at: Timestamp,
}

/// The channels of one worker session. Both are unbounded: dispatch windows bound the commands, and the fetcher's
/// memory budget bounds the events.
#[derive(Clone)]
pub(super) struct Channels {
    pub command_sender: flume::Sender<CommandBatch>,
    pub command_receiver: flume::Receiver<CommandBatch>,
    pub event_sender: flume::Sender<EngineEvent>,
    pub event_receiver: flume::Receiver<EngineEvent>,
}

impl Channels {
    pub fn new() -> Self {
        let ((command_sender, command_receiver), (event_sender, event_receiver)) =
            (flume::unbounded(), flume::unbounded());
        Self { command_sender, command_receiver, event_sender, event_receiver }
    }
}

//! The commands that the fetcher accepts and the events that it emits.

use std::sync::Arc;
use std::time::Duration;

use mannerly_core::PageUrl;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::request::FetchRequest;
use mannerly_core::response::Response;
use mannerly_core::robots::AuthorizedRequest;
use mannerly_core::scheduler::{CancelledRequests, Dispatch, PolitenessState, RetryDecision};

use crate::memory_budget::Reservation;

#[derive(Debug)]
pub enum FetcherCommand<P> {
    /// Sets a host's stored politeness state. Send it before the host's first request and when its Crawl-delay changes.
    OpenHost(Arc<str>, PolitenessState),
    Fetch(AuthorizedRequest<P>),
    /// Like `Fetch`, but the result of each attempt, or the cancellation, goes to the reply channel instead of the
    /// event callback. The channel disconnects after the last event, or when the fetcher stops.
    FetchWithReply(AuthorizedRequest<P>, ReplySender<P>),
    /// From now on, sends the configured headers to this URL's origin too.
    AddSeed(PageUrl),
    /// Cancels the host's queued requests. Requests in flight continue.
    CancelHost(Arc<str>),
    /// Answers a result with [`FetchResult::holds_host`]. A queued request for the redirect's target is sent next.
    ResumeHost {
        host: Arc<str>,
        target: Option<PageUrl>,
    },
    /// Closes the host's connections and discards its state.
    CloseHost(Arc<str>),
    /// Sets the number of workers that share the rate limit of each group of hosts.
    SetWorkerCount(usize),
    /// Completes the requests in flight, drops the queued ones and exits.
    Stop,
}

#[derive(Debug)]
pub enum FetcherEvent<P> {
    Completed(Box<FetchResult<P>>),
    Cancelled(CancelledRequests<P>),
}

/// The result of one attempt at a request.
#[derive(Debug)]
pub struct FetchResult<P> {
    pub request: FetchRequest<P>,
    pub retry_decision: RetryDecision,
    /// The host's state after this attempt.
    pub politeness_state: PolitenessState,
    pub dispatch: Dispatch,
    pub elapsed: Duration,
    pub result: Result<Response, FetchError>,
    /// The response is a redirect in a chain that has set a cookie. So that no other request replaces that cookie, the
    /// host gets none until [`FetcherCommand::ResumeHost`].
    pub holds_host: bool,
    /// Counts this result against the memory budget until it is dropped.
    pub reservation: Reservation,
}

impl<P> FetchResult<P> {
    /// Creates the result of a final attempt, with zero timings and no reservation.
    pub fn new(request: FetchRequest<P>, result: Result<Response, FetchError>) -> Self {
        Self {
            request,
            retry_decision: RetryDecision::Done,
            politeness_state: PolitenessState::default(),
            dispatch: Dispatch { interval: None, in_flight_count: 1 },
            elapsed: Duration::ZERO,
            result,
            holds_host: false,
            reservation: Reservation::default(),
        }
    }
}

/// Why the fetcher's event loop exited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FetcherExit {
    /// It received `Stop`, its command channel disconnected, or its lease expired.
    Stopped,
    /// `max_time` elapsed.
    TimeLimit,
}

/// The sending half of [`create_reply_channel`].
#[derive(Debug, Clone)]
pub struct ReplySender<P>(flume::Sender<FetcherEvent<P>>);

impl<P> ReplySender<P> {
    /// Drops `event` if the receiver has been dropped.
    pub(crate) fn send(&self, event: FetcherEvent<P>) {
        drop(self.0.send(event));
    }
}

/// Creates a channel for [`FetcherCommand::FetchWithReply`].
///
/// It is unbounded, so that it never blocks the event loop. Until they are dropped, its results count against a
/// budget of their own, so a page that holds the main budget can wait for them.
pub fn create_reply_channel<P>() -> (ReplySender<P>, flume::Receiver<FetcherEvent<P>>) {
    let (sender, receiver) = flume::unbounded();
    (ReplySender(sender), receiver)
}

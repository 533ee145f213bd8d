//! Routes each event to its request's reply channel, or to the event callback if there is none.

use mannerly_core::request::FetchRequest;
use mannerly_core::scheduler::CancelledRequests;

use crate::message::{FetcherEvent, ReplySender};

/// The payload of a request while it is in the scheduler.
#[derive(Clone)]
pub(crate) struct Envelope<P> {
    pub payload: P,
    pub reply_sender: Option<ReplySender<P>>,
}

pub(crate) fn unwrap_envelope<P>(mut request: FetchRequest<Envelope<P>>) -> (FetchRequest<P>, Option<ReplySender<P>>) {
    let reply_sender = request.payload.reply_sender.take();
    (request.map_payload(|envelope| envelope.payload), reply_sender)
}

/// A suspension always reaches `on_event`, even with no requests, since it concerns the whole host.
pub(crate) fn route_cancellation<P>(
    CancelledRequests { host, requests, suspension }: CancelledRequests<Envelope<P>>,
    on_event: &mut impl FnMut(FetcherEvent<P>),
) {
    let create_event =
        |requests| FetcherEvent::Cancelled(CancelledRequests { host: host.clone(), requests, suspension });
    let mut callback_requests = Vec::with_capacity(requests.len());
    for (request, reply_sender) in requests.into_iter().map(unwrap_envelope) {
        match reply_sender {
            Some(reply_sender) => reply_sender.send(create_event(vec![request])),
            None => callback_requests.push(request),
        }
    }
    if !callback_requests.is_empty() || suspension.is_some() {
        on_event(create_event(callback_requests));
    }
}

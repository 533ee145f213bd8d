//! Lets a new crawl wait for the dropped crawls of this process, which may still hold its directory's lock.

use std::sync::{Mutex, PoisonError};

static DROPPED_CRAWLS: Mutex<Vec<ShutdownSignal>> = Mutex::new(Vec::new());

/// Fires when the sender that [`ShutdownSignal::new`] returned is dropped.
#[derive(Clone)]
pub(super) struct ShutdownSignal(flume::Receiver<()>);

impl ShutdownSignal {
    pub fn new() -> (flume::Sender<()>, Self) {
        let (sender, receiver) = flume::bounded(0);
        (sender, Self(receiver))
    }

    pub fn register_dropped_crawl(&self) {
        let mut signals = DROPPED_CRAWLS.lock().unwrap_or_else(PoisonError::into_inner);
        signals.retain(|signal| !signal.0.is_disconnected());
        signals.push(self.clone());
    }
}

pub(super) fn wait_for_dropped_crawls() {
    let signals = DROPPED_CRAWLS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    signals.iter().for_each(|signal| while signal.0.recv().is_ok() {});
}

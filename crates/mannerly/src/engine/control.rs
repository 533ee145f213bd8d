//! The state that a crawl's threads share with its handles. It outlives each worker session.

use std::sync::{Mutex, MutexGuard, PoisonError};

use mannerly_core::PageUrl;
use mannerly_fetch::FetcherCommand;

use super::event::{Channels, CommandBatch, EngineEvent};
use super::metrics::Activity;
use crate::query::Counts;

#[derive(Default)]
pub(crate) struct CrawlControl {
    connection: Mutex<Connection>,
    counts: Mutex<Counts>,
    activity: Mutex<Activity>,
}

#[derive(Default)]
struct Connection {
    /// Weak, so that a handle does not keep the session's threads alive.
    senders: Option<(flume::WeakSender<CommandBatch>, flume::WeakSender<EngineEvent>)>,
    is_stop_requested: bool,
}

impl CrawlControl {
    pub fn request_stop(&self) {
        let mut connection = lock(&self.connection);
        connection.is_stop_requested = true;
        if let Some(commands) = connection.senders.as_ref().and_then(|(commands, _)| commands.upgrade()) {
            // The send fails only if the fetcher has already exited.
            drop(commands.send(vec![FetcherCommand::Stop]));
        }
    }

    /// Returns `false` if the crawl has ended.
    pub fn add_seed(&self, seed: PageUrl) -> bool {
        let events = lock(&self.connection).senders.as_ref().and_then(|(_, events)| events.upgrade());
        events.is_some_and(|events| events.send(EngineEvent::SeedAdded(seed)).is_ok())
    }

    /// The totals at the last commit.
    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        lock(&self.counts)
    }

    pub fn activity(&self) -> MutexGuard<'_, Activity> {
        lock(&self.activity)
    }

    pub(super) fn is_stop_requested(&self) -> bool {
        lock(&self.connection).is_stop_requested
    }

    /// Creates the channels of the next session. A stop that was already requested applies to it too.
    pub(super) fn open_channels(&self) -> Channels {
        let channels = Channels::new();
        lock(&self.connection).senders = Some((channels.command_sender.downgrade(), channels.event_sender.downgrade()));
        if self.is_stop_requested() {
            self.request_stop();
        }
        channels
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

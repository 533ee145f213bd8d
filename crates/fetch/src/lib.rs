//! Runs the scheduler on the real clock and sends the requests that it permits.
//!
//! This crate knows nothing of pages, scope, robots.txt rules or the store. Unless the fetcher stops first, every
//! request ends in exactly one event: a [`FetchResult`] whose `retry_decision` is `Done`, or a cancellation.

mod body_buffer;
mod client_factory;
mod client_pool;
mod clock;
mod concurrency_ramp;
mod cookies;
mod dns;
mod error;
mod event_loop;
mod fetcher;
mod ip_filter;
mod lease;
mod memory_budget;
mod message;
mod proxy;
mod redirect_cookies;
mod reply;
mod request;
mod spool;

pub use mannerly_core::model::fetch_error::FetchError;
pub use mannerly_core::scheduler::CancelledRequests;

pub use self::clock::Clock;
pub use self::error::SetupError;
pub use self::fetcher::Fetcher;
pub use self::lease::{Lease, LeaseInstant};
pub use self::memory_budget::{MemoryBudget, Reservation};
pub use self::message::{FetchResult, FetcherCommand, FetcherEvent, FetcherExit, ReplySender, create_reply_channel};

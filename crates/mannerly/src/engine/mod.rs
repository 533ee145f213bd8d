//! Runs a crawl: the event loop that connects the frontier to the fetcher, the parsers, the store and the consumer.

mod control;
mod event;
mod event_loop;
mod metrics;
mod opt_out_file;
mod parser_pool;
mod remaining_rows;
#[cfg_attr(not(all(unix, feature = "render")), path = "render_unavailable.rs")]
mod render_pool;
#[cfg(all(unix, feature = "render"))]
mod render_worker;
mod result_stream;
mod retry_policy;
mod runner;
mod session;
mod stored_settings;

pub(crate) use self::control::CrawlControl;
pub use self::metrics::{Activity, Traffic};
pub use self::result_stream::Crawled;
pub(crate) use self::result_stream::{AcknowledgedCount, create_result_channel};
pub(crate) use self::runner::Runner;
pub(crate) use self::session::RunConfig;

//! Read-only queries on a stored crawl, as functions of a [`CrawlSnapshot`]. No query sends a request.

mod counts;
mod cut_patterns;
mod explanation;
mod host_statistics;
mod latency;
mod queue_estimate;
mod redirects;
mod serialize;
mod snapshot;
mod status;
mod summary;

pub use self::counts::{Counts, SuspendedOrigin};
pub use self::cut_patterns::CutPattern;
pub(crate) use self::cut_patterns::list_cut_patterns;
pub(crate) use self::explanation::explain_url;
pub use self::explanation::{Explanation, RobotsDecision};
pub(crate) use self::host_statistics::iter_receipts;
pub use self::host_statistics::{Receipt, RobotsFileVersion};
pub(crate) use self::latency::{LATENCY_BOUNDS_MS, get_latency_bucket};
pub(crate) use self::queue_estimate::QueueEstimator;
pub use self::queue_estimate::{BusyHost, LimitingFactor, QueueEstimate};
pub use self::redirects::RedirectHop;
pub(crate) use self::redirects::get_redirect_chain;
pub(crate) use self::snapshot::{CrawlSnapshot, load_crawl_state};
pub(crate) use self::status::get_status;
pub use self::status::{RunState, Status};
pub(crate) use self::summary::summarize_run;
pub use self::summary::{StopReason, Summary};

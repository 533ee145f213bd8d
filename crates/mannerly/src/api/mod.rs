//! The public types of the library.

mod builder;
mod crawl;
mod handle;
mod shutdown_signal;
mod stored_crawl;

pub use self::builder::{Builder, Crawler};
pub use self::crawl::{Crawl, Finished};
pub use self::handle::CrawlHandle;
pub use self::stored_crawl::StoredCrawl;

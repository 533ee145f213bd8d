//! A polite web crawler that is fast and loses nothing in a crash.
//!
//! ```no_run
//! #[tokio::main(flavor = "current_thread")]
//! async fn main() -> Result<(), mannerly::Error> {
//!     let agent = "docs-bot/1.0 (+https://example.org/bot)";
//!     let crawler = mannerly::Crawler::builder(agent).max_pages(100).build()?;
//!     let mut crawl = crawler.start(["https://example.org/"]).await?;
//!     while let Some(page) = crawl.next().await? {
//!         println!("{} {}", page.url, page.outcome);
//!     }
//!     Ok(())
//! }
//! ```
//!
//! A crawl runs on threads of its own, so it works the same under any async runtime.

#![warn(missing_docs)]

mod api;
mod cluster;
mod copy;
mod cursor;
mod engine;
mod error;
pub mod export;
mod frontier;
mod hash;
mod input;
mod query;
mod report;
pub mod robots;
mod seed_list;
mod store_location;
mod thread;
mod warc;

#[cfg(doctest)]
#[doc = concat!(include_str!("../../../README.md"), include_str!("../../../docs/library.md"))]
struct Manual;

pub use api::{Builder, Crawl, CrawlHandle, Crawler, Finished, StoredCrawl};
pub use engine::{Activity, Crawled, Traffic};
pub use error::Error;
pub use http::HeaderMap;
pub use input::read_settings_file;
pub use mannerly_core::model::content::{FieldValue, Metadata};
pub use mannerly_core::model::outcome::{Change, OutcomeKind as Outcome};
pub use mannerly_core::model::page::Page;
pub use mannerly_core::model::trap::Trap;
pub use mannerly_core::seeds::{Credentials, Seed, SeedError};
pub use mannerly_core::settings::Settings;
pub use mannerly_core::{PageUrl, Timestamp, UrlError};
pub use mannerly_store::StoreError;
pub use query::{
    BusyHost, Counts, CutPattern, Explanation, LimitingFactor, QueueEstimate, Receipt, RedirectHop, RobotsDecision,
    RobotsFileVersion, RunState, Status, StopReason, Summary, SuspendedOrigin,
};
pub use seed_list::SeedList;
pub use store_location::StoreLocation;

/// The sections of [`Settings`], and the types of their values. Each value is parsed from its text in TOML.
pub mod settings {
    pub use mannerly_core::settings::{
        ContentSettings, CrawlName, Database, Denied, Field, Header, Http, Limits, LostSession, Nofollow,
        ParameterName, ParseWithVariables, Pattern, Politeness, Proxy, Rate, RenderMode, RenderSettings,
        RobotsSettings, ScopeKind, ScopeSettings, SeedSetting, SettingsError, Size, Span, Use, UserAgent,
        VariableLookup,
    };
}

/// What a site's owner says of a page's use.
pub mod usage {
    pub use mannerly_core::model::usage::{Convention, Permission, Signal, Source, Usage, Use};
}

//! robots.txt tools that use the crawler's own parser, fetcher and politeness limits.
//!
//! | task | API |
//! |---|---|
//! | Fetch and describe an origin's file | [`Inspector::inspect`] |
//! | Check whether an agent may fetch a URL | [`Checker`] |
//! | Lint a file | [`RobotsFile::lint`] |
//! | List the URLs that a new file blocks or unblocks | [`Diff`] |
//! | Find violations in access logs | [`Audit`] |
//!
//! ```no_run
//! use mannerly::robots::{Inspector, Source, Target};
//!
//! # fn main() -> Result<(), mannerly::Error> {
//! let inspector = Inspector::new(mannerly::Crawler::builder("docs-bot/1.0").build()?);
//! let file = inspector.read(Source::parse("example.org")?)?;
//! let policy = file.policy(&"Googlebot".parse()?)?;
//! println!("{}", policy.decide(Target::parse("/shop/cart")?.path()).allowed);
//! # Ok(())
//! # }
//! ```
//!
//! These calls block, so async code runs them with `spawn_blocking`. The module also re-exports `mannerly_robots`.

mod agent;
mod audit;
mod check;
mod diff;
mod file;
mod inspection;
mod inspection_queue;
mod inspector;
mod policy;
mod related_origins;
mod session;
mod target;

pub use mannerly_robots::*;

pub use self::agent::Agent;
pub use self::audit::{AgentKind, AgentStatistics, Audit, AuditReport, UnreadableLine};
pub use self::check::{CheckResult, Checker};
pub use self::diff::{AccessChange, Diff, for_each_crawled_url};
pub use self::file::{RobotsFile, Source};
pub use self::inspection::{Difference, Inspection, RedirectHop};
pub use self::inspector::{Inspections, Inspector};
pub use self::policy::{Decision, OriginBlock, Policy};
pub use self::target::Target;
pub use mannerly_core::model::fetch_error::{FaultKind, FetchError};

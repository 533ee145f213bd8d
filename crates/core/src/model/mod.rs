//! The types that a crawl stores.

pub mod budget;
pub mod content;
pub mod counters;
pub mod directives;
pub mod fetch_error;
pub mod format1;
pub mod login;
pub mod message;
pub mod outcome;
pub mod outlinks;
pub mod page;
pub mod politeness;
pub mod record;
pub mod rendering;
pub mod settings_snapshot;
pub mod state;
pub mod statistics;
pub mod suspension;
pub mod timeline;
pub mod trap;
pub mod usage;

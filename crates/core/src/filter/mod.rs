//! Decides whether a URL may be queued, by every rule except robots.txt.

pub mod opt_out;
pub mod scope;
pub mod traps;
pub mod url_filter;

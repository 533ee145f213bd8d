#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod agent;
mod delay;
mod index;
mod lint;
mod path_patterns;
mod pattern;
mod response;
mod robots;
mod rules;
mod syntax;
mod usage;

pub use agent::{named_agents, product_token};
pub use lint::{Code, Finding, Provenance, Severity, lint};
pub use path_patterns::PathPatterns;
pub use response::{MAX_REDIRECTS, State, lifetime};
pub use robots::{Group, Robots, Verdict};
pub use rules::{Access, Rule};
pub use syntax::MAX_BYTES;
pub use usage::{Preference, UsageKey};

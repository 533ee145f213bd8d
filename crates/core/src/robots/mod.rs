//! robots.txt as the crawler applies it: the fetch with its redirects, the resulting policy, and the gate for requests.

mod fetch;
mod loaded_rules;
mod manager;
mod policy;
pub mod tdmrep;

pub use self::fetch::{ParsedRobotsFile, RobotsFetchStep, interpret_response};
pub use self::manager::{Authorization, AuthorizedRequest, FALLBACK_LIFETIME, RobotsManager};
pub use self::policy::RobotsPolicy;

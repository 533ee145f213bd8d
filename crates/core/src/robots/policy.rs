//! What one origin permits one agent.

use std::time::Duration;

use mannerly_robots::{Robots, State, Verdict};

use crate::PageUrl;
use crate::model::fetch_error::FetchError;
use crate::model::outcome::{BlockReason, Outcome, SkipReason};
use crate::model::state::{RobotsFetch, StoredRobotsFile};
use crate::model::usage::{Signal, Use};
use crate::settings::Denied;

/// The rules of an origin's robots.txt, or one outcome for all of its URLs.
#[derive(Debug, Clone)]
pub struct RobotsPolicy(Result<Robots, Outcome>);

impl From<Robots> for RobotsPolicy {
    fn from(robots: Robots) -> Self {
        Self(Ok(robots))
    }
}

impl RobotsPolicy {
    /// `robots` is the parsed body of `file`. `denied` decides what a 401 or 403 means.
    pub fn from_file(file: &StoredRobotsFile, robots: Robots, denied: Denied) -> Self {
        if denied == Denied::StayOut && State::of(file.status, &file.body) == State::Denied {
            return Self(Err(Outcome::Blocked(BlockReason::RobotsDenied { status: file.status })));
        }
        Self(Ok(robots))
    }

    /// The policy for an `error` that every request to the origin would have. Any other error leaves the rules unknown.
    pub fn from_error(fetch: &RobotsFetch, error: &FetchError) -> Option<Self> {
        let outcome = match error {
            _ if fetch.redirect_count > 0 => return None,
            FetchError::NoSuchHost => Outcome::Failed(error.clone()),
            FetchError::Private(address) => Outcome::Skipped(SkipReason::Private(*address)),
            _ => return None,
        };
        Some(Self(Err(outcome)))
    }

    /// The rules, or the outcome of every URL of the origin.
    pub fn rules(&self) -> Result<&Robots, &Outcome> {
        self.0.as_ref()
    }

    /// Zero if there is none.
    pub fn crawl_delay(&self) -> Duration {
        self.rules().ok().and_then(Robots::crawl_delay).unwrap_or_default()
    }

    /// Matches `path_and_query` as written against the rules, or returns the outcome of every URL of the origin.
    pub fn match_path(&self, path_and_query: &str) -> Result<Verdict<'_>, &Outcome> {
        self.rules().map(|robots| robots.verdict(path_and_query))
    }

    /// Returns the outcome of `url` if it must not be requested for `purpose`.
    pub fn check_url(&self, url: &PageUrl, purpose: Option<Use>) -> Option<Outcome> {
        let verdict = match self.match_path(url.without_route().path_and_query()) {
            Ok(verdict) => verdict,
            Err(outcome) => return Some(outcome.clone()),
        };
        let reason = match verdict.rule().filter(|_| !verdict.allowed()) {
            Some(rule) => BlockReason::RobotsRule { line: rule.line(), rule: rule.to_string() },
            None => BlockReason::find_reservation(purpose?, &self.get_signals(url))?,
        };
        Some(Outcome::Blocked(reason))
    }

    /// The usage signals that apply to `url`.
    pub fn get_signals(&self, url: &PageUrl) -> Vec<Signal> {
        self.rules().map(|robots| Signal::from_robots(robots, &url.without_route())).unwrap_or_default()
    }
}

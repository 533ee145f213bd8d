//! The public view of a [`RobotsPolicy`], which also explains each decision.

use std::fmt;

use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::outcome::Outcome;
use mannerly_core::model::page::format_reason;
use mannerly_core::robots::RobotsPolicy;
use mannerly_robots::{Robots, Rule};

/// What one origin permits one agent. An origin whose robots.txt is unreachable permits nothing.
#[derive(Debug, Clone)]
pub struct Policy(Result<RobotsPolicy, FetchError>);

/// Whether a URL may be fetched, and why.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision<'a> {
    /// Whether the agent may fetch the URL.
    pub allowed: bool,
    /// The matching rule with the highest precedence.
    pub rule: Option<Rule<'a>>,
    /// Set if every URL of the origin is disallowed because robots.txt is denied or unreachable.
    pub origin_block: Option<OriginBlock<'a>>,
}

/// Displays why every URL of an origin is disallowed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OriginBlock<'a>(BlockCause<'a>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum BlockCause<'a> {
    Rejected(&'a Outcome),
    Unreachable(&'a FetchError),
}

impl Policy {
    pub(super) fn new(policy: Result<RobotsPolicy, FetchError>) -> Self {
        Self(policy)
    }

    /// Decides whether `path`, which includes the query, may be fetched.
    pub fn decide(&self, path: &str) -> Decision<'_> {
        match self.apply(|policy| policy.match_path(path)) {
            Ok(verdict) => Decision { allowed: verdict.allowed(), rule: verdict.rule(), origin_block: None },
            Err(block) => Decision { allowed: false, rule: None, origin_block: Some(block) },
        }
    }

    /// The rules, unless every URL of the origin is disallowed.
    pub fn robots(&self) -> Option<&Robots> {
        self.rules().ok()
    }

    pub(super) fn rules(&self) -> Result<&Robots, OriginBlock<'_>> {
        self.apply(RobotsPolicy::rules)
    }

    /// Calls `query` on the policy, and converts both kinds of origin-wide rejection to an [`OriginBlock`].
    fn apply<'a, T>(
        &'a self,
        query: impl FnOnce(&'a RobotsPolicy) -> Result<T, &'a Outcome>,
    ) -> Result<T, OriginBlock<'a>> {
        let policy = self.0.as_ref().map_err(BlockCause::Unreachable);
        policy.and_then(|policy| query(policy).map_err(BlockCause::Rejected)).map_err(OriginBlock)
    }
}

impl Decision<'_> {
    /// Describes the reason for the decision, such as `line 2: Disallow: /private`.
    pub fn reason(&self) -> String {
        match (self.rule, self.origin_block) {
            (Some(rule), _) => format!("line {}: {rule}", rule.line()),
            (None, Some(block)) => block.to_string(),
            (None, None) => "no rule applies".to_owned(),
        }
    }
}

impl fmt::Display for OriginBlock<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            BlockCause::Rejected(outcome) => f.write_str(&format_reason(outcome, None).unwrap_or_default()),
            BlockCause::Unreachable(error) => {
                write!(f, "robots.txt is unreachable ({error}), so its rules are unknown")
            }
        }
    }
}

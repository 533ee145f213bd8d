//! The outcome of a URL.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use crate::model::fetch_error::FetchError;
use crate::model::login::AccountAction;
use crate::model::usage::{Signal, Use};
use serde::{Deserialize, Serialize};

use crate::model::trap::{Trap, TrapEvidence};

/// A URL's outcome, with its evidence. The serde form is the store's format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Pending,
    Fetched,
    Redirected,
    Blocked(BlockReason),
    Failed(FetchError),
    Skipped(SkipReason),
}

/// Why the site's owner forbids a URL.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockReason {
    /// `rule`, such as `Disallow: /private`, is on `line` of robots.txt.
    RobotsRule { line: u32, rule: String },
    /// The request for robots.txt got `status` 401 or 403, which blocks the whole origin.
    RobotsDenied { status: u16 },
    /// `signal` reserves the content against the crawl's `purpose`.
    Reserved { purpose: Use, signal: Signal },
    /// A reason from store format 1 whose text no other variant reproduces.
    Format1 { kind: BlockKind, text: String },
}

/// The class of a [`BlockReason`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockKind {
    RobotsRule,
    RobotsDenied,
    Reserved,
}

impl BlockReason {
    /// Returns the reason to block a URL if any of its `signals` reserves it against `purpose`.
    pub fn find_reservation(purpose: Use, signals: &[Signal]) -> Option<Self> {
        let signal = signals.iter().find(|signal| signal.is_reserved_against(purpose))?;
        Some(Self::Reserved { purpose, signal: signal.clone() })
    }

    pub fn kind(&self) -> BlockKind {
        match self {
            Self::RobotsRule { .. } => BlockKind::RobotsRule,
            Self::RobotsDenied { .. } => BlockKind::RobotsDenied,
            Self::Reserved { .. } => BlockKind::Reserved,
            Self::Format1 { kind, .. } => *kind,
        }
    }
}

impl fmt::Display for BlockReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RobotsRule { line, rule } => write!(f, "robots.txt line {line}: {rule}"),
            Self::RobotsDenied { status } => write!(
                f,
                "robots.txt returned status {status}, so the whole origin is disallowed; \
                 if the site returns that status for every missing file, use --robots-denied allow"
            ),
            Self::Reserved { purpose, signal } => write!(f, "reserved against {} by {signal}", purpose.as_str()),
            Self::Format1 { text, .. } => f.write_str(text),
        }
    }
}

/// Why a URL is not requested.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SkipReason {
    Scope,
    Excluded(String),
    NotIncluded,
    /// It was stored before `--ignore-param` named this parameter of its query.
    IgnoredParameter(String),
    Depth(u32),
    Nofollow,
    Trap(Trap),
    /// The crawl has credentials, and a request might use them to change something.
    Action(AccountAction),
    /// It belongs to a URL pattern that the trap guard has cut.
    TrapPattern(Arc<TrapEvidence>),
    OptOut,
    Private(IpAddr),
    /// Rejected by the library user's link filter.
    Filtered,
}

impl fmt::Display for SkipReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scope => f.write_str("out of scope (--scope widens it)"),
            Self::Excluded(pattern) => write!(f, "matches --exclude {pattern}"),
            Self::NotIncluded => f.write_str("matches no --include"),
            Self::IgnoredParameter(name) => write!(f, "the same page as the URL without --ignore-param {name}"),
            Self::Depth(limit) => write!(f, "deeper than the limit --max-depth {limit}"),
            Self::Nofollow => f.write_str("every link to it is nofollow"),
            Self::Trap(trap) => {
                let (name, seen) = trap.describe();
                write!(f, "trap: {seen} (--allow-trap {name} follows it)")
            }
            Self::Action(action) => write!(f, "{action}; if it is only a page, match it with --allow-action"),
            Self::TrapPattern(evidence) => evidence.fmt(f),
            Self::OptOut => f.write_str("the host is on the opt-out list"),
            Self::Private(address) => write!(f, "{address} is a private address (--allow-private permits it)"),
            Self::Filtered => f.write_str("refused by the link filter"),
        }
    }
}

impl Outcome {
    /// Whether the content is reserved against the crawl's purpose, and so must be withheld.
    pub fn is_reserved(&self) -> bool {
        matches!(self, Self::Blocked(reason) if reason.kind() == BlockKind::Reserved)
    }

    pub fn kind(&self) -> OutcomeKind {
        match self {
            Self::Pending => OutcomeKind::Pending,
            Self::Fetched => OutcomeKind::Fetched,
            Self::Redirected => OutcomeKind::Redirected,
            Self::Blocked(_) => OutcomeKind::Blocked,
            Self::Failed(_) => OutcomeKind::Failed,
            Self::Skipped(_) => OutcomeKind::Skipped,
        }
    }

    pub(crate) fn counter_key(&self) -> &'static str {
        match self {
            Self::Skipped(SkipReason::Scope) => crate::model::counters::OUT_OF_SCOPE,
            Self::Skipped(
                SkipReason::Excluded(_)
                | SkipReason::NotIncluded
                | SkipReason::IgnoredParameter(_)
                | SkipReason::Filtered,
            ) => "skipped.filter",
            Self::Skipped(SkipReason::Depth(_)) => crate::model::counters::TOO_DEEP,
            Self::Skipped(SkipReason::Nofollow) => "skipped.nofollow",
            Self::Skipped(SkipReason::Trap(_) | SkipReason::TrapPattern(_)) => crate::model::counters::TRAPPED,
            Self::Skipped(SkipReason::Action(_)) => "skipped.action",
            Self::Skipped(SkipReason::OptOut) => "skipped.opt-out",
            Self::Skipped(SkipReason::Private(_)) => "skipped.private",
            other => other.kind().as_str(),
        }
    }
}

/// The `outcome` field of the pages list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
pub enum OutcomeKind {
    /// The response was 2xx or 304
    Fetched,
    /// The response was a redirect
    Redirected,
    /// robots.txt forbids it
    Blocked,
    /// The response was 4xx or 5xx, or there was none
    Failed,
    /// The scope, a limit, a trap or nofollow excluded it
    Skipped,
    /// It is queued for a later run
    Pending,
}

impl OutcomeKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fetched => "fetched",
            Self::Redirected => "redirected",
            Self::Blocked => "blocked",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Pending => "pending",
        }
    }
}

impl fmt::Display for OutcomeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How a page compares with the previous pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    New,
    /// Its text or links differ.
    Changed,
    Unchanged,
    /// The response was 404 or 410.
    Gone,
}

impl Change {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Gone => "gone",
        }
    }
}

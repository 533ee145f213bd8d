//! The settings of the last run that queries on a stored crawl need. None is a secret.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::PageUrl;
use crate::model::politeness::PolitenessLimits;
use crate::model::trap::Trap;
use crate::url::ParameterName;

const MAX_STORED_SEEDS: usize = 100;

/// The serde form is the store's format: add fields with defaults, and never rename one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SettingsSnapshot {
    /// The first `MAX_STORED_SEEDS` seeds.
    pub seeds: Vec<PageUrl>,
    pub has_more_seeds: bool,
    pub denied: Denied,
    /// The absolute path of the opt-out list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opt_out_file: Option<String>,
    /// The minimum interval between requests over all hosts, from `--max-rate`.
    #[serde(rename = "overall_gap")]
    pub min_global_interval: Duration,
    delay: Duration,
    per_host: usize,
    concurrency: usize,
    pub(crate) scope: ScopeKind,
    pub(crate) include: Vec<String>,
    pub(crate) exclude: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_params: Vec<ParameterName>,
    pub(crate) allow_traps: Vec<Trap>,
}

impl SettingsSnapshot {
    /// Creates a snapshot whose other settings have their defaults. `limits` are those in effect, which may be lower
    /// than the configured ones.
    pub(crate) fn new(limits: PolitenessLimits, mut seeds: impl Iterator<Item = PageUrl>) -> Self {
        Self {
            seeds: seeds.by_ref().take(MAX_STORED_SEEDS).collect(),
            has_more_seeds: seeds.next().is_some(),
            delay: limits.delay,
            per_host: limits.per_host,
            concurrency: limits.concurrency,
            ..Self::default()
        }
    }

    pub fn limits(&self) -> PolitenessLimits {
        PolitenessLimits { delay: self.delay, per_host: self.per_host.max(1), concurrency: self.concurrency.max(1) }
    }
}

/// How to treat a 401 or 403 response for robots.txt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Denied {
    /// Fetch nothing from that origin
    #[default]
    StayOut,
    /// Treat it as a missing file
    Allow,
}

/// How to treat a link that has `rel="nofollow"`, or whose page has that directive.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Nofollow {
    /// Do not follow it
    #[default]
    Obey,
    /// Follow it like any other link. robots.txt still applies
    Ignore,
}

/// The extent of the crawl's scope.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum ScopeKind {
    /// A seed's host, with and without www.
    #[default]
    Host,
    /// A seed up to its last slash
    Prefix,
    /// A seed's registrable domain, with all its subdomains
    Domain,
    /// Any host
    Any,
}

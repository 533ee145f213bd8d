//! The stored state of the crawl, of each host and of each robots.txt.
//!
//! The serde forms are the store's format: add fields with defaults, and never rename one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::budget::Budget;
use crate::model::content::{ContentOptions, ExtraColumns};
use crate::model::counters::{self, Counters};
use crate::model::politeness::PolitenessState;
use crate::model::settings_snapshot::SettingsSnapshot;
use crate::model::statistics::HostStatistics;
use crate::model::suspension::Suspension;
use crate::model::trap::{Format1TrapCounters, TrapState};
use crate::{PageUrl, Timestamp, get_host_key, is_default};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CrawlState {
    /// Zero-based. Each refresh is a new pass.
    pub pass: u32,
    #[serde(rename = "pass_began")]
    pub pass_started_at: Timestamp,
    #[serde(rename = "setup")]
    pub settings_snapshot: Arc<SettingsSnapshot>,
    /// One-based.
    pub run: u32,
    pub stage: Stage,
    /// When a run last detected that the previous one had crashed. Any host may have received a request just before.
    #[serde(rename = "crash_noticed")]
    pub crash_detected_at: Timestamp,
    pub budget: Budget,
    pub user_agent: String,
    /// How many times the user agent's product token has changed.
    #[serde(rename = "agent_changes", skip_serializing_if = "is_default")]
    pub agent_change_count: u32,
    /// `false` for a crawl that began in format 1, whose URLs keep their tracking parameters.
    pub has_only_current_urls: bool,
    /// The pass and the filter fingerprint under which all records were last filtered.
    #[serde(rename = "reviewed")]
    pub last_filter_fingerprint: Option<(u32, u64)>,
    /// A hash of the seeds, and whether all those that resolved have private addresses.
    pub private_seeds: Option<(u64, bool)>,
    /// A copy into this store is in progress, or was interrupted.
    #[serde(skip_serializing_if = "is_default")]
    pub is_partial_copy: bool,
    /// The options of the last run.
    #[serde(rename = "recipe", skip_serializing_if = "is_default")]
    pub content_options: ContentOptions,
    #[serde(skip_serializing_if = "is_default")]
    pub columns: ExtraColumns,
    /// The values of the content settings that a run gets if it omits them, by flag. Format 1 has none.
    #[serde(skip_serializing_if = "is_default")]
    pub remembered: BTreeMap<String, Vec<String>>,
    /// Completed pages that the result stream's consumer has not acknowledged.
    #[serde(rename = "unread", skip_serializing_if = "is_default")]
    pub unacknowledged_urls: Vec<PageUrl>,
}

impl CrawlState {
    /// Whether the stored fields were extracted under store format 1, which did not keep their selectors.
    pub fn has_fields_without_selectors(&self) -> bool {
        !self.columns.fields.is_empty() && !self.remembered.contains_key("--extract")
    }

    /// Returns how many more pages `--max-pages` allows in this pass, or `u64::MAX` without that limit.
    pub fn get_remaining_pages(&self, counters: &Counters) -> u64 {
        self.budget.pages.map_or(u64::MAX, |limit| limit.saturating_sub(counters.get(counters::PASS_PAGES)))
    }

    /// Returns how many more pages `--max-pages-per-host` allows `host` in this pass, or `u64::MAX` without that limit.
    pub fn get_remaining_host_pages(&self, host: &HostState) -> u64 {
        self.budget.pages_per_host.map_or(u64::MAX, |limit| limit.saturating_sub(host.get_page_count(self.pass)))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    #[serde(rename = "not_begun")]
    NotStarted,
    /// A process is running, or has crashed.
    Running,
    /// A signal or `--max-time` stopped the run before the pass was complete.
    Stopped,
    Finished,
}

/// The state of all origins with one [`PageUrl::host_key`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HostState {
    pub origins: Vec<OriginState>,
    #[serde(rename = "account", skip_serializing_if = "is_default")]
    pub statistics: HostStatistics,
    #[serde(rename = "pace", skip_serializing_if = "is_default")]
    pub politeness_state: PolitenessState,
    /// A pass, and the number of pages that count against the host's budget in it.
    #[serde(skip_serializing_if = "is_default")]
    pub pages: (u32, u64),
    #[serde(rename = "trouble", skip_serializing_if = "is_default")]
    pub suspension: Option<Suspension>,
    #[serde(rename = "wear", skip_serializing_if = "is_default")]
    pub format1_trap_counters: Format1TrapCounters,
    #[serde(rename = "traps", skip_serializing_if = "is_default")]
    pub trap_state: TrapState,
    /// In a shared crawl: pending requests to this host for other hosts' redirected robots.txt.
    #[serde(rename = "errands", skip_serializing_if = "is_default")]
    pub robots_fetches: Vec<RobotsFetch>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OriginState {
    pub origin: Arc<str>,
    pub queued: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub crawl_delay: Duration,
    /// In a shared crawl: a run, and the time until which its workers may use the stored robots.txt.
    #[serde(rename = "robots_until", skip_serializing_if = "is_default")]
    pub robots_expiry: Option<(u32, Timestamp)>,
    /// A run, and the time until which it may use the stored tdmrep.json.
    #[serde(skip_serializing_if = "is_default")]
    pub tdmrep_expiry: Option<(u32, Timestamp)>,
    /// The run in which it is waiting for another worker to complete its robots.txt fetch.
    #[serde(rename = "awaits_errand_in", skip_serializing_if = "is_default")]
    pub robots_delegated_in_run: Option<u32>,
    #[serde(rename = "trouble", skip_serializing_if = "is_default")]
    pub suspension: Option<Suspension>,
}

/// A request for `url`, which `robots_url` reached after `redirect_count` redirects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RobotsFetch {
    pub url: PageUrl,
    #[serde(rename = "file")]
    pub robots_url: PageUrl,
    #[serde(rename = "hops")]
    pub redirect_count: u8,
}

impl HostState {
    pub fn get_page_count(&self, pass: u32) -> u64 {
        if self.pages.0 == pass { self.pages.1 } else { 0 }
    }

    pub fn origin(&self, origin: &str) -> Option<&OriginState> {
        self.origins.iter().find(|known| *known.origin == *origin)
    }

    /// The distinct host names of its origins, shortest first.
    pub fn list_host_names(&self) -> Vec<String> {
        let get_name = |origin: &OriginState| PageUrl::from_normalised(&origin.origin).host().to_owned();
        let mut names: Vec<_> = self.origins.iter().map(get_name).collect();
        names.sort_by_key(String::len);
        names.dedup();
        names
    }

    /// The name to show for the host with `key`. It starts with `www.` only if the names of all its origins do.
    pub fn get_display_name(&self, key: &str) -> String {
        self.list_host_names().into_iter().find(|name| get_host_key(name) == key).unwrap_or_else(|| key.to_owned())
    }

    /// Returns the suspension of the host or of `origin` in `run`.
    pub fn find_suspension(&self, origin: &str, run: u32) -> Option<&Suspension> {
        let of_origin = self.origin(origin).and_then(|origin| origin.suspension.as_ref());
        self.suspension.iter().chain(of_origin).find(|suspension| suspension.run == run)
    }

    pub fn queued(&self) -> u64 {
        self.origins.iter().map(|origin| origin.queued).sum()
    }
}

/// An origin's last definitive robots.txt response: a file, or a status that means missing or denied.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredRobotsFile {
    pub status: u16,
    pub fetched_at: Timestamp,
    pub body: Vec<u8>,
}

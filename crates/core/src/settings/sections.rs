//! Every setting, defined once: its TOML key, its flag, its help and its default.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::content::{self, ContentSettings, Field};
use super::remembered_value::DisabledSettings;
use super::render::RenderSettings;
use super::values::{self, CrawlName, Database, Header, Pattern, Proxy, Rate, SeedSetting, Size, Span, UserAgent};
use crate::model::budget::Budget;
use crate::model::settings_snapshot::{Denied, Nofollow, ScopeKind, SettingsSnapshot};
use crate::model::trap::Trap;
use crate::url::ParameterName;

/// What to crawl, and how. The defaults are polite.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Settings {
    /// The URLs to start from. A host name without a scheme implies https
    #[cfg_attr(feature = "clap", arg(value_name = "URL"))]
    pub seeds: Vec<SeedSetting>,
    /// Read more seeds from a list, a CSV file or an export (`-` is stdin)
    #[cfg_attr(feature = "clap", arg(long = "seeds", value_name = "FILE"))]
    pub seed_file: Option<PathBuf>,
    /// The directory that stores the crawl [default: named after the first seed]
    #[cfg_attr(feature = "clap", arg(long))]
    pub dir: Option<PathBuf>,
    /// Store the crawl in PostgreSQL, where several machines can share it. The password is read from PGPASSWORD
    #[cfg_attr(feature = "clap", arg(long, value_name = "postgres://…"))]
    pub store: Option<Database>,
    /// The crawl's name within --store [default: after the first seed]
    #[cfg_attr(feature = "clap", arg(long))]
    pub name: Option<CrawlName>,
    /// Write the pages list here, as .jsonl, .csv, .parquet, .txt or .xml [default: stream it to stdout]
    #[cfg_attr(feature = "clap", arg(short, long, value_name = "FILE"))]
    pub output: Option<PathBuf>,
    /// The User-Agent header. Its product token selects the robots.txt group [default: mannerly/VERSION]
    #[cfg_attr(feature = "clap", arg(long, value_name = "AGENT"))]
    pub user_agent: UserAgent,
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Politeness"))]
    pub politeness: Politeness,
    #[cfg_attr(feature = "clap", command(flatten))]
    pub robots: RobotsSettings,
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Scope"))]
    pub scope: ScopeSettings,
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Limits"))]
    pub limits: Limits,
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "HTTP"))]
    pub http: Http,
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Content"))]
    pub content: ContentSettings,
    /// Extract a field from each page: 'price=.price', 'image=img.main@src', or 'tags[]=.tag' for every match
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME=SELECTOR", help_heading = "Content"))]
    #[serde(deserialize_with = "content::deserialize_fields")]
    #[cfg_attr(feature = "schema", schemars(with = "std::collections::BTreeMap<String, String>"))]
    pub extract: Vec<Field>,
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Rendering"))]
    pub render: RenderSettings,
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Remembered content settings"))]
    #[serde(skip)]
    pub(super) disabled: DisabledSettings,
}

/// Limits on the load on servers.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Politeness {
    /// The minimum interval between requests to one host [default: 1s]
    #[cfg_attr(feature = "clap", arg(long, value_name = "TIME"))]
    pub delay: Span,
    /// Connections to one host [default: 1]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", value_parser = values::parse_nonzero::<NonZeroU32>))]
    pub per_host: NonZeroU32,
    /// Concurrent requests over all hosts; fewer if the open file limit is low [default: 512]
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", value_parser = values::parse_nonzero::<NonZeroU32>))]
    pub concurrency: NonZeroU32,
    /// The maximum number of requests per second over all hosts
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub max_rate: Option<Rate>,
    /// A list of hosts whose owners opted out. It is reloaded whenever it changes
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub opt_out: Option<PathBuf>,
}

impl Default for Politeness {
    fn default() -> Self {
        Self {
            delay: Span(Duration::from_secs(1)),
            per_host: NonZeroU32::MIN,
            concurrency: NonZeroU32::MIN.saturating_add(511),
            max_rate: None,
            opt_out: None,
        }
    }
}

/// How robots.txt is interpreted.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RobotsSettings {
    /// What to do when the response for robots.txt is 401 or 403 [default: stay-out]
    #[cfg_attr(feature = "clap", arg(long = "robots-denied", value_name = "CHOICE", ignore_case = true))]
    pub denied: Denied,
}

/// Which URLs belong to the crawl.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ScopeSettings {
    /// Which links are followed [default: host]
    #[cfg_attr(feature = "clap", arg(long = "scope", value_name = "KIND", ignore_case = true))]
    pub kind: ScopeKind,
    /// Follow only URLs that match one of these regular expressions
    #[cfg_attr(feature = "clap", arg(long, value_name = "REGEX"))]
    pub include: Vec<Pattern>,
    /// Skip URLs that match this regular expression
    #[cfg_attr(feature = "clap", arg(long, value_name = "REGEX"))]
    pub exclude: Vec<Pattern>,
    /// Treat URLs that differ only in this query parameter as one. A final * matches any suffix
    #[cfg_attr(feature = "clap", arg(long = "ignore-param", value_name = "NAME", value_delimiter = ','))]
    pub ignore_params: Vec<ParameterName>,
    /// What to do with nofollow links. Ignore the mark only on a site that is yours [default: obey]
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHOICE", ignore_case = true))]
    pub nofollow: Nofollow,
    /// Also read each site's sitemaps and feeds
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Set, num_args = 0, default_missing_value = "true"))]
    pub sitemaps: bool,
    /// Also fetch each page's images, styles and scripts, on any host
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Set, num_args = 0, default_missing_value = "true"))]
    pub assets: bool,
    /// Check the status of links that leave the scope, without following their links
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Set, num_args = 0, default_missing_value = "true"))]
    pub check_external: bool,
    /// Connect to loopback, link-local and private addresses too
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Set, num_args = 0, default_missing_value = "true"))]
    pub allow_private: bool,
    /// Disable the detection of a kind of crawler trap
    #[cfg_attr(
        feature = "clap",
        arg(long = "allow-trap", value_name = "GUARD", value_delimiter = ',', ignore_case = true)
    )]
    pub allow_traps: Vec<Trap>,
}

impl From<&SettingsSnapshot> for ScopeSettings {
    /// Restores the part of the scope that the snapshot holds.
    fn from(snapshot: &SettingsSnapshot) -> Self {
        let parse_patterns = |texts: &[String]| texts.iter().filter_map(|text| text.parse().ok()).collect();
        Self {
            kind: snapshot.scope,
            include: parse_patterns(&snapshot.include),
            exclude: parse_patterns(&snapshot.exclude),
            ignore_params: snapshot.ignore_params.clone(),
            allow_traps: snapshot.allow_traps.clone(),
            ..Self::default()
        }
    }
}

/// When to stop.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Stop after this many pages. A failed page counts; a redirect or robots.txt does not
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", value_parser = values::parse_nonzero::<NonZeroU64>))]
    pub max_pages: Option<NonZeroU64>,
    /// The same, for each host (with and without www. together)
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", value_parser = values::parse_nonzero::<NonZeroU64>))]
    pub max_pages_per_host: Option<NonZeroU64>,
    /// Follow links to at most this depth from a seed
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub max_depth: Option<u32>,
    /// Stop after this duration. The same command resumes the crawl
    #[cfg_attr(feature = "clap", arg(long, value_name = "TIME", value_parser = Span::parse_positive))]
    #[serde(deserialize_with = "values::deserialize_some_positive_span")]
    pub max_time: Option<Span>,
    /// The timeout for one request, including its body [default: 30s]
    #[cfg_attr(feature = "clap", arg(long, value_name = "TIME", value_parser = Span::parse_positive))]
    #[serde(deserialize_with = "values::deserialize_positive_span")]
    pub timeout: Span,
    /// The maximum size of a body, after decompression [default: 16MiB]
    #[cfg_attr(feature = "clap", arg(long, value_name = "SIZE"))]
    pub max_body: Size,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_pages: None,
            max_pages_per_host: None,
            max_depth: None,
            max_time: None,
            timeout: Span(Duration::from_secs(30)),
            max_body: Size(16 << 20),
        }
    }
}

impl Limits {
    #[doc(hidden)]
    pub fn budget(&self) -> Budget {
        Budget {
            pages: self.max_pages.map(NonZeroU64::get),
            pages_per_host: self.max_pages_per_host.map(NonZeroU64::get),
            depth: self.max_depth,
        }
    }
}

/// Settings of the HTTP requests.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Http {
    /// Send 'Name: value' to the seeds' origins. ${NAME} is read from the environment
    #[cfg_attr(feature = "clap", arg(long = "header", value_name = "HEADER"))]
    pub headers: Vec<Header>,
    /// Send the seeds' cookies from this Netscape cookie file, as curl, wget and browser extensions write it
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub cookies: Option<PathBuf>,
    /// With credentials, request URLs that match this regular expression even if they look like a logout or a command
    #[cfg_attr(feature = "clap", arg(long = "allow-action", value_name = "REGEX"))]
    pub allow_actions: Vec<Pattern>,
    /// What to do when a site seems to have stopped accepting the credentials [default: stop]
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHOICE", ignore_case = true))]
    pub lost_session: LostSession,
    /// Send every request through this proxy [default: the usual proxy variables, but never for loopback]
    #[cfg_attr(feature = "clap", arg(long, value_name = "URL"))]
    pub proxy: Option<Proxy>,
}

/// How to treat signs that a login session has ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum LostSession {
    /// Stop crawling that origin, and keep its stored pages
    #[default]
    Stop,
    /// Store every response as it is
    Ignore,
}

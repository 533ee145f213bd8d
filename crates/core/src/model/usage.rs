//! Content usage signals: the uses that a page's owner permits or reserves.

use std::fmt;
use std::str::FromStr;

use mannerly_robots::{Preference, Robots, UsageKey};
use serde::de::value::{Error as ValueError, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::directives::Directives;
use crate::PageUrl;

/// Bounds the size that a site can add to each record.
const MAX_SIGNALS: usize = 16;
const MAX_VALUE_CHARS: usize = 1024;

/// The purpose for which content is crawled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Use {
    /// A search index that links to the pages
    Search,
    /// Input to a model at inference time
    AiInput,
    /// Training a model
    AiTrain,
}

impl Use {
    /// Its label in `Content-Signal`, and in `Content-Usage`.
    fn labels(self) -> (&'static str, &'static str) {
        match self {
            Self::Search => ("search", "search"),
            Self::AiInput => ("ai-input", "ai-use"),
            Self::AiTrain => ("ai-train", "train-ai"),
        }
    }

    /// Its value for `--purpose`.
    pub(crate) fn as_str(self) -> &'static str {
        self.labels().0
    }
}

impl FromStr for Use {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        Self::deserialize(StrDeserializer::new(text))
    }
}

/// An owner's preference on one use. If two conflict, the greater applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    Allowed,
    Reserved,
}

/// Where a signal was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    #[serde(rename = "robots.txt")]
    RobotsTxt,
    Header,
    Meta,
    #[serde(rename = "tdmrep.json")]
    TdmRepFile,
}

/// The convention that a signal follows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Convention {
    ContentSignal,
    ContentUsage,
    TdmReservation,
    /// `noai` or `noindex`, in `X-Robots-Tag` or `<meta name=robots>`.
    Robots,
}

impl Convention {
    /// The conventions that have an HTTP header of the same name.
    pub const HEADERS: [Self; 3] = [Self::ContentSignal, Self::ContentUsage, Self::TdmReservation];

    pub fn name(self) -> &'static str {
        match self {
            Self::ContentSignal => "content-signal",
            Self::ContentUsage => "content-usage",
            Self::TdmReservation => "tdm-reservation",
            Self::Robots => "robots",
        }
    }
}

/// One signal as the site declared it. The serde form is the store's format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    pub source: Source,
    pub name: Convention,
    pub value: String,
}

impl Signal {
    pub fn new(source: Source, name: Convention, value: &str) -> Self {
        let value = value.trim().chars().filter(|character| !character.is_control()).take(MAX_VALUE_CHARS).collect();
        Self { source, name, value }
    }

    /// Returns the signals in `robots` that apply to `url`.
    #[doc(hidden)]
    pub fn from_robots(robots: &Robots, url: &PageUrl) -> Vec<Self> {
        let signal = |preference: &Preference| {
            let name = match preference.key {
                UsageKey::ContentSignal => Convention::ContentSignal,
                UsageKey::ContentUsage => Convention::ContentUsage,
            };
            Self::new(Source::RobotsTxt, name, &preference.value)
        };
        robots.preferences(url.path_and_query()).into_iter().take(MAX_SIGNALS).map(signal).collect()
    }

    /// Returns the signals for those `directives` that restrict use.
    #[doc(hidden)]
    pub fn from_directives(source: Source, directives: Directives) -> impl Iterator<Item = Self> {
        let words = [("noindex", directives.noindex), ("noai", directives.noai)];
        words
            .into_iter()
            .filter(|(_, is_set)| *is_set)
            .map(move |(word, _)| Self::new(source, Convention::Robots, word))
    }

    pub(crate) fn is_reserved_against(&self, purpose: Use) -> bool {
        self.permission(purpose) == Some(Permission::Reserved)
    }

    fn permission(&self, purpose: Use) -> Option<Permission> {
        match (self.name, self.value.as_str(), purpose) {
            (Convention::ContentSignal, list, _) => find_permission(list, purpose.labels().0),
            (Convention::ContentUsage, list, _) => find_permission(list, purpose.labels().1),
            (Convention::Robots, "noindex", Use::Search) => Some(Permission::Reserved),
            (_, _, Use::Search) => None,
            (Convention::Robots, "noai", _) | (Convention::TdmReservation, "1", _) => Some(Permission::Reserved),
            (Convention::TdmReservation, "0", _) => Some(Permission::Allowed),
            _ => None,
        }
    }
}

/// Finds `label` in a list such as `label=no, other=y;parameter`. The last member with that label applies.
fn find_permission(list: &str, label: &str) -> Option<Permission> {
    let mut members = list.rsplit(',').map(|member| {
        let member = member.split(';').next().unwrap_or_default();
        member.split_once('=').unwrap_or((member, ""))
    });
    let (_, value) = members.find(|(key, _)| key.trim().eq_ignore_ascii_case(label))?;
    match value.trim().to_ascii_lowercase().as_str() {
        "y" | "yes" => Some(Permission::Allowed),
        "n" | "no" => Some(Permission::Reserved),
        _ => None,
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = match self.source {
            Source::RobotsTxt => "robots.txt",
            Source::Header => "a header",
            Source::Meta => "a meta tag",
            Source::TdmRepFile => "tdmrep.json",
        };
        write!(f, "{source}: {}: {}", self.name.name(), self.value)
    }
}

/// The `usage` field: the owner's preference on each use, and the signals that declare it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Usage {
    pub search: Option<Permission>,
    pub ai_input: Option<Permission>,
    pub ai_train: Option<Permission>,
    pub signals: Vec<Signal>,
}

impl Usage {
    /// Returns `None` if `signals` is empty.
    pub fn from_signals(signals: Vec<Signal>) -> Option<Self> {
        let get_permission = |purpose| signals.iter().filter_map(|signal| signal.permission(purpose)).max();
        let [search, ai_input, ai_train] = [Use::Search, Use::AiInput, Use::AiTrain].map(get_permission);
        (!signals.is_empty()).then_some(Self { search, ai_input, ai_train, signals })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `expected` has a character each for search, ai-input and ai-train: `y`, `n`, or `-` for no preference.
    #[track_caller]
    fn assert_permissions(robots: &str, path: &str, expected: &str) {
        let url = PageUrl::parse(&format!("http://a.example{path}")).unwrap();
        let usage = Usage::from_signals(Signal::from_robots(&Robots::parse(robots.as_bytes(), "bot"), &url));
        let permissions = usage.map_or([None; 3], |usage| [usage.search, usage.ai_input, usage.ai_train]);
        let symbols = permissions
            .map(|get_permission| get_permission.map_or("-", |it| if it == Permission::Allowed { "y" } else { "n" }));
        assert_eq!(symbols.concat(), expected, "{path} under {robots:?}");
    }

    #[test]
    fn each_vocabulary_has_its_own_labels() {
        assert_permissions("User-agent: *\nContent-Signal: search=yes, ai-train=no", "/", "y-n");
        assert_permissions("User-agent: *\ncontent-signal : AI-Input = No # why", "/", "-n-");
        assert_permissions("User-agent: *\nContent-Usage: train-ai=y;x=1, ai-use=n, other=n", "/", "-ny");
        assert_permissions("User-agent: *\nContent-Usage: ai-train=n, search, ai-use=\"n\"", "/", "---");
        assert_permissions("User-agent: *\nContent-Usage: search=n, search=y", "/", "y--");
    }

    #[test]
    fn longest_path_applies_and_a_reservation_overrides_a_permission() {
        let robots =
            "User-agent: *\nContent-Usage: /open/ train-ai=y\nContent-Usage: train-ai=n\nContent-Usage: /*.txt$";
        assert_permissions(robots, "/open/a", "--y");
        assert_permissions(robots, "/other", "--n");
        assert_permissions(robots, "/open/a.txt", "---");
        assert_permissions("User-agent: *\nContent-Usage: /a search=y\nContent-Usage: /a search=n", "/a", "n--");
        assert_permissions("User-agent: *\nContent-Usage: /a search=y\nContent-Signal: search=no", "/a", "n--");
    }

    #[test]
    fn line_applies_to_the_user_agents_of_its_group() {
        assert_permissions("User-agent: other\nContent-Signal: search=no\nUser-agent: *\nAllow: /", "/", "---");
        assert_permissions(
            "User-agent: *\nContent-Signal: search=no\nUser-agent: bot\nContent-Signal: search=yes",
            "/",
            "y--",
        );
        assert_permissions("Content-Signal: ai-train=no\nUser-agent: bot\nAllow: /", "/", "--n");
    }
}

//! The kinds of crawler trap, and the stored evidence about each host's URL patterns.
//!
//! The serde forms are the store's format: add fields with defaults, and never rename one.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{PageUrl, is_default};

pub const MAX_REDIRECTS: u16 = 10;

/// A kind of crawler trap: a site structure with unboundedly many URLs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Trap {
    /// More than 10 consecutive redirects
    Redirects,
    /// The same path segment more than 3 times
    Segments,
    /// URLs over 8 KiB
    Length,
    /// Calendars and other pages that only repeat earlier text
    Repeats,
    /// Faceted search, and query parameters that do not change the page
    Filters,
}

impl Trap {
    /// Returns its value for `--allow-trap`, and the evidence. That of the last two occurs only in crawls of format 1.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Redirects => ("redirects", "more than 10 redirects in a row"),
            Self::Segments => ("segments", "a path segment comes more than 3 times"),
            Self::Length => ("length", "the URL is over 8 KiB"),
            Self::Repeats => ("repeats", "1,000 pages of this shape repeated earlier text, as a calendar does"),
            Self::Filters => ("filters", "1,000 URLs in a row only recombined known query values, as filters do"),
        }
    }
}

/// What the URLs of a pattern have in common.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PatternKind {
    /// The host.
    #[default]
    Site,
    /// The first path segment, with digits masked.
    Section,
    /// The path, with digits masked.
    Path,
    /// A template in which the referrer is named, as in the URL of its edit form.
    View,
    /// A query with one variable value, which names the page that it redirects to.
    Redirect,
    /// A path that ends in a number and lists the pages below it, as a blog's archive of one day does.
    Archive,
    /// A query parameter, with one value or with any.
    Parameter,
    /// Several filters of one section.
    Combination,
    /// A relative link of a page that links to the same relative path by which it was reached.
    Nesting,
    /// A link from one host of a domain to another.
    Subdomains,
}

/// A set of URLs of one host. `text` is for display, and identifies it among those of its `kind`.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UrlPattern {
    pub kind: PatternKind,
    pub text: String,
}

/// Why the URLs of a pattern are skipped.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrapEvidence {
    /// The value of `--allow-trap` that accepts the URL.
    pub trap: Trap,
    pub pattern: UrlPattern,
    /// The number of consecutive unproductive pages when the pattern was cut.
    pub page_count: u32,
    /// One of those pages.
    pub example: PageUrl,
}

impl TrapEvidence {
    /// Describes what the pattern's pages yielded.
    pub fn describe_pages(&self) -> String {
        let finding = match self.pattern.kind {
            PatternKind::Site | PatternKind::Section | PatternKind::Path => "had no new indexable text",
            PatternKind::View => "were noindex or duplicate views of the page that links to them",
            PatternKind::Redirect => "only redirected to a known page",
            PatternKind::Archive => "only listed known pages",
            PatternKind::Parameter => "were the same without this parameter",
            PatternKind::Combination => "only combined known filters",
            PatternKind::Nesting => "repeated earlier text and relative links one directory deeper",
            PatternKind::Subdomains => "only repeated the text of another subdomain",
        };
        format!("{} pages in a row {finding}", self.page_count)
    }
}

impl fmt::Display for TrapEvidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { trap, pattern, example, .. } = self;
        let (pages, name) = (self.describe_pages(), trap.describe().0);
        write!(f, "trap: pattern {}: {pages}, such as {example} (--allow-trap {name} follows it)", pattern.text)
    }
}

/// The evidence about one pattern.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct PatternState {
    pub pattern: UrlPattern,
    /// The number of consecutive unproductive pages.
    #[serde(skip_serializing_if = "is_default")]
    pub page_count: u32,
    /// Those pages, each weighted by the strength of its evidence.
    #[serde(skip_serializing_if = "is_default")]
    pub score: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub productive_count: u32,
    /// [`TrapState::update_count`] at its last update.
    pub updated_at: u64,
    /// It has been suspect at some time.
    #[serde(skip_serializing_if = "is_default")]
    pub was_suspect: bool,
    /// While the pattern is suspect and not cut: its last unproductive page.
    #[serde(skip_serializing_if = "is_default")]
    pub last_page: Option<PageUrl>,
    /// While the pattern is cut: one of its unproductive pages.
    #[serde(skip_serializing_if = "is_default")]
    pub cut_example: Option<PageUrl>,
    /// The number of URLs that were skipped or sampled since it was cut.
    #[serde(skip_serializing_if = "is_default")]
    pub match_count: u64,
}

/// The trap guard's state for one host. Its size is bounded.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrapState {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) patterns: Vec<PatternState>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) update_count: u64,
    /// The fingerprints that recur on the pages of suspect patterns, so that another process recognizes them.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) fingerprints: BTreeSet<u32>,
    /// The number of pages without `noindex`, up to the few that show that the site uses it selectively.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) indexable_count: u8,
    /// The number of records that are skipped on each piece of evidence.
    #[serde(skip_serializing_if = "is_default")]
    pub skipped_counts: Vec<(Arc<TrapEvidence>, u64)>,
    /// A pattern was reopened, and the host's skipped records have not yet been filtered again.
    #[serde(skip_serializing_if = "is_default")]
    pub needs_refilter: bool,
}

/// The counts of store format 1, by a hash of origin and path. Each is converted when a URL with that hash is filtered.
pub type Format1TrapCounters = BTreeMap<u64, Format1TrapCounts>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Format1TrapCounts {
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) repeats: u32,
    #[serde(rename = "recombined_in_a_row", skip_serializing_if = "is_default")]
    pub(crate) consecutive_recombinations: u32,
}

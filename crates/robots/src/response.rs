//! Classifies the HTTP response to a request for robots.txt.

use std::{fmt, time::Duration};

use crate::syntax::{Key, Source};

/// The number of redirects to follow before the file is [`State::Unreachable`].
pub const MAX_REDIRECTS: u8 = 10;

const MIN_LIFETIME: Duration = Duration::from_secs(60);
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// Returns the cache lifetime: 24 hours, or `max_age` if that is less, but at least a minute.
pub fn lifetime(max_age: Option<Duration>) -> Duration {
    max_age.unwrap_or(MAX_LIFETIME).clamp(MIN_LIFETIME, MAX_LIFETIME)
}

/// The state of an origin's `/robots.txt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// A file with at least one line that is neither blank nor a comment. Parse it.
    Rules,
    /// A file with only blank lines and comments. Everything is allowed.
    Empty,
    /// An HTML page, usually the site's fallback for unknown paths. Parse it anyway: some contain rules.
    Html,
    /// 404, 410 or another 4xx, or an object store's `AccessDenied`. Everything is allowed.
    Missing,
    /// 401 or 403. Everything is disallowed, unless the operator overrides this.
    Denied,
    /// 407, 408, 421, 425, 429, 5xx or an incomplete response, none of which says whether the file exists. Use the
    /// cached copy; without one, disallow everything and retry later.
    Unreachable,
}

impl State {
    /// Classifies a complete, final response. A redirect that was not followed is [`State::Unreachable`].
    pub fn of(status: u16, body: &[u8]) -> Self {
        match status {
            200..=299 => Self::from_source(&Source::new(body)),
            403 if is_object_store_denial(body) => Self::Missing,
            401 | 403 => Self::Denied,
            407 | 408 | 421 | 425 | 429 => Self::Unreachable,
            400..=499 => Self::Missing,
            _ => Self::Unreachable,
        }
    }

    pub(crate) fn from_source(source: &Source<'_>) -> Self {
        let Some(first_line) = source.lines().next() else { return Self::Empty };
        let starts_html_document = first_line.starts_with("<!doctype") || first_line.starts_with("<html");
        // Other markup above a group is a stray comment or a server warning, not an HTML page.
        let has_group = || source.directives().any(|directive| directive.key == Key::UserAgent);
        if starts_html_document || (first_line.starts_with("<") && !has_group()) { Self::Html } else { Self::Rules }
    }

    /// The name in lower case, such as `missing`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rules => "rules",
            Self::Empty => "empty",
            Self::Html => "html",
            Self::Missing => "missing",
            Self::Denied => "denied",
            Self::Unreachable => "unreachable",
        }
    }
}

/// Whether `body` is the XML error with which S3 and compatible stores answer for any missing key of a bucket that may
/// not be listed.
fn is_object_store_denial(body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let root =
        text.strip_prefix("<?xml").and_then(|rest| rest.split_once("?>")).map_or(text, |(_, rest)| rest.trim_start());
    (root.starts_with("<Error>") || root.starts_with("<Error ")) && root.contains("<Code>AccessDenied</Code>")
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

//! Lint findings, their codes and severities.

use std::fmt;

/// The severity of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// Informational; the file may be correct.
    Note,
    /// Probably unintended, or interpreted differently by different crawlers.
    Warning,
    /// The line or the file does not have its stated effect.
    Error,
}

impl Severity {
    /// The name in lower case, such as `warning`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// Defines each code's name, severity and description.
macro_rules! codes {
    ($($variant:ident $name:literal $severity:ident $description:literal)*) => {
        /// A kind of finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $description] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The stable name, such as `missing-slash`.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The severity of every finding with this code.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)* }
            }

            /// A description of the code, in one sentence of Markdown.
            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => $description,)* }
            }
        }
    };
}

codes! {
    FileName "file-name" Error "The file is not named `robots.txt`, in lower case."
    NotAtRoot "not-at-root" Error "The file is in a subdirectory, where no crawler requests it."
    Html "html" Error "The file is a web page."
    Encoding "encoding" Error "The file is UTF-16 or no plain text, or a line is not UTF-8."
    ContentType "content-type" Warning "The file is not served as `text/plain`."
    TooLarge "too-large" Warning "The file is over the 500 KiB that every crawler must read."
    UnreadableKey "unreadable-key" Error "A key is so misspelt that the line is ignored."
    MisspeltKey "misspelt-key" Warning "A key is misspelt in a way that only some crawlers forgive."
    MissingColon "missing-colon" Warning "No colon follows the key."
    UnknownLine "unknown-line" Warning "A line is neither a known directive nor a comment."
    Noindex "noindex" Warning "`Noindex` or `Nofollow` is used as a directive, which does nothing."
    BadAgent "bad-agent" Warning "A `User-agent` line names no crawler, or tries to hold more than one thing."
    BadDelay "bad-delay" Warning "A `Crawl-delay` or `Request-rate` has no usable value."
    RelativeSitemap "relative-sitemap" Error "A `Sitemap` is not a full URL."
    OutsideGroup "outside-group" Error "A rule or a delay comes before the first `User-agent` line."
    MissingSlash "missing-slash" Error "A path starts with neither `/` nor `*`."
    FullUrl "full-url" Error "A rule contains a full URL instead of a path."
    SeveralPaths "several-paths" Warning "A rule holds several paths, which are read as one."
    NeverWins "never-wins" Warning "An opposite rule for the same URLs always beats this one."
    JoinedGroups "joined-groups" Warning "A group with a delay but no rule takes on the rules of the next group."
    DropsGeneralRules "drops-general-rules" Warning "A named group frees its crawler from rules in the `*` group."
    BlocksEverything "blocks-everything" Warning "The `*` group disallows the whole site."
    SensitivePath "sensitive-path" Warning "A rule advertises a path that looks like a secret or a backup."
    GoogleDiffers "google-differs" Note "Google's parser reads the line differently from this one."
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// One problem in a file. Its strings contain no control characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The kind of problem, which also gives its [severity](Code::severity).
    pub code: Code,
    /// The line, counted from 1; `None` if the finding is about the whole file.
    pub line: Option<u32>,
    /// The text of that line, truncated if it is long.
    pub source: Option<String>,
    /// The problem, and how crawlers interpret the line or file.
    pub message: String,
    /// How to fix the problem.
    pub fix: String,
}

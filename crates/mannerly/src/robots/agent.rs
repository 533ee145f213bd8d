//! The crawler for which a robots.txt file is evaluated.

use std::fmt;
use std::str::FromStr;

use mannerly_core::settings::UserAgent;
use mannerly_robots::product_token;
use serde::Serialize;

use crate::error::Error;

/// Files use either of the two Yandex tokens.
pub(super) const SEARCH_BOTS: &[&str] =
    &["Googlebot", "Bingbot", "DuckDuckBot", "Applebot", "Yandex", "YandexBot", "Baiduspider"];
/// The two `-Extended` tokens send no requests: they control the use of a search bot's copy.
pub(super) const AI_BOTS: &[&str] = &[
    "GPTBot",
    "OAI-SearchBot",
    "ChatGPT-User",
    "ClaudeBot",
    "Claude-SearchBot",
    "Claude-User",
    "PerplexityBot",
    "Perplexity-User",
    "Google-Extended",
    "Applebot-Extended",
    "Meta-ExternalAgent",
    "Amazonbot",
    "Bytespider",
    "CCBot",
];

/// A crawler's product token, or `*` for one that the file does not name. Comparison ignores case.
///
/// It parses from a token or from a whole `User-Agent` header.
#[derive(Debug, Clone, Eq, Serialize)]
#[serde(transparent)]
pub struct Agent(pub(super) String);

impl Agent {
    /// The well-known bots of search engines.
    pub fn search_engines() -> impl Iterator<Item = Self> {
        SEARCH_BOTS.iter().map(|&name| Self(name.into()))
    }

    /// The well-known bots that collect text for AI models and assistants.
    pub fn ai_bots() -> impl Iterator<Item = Self> {
        AI_BOTS.iter().map(|&name| Self(name.into()))
    }

    /// The token.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn wildcard() -> Self {
        Self("*".into())
    }
}

impl From<&UserAgent> for Agent {
    fn from(header: &UserAgent) -> Self {
        Self(header.token().into())
    }
}

impl FromStr for Agent {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (text, token) = (text.trim(), product_token(text));
        if text.strip_prefix(token).is_some_and(|rest| rest.starts_with(',')) {
            return Err(Error::Setting(format!("{text:?} names several crawlers; pass --agent once for each")));
        }
        match token {
            // An empty header has no token, so the `*` group applies.
            "" if matches!(text, "*" | "") => Ok(Self::wildcard()),
            "" => {
                Err(Error::Setting(format!("{text:?} names no crawler; use a product token such as Googlebot, or *")))
            }
            token => Ok(Self(token.into())),
        }
    }
}

impl PartialEq for Agent {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

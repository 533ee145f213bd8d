//! Classifies a `User-Agent` header as a bot, a browser or unknown.

use mannerly_robots::product_token;
use serde::Serialize;

use super::excerpt::excerpt;
use crate::robots::agent::{AI_BOTS, SEARCH_BOTS};

/// The product tokens of browsers.
const BROWSER_TOKENS: [&str; 6] = ["Mozilla", "Opera", "Lynx", "Links", "w3m", "Konqueror"];
/// Substrings of the names of bots whose header starts like a browser's.
const BOT_KEYWORDS: [&str; 6] = ["bot", "spider", "crawl", "slurp", "headless", "lighthouse"];

/// The kind of client that a row counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentKind {
    /// One bot, identified by its product token.
    Bot,
    /// Clients that cannot be distinguished. They are checked against the rules of the `*` group, but not its delay.
    Unknown,
    /// Browsers, to which robots.txt does not apply.
    Browser,
}

/// The report row of a request. A token cannot contain parentheses, so no bot collides with a shared row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Identity<'a> {
    pub kind: AgentKind,
    pub name: &'a str,
}

impl<'a> Identity<'a> {
    pub const OTHER_BOTS: Self = Self { kind: AgentKind::Unknown, name: "(other bots)" };
    const NO_USER_AGENT: Self = Self { kind: AgentKind::Unknown, name: "(no user-agent)" };
    const BROWSER: Self = Self { kind: AgentKind::Browser, name: "(browsers)" };

    pub fn from_header(header: &'a str) -> Self {
        let bot = |name| Self { kind: AgentKind::Bot, name: excerpt(name) };
        match product_token(header) {
            "" | "-" => Self::NO_USER_AGENT,
            token if contains_ignore_case(token, &BROWSER_TOKENS) => {
                find_embedded_bot(header).map_or(Self::BROWSER, bot)
            }
            token => bot(token),
        }
    }
}

/// Finds a bot's token inside a browser-like header, as in `Mozilla/5.0 ... Safari/605.1.15 (Applebot/0.1;
/// +http://...)`.
fn find_embedded_bot(header: &str) -> Option<&str> {
    let has_contact = header.contains("http") || header.contains('@');
    let mut words = header.split([' ', ';', '(', ')', ',']).filter(|word| word.len() > 3 && !word.contains([':', '@']));
    // CUBOT is a phone brand, so "bot" counts only with a version or a contact address.
    let is_bot = |word: &&str| {
        let (token, name) = (product_token(word), word.split('/').next().unwrap_or_default());
        let keywords = if has_contact || word.contains('/') { &BOT_KEYWORDS[..] } else { &BOT_KEYWORDS[1..] };
        !token.is_empty()
            && (contains_ignore_case(token, SEARCH_BOTS)
                || contains_ignore_case(token, AI_BOTS)
                || contains_any_substring(name, keywords))
    };
    words.find(is_bot).map(product_token)
}

fn contains_any_substring(name: &str, words: &[&str]) -> bool {
    let contains_substring =
        |word: &&str| name.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()));
    words.iter().any(contains_substring)
}

fn contains_ignore_case(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_identity(header: &str, expected: &str) {
        assert_eq!(Identity::from_header(header).name, expected);
    }

    #[test]
    fn bot_token_is_found_at_any_position() {
        assert_identity("curl/8.5.0", "curl");
        assert_identity("Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)", "bingbot");
        assert_identity("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2)", "GPTBot");
        assert_identity(
            "Mozilla/5.0 (Macintosh) Safari/605.1.15 (Applebot/0.1; +http://www.apple.com/go/applebot)",
            "Applebot",
        );
        assert_identity("Mozilla/5.0 (compatible; Yahoo! Slurp; http://help.yahoo.com/help/us/ysearch/slurp)", "Slurp");
        assert_identity(
            "Mozilla/5.0 (compatible; archive.org_bot +http://archive.org/details/archive.org_bot)",
            "archive",
        );
        assert_identity("Mozilla/5.0 (Windows NT 10.0) Chrome/120 Safari/537.36 360Spider", "360Spider");
        assert_identity("Mozilla/5.0 (X11; Linux x86_64) HeadlessChrome/120.0.0.0 Safari/537.36", "HeadlessChrome");
    }

    #[test]
    fn browsers_and_missing_user_agents_have_separate_rows() {
        assert_identity("Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0", "(browsers)");
        assert_identity("Mozilla/5.0 (Linux; Android 10; CUBOT X30) Chrome/120.0 Mobile Safari/537.36", "(browsers)");
        assert_identity("Mozilla/4.0 (compatible; MSIE 8.0; Windows NT 6.1)", "(browsers)");
        assert_identity("Opera/9.80 (Windows NT 6.1) Presto/2.12.388", "(browsers)");
        assert_identity("-", "(no user-agent)");
        assert_identity("(browsers)", "(no user-agent)");
    }
}

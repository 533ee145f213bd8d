//! Product tokens, which identify crawlers in `User-agent` lines.

use std::collections::HashSet;

use crate::syntax::{Key, Source};

/// Returns the product tokens in `file`, without duplicates and each in its first spelling.
///
/// ```
/// let file = b"User-agent: Foo/1.0\nUser-agent: *\nUser-agent: FOO\nUser-agent: bar";
/// assert_eq!(mannerly_robots::named_agents(file), ["Foo", "bar"]);
/// ```
pub fn named_agents(file: &[u8]) -> Vec<String> {
    let (source, mut seen) = (Source::new(file), HashSet::new());
    let lines = source.directives().filter(|directive| directive.key == Key::UserAgent);
    lines
        .filter_map(|line| match AgentPattern::parse(line.value) {
            AgentPattern::Named(name) => seen.insert(name.to_ascii_lowercase()).then(|| name.to_owned()),
            AgentPattern::Wildcard | AgentPattern::Invalid => None,
        })
        .collect()
}

/// Returns the product token of a `User-Agent` header, or an empty string if it has none.
///
/// ```
/// use mannerly_robots::product_token;
///
/// assert_eq!(product_token("docs-bot/1.0 (+https://example.org/bot)"), "docs-bot");
/// assert_eq!(product_token("Mozilla/5.0 (compatible; docs-bot/1.0)"), "docs-bot");
/// ```
pub fn product_token(user_agent: &str) -> &str {
    let leading = parse_leading_token(user_agent.trim_start().as_bytes());
    if leading.eq_ignore_ascii_case("mozilla") {
        parse_compatible_token(user_agent).unwrap_or(leading)
    } else {
        leading
    }
}

fn parse_compatible_token(user_agent: &str) -> Option<&str> {
    let rest = user_agent.split_once("compatible;")?.1.trim_start();
    let name = parse_leading_token(rest.as_bytes());
    // A space after the name indicates an old browser, as in `compatible; MSIE 9.0`.
    (!name.is_empty() && rest.strip_prefix(name)?.starts_with(['/', ';', ')'])).then_some(name)
}

fn parse_leading_token(text: &[u8]) -> &str {
    let length = text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')).count();
    str::from_utf8(&text[..length]).unwrap_or_default()
}

/// The crawlers that a `User-agent` line matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AgentPattern<'a> {
    Wildcard,
    Named(&'a str),
    Invalid,
}

impl<'a> AgentPattern<'a> {
    pub(crate) fn parse(value: &'a [u8]) -> Self {
        match value {
            [b'*'] | [b'*', b' ' | b'\t', ..] => Self::Wildcard,
            _ => match parse_leading_token(value) {
                "" => Self::Invalid,
                token => Self::Named(token),
            },
        }
    }
}

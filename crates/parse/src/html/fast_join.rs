//! Resolves most hrefs by string concatenation, without the URL parser.

use super::search::byte_table;
use mannerly_core::PageUrl;

/// A normalised base URL, and the prefixes that hrefs are appended to.
pub(super) struct FastBaseUrl<'a> {
    base_url: &'a str,
    pub origin: &'a str,
    /// Up to and including the last slash of the path.
    pub directory: &'a str,
}

impl<'a> FastBaseUrl<'a> {
    pub fn new(base_url: &'a str) -> Option<Self> {
        let (path_start, _) = base_url.match_indices('/').nth(2)?;
        let last_slash = base_url.split('?').next()?.rfind('/')?;
        Some(Self { base_url, origin: base_url.get(..path_start)?, directory: base_url.get(..=last_slash)? })
    }

    /// Appends the result of [`mannerly_core::PageUrl::join`] to `url`, or returns `None` if `href` needs the parser.
    pub fn join(&self, href: &str, url: &mut String) -> Option<()> {
        let href = href.strip_suffix('#').unwrap_or(href);
        if href.is_empty() {
            url.push_str(self.base_url);
            return Some(());
        }
        let (start, rest) = match href.as_bytes() {
            [b'/', b'/', ..] | [b'?', ..] => return None,
            [b'/', ..] => (self.origin, href),
            [b'h', b't', b't', b'p', b':', ..] | [b'h', b't', b't', b'p', b's', b':', ..] => self.split_origin(href)?,
            _ => self.apply_dot_segments(href)?,
        };
        is_normalised(rest).then(|| url.extend([start, rest]))
    }

    /// Splits an absolute href after its origin, if the origin is normalised.
    fn split_origin<'h>(&self, href: &'h str) -> Option<(&'h str, &'h str)> {
        let (_, after_scheme) =
            href.split_at_checked(href.find('/')?).filter(|(scheme, _)| matches!(*scheme, "http:" | "https:"))?;
        let authority_and_path = after_scheme.strip_prefix("//")?;
        let (host, path) = authority_and_path.split_at_checked(authority_and_path.find('/')?)?;
        let origin = href.get(..href.len() - path.len())?;
        (origin == self.origin || is_normalised_host(host)).then_some((origin, path))
    }

    /// Applies the leading `./` and `../` of a relative href.
    fn apply_dot_segments<'h>(&self, href: &'h str) -> Option<(&'a str, &'h str)> {
        let mut directory = self.directory;
        let mut rest = href.strip_prefix("./").unwrap_or(href);
        while let Some(after_dot_segment) = rest.strip_prefix("../") {
            let without_slash = directory.strip_suffix('/')?;
            // The URL parser has special rules for segments that resemble a Windows drive letter.
            if without_slash.ends_with([':', '|']) {
                return None;
            }
            if without_slash.len() > self.origin.len() {
                directory = without_slash.get(..=without_slash.bytes().rposition(|byte| byte == b'/')?)?;
            }
            rest = after_dot_segment;
        }
        Some((directory, rest))
    }
}

/// Whether `host` is a lowercase domain name without a port, and neither Punycode nor a form of IPv4 address.
fn is_normalised_host(host: &str) -> bool {
    let is_normalised_label = |label: &[u8]| {
        matches!(label, [b'a'..=b'z', ..])
            && !label.starts_with(b"xn--")
            && label.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    host.as_bytes().split(|&byte| byte == b'.').all(is_normalised_label)
}

/// Whether a path and query are already normalised.
fn is_normalised(href: &str) -> bool {
    let mut previous = b'/';
    for (index, byte) in href.bytes().enumerate() {
        if !IS_SAFE_IN_PATH[usize::from(byte)] || [previous, byte] == *b"/." {
            return byte == b'?' && href.get(index + 1..).is_some_and(is_normalised_query);
        }
        previous = byte;
    }
    true
}

fn is_normalised_query(query: &str) -> bool {
    query.bytes().all(|byte| matches!(byte, b'!' | b'$'..=b'&' | b'('..=b';' | b'=' | b'?'..=b'~'))
        && PageUrl::is_normal_query(query)
}

/// Bytes that are never percent-encoded and cannot start a scheme, an escape or a session ID.
static IS_SAFE_IN_PATH: [bool; 256] =
    byte_table!(b'a'..=b'z' | b'@'..=b'Z' | b'*'..=b'9' | b'_' | b'~' | b'!' | b'$' | b'&' | b'=');

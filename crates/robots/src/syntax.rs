//! Splits a file into lines and directives, for both the parser and the linter.

use std::{borrow::Cow, iter};

use encoding_rs::{Encoding, UTF_8};
use memchr::{memchr, memchr2, memrchr2};

/// The number of bytes of a file that are parsed: 2 MiB.
pub const MAX_BYTES: usize = 2 * 1024 * 1024;

const UTF8_BOM: &[u8] = "\u{feff}".as_bytes();
const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();

/// The parsed prefix of a file. It is not decoded, since a path in a legacy encoding matches byte for byte.
pub(crate) struct Source<'a> {
    text: Cow<'a, [u8]>,
    length: usize,
}

impl<'a> Source<'a> {
    pub(crate) fn new(file: &'a [u8]) -> Self {
        let head = file.get(..MAX_BYTES).unwrap_or(file);
        let text = match detect_utf16(head) {
            Some(encoding) => Cow::Owned(encoding.decode_with_bom_removal(head).0.into_owned().into_bytes()),
            None => Cow::Borrowed(&head[iter::zip(head, UTF8_BOM).take_while(|(a, b)| a == b).count()..]),
        };
        // A truncated line changes meaning: `Allow: /public` becomes `Allow: /`. A file of exactly `MAX_BYTES` may have
        // been truncated by the fetcher.
        let is_truncated = head.len() == MAX_BYTES && !matches!(file.get(MAX_BYTES), Some(b'\r' | b'\n'));
        let length = if is_truncated { memrchr2(b'\r', b'\n', &text).unwrap_or(0) } else { text.len() };
        Self { text, length }
    }

    /// Returns every line without its terminator: LF, CRLF or CR.
    pub(crate) fn raw_lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.text[..self.length];
        iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let (line, remainder) = rest.split_at(memchr2(b'\r', b'\n', rest).unwrap_or(rest.len()));
            rest = match remainder {
                [b'\r', b'\n', next @ ..] | [_, next @ ..] => next,
                [] => remainder,
            };
            Some(line)
        })
    }

    /// Returns the lines that are neither blank nor only a comment.
    pub(crate) fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        iter::zip(1.., self.raw_lines()).filter_map(|(number, raw)| {
            let text = trim_whitespace(&raw[..memchr(b'#', raw).unwrap_or(raw.len())]);
            (!text.is_empty()).then_some(Line { number, text })
        })
    }

    pub(crate) fn directives(&self) -> impl Iterator<Item = Directive<'_>> {
        self.lines().filter_map(|line| line.parse_directive())
    }
}

/// Returns the UTF-16 variant that the byte order mark of `file` declares.
pub(crate) fn detect_utf16(file: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(file).map(|(encoding, _)| encoding).filter(|&encoding| encoding != UTF_8)
}

/// Trims whitespace, including the no-break spaces in text pasted from a web page.
fn trim_whitespace(mut text: &[u8]) -> &[u8] {
    loop {
        text = text.trim_ascii();
        match text.strip_prefix(NO_BREAK_SPACE).or_else(|| text.strip_suffix(NO_BREAK_SPACE)) {
            Some(trimmed) => text = trimmed,
            None => return text,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    UserAgent,
    Allow,
    Disallow,
    Sitemap,
    CrawlDelay,
    RequestRate,
}

impl Key {
    pub(crate) const ALL: [Self; 6] =
        [Self::Disallow, Self::Allow, Self::UserAgent, Self::Sitemap, Self::CrawlDelay, Self::RequestRate];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::UserAgent => "User-agent",
            Self::Allow => "Allow",
            Self::Disallow => "Disallow",
            Self::Sitemap => "Sitemap",
            Self::CrawlDelay => "Crawl-delay",
            Self::RequestRate => "Request-rate",
        }
    }
}

/// Every accepted spelling of a key, the most frequent first.
const KEY_SPELLINGS: &[(&str, Key)] = &[
    ("disallow", Key::Disallow),
    ("user-agent", Key::UserAgent),
    ("allow", Key::Allow),
    ("sitemap", Key::Sitemap),
    ("crawl-delay", Key::CrawlDelay),
    ("request-rate", Key::RequestRate),
    ("useragent", Key::UserAgent),
    ("user agent", Key::UserAgent),
    ("dissallow", Key::Disallow),
    ("dissalow", Key::Disallow),
    ("disalow", Key::Disallow),
    ("diasllow", Key::Disallow),
    ("disallaw", Key::Disallow),
    ("site-map", Key::Sitemap),
];

/// A line without its comment and surrounding whitespace.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub(crate) number: u32,
    pub(crate) text: &'a [u8],
}

/// A line with a known key.
#[derive(Clone, Copy)]
pub(crate) struct Directive<'a> {
    pub(crate) line: u32,
    pub(crate) key: Key,
    pub(crate) value: &'a [u8],
}

impl<'a> Line<'a> {
    /// Whether the line starts with `prefix`, ignoring ASCII case.
    pub(crate) fn starts_with(&self, prefix: &str) -> bool {
        self.text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    }

    #[inline]
    pub(crate) fn parse_directive(&self) -> Option<Directive<'a>> {
        let &(spelling, key) = KEY_SPELLINGS.iter().find(|(spelling, _)| self.starts_with(spelling))?;
        // Like Google, accept a suffix on the key, as in `Disallowed:` and `Sitemaps:`.
        let suffix_length = self.text[spelling.len()..].iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let rest = trim_whitespace(&self.text[spelling.len() + suffix_length..]);
        let value = match rest {
            [b':', value @ ..] => trim_whitespace(value),
            // Without a colon, only a path or a single word distinguishes a directive from prose.
            [b'/' | b'*', ..] if suffix_length == 0 => rest,
            [first, ..] if suffix_length == 0 && first.is_ascii_alphanumeric() && !rest.contains(&b' ') => rest,
            _ => return None,
        };
        Some(Directive { line: self.number, key, value })
    }
}

/// Appends `text`, with control characters and invalid UTF-8 percent-encoded.
pub(crate) fn push_printable(output: &mut String, text: &[u8]) {
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| push_escape(output, byte));
            } else {
                output.push(character);
            }
        }
        chunk.invalid().iter().for_each(|&byte| push_escape(output, byte));
    }
}

pub(crate) fn to_printable(text: &[u8]) -> String {
    let mut output = String::with_capacity(text.len());
    push_printable(&mut output, text);
    output
}

pub(crate) fn push_escape(output: &mut String, byte: u8) {
    output.push_str(percent_encoding::percent_encode_byte(byte));
}

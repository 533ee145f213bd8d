//! `Content-Signal` and `Content-Usage` lines, which state the permitted uses of fetched content.

use crate::{
    rules::Rules,
    syntax::{Directive, Key, Line, to_printable},
};

const MAX_VALUE_BYTES: usize = 1024;

/// The two kinds of line that state a preference. Each has its own vocabulary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageKey {
    /// Such as `Content-Signal: search=yes, ai-train=no`.
    ContentSignal,
    /// Such as `Content-Usage: /blog/ train-ai=n`.
    ContentUsage,
}

/// One `Content-Signal` or `Content-Usage` line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Preference {
    /// The line's key, which determines the vocabulary of `value`.
    pub key: UsageKey,
    /// The line number, counted from 1.
    pub line: u32,
    /// The text after the key and the path, with control characters percent-encoded.
    pub value: String,
}

/// A parsed line and its path pattern.
#[derive(Clone)]
pub(crate) struct Statement<'a> {
    preference: Preference,
    path: &'a [u8],
}

impl<'a> Statement<'a> {
    pub(crate) fn parse(line: &Line<'a>) -> Option<Self> {
        let keys = [("content-signal", UsageKey::ContentSignal), ("content-usage", UsageKey::ContentUsage)];
        let (name, key) = keys.into_iter().find(|(name, _)| line.starts_with(name))?;
        let value = line.text.get(name.len()..)?.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        let (path, value) = match value {
            [b'/', ..] => value.split_at(value.iter().position(u8::is_ascii_whitespace).unwrap_or(value.len())),
            _ => (&b"/"[..], value),
        };
        let value = to_printable(value.get(..MAX_VALUE_BYTES).unwrap_or(value).trim_ascii());
        Some(Self { preference: Preference { key, line: line.number, value }, path })
    }
}

/// The lines of one key that apply to one crawler. Their paths match like those of `Disallow`.
#[derive(Clone, Debug)]
pub(crate) struct Preferences {
    paths: Rules,
    /// Sorted by line number.
    lines: Vec<Preference>,
}

impl Preferences {
    pub(crate) fn by_key(statements: &[Statement<'_>]) -> Box<[Self]> {
        let collect_key = |key| {
            let (paths, lines): (Vec<_>, Vec<_>) = statements
                .iter()
                .filter(|statement| statement.preference.key == key)
                .map(|Statement { preference, path }| {
                    (Directive { line: preference.line, key: Key::Disallow, value: path }, preference.clone())
                })
                .unzip();
            (!lines.is_empty()).then(|| Self { paths: Rules::new(&paths), lines })
        };
        [UsageKey::ContentSignal, UsageKey::ContentUsage].into_iter().filter_map(collect_key).collect()
    }

    /// Returns the lines with the longest pattern that matches the normalized `path`.
    pub(crate) fn find_matches(&self, path: &[u8]) -> impl Iterator<Item = &Preference> + use<'_> {
        let matches = self.paths.rank_matches(path);
        let max_length = matches.first().map(|rule| rule.pattern().len());
        matches
            .into_iter()
            .take_while(move |rule| Some(rule.pattern().len()) == max_length)
            .filter_map(|rule| self.lines.get(self.lines.binary_search_by_key(&rule.line(), |line| line.line).ok()?))
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let lines = self.lines.iter().map(|line| size_of::<Preference>() + line.value.capacity());
        size_of::<Self>() + self.paths.heap_bytes() + lines.sum::<usize>()
    }
}

//! Compact storage for the `Allow` and `Disallow` rules that apply to one crawler.

use std::{cmp::Reverse, fmt, ops::Range};

use memchr::memchr;

use crate::{
    index::Index,
    pattern::{Pattern, push_pattern},
    syntax::{Directive, Key, push_printable},
};

/// Up to this many rules, a linear scan is faster than an index.
const MAX_UNINDEXED_RULES: usize = 48;

/// Whether a rule allows or disallows the paths that it matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Matching paths may be fetched.
    Allow,
    /// Matching paths must not be fetched.
    Disallow,
}

/// One `Allow` or `Disallow` line. It displays as `Disallow: /private`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule<'a> {
    access: Access,
    pattern: &'a str,
    line: u32,
}

impl<'a> Rule<'a> {
    /// Whether the rule allows or disallows.
    pub fn access(&self) -> Access {
        self.access
    }

    /// The pattern as written, but with control characters and invalid UTF-8 percent-encoded.
    pub fn pattern(&self) -> &'a str {
        self.pattern
    }

    /// Whether the pattern is `/` or another spelling of the whole site.
    pub fn matches_everything(&self) -> bool {
        matches!(self.pattern, "/" | "/*" | "*")
    }

    /// The rule's line in the file, counted from 1.
    pub fn line(&self) -> u32 {
        self.line
    }
}

impl fmt::Display for Rule<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = match self.access {
            Access::Allow => Key::Allow,
            Access::Disallow => Key::Disallow,
        };
        write!(formatter, "{}: {}", key.name(), self.pattern)
    }
}

/// A byte range in [`Rules::text`], whose length is a small multiple of `MAX_BYTES` at most and fits in 32 bits.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn from_appended(text: &mut String, append: impl FnOnce(&mut String)) -> Self {
        let start = text.len() as u32;
        append(text);
        Self { start, end: text.len() as u32 }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    /// The normalized pattern, without a trailing `$`.
    normalized: Span,
    head_length: u32,
    is_anchored: bool,
    original: Span,
    access: Access,
    line: u32,
}

impl Entry {
    fn new(directive: &Directive<'_>, text: &mut String) -> Option<Self> {
        let access = if directive.key == Key::Allow { Access::Allow } else { Access::Disallow };
        let value = directive.value;
        let missing_slash = match (value.first()?, access) {
            (b'/' | b'*', _) => "",
            (_, Access::Disallow) => "/",
            // Repairing a malformed rule may disallow a URL, but must never allow one.
            (_, Access::Allow) => return None,
        };
        let unanchored = value.strip_suffix(b"$");
        let normalized = Span::from_appended(text, |text| {
            text.push_str(missing_slash);
            push_pattern(text, unanchored.unwrap_or(value));
        });
        let pattern = &text.as_bytes()[normalized.range()];
        let head_length = memchr(b'*', pattern).unwrap_or(pattern.len()) as u32;
        let original =
            if pattern == value { normalized } else { Span::from_appended(text, |text| push_printable(text, value)) };
        Some(Self {
            normalized,
            head_length,
            is_anchored: unanchored.is_some(),
            original,
            access,
            line: directive.line,
        })
    }

    /// The precedence key, whose maximum applies: the longer pattern, then `Allow`, then the earlier line.
    pub(crate) fn precedence(&self) -> impl Ord + use<> {
        let length = self.normalized.range().len() + usize::from(self.is_anchored);
        (length, self.access == Access::Allow, Reverse(self.line))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    text: Box<str>,
    entries: Box<[Entry]>,
    index: Option<Index>,
}

impl Rules {
    /// Compiles `Allow` and `Disallow` directives, omitting those that can match nothing.
    pub(crate) fn new(directives: &[Directive<'_>]) -> Self {
        let mut text = String::with_capacity(directives.iter().map(|directive| directive.value.len()).sum());
        let mut entries = Vec::with_capacity(directives.len());
        entries.extend(directives.iter().filter_map(|directive| Entry::new(directive, &mut text)));
        let patterns = entries.iter().map(|entry| &text.as_bytes()[entry.normalized.range()]);
        let index = (entries.len() > MAX_UNINDEXED_RULES).then(|| Index::new(patterns));
        Self { text: text.into(), entries: entries.into(), index }
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// Returns the rule with the highest precedence that matches the normalized `path`.
    pub(crate) fn find_best_match(&self, path: &[u8]) -> Option<Rule<'_>> {
        let mut best: Option<&Entry> = None;
        self.for_each_match(path, |entry| {
            if best.is_none_or(|best| entry.precedence() > best.precedence()) {
                best = Some(entry);
            }
        });
        best.map(|entry| self.get_rule(entry))
    }

    /// Returns every rule that matches the normalized `path`, in descending precedence.
    pub(crate) fn rank_matches(&self, path: &[u8]) -> Vec<Rule<'_>> {
        let mut matches = Vec::new();
        self.for_each_match(path, |entry| matches.push(entry));
        matches.sort_unstable_by_key(|entry| Reverse(entry.precedence()));
        matches.into_iter().map(|entry| self.get_rule(entry)).collect()
    }

    /// Calls `visit` with every rule that matches the normalized `path`, in unspecified order.
    fn for_each_match<'a>(&'a self, path: &[u8], visit: impl FnMut(&'a Entry)) {
        let matches = |entry: &&Entry| self.get_pattern(entry).matches(path);
        match &self.index {
            Some(index) => index.find_candidates(path).map(|rule| &self.entries[rule]).filter(matches).for_each(visit),
            None => self.entries.iter().filter(matches).for_each(visit),
        }
    }

    pub(crate) fn get_pattern(&self, entry: &Entry) -> Pattern<'_> {
        let (head, tail) = self.text.as_bytes()[entry.normalized.range()].split_at(entry.head_length as usize);
        Pattern { head, tail, is_anchored: entry.is_anchored }
    }

    pub(crate) fn get_rule(&self, entry: &Entry) -> Rule<'_> {
        Rule { access: entry.access, pattern: &self.text[entry.original.range()], line: entry.line }
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.text.len() + size_of_val(&*self.entries) + self.index.as_ref().map_or(0, Index::heap_bytes)
    }
}

//! Normalizes patterns and paths, and matches one against the other.

use std::borrow::Cow;

use memchr::{memchr_iter, memmem};

use crate::syntax::push_escape;

/// Up to this length, a naive search is faster than setting up a linear-time one.
const MAX_NAIVE_SEARCH_LENGTH: usize = 64;

/// The normalized form of a byte. A byte whose meaning does not depend on percent-encoding has a single form.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ByteForm {
    Plain,
    Encoded,
    /// Delimiters such as `/`, which differs from `%2F`.
    AsWritten,
}

const BYTE_FORMS: [ByteForm; 256] = {
    let mut forms = [ByteForm::Encoded; 256];
    let mut byte = 0u8;
    while byte < 128 {
        forms[byte as usize] = match byte {
            // A literal `$` is plain and a literal `*` is encoded, so that rules can name both (RFC 9309, 2.2.3).
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'.' | b'_' | b'~' | b'$' => ByteForm::Plain,
            b':' | b'/' | b'?' | b'#' | b'[' | b']' | b'@' | b'!' | b'&' | b'(' | b')' | b'+' | b',' | b';' | b'='
            | b'%' => ByteForm::AsWritten,
            // Includes `'`, which URL parsers encode in a query.
            _ => ByteForm::Encoded,
        };
        byte += 1;
    }
    forms
};

fn get_byte_form(byte: u8) -> ByteForm {
    BYTE_FORMS[usize::from(byte)]
}

fn is_normalized(byte: u8) -> bool {
    byte != b'%' && get_byte_form(byte) != ByteForm::Encoded
}

/// Decodes the percent-escape at the start of `text`, if there is one.
pub(crate) fn decode_leading_escape(text: &[u8]) -> Option<u8> {
    let &[b'%', high, low, ..] = text else { return None };
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}

fn push_normalized(output: &mut String, mut text: &[u8]) {
    while let [first, rest @ ..] = text {
        let (byte, stays_plain, next) = match decode_leading_escape(text) {
            Some(byte) => (byte, get_byte_form(byte) == ByteForm::Plain, &text[3..]),
            None => (*first, get_byte_form(*first) != ByteForm::Encoded, rest),
        };
        if stays_plain {
            output.push(char::from(byte));
        } else {
            push_escape(output, byte);
        }
        text = next;
    }
}

/// Normalizes a URL's path and query.
pub(crate) fn normalize_path(path: &str) -> Cow<'_, str> {
    let is_rooted = path.starts_with('/');
    if is_rooted && path.bytes().all(is_normalized) {
        return Cow::Borrowed(path);
    }
    let mut normalized = String::with_capacity(path.len() + 1);
    if !is_rooted {
        normalized.push('/');
    }
    push_normalized(&mut normalized, path.as_bytes());
    Cow::Owned(normalized)
}

/// Appends the normalized form of `raw_pattern`, in which every `*` is a wildcard.
pub(crate) fn push_pattern(output: &mut String, raw_pattern: &[u8]) {
    if raw_pattern.iter().all(|&byte| is_normalized(byte) || byte == b'*')
        && let Ok(normalized) = str::from_utf8(raw_pattern)
    {
        return output.push_str(normalized);
    }
    for (index, literal) in raw_pattern.split(|&byte| byte == b'*').enumerate() {
        if index > 0 {
            output.push('*');
        }
        push_normalized(output, literal);
    }
}

/// A normalized pattern.
#[derive(Clone, Copy)]
pub(crate) struct Pattern<'a> {
    /// The literal prefix before the first wildcard.
    pub(crate) head: &'a [u8],
    /// The remainder, from the first wildcard on, without the trailing `$`.
    pub(crate) tail: &'a [u8],
    /// Whether the pattern ends in `$`.
    pub(crate) is_anchored: bool,
}

impl Pattern<'_> {
    /// Runs in time linear in the pattern and `path`: the leftmost match of a literal is always optimal, so there is no
    /// backtracking.
    #[inline]
    pub(crate) fn matches(&self, path: &[u8]) -> bool {
        // Most rules fail on the last byte of the prefix, which avoids comparing the rest.
        if self.head.last().is_some_and(|last| path.get(self.head.len() - 1) != Some(last)) {
            return false;
        }
        let Some(rest) = path.strip_prefix(self.head) else { return false };
        if self.tail.is_empty() { !self.is_anchored || rest.is_empty() } else { self.match_tail(rest).is_some() }
    }

    /// Returns a path that the pattern matches.
    pub(crate) fn example_path(&self) -> Vec<u8> {
        self.rooted_head().iter().chain(self.tail).map(|&byte| if byte == b'*' { b'x' } else { byte }).collect()
    }

    /// Returns a key that is equal for patterns that differ only in redundant wildcards, such as `/a` and `/a*`.
    pub(crate) fn equivalence_key(&self) -> Vec<u8> {
        // A leading wildcard consumes the path's first slash, unless the pattern's first literal starts with a slash.
        let starts_with_slash = self.tail.iter().find(|&&byte| byte != b'*') == Some(&b'/');
        let mut key = [
            if starts_with_slash { self.head } else { self.rooted_head() },
            self.tail,
            if self.is_anchored { b"" } else { b"*" },
        ]
        .concat();
        key.dedup_by(|next, previous| *next == b'*' && *previous == b'*');
        key
    }

    fn rooted_head(&self) -> &[u8] {
        if self.head.is_empty() { b"/" } else { self.head }
    }

    fn match_tail<'p>(&self, mut rest: &'p [u8]) -> Option<&'p [u8]> {
        let mut literals = self.tail.split(|&byte| byte == b'*');
        if self.is_anchored {
            rest = rest.strip_suffix(literals.next_back()?)?;
        }
        literals
            .filter(|literal| !literal.is_empty())
            .try_fold(rest, |rest, literal| rest.get(find_literal(rest, literal)? + literal.len()..))
    }
}

fn find_literal(text: &[u8], literal: &[u8]) -> Option<usize> {
    match literal.first() {
        Some(&first) if text.len() <= MAX_NAIVE_SEARCH_LENGTH => {
            memchr_iter(first, text).find(|&start| text[start..].starts_with(literal))
        }
        _ => memmem::find(text, literal),
    }
}

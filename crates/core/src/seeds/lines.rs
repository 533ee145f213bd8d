//! The lines of a seed list, and errors that refer to them.

use super::{Seed, is_blank};

/// Why a seed list cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ListError {
    /// One-based.
    pub line: usize,
    pub message: String,
}

impl ListError {
    /// Creates an error on the first nonempty line at or after byte `offset`.
    pub(super) fn at(text: &str, offset: usize, message: impl ToString) -> Self {
        let rest = text.get(offset..).unwrap_or_default().trim_start_matches(['\r', '\n']);
        let before = text.strip_suffix(rest).unwrap_or_default();
        let line = 1 + before.matches(['\r', '\n']).count() - before.matches("\r\n").count();
        Self { line, message: message.to_string() }
    }
}

/// Returns the trimmed lines that are neither blank nor comments, each with its byte offset.
pub(super) fn split_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]).filter_map(move |end| {
        let offset = std::mem::replace(&mut start, end + 1);
        let line = text.get(offset..end)?.trim_matches(is_blank);
        let content = line.trim_start_matches(|c| is_blank(c) || matches!(c, ',' | ';' | '"'));
        (!content.is_empty() && !content.starts_with('#')).then_some((offset, line))
    })
}

/// Removes a trailing comment, and the quotes that a spreadsheet puts around a cell.
pub(super) fn strip_comment_and_quotes(line: &str) -> &str {
    let url = match line.split_once('#') {
        // If the line were split inside a password, an error would show the first half of it.
        Some((before, after))
            if before.ends_with(is_blank) && (!after.contains('@') || Seed::parse(before).is_ok()) =>
        {
            before.trim_end()
        }
        _ => line,
    };
    url.strip_prefix('"').and_then(|url| url.strip_suffix('"')).unwrap_or(url)
}

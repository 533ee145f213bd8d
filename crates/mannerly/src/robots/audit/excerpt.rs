//! Bounds the log text that a report retains.

const MAX_EXCERPT_BYTES: usize = 300;

/// Truncates `text` to at most `MAX_EXCERPT_BYTES`, at a character boundary.
pub(super) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_EXCERPT_BYTES)]
}

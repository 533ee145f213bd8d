//! Tracks inline SVG and MathML, where `<title>`, `<style>` and `<script>` do not change the tokenizer state.
//!
//! Without a tree this is an approximation: it tracks only the elements that enter or leave foreign content.

use super::element::{Element, Tag};

/// Deeper elements are ignored, which bounds the search for each end tag.
const MAX_DEPTH: usize = 32;
const ROOTS: [&str; 2] = ["svg", "math"];
/// Foreign elements whose content is HTML.
const INTEGRATION_POINTS: [&str; 8] = ["foreignobject", "desc", "title", "mi", "mo", "mn", "ms", "mtext"];

#[derive(Debug, Default)]
pub(super) struct ForeignContent {
    open_elements: Vec<&'static str>,
}

impl ForeignContent {
    /// Whether any `svg` or `math` element is open.
    pub fn is_open(&self) -> bool {
        !self.open_elements.is_empty()
    }

    /// Whether the current node is a foreign element.
    pub fn is_current(&self) -> bool {
        self.open_elements.last().is_some_and(|name| ROOTS.contains(name))
    }

    /// Updates the stack, and returns whether `tag` is a foreign element.
    pub fn handle_start_tag(&mut self, tag: &Tag) -> bool {
        self.exit_on_html_tag(tag.name);
        let is_foreign = self.is_current() || tag.element == Element::ForeignRoot;
        if is_foreign && !tag.self_closing && self.open_elements.len() < MAX_DEPTH {
            self.open_elements
                .extend(ROOTS.into_iter().chain(INTEGRATION_POINTS).find(|name| name.as_bytes() == tag.name));
        }
        is_foreign
    }

    pub fn handle_end_tag(&mut self, name: &[u8]) {
        match self.open_elements.iter().rposition(|open_elements| open_elements.as_bytes() == name) {
            Some(index) => self.open_elements.truncate(index),
            None => self.exit_on_html_tag(name),
        }
    }

    fn exit_on_html_tag(&mut self, name: &[u8]) {
        while self.is_current() && is_breakout_tag(name) {
            self.open_elements.pop();
        }
    }
}

/// Whether this HTML tag implicitly closes foreign content.
#[rustfmt::skip]
pub(crate) fn is_breakout_tag(name: &[u8]) -> bool {
    matches!(
        name,
        b"b" | b"big" | b"blockquote" | b"body" | b"br" | b"center" | b"code" | b"dd" | b"div" | b"dl" | b"dt" | b"em"
            | b"embed" | [b'h', b'1'..=b'6'] | b"head" | b"hr" | b"i" | b"img" | b"li" | b"listing" | b"menu" | b"meta"
            | b"nobr" | b"ol" | b"p" | b"pre" | b"ruby" | b"s" | b"small" | b"span" | b"strong" | b"strike" | b"sub"
            | b"sup" | b"table" | b"tt" | b"u" | b"ul" | b"var"
    )
}

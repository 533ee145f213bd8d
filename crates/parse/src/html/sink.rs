//! The interface through which other consumers share the tokenizer's single pass over a page.

/// Further attributes of one tag are ignored, which bounds the cost of each lookup.
const MAX_ATTRIBUTES: usize = 1024;

/// Receives a page's tokens. Names are lowercase and character references are decoded, but the bytes may be invalid
/// UTF-8, and one text node may arrive in several parts.
pub(crate) trait TokenSink {
    /// If `false`, the tokenizer does not collect attributes.
    const IS_ENABLED: bool = true;

    /// Discards all tokens, because the page is about to be tokenized in another encoding.
    fn reset(&mut self) {}
    fn handle_start_tag(&mut self, _tag: &StartTag) {}
    fn handle_end_tag(&mut self, _name: &[u8]) {}
    fn handle_text(&mut self, _text: &[u8]) {}
    fn handle_comment(&mut self, _text: &[u8]) {}
}

impl TokenSink for () {
    const IS_ENABLED: bool = false;
}

pub(crate) struct StartTag<'a> {
    pub name: &'a [u8],
    pub attributes: &'a AttributeList,
    pub self_closing: bool,
    /// Whether the page is XHTML, where any element can be self-closing.
    pub is_xml: bool,
}

/// The byte offsets of an attribute, whose value directly follows its name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttributeSpan {
    pub start: usize,
    pub value_start: usize,
    pub end: usize,
}

/// All attributes of one tag in source order, including duplicates.
#[derive(Debug, Default)]
pub(crate) struct AttributeList {
    bytes: Vec<u8>,
    spans: Vec<AttributeSpan>,
}

impl AttributeList {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn spans(&self) -> &[AttributeSpan] {
        &self.spans[..self.spans.len().min(MAX_ATTRIBUTES)]
    }

    /// Iterates over names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let spans = self.spans().iter();
        spans.map(|span| (&self.bytes[span.start..span.value_start], &self.bytes[span.value_start..span.end]))
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    #[inline]
    pub(super) fn push_name(&mut self, name: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(name);
        // The one span past the limit receives the values of all ignored attributes.
        self.spans.truncate(MAX_ATTRIBUTES);
        self.spans.push(AttributeSpan { start, value_start: self.bytes.len(), end: self.bytes.len() });
    }

    /// Appends `part` to the value of the last attribute.
    #[inline]
    pub(super) fn push_value(&mut self, part: &[u8]) {
        self.bytes.extend_from_slice(part);
        if let Some(span) = self.spans.last_mut() {
            span.end = self.bytes.len();
        }
    }
}

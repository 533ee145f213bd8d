//! Passes html5gum's tokens to a [`TokenDispatcher`], without allocating per token.

use std::mem;
use std::ops::Range;

use html5gum::{Emitter, Error, State, Tokenizer};

use super::dispatcher::TokenDispatcher;
use super::element::{Attribute, Element, Tag};
use super::fast_path;
use super::page_state::PageState;
use super::sink::TokenSink;

/// Tokenizes `html`, which is possibly invalid UTF-8, to its end or until `page.needs_restart` is set.
pub(super) fn tokenize_document(mut html: &[u8], page: &mut PageState, sink: &mut impl TokenSink) {
    let mut output = TokenDispatcher::new(page, sink);
    let mut tag = PartialTag::default();
    while !html.is_empty() && !output.page.needs_restart {
        html = fast_path::tokenize(html, &mut output);
        html = tokenize_to_next_tag(html, &mut output, &mut tag);
    }
}

/// Tokenizes any markup, through the next tag that leaves the tokenizer in its data state. Returns the remaining input.
fn tokenize_to_next_tag<'a>(
    html: &'a [u8],
    output: &mut TokenDispatcher<impl TokenSink>,
    tag: &mut PartialTag,
) -> &'a [u8] {
    let emitter = PageEmitter { output, tag, position: 0, has_ended_tag: false };
    match Tokenizer::new_with_emitter(html, emitter).next() {
        Some(Ok(position)) => html.get(position..).unwrap_or_default(),
        None => &[],
    }
}

/// The tag being tokenized.
#[derive(Debug, Default)]
struct PartialTag {
    name: Vec<u8>,
    last_start_name: Vec<u8>,
    comment: Vec<u8>,
    is_end: bool,
    self_closing: bool,
    /// The name of the current attribute, until its value begins.
    attribute_name: Vec<u8>,
    /// The current attribute, if the parser uses it.
    attribute: Option<Attribute>,
    values: Vec<u8>,
    spans: [Option<Range<usize>>; Attribute::COUNT],
}

impl PartialTag {
    fn reset(&mut self, is_end: bool) {
        self.name.clear();
        self.attribute_name.clear();
        self.values.clear();
        self.spans = Default::default();
        (self.is_end, self.self_closing, self.attribute) = (is_end, false, None);
    }

    fn end_attribute_name(&mut self) {
        if self.attribute_name.is_empty() {
            return;
        }
        // Of duplicate attributes, the first is used.
        self.attribute = Attribute::from_name(&self.attribute_name).filter(|&attribute| {
            self.spans[attribute as usize].is_none() && Element::from_name(&self.name).needs_attributes()
        });
        if let Some(attribute) = self.attribute {
            self.spans[attribute as usize] = Some(self.values.len()..self.values.len());
        }
        self.attribute_name.clear();
    }

    fn as_start_tag(&self) -> Tag<'_> {
        let values = self.spans.each_ref().map(|span| self.values.get(span.clone()?));
        Tag { name: &self.name, element: Element::from_name(&self.name), self_closing: self.self_closing, values }
    }
}

struct PageEmitter<'a, 'b, S> {
    output: &'a mut TokenDispatcher<'b, S>,
    tag: &'a mut PartialTag,
    position: usize,
    has_ended_tag: bool,
}

impl<S: TokenSink> PageEmitter<'_, '_, S> {
    fn end_attribute_name(&mut self) {
        if S::IS_ENABLED && !self.tag.attribute_name.is_empty() {
            self.output.attributes.push_name(&self.tag.attribute_name);
        }
        self.tag.end_attribute_name();
    }
}

impl<S: TokenSink> Emitter for PageEmitter<'_, '_, S> {
    /// The only token is the input offset at which the fast path resumes.
    type Token = usize;

    fn pop_token(&mut self) -> Option<usize> {
        mem::take(&mut self.has_ended_tag).then_some(self.position)
    }

    fn move_position(&mut self, offset: isize) {
        self.position = self.position.wrapping_add_signed(offset);
    }

    fn emit_string(&mut self, text: &[u8]) {
        self.output.dispatch_text(text);
    }

    fn init_start_tag(&mut self) {
        self.tag.reset(false);
        self.output.attributes.clear();
    }

    fn init_end_tag(&mut self) {
        self.tag.reset(true);
    }

    fn push_tag_name(&mut self, part: &[u8]) {
        self.tag.name.extend_from_slice(part);
    }

    fn set_self_closing(&mut self) {
        self.tag.self_closing = true;
    }

    fn init_attribute(&mut self) {
        self.end_attribute_name();
    }

    fn push_attribute_name(&mut self, part: &[u8]) {
        self.tag.attribute_name.extend_from_slice(part);
    }

    fn push_attribute_value(&mut self, part: &[u8]) {
        self.end_attribute_name();
        if S::IS_ENABLED {
            self.output.attributes.push_value(part);
        }
        let tag = &mut *self.tag;
        if let Some(span) = tag.attribute.and_then(|attribute| tag.spans[attribute as usize].as_mut()) {
            tag.values.extend_from_slice(part);
            span.end = tag.values.len();
        }
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        if self.tag.is_end {
            self.output.dispatch_end_tag(&self.tag.name);
            self.has_ended_tag = true;
            return None;
        }
        self.end_attribute_name();
        self.tag.last_start_name.clone_from(&self.tag.name);
        let state = self.output.dispatch_start_tag(&self.tag.as_start_tag());
        self.has_ended_tag = state.is_none();
        state
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        self.tag.is_end && self.tag.name == self.tag.last_start_name
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&mut self) -> bool {
        self.output.page.allows_cdata()
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    fn init_comment(&mut self) {
        self.tag.comment.clear();
    }

    fn push_comment(&mut self, part: &[u8]) {
        if S::IS_ENABLED {
            self.tag.comment.extend_from_slice(part);
        }
    }

    fn emit_current_comment(&mut self) {
        self.output.sink.handle_comment(&self.tag.comment);
    }

    // Errors, doctypes and processing instructions are ignored.
    fn set_last_start_tag(&mut self, _: Option<&[u8]>) {}
    fn emit_eof(&mut self) {}
    fn emit_error(&mut self, _: Error) {}
    fn init_doctype(&mut self) {}
    fn push_doctype_name(&mut self, _: &[u8]) {}
    fn set_force_quirks(&mut self) {}
    fn set_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn set_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_public_identifier(&mut self, _: &[u8]) {}
    fn push_doctype_system_identifier(&mut self, _: &[u8]) {}
    fn emit_current_doctype(&mut self) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn emit_current_processing_instruction(&mut self) {}
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::html::sink::StartTag;

    /// Serialises tokens, with delimiters that do not occur in `FRAGMENTS`.
    impl TokenSink for Vec<u8> {
        fn handle_start_tag(&mut self, tag: &StartTag) {
            let attributes: Vec<_> = tag.attributes.iter().collect();
            self.extend(format!("{{{:?} {attributes:?} {}}}", tag.name, tag.self_closing).bytes());
        }

        fn handle_end_tag(&mut self, name: &[u8]) {
            self.extend([b"{/", name, b"}"].concat());
        }

        fn handle_text(&mut self, text: &[u8]) {
            self.extend(text);
        }

        fn handle_comment(&mut self, text: &[u8]) {
            self.extend([b"{!", text, b"}"].concat());
        }
    }

    const FRAGMENTS: &str = "<a href=\"x\">|<a href=y rel='nofollow'>|<a |<p |<p|<A|</a>|</p |</|<|>|>|/>|/| | |\n|\r|\r\n|\t|\0|\x0C|=|=|\"|\"|'\
        |href|HREF|href=|href=\"|rel=nofollow|src=z|class=\"c\"|x|é|#|&|&amp;|&amp|&lt;|&nbsp;|&#39;|&#8203;|&quot;|&gt;|&not|&#x|&#1\
        |<!--|-->|--!>|-|<!|<!-->|<?|<?x |?>|<!doctype |<![CDATA[|]]>|<script>|</script>|</script|<title>|</title>|<style>|</style>\
        |<svg>|</svg>|<desc>|<div>|<template>|</template>|<iframe |</iframe>|<base |<link rel=next |<meta charset=|latin1|<textarea>\
        |<p id='|'>|&copy=|&#x27;|&#038;|&#039;|&#8217;|</SCRIPT>|<script/>";

    #[test]
    fn fast_path_matches_html5gum() {
        let fragments: Vec<&str> = FRAGMENTS.split('|').collect();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..30_000 {
            let html: String = (0..random.usize(..30)).map(|_| fragments[random.usize(..fragments.len())]).collect();
            let (mut actual, mut expected) = (PageState::new("bot"), PageState::new("bot"));
            let (mut with_sink, mut actual_tokens, mut expected_tokens) = (PageState::new("bot"), vec![], vec![]);
            tokenize_document(html.as_bytes(), &mut actual, &mut ());
            tokenize_document(html.as_bytes(), &mut with_sink, &mut actual_tokens);
            let output = &mut TokenDispatcher::new(&mut expected, &mut expected_tokens);
            // One tokenizer for the whole page, which also checks the offsets where the fast path resumes.
            let emitter = PageEmitter { output, tag: &mut PartialTag::default(), position: 0, has_ended_tag: false };
            Tokenizer::new_with_emitter(html.as_str(), emitter).for_each(drop);
            assert_eq!(actual.encoding, expected.encoding, "{html:?}");
            if !expected.needs_restart {
                assert_eq!(format!("{actual:?}"), format!("{expected:?}"), "{html:?}");
                assert_eq!(format!("{with_sink:?}"), format!("{expected:?}"), "{html:?}");
                assert_eq!(actual_tokens, expected_tokens, "{html:?}");
            }
        }
    }
}

//! Passes each token to the [`PageState`] and to a [`TokenSink`].

use html5gum::State;

use super::element::Tag;
use super::page_state::PageState;
use super::sink::{AttributeList, StartTag, TokenSink};

pub(super) struct TokenDispatcher<'a, S> {
    pub page: &'a mut PageState,
    pub sink: &'a mut S,
    /// The attributes of the current tag. Filled only if [`TokenSink::IS_ENABLED`].
    pub attributes: AttributeList,
}

impl<'a, S: TokenSink> TokenDispatcher<'a, S> {
    pub fn new(page: &'a mut PageState, sink: &'a mut S) -> Self {
        Self { page, sink, attributes: AttributeList::default() }
    }

    #[inline(always)]
    pub fn dispatch_text(&mut self, text: &[u8]) {
        self.page.add_text(text);
        self.sink.handle_text(text);
    }

    #[inline(always)]
    pub fn dispatch_end_tag(&mut self, name: &[u8]) {
        self.page.handle_end_tag(name);
        self.sink.handle_end_tag(name);
    }

    /// Returns the tokenizer state for the element's content, unless that is the data state.
    #[inline(always)]
    pub fn dispatch_start_tag(&mut self, tag: &Tag) -> Option<State> {
        self.send_start_tag_to_sink(tag.name, tag.self_closing);
        self.page.handle_start_tag(tag)
    }

    #[inline(always)]
    pub fn send_start_tag_to_sink(&mut self, name: &[u8], self_closing: bool) {
        let is_xml = self.page.is_xml();
        self.sink.handle_start_tag(&StartTag { name, attributes: &self.attributes, self_closing, is_xml });
    }
}

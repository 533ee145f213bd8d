//! Interprets tags and text: the subset of HTML tree construction that link and text extraction needs.

use std::mem;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use html5gum::State;
use mannerly_core::media_type::may_be_html;
use mannerly_core::model::directives::Directives;

use super::element::{Attribute, Element, Tag};
use super::foreign_content::ForeignContent;
use super::limits::{MAX_FEEDS, MAX_HREF_BYTES, MAX_TITLE_BYTES};
use super::links::{HrefList, LinkRole};
use super::refresh::parse_refresh_url;
use super::text_blocks::TextBlocks;
use crate::charset;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Syntax {
    #[default]
    Html,
    /// Served as `application/xhtml+xml`, where `<script/>` is a complete element.
    Xml,
}

/// How the text before the next tag is treated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum TextMode {
    #[default]
    Visible,
    Hidden,
    Title,
}

/// The parser's state and output for the current page.
#[derive(Debug, Default)]
pub(super) struct PageState {
    pub agent_token: String,
    pub hrefs: HrefList,
    pub refresh_href: Option<String>,
    pub feed_hrefs: Vec<String>,
    /// The title and the visible text.
    pub text: Vec<u8>,
    pub blocks: TextBlocks,
    pub directives: Directives,
    pub has_script: bool,
    pub tdm_reservation: Option<bool>,
    pub encoding: Option<&'static Encoding>,
    /// Whether the page declared an encoding other than the one it is being parsed in.
    pub needs_restart: bool,
    /// The range of the title in `text`.
    title: Option<Range<usize>>,
    text_mode: TextMode,
    syntax: Syntax,
    foreign: ForeignContent,
    /// The number of open `<template>` elements, whose content is inert.
    open_templates: usize,
    /// The number of open declarative shadow roots. Their content is rendered, but is outside the document tree.
    open_shadow_roots: usize,
}

impl PageState {
    pub fn new(agent_token: &str) -> Self {
        Self { agent_token: agent_token.to_owned(), ..Self::default() }
    }

    /// Resets the state for a new page, reusing the buffers.
    pub fn reset(&mut self, encoding: Option<&'static Encoding>, syntax: Syntax) {
        let Self { agent_token, mut hrefs, mut text, mut blocks, .. } = mem::take(self);
        hrefs.clear();
        text.clear();
        blocks.clear();
        *self = Self { agent_token, hrefs, text, blocks, encoding, syntax, ..Self::default() };
    }

    pub fn get_title(&self) -> Option<String> {
        let raw = self.text.get(self.title.clone()?)?;
        let mut title = String::new();
        for word in raw.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
            title.push_str(&String::from_utf8_lossy(word.get(..2 * MAX_TITLE_BYTES).unwrap_or(word)));
            title.push(' ');
            if title.len() > MAX_TITLE_BYTES {
                break;
            }
        }
        title.truncate(title.floor_char_boundary(MAX_TITLE_BYTES));
        title.truncate(title.trim_ascii_end().len());
        Some(title).filter(|title| !title.is_empty())
    }

    pub fn is_in_foreign_content(&self) -> bool {
        self.foreign.is_open()
    }

    pub fn is_xml(&self) -> bool {
        self.syntax == Syntax::Xml
    }

    pub fn allows_cdata(&self) -> bool {
        self.syntax == Syntax::Xml || self.foreign.is_current()
    }

    #[inline]
    pub fn add_text(&mut self, text: &[u8]) {
        if self.text_mode == TextMode::Hidden || self.open_templates > 0 {
            return;
        }
        self.text.extend_from_slice(text);
        if let (TextMode::Title, Some(title)) = (self.text_mode, &mut self.title) {
            title.end = self.text.len();
        }
    }

    #[inline]
    pub fn handle_end_tag(&mut self, name: &[u8]) {
        self.text_mode = TextMode::Visible;
        self.blocks.handle_tag(name, false, self.text.len());
        if self.foreign.is_open() {
            self.foreign.handle_end_tag(name);
        }
        if name == b"template" {
            let count = if self.open_templates > 0 { &mut self.open_templates } else { &mut self.open_shadow_roots };
            *count = count.saturating_sub(1);
        }
    }

    /// The equivalent of [`Self::handle_start_tag`] for [`Element::Other`] outside foreign content.
    #[inline]
    pub fn handle_other_start_tag(&mut self, name: &[u8]) {
        self.blocks.handle_tag(name, true, self.text.len());
        self.text_mode = TextMode::Visible;
    }

    /// Returns the tokenizer state for the element's content, unless that is the data state.
    pub fn handle_start_tag(&mut self, tag: &Tag) -> Option<State> {
        let is_foreign =
            (self.foreign.is_open() || tag.element == Element::ForeignRoot) && self.foreign.handle_start_tag(tag);
        self.text_mode = TextMode::Visible;
        self.blocks.handle_tag(tag.name, true, self.text.len());
        self.has_script |= tag.element == Element::Script;
        if self.open_templates == 0 && (!is_foreign || tag.element == Element::Anchor) {
            self.handle_attributes(tag);
        }
        if tag.self_closing && (is_foreign || self.syntax == Syntax::Xml) {
            return None;
        }
        if matches!(tag.element, Element::Script | Element::HiddenRawText | Element::Iframe) {
            self.text_mode = TextMode::Hidden;
        }
        if is_foreign { None } else { self.open_html_element(tag) }
    }

    fn open_html_element(&mut self, tag: &Tag) -> Option<State> {
        match tag.element {
            Element::Title if self.title.is_none() && self.open_templates == 0 => {
                self.title = Some(self.text.len()..self.text.len());
                self.text_mode = TextMode::Title;
                Some(State::RcData)
            }
            Element::Title | Element::Textarea => Some(State::RcData),
            Element::Script => Some(State::ScriptData),
            Element::HiddenRawText | Element::Iframe | Element::Xmp => Some(State::RawText),
            Element::Plaintext => Some(State::PlainText),
            // The content of a declarative shadow root is rendered.
            Element::Template if self.open_templates > 0 || tag.get(Attribute::ShadowRootMode).is_none() => {
                self.open_templates += 1;
                None
            }
            Element::Template => {
                self.open_shadow_roots += 1;
                None
            }
            _ => None,
        }
    }

    fn handle_attributes(&mut self, tag: &Tag) {
        let href = tag.get(Attribute::Href);
        match tag.element {
            Element::Anchor => self.hrefs.add(href.or(tag.get(Attribute::XlinkHref)), get_link_role(tag)),
            Element::Frame | Element::Iframe => {
                self.hrefs.add(tag.get(Attribute::Src).filter(|src| !src.is_empty()), LinkRole::Follow);
            }
            Element::Base if self.open_shadow_roots == 0 => self.hrefs.set_base(href),
            Element::Link if tag.has_rel("canonical") => self.hrefs.add(href, LinkRole::Canonical),
            Element::Link if is_page_link(tag) => self.hrefs.add(href, get_link_role(tag)),
            Element::Link if is_feed_link(tag) && self.feed_hrefs.len() < MAX_FEEDS => {
                let href = href.filter(|href| href.len() <= MAX_HREF_BYTES);
                self.feed_hrefs.extend(href.map(|href| String::from_utf8_lossy(href).into_owned()));
            }
            Element::Meta => self.handle_meta(tag),
            _ => {}
        }
    }

    fn handle_meta(&mut self, tag: &Tag) {
        let content = tag.get(Attribute::Content);
        if self.encoding.is_none() {
            let content_type = content.filter(|_| tag.attribute_equals(Attribute::HttpEquiv, "content-type"));
            self.encoding = charset::find_meta_encoding(tag.get(Attribute::Charset), content_type);
            self.needs_restart = self.encoding.is_some_and(|declared| declared != UTF_8);
        }
        let content = || String::from_utf8_lossy(content.unwrap_or_default());
        if tag.attribute_equals(Attribute::Name, "robots") || tag.attribute_equals(Attribute::Name, &self.agent_token) {
            self.directives.add_header(&content(), &self.agent_token);
        }
        if tag.attribute_equals(Attribute::Name, "tdm-reservation") {
            let declared_value = [("1", true), ("0", false)]
                .into_iter()
                .find(|(text, _)| tag.attribute_equals(Attribute::Content, text));
            self.tdm_reservation = self.tdm_reservation.max(declared_value.map(|(_, is_reserved)| is_reserved));
        }
        if tag.attribute_equals(Attribute::HttpEquiv, "refresh") {
            let href = parse_refresh_url(&content()).filter(|href| href.len() <= MAX_HREF_BYTES).map(str::to_owned);
            self.hrefs.add(href.as_ref().map(String::as_bytes), LinkRole::Follow);
            self.refresh_href = self.refresh_href.take().or(href);
        }
    }
}

fn get_link_role(tag: &Tag) -> LinkRole {
    if tag.has_rel("nofollow") { LinkRole::Nofollow } else { LinkRole::Follow }
}

fn is_feed_link(tag: &Tag) -> bool {
    let feed_types = ["application/rss+xml", "application/atom+xml", "application/rdf+xml"];
    tag.has_rel("alternate") && feed_types.iter().any(|feed_type| tag.attribute_equals(Attribute::Type, feed_type))
}

/// Whether a `<link>` refers to another page, as opposed to a style sheet, an icon or a feed.
fn is_page_link(tag: &Tag) -> bool {
    ["next", "prev", "previous"].iter().any(|keyword| tag.has_rel(keyword))
        || tag.has_rel("alternate")
            && !tag.has_rel("stylesheet")
            && !tag.has_rel("icon")
            && may_be_html(tag.get(Attribute::Type).map(String::from_utf8_lossy).as_deref())
}

//! Builds a [`Tree`] from tokens, with the HTML standard's tree construction and limits on depth, size and time.
//!
//! It implements implied start and end tags, scopes, foster parenting and misnested formatting elements. It has no
//! quirks mode or frameset mode, and the content of `<noscript>` and `<template>` becomes ordinary children.

use std::ops::Range;

use mannerly_core::model::content::{ExtractionLimitError, MAX_DEPTH, MAX_NODES};

use super::limits::{Limits, Result};
use super::tag::NodeTag::{self, *};
use super::tree::{AttributeData, NodeId, Tree};
use crate::html::is_breakout_tag;
use crate::html::sink::{StartTag, TokenSink};

/// Offsets are 32 bits wide, and replacing invalid UTF-8 can triple the size.
const MAX_TEXT_BYTES: usize = 1 << 30;
/// Bounds the elements that one token can clone.
const MAX_PENDING_FORMATTING: usize = 6;
/// The standard's limit on the outer loop of the adoption agency algorithm.
const MAX_ADOPTION_STEPS: usize = 8;

#[derive(Clone, Copy)]
struct OpenElement {
    id: NodeId,
    tag: NodeTag,
    /// Whether its children are SVG or MathML.
    has_foreign_content: bool,
    /// Whether it is a `<p>`, or is in one that a block would close. This saves a search for each block.
    is_in_paragraph: bool,
}

pub(crate) struct TreeBuilder {
    tree: Tree,
    bytes: Vec<u8>,
    /// `<html>`, then `<head>` or `<body>`, and so on. The first two are never popped.
    stack: Vec<OpenElement>,
    /// Formatting elements that were closed implicitly, outermost first. They are reopened for the next inline content.
    pending_formatting: Vec<NodeId>,
    /// Whether the last token opened an element that ignores a leading newline.
    skips_newline: bool,
    limits: Limits,
    error: Option<ExtractionLimitError>,
}

impl TokenSink for TreeBuilder {
    fn handle_start_tag(&mut self, token: &StartTag) {
        if !self.check_limits() {
            return;
        }
        let tag = NodeTag::from_name(token.name);
        while self.get_current().has_foreign_content && is_breakout_tag(token.name) {
            self.stack.pop();
        }
        let is_foreign = self.get_current().has_foreign_content;
        if !is_foreign && !self.prepare_for_start_tag(tag, token) {
            return;
        }
        let (name, attributes) = (self.store_text(token.name), self.store_attributes(token));
        let id = self.tree.create_node(tag, name, attributes);
        let is_allowed_in_table = tag.is_table_part() || matches!(tag, Script | Style | Template | Form | Input);
        self.insert_node(id, is_allowed_in_table);
        let is_foreign = is_foreign || matches!(tag, Svg | Math);
        let is_closed = token.self_closing && (is_foreign || token.is_xml);
        // A form between the rows of a table has no children.
        if !(is_closed || tag.is_void() || (tag == Form && self.is_in_table_structure())) {
            self.push_element(id, is_foreign && tag != Foreignobject);
            self.skips_newline = matches!(tag, Pre | Listing | Textarea);
        }
    }

    fn handle_end_tag(&mut self, name: &[u8]) {
        if !self.check_limits() {
            return;
        }
        let tag = NodeTag::from_name(name);
        match tag {
            Html | Head | Body => {}
            _ if tag.is_formatting() => self.close_formatting_element(tag),
            _ if tag == self.get_current().tag && tag != Other && !tag.is_scope_boundary() => drop(self.stack.pop()),
            Br => self.append_empty_element(b"br"),
            P if !self.get_current().is_in_paragraph => self.append_empty_element(b"p"),
            Template => self.close_element(|open| open == Template, |_| false),
            Li => self.close_element(|open| open == Li, |open| open.is_scope_boundary() || matches!(open, Ol | Ul)),
            // The end tag of a form does not close the elements in it.
            Form => self.close_element(|open| open == Form, |open| open.is_special() && open != P),
            _ if tag == Table || tag.is_table_part() => self.close_element(|open| open == tag, is_table_boundary),
            _ if tag.is_heading() => self.close_element(NodeTag::is_heading, NodeTag::is_scope_boundary),
            _ if tag.is_special() => self.close_element(|open| open == tag, NodeTag::is_scope_boundary),
            _ => {
                let has_name = |open: &OpenElement| self.get_bytes(&self.tree.get(open.id).data().text) == name;
                let index = self.stack.iter().rposition(|open| open.tag.is_special() || has_name(open));
                if let Some(index) = index.filter(|index| !self.stack[*index].tag.is_special()) {
                    self.pop_to(index);
                }
            }
        }
    }

    fn handle_text(&mut self, mut text: &[u8]) {
        if !text.is_empty() && std::mem::take(&mut self.skips_newline) {
            text = text.strip_prefix(b"\n").unwrap_or(text);
        }
        if text.is_empty() || text == b"\0" || !self.check_limits() {
            return;
        }
        let is_blank = text.trim_ascii_start().is_empty();
        if self.is_before_body() {
            if is_blank {
                return;
            }
            self.open_body();
        }
        if !(self.pending_formatting.is_empty()
            || matches!(self.get_current().tag, Script | Style | Title | Textarea)
            || (is_blank && self.is_in_table_structure()))
        {
            self.reopen_formatting_elements();
        }
        let range = self.store_text(text);
        match self.tree.get(self.get_current().id).last_child() {
            Some(last) if last.tag() == Text && last.data().text.end == range.start => {
                let index = last.id().index();
                self.tree.nodes[index].text.end = range.end;
            }
            _ => {
                let id = self.tree.create_node(Text, range, 0..0);
                self.insert_node(id, is_blank);
            }
        }
    }

    fn handle_comment(&mut self, text: &[u8]) {
        let tag = match text {
            b"$" | b"$?" | b"$!" => SuspenseStart,
            b"/$" => SuspenseEnd,
            _ => return,
        };
        if self.check_limits() {
            let id = self.tree.create_node(tag, 0..0, 0..0);
            self.insert_node(id, true);
        }
    }
}

impl TreeBuilder {
    pub fn new() -> Self {
        let document =
            OpenElement { id: NodeId::DOCUMENT, tag: Document, has_foreign_content: false, is_in_paragraph: false };
        let mut builder = Self {
            tree: Tree::new(),
            bytes: Vec::with_capacity(64 << 10),
            stack: vec![document],
            pending_formatting: Vec::new(),
            skips_newline: false,
            limits: Limits::start(),
            error: None,
        };
        builder.open_implied_element(b"html");
        builder.stack.remove(0);
        builder.open_implied_element(b"head");
        builder
    }

    /// Returns the tree, and the limits for the rest of the extraction.
    pub fn finish(mut self) -> Result<(Tree, Limits)> {
        if self.stack[1].tag == Head {
            self.open_body();
        }
        self.check_limits();
        if let Some(error) = self.error {
            return Err(error);
        }
        let mut tree = self.tree;
        tree.text = String::from_utf8(self.bytes).unwrap_or_else(|error| decode_lossily(error.as_bytes(), &mut tree));
        Ok((tree, self.limits))
    }

    /// Returns `false` once a limit has been exceeded.
    #[inline]
    fn check_limits(&mut self) -> bool {
        self.skips_newline = false;
        if self.stack.len() > MAX_DEPTH {
            self.error = Some(ExtractionLimitError::Depth);
        } else if self.tree.nodes.len() > MAX_NODES || self.bytes.len() > MAX_TEXT_BYTES {
            self.error = Some(ExtractionLimitError::Nodes);
        } else if let Err(error) = self.limits.check(0) {
            self.error = Some(error);
        }
        self.error.is_none()
    }

    #[inline]
    fn get_current(&self) -> OpenElement {
        self.stack[self.stack.len() - 1]
    }

    fn get_bytes(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    fn is_before_body(&self) -> bool {
        self.stack[1].tag == Head && matches!(self.stack[2..], [] | [OpenElement { tag: Noscript, .. }])
    }

    fn is_in_table_structure(&self) -> bool {
        matches!(self.get_current().tag, Table | Tbody | Thead | Tfoot | Tr)
    }

    /// Closes and opens the elements that `tag` implies. Returns `false` if the tag creates no element.
    fn prepare_for_start_tag(&mut self, tag: NodeTag, token: &StartTag) -> bool {
        if self.is_before_body() && !tag.is_metadata() && !matches!(tag, Html | Head) {
            self.open_body();
        }
        match tag {
            Html | Head | Body => {
                let index = usize::from(tag != Html);
                let id = self.stack[index].id;
                if self.stack[index].tag == tag && self.tree.get(id).data().attributes.is_empty() {
                    self.tree.nodes[id.index()].attributes = self.store_attributes(token);
                }
                return false;
            }
            _ if tag.is_table_part() => return self.prepare_for_table_part(tag),
            Form if self.find_open_element(|open| open == Form, |open| open == Template).is_some() => return false,
            Li => self.close_element(|open| open == Li, is_item_boundary),
            Dd | Dt => self.close_element(|open| matches!(open, Dd | Dt), is_item_boundary),
            Table => self.close_element(|open| open == Table, |open| matches!(open, Td | Th | Caption | Template)),
            A | Nobr => self.close_formatting_element(tag),
            Button => self.close_element(|open| open == Button, NodeTag::is_scope_boundary),
            OptionElement => self.close_element(|open| open == OptionElement, |_| true),
            Optgroup => {
                [OptionElement, Optgroup].into_iter().for_each(|tag| self.close_element(|open| open == tag, |_| true))
            }
            Rp | Rt => self.close_element(|open| matches!(open, Rp | Rt), |_| true),
            Input | Select => {
                self.close_element(|open| open == Select, |open| !matches!(open, OptionElement | Optgroup))
            }
            _ => {}
        }
        if tag.closes_paragraph() {
            if self.get_current().is_in_paragraph {
                self.close_element(|open| open == P, |_| false);
            }
            if tag.is_heading() && self.get_current().tag.is_heading() {
                self.stack.pop();
            }
        } else if !self.pending_formatting.is_empty() && !tag.is_metadata() {
            self.reopen_formatting_elements();
        }
        true
    }

    fn prepare_for_table_part(&mut self, tag: NodeTag) -> bool {
        let is_parent = |open| match open {
            Tr => matches!(tag, Td | Th),
            Tbody | Thead | Tfoot => matches!(tag, Td | Th | Tr),
            Colgroup => tag == Col,
            _ => is_table_boundary(open),
        };
        let Some(index) = self.find_open_element(is_parent, |_| false) else { return false };
        self.stack.truncate(index + 1);
        self.pending_formatting.clear();
        match (self.get_current().tag, tag) {
            (Table, Td | Th | Tr) => self.open_implied_element(b"tbody"),
            (Table, Col) => self.open_implied_element(b"colgroup"),
            _ => {}
        }
        if matches!(tag, Td | Th) && matches!(self.get_current().tag, Tbody | Thead | Tfoot) {
            self.open_implied_element(b"tr");
        }
        true
    }

    /// The stack index of the innermost element that `is_target`, unless one that `is_boundary` is inside it.
    #[inline]
    fn find_open_element(
        &self,
        is_target: impl Fn(NodeTag) -> bool,
        is_boundary: impl Fn(NodeTag) -> bool,
    ) -> Option<usize> {
        let index = self.stack.iter().rposition(|open| is_target(open.tag) || is_boundary(open.tag))?;
        is_target(self.stack[index].tag).then_some(index)
    }

    #[inline]
    fn close_element(&mut self, is_target: impl Fn(NodeTag) -> bool, is_boundary: impl Fn(NodeTag) -> bool) {
        if let Some(index) = self.find_open_element(is_target, is_boundary) {
            self.pop_to(index);
        }
    }

    /// Pops the element at `index` and those inside it.
    fn pop_to(&mut self, index: usize) {
        if self.stack[index..].iter().any(|open| open.tag.is_scope_boundary()) {
            self.pending_formatting.clear();
        } else if index + 1 < self.stack.len() {
            let formatting = self.stack[index + 1..].iter().filter(|open| open.tag.is_formatting());
            self.pending_formatting.splice(..0, formatting.map(|open| open.id));
            self.pending_formatting.truncate(MAX_PENDING_FORMATTING);
        }
        self.stack.truncate(index);
    }

    /// The adoption agency algorithm: each block that is open in the formatting element moves out of it.
    fn close_formatting_element(&mut self, tag: NodeTag) {
        if let Some(index) = self.pending_formatting.iter().rposition(|id| self.tree.get(*id).tag() == tag) {
            self.pending_formatting.remove(index);
            return;
        }
        for _ in 0..MAX_ADOPTION_STEPS {
            let Some(index) = self.find_open_element(|open| open == tag, NodeTag::is_scope_boundary) else { return };
            let Some(offset) = self.stack[index..].iter().position(|open| open.tag.is_special()) else {
                return self.pop_to(index);
            };
            let inner = self.stack.split_off(index);
            for open in inner[1..offset].iter().filter(|open| open.tag.is_formatting()) {
                self.open_clone(open.id);
            }
            let block = inner[offset];
            self.insert_node(block.id, false);
            self.stack.push(block);
            let clone = self.clone_element(inner[0].id);
            self.tree.move_children(block.id, clone, None);
            self.tree.insert(clone, block.id, None);
            self.push_element(clone, false);
            self.stack.extend(&inner[offset + 1..]);
        }
    }

    fn reopen_formatting_elements(&mut self) {
        for id in std::mem::take(&mut self.pending_formatting) {
            self.open_clone(id);
        }
    }

    fn clone_element(&mut self, id: NodeId) -> NodeId {
        let data = self.tree.get(id).data().clone();
        self.tree.create_node(data.tag, data.text, data.attributes)
    }

    fn open_clone(&mut self, id: NodeId) {
        let clone = self.clone_element(id);
        self.insert_node(clone, false);
        self.push_element(clone, false);
    }

    fn open_body(&mut self) {
        self.stack.truncate(1);
        self.open_implied_element(b"body");
    }

    fn open_implied_element(&mut self, name: &[u8]) {
        let range = self.store_text(name);
        let id = self.tree.create_node(NodeTag::from_name(name), range, 0..0);
        self.insert_node(id, !matches!(name, b"p" | b"br"));
        self.push_element(id, false);
    }

    fn append_empty_element(&mut self, name: &[u8]) {
        if !self.is_before_body() {
            self.open_implied_element(name);
            self.stack.pop();
        }
    }

    #[inline]
    fn push_element(&mut self, id: NodeId, has_foreign_content: bool) {
        let tag = self.tree.get(id).tag();
        let is_in_paragraph =
            tag == P || (self.get_current().is_in_paragraph && tag != Button && !tag.is_scope_boundary());
        self.stack.push(OpenElement { id, tag, has_foreign_content, is_in_paragraph });
    }

    /// Appends `id` to the current element. Content that is outside the cells of a table is inserted before the table.
    #[inline]
    fn insert_node(&mut self, id: NodeId, is_allowed_in_table: bool) {
        if !is_allowed_in_table
            && self.is_in_table_structure()
            && let Some(index) = self.find_open_element(|open| open == Table, is_table_boundary)
            && let Some(parent) = self.tree.get(self.stack[index].id).parent()
        {
            self.tree.insert(id, parent.id(), Some(self.stack[index].id));
        } else {
            self.tree.insert(id, self.get_current().id, None);
        }
    }

    #[inline]
    fn store_text(&mut self, text: &[u8]) -> Range<u32> {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(text);
        start..self.bytes.len() as u32
    }

    fn store_attributes(&mut self, token: &StartTag) -> Range<u32> {
        let (base, first_index) = (self.store_text(token.attributes.bytes()).start, self.tree.attributes.len() as u32);
        let to_offset = |offset: usize| base.wrapping_add(offset as u32);
        self.tree.attributes.extend(token.attributes.spans().iter().map(|span| AttributeData {
            name: to_offset(span.start)..to_offset(span.value_start),
            value: to_offset(span.value_start)..to_offset(span.end),
        }));
        first_index..self.tree.attributes.len() as u32
    }
}

fn is_table_boundary(tag: NodeTag) -> bool {
    matches!(tag, Table | Template)
}

/// Whether a new list item leaves open the items outside `tag`.
fn is_item_boundary(tag: NodeTag) -> bool {
    tag.is_special() && !matches!(tag, Address | Div | P)
}

/// Replaces the invalid UTF-8 in `bytes`, and updates the ranges in `tree` to refer to the result.
fn decode_lossily(bytes: &[u8], tree: &mut Tree) -> String {
    let mut text = String::with_capacity(bytes.len());
    // Cloned elements share a range, which is decoded once.
    let mut decoded_ranges = foldhash::HashMap::default();
    let attribute_ranges = tree.attributes.iter_mut().flat_map(|data| [&mut data.name, &mut data.value]);
    for range in tree.nodes.iter_mut().map(|node| &mut node.text).chain(attribute_ranges) {
        let decoded_range = decoded_ranges.entry(range.clone()).or_insert_with(|| {
            let start = text.len() as u32;
            text.push_str(&String::from_utf8_lossy(&bytes[range.start as usize..range.end as usize]));
            start..text.len() as u32
        });
        *range = decoded_range.clone();
    }
    text
}

#[cfg(test)]
pub(super) mod tests;

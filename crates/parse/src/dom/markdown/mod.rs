//! Converts a page's main content to CommonMark, with GitHub Flavored Markdown tables.

mod attributes;
mod emphasis;
mod formula;
mod spacing;
mod table;
#[cfg(test)]
pub(super) mod tests;
mod writer;

use mannerly_core::model::content::{ExtractionLimitError, MAX_DEPTH};

use self::attributes::{find_code_language, get_image_sources};
use self::formula::convert_formula;
use self::spacing::is_separate_phrase;
use self::table::{TableBuilder, is_header_cell, is_layout_table};
use self::writer::{BlockContext, MarkdownWriter, Separator, build_fence};
use super::content::{Icon, Retention, Selection, find_icon, is_line_number, is_tex_container};
use super::limits::{Limits, Result};
use super::tag::NodeTag;
use super::text::{collapse_whitespace, get_filtered_text};
use super::tree::{Node, NodeId, Tree};
use crate::html::base_url::ReferenceResolver;

/// CommonMark allows at most nine digits in a list item number.
const MAX_ITEM_NUMBER: u32 = 999_999_999;

/// Converts the nodes in `selection`.
pub(crate) fn convert_to_markdown(
    tree: &Tree,
    limits: &Limits,
    resolver: &ReferenceResolver,
    selection: &Selection,
) -> Result<String> {
    let mut converter = Converter {
        limits,
        resolver,
        selection,
        writer: MarkdownWriter::default(),
        depth: 0,
        next_item_number: None,
        is_in_code: false,
        last_image: None,
    };
    converter.convert_children(tree.get(NodeId::DOCUMENT))?;
    let markdown = converter.writer.finish();
    Ok(if markdown.is_empty() { markdown } else { markdown + "\n" })
}

struct Converter<'a> {
    limits: &'a Limits,
    resolver: &'a ReferenceResolver,
    selection: &'a Selection,
    writer: MarkdownWriter,
    depth: usize,
    /// `Some` inside an ordered list.
    next_item_number: Option<u32>,
    is_in_code: bool,
    /// The destination of the last image, unless text has followed it.
    last_image: Option<String>,
}

impl Converter<'_> {
    fn convert_children(&mut self, parent: Node) -> Result<()> {
        if self.depth > MAX_DEPTH {
            return Err(ExtractionLimitError::Depth);
        }
        self.depth += 1;
        for child in parent.children() {
            self.limits.check(self.writer.len())?;
            match self.selection.get_retention(child) {
                Retention::Dropped => self.skip_node(child),
                retention => {
                    if retention == Retention::BlockStart {
                        self.writer.request_separator(Separator::Space);
                    }
                    match child.text() {
                        Some(text) => self.convert_text(text),
                        None => {
                            if !self.is_in_code && is_separate_phrase(child) {
                                self.writer.request_separator(Separator::Space);
                            }
                            self.convert_element(child)?;
                        }
                    }
                }
            }
        }
        self.depth -= 1;
        Ok(())
    }

    /// A dropped block still separates the text around it, and a dropped item still has a number.
    fn skip_node(&mut self, node: Node) {
        match node.tag() {
            NodeTag::Li => drop(self.take_item_number()),
            tag if tag.is_block() => self.writer.request_separator(Separator::Block),
            _ => {}
        }
    }

    fn convert_text(&mut self, text: &str) {
        self.last_image.take_if(|_| !text.trim_ascii_start().is_empty());
        if self.is_in_code { self.writer.write_code(text) } else { self.writer.write_text(text) }
    }

    fn convert_element(&mut self, element: Node) -> Result<()> {
        let (tag, allows_blocks) = (element.tag(), self.writer.context == BlockContext::Blocks);
        if self.convert_leaf(element) {
            return Ok(());
        }
        match tag {
            NodeTag::A => match element.get_attribute("href").and_then(|href| self.format_destination(href)) {
                Some(destination) => self.convert_inline_span(element, "[", format!("]({destination})")),
                None => self.convert_children(element),
            },
            NodeTag::Code | NodeTag::Kbd | NodeTag::Samp | NodeTag::Tt => {
                let was_in_code = std::mem::replace(&mut self.is_in_code, true);
                self.convert_children(element).map(|()| self.is_in_code = was_in_code)
            }
            NodeTag::Em | NodeTag::I | NodeTag::Var | NodeTag::Cite | NodeTag::Dfn if !self.is_in_code => {
                self.convert_inline_span(element, "*", "*".into())
            }
            NodeTag::Strong | NodeTag::B if !self.is_in_code => self.convert_inline_span(element, "**", "**".into()),
            NodeTag::Del | NodeTag::S | NodeTag::Strike => self.convert_inline_span(element, "~~", "~~".into()),
            // Without these, 2 to the 31st would read as 231.
            NodeTag::Sup if !self.is_in_code => self.convert_inline_span(element, "<sup>", "</sup>".into()),
            NodeTag::Sub if !self.is_in_code => self.convert_inline_span(element, "<sub>", "</sub>".into()),
            _ if tag.is_preformatted() => self.convert_code_block(element),
            _ if tag.is_heading() && allows_blocks => self.convert_heading(element),
            NodeTag::Ul | NodeTag::Ol | NodeTag::Menu if allows_blocks => self.convert_list(element),
            // A list of sections is layout, so their headings are not indented.
            NodeTag::Li
                if allows_blocks && element.child_elements().next().map(Node::tag) != Some(NodeTag::Section) =>
            {
                self.convert_list_item(element)
            }
            NodeTag::Blockquote if allows_blocks => {
                self.writer.request_separator(Separator::Block);
                self.writer.push_container("> ".into(), "> ".into());
                self.convert_children(element).map(|()| self.writer.pop_container(Separator::Block))
            }
            NodeTag::Table if allows_blocks => self.convert_table(element),
            NodeTag::Div if allows_blocks => self.convert_div(element),
            NodeTag::Hr if allows_blocks => self.write_lines(["***"].into_iter()),
            _ if tag.is_block() || tag == NodeTag::Button => self.convert_block(element),
            _ => self.convert_children(element),
        }
    }

    /// Writes an element whose children are not converted. Returns `false` if `element` is of another kind.
    fn convert_leaf(&mut self, element: Node) -> bool {
        match element.tag() {
            NodeTag::Br => self.writer.request_separator(Separator::Break),
            NodeTag::Img => self.convert_image(element),
            tag if tag == NodeTag::Math || is_tex_container(element) => {
                if let Some(formula) = convert_formula(element) {
                    let separator = if formula.is_block { Separator::Block } else { Separator::None };
                    self.writer.request_separator(separator);
                    self.writer.write_markup(&formula.markdown);
                    self.writer.request_separator(separator);
                }
            }
            tag => match find_icon(element) {
                Some(icon) if self.writer.is_at_item_start() => self.writer.set_item_prefix(match (icon, tag) {
                    (Icon::Check, NodeTag::Input) => "[x] ",
                    (Icon::Cross, NodeTag::Input) => "[ ] ",
                    (Icon::Check, _) => "✓ ",
                    (Icon::Cross, _) => "✗ ",
                }),
                Some(Icon::Check) => self.writer.write_text(" ✓ "),
                Some(Icon::Cross) if tag != NodeTag::Input => self.writer.write_text(" ✗ "),
                Some(Icon::Cross) => {}
                None => return false,
            },
        }
        true
    }

    fn take_item_number(&mut self) -> Option<u32> {
        let number = self.next_item_number?;
        self.next_item_number.replace((number + 1).min(MAX_ITEM_NUMBER))
    }

    fn convert_block(&mut self, element: Node) -> Result<()> {
        self.writer.request_separator(Separator::Block);
        self.convert_children(element).map(|()| self.writer.request_separator(Separator::Block))
    }

    fn write_lines<'a>(&mut self, lines: impl Iterator<Item = &'a str>) -> Result<()> {
        self.writer.write_lines(lines, |length| self.limits.check(length))
    }

    fn convert_inline_span(&mut self, element: Node, opener: &'static str, closer: String) -> Result<()> {
        let is_span_open = self.writer.begin_span(opener, closer);
        self.convert_children(element)?;
        if is_span_open {
            self.writer.end_span();
        }
        Ok(())
    }

    fn convert_heading(&mut self, heading: Node) -> Result<()> {
        let level = heading.tag().heading_level().unwrap_or(1);
        self.writer.request_separator(Separator::Block);
        self.writer.push_container("#".repeat(level) + " ", String::new());
        self.writer.context = BlockContext::Heading;
        self.convert_children(heading)?;
        self.writer.context = BlockContext::Blocks;
        self.writer.pop_container(Separator::Block);
        Ok(())
    }

    fn convert_list(&mut self, list: Node) -> Result<()> {
        let start = list.get_attribute("start").and_then(|start| start.trim().parse().ok());
        let first = (list.tag() == NodeTag::Ol).then(|| start.unwrap_or(1).min(MAX_ITEM_NUMBER));
        // Only a bullet list or a list that starts at 1 can interrupt a paragraph.
        let is_in_item = list.parent().map(Node::tag) == Some(NodeTag::Li);
        self.writer.request_separator(if is_in_item && first.unwrap_or(1) == 1 {
            Separator::Line
        } else {
            Separator::Block
        });
        let outer = std::mem::replace(&mut self.next_item_number, first);
        self.convert_children(list)?;
        self.next_item_number = outer;
        self.writer.request_separator(Separator::Block);
        Ok(())
    }

    fn convert_list_item(&mut self, item: Node) -> Result<()> {
        let marker = self.take_item_number().map_or_else(|| "- ".to_owned(), |number| format!("{number}. "));
        self.writer.request_separator(Separator::Line);
        self.writer.push_container(marker.clone(), " ".repeat(marker.len()));
        self.convert_children(item).map(|()| self.writer.pop_container(Separator::Line))
    }

    fn convert_code_block(&mut self, pre: Node) -> Result<()> {
        let code = get_filtered_text(pre, is_line_number);
        if code.trim().is_empty() {
            return Ok(());
        } else if self.writer.context == BlockContext::Cell {
            self.writer.write_code(&code);
            return Ok(());
        }
        let fence = build_fence(&code, 3);
        let opening = format!("{fence}{}", find_code_language(pre).unwrap_or_default());
        let lines = code.split_terminator(['\n', '\r']);
        self.write_lines([opening.as_str()].into_iter().chain(lines).chain([fence.as_str()]))
    }

    fn convert_table(&mut self, table: Node) -> Result<()> {
        let mut rows = Vec::new();
        for row in table.child_elements().flat_map(|section| section.child_elements()) {
            let cells: Vec<_> =
                row.child_elements().filter(|cell| matches!(cell.tag(), NodeTag::Td | NodeTag::Th)).collect();
            if !cells.is_empty() && self.selection.contains(row) {
                rows.push(cells);
            }
        }
        self.convert_rows(table, &rows)
    }

    /// Javadoc's tables are a `<div>` of cells in a CSS grid. The leading header cells give the column count.
    fn convert_div(&mut self, div: Node) -> Result<()> {
        let column_count =
            div.child_elements().take_while(|cell| cell.tag() == NodeTag::Div && is_header_cell(*cell)).count();
        if column_count < 2 {
            return self.convert_block(div);
        }
        let cells: Vec<_> = div.child_elements().collect();
        let rows = cells.chunks(column_count).filter(|row| row.iter().any(|cell| self.selection.contains(*cell)));
        self.convert_rows(div, &rows.map(<[_]>::to_vec).collect::<Vec<_>>())
    }

    /// Writes `rows` as a Markdown table, or as consecutive blocks if `table` is a layout table.
    fn convert_rows(&mut self, table: Node, rows: &[Vec<Node>]) -> Result<()> {
        // Of a page that is laid out as a table, only the cell with the content is kept.
        let kept_cell_count = rows.iter().flatten().filter(|cell| self.selection.contains(**cell)).take(2).count();
        if kept_cell_count < 2 || is_layout_table(table, rows) {
            return self.convert_block(table);
        }
        for caption in table.child_elements().filter(|child| child.tag() == NodeTag::Caption) {
            self.convert_block(caption)?;
        }
        let mut builder = TableBuilder::default();
        for cells in rows {
            for &cell in cells {
                self.limits.check(self.writer.len() + builder.output_bytes())?;
                let outer_writer = std::mem::replace(&mut self.writer, MarkdownWriter::for_cell());
                self.last_image = None;
                self.convert_children(cell)?;
                builder.add_cell(cell, &std::mem::replace(&mut self.writer, outer_writer).finish());
            }
            builder.end_row();
        }
        let has_header = rows.first().is_some_and(|cells| cells.iter().copied().all(is_header_cell));
        self.write_lines(builder.into_lines(has_header).iter().map(String::as_str))
    }

    fn convert_image(&mut self, image: Node) {
        let alt_text = collapse_whitespace(image.get_attribute("alt").unwrap_or_default());
        match get_image_sources(image).find_map(|source| self.format_destination(source)) {
            // Lazy loading repeats the image in `<noscript>`.
            Some(destination) if self.last_image.as_ref() == Some(&destination) => {}
            Some(destination) => self.writer.write_image(&alt_text, self.last_image.insert(destination)),
            None => self.writer.write_text(&alt_text),
        }
    }

    /// Resolves `reference` and escapes it as a link destination. Returns `None` for schemes such as `javascript:`.
    fn format_destination(&self, reference: &str) -> Option<String> {
        let url = self
            .resolver
            .resolve(reference)
            .filter(|url| matches!(url.scheme(), "http" | "https" | "ftp" | "mailto" | "tel"))?;
        let mut destination = String::with_capacity(url.as_str().len());
        for character in url.as_str().chars() {
            match character {
                ' ' => destination.push_str("%20"),
                '(' | ')' | '\\' | '<' | '`' => destination.extend(['\\', character]),
                _ => destination.push(character),
            }
        }
        Some(destination)
    }
}

//! Splits the visible content of a page into blocks, and records the regions that contain them.

use std::ops::Range;

use mannerly_core::model::content::{ExtractionLimitError, MAX_DEPTH};

use super::hints::{Context, Display, Hints, NameHint, is_line_number, read_hints};
use super::text_statistics::TextStatistics;
use crate::dom::limits::{Limits, Result};
use crate::dom::tag::NodeTag;
use crate::dom::tree::{Node, NodeId, Tree};

/// A block with at least this many words outside links counts as prose.
const MIN_PROSE_WORDS: u32 = 12;

/// A run of inline content between block boundaries.
#[derive(Clone, Debug, Default)]
pub(super) struct Block {
    /// The innermost region that contains all of it.
    pub region: usize,
    /// The innermost block-level region.
    pub container: usize,
    /// A range of [`Layout::leaves`].
    pub leaves: Range<usize>,
    /// A range of [`Layout::word_hashes`].
    pub word_hashes: Range<usize>,
    pub text: TextStatistics,
    pub link_word_count: u32,
    /// The union of the contexts of its text.
    pub contexts: Context,
    /// The number of blocks with words that precede it.
    pub index: usize,
}

impl Block {
    pub fn word_count(&self) -> f32 {
        self.text.word_count as f32
    }

    pub fn prose_word_count(&self) -> f32 {
        let count = self.text.word_count - self.link_word_count;
        if count >= MIN_PROSE_WORDS { count as f32 } else { 0.0 }
    }
}

/// Sums over the content of a region.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Totals {
    pub blocks: f32,
    pub words: f32,
    pub link_words: f32,
    pub prose_words: f32,
    pub prices: f32,
    pub headings: f32,
    pub titles: f32,
    pub code_blocks: f32,
    pub images: f32,
    pub controls: f32,
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.blocks += other.blocks;
        self.words += other.words;
        self.link_words += other.link_words;
        self.prose_words += other.prose_words;
        self.prices += other.prices;
        self.headings += other.headings;
        self.titles += other.titles;
        self.code_blocks += other.code_blocks;
        self.images += other.images;
        self.controls += other.controls;
    }
}

/// A visible element.
#[derive(Clone, Debug)]
pub(super) struct Region<'a> {
    pub element: Node<'a>,
    /// Less than the region's own index, except that region 0 is its own parent.
    pub parent: usize,
    pub hints: Hints<'a>,
    /// Its own context and that of its ancestors.
    pub context: Context,
    pub totals: Totals,
}

pub(super) struct Layout<'a> {
    /// In document order. The first is the document.
    pub regions: Vec<Region<'a>>,
    /// The blocks that have words.
    pub blocks: Vec<Block>,
    /// The blocks that have only images, rules or punctuation.
    pub wordless_blocks: Vec<Block>,
    /// The nodes that produce output: text, images, line breaks, formulas and code blocks.
    pub leaves: Vec<Node<'a>>,
    pub word_hashes: Vec<u16>,
}

impl<'a> Layout<'a> {
    /// Lays out the elements in `roots`, even hidden ones, or the whole page if there are none.
    pub fn build(tree: &'a Tree, limits: &Limits, roots: &[NodeId]) -> Result<Self> {
        let document = tree.get(NodeId::DOCUMENT);
        let hints = Hints { display: Display::Block, context: Context::empty(), name_hint: NameHint::None, class: "" };
        let mut regions = Vec::with_capacity(tree.nodes.len() / 2);
        regions.push(Region { element: document, parent: 0, hints, context: hints.context, totals: Totals::default() });
        let layout = Self { regions, blocks: vec![], wordless_blocks: vec![], leaves: vec![], word_hashes: vec![] };
        let mut builder = LayoutBuilder { layout, limits, open_block: None, common_region: 0, container: 0 };
        if roots.is_empty() {
            builder.visit_children(document, 0, 0)?;
        } else {
            let roots: foldhash::HashSet<_> = roots.iter().collect();
            let mut next = document.first_child();
            while let Some(node) = next {
                let is_root = roots.contains(&node.id());
                if is_root {
                    builder.visit_element(node, hints, 0, 0)?;
                }
                next = node.first_child().filter(|_| !is_root).or_else(|| node.skip_subtree(document));
            }
        }
        builder.end_block();
        let mut layout = builder.layout;
        for index in (1..layout.regions.len()).rev() {
            let Region { parent, totals, .. } = layout.regions[index];
            layout.regions[parent].totals.add(totals);
        }
        Ok(layout)
    }

    pub fn get_context(&self, block: &Block) -> Context {
        self.regions[block.region].context
    }

    pub fn get_word_hashes(&self, block: &Block) -> &[u16] {
        &self.word_hashes[block.word_hashes.clone()]
    }

    /// For each region, the sum of `get_value` over the blocks in it.
    pub fn sum_by_region(&self, get_value: impl Fn(&Block) -> f32) -> Vec<f32> {
        let mut sums = vec![0.0; self.regions.len()];
        self.blocks.iter().for_each(|block| sums[block.region] += get_value(block));
        for (index, region) in self.regions.iter().enumerate().skip(1).rev() {
            sums[region.parent] += sums[index];
        }
        sums
    }

    /// For each region, `derive_value` of its index and of its parent's value. The document has `root_value`.
    pub fn inherit_by_region<T: Copy>(&self, root_value: T, mut derive_value: impl FnMut(usize, T) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.regions.len());
        values.push(root_value);
        for (index, region) in self.regions.iter().enumerate().skip(1) {
            values.push(derive_value(index, values[region.parent]));
        }
        values
    }
}

struct LayoutBuilder<'a, 'b> {
    layout: Layout<'a>,
    limits: &'b Limits,
    open_block: Option<Block>,
    /// The innermost open region that contains the start of `open_block`.
    common_region: usize,
    container: usize,
}

impl<'a> LayoutBuilder<'a, '_> {
    fn visit_children(&mut self, parent: Node<'a>, region: usize, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(ExtractionLimitError::Depth);
        }
        let mut is_after_break = false;
        for child in parent.children() {
            match (child.tag(), child.text()) {
                (_, Some(text)) if text.trim_ascii_start().trim_start().is_empty() => self.add_whitespace(child),
                (_, Some(text)) => {
                    is_after_break = false;
                    self.add_leaf(child, region);
                    self.add_text(text, region);
                }
                (NodeTag::Br, _) => {
                    self.add_whitespace(child);
                    if std::mem::replace(&mut is_after_break, true) {
                        self.end_block();
                    }
                }
                (tag, _) if tag.is_element() => {
                    is_after_break = false;
                    self.limits.check(0)?;
                    let hints = read_hints(child, self.layout.regions[region].context);
                    let is_control =
                        matches!(tag, NodeTag::Button | NodeTag::Input | NodeTag::Select | NodeTag::Textarea);
                    self.layout.regions[region].totals.controls += f32::from(is_control);
                    if hints.display != Display::None {
                        self.visit_element(child, hints, region, depth)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn visit_element(&mut self, element: Node<'a>, hints: Hints<'a>, parent: usize, depth: usize) -> Result<()> {
        let (tag, region, outer_container) = (element.tag(), self.layout.regions.len(), self.container);
        let totals = Totals {
            headings: f32::from(tag.is_heading()),
            titles: f32::from(tag == NodeTag::H1),
            code_blocks: f32::from(tag.is_preformatted()),
            images: f32::from(tag == NodeTag::Img),
            ..Totals::default()
        };
        let context = self.layout.regions[parent].context | hints.context;
        self.layout.regions.push(Region { element, parent, hints, context, totals });
        if hints.display == Display::Block {
            self.end_block();
            self.container = region;
        }
        if hints.display == Display::Graphic || matches!(tag, NodeTag::Hr | NodeTag::Img) {
            self.add_leaf(element, region);
        } else if hints.display == Display::Formula || tag.is_preformatted() {
            // Chroma puts the line numbers in a `<pre>` of their own.
            let mut texts =
                element.descendants().filter(|node| node.text().is_some_and(|text| !text.trim().is_empty()));
            if texts.any(|text| !text.parent().is_some_and(is_line_number)) || tag == NodeTag::Math {
                self.add_leaf(element, region);
                element.descendants().filter_map(Node::text).for_each(|text| self.add_text(text, region));
            }
        } else {
            self.visit_children(element, region, depth + 1)?;
        }
        if hints.display == Display::Block {
            self.end_block();
            self.container = outer_container;
        }
        if self.common_region == region {
            self.common_region = parent;
        }
        Ok(())
    }

    fn add_whitespace(&mut self, node: Node<'a>) {
        self.layout.leaves.extend(self.open_block.is_some().then_some(node));
    }

    fn add_leaf(&mut self, node: Node<'a>, region: usize) {
        if self.open_block.is_none() {
            let (leaves, word_hashes) = (self.layout.leaves.len()..0, self.layout.word_hashes.len()..0);
            let (container, index) = (self.container, self.layout.blocks.len());
            self.open_block = Some(Block { region, container, leaves, word_hashes, index, ..Block::default() });
            self.common_region = region;
        }
        self.layout.leaves.push(node);
    }

    fn add_text(&mut self, text: &str, region: usize) {
        let Some(block) = &mut self.open_block else { return };
        let previous_count = block.text.word_count;
        // Only words decide the region, so that an icon before a link does not widen it.
        if previous_count == 0 {
            self.common_region = region;
        }
        block.text.add_text(text, &mut self.layout.word_hashes);
        if block.text.word_count > previous_count {
            block.region = self.common_region;
        }
        block.contexts |= self.layout.regions[region].context;
        if self.layout.regions[region].context.contains(Context::LINK) {
            block.link_word_count += block.text.word_count - previous_count;
        }
    }

    fn end_block(&mut self) {
        let Some(mut block) = self.open_block.take() else { return };
        (block.leaves.end, block.word_hashes.end) = (self.layout.leaves.len(), self.layout.word_hashes.len());
        if block.text.word_count == 0 {
            return self.layout.wordless_blocks.push(block);
        }
        self.layout.regions[block.region].totals.add(Totals {
            blocks: 1.0,
            words: block.word_count(),
            link_words: block.link_word_count as f32,
            prose_words: block.prose_word_count(),
            prices: f32::from(block.text.currency_count > 0 && block.prose_word_count() == 0.0),
            ..Totals::default()
        });
        self.layout.blocks.push(block);
    }
}

//! Decides which blocks are kept, and marks their nodes.

use super::classifier::classify_blocks;
use super::completion::{compute_kept_shares, decide_blocks};
use super::features::BlockFeatures;
use super::hints::Context;
use super::landmarks::{Landmark, find_landmarks};
use super::layout::{Block, Layout};
use super::model::Model;
use super::page_summary::PageSummary;
use crate::dom::limits::{Limits, Result};
use crate::dom::tag::NodeTag;
use crate::dom::tree::{Node, Tree};

/// A page with at most this many blocks has too little context for the model, so its markup decides.
const MAX_SMALL_PAGE_BLOCKS: usize = 24;
/// Of a longer run of images without a text alternative, such as a carousel, the rest is dropped.
const MAX_UNDESCRIBED_IMAGES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retention {
    Dropped,
    Kept,
    /// Kept, and the first leaf of a block.
    BlockStart,
}

/// The leaves of the kept blocks, and their ancestors.
pub(crate) struct Selection(Vec<Retention>);

impl Selection {
    fn from_blocks<'a>(tree: &Tree, layout: &Layout, blocks: impl Iterator<Item = &'a Block>) -> Self {
        let mut retentions = vec![Retention::Dropped; tree.nodes.len()];
        for block in blocks {
            for (index, leaf) in layout.leaves[block.leaves.clone()].iter().enumerate() {
                retentions[leaf.id().index()] = if index == 0 { Retention::BlockStart } else { Retention::Kept };
                for ancestor in leaf.ancestors() {
                    if std::mem::replace(&mut retentions[ancestor.id().index()], Retention::Kept) == Retention::Kept {
                        break;
                    }
                }
            }
        }
        Self(retentions)
    }

    pub fn get_retention(&self, node: Node) -> Retention {
        self.0[node.id().index()]
    }

    pub fn contains(&self, node: Node) -> bool {
        self.get_retention(node) != Retention::Dropped
    }
}

pub(super) fn select_visible_content(tree: &Tree, layout: &Layout) -> Selection {
    let blocks = layout.blocks.iter().chain(&layout.wordless_blocks);
    Selection::from_blocks(tree, layout, blocks.filter(|block| !layout.get_context(block).contains(Context::HIDDEN)))
}

pub(super) fn select_main_content(tree: &Tree, limits: &Limits, layout: &Layout, model: &Model) -> Result<Selection> {
    let landmarks = find_landmarks(layout);
    if layout.blocks.len() <= MAX_SMALL_PAGE_BLOCKS {
        return Ok(select_by_landmarks(tree, layout, &landmarks));
    }
    let features = BlockFeatures::compute(layout, &landmarks, PageSummary::read(layout), model);
    let probabilities = classify_blocks(layout, &features, model, limits)?;
    let is_kept = decide_blocks(layout, &landmarks, &features, probabilities);
    let blocks = layout.blocks.iter().filter(|block| is_kept[block.index]);
    Ok(Selection::from_blocks(tree, layout, blocks.chain(select_wordless_blocks(layout, &landmarks, &is_kept))))
}

/// Images, rules and symbols are kept where the text around them is.
fn select_wordless_blocks<'a>(layout: &'a Layout, landmarks: &[Landmark], is_kept: &[bool]) -> Vec<&'a Block> {
    let (kept_shares, mut selected) = (compute_kept_shares(layout, is_kept), Vec::new());
    for run in layout.wordless_blocks.chunk_by(|left, right| left.index == right.index) {
        let neighbours = [run[0].index.wrapping_sub(1), run[0].index].map(|index| is_kept.get(index) == Some(&true));
        let is_enclosed = neighbours == [true; 2];
        let (mut previous_text, mut undescribed_count) = (None, 0);
        for block in run.iter().filter(|_| neighbours.contains(&true)) {
            let (context, leaf) = (layout.get_context(block), layout.leaves[block.leaves.start]);
            if landmarks[block.region].is_boilerplate
                || context.contains(Context::HIDDEN)
                || kept_shares[block.region] <= if is_enclosed { 0.0 } else { 0.8 }
            {
                continue;
            }
            let is_meaningful = match (leaf.tag(), leaf.get_attribute("alt").filter(|text| !text.is_empty())) {
                (NodeTag::Img, Some(text)) => previous_text.replace(text) != Some(text),
                (NodeTag::Img, None) => {
                    undescribed_count += 1;
                    undescribed_count <= MAX_UNDESCRIBED_IMAGES || context.contains(Context::FIGURE)
                }
                (NodeTag::Hr, _) => is_enclosed,
                // A lone symbol is a control, such as the plus sign of an accordion.
                (NodeTag::Text, _) => {
                    context.intersects(Context::TABLE | Context::CODE | Context::DEFINITION)
                        || block.leaves.len() > 2
                        || leaf.text().is_some_and(|text| text.trim().chars().nth(1).is_some())
                }
                _ => true,
            };
            selected.extend(is_meaningful.then_some(block));
        }
    }
    selected
}

fn select_by_landmarks(tree: &Tree, layout: &Layout, landmarks: &[Landmark]) -> Selection {
    let is_content = |block: &&Block| landmarks[block.region].is_content();
    let is_visible = |block: &&Block| !layout.get_context(block).contains(Context::HIDDEN);
    // All content may be hidden, behind a dialog or until a script has run.
    let has_visible_text = layout.blocks.iter().filter(is_content).any(|block| is_visible(&block));
    let blocks = layout.blocks.iter().chain(&layout.wordless_blocks).filter(is_content);
    Selection::from_blocks(tree, layout, blocks.filter(|block| is_visible(block) || !has_visible_text))
}

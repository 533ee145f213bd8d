//! Turns the model's probabilities into decisions, and corrects those that would leave the content incomplete.

use foldhash::{HashMap, HashSet};

use super::features::{BlockFeatures, RegionPath};
use super::hints::Context;
use super::landmarks::Landmark;
use super::layout::{Block, Layout};
use crate::dom::tag::NodeTag;

/// Below one half, because lost content is worse than retained boilerplate.
const THRESHOLD: f32 = 0.31;
/// The threshold is at most this share of the page's highest probability, so that an unusual page keeps its best text.
const RELATIVE_THRESHOLD: f32 = 0.4;
/// The threshold for a block that the markup calls boilerplate.
const BOILERPLATE_THRESHOLD: f32 = 0.55;
/// The threshold for a block that completes the content around it.
const COMPLETION_THRESHOLD: f32 = 0.1;
/// A manual's page is kept whole if the model keeps this share of what its markup calls content.
const MIN_MANUAL_SHARE: f32 = 0.7;
/// How many blocks after a product's title its price is searched for.
const MAX_PRICE_DISTANCE: usize = 8;

/// Returns whether each block is kept.
pub(super) fn decide_blocks(
    layout: &Layout,
    landmarks: &[Landmark],
    features: &BlockFeatures,
    mut probabilities: Vec<f32>,
) -> Vec<bool> {
    average_item_fields(layout, features.paths(), &mut probabilities);
    exclude_hidden_blocks(layout, &mut probabilities);
    let scale = (RELATIVE_THRESHOLD * probabilities.iter().copied().fold(0.0, f32::max) / THRESHOLD).min(1.0);
    let get_threshold =
        |block: &Block| if landmarks[block.region].is_boilerplate { BOILERPLATE_THRESHOLD } else { THRESHOLD };
    let is_kept =
        layout.blocks.iter().map(|block| probabilities[block.index] >= scale * get_threshold(block)).collect();
    let mut decisions = Decisions { layout, landmarks, probabilities, is_kept };
    decisions.complete_manual();
    decisions.complete_structures();
    decisions.complete_bylines(features.paths());
    if features.page().is_product() {
        decisions.complete_price(features.title_index());
    }
    decisions.complete_headings(features.title_index());
    decisions.drop_duplicates(features.paths());
    decisions.is_kept
}

/// Gives one field, such as the price, the same probability in all items of a list.
fn average_item_fields(layout: &Layout, paths: &[RegionPath], probabilities: &mut [f32]) {
    let get_field = |block: &Block| {
        let path = &paths[block.region];
        let is_field = path.item != 0
            && layout.regions[block.container].element.tag() != NodeTag::P
            && block.prose_word_count() == 0.0;
        is_field.then(|| (layout.regions[path.item].parent, path.signature))
    };
    let mut totals = HashMap::<_, (f32, f32)>::default();
    for (field, block) in layout.blocks.iter().filter_map(|block| Some((get_field(block)?, block))) {
        let (sum, count) = totals.entry(field).or_default();
        (*sum, *count) = (*sum + probabilities[block.index], *count + 1.0);
    }
    for block in &layout.blocks {
        if let Some((sum, count)) = get_field(block).and_then(|field| totals.get(&field)) {
            // A block that the model is sure about is not the same field, whatever its markup.
            let probability = &mut probabilities[block.index];
            *probability = if (*probability - sum / count).abs() < 0.35 { sum / count } else { *probability };
        }
    }
}

/// Hidden text is kept only where it is much of the content, which a script then displays.
fn exclude_hidden_blocks(layout: &Layout, probabilities: &mut [f32]) {
    let is_hidden = |block: &&Block| layout.get_context(block).contains(Context::HIDDEN);
    let get_mass = |block: &Block| probabilities[block.index] * block.word_count();
    let hidden_mass: f32 = layout.blocks.iter().filter(is_hidden).map(get_mass).sum();
    if hidden_mass * 3.0 < layout.blocks.iter().map(get_mass).sum() {
        layout.blocks.iter().filter(is_hidden).for_each(|block| probabilities[block.index] = 0.0);
    }
}

/// For each region, the share of its words that are kept. A region without words has its parent's share.
pub(super) fn compute_kept_shares(layout: &Layout, is_kept: &[bool]) -> Vec<f32> {
    let kept_words = layout.sum_by_region(|block| if is_kept[block.index] { block.word_count() } else { 0.0 });
    layout.inherit_by_region(kept_words[0] / layout.regions[0].totals.words, |index, outer| {
        let words = layout.regions[index].totals.words;
        if words > 0.0 { kept_words[index] / words } else { outer }
    })
}

struct Decisions<'a> {
    layout: &'a Layout<'a>,
    landmarks: &'a [Landmark],
    /// 0 for a block that must not be kept.
    probabilities: Vec<f32>,
    is_kept: Vec<bool>,
}

impl Decisions<'_> {
    fn is_marked_as_content(&self, block: &Block) -> bool {
        self.landmarks[block.region].is_content() && self.probabilities[block.index] > 0.0
    }

    /// A page with code is taken for part of a manual, where a short line or a list of links is content too.
    fn complete_manual(&mut self) {
        let (mut words, mut kept_words, mut code_count, mut byline_count) = (0.0, 0.0, 0, 0);
        let blocks: Vec<_> = self.layout.blocks.iter().filter(|block| self.is_marked_as_content(block)).collect();
        for block in &blocks {
            words += block.word_count();
            kept_words += if self.is_kept[block.index] { block.word_count() } else { 0.0 };
            code_count += usize::from(block.contexts.intersects(Context::CODE | Context::PREFORMATTED));
            byline_count += usize::from(block.contexts.intersects(Context::AUTHOR | Context::DATE));
        }
        if code_count * 20 < blocks.len() || byline_count > 1 || kept_words < MIN_MANUAL_SHARE * words {
            return;
        }
        // Without a marked root, the blocks outside the kept range are probably unmarked menus.
        let has_root = !self.landmarks[0].is_in_root;
        let start = self.is_kept.iter().position(|is_kept| *is_kept).unwrap_or(0);
        let end = self.is_kept.iter().rposition(|is_kept| *is_kept).unwrap_or(0);
        for block in blocks {
            self.is_kept[block.index] |= (start..end).contains(&block.index)
                || (has_root && self.probabilities[block.index] >= COMPLETION_THRESHOLD / 2.0);
        }
    }

    /// Keeps code blocks, and the remaining rows and items of the tables and lists that are mostly kept.
    fn complete_structures(&mut self) {
        let (layout, kept_shares) = (self.layout, compute_kept_shares(self.layout, &self.is_kept));
        let is_in_kept_structure =
            layout.inherit_by_region(false, |index, outer| match layout.regions[index].element.tag() {
                NodeTag::Table | NodeTag::Ul | NodeTag::Ol | NodeTag::Dl => kept_shares[index] > 0.5,
                // An item with many blocks is a card or a post, which has controls of its own.
                NodeTag::Li | NodeTag::Tr | NodeTag::Dd => outer && layout.regions[index].totals.blocks <= 3.0,
                _ => outer,
            });
        for block in &layout.blocks {
            let is_code = block.contexts.contains(Context::PREFORMATTED);
            self.is_kept[block.index] |=
                self.is_marked_as_content(block) && (is_code || is_in_kept_structure[block.region]);
        }
    }

    /// Keeps the author and the date of each kept post, so that a discussion shows who said what.
    fn complete_bylines(&mut self, paths: &[RegionPath]) {
        let layout = self.layout;
        let kept_words = layout.sum_by_region(|block| if self.is_kept[block.index] { block.word_count() } else { 0.0 });
        let is_name = |block: &&Block| block.contexts.contains(Context::AUTHOR) && block.prose_word_count() == 0.0;
        let authored_items: HashSet<_> =
            layout.blocks.iter().filter(is_name).map(|block| paths[block.region].item).collect();
        let mut seen = HashMap::<_, Context>::default();
        for block in &layout.blocks {
            let (item, parts) = (paths[block.region].item, block.contexts & (Context::AUTHOR | Context::DATE));
            // An avatar's placeholder is a single letter.
            let is_byline = !parts.is_empty() && block.prose_word_count() == 0.0 && block.text.letter_count > 1;
            if is_byline
                && item != 0
                && kept_words[item] > 0.0
                && authored_items.contains(&item)
                && self.probabilities[block.index] > 0.0
            {
                let seen_parts = seen.entry(item).or_default();
                self.is_kept[block.index] |= !seen_parts.contains(parts);
                *seen_parts |= parts;
            }
        }
    }

    fn complete_price(&mut self, title_index: usize) {
        let is_price =
            |block: &&Block| block.text.currency_count > 0 && block.text.number_count * 2 >= block.text.word_count;
        let following = self.layout.blocks[title_index..].iter().take(MAX_PRICE_DISTANCE);
        if let Some(price) = following.filter(is_price).find(|block| self.is_marked_as_content(block)) {
            self.is_kept[price.index] = true;
        }
    }

    /// Keeps the page's title and the heading of each kept section, and drops headings whose section is dropped.
    fn complete_headings(&mut self, title_index: usize) {
        let get_level = |block: &Block| self.layout.regions[block.container].element.tag().heading_level();
        for block in self.layout.blocks.iter().rev() {
            let Some(level) = get_level(block) else { continue };
            let (index, probability) = (block.index, self.probabilities[block.index]);
            let following = &self.layout.blocks[index + 1..];
            let kept_offset = following.iter().take(40).position(|other| self.is_kept[other.index]);
            self.is_kept[index] = if index == title_index && level == 1 {
                let is_site_name = block.link_word_count > 0 && !self.landmarks[block.region].is_content();
                self.is_kept[index] || (probability > 0.0 && kept_offset.is_some() && !is_site_name)
            } else if self.is_kept[index] {
                let is_section_kept = |offset: usize| {
                    offset == 0 || (offset < 8 && get_level(&following[offset]).is_none_or(|next| next > level))
                };
                block.link_word_count > 0 || probability > 0.7 || kept_offset.is_some_and(is_section_kept)
            } else {
                probability >= COMPLETION_THRESHOLD && kept_offset == Some(0)
            };
        }
    }

    /// Drops a block that repeats the one before it in other markup: responsive layouts have a copy for each width.
    fn drop_duplicates(&mut self, paths: &[RegionPath]) {
        let kept: Vec<_> = self.layout.blocks.iter().filter(|block| self.is_kept[block.index]).collect();
        let is_title = |block: &Block| self.layout.regions[block.container].element.tag() == NodeTag::H1;
        for (previous, block) in kept.iter().zip(kept.iter().skip(1)) {
            let is_literal = Context::TABLE
                | Context::CODE
                | Context::PREFORMATTED
                | Context::DEFINITION
                | Context::LIST_ITEM
                | Context::QUOTE;
            if previous.text.hash == block.text.hash
                && paths[previous.container].signature != paths[block.container].signature
                && !(previous.contexts | block.contexts).intersects(is_literal)
                && block.text.word_count > 1
            {
                self.is_kept[if is_title(block) { previous.index } else { block.index }] = false;
            }
        }
    }
}

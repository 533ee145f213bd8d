//! The features of a block that do not depend on the scores of other blocks.
//!
//! Their order and meaning are the model's input: after any change, train it again.

use foldhash::HashMap;

use super::hints::Context;
use super::landmarks::Landmark;
use super::layout::{Block, Layout, Region};
use super::lexicon::collect_label_slots;
use super::model::{Model, Row, compute_sigmoid};
use super::page_summary::PageSummary;
use super::text_statistics::WordHasher;
use crate::dom::tag::NodeTag;

/// The odds of not being cut out, in logits, of an element without known labels. `train.py` has the same value.
const RETENTION_BIAS: f32 = 3.0;
/// The number of siblings with one name and first class from which they count as the items of a list.
const MIN_REPETITIONS: f32 = 3.0;

/// What a region inherits from the path between it and the document.
#[derive(Clone, Copy, Default)]
pub(super) struct RegionPath {
    /// The innermost ancestor that has more blocks than the region.
    pub group: usize,
    /// The innermost region, possibly this one, that has several blocks and similar siblings. 0 if there is none.
    pub item: usize,
    /// The innermost region that has a tenth of the page's words.
    pub section: usize,
    /// A hash of the names and first classes on the path.
    pub signature: u32,
    /// The number of ancestors at which the blocks branch.
    pub depth: f32,
    repetition_count: f32,
    label_sum: f32,
    local_label_sum: f32,
    min_label: f32,
    max_label: f32,
    retention: f32,
    local_retention: f32,
    min_retention: f32,
    /// The share of the page's words that are in the region with `min_retention`.
    min_retention_share: f32,
}

/// Values of one block that its neighbours use too.
#[derive(Clone, Copy, Default)]
struct BlockSummary {
    word_score: f32,
    words_before: f32,
    prose_before: f32,
    /// The previous heading, or the block itself.
    heading: usize,
    earlier_copy_count: f32,
}

pub(super) struct BlockFeatures<'a> {
    layout: &'a Layout<'a>,
    landmarks: &'a [Landmark],
    page: PageSummary,
    paths: Vec<RegionPath>,
    summaries: Vec<BlockSummary>,
    word_score_sums: Vec<f32>,
    copy_counts: HashMap<u32, f32>,
    /// The numbers of blocks, words and link words for each signature.
    signature_totals: HashMap<u32, [f32; 3]>,
    /// The block that most likely is the page's title.
    title_index: usize,
    /// The number of blocks that name an author, which is high in a discussion.
    byline_count: f32,
}

pub(super) fn divide(numerator: f32, denominator: f32) -> f32 {
    if denominator > 0.0 { numerator / denominator } else { 0.0 }
}

impl<'a> BlockFeatures<'a> {
    /// `layout` must have a block.
    pub fn compute(layout: &'a Layout<'a>, landmarks: &'a [Landmark], page: PageSummary, model: &Model) -> Self {
        let paths = compute_paths(layout, model);
        let (mut copy_counts, mut signature_totals) = (HashMap::default(), HashMap::<_, [f32; 3]>::default());
        copy_counts.reserve(layout.blocks.len());
        let (mut summaries, mut summary) = (Vec::with_capacity(layout.blocks.len()), BlockSummary::default());
        let (mut title_index, mut title_score) = (0, 0.0);
        for block in &layout.blocks {
            let hashes = layout.get_word_hashes(block);
            let copy_count = copy_counts.entry(block.text.hash).or_default();
            summary.earlier_copy_count = std::mem::replace(copy_count, *copy_count + 1.0);
            summary.word_score = model.score_words(hashes);
            if layout.get_context(block).contains(Context::HEADING) {
                summary.heading = block.index;
                // A linked `<h1>` is often the site's name.
                let bonus = f32::from(layout.regions[block.container].element.tag() == NodeTag::H1)
                    / (1.0 + f32::from(block.link_word_count > 0));
                let score = (page.title.measure_overlap(hashes) + bonus) * (4.0 + block.word_count().min(6.0));
                if score > title_score {
                    (title_index, title_score) = (block.index, score);
                }
            }
            summaries.push(summary);
            summary.words_before += block.word_count();
            summary.prose_before += block.prose_word_count();
            let totals = signature_totals.entry(paths[block.container].signature).or_default();
            *totals = [totals[0] + 1.0, totals[1] + block.word_count(), totals[2] + block.link_word_count as f32];
        }
        let byline_count = layout.blocks.iter().filter(|block| block.contexts.contains(Context::AUTHOR)).count() as f32;
        let word_score_sums = layout.sum_by_region(|block| summaries[block.index].word_score);
        Self {
            layout,
            landmarks,
            page,
            paths,
            summaries,
            word_score_sums,
            copy_counts,
            signature_totals,
            title_index,
            byline_count,
        }
    }

    pub fn paths(&self) -> &[RegionPath] {
        &self.paths
    }

    pub fn page(&self) -> &PageSummary {
        &self.page
    }

    pub fn title_index(&self) -> usize {
        self.title_index
    }

    pub fn get_heading_index(&self, block: &Block) -> usize {
        self.summaries[block.index].heading
    }

    /// The regions around `block` whose aggregates are features: three nested groups, its item and its section.
    pub fn get_surrounding_regions(&self, block: &Block) -> [usize; 5] {
        let path = &self.paths[block.region];
        let first = if self.layout.regions[block.region].totals.blocks > 1.0 { block.region } else { path.group };
        let second = self.paths[first].group;
        [first, second, self.paths[second].group, path.item, path.section]
    }

    pub fn push_features(&self, block: &Block, row: &mut Row) {
        self.push_text_features(block, row);
        self.push_markup_features(block, row);
        self.push_position_features(block, row);
        let page = self.layout.regions[0].totals;
        for index in self.get_surrounding_regions(block) {
            let totals = self.layout.regions[index].totals;
            row.push([
                totals.blocks,
                totals.words / totals.blocks,
                totals.link_words / totals.words,
                divide(totals.prose_words, page.prose_words),
                (totals.images + totals.prices) / totals.blocks,
                totals.controls / totals.blocks,
                totals.titles,
                self.word_score_sums[index] / totals.blocks,
            ]);
        }
        row.push(self.page.declared_types);
        row.push([page.prose_words, page.prices / page.blocks, self.byline_count]);
    }

    fn push_text_features(&self, block: &Block, row: &mut Row) {
        let (text, words, summary) = (&block.text, block.word_count(), &self.summaries[block.index]);
        let hashes = self.layout.get_word_hashes(block);
        let ending = match text.last_character {
            '.' | '。' | '!' | '！' | '"' | '”' | '।' => 4.0,
            ':' | '：' => 3.0,
            '?' | '？' => 2.0,
            '…' | ']' => 0.0,
            _ => 1.0,
        };
        let counts =
            [block.link_word_count, text.letter_count, text.capitalised_count, text.number_count, text.comma_count];
        row.push(counts.map(|count| count as f32 / words));
        row.push([
            words,
            ending,
            text.sentence_count as f32,
            text.currency_count as f32,
            text.separator_count as f32 / words,
        ]);
        row.push([self.page.title.measure_overlap(hashes), self.page.description.measure_overlap(hashes)]);
        row.push([
            summary.word_score,
            summary.earlier_copy_count,
            self.copy_counts.get(&text.hash).copied().unwrap_or(0.0),
        ]);
    }

    fn push_markup_features(&self, block: &Block, row: &mut Row) {
        let (path, landmark, context) =
            (&self.paths[block.region], self.landmarks[block.region], self.layout.get_context(block));
        row.push::<25>(std::array::from_fn(|bit| (context.bits() >> bit & 1) as f32));
        row.push([Context::AUTHOR, Context::DATE, Context::CODE].map(|flag| f32::from(block.contexts.contains(flag))));
        let tag = self.layout.regions[block.container].element.tag();
        row.push(
            [
                landmark.is_in_root,
                landmark.is_boilerplate,
                tag == NodeTag::P,
                tag == NodeTag::Div,
                tag == NodeTag::Figcaption,
            ]
            .map(f32::from),
        );
        row.push([tag.heading_level().unwrap_or(7) as f32, path.depth, self.paths[block.container].repetition_count]);
        row.push([path.label_sum, path.local_label_sum, path.min_label, path.max_label]);
        row.push([path.retention, path.local_retention, path.min_retention, path.min_retention_share]);
        let [blocks, words, link_words] =
            self.signature_totals.get(&self.paths[block.container].signature).copied().unwrap_or_default();
        let page_words = self.layout.regions[0].totals.words;
        row.push([
            blocks,
            divide(words, blocks),
            words / page_words,
            divide(link_words, words),
            self.paths[path.item].repetition_count,
        ]);
    }

    fn push_position_features(&self, block: &Block, row: &mut Row) {
        let (blocks, page) = (&self.layout.blocks, self.layout.regions[0].totals);
        let (summary, title) = (&self.summaries[block.index], &self.summaries[self.title_index]);
        row.push([
            summary.words_before / page.words,
            divide(summary.prose_before, page.prose_words),
            page.prose_words - summary.prose_before,
            block.index as f32 - self.title_index as f32,
            summary.prose_before - title.prose_before,
            (block.index - summary.heading) as f32,
            self.summaries[summary.heading].word_score,
        ]);
        for index in [block.index.wrapping_sub(1), block.index + 1] {
            row.push(blocks.get(index).map_or([0.0; 3], |other| {
                [
                    other.word_count(),
                    other.link_word_count as f32 / other.word_count(),
                    self.summaries[index].word_score,
                ]
            }));
        }
    }
}

/// A hash of the region's name and first class, without digits.
fn compute_signature(region: &Region) -> u16 {
    let mut hasher = WordHasher::new(region.element.tag() as u32);
    let first_class = region.hints.class.trim_ascii_start().bytes().take(40).take_while(|byte| *byte != b' ');
    first_class.filter(|byte| !byte.is_ascii_digit()).for_each(|byte| hasher.add(byte.into()));
    hasher.finish()
}

fn compute_paths(layout: &Layout, model: &Model) -> Vec<RegionPath> {
    let regions = &layout.regions;
    let mut sibling_counts = HashMap::<_, f32>::with_capacity_and_hasher(regions.len() / 2, Default::default());
    let mut signatures = vec![0; regions.len()];
    for (region, signature) in regions.iter().zip(&mut signatures).filter(|(region, _)| region.totals.blocks > 0.0) {
        *signature = compute_signature(region);
        if regions[region.parent].totals.blocks > region.totals.blocks {
            *sibling_counts.entry((region.parent as u32, *signature)).or_default() += 1.0;
        }
    }
    let (page_words, mut slots) = (regions[0].totals.words, Vec::new());
    let root = RegionPath { retention: 1.0, local_retention: 1.0, min_retention: 1.0, ..RegionPath::default() };
    layout.inherit_by_region(root, |index, mut path| {
        let Region { parent, totals, .. } = regions[index];
        if totals.blocks == 0.0 {
            return path;
        }
        if regions[parent].totals.blocks > totals.blocks {
            (path.group, path.depth) = (parent, path.depth + 1.0);
            path.repetition_count = sibling_counts.get(&(parent as u32, signatures[index])).copied().unwrap_or(1.0);
            if path.repetition_count >= MIN_REPETITIONS && totals.blocks > 1.0 {
                path.item = index;
            }
        }
        path.signature = (path.signature.rotate_left(5) ^ u32::from(signatures[index])).wrapping_mul(0x9e37_79b9);
        collect_label_slots(&regions[index], page_words, &mut slots);
        let [label, retention] = model.score_labels(&slots);
        let retention = compute_sigmoid(RETENTION_BIAS + retention);
        (path.label_sum, path.local_label_sum) = (path.label_sum + label, path.local_label_sum + label);
        (path.min_label, path.max_label) = (path.min_label.min(label), path.max_label.max(label));
        (path.retention, path.local_retention) = (path.retention * retention, path.local_retention * retention);
        if retention < path.min_retention {
            (path.min_retention, path.min_retention_share) = (retention, totals.words / page_words);
        }
        if totals.words * 10.0 >= page_words && totals.blocks > 1.0 {
            (path.section, path.local_label_sum, path.local_retention) = (index, 0.0, 1.0);
        }
        path
    })
}

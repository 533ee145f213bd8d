//! The features of a block that depend on the first-stage probabilities of the other blocks.
//!
//! Their order and meaning are the model's input: after any change, train it again.

use foldhash::HashMap;

use super::features::{BlockFeatures, divide};
use super::layout::{Block, Layout};
use super::model::Row;

/// The weight that a moving average retains from one block to the next, over a short and a long distance.
const DECAY_RATES: [f32; 2] = [0.6, 0.9];
/// The core is the innermost region with this share of the expected content.
const CORE_SHARE: f32 = 0.7;
const TOPIC_SLOTS: usize = 4096;

/// A block's or a region's mass is its expected number of content words.
pub(super) struct ContextFeatures<'a> {
    layout: &'a Layout<'a>,
    features: &'a BlockFeatures<'a>,
    probabilities: &'a [f32],
    region_masses: Vec<f32>,
    mass_before: Vec<f32>,
    averages_before: Vec<[f32; 2]>,
    averages_after: Vec<[f32; 2]>,
    /// The mass and the words of the blocks with each signature.
    signature_totals: HashMap<u32, [f32; 2]>,
    /// The mass and the words of the blocks under each heading.
    heading_totals: Vec<[f32; 2]>,
    core: usize,
    /// For each region, the innermost one that contains both it and the core.
    common_ancestors: Vec<usize>,
    /// For each word, the sum of the probabilities of the blocks that have it.
    topic_weights: Vec<f32>,
}

impl<'a> ContextFeatures<'a> {
    pub fn compute(layout: &'a Layout<'a>, features: &'a BlockFeatures<'a>, probabilities: &'a [f32]) -> Self {
        let get_mass = |block: &Block| probabilities[block.index] * block.word_count();
        let region_masses = layout.sum_by_region(get_mass);
        let is_around_core = |index: usize| {
            region_masses[index] >= CORE_SHARE * region_masses[0] && layout.regions[index].totals.blocks > 1.0
        };
        let core = (0..layout.regions.len()).rfind(|index| is_around_core(*index)).unwrap_or(0);
        let common_ancestors =
            layout.inherit_by_region(0, |index, outer| if is_around_core(index) { index } else { outer });
        let (mut signature_totals, mut heading_totals) = (HashMap::default(), vec![[0.0; 2]; layout.blocks.len()]);
        let (mut topic_weights, mut mass_before, mut mass) = (vec![0.0; TOPIC_SLOTS], Vec::new(), 0.0);
        for block in &layout.blocks {
            mass_before.push(mass);
            mass += get_mass(block);
            let signature_total =
                signature_totals.entry(features.paths()[block.container].signature).or_insert([0.0; 2]);
            for total in [signature_total, &mut heading_totals[features.get_heading_index(block)]] {
                *total = [total[0] + get_mass(block), total[1] + block.word_count()];
            }
            for hash in layout.get_word_hashes(block) {
                topic_weights[usize::from(*hash) % TOPIC_SLOTS] += probabilities[block.index];
            }
        }
        let averages_before = compute_moving_averages(layout.blocks.iter(), probabilities);
        let mut averages_after = compute_moving_averages(layout.blocks.iter().rev(), probabilities);
        averages_after.reverse();
        Self {
            layout,
            features,
            probabilities,
            region_masses,
            mass_before,
            averages_before,
            averages_after,
            signature_totals,
            heading_totals,
            core,
            common_ancestors,
            topic_weights,
        }
    }

    pub fn push_features(&self, block: &Block, row: &mut Row) {
        let (index, paths, page_mass) = (block.index, self.features.paths(), self.region_masses[0]);
        let (probability, words) = (self.probabilities[index], block.word_count());
        let get_probability = |other: usize| self.probabilities.get(other).copied().unwrap_or(0.0);
        row.push([0, -2, -1, 1, 2].map(|offset| get_probability(index.wrapping_add_signed(offset))));
        row.push(self.averages_before[index]);
        row.push(self.averages_after[index]);
        row.push([
            divide(self.mass_before[index], page_mass),
            page_mass - self.mass_before[index] - probability * words,
            page_mass,
        ]);

        // The mean probability of the other blocks in a set, and the set's share of the page's mass.
        let describe_set = |[mass, total_words]: [f32; 2]| {
            let mean =
                if total_words > words { (mass - probability * words) / (total_words - words) } else { probability };
            [mean, divide(mass, page_mass)]
        };
        for region in self.features.get_surrounding_regions(block) {
            row.push(describe_set([self.region_masses[region], self.layout.regions[region].totals.words]));
        }
        row.push(describe_set(
            self.signature_totals.get(&paths[block.container].signature).copied().unwrap_or_default(),
        ));
        let heading = self.features.get_heading_index(block);
        row.push(describe_set(self.heading_totals[heading]));

        let (ancestor, core) = (self.common_ancestors[block.region], self.layout.regions[self.core].totals);
        let hashes = self.layout.get_word_hashes(block);
        let topical_words =
            hashes.iter().map(|hash| (self.topic_weights[usize::from(*hash) % TOPIC_SLOTS] - probability).min(1.0));
        row.push([
            get_probability(heading),
            paths[self.core].depth - paths[ancestor].depth,
            paths[block.region].depth - paths[ancestor].depth,
            self.region_masses[self.core] / core.words,
            core.words / core.blocks,
            divide(self.region_masses[self.core], page_mass),
            divide(topical_words.sum(), hashes.len() as f32),
        ]);
    }
}

/// For each block, the averages of the probabilities of the blocks before it in `blocks`. Longer blocks weigh more.
fn compute_moving_averages<'a>(blocks: impl Iterator<Item = &'a Block>, probabilities: &[f32]) -> Vec<[f32; 2]> {
    let mut totals = [(0.0, 1.0); 2];
    let advance = |block: &Block| {
        let (averages, weight) = (totals.map(|(sum, total_weight)| sum / total_weight), block.word_count().sqrt());
        for ((sum, total_weight), rate) in totals.iter_mut().zip(DECAY_RATES) {
            (*sum, *total_weight) = (*sum * rate + probabilities[block.index] * weight, *total_weight * rate + weight);
        }
        averages
    };
    blocks.map(advance).collect()
}

//! The trained model: lexicon weights and two forests of gradient-boosted trees.
//!
//! `training/train.py` writes `model.bin`. It holds the label weights (two `i8` a slot), the word weights (one), and
//! each forest as a `u32` count followed by its trees. Numbers are little-endian. Inference uses no transcendental
//! function, so that its result is the same on every platform.

use std::sync::LazyLock;

const SLOT_COUNT: usize = 1 << 16;
/// A stored weight is its value times this.
const WEIGHT_SCALE: f32 = 32.0;
const TREE_DEPTH: usize = 6;
const LEAF_COUNT: usize = 1 << TREE_DEPTH;
/// Rows are evaluated in batches, so that the CPU overlaps their dependent loads.
pub(super) const BATCH_SIZE: usize = 8;

/// The features of one block.
#[derive(Clone)]
pub(super) struct Row {
    values: [f32; 256],
    length: usize,
}

impl Row {
    pub const EMPTY: Self = Self { values: [0.0; 256], length: 0 };

    pub fn clear(&mut self) {
        self.length = 0;
    }

    #[inline]
    pub fn push<const N: usize>(&mut self, values: [f32; N]) {
        self.values[self.length..self.length + N].copy_from_slice(&values);
        self.length += N;
    }

    pub fn values(&self) -> &[f32] {
        &self.values[..self.length]
    }
}

/// A complete binary tree. Node 1 is the root, and node `n` has the children `2n` and `2n + 1`.
struct DecisionTree {
    features: [u8; LEAF_COUNT],
    thresholds: [f32; LEAF_COUNT],
    leaves: [f32; LEAF_COUNT],
}

#[derive(Default)]
pub(super) struct Forest(Vec<DecisionTree>);

impl Forest {
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let read_floats = |bytes: &mut &[u8]| {
            let (chunks, _) = bytes.split_off(..4 * LEAF_COUNT)?.as_chunks();
            Some(std::array::from_fn(|index| f32::from_le_bytes(chunks[index])))
        };
        let tree_count = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
        let trees = (0..tree_count).map(|_| {
            let features = bytes.split_off(..LEAF_COUNT)?.try_into().ok()?;
            Some(DecisionTree { features, thresholds: read_floats(bytes)?, leaves: read_floats(bytes)? })
        });
        trees.collect::<Option<_>>().map(Self)
    }

    /// Returns the probability that each row is content.
    pub fn predict(&self, rows: &[Row; BATCH_SIZE]) -> [f32; BATCH_SIZE] {
        let mut scores = [0.0; BATCH_SIZE];
        for tree in &self.0 {
            let mut nodes = [1; BATCH_SIZE];
            for _ in 0..TREE_DEPTH {
                for (node, row) in nodes.iter_mut().zip(rows) {
                    let value = row.values[usize::from(tree.features[*node % LEAF_COUNT])];
                    *node = 2 * *node + usize::from(value > tree.thresholds[*node % LEAF_COUNT]);
                }
            }
            scores.iter_mut().zip(nodes).for_each(|(score, node)| *score += tree.leaves[node % LEAF_COUNT]);
        }
        scores.map(compute_sigmoid)
    }
}

/// The logistic function, with e^x approximated as (1 + x/256)^256.
pub(super) fn compute_sigmoid(score: f32) -> f32 {
    let exponential = (0..8).fold(1.0 - score.clamp(-16.0, 16.0) / 256.0, |power, _| power * power);
    1.0 / (1.0 + exponential)
}

#[derive(Default)]
pub(super) struct Model {
    label_weights: Vec<[u8; 2]>,
    word_weights: Vec<u8>,
    /// Scores a block from its own features and those of its regions.
    pub block_forest: Forest,
    /// Scores it again, given the scores of the other blocks.
    pub context_forest: Forest,
}

impl Model {
    pub fn get_embedded() -> &'static Self {
        static MODEL: LazyLock<Model> = LazyLock::new(|| Model::read(include_bytes!("model.bin")).unwrap_or_default());
        &MODEL
    }

    /// Returns `None` if `bytes` is not a complete model.
    pub fn read(mut bytes: &[u8]) -> Option<Self> {
        let label_weights = bytes.split_off(..2 * SLOT_COUNT)?.as_chunks().0.to_vec();
        let word_weights = bytes.split_off(..SLOT_COUNT)?.to_vec();
        let (block_forest, context_forest) = (Forest::read(&mut bytes)?, Forest::read(&mut bytes)?);
        bytes.is_empty().then_some(Self { label_weights, word_weights, block_forest, context_forest })
    }

    /// Two scores of an element: its term in a sum over a block's ancestors, and its odds of not being cut out.
    pub fn score_labels(&self, slots: &[u16]) -> [f32; 2] {
        let weights = || slots.iter().filter_map(|slot| self.label_weights.get(usize::from(*slot)));
        [0, 1].map(|column| normalise_sum(weights().map(|pair| pair[column]), slots.len()))
    }

    pub fn score_words(&self, hashes: &[u16]) -> f32 {
        normalise_sum(hashes.iter().filter_map(|hash| self.word_weights.get(usize::from(*hash))).copied(), hashes.len())
    }
}

fn normalise_sum(weights: impl Iterator<Item = u8>, count: usize) -> f32 {
    weights.map(|weight| i32::from(weight.cast_signed())).sum::<i32>() as f32
        / WEIGHT_SCALE
        / (count.max(1) as f32).sqrt()
}

//! Runs the model's two stages on the blocks of a page.

use super::context::ContextFeatures;
use super::features::BlockFeatures;
use super::layout::{Block, Layout};
use super::model::{BATCH_SIZE, Forest, Model, Row};
use crate::dom::limits::{Limits, Result};

/// A block below this first-stage probability is not scored again. `train.py` has the same value.
const MIN_CONTEXT_PROBABILITY: f32 = 0.02;

/// Returns each block's probability of being content.
pub(super) fn classify_blocks(
    layout: &Layout,
    features: &BlockFeatures,
    model: &Model,
    limits: &Limits,
) -> Result<Vec<f32>> {
    let first_stage = run_first_stage(layout, features, model, limits)?;
    let context = ContextFeatures::compute(layout, features, &first_stage);
    let candidates = layout.blocks.iter().filter(|block| first_stage[block.index] >= MIN_CONTEXT_PROBABILITY);
    let mut probabilities = first_stage.clone();
    predict_blocks(&model.context_forest, candidates, &mut probabilities, limits, |block, row| {
        features.push_features(block, row);
        context.push_features(block, row);
    })?;
    Ok(probabilities)
}

pub(super) fn run_first_stage(
    layout: &Layout,
    features: &BlockFeatures,
    model: &Model,
    limits: &Limits,
) -> Result<Vec<f32>> {
    let mut probabilities = vec![0.0; layout.blocks.len()];
    predict_blocks(&model.block_forest, layout.blocks.iter(), &mut probabilities, limits, |block, row| {
        features.push_features(block, row)
    })?;
    Ok(probabilities)
}

fn predict_blocks<'a>(
    forest: &Forest,
    blocks: impl Iterator<Item = &'a Block>,
    probabilities: &mut [f32],
    limits: &Limits,
    push_features: impl Fn(&Block, &mut Row),
) -> Result<()> {
    let mut rows = [Row::EMPTY; BATCH_SIZE];
    for batch in blocks.collect::<Vec<_>>().chunks(BATCH_SIZE) {
        limits.check(0)?;
        for (block, row) in batch.iter().zip(&mut rows) {
            row.clear();
            push_features(block, row);
        }
        batch
            .iter()
            .zip(forest.predict(&rows))
            .for_each(|(block, probability)| probabilities[block.index] = probability);
    }
    Ok(())
}

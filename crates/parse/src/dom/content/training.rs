//! What `training/train.py` needs from the extractor, so that features are computed by one implementation.

use serde_json::{Value, json};

use super::classifier::run_first_stage;
use super::context::ContextFeatures;
use super::features::BlockFeatures;
use super::landmarks::find_landmarks;
use super::layout::Layout;
use super::lexicon::collect_label_slots;
use super::model::{Model, Row};
use super::page_summary::PageSummary;
use super::restructure::restructure_tree;
use super::selection::{Selection, select_main_content};
use crate::dom::limits::{Limits, Result};
use crate::dom::tree::{Node, Tree};

/// A model that is being trained.
pub(crate) struct CandidateModel(Model);

impl CandidateModel {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        Model::read(bytes).map(Self)
    }

    /// Returns the features of both stages for each block, in one flat list.
    pub fn compute_features(&self, tree: &mut Tree, limits: &Limits) -> Result<Vec<f32>> {
        let layout = build_layout(tree, limits)?;
        let landmarks = find_landmarks(&layout);
        let features = BlockFeatures::compute(&layout, &landmarks, PageSummary::read(&layout), &self.0);
        let probabilities = run_first_stage(&layout, &features, &self.0, limits)?;
        let context = ContextFeatures::compute(&layout, &features, &probabilities);
        let (mut values, mut row) = (Vec::new(), Row::EMPTY);
        for block in &layout.blocks {
            row.clear();
            features.push_features(block, &mut row);
            context.push_features(block, &mut row);
            values.extend(row.values());
        }
        Ok(values)
    }

    pub fn select_content(&self, tree: &mut Tree, limits: &Limits) -> Result<Selection> {
        restructure_tree(tree, limits)?;
        select_main_content(tree, limits, &Layout::build(tree, limits, &[])?, &self.0)
    }
}

/// Returns each region's parent and label slots, and each block's region, word slots and text.
pub(crate) fn describe_layout(tree: &mut Tree, limits: &Limits) -> Result<Value> {
    let (layout, mut slots) = (build_layout(tree, limits)?, Vec::new());
    let regions = layout.regions.iter().map(|region| {
        collect_label_slots(region, layout.regions[0].totals.words, &mut slots);
        json!([region.parent, slots])
    });
    let blocks = layout.blocks.iter().map(|block| {
        let nodes =
            layout.leaves[block.leaves.clone()].iter().flat_map(|leaf| [*leaf].into_iter().chain(leaf.descendants()));
        let texts: Vec<_> = nodes.filter_map(Node::text).collect();
        json!([block.region, layout.get_word_hashes(block), texts.join(" ")])
    });
    Ok(json!({"regions": regions.collect::<Vec<_>>(), "blocks": blocks.collect::<Vec<_>>()}))
}

fn build_layout<'a>(tree: &'a mut Tree, limits: &Limits) -> Result<Layout<'a>> {
    restructure_tree(tree, limits)?;
    Layout::build(tree, limits, &[])
}

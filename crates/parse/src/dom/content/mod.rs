//! Separates a page's main content from its boilerplate.
//!
//! `restructure` applies the changes that a browser would, `layout` splits the visible text into blocks, `classifier`
//! scores them, `completion` corrects its decisions, and `selection` marks the nodes to keep.

mod classifier;
mod completion;
mod context;
mod features;
mod hints;
mod landmarks;
mod layout;
mod lexicon;
mod model;
mod page_summary;
mod restructure;
mod selection;
#[cfg(test)]
mod tests;
mod text_statistics;
pub(crate) mod training;

pub(super) use self::hints::{Icon, find_icon, is_line_number, is_tex_container};
use self::layout::Layout;
use self::model::Model;
pub(crate) use self::selection::{Retention, Selection};
use super::limits::{Limits, Result};
use super::selector::{ContentSelectors, Selector};
use super::tree::{NodeId, Tree};

/// Restructures `tree`, and returns the nodes of its main content.
pub(crate) fn select_content(tree: &mut Tree, limits: &Limits, selectors: &ContentSelectors) -> Result<Selection> {
    // Both lists are matched against the page as it was served.
    let (roots, excluded) =
        (select_all(tree, limits, &selectors.content)?, select_all(tree, limits, &selectors.exclude)?);
    restructure::restructure_tree(tree, limits)?;
    excluded.into_iter().for_each(|id| tree.detach(id));
    let layout = Layout::build(tree, limits, &roots)?;
    if roots.is_empty() {
        selection::select_main_content(tree, limits, &layout, Model::get_embedded())
    } else {
        Ok(selection::select_visible_content(tree, &layout))
    }
}

fn select_all(tree: &Tree, limits: &Limits, selectors: &[Selector]) -> Result<Vec<NodeId>> {
    selectors.iter().flat_map(|selector| selector.select(tree, limits)).map(|element| Ok(element?.id())).collect()
}

//! Finds the main content by markup alone. This decides small pages, and is an input of the model on others.

use super::hints::{Context, NameHint};
use super::layout::{Layout, Region};
use crate::dom::tag::NodeTag;

/// A shorter `<noscript>` is a notice to enable scripts.
const MIN_NOSCRIPT_WORDS: f32 = 25.0;

/// What the markup says about a region.
#[derive(Clone, Copy, Default)]
pub(super) struct Landmark {
    pub is_in_root: bool,
    pub is_boilerplate: bool,
}

impl Landmark {
    pub fn is_content(self) -> bool {
        self.is_in_root && !self.is_boilerplate
    }
}

/// Returns an entry for each region.
pub(super) fn find_landmarks(layout: &Layout) -> Vec<Landmark> {
    let root = find_root(layout);
    layout.inherit_by_region(Landmark { is_in_root: root == 0, is_boilerplate: false }, |index, outer| Landmark {
        is_in_root: outer.is_in_root || index == root,
        is_boilerplate: index != root && (outer.is_boilerplate || is_boilerplate(layout, &layout.regions[index], root)),
    })
}

/// The region marked as main; or else an article or a content element that has most of the text; or else the document.
fn find_root(layout: &Layout) -> usize {
    let find_largest = |is_candidate: &dyn Fn(&Region) -> bool, min_words: f32| {
        let candidates = layout.regions.iter().enumerate().filter(|(_, region)| {
            region.totals.words > min_words && !region.context.contains(Context::HIDDEN) && is_candidate(region)
        });
        candidates
            .min_by(|(_, left), (_, right)| right.totals.words.total_cmp(&left.totals.words))
            .map(|(index, _)| index)
    };
    let page = layout.regions[0].totals;
    let is_article = |region: &Region| region.element.tag() == NodeTag::Article;
    let has_one_article = layout.regions.iter().filter(|region| is_article(region)).count() == 1;
    let is_likely_root =
        |region: &Region| (has_one_article && is_article(region)) || region.hints.name_hint == NameHint::Content;
    // A `<main>` that holds only a placeholder does not hide the prose beside it.
    let is_main =
        |region: &Region| region.hints.context.contains(Context::MAIN) && region.totals.words * 10.0 > page.prose_words;
    find_largest(&is_main, 0.0).or_else(|| find_largest(&is_likely_root, page.words / 2.0)).unwrap_or(0)
}

fn is_boilerplate(layout: &Layout, region: &Region, root: usize) -> bool {
    let (own, outer, totals) = (region.hints.context, layout.regions[region.parent].context, region.totals);
    let is_most_of_root = totals.words * 2.0 > layout.regions[root].totals.words;
    let is_in_content = root != 0 || outer.intersects(Context::ARTICLE | Context::SECTION);
    if own.intersects(Context::NAVIGATION | Context::DIALOG)
        || (own.contains(Context::FOOTER) && !outer.intersects(Context::QUOTE | Context::FIGURE))
        || (own.intersects(Context::HEADER | Context::ASIDE) && !is_in_content)
        || (own.contains(Context::NOSCRIPT)
            && totals.words > 0.0
            && !(is_most_of_root && totals.words >= MIN_NOSCRIPT_WORDS))
    {
        return true;
    }
    let is_mostly_links = totals.link_words * 2.0 > totals.words;
    // A wrapper such as `<div class=has-nav>` holds the content itself.
    let is_wrapper = totals.code_blocks + totals.titles > 0.0 || (!is_mostly_links && is_most_of_root);
    match region.hints.name_hint {
        NameHint::Boilerplate => !is_wrapper,
        NameHint::Ambiguous => {
            let is_entry_title =
                totals.headings == totals.blocks || (totals.headings > 0.0 && outer.contains(Context::ARTICLE));
            let is_inline =
                matches!(region.element.tag(), NodeTag::A | NodeTag::Span | NodeTag::Code | NodeTag::Td | NodeTag::Th);
            is_mostly_links && !is_wrapper && !is_entry_title && !is_inline
        }
        NameHint::None | NameHint::Content => false,
    }
}

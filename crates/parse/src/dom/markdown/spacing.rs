//! Finds the inline elements that only a style sheet separates from their neighbour.

use crate::dom::tag::NodeTag;
use crate::dom::tree::Node;

/// Whether `element` directly follows another and begins a new phrase, as in `<span>Acme</span><span>Tent</span>`.
pub(super) fn is_separate_phrase(element: Node) -> bool {
    let is_phrase =
        |node: Node| matches!(node.tag(), NodeTag::Span | NodeTag::A | NodeTag::Label | NodeTag::Time | NodeTag::Small);
    let Some(previous) = element.previous_siblings().next().filter(|node| is_phrase(*node) && is_phrase(element))
    else {
        return false;
    };
    let before =
        std::iter::successors(Some(previous), |node| node.last_child()).find_map(Node::text).unwrap_or_default();
    let after =
        std::iter::successors(Some(element), |node| node.first_child()).find_map(Node::text).unwrap_or_default();
    // Single letters are a drop cap or an animation. Manuals split signatures into spans, as in `io.` and `IOBase`.
    let is_long = |text: &str| text.chars().nth(1).is_some();
    is_long(before)
        && is_long(after)
        && before.ends_with(|character: char| character.is_alphanumeric() || ")]%!?".contains(character))
        && after.starts_with(|character: char| {
            character.is_uppercase() || character.is_ascii_digit() || "$€£".contains(character)
        })
}

//! The plain text of an element.

use super::tag::NodeTag;
use super::tree::Node;

/// The text of `element` with its whitespace preserved, and a newline for each `<br>` and between blocks. Scripts,
/// styles, buttons and the elements that `is_skipped` are omitted.
pub(super) fn get_filtered_text(element: Node, is_skipped: impl Fn(Node) -> bool) -> String {
    let end_line = |text: &mut String, node: Node| {
        if node.tag().is_block() && !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
    };
    let (mut text, mut next) = (String::new(), element.first_child());
    while let Some(mut node) = next {
        text.push_str(if node.tag() == NodeTag::Br { "\n" } else { node.text().unwrap_or_default() });
        end_line(&mut text, node);
        next = node
            .first_child()
            .filter(|_| !matches!(node.tag(), NodeTag::Script | NodeTag::Style | NodeTag::Button) && !is_skipped(node));
        while next.is_none() && node.id() != element.id() {
            end_line(&mut text, node);
            next = node.next_siblings().next();
            node = node.parent().unwrap_or(element);
        }
    }
    text
}

pub(super) fn get_text_content(element: Node) -> String {
    get_filtered_text(element, |_| false)
}

pub(super) fn collapse_whitespace(text: &str) -> String {
    text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")
}

//! Reads an image's source and a code block's language, for which sites have many conventions.

use crate::assets::parse_srcset_urls;
use crate::dom::tag::NodeTag;
use crate::dom::tree::Node;

/// The references to an image, best first. With lazy loading, `src` is a placeholder.
pub(super) fn get_image_sources(image: Node<'_>) -> impl Iterator<Item = &str> {
    let picture = image.parent().filter(|parent| parent.name() == "picture");
    let picture_sources =
        picture.into_iter().flat_map(Node::child_elements).filter(|child| child.tag() == NodeTag::Source);
    let source_sets = [image].into_iter().chain(picture_sources).flat_map(|element| {
        ["data-srcset", "data-lazy-srcset", "srcset"].into_iter().filter_map(move |name| element.get_attribute(name))
    });
    ["data-src", "data-lazy-src", "data-original", "data-lazy", "src"]
        .into_iter()
        .filter_map(move |name| image.get_attribute(name))
        .chain(source_sets.filter_map(|source_set| parse_srcset_urls(source_set).last()))
        .filter(|source| !source.trim().is_empty() && !source.starts_with("data:"))
}

/// Syntax highlighters name the language on the `<pre>`, on its `<code>` or on a wrapper.
pub(super) fn find_code_language(pre: Node<'_>) -> Option<&str> {
    let code = pre.child_elements().take(2).filter(|child| child.tag() == NodeTag::Code);
    let is_wrapper = |element: &Node| {
        matches!(element.tag(), NodeTag::Div | NodeTag::Figure | NodeTag::Table) || element.tag().is_table_part()
    };
    let candidates = code.chain([pre]).chain(pre.ancestors().take(8).take_while(is_wrapper));
    candidates.flat_map(get_language_names).find(|name| {
        !matches!(*name, "" | "default" | "none" | "wrapper" | "container")
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "+#-_".contains(character))
    })
}

fn get_language_names(element: Node<'_>) -> impl Iterator<Item = &str> {
    let prefixes = ["language-", "lang-", "highlight-source-", "highlight-"];
    let prefixed =
        element.classes().filter_map(move |class| prefixes.iter().find_map(|prefix| class.strip_prefix(prefix)));
    // As in `class="brush: js"`, `class="sourceCode js"` and Hexo's `<figure class="highlight js">`.
    let is_marker = move |class: &str| {
        matches!(class, "brush:" | "sourceCode") || (class == "highlight" && element.tag() == NodeTag::Figure)
    };
    let marked =
        element.classes().skip_while(move |class| !is_marker(class)).nth(1).map(|name| name.trim_end_matches(';'));
    let declared = ["data-language", "data-lang"].into_iter().filter_map(move |name| element.get_attribute(name));
    prefixed.chain(marked).chain(declared.filter(move |_| matches!(element.tag(), NodeTag::Pre | NodeTag::Code)))
}

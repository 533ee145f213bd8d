//! CSS selectors on a [`Tree`], through the `selectors` crate.

use std::fmt;

use cssparser::ToCss;
use mannerly_core::settings::ContentSettings;
use precomputed_hash::PrecomputedHash;
use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::bloom::BloomFilter;
use selectors::matching::{
    ElementSelectorFlags, MatchingContext, MatchingForInvalidation, MatchingMode, NeedsSelectorFlags, QuirksMode,
    SelectorCaches, matches_selector_list,
};
use selectors::parser::{self, ParseRelative, SelectorList, SelectorParseErrorKind};
use selectors::{Element, OpaqueElement};

use super::limits::{Limits, Result};
use super::tag::NodeTag;
use super::tree::{Node, Tree};

/// The selectors that override the detection of the main content.
#[cfg_attr(not(feature = "markdown"), expect(dead_code))]
#[derive(Default)]
pub(crate) struct ContentSelectors {
    pub content: Vec<Selector>,
    pub exclude: Vec<Selector>,
}

impl ContentSelectors {
    /// Invalid selectors are omitted.
    pub fn compile(settings: &ContentSettings) -> Self {
        let compile_all = |selectors: &[String]| selectors.iter().filter_map(|css| Selector::parse(css)).collect();
        Self { content: compile_all(&settings.content_selector), exclude: compile_all(&settings.exclude_selector) }
    }
}

/// A compiled selector list.
pub(crate) struct Selector(SelectorList<Syntax>);

impl Selector {
    /// Returns `None` if `css` is invalid, or has a pseudo-element or a pseudo-class that depends on a browser's state.
    pub fn parse(css: &str) -> Option<Self> {
        SelectorList::parse(&Syntax, &mut cssparser::Parser::new(css), ParseRelative::No).ok().map(Self)
    }

    /// Iterates over the matching elements in document order. After the deadline it yields errors.
    pub fn select<'a>(&'a self, tree: &'a Tree, limits: &'a Limits) -> impl Iterator<Item = Result<Node<'a>>> {
        let mut caches = SelectorCaches::default();
        tree.elements().filter_map(move |element| {
            let mut context = MatchingContext::new(
                MatchingMode::Normal,
                None,
                &mut caches,
                QuirksMode::NoQuirks,
                NeedsSelectorFlags::No,
                MatchingForInvalidation::No,
            );
            limits
                .check(0)
                .map(|()| matches_selector_list(&self.0, &element, &mut context).then_some(element))
                .transpose()
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Syntax;

impl parser::SelectorImpl for Syntax {
    type AttrValue = CssText;
    type Identifier = CssText;
    type LocalName = CssText;
    type NamespacePrefix = CssText;
    type NamespaceUrl = CssText;
    type BorrowedNamespaceUrl = CssText;
    type BorrowedLocalName = CssText;
    type NonTSPseudoClass = Unsupported;
    type PseudoElement = Unsupported;
    type ExtraMatchingData<'a> = ();
}

impl parser::Parser<'_> for Syntax {
    type Impl = Self;
    type Error = SelectorParseErrorKind;

    fn parse_is_and_where(&self) -> bool {
        true
    }

    fn parse_has(&self) -> bool {
        true
    }
}

/// A name or a string in a selector.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct CssText(String);

impl From<&str> for CssText {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl AsRef<str> for CssText {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl ToCss for CssText {
    fn to_css<W: fmt::Write>(&self, output: &mut W) -> fmt::Result {
        cssparser::serialize_identifier(&self.0, output)
    }
}

impl PrecomputedHash for CssText {
    fn precomputed_hash(&self) -> u32 {
        xxhash_rust::xxh3::xxh3_64(self.0.as_bytes()) as u32
    }
}

/// The pseudo-classes and pseudo-elements that the parser rejects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Unsupported {}

impl ToCss for Unsupported {
    fn to_css<W: fmt::Write>(&self, _: &mut W) -> fmt::Result {
        match *self {}
    }
}

impl parser::PseudoElement for Unsupported {}

impl parser::NonTSPseudoClass for Unsupported {
    fn is_active_or_hover(&self) -> bool {
        match *self {}
    }

    fn is_user_action_state(&self) -> bool {
        match *self {}
    }
}

impl Element for Node<'_> {
    type Impl = Syntax;

    fn opaque(&self) -> OpaqueElement {
        OpaqueElement::new(self.data())
    }

    fn parent_element(&self) -> Option<Self> {
        self.parent().filter(|node| node.tag().is_element())
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.previous_siblings().find(|node| node.tag().is_element())
    }

    fn next_sibling_element(&self) -> Option<Self> {
        self.next_siblings().find(|node| node.tag().is_element())
    }

    fn first_element_child(&self) -> Option<Self> {
        self.child_elements().next()
    }

    /// SVG names are stored in lowercase too, so all names match case-insensitively.
    fn is_html_element_in_html_document(&self) -> bool {
        true
    }

    fn has_local_name(&self, name: &CssText) -> bool {
        self.name() == name.0
    }

    fn is_same_type(&self, other: &Self) -> bool {
        self.name() == other.name()
    }

    fn attr_matches(
        &self,
        _: &NamespaceConstraint<&CssText>,
        name: &CssText,
        operation: &AttrSelectorOperation<&CssText>,
    ) -> bool {
        self.get_attribute(&name.0).is_some_and(|value| operation.eval_str(value))
    }

    fn has_id(&self, id: &CssText, case_sensitivity: CaseSensitivity) -> bool {
        self.get_attribute("id").is_some_and(|value| case_sensitivity.eq(value.as_bytes(), id.0.as_bytes()))
    }

    fn has_class(&self, name: &CssText, case_sensitivity: CaseSensitivity) -> bool {
        self.classes().any(|class| case_sensitivity.eq(class.as_bytes(), name.0.as_bytes()))
    }

    fn is_empty(&self) -> bool {
        !self.children().any(|child| child.tag().is_element() || child.tag() == NodeTag::Text)
    }

    fn is_root(&self) -> bool {
        self.parent_element().is_none()
    }

    fn match_non_ts_pseudo_class(&self, class: &Unsupported, _: &mut MatchingContext<Syntax>) -> bool {
        match *class {}
    }

    fn match_pseudo_element(&self, element: &Unsupported, _: &mut MatchingContext<Syntax>) -> bool {
        match *element {}
    }

    // The tree has no namespaces, shadow trees or browser state.
    fn has_namespace(&self, _: &CssText) -> bool {
        false
    }
    fn parent_node_is_shadow_root(&self) -> bool {
        false
    }
    fn containing_shadow_host(&self) -> Option<Self> {
        None
    }
    fn is_pseudo_element(&self) -> bool {
        false
    }
    fn is_part(&self, _: &CssText) -> bool {
        false
    }
    fn imported_part(&self, _: &CssText) -> Option<CssText> {
        None
    }
    fn is_link(&self) -> bool {
        false
    }
    fn is_html_slot_element(&self) -> bool {
        false
    }
    fn has_custom_state(&self, _: &CssText) -> bool {
        false
    }
    fn apply_selector_flags(&self, _: ElementSelectorFlags) {}
    fn add_element_unique_hashes(&self, _: &mut BloomFilter) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dom::builder::tests::build_tree;

    #[test]
    fn selects_elements_in_document_order() {
        let html =
            "<ul id=u><li id=a class='x y'>1<li id=b DATA-k=v><b id=c></b></ul><svg id=s viewBox=1 /><table><td id=t>";
        let (tree, limits) = build_tree(html).unwrap();
        for (css, expected) in [
            ("#u > .y, b:empty", "ac"),
            ("LI:nth-child(2)[data-k^=v]", "b"),
            ("li:has(b), li:not(.x ~ li)", "ab"),
            ("[viewBox], :root tbody > tr > td", "st"),
        ] {
            let selector = Selector::parse(css).unwrap();
            let ids = selector.select(&tree, &limits).filter_map(|element| element.unwrap().get_attribute("id"));
            assert_eq!(ids.collect::<String>(), expected, "{css}");
        }
        assert!(["", "p[", "a:hover", "p::before"].into_iter().all(|css| Selector::parse(css).is_none()));
    }
}

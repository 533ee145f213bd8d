//! A document tree in an arena. Names, attribute values and text are ranges of one string.

use std::iter::successors;
use std::num::NonZeroU32;
use std::ops::Range;

use super::tag::NodeTag;

/// A node's index in the arena, plus one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeId(NonZeroU32);

impl NodeId {
    pub const DOCUMENT: Self = Self(NonZeroU32::MIN);

    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

#[derive(Clone, Debug)]
pub(super) struct NodeData {
    pub tag: NodeTag,
    /// The text of a text node, or the name of an element.
    pub text: Range<u32>,
    /// A range of [`Tree::attributes`].
    pub attributes: Range<u32>,
    parent: Option<NodeId>,
    first_child: Option<NodeId>,
    last_child: Option<NodeId>,
    previous: Option<NodeId>,
    next: Option<NodeId>,
}

#[derive(Clone, Debug)]
pub(super) struct AttributeData {
    pub name: Range<u32>,
    pub value: Range<u32>,
}

#[derive(Debug)]
pub(crate) struct Tree {
    pub(super) nodes: Vec<NodeData>,
    pub(super) attributes: Vec<AttributeData>,
    /// Empty until the builder has finished.
    pub(super) text: String,
}

impl Tree {
    pub(super) fn new() -> Self {
        let mut tree =
            Self { nodes: Vec::with_capacity(1024), attributes: Vec::with_capacity(1024), text: String::new() };
        tree.create_node(NodeTag::Document, 0..0, 0..0);
        tree
    }

    #[inline]
    pub fn get(&self, id: NodeId) -> Node<'_> {
        Node { tree: self, id, data: &self.nodes[id.index()] }
    }

    /// The elements in document order.
    pub fn elements(&self) -> impl Iterator<Item = Node<'_>> {
        self.get(NodeId::DOCUMENT).descendants().filter(|node| node.tag().is_element())
    }

    /// Creates a node without a parent.
    #[inline]
    pub(super) fn create_node(&mut self, tag: NodeTag, text: Range<u32>, attributes: Range<u32>) -> NodeId {
        let id = NodeId(NonZeroU32::MIN.saturating_add(self.nodes.len() as u32));
        let (parent, first_child, last_child, previous, next) = Default::default();
        self.nodes.push(NodeData { tag, text, attributes, parent, first_child, last_child, previous, next });
        id
    }

    /// Moves `id` into `parent`, before its child `next` or else at the end. `id` must not contain `parent`.
    #[inline]
    pub(super) fn insert(&mut self, id: NodeId, parent: NodeId, next: Option<NodeId>) {
        self.detach(id);
        let previous = self.get_previous_link(parent, next).replace(id);
        *self.get_next_link(parent, previous) = Some(id);
        let node = &mut self.nodes[id.index()];
        (node.parent, node.previous, node.next) = (Some(parent), previous, next);
    }

    /// Removes `id`, with its descendants, from its parent.
    #[inline]
    pub(super) fn detach(&mut self, id: NodeId) {
        let node = &mut self.nodes[id.index()];
        let Some(parent) = node.parent.take() else { return };
        let (previous, next) = (node.previous.take(), node.next.take());
        *self.get_next_link(parent, previous) = next;
        *self.get_previous_link(parent, next) = previous;
    }

    /// Moves the children of `source` into `parent`, before `next` or else at the end.
    pub(super) fn move_children(&mut self, source: NodeId, parent: NodeId, next: Option<NodeId>) {
        while let Some(child) = self.nodes[source.index()].first_child {
            self.insert(child, parent, next);
        }
    }

    fn get_next_link(&mut self, parent: NodeId, child: Option<NodeId>) -> &mut Option<NodeId> {
        match child {
            Some(child) => &mut self.nodes[child.index()].next,
            None => &mut self.nodes[parent.index()].first_child,
        }
    }

    fn get_previous_link(&mut self, parent: NodeId, child: Option<NodeId>) -> &mut Option<NodeId> {
        match child {
            Some(child) => &mut self.nodes[child.index()].previous,
            None => &mut self.nodes[parent.index()].last_child,
        }
    }

    #[inline]
    fn get_text(&self, range: &Range<u32>) -> &str {
        self.text.get(range.start as usize..range.end as usize).unwrap_or_default()
    }
}

/// A reference to a node.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    tree: &'a Tree,
    id: NodeId,
    data: &'a NodeData,
}

impl std::fmt::Debug for Node<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.data.fmt(formatter)
    }
}

impl<'a> Node<'a> {
    pub fn id(self) -> NodeId {
        self.id
    }

    pub(super) fn data(self) -> &'a NodeData {
        self.data
    }

    pub(super) fn tag(self) -> NodeTag {
        self.data.tag
    }

    /// The lowercase name of an element.
    pub fn name(self) -> &'a str {
        self.tree.get_text(&self.data.text)
    }

    /// The text of a text node.
    pub fn text(self) -> Option<&'a str> {
        (self.tag() == NodeTag::Text).then(|| self.tree.get_text(&self.data.text))
    }

    /// Iterates over lowercase names and values.
    #[inline]
    #[cfg(feature = "markdown")]
    pub fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.get_attribute_data().iter().map(|data| (self.tree.get_text(&data.name), self.tree.get_text(&data.value)))
    }

    /// The value of the first attribute called `name`, which must be lowercase.
    #[inline]
    pub fn get_attribute(self, name: &str) -> Option<&'a str> {
        let is_match = |data: &&AttributeData| data.name.len() == name.len() && self.tree.get_text(&data.name) == name;
        self.get_attribute_data().iter().find(is_match).map(|data| self.tree.get_text(&data.value))
    }

    pub fn classes(self) -> impl Iterator<Item = &'a str> {
        self.get_attribute("class").unwrap_or_default().split_ascii_whitespace()
    }

    pub fn parent(self) -> Option<Self> {
        self.follow(self.data.parent)
    }

    pub fn first_child(self) -> Option<Self> {
        self.follow(self.data.first_child)
    }

    pub fn last_child(self) -> Option<Self> {
        self.follow(self.data.last_child)
    }

    /// From the parent to the document.
    #[cfg(feature = "markdown")]
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        successors(self.parent(), |node| node.parent())
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        successors(self.first_child(), |node| node.follow(node.data.next))
    }

    pub fn child_elements(self) -> impl Iterator<Item = Self> {
        self.children().filter(|node| node.tag().is_element())
    }

    pub fn next_siblings(self) -> impl Iterator<Item = Self> {
        successors(self.follow(self.data.next), |node| node.follow(node.data.next))
    }

    /// From the nearest to the first.
    pub fn previous_siblings(self) -> impl Iterator<Item = Self> {
        successors(self.follow(self.data.previous), |node| node.follow(node.data.previous))
    }

    /// In document order, without the node itself.
    pub fn descendants(self) -> impl Iterator<Item = Self> {
        successors(self.first_child(), move |node| node.first_child().or_else(|| node.skip_subtree(self)))
    }

    /// The first node in `root` that follows this node and its descendants.
    pub fn skip_subtree(mut self, root: Self) -> Option<Self> {
        while self.id != root.id {
            if self.data.next.is_some() {
                return self.follow(self.data.next);
            }
            self = self.parent()?;
        }
        None
    }

    #[inline]
    fn follow(self, link: Option<NodeId>) -> Option<Self> {
        link.map(|id| self.tree.get(id))
    }

    #[inline]
    fn get_attribute_data(self) -> &'a [AttributeData] {
        &self.tree.attributes[self.data.attributes.start as usize..self.data.attributes.end as usize]
    }
}

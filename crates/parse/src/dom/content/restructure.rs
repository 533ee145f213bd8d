//! Moves nodes to where a reader sees them: shadow roots, React's streamed segments and the labels of tabs.

use foldhash::HashMap;

use crate::dom::limits::{Limits, Result};
use crate::dom::tag::NodeTag;
use crate::dom::tree::{Node, NodeId, Tree};

/// How many levels above its labels a tab set's panels are searched for.
const MAX_TAB_SET_LEVELS: usize = 4;

pub(super) fn restructure_tree(tree: &mut Tree, limits: &Limits) -> Result<()> {
    let (mut shadow_roots, mut segments, mut tab_lists) = (Vec::new(), Vec::new(), Vec::new());
    let mut placeholders = HashMap::default();
    for element in tree.elements() {
        limits.check(0)?;
        match element.tag() {
            NodeTag::Template if element.get_attribute("shadowrootmode").is_some() => shadow_roots.push(element.id()),
            NodeTag::Template => {
                placeholders.extend(get_segment_key(element, ['B', 'P']).map(|key| (key, element.id())))
            }
            NodeTag::Div | NodeTag::Ul | NodeTag::Nav | NodeTag::Ol if is_tab_list(element) => {
                tab_lists.push(element.id())
            }
            NodeTag::Div if !placeholders.is_empty() && element.get_attribute("hidden").is_some() => {
                let placeholder = get_segment_key(element, ['S'; 2]).and_then(|key| placeholders.remove(&key));
                segments.extend(placeholder.map(|placeholder| (element.id(), placeholder)));
            }
            _ => {}
        }
    }
    for (segment, placeholder) in segments {
        limits.check(0)?;
        insert_segment(tree, segment, placeholder);
    }
    for template in shadow_roots {
        limits.check(0)?;
        flatten_shadow_root(tree, template);
    }
    for tab_list in tab_lists {
        for (label, panel) in pair_tabs(tree.get(tab_list), limits)? {
            move_tab_label(tree, label, panel);
        }
    }
    Ok(())
}

/// React gives a segment an id such as `S:1`, and its placeholder `B:1` or `P:1`. Returns the id without that letter.
fn get_segment_key(element: Node, letters: [char; 2]) -> Option<String> {
    let (prefix, number) = element.get_attribute("id")?.rsplit_once(':')?;
    Some([prefix.strip_suffix(letters)?, number].join(":"))
}

fn is_inside(node: Node, ancestor: NodeId) -> bool {
    node.id() == ancestor || node.ancestors().any(|outer| outer.id() == ancestor)
}

/// Replaces `placeholder`, and the fallback that follows it in a Suspense boundary, with the children of `segment`.
fn insert_segment(tree: &mut Tree, segment: NodeId, placeholder: NodeId) {
    let template = tree.get(placeholder);
    let Some(parent) = template.parent().filter(|_| !is_inside(template, segment)).map(Node::id) else { return };
    let is_boundary = template.get_attribute("id").is_some_and(|id| id.contains("B:"))
        && template.previous_siblings().next().is_some_and(|node| node.tag() == NodeTag::SuspenseStart);
    let mut depth = usize::from(is_boundary);
    let fallback = template.next_siblings().take_while(|node| {
        depth += usize::from(depth > 0 && node.tag() == NodeTag::SuspenseStart);
        depth = depth.saturating_sub(usize::from(node.tag() == NodeTag::SuspenseEnd));
        depth > 0
    });
    let fallback: Vec<_> = fallback.map(Node::id).collect();
    if depth == 0 {
        fallback.into_iter().for_each(|id| tree.detach(id));
    }
    tree.move_children(segment, parent, Some(placeholder));
}

/// Replaces the children of a shadow host with its shadow tree, in which each slot holds the children assigned to it.
fn flatten_shadow_root(tree: &mut Tree, template: NodeId) {
    let root = tree.get(template);
    let Some(host) = root.parent() else { return };
    let (mut slots, mut next) = (HashMap::default(), root.first_child());
    while let Some(node) = next {
        if node.tag() == NodeTag::Slot {
            slots.entry(node.get_attribute("name").unwrap_or_default()).or_insert(node.id());
        }
        next = node.first_child().filter(|_| node.tag() != NodeTag::Template).or_else(|| node.skip_subtree(root));
    }
    let children = host.children().filter(|child| child.id() != template);
    let assignments: Vec<_> = children
        .map(|child| (child.id(), slots.get(child.get_attribute("slot").unwrap_or_default()).copied()))
        .collect();
    let host = host.id();
    for slot in assignments.iter().filter_map(|(_, slot)| *slot) {
        // The slot's own children are a fallback.
        while let Some(fallback) = tree.get(slot).first_child().map(Node::id) {
            tree.detach(fallback);
        }
    }
    for (child, slot) in assignments {
        match slot {
            Some(slot) => tree.insert(child, slot, None),
            None => tree.detach(child),
        }
    }
    tree.move_children(template, host, None);
}

fn is_tab_list(element: Node) -> bool {
    element.attributes().any(|attribute| match attribute {
        ("role", role) => role == "tablist",
        ("class", class) => class.starts_with("tab") || class.starts_with("nav nav-tabs"),
        _ => false,
    }) && (element.get_attribute("role") == Some("tablist")
        || element.classes().any(|class| matches!(class, "tabbed-labels" | "nav-tabs" | "tabs")))
}

fn is_tab_panel(element: Node) -> bool {
    element.get_attribute("role") == Some("tabpanel")
        || element.classes().any(|class| matches!(class, "tabbed-block" | "tab-pane"))
}

/// Collects the outermost descendants of `root` that `is_match`, outside `excluded`.
fn collect_outermost<'a>(
    root: Node<'a>,
    excluded: Option<NodeId>,
    limits: &Limits,
    is_match: impl Fn(Node) -> bool,
) -> Result<Vec<Node<'a>>> {
    let (mut matches, mut next) = (Vec::new(), root.first_child());
    while let Some(node) = next {
        limits.check(0)?;
        let is_found = is_match(node);
        matches.extend(is_found.then_some(node));
        next =
            node.first_child().filter(|_| !is_found && Some(node.id()) != excluded).or_else(|| node.skip_subtree(root));
    }
    Ok(matches)
}

/// Returns each label of `tab_list` with its panel. They are matched by id, or else by order.
fn pair_tabs(tab_list: Node, limits: &Limits) -> Result<Vec<(NodeId, NodeId)>> {
    let is_label = |node: Node| {
        matches!(node.tag(), NodeTag::Label | NodeTag::Button | NodeTag::A) || node.get_attribute("role") == Some("tab")
    };
    let labels = collect_outermost(tab_list, None, limits, |node| is_label(node) || is_tab_panel(node))?;
    // An accordion has its panels between its labels already.
    if labels.is_empty() || labels.iter().any(|label| is_tab_panel(*label)) {
        return Ok(Vec::new());
    }
    for tab_set in tab_list.ancestors().take(MAX_TAB_SET_LEVELS) {
        let panels = collect_outermost(tab_set, Some(tab_list.id()), limits, is_tab_panel)?;
        if panels.is_empty() {
            continue;
        }
        let panels_by_id: HashMap<_, _> =
            panels.iter().filter_map(|panel| Some((panel.get_attribute("id")?, panel))).collect();
        let pairs = labels.iter().enumerate().filter_map(|(index, label)| {
            let target =
                label.get_attribute("aria-controls").or_else(|| label.get_attribute("href")?.strip_prefix('#'));
            let panel = target.and_then(|id| panels_by_id.get(id).copied());
            Some((label.id(), panel.or(panels.get(index).filter(|_| panels.len() == labels.len()))?.id()))
        });
        return Ok(pairs.collect());
    }
    Ok(Vec::new())
}

/// Inserts the content of `label` at the start of `panel`, as a bold paragraph.
fn move_tab_label(tree: &mut Tree, label: NodeId, panel: NodeId) {
    let panel_node = tree.get(panel);
    // Javadoc's tabs are filters on one panel, so a panel takes only its first label.
    let has_label = panel_node.first_child().is_some_and(|child| child.tag() == NodeTag::P && child.name().is_empty());
    if has_label || is_inside(panel_node, label) {
        return;
    }
    let first_child = panel_node.first_child().map(Node::id);
    let [paragraph, strong] = [NodeTag::P, NodeTag::Strong].map(|tag| tree.create_node(tag, 0..0, 0..0));
    tree.insert(paragraph, panel, first_child);
    tree.insert(strong, paragraph, None);
    tree.move_children(label, strong, None);
}

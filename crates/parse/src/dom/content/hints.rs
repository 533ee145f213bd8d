//! What an element's own name and attributes say about its purpose.

use crate::dom::tag::NodeTag::{self, *};
use crate::dom::tree::Node;

const MAX_ICON_PIXELS: u32 = 48;

bitflags::bitflags! {
    /// Properties that an element passes on to its descendants. The order is part of the model's input.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(super) struct Context: u32 {
        const LINK = 1;
        const HEADING = 1 << 1;
        const NAVIGATION = 1 << 2;
        const HEADER = 1 << 3;
        const FOOTER = 1 << 4;
        const ASIDE = 1 << 5;
        const MAIN = 1 << 6;
        const ARTICLE = 1 << 7;
        const FORM = 1 << 8;
        const LIST_ITEM = 1 << 9;
        const TABLE = 1 << 10;
        const FIGURE = 1 << 11;
        const QUOTE = 1 << 12;
        const NOSCRIPT = 1 << 13;
        /// Not displayed, and no control on the page is known to display it.
        const HIDDEN = 1 << 14;
        /// A tab or an answer that a click displays.
        const COLLAPSED = 1 << 15;
        const CONTROL = 1 << 16;
        const STRONG = 1 << 17;
        const EMPHASIS = 1 << 18;
        const CODE = 1 << 19;
        const PREFORMATTED = 1 << 20;
        const DIALOG = 1 << 21;
        const DEFINITION = 1 << 22;
        const SECTION = 1 << 23;
        /// A link to a fragment of the same page.
        const FRAGMENT_LINK = 1 << 24;
        const AUTHOR = 1 << 25;
        const DATE = 1 << 26;
    }
}

/// What the names in `class` and `id` conventionally mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NameHint {
    #[default]
    None,
    /// Content has such names too, so they mark boilerplate only on an element that is mostly links.
    Ambiguous,
    Boilerplate,
    Content,
}

/// How an element takes part in the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Display {
    /// It is never content.
    None,
    Inline,
    Block,
    /// An image or an icon.
    Graphic,
    Formula,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Hints<'a> {
    pub display: Display,
    pub context: Context,
    pub name_hint: NameHint,
    pub class: &'a str,
}

/// The meaning of an icon without text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Icon {
    Check,
    Cross,
}

/// Whether the element's content is never rendered as text.
pub(super) fn is_unrendered(tag: NodeTag) -> bool {
    matches!(tag, Head | Title | Script | Style | Template | Noframes | Noembed | Select | Textarea | Datalist)
        || matches!(tag, Svg | Canvas | Iframe | Audio | Video | Rp | Input | Meta | Link | Source)
}

/// `outer` is the context of the parent of `element`.
pub(super) fn read_hints(element: Node<'_>, outer: Context) -> Hints<'_> {
    let tag = element.tag();
    let mut hints = Hints {
        // The cells of a row are one block, unless they contain blocks.
        display: if tag.is_block() && !matches!(tag, Td | Th) { Display::Block } else { Display::Inline },
        context: get_tag_context(tag),
        name_hint: NameHint::None,
        class: "",
    };
    if tag == Math || (tag == Script && is_tex_container(element)) {
        return Hints { display: Display::Formula, ..hints };
    } else if outer.intersects(Context::TABLE | Context::LIST_ITEM) && find_icon(element).is_some() {
        return Hints { display: Display::Graphic, ..hints };
    } else if is_unrendered(tag) {
        return Hints { display: Display::None, ..hints };
    }
    let mut is_hidden = false;
    for (name, value) in element.attributes() {
        match name {
            "class" => hints.class = value,
            // The id of a section or a heading is made of its title, which may be any word.
            "id" if matches!(tag, Div | Ul | Table | Td) => hints.name_hint = get_id_hint(value),
            "role" => hints.context |= get_role_context(value),
            "href" if tag == A && value.starts_with('#') => hints.context |= Context::LINK | Context::FRAGMENT_LINK,
            "href" if tag == A => hints.context |= Context::LINK,
            "itemprop" | "rel" if value == "author" => hints.context |= Context::AUTHOR,
            "hidden" => is_hidden |= value != "until-found",
            "aria-hidden" => is_hidden |= value == "true",
            "style" => is_hidden |= has_display_none(value),
            _ => {}
        }
    }
    apply_classes(element, &mut hints);
    if hints.display == Display::None {
        return hints;
    }
    // MediaWiki hides its MathML and shows an image instead.
    if is_hidden && !matches!(tag, Body | Html) && !element.first_child().is_some_and(|child| child.tag() == Math) {
        if is_collapsed(element) {
            hints.context |= Context::COLLAPSED;
        } else if hints.display == Display::Inline && !element.child_elements().any(|child| child.tag().is_block()) {
            return Hints { display: Display::None, ..hints };
        } else {
            hints.context |= Context::HIDDEN;
        }
    }
    match tag {
        Img => hints.display = if is_decorative_image(element) { Display::None } else { Display::Graphic },
        Button if !is_content_button(element, outer) => hints.display = Display::None,
        Button if !outer.contains(Context::HEADING) => hints.display = Display::Block,
        A if hints.context.contains(Context::FRAGMENT_LINK) && is_permalink_symbol(element) => {
            hints.display = Display::None
        }
        _ => {}
    }
    hints
}

fn get_tag_context(tag: NodeTag) -> Context {
    match tag {
        Nav | Search => Context::NAVIGATION,
        Header => Context::HEADER,
        Footer => Context::FOOTER,
        Aside => Context::ASIDE,
        Main => Context::MAIN,
        Article => Context::ARTICLE,
        Section => Context::SECTION,
        Form => Context::FORM,
        Li => Context::LIST_ITEM,
        Table => Context::TABLE,
        Figure => Context::FIGURE,
        Blockquote => Context::QUOTE,
        Noscript => Context::NOSCRIPT,
        Button | Label | Summary => Context::CONTROL,
        Strong | B => Context::STRONG,
        Em | I | Small => Context::EMPHASIS,
        Time => Context::DATE,
        Code | Kbd | Samp | Tt => Context::CODE,
        Dialog => Context::DIALOG,
        Dl | Details => Context::DEFINITION,
        _ if tag.is_preformatted() => Context::PREFORMATTED,
        _ if tag.is_heading() => Context::HEADING,
        _ => Context::empty(),
    }
}

fn get_role_context(role: &str) -> Context {
    match role {
        "navigation" | "search" | "menu" | "menubar" | "tablist" => Context::NAVIGATION,
        "banner" => Context::HEADER,
        "contentinfo" => Context::FOOTER,
        "complementary" => Context::ASIDE,
        "main" => Context::MAIN,
        "article" => Context::ARTICLE,
        "dialog" | "alertdialog" => Context::DIALOG,
        "button" | "tab" => Context::CONTROL,
        "table" | "grid" => Context::TABLE,
        _ => Context::empty(),
    }
}

fn apply_classes(element: Node, hints: &mut Hints) {
    for class in hints.class.split_ascii_whitespace() {
        match class {
            "headerlink" | "hash-link" | "header-anchor" | "anchor-link" if has_only_symbols(element) => {
                hints.display = Display::None
            }
            "mw-editsection" | "mw-jump-link" | "skip-link" | "katex-html" | "MathJax_Preview" => {
                hints.display = Display::None
            }
            // The text of these is the name of a glyph.
            "material-icons" | "material-icons-outlined" | "material-symbols-outlined" | "material-symbols-rounded" => {
                hints.display = Display::None
            }
            "author" | "username" | "user-name" | "creator" | "author-name" | "message-name" | "comment-author"
            | "hnuser" => hints.context |= Context::AUTHOR,
            // In a table, such text is often the only form of an icon's meaning.
            "sr-only" | "visually-hidden" | "visuallyhidden" | "screen-reader-text"
                if !element.ancestors().take(3).any(|outer| matches!(outer.tag(), Td | Th)) =>
            {
                hints.display = Display::None;
            }
            "math" | "arithmatex" if is_tex_container(element) => hints.display = Display::Formula,
            _ if is_line_number_class(class) && is_line_number(element) => hints.display = Display::None,
            _ => hints.name_hint = hints.name_hint.max(get_name_hint(class)),
        }
    }
}

fn get_id_hint(id: &str) -> NameHint {
    if matches!(id, "content" | "main" | "main-content" | "maincontent") {
        NameHint::Content
    } else {
        get_name_hint(id)
    }
}

/// The last word of a name is its subject: `site-footer` is a footer, and `footer-free-layout` is not.
fn get_name_hint(name: &str) -> NameHint {
    let last_word_index = name.bytes().rposition(|byte| matches!(byte, b'-' | b'_')).map_or(0, |index| index + 1);
    match &name[last_word_index..] {
        "footer" if matches!(name, "card-footer" | "panel-footer" | "blockquote-footer") => NameHint::None,
        "header" if name == "site-header" => NameHint::Boilerplate,
        "banner" | "consent" | "notice" if name.starts_with("cookie") => NameHint::Boilerplate,
        "nav" | "navbar" | "navigation" | "navheader" | "navfooter" | "footer" | "breadcrumb" | "breadcrumbs"
        | "pagination" | "pager" | "masthead" | "skip" | "printfooter" => NameHint::Boilerplate,
        "sidebar" | "menu" | "header" | "share" | "social" | "related" | "toolbar" => NameHint::Ambiguous,
        _ => NameHint::None,
    }
}

fn has_display_none(style: &str) -> bool {
    let mut declarations = style.split(';').filter_map(|declaration| declaration.split_once(':'));
    declarations.any(|(property, value)| {
        property.trim_ascii().eq_ignore_ascii_case("display")
            && value.trim_ascii().get(..4).is_some_and(|keyword| keyword.eq_ignore_ascii_case("none"))
    })
}

fn has_class_containing(element: Node, words: &[&str]) -> bool {
    let class = element.get_attribute("class").unwrap_or_default().to_ascii_lowercase();
    words.iter().any(|word| class.contains(word))
}

/// Whether a hidden element is the panel of a tab or an accordion.
fn is_collapsed(element: Node) -> bool {
    const WORDS: [&str; 9] =
        ["accordion", "faq", "answer", "collaps", "toggle", "tab-pane", "tabpanel", "tab-content", "spoiler"];
    let is_control =
        |node: Node| node.get_attribute("aria-expanded").is_some() || node.get_attribute("aria-controls").is_some();
    let previous = element.previous_siblings().find(|node| node.tag().is_element());
    element.tag().is_block()
        && (matches!(element.get_attribute("role"), Some("tabpanel" | "region"))
            || previous.is_some_and(|node| is_control(node) || node.descendants().take(8).any(is_control))
            || (element.tag() == Dd && previous.is_some_and(|node| node.tag() == Dt))
            || [element].into_iter().chain(element.parent()).any(|node| has_class_containing(node, &WORDS)))
}

/// Whether a button holds a heading or the question of a collapsed answer, as opposed to a command.
fn is_content_button(button: Node, outer: Context) -> bool {
    let texts = || button.descendants().take(32).filter_map(Node::text);
    let has_text = |node: Node| {
        [node]
            .into_iter()
            .chain(node.descendants().take(8))
            .filter_map(Node::text)
            .any(|text| !text.trim_ascii().is_empty())
    };
    if outer.contains(Context::HEADING) || button.parent().is_some_and(|parent| parent.tag() == Dt) {
        return !button.previous_siblings().take(2).any(has_text);
    }
    let is_disclosure =
        button.get_attribute("aria-expanded").is_some() && button.get_attribute("aria-haspopup").is_none();
    texts().any(|text| text.trim_end().ends_with(['?', '？']))
        || button.descendants().take(8).any(|node| node.tag().is_heading())
        || has_class_containing(button, &["accordion", "faq"])
        || (is_disclosure && texts().flat_map(str::split_ascii_whitespace).nth(2).is_some())
}

fn has_only_symbols(element: Node) -> bool {
    element.descendants().filter_map(Node::text).all(|text| !text.contains(char::is_alphanumeric))
}

fn is_permalink_symbol(link: Node) -> bool {
    link.first_child()
        .and_then(Node::text)
        .is_some_and(|text| matches!(text.trim(), "¶" | "#" | "§" | "🔗" | "\u{200b}"))
        && has_only_symbols(link)
}

/// Whether `image` is a tracking pixel, a spacer, or an icon without a text alternative.
fn is_decorative_image(image: Node) -> bool {
    let has_text = image.get_attribute("alt").is_some_and(|text| !text.is_empty());
    let max_pixels = if has_text { 1 } else { MAX_ICON_PIXELS };
    let is_small = |name| {
        image.get_attribute(name).and_then(|pixels| pixels.parse().ok()).is_some_and(|pixels: u32| pixels <= max_pixels)
    };
    is_small("width") && is_small("height") && image.get_attribute("data-src").is_none()
}

fn is_line_number_class(class: &str) -> bool {
    matches!(
        class,
        "linenos" | "lineno" | "linenodiv" | "linenumber" | "line-number" | "line-numbers" | "line-numbers-rows"
    ) || matches!(class, "gutter" | "rouge-gutter" | "ln" | "lnt" | "hljs-ln-numbers" | "blob-num" | "crayon-nums")
}

/// Whether `element` holds only the line numbers of a code block.
pub(crate) fn is_line_number(element: Node) -> bool {
    let mut texts =
        element.descendants().filter_map(Node::text).map(str::trim).filter(|text| !text.is_empty()).peekable();
    element.classes().any(is_line_number_class)
        && texts.peek().is_some()
        && texts.all(|text| text.chars().all(|character| character.is_ascii_digit() || character.is_whitespace()))
}

/// Whether the text of `element` is a formula's TeX source, which a script would render.
pub(crate) fn is_tex_container(element: Node) -> bool {
    match element.tag() {
        Script => element.get_attribute("type").is_some_and(|media_type| media_type.starts_with("math/tex")),
        Span | Div => {
            let text = element.first_child().and_then(Node::text).unwrap_or_default().trim_start();
            ["\\(", "\\[", "$", "\\begin"].iter().any(|opener| text.starts_with(opener))
                && element.classes().any(|class| matches!(class, "math" | "arithmatex"))
        }
        _ => false,
    }
}

/// Recognises a checkbox, or an icon that says yes or no.
pub(crate) fn find_icon(element: Node) -> Option<Icon> {
    match element.tag() {
        Input if element.get_attribute("type").is_some_and(|kind| kind.eq_ignore_ascii_case("checkbox")) => {
            return Some(if element.get_attribute("checked").is_some() { Icon::Check } else { Icon::Cross });
        }
        Svg => {}
        I | Span if element.first_child().is_none() => {}
        _ => return None,
    }
    let label = element.get_attribute("aria-label").or(element.get_attribute("title")).unwrap_or_default();
    match label.to_ascii_lowercase().as_str() {
        "yes" | "included" | "supported" | "available" => return Some(Icon::Check),
        "no" | "not included" | "not supported" | "unsupported" | "unavailable" => return Some(Icon::Cross),
        _ => {}
    }
    let names = element.classes().chain(element.get_attribute("data-icon")).chain([label]);
    names.flat_map(|name| name.split(['-', '_']).enumerate()).find_map(|(index, word)| match word {
        "check" | "checkmark" | "tick" => Some(Icon::Check),
        "xmark" | "times" | "cross" => Some(Icon::Cross),
        "x" if index == 1 && element.classes().any(|class| class.ends_with("-x")) => Some(Icon::Cross),
        _ => None,
    })
}

use mannerly_core::PageUrl;

use super::{Limits, NodeId, Result, Tree, TreeBuilder};
use crate::dom::tree::Node;
use crate::html::HtmlParser;

pub(crate) fn build_tree(html: impl AsRef<[u8]>) -> Result<(Tree, Limits)> {
    let (url, mut builder) = (PageUrl::parse("http://a.example/").unwrap(), TreeBuilder::new());
    HtmlParser::new("bot").parse_with_sink(&url, html.as_ref(), Some("text/html; charset=utf-8"), &mut builder);
    builder.finish()
}

fn serialize_children(parent: Node) -> String {
    let serialize = |node: Node| match node.text() {
        Some(text) => text.to_owned(),
        None => format!("<{}>{}</>", node.name(), serialize_children(node)),
    };
    parent.children().map(serialize).collect()
}

fn serialize_reference_element(element: scraper::ElementRef) -> String {
    let children = element.children().map(|child| match scraper::ElementRef::wrap(child) {
        Some(element) => serialize_reference_element(element),
        None => child.value().as_text().map(|text| text.to_string()).unwrap_or_default(),
    });
    format!("<{}>{}</>", element.value().name().to_lowercase(), children.collect::<String>())
}

#[track_caller]
fn assert_matches_html5ever(html: &str) {
    let html = format!("<!doctype html>{html}");
    let actual = serialize_children(build_tree(&html).unwrap().0.get(NodeId::DOCUMENT));
    assert_eq!(actual, serialize_reference_element(scraper::Html::parse_document(&html).root_element()), "{html}");
}

#[test]
fn error_recovery_matches_html5ever() {
    for html in [
        "",
        "<title>a</title><meta><p>b<p>c<div>d</div></p></body>e",
        "<table>a<col><td>b<td><b>c<tr><th>d</table>e",
        "<table><form><tr><div>a</div><td><table><td>b</table>c</form></table>",
        "<b>a<p>b</b>c</p><i>d<u>e</i>f</u>g",
        "<a>a<div>b<a>c</a></div><p><b>d<p>e",
        "<svg><path/><title>a</title><foreignObject><p>b</p></foreignObject><g><p>c",
        "<pre>\n\na</pre><pre>\r\na</pre><textarea>\nb</textarea></br><x-y><x-z>c</x-y>d<div/>e",
        "<select><optgroup><option>a<option>b<optgroup><option>c</select><h1>d<h2>e</h1>f",
    ] {
        assert_matches_html5ever(html);
    }
}

#[test]
fn random_block_markup_matches_html5ever() {
    let names = "p div span ul li dl dd dt h1 h2 section button table tr td th tbody caption br hr x-y";
    let names: Vec<_> = names.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let tokens = (0..random.usize(..20)).map(|_| match (random.u8(..4), names[random.usize(..names.len())]) {
            (0, _) => "x".to_owned(),
            (1, name) => format!("</{name}>"),
            (_, name) => format!("<{name}>"),
        });
        assert_matches_html5ever(&format!("<body>{}", tokens.collect::<String>()));
    }
}

#[test]
fn invalid_utf8_is_replaced() {
    let (tree, _) = build_tree(b"<p id='a\xFF'>b\xC3</p>\xC3\xA9").unwrap();
    let paragraph = tree.elements().last().unwrap();
    assert_eq!(paragraph.get_attribute("id"), Some("a\u{fffd}"));
    assert_eq!(serialize_children(paragraph.parent().unwrap()), "<p>b\u{fffd}</>é");
}

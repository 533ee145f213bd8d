//! Compares the streaming parser with scraper, which implements full HTML tree construction.

use std::collections::BTreeSet;

use fastrand::Rng;
use mannerly_core::PageUrl;
use mannerly_parse::html::HtmlParser;
use scraper::{ElementRef, Html, Selector};

use crate::{join_random_fragments, parse_url};

/// `N` is replaced by a unique number. SVG appears only as complete elements, because the streaming parser only
/// approximates error recovery in it. `noscript` is omitted, because scraper parses its content as text.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "<a href=\"/N\">", "<a href=N>", "<A class=x HREF='../N#x'>", "<a href=\"?N&amp;b&copy=1\">", "<area href=' N é'>",
    "<a href=\"N", "<a title=\">\" href=N href=no>", "<iframe src=N>", "</iframe>", "</a>", "<base href=/N/>",
    "<p>", "</p>", "<div class=\"a b\">", "</div>", "<b>", "<br/>", "<li>", "<p ", "words", " ", "\r\n", "&lt;", "&", "<", ">",
    "\"", "'", "=", "/", "<!--", "-->", "<!doctype html>", "<?x ", "<![CDATA[", "]]>", "<title>", "</title>", "<script>",
    "</script>", "</SCRIPT >", "<script/>", "<style>", "</style>", "<textarea>", "</textarea>", "<noframes>", "</noframes>",
    "<template>", "</template>", "<svg ><title/><style/></svg>", "<svg ><title>N</title><a href=N></a></svg>",
];

fn select_elements<'a>(tree: &'a Html, selector: &str) -> Vec<ElementRef<'a>> {
    let is_inert = |element: &ElementRef| element.ancestors().any(|node| node.value().is_fragment());
    tree.root_element().select(&Selector::parse(selector).unwrap()).filter(|element| !is_inert(element)).collect()
}

fn get_expected_links(tree: &Html, page: &PageUrl) -> BTreeSet<PageUrl> {
    let base = select_elements(tree, "base[href]").first().and_then(|base| page.join(base.attr("href")?).ok());
    let hrefs = select_elements(tree, "a, area").into_iter().filter_map(|element| element.attr("href"));
    let sources = select_elements(tree, "iframe").into_iter().filter_map(|element| element.attr("src"));
    let links = hrefs.chain(sources).flat_map(|href| base.as_ref().unwrap_or(page).join(href));
    links.filter(|link| link != page).collect()
}

fn get_expected_title(tree: &Html) -> Option<String> {
    let title = select_elements(tree, "title").into_iter().find(|title| title.value().name.ns.ends_with("xhtml"))?;
    let text: String = title.text().collect();
    Some(text.split_ascii_whitespace().collect::<Vec<_>>().join(" ")).filter(|title| !title.is_empty())
}

#[test]
fn links_and_title_match_the_dom() {
    let mut random = Rng::with_seed(1);
    let mut parser = HtmlParser::new("mannerly");
    let page = parse_url("http://shop.test/dir/page");
    for _ in 0..4000 {
        let pattern = join_random_fragments(&mut random, FRAGMENTS, 25);
        let html: String = pattern.split('N').enumerate().map(|(number, part)| format!("{number}{part}")).collect();
        let (document, tree) = (parser.parse(&page, html.as_bytes(), Some("text/html")), Html::parse_document(&html));
        let links: BTreeSet<PageUrl> = document.links.iter().map(|link| link.url.clone()).collect();
        assert_eq!(links.len(), document.links.len(), "{html:?}");
        assert_eq!(links, get_expected_links(&tree, &page), "{html:?}");
        assert_eq!(document.title, get_expected_title(&tree), "{html:?}");
    }
}

use fastrand::Rng;
use mannerly_core::PageUrl;
use mannerly_parse::html::HtmlParser;
use url::Url;

use crate::{ORIGIN, join_random_fragments, parse_url};

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "/", "/", "/", "a", "b.html", ".", "..", "../", "../", "./", "?", "#", "&", "=", ";", ":", "@", "\\", " ", "\t", "|",
    "c:", "c|", "é", "%", "%2e", "%2F", "%34", "%7e", "%c3", "4", "'", "\"", "`", "^", "{", "[", "<", "\x7f", "~", "!$*+,",
    "utm_id=1", "jsessionid=1", ";jsessionid=1", "(S(x))", "http:", "https://", "//", "http://shop.test", "other.test",
    "https://other.test/", "http://xn--a/", "http://1.2/", "http://A/", "http://a:80/", "http://a-", "xn--", "0x1",
];

/// Uses one parser for all pages, to test its cache as well as its fast path.
#[test]
fn link_resolution_matches_the_url_parser() {
    let mut random = Rng::with_seed(2);
    let mut parser = HtmlParser::new("mannerly");
    for _ in 0..40_000 {
        let page = parse_url(&format!("{ORIGIN}/{}", join_random_fragments(&mut random, FRAGMENTS, 5)));
        let href = join_random_fragments(&mut random, FRAGMENTS, 5);
        let html = format!("<a href=\"{}\">", href.replace('&', "&amp;").replace('"', "&quot;"));
        let actual = parser.parse(&page, html.as_bytes(), None).links.pop().map(|link| link.url);
        let expected = Url::parse(page.to_requested().as_str())
            .unwrap()
            .join(&href)
            .ok()
            .and_then(|url| PageUrl::from_url(url).ok());
        assert_eq!(actual, expected.filter(|link| *link != page), "{href:?} on {page}");
    }
}

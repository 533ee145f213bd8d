//! The input is an HTML page, parsed with each kind of `Content-Type`.
#![no_main]

use std::collections::HashSet;

use mannerly_core::{PageUrl, media_type};
use mannerly_parse::html::{HtmlParser, MAX_TITLE_BYTES};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let page = PageUrl::from_normalised("http://shop.test/a/b?c=1");
    let mut parser = HtmlParser::new("mannerly");
    std::hint::black_box(media_type::is_html(None, body));
    for content_type in [None, Some("application/xhtml+xml"), Some("text/html; charset=shift_jis")] {
        let document = parser.parse(&page, body, content_type);
        let expected = HtmlParser::new("mannerly").parse(&page, body, content_type);
        assert_eq!(document, expected, "the parser kept state from an earlier page");
        assert!(document.title.is_none_or(|title| title.len() <= MAX_TITLE_BYTES));
        let mut seen = HashSet::from([&page]);
        for link in &document.links {
            assert!(seen.insert(&link.url), "{} is duplicated", link.url);
            assert_eq!(PageUrl::parse(link.url.as_str()).as_ref(), Ok(&link.url));
        }
    }
});

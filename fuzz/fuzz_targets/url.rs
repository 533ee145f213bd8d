//! The first line is a URL; the rest is an href on its page.
#![no_main]

use mannerly_core::PageUrl;
use mannerly_parse::html::{HtmlParser, MAX_HREF_BYTES};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (page, href) = text.split_once('\n').unwrap_or((text, ""));
    let Ok(page) = PageUrl::parse(page).or_else(|_| PageUrl::parse(&format!("http://shop.test/{page}"))) else {
        return;
    };
    let link = page.join(href).ok();
    for url in link.iter().chain([&page]) {
        assert_eq!(PageUrl::parse(url.as_str()).as_ref(), Ok(url), "normalisation is not idempotent");
        if url.as_str().len() < usize::from(u16::MAX) {
            let request: http::Uri = url.as_str().parse().expect("the normalised URL is not a valid request URI");
            assert_eq!(request.port_u16(), url.port());
        }
    }
    // HTML replaces a NUL before the URL parser sees it.
    if !href.contains('\0') && href.len() <= MAX_HREF_BYTES {
        let html = format!("<a href=\"{}\">", href.replace('&', "&amp;").replace('"', "&quot;"));
        let actual = HtmlParser::new("mannerly").parse(&page, html.as_bytes(), None).links.pop().map(|link| link.url);
        assert_eq!(actual, link.filter(|link| *link != page && !link.path().starts_with("/cdn-cgi/")));
    }
});

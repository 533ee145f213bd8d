//! The input is a sitemap, which must parse identically from one buffer and in small chunks.
#![no_main]

use std::io::BufReader;

use mannerly_core::PageUrl;
use mannerly_parse::sitemap::parse_sitemap;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let url = PageUrl::from_normalised("http://shop.test/maps/map.xml");
    assert_eq!(parse_sitemap(&url, body), parse_sitemap(&url, BufReader::with_capacity(3, body)));
});

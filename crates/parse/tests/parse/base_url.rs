//! The streaming parser (links) and the DOM (assets) must select the same document base URL.

use mannerly_core::settings::Settings;
use mannerly_parse::html::MAX_HREF_BYTES;

use crate::response_parser::{build_response, format_outlinks, parse_page};

/// Asserts that a link and an image after `head`, on the page `/dir/page`, both resolve in `expected_directory`.
#[track_caller]
fn assert_base(head: &str, expected_directory: &str) {
    let mut settings = Settings::default();
    settings.scope.assets = true;
    let response = build_response(&[], format!("<html>{head}<a href=link></a><img src=image>"));
    let expected = [format!("Link {expected_directory}link"), format!("Asset {expected_directory}image")];
    assert_eq!(format_outlinks(&parse_page(&settings, &response)), expected, "{head:.100}");
}

#[test]
fn first_base_with_an_href_is_used() {
    assert_base("", "/dir/");
    assert_base("<base target=_top><base href=../a/><base href=/b/>", "/a/");
    assert_base("<base href=''><base href=/b/>", "/dir/");
    assert_base("<base href=' //other.test/a/ '>", "http://other.test/a/");
}

#[test]
fn page_url_is_the_fallback_for_an_unusable_base() {
    let too_long = "a/".repeat(MAX_HREF_BYTES);
    for href in ["data:text/html,x", "DATA:/a/", "javascript:void(0)", "http://[", &too_long] {
        assert_base(&format!("<base href='{href}'><base href=/b/>"), "/dir/");
    }
}

#[test]
fn base_outside_the_html_document_tree_is_ignored() {
    assert_base("<template><base href=/a/></template><base href=/b/>", "/b/");
    assert_base("<div><template shadowrootmode=open><base href=/a/></template></div><base href=/b/>", "/b/");
    assert_base("<svg><base href='/a/'/></svg><base href=/b/>", "/b/");
}

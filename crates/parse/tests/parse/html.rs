use mannerly_core::media_type;
use mannerly_core::model::directives::Directives;
use mannerly_parse::html::{self, HtmlParser, MAX_HREF_BYTES, MAX_LINK_BYTES, MAX_TITLE_BYTES};

use crate::{format_links, parse_html, parse_url};

#[track_caller]
fn assert_links(html: &str, expected: &[&str]) {
    assert_eq!(format_links(&parse_html(html, "text/html")), expected, "{html}");
}

#[test]
fn links_are_parsed_in_every_attribute_syntax() {
    assert_links("<A HREF=/a><a href='/b'><a\nhref = \" /c\td \"><a href=/e href=/f>", &["/a", "/b", "/cd", "/e"]);
    assert_links("<a href='?a=1&amp;b=2&copy=3'><a href='&#47;x y'>", &["/dir/page?a=1&b=2&copy=3", "/x%20y"]);
    assert_links("<a href=//other.test><a href=..\\up><a href=near>", &["http://other.test/", "/up", "/dir/near"]);
    assert_links(
        "<area href=/a><iframe src=/b></iframe><frame src=/c><noscript><a href=/d>",
        &["/a", "/b", "/c", "/d"],
    );
    assert_links("<meta http-equiv=REFRESH content='5;url=/a'>", &["/a"]);
}

#[test]
fn only_link_elements_that_refer_to_pages_are_links() {
    assert_links("<link rel=next href=/a><link rel=PREV href=/b><link rel=canonical href=/c>", &["/a", "/b", "/c"]);
    assert_links("<link rel=alternate hreflang=de href=/a><link rel=alternate type=text/html href=/b>", &["/a", "/b"]);
    assert_links("<link rel=alternate type=application/rss+xml href=/a><link rel='alternate stylesheet' href=/b>", &[]);
    assert_links("<link rel=icon href=/a><img src=/b><script src=/c></script><form action=/d>", &[]);
}

#[test]
fn inert_markup_and_non_http_urls_are_ignored() {
    for element in ["script", "style", "textarea", "title", "xmp", "iframe", "noembed", "noframes", "template"] {
        assert_links(&format!("<{element}><a href=/no></{element}><a href=/yes>"), &["/yes"]);
    }
    assert_links("<!-- > <a href=/no> --><p title='<a href=/no>'><a href=/cut", &[]);
    assert_links("<script><!--<script></script><a href=/no>--></script><a href=/yes>", &["/yes"]);
    assert_links(
        "<a href=mailto:a@b.test><a href='javascript:f()'><a href=http://[><a name=x><a href=/cdn-cgi/l/x>",
        &[],
    );
    assert_links("<template shadowrootmode=open><a href=/yes></template>", &["/yes"]);
}

#[test]
fn links_in_and_after_svg_are_found() {
    assert_links("<svg><title/><style/><script/><a xlink:href=/a></a></svg><a href=/b>", &["/a", "/b"]);
    assert_links("<svg><![CDATA[ > <a href=/no> ]]></svg><![CDATA[ > <a href=/yes> ]]>", &["/yes"]);
    assert_links(
        "<svg><foreignObject><textarea><a href=/no></textarea></foreignObject><title/></svg><a href=/a>",
        &["/a"],
    );
    assert_links("<div><svg></div><script>'<a href=/no>'</script><svg/><style><a href=/no></style>", &[]);
}

#[test]
fn self_closing_script_is_complete_only_in_xhtml() {
    let html = "<script src='s.js'/><a href='/a'/>";
    assert_eq!(format_links(&parse_html(html, "application/xhtml+xml")), ["/a"]);
    assert_links(html, &[]);
}

#[test]
fn first_base_applies_to_all_links() {
    assert_links("<a href=a><base target=_top><base href=../b/><base href=/no/><a href=#top>", &["/b/a", "/b/"]);
    assert_links("<base href='javascript:x'><a href=a>", &["/dir/a"]);
    assert_links("<base href=ftp://shop.test/><a href=a><a href=http://shop.test/b>", &["/b"]);
}

#[test]
fn links_are_deduplicated_and_follow_overrides_nofollow() {
    assert_links("<a href=/b><a href=/a#x><a href=/%61><a href=/b><a href=page><a href=''><a href=#>", &["/b", "/a"]);
    assert_links(
        "<a rel='ugc NoFollow' href=/a><a rel=nofollow href=/b><a href=/b><a rel=nofollow href=/b>",
        &["!/a", "/b"],
    );
}

#[test]
fn first_canonical_is_used_even_if_self_referential() {
    let document = parse_html("<link rel=canonical href=page><link rel=canonical href=/b>", "text/html");
    assert_eq!(document.canonical, Some(parse_url("http://shop.test/dir/page")));
}

#[test]
fn oversized_input_stays_within_the_limits() {
    assert_links(&format!("<a href=/{}><a href=/a>", "x".repeat(MAX_HREF_BYTES)), &["/a"]);
    assert_links(&format!("{}<a href=/a>", "<div><svg><desc>".repeat(50_000)), &["/a"]);
    let hrefs: String = (0..20_000).map(|n| format!("<a href={n}>")).collect();
    let document = parse_html(format!("<base href=/{}/>{hrefs}", "x".repeat(60_000)), "text/html");
    let bytes: usize = document.links.iter().map(|link| link.url.as_str().len()).sum();
    assert!((MAX_LINK_BYTES / 2..=MAX_LINK_BYTES).contains(&bytes), "{bytes}");
}

#[test]
fn title_is_normalised_and_truncated() {
    #[track_caller]
    fn assert_title(html: &str, expected: Option<&str>) {
        assert_eq!(parse_html(html, "text/html").title.as_deref(), expected);
    }
    assert_title("<title>\n Nuts &amp;\r\n <b>bolts </title><title>No</title>", Some("Nuts & <b>bolts"));
    assert_title("<svg><title>Icon</title></svg><title>Page</title>", Some("Page"));
    assert_title("<title> </title><h1>No</h1>", None);
    assert_title(&format!("<title>a{}", "é".repeat(5000)), Some(&format!("a{}", "é".repeat(MAX_TITLE_BYTES / 2 - 1))));
}

#[test]
fn hashes_depend_only_on_visible_text() {
    let parse_at_path = |path, html: &str| {
        let page = parse_url("http://shop2.test:81/").join(path).unwrap();
        let mut parser = HtmlParser::new("mannerly");
        parser.set_computes_fingerprints(true);
        parser.parse(&page, html.as_bytes(), None)
    };
    let original = parse_at_path("/2031/5", "<title>Diary</title><p>Day 1");
    let with_nonces =
        parse_at_path("/?a", "<title>Diary</title><script>7</script><style>8</style><p id=9><!--0-->Day 1");
    let other_digits = parse_at_path("/2031/6", "<title>Diary</title><p>Day 22");
    assert_eq!((original.text_hash, &original.fingerprints), (with_nonces.text_hash, &with_nonces.fingerprints));
    assert_eq!((original.has_script, with_nonces.has_script), (false, true));
    assert_ne!(original.text_hash, other_digits.text_hash);
    // These hashes are stored, so a different algorithm would mark every page as changed.
    assert_eq!(original.text_hash, xxhash_rust::xxh3::xxh3_64(b"DiaryDay 1"));
}

#[test]
fn directives_are_parsed_from_headers_and_meta() {
    #[track_caller]
    fn assert_directives(value: &str, expected: &str) {
        let expected = Directives {
            noindex: expected.contains("noindex"),
            nofollow: expected.contains("nofollow"),
            noai: expected.contains("noai"),
        };
        let mut directives = Directives::default();
        directives.add_header(value, "Mannerly");
        assert_eq!(directives, expected, "{value}");
        for (name, expected) in [("ROBOTS", expected), ("mannerly", expected), ("otherbot", Directives::default())] {
            let html = format!("<meta content='{value}' name={name}>");
            assert_eq!(parse_html(&html, "text/html").directives, expected, "{html}");
        }
    }
    assert_directives("NoIndex nofollow", "noindex nofollow");
    assert_directives("none", "noindex nofollow");
    assert_directives("index, follow, nofollowing", "");
    assert_directives("otherbot: noindex, nofollow", "");
    assert_directives("noindex, otherbot : nofollow", "noindex");
    assert_directives("otherbot: noindex, MANNERLY: nofollow", "nofollow");
    assert_directives("mannerly-images: none", "");
    assert_directives("max-image-preview: none, max-snippet:20, nofollow", "nofollow");
    assert_directives("unavailable_after: Friday, 25 Jun 2032 15:00:00 GMT, noindex", "noindex");
}

#[test]
fn refresh_url_is_parsed() {
    for value in ["0;url=/a", " 1.5 , URL = '/a' x", "0; url=\"/a", "3 /a", "0;/a "] {
        assert_eq!(html::parse_refresh_url(value), Some("/a"), "{value}");
    }
    for value in ["", "30", "0; url=", "url=/a", "-1;url=/a", "5s;url=/a"] {
        assert_eq!(html::parse_refresh_url(value), None, "{value}");
    }
}

#[test]
fn html_is_detected_by_content_type_or_sniffing() {
    #[track_caller]
    fn assert_html_detection(content_type: Option<&str>, start: &[u8], (may_be_html, is_html): (bool, bool)) {
        assert_eq!(
            (media_type::may_be_html(content_type), media_type::is_html(content_type, start)),
            (may_be_html, is_html)
        );
    }
    assert_html_detection(Some("Text/HTML ;charset=x"), b"words", (true, true));
    assert_html_detection(Some("application/xhtml+xml"), b"", (true, true));
    assert_html_detection(Some("text/plain"), b"<html>", (false, false));
    assert_html_detection(Some("application/octet-stream"), b"<html>", (false, false));
    assert_html_detection(Some(""), b"\xEF\xBB\xBF\n <!DOCTYPE html>", (true, true));
    assert_html_detection(Some("unknown/unknown"), b"<A href=x>", (true, true));
    assert_html_detection(None, &crate::encode_utf_16("<html>"), (true, true));
    assert_html_detection(None, b"<?xml version='1.0'?><html>", (true, true));
    assert_html_detection(None, b"<?xml version='1.0'?><urlset>", (true, false));
    assert_html_detection(None, b"%PDF-1.7 <html>", (true, false));
}

#[test]
fn fingerprints_cover_the_blocks_of_the_title_and_the_main_text() {
    let hash_blocks = |html: &str| {
        let mut parser = HtmlParser::new("mannerly");
        parser.set_computes_fingerprints(true);
        parser.parse(&parse_url("http://shop.test/"), html.as_bytes(), None).fingerprints.unwrap().blocks
    };
    let expected = hash_blocks("<p>Rye<p>Sour dough<p>flour 500");
    assert_eq!(expected.len(), 3);
    for html in [
        "<title>Rye</title><nav>Home</nav><div>Sour <b>dough</b></div><tr><td>flour<td>500</tr><footer>Imprint</footer>",
        "<title>Rye</title><div>Offers</div><main>Sour dough<aside>Tip</aside><a href=x>flour 500</a></main>Imprint",
        "<nav>Home<h1>Rye</h1><LI>Sour dough<br>flour 500",
    ] {
        assert_eq!(hash_blocks(html), expected, "{html}");
    }
}

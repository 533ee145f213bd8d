use fastrand::Rng;
use mannerly_core::PageUrl;

use crate::{ORIGIN, choose, join_random, strip_origin, url};

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "/", "/", "/", "a", "b.html", ".", "..", "../", "../", "./", "?", "#", "&", "=", ";", ":", "@", "\\", " ", "\t", "|",
    "c:", "c|", "é", "%", "%2e", "%2F", "%34", "%7e", "%c3", "4", "'", "\"", "`", "^", "{", "[", "<", "\x7f", "~", "!$*+,",
    "utm_id=1", "jsessionid=1", ";jsessionid=1", "(S(x))", "http:", "https://", "//", "http://shop.test", "other.test",
    "https://other.test/", "http://xn--a/", "http://1.2/", "http://A/", "http://a:80/", "http://a-", "xn--", "0x1",
];

#[track_caller]
fn assert_normalized(input: &str, normalized: &str) {
    assert_eq!(strip_origin(&url(&format!("{ORIGIN}{input}"))), normalized);
}

#[track_caller]
fn assert_unchanged(input: &str) {
    assert_normalized(input, input);
}

#[test]
fn percent_encoding_in_the_path_is_normalized() {
    assert_normalized("/%7ejo/%41%2d", "/~jo/A-");
    assert_normalized("/caf%c3%a9/café", "/caf%C3%A9/caf%C3%A9");
    assert_normalized("/a%2fb%3f%25", "/a%2Fb%3F%25");
    assert_normalized("/a/%2e%2E/b#top", "/b");
    assert_normalized("/%%34%31", "/%%341");
    assert_unchanged("/100%/%+1");
    assert_unchanged("/?z=%7e&a=%c3%a9&&flag");
}

#[test]
fn session_ids_are_removed() {
    assert_normalized("/a;jsessionid=1F.node2?x=1", "/a?x=1");
    assert_normalized("/a;v=1;JSESSIONID=1F/b", "/a;v=1/b");
    assert_normalized("/(S(lit3py55t21z5v55vlm25s55))/cart.aspx", "/cart.aspx");
    assert_normalized("/app/(X(1)S(abc))/", "/app/");
    assert_normalized("/?PHPSESSID=1", "/");
    assert_normalized("/?z=1&osCsid=a&a=2&zenid=b", "/?z=1&a=2");
    assert_normalized("/?CFID=1&CFTOKEN=2&ASPSESSIONIDQQGG=3&id=7", "/?id=7");
    assert_normalized("/?PHPSESSID=1;topic=2;start=3", "/?topic=2;start=3");
    assert_normalized("/?t=5&sid=9e107d9d372bb6826bd81d3542a419d6", "/?t=5");
    assert_normalized("/?session_id=3f2b8c1e-7a4d-4e9b-b1c2-0d5e6f7a8b9c", "/");
}

#[test]
fn tracking_parameters_are_removed() {
    assert_normalized("/?utm_source=a&id=7&GCLID=b&flag", "/?id=7&flag");
    assert_normalized("/?fbclid=a&amp;utm_term=b;c", "/");
    assert_unchanged("/?ref=main&source=a&q=utm_source&utm=1");
}

#[test]
fn format1_form_keeps_only_tracking_parameters() {
    let format1_url = url("http://a.test/%7e?utm_id=1&PHPSESSID=2").to_format1().unwrap();
    assert_eq!(format1_url.as_str(), "http://a.test/~?utm_id=1");
    assert_eq!(url("http://a.test/%7e?PHPSESSID=2").to_format1(), None);
}

#[test]
fn values_that_resemble_session_ids_are_kept() {
    assert_unchanged("/?sid=42");
    assert_unchanged("/?sid=507f1f77bcf86cd799439011");
    assert_unchanged("/?session=keynote-on-the-3rd-day-of-the-meeting");
    assert_unchanged("/?s=Donaudampfschifffahrtsgesellschaft2024");
    assert_unchanged("/?q=phpsessid&not_jsessionid=1");
    assert_unchanged("/wiki/(S)/Rust_(S(1))/jsessionid=1");
}

#[test]
fn unrequestable_urls_are_rejected() {
    for text in ["ftp://shop.test/", "http://a{b}.test/", "http://[bad", "/relative"] {
        assert!(PageUrl::parse(text).is_err(), "{text}");
    }
}

#[test]
fn normalization_is_idempotent_and_yields_a_valid_uri() {
    let mut random = Rng::with_seed(1);
    for _ in 0..30_000 {
        let text =
            choose(&mut random, &["http://shop.test/", "https://a"]).to_owned() + &join_random(&mut random, PIECES, 10);
        let Ok(normalized) = PageUrl::parse(&text) else { continue };
        assert_eq!(url(normalized.as_str()), normalized, "{text:?}");
        let request: http::Uri = normalized.as_str().parse().unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(request.path_and_query().unwrap(), normalized.path_and_query(), "{text:?}");
    }
}

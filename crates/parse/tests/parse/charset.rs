use encoding_rs::{Encoding, SHIFT_JIS, UTF_8, UTF_16LE, WINDOWS_1251, WINDOWS_1252};

use crate::{encode_utf_16, format_links, parse_html};

/// Encodes a page in `encoding`, and asserts that the parser selects that encoding and decodes `title`.
#[track_caller]
fn assert_encoding(encoding: &'static Encoding, content_type: &str, head: &str, title: &str) {
    let html = format!("{head}<title>{title}</title>");
    let body = if encoding == UTF_16LE { encode_utf_16(&html) } else { encoding.encode(&html).0.into_owned() };
    let document = parse_html(body, content_type);
    assert_eq!((document.encoding, document.title.as_deref()), (encoding, Some(title)));
}

#[test]
fn bom_overrides_header_which_overrides_meta() {
    assert_encoding(UTF_8, "text/html; charset=latin1", "\u{feff}<meta charset=koi8-r>", "Größe");
    assert_encoding(UTF_16LE, "text/html; charset=utf-8", "", "Größe");
    assert_encoding(WINDOWS_1252, "text/html; Charset=\"ISO-8859-1\"", "<meta charset=utf-8>", "Größe");
    assert_encoding(SHIFT_JIS, "text/html; charset=nonsense", "<meta charset=sjis><meta charset=utf-8>", "表");
}

#[test]
fn encoding_is_read_from_meta_or_xml_declaration() {
    assert_encoding(
        WINDOWS_1251,
        "text/html",
        "<META content='text/html; charset=cp1251' http-equiv=Content-Type>",
        "Я",
    );
    assert_encoding(WINDOWS_1251, "text/html", &format!("<!--{}--><meta charset=cp1251>", " ".repeat(5000)), "Я");
    assert_encoding(WINDOWS_1251, "application/xhtml+xml", "<?xml version='1.0' encoding='windows-1251'?>", "Я");
    assert_encoding(UTF_8, "text/html", "<meta charset=utf-16>", "Größe");
    assert_encoding(
        UTF_8,
        "text/html",
        "<!-- <meta charset=latin1> --><meta name=x content='charset=latin1'>",
        "Größe",
    );
}

#[test]
fn an_undeclared_encoding_is_detected() {
    assert_encoding(UTF_8, "text/html", "", "Größe");
    assert_encoding(WINDOWS_1251, "text/html", "", "Добро пожаловать в наш магазин");
    assert_eq!(parse_html(b"<p>\xC3\xA9 cut \xE2\x82", "text/html").encoding, UTF_8);
}

#[test]
fn paths_are_utf_8_and_queries_are_in_the_encoding_of_the_page() {
    let get_links = |content_type| format_links(&parse_html(b"<a href='/\xFC?q=\xFC&#1071;'>", content_type));
    assert_eq!(get_links("text/html; charset=latin1"), ["/%C3%BC?q=%FC%26%231071%3B"]);
    assert_eq!(get_links("text/html; charset=utf-8"), ["/%EF%BF%BD?q=%EF%BF%BD%D0%AF"]);
    assert_eq!(format_links(&parse_html(encode_utf_16("<a href=/?ü>"), "text/html")), ["/?%C3%BC"]);
}

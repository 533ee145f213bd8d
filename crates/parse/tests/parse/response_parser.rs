use std::io::Read;
use std::time::Duration;

use flate2::Compression;
use http::{HeaderName, StatusCode};
use mannerly_core::filter::url_filter::Role;
use mannerly_core::model::content::{ExtractionError, FieldValue};
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::usage::Use;
use mannerly_core::request::{PageFetchOptions, RequestKind, SessionUse, SitemapDetection};
use mannerly_core::response::{Body, Response};
use mannerly_core::settings::Settings;
use mannerly_parse::decompress::Completeness;
use mannerly_parse::{ParseResult, ParsedPage, ResponseParser, decompress_body, extract};

use crate::{parse_url, strip_origin};

const BODY_LIMIT: usize = 1 << 20;

pub fn build_response(headers: &[(&'static str, &str)], body: impl Into<Vec<u8>>) -> Response {
    Response {
        status: StatusCode::OK,
        headers: headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap())).collect(),
        body: Some(Body::new(body.into(), BODY_LIMIT as u64)),
        drained_bytes: 0,
        time_to_first_byte: Duration::ZERO,
        sent_request: None,
    }
}

fn parse_response(settings: &Settings, response: &Response) -> ParseResult {
    let options = build_options();
    ResponseParser::new(settings).parse(&parse_url("http://shop.test/dir/page"), &RequestKind::Page(options), response)
}

#[track_caller]
pub fn parse_page(settings: &Settings, response: &Response) -> ParsedPage {
    match parse_response(settings, response) {
        ParseResult::Page(page) => *page,
        other => panic!("expected a page, got {other:?}"),
    }
}

pub fn format_outlinks(page: &ParsedPage) -> Vec<String> {
    page.outlinks.iter().map(|outlink| format!("{:?} {}", outlink.kind, strip_origin(&outlink.to))).collect()
}

fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut compressed = Vec::new();
    flate2::read::GzEncoder::new(bytes, Compression::fast()).read_to_end(&mut compressed).unwrap();
    compressed
}

fn build_options() -> PageFetchOptions {
    PageFetchOptions {
        validators: Default::default(),
        sitemap: SitemapDetection::AnyFormat,
        role: Role::InScope,
        tdm_reservation: None,
        session_use: SessionUse::Anonymous,
        converts_files: false,
    }
}

#[test]
fn header_directives_and_refresh_apply_to_the_outlinks() {
    let response = build_response(&[("x-robots-tag", "none"), ("refresh", "0; url=/b")], "<a href=/a>");
    let page = parse_page(&Settings::default(), &response);
    assert_eq!(format_outlinks(&page), ["Nofollow /a", "Nofollow /b"]);
    assert!(page.content.noindex);
}

#[test]
fn gzip_sitemap_is_parsed_without_content_encoding() {
    let body = compress_gzip(b"<sitemapindex><sitemap><loc>/a.xml</loc></sitemap></sitemapindex>");
    let response = build_response(&[("content-type", "application/gzip")], body);
    assert_eq!(format_outlinks(&parse_page(&Settings::default(), &response)), ["Sitemap /a.xml"]);
}

#[test]
fn error_status_is_empty_and_invalid_compression_fails() {
    let mut response = build_response(&[("content-encoding", "gzip")], "<p>not gzip data");
    let result = parse_response(&Settings::default(), &response);
    assert!(matches!(result, ParseResult::Failed(FetchError::Decompression(_))), "{result:?}");
    response.status = StatusCode::NOT_FOUND;
    assert!(matches!(parse_response(&Settings::default(), &response), ParseResult::Empty));
}

#[test]
fn decompression_reports_completeness() {
    let decompress = |body: &[u8]| {
        let response = build_response(&[("content-encoding", "gzip")], body);
        let body = decompress_body(&response).unwrap().unwrap();
        (body.bytes.len(), body.completeness)
    };
    let at_limit = compress_gzip(&vec![b'a'; BODY_LIMIT]);
    assert_eq!(decompress(&at_limit), (BODY_LIMIT, Completeness::Complete));
    assert_eq!(decompress(&at_limit.repeat(2)), (BODY_LIMIT, Completeness::TruncatedAtLimit));
    assert_eq!(decompress(&at_limit[..at_limit.len() / 2]).1, Completeness::Corrupt);
}

#[test]
fn only_small_uncompressed_bodies_without_extraction_are_cheap() {
    let mut settings = Settings::default();
    let (parser, small_response) = (ResponseParser::new(&settings), build_response(&[], "<p>"));
    assert!(parser.is_cheap(&small_response));
    assert!(!parser.is_cheap(&build_response(&[], "<p>".repeat(2000))));
    assert!(!parser.is_cheap(&build_response(&[], compress_gzip(b"<p>"))));
    settings.content.metadata = true;
    assert!(!ResponseParser::new(&settings).is_cheap(&small_response));
}

#[test]
fn content_is_extracted_unless_reserved() {
    let mut settings = Settings::default();
    settings.extract = vec!["price=b".parse().unwrap()];
    settings.content.purpose = Some(Use::AiTrain);
    let page = parse_page(&settings, &build_response(&[], "<b>4 EUR</b>"));
    let fields = extract::decode(&page.encoded_extract).fields.unwrap();
    assert_eq!(fields["price"], FieldValue::First(Some("4 EUR".into())));

    let response = build_response(&[], "<meta name=tdm-reservation content=1><b>4 EUR</b>");
    assert_eq!(parse_page(&settings, &response).encoded_extract, b"");
    let parser = ResponseParser::new(&settings);
    assert!(parser.is_reserved(None, &response, &parse_response(&settings, &response)));
    assert!(!parser.is_reserved(None, &response, &ParseResult::Empty));
    assert!(parser.is_reserved(None, &build_response(&[("tdm-reservation", "1")], ""), &ParseResult::Empty));
}

#[test]
fn corrupt_stored_extract_decodes_to_an_error() {
    assert_eq!(extract::decode(b"not zstd").error, Some(ExtractionError::Corrupt));
}

#[test]
fn links_beyond_the_size_limit_mark_the_page_truncated() {
    for (link_count, expected) in [(10, false), (1200, true)] {
        let links: String = (0..link_count).map(|index| format!("<a href={index}>")).collect();
        let response =
            build_response(&[("content-type", "text/html")], format!("<base href=/{}/>{links}", "x".repeat(60_000)));
        assert_eq!(parse_page(&Settings::default(), &response).content.truncated, expected);
    }
}

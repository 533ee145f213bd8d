//! HTTP/2, TLS, keep-alive, compression and character sets.

use std::io::Read;
use std::time::Duration;

use flate2::Compression;
use mannerly_tests::{Certificate, Outcome, Response, Site, TestDirectory, build_page};

#[test]
fn http2_multiplexes_requests_on_one_connection() {
    let site = Site::https(Certificate::Valid);
    site.serve_page("/", &["/a", "/b", "/c", "/d"]);
    site.route_fallback(|request| build_page(&request.path, &["/"]).with_delay(Duration::from_millis(200)));
    let run = TestDirectory::empty().crawl(&site).args("--per-host 4").run().assert_exit_code(0);
    assert_eq!(run.count_rows(Outcome::Fetched), 5);
    assert!(site.requests().iter().all(|request| request.connection == 0));
}

#[test]
fn seed_without_a_scheme_defaults_to_https() {
    let site = Site::https(Certificate::Valid).with_pages(0);
    TestDirectory::empty()
        .crawl_with(&site.address().to_string())
        .run()
        .assert_exit_code(0)
        .assert_fetched(&site.url("/"));
}

#[test]
fn invalid_certificate_is_rejected_and_reported() {
    let sites = [Certificate::Expired, Certificate::SelfSigned].map(|kind| Site::https(kind).with_pages(0));
    let run = TestDirectory::empty().crawl(&sites[0]).arg(&sites[1].url("/")).run().assert_exit_code(1);
    run.assert_stderr_contains("certificate").assert_stderr_contains("expired");
    assert_eq!(sites.map(|site| site.request_count()), [0, 0]);
}

#[test]
fn http1_connections_are_kept_alive() {
    let site = Site::http().with_pages(20);
    TestDirectory::empty().crawl(&site).args("--delay 20ms").run().assert_exit_code(0);
    let requests = site.requests();
    assert_eq!(requests.len(), 22);
    assert!(requests.iter().all(|request| request.connection < 5), "{requests:#?}");
}

#[test]
fn requests_send_the_default_user_agent() {
    let site = Site::http().with_pages(1);
    TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    for request in site.requests() {
        assert_eq!(request.header("user-agent"), Some(concat!("mannerly/", env!("CARGO_PKG_VERSION"))));
    }
}

const PAGE_HTML: &[u8] = b"<title>Compressed</title><a href=/inside>inside</a>";

#[track_caller]
fn assert_encoding_is_decoded(name: &str, mut encoder: impl Read) {
    let (site, mut body) = (Site::http(), Vec::new());
    encoder.read_to_end(&mut body).unwrap();
    site.serve("/", Response::html(body).header("Content-Encoding", name));
    site.serve_page("/inside", &[]);
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    assert_eq!(run.get_row(&site.url("/")).title.as_deref(), Some("Compressed"));
    run.assert_fetched(&site.url("/inside"));
    assert!(site.requests_for("/")[0].header("accept-encoding").unwrap().contains(name));
}

#[test]
fn each_content_encoding_is_advertised_and_decoded() {
    assert_encoding_is_decoded("gzip", flate2::read::GzEncoder::new(PAGE_HTML, Compression::default()));
    assert_encoding_is_decoded("br", brotli::CompressorReader::new(PAGE_HTML, 4096, 5, 22));
    assert_encoding_is_decoded("zstd", zstd::stream::read::Encoder::new(PAGE_HTML, 3).unwrap());
}

#[track_caller]
fn assert_title_is_decoded(content_type: &str, body: &[u8]) {
    let site = Site::http();
    site.serve("/", Response::ok(content_type, body));
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    assert_eq!(run.get_row(&site.url("/")).title.as_deref(), Some("Größe"));
}

#[test]
fn conflicting_charsets_are_resolved_as_in_a_browser() {
    assert_title_is_decoded("text/html; charset=utf-8", "<meta charset=latin1><title>Größe</title>".as_bytes());
    assert_title_is_decoded("text/html; charset=latin1", b"<meta charset=utf-8><title>Gr\xf6\xdfe</title>");
    assert_title_is_decoded("text/html; charset=latin1", "\u{feff}<title>Größe</title>".as_bytes());
    assert_title_is_decoded("text/html; charset=unheard-of", b"<meta charset=latin1><title>Gr\xf6\xdfe</title>");
    assert_title_is_decoded("TEXT/HTML;Charset=\"ISO-8859-1\"", b"<title>Gr\xf6\xdfe</title>");
    assert_title_is_decoded("text/html", "<meta charset=utf-16><title>Größe</title>".as_bytes());
}

#[test]
fn gzip_robots_txt_without_content_encoding_is_obeyed() {
    let (site, mut compressed) = (Site::http().with_pages(1), Vec::new());
    let rules = "User-agent: *\nDisallow: /p0".as_bytes();
    flate2::read::GzEncoder::new(rules, Compression::best()).read_to_end(&mut compressed).unwrap();
    site.serve("/robots.txt", Response::text(compressed));
    TestDirectory::empty().crawl(&site).run().assert_exit_code(0).assert_row(
        &site.url("/p0"),
        Outcome::Blocked,
        "line 2",
    );
}

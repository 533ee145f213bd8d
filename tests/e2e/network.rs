//! Slow and large downloads, unusable connections and proxy variables.

use std::io::Write;
use std::time::Duration;

use mannerly_tests::{Certificate, Outcome, Response, Site, TestDirectory, build_page};

/// A page that arrives at 1 MB/s for `chunk_count` tenths of a second, and ends with a link to `/last`.
fn build_steady_page(chunk_count: usize) -> Response {
    Response::raw(move |socket: &mut dyn Write| {
        socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>")?;
        for _ in 0..chunk_count {
            socket.write_all(&[b' '; 100_000])?;
            std::thread::sleep(Duration::from_millis(100));
        }
        socket.write_all(b"<a href=/last>")
    })
}

#[test]
fn steady_download_outlasts_the_timeout_and_is_parsed_from_the_spool_file() {
    let site = Site::http();
    site.serve("/", build_steady_page(30));
    site.serve_page("/last", &[]);
    let run = TestDirectory::empty().crawl(&site).args("--timeout 2s --warc").run().assert_exit_code(0);
    run.assert_fetched(&site.url("/last"));
    assert_eq!(site.requests_for("/").len(), 1);
}

#[test]
fn stop_ends_a_steady_download_and_leaves_its_url_pending() {
    let site = Site::http();
    site.serve_page("/", &["/large"]);
    site.serve("/large", build_steady_page(usize::MAX));
    let directory = TestDirectory::empty();
    let mut process = directory.crawl(&site).args("--timeout 2s --max-body 1GiB -o pages.jsonl").start();
    process.run_until(|| !site.requests_for("/large").is_empty());
    process.interrupt();
    process.wait().assert_exit_code(130);
    assert_eq!(directory.read_json_row("pages.jsonl", &site.url("/large"))["outcome"], "pending");
}

#[test]
fn http2_connection_is_not_reused_after_a_timeout() {
    let site = Site::https(Certificate::Valid);
    site.serve_page("/", &["/a", "/b", "/c"]);
    site.route_fallback(|request| {
        let delay = Duration::from_secs(if request.connection == 0 { 5 } else { 0 });
        build_page(&request.path, &["/"]).with_delay(delay)
    });
    let run = TestDirectory::empty().crawl(&site).args("--timeout 2s --per-host 1").run().assert_exit_code(0);
    assert_eq!(run.count_rows(Outcome::Fetched), 4);
    assert_eq!(site.requests().iter().filter(|request| request.connection == 0).count(), 3);
}

#[test]
fn http_1_1_required_switches_the_host_to_http1() {
    let site = Site::https_requiring_http1().with_pages(3);
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    assert_eq!(run.count_rows(Outcome::Fetched), 4);
}

#[test]
fn invalid_proxy_variable_is_a_usage_error() {
    let site = Site::http().with_pages(0);
    let run = TestDirectory::empty().crawl(&site).env("http_proxy", "gopher://127.0.0.1:1").run();
    run.assert_exit_code(2).assert_stderr_contains("the variable http_proxy is not a proxy URL");
    assert_eq!(site.request_count(), 0);
}

//! The output of a running crawl: progress, JSON logs and metrics.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use mannerly_tests::{Response, Signal, Site, TestDirectory, build_page, wait_until};
use serde_json::Value;

/// Starts a site that serves its home page and then sends `Retry-After`, which leaves three URLs queued.
fn start_rate_limited_site() -> Site {
    let site = Site::http().with_pages(3);
    site.serve("/p0", Response::status(429).header("Retry-After", "200"));
    site
}

#[test]
fn progress_without_a_terminal_is_periodic_plain_text() {
    let (site, directory) = (start_rate_limited_site(), TestDirectory::empty());
    let mut crawl = directory.crawl(&site).start();
    wait_until(|| crawl.stderr().contains("3 queued, waits for Retry-After"));
    crawl.signal(Signal::TERM);
    let run =
        crawl.wait().assert_stderr_contains("1 fetched; ").assert_stderr_contains("requests/s, 3 queued, about 3 min");
    assert!(!run.stderr.contains(['\x1b', '\r']), "{run}");
}

#[test]
fn every_json_log_line_is_valid_json() {
    let (site, directory) = (start_rate_limited_site(), TestDirectory::empty());
    let mut crawl = directory.crawl(&site).args("--log-format json -vv").start();
    wait_until(|| crawl.stderr().contains("retry-after"));
    crawl.signal(Signal::TERM);
    let text = crawl.wait().stderr
        + &directory.mannerly("status --dir none --log-format json").run().assert_exit_code(1).stderr;
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| ["timestamp", "level", "message"].iter().all(|name| line[name].is_string())));
    assert!(lines.iter().any(|line| line["status"] == 429), "{text}");
    assert!(lines.iter().any(|line| line["pending"] == 3 && line["busiest"][0]["queued"] == 3), "{text}");
    assert_eq!(lines.last().unwrap()["level"], "ERROR");
}

#[test]
fn terminal_shows_the_busiest_hosts_and_obeys_no_color() {
    let capture_terminal_output = |no_color| {
        let (site, directory) = (Site::http().with_pages(3), TestDirectory::empty());
        site.serve("/robots.txt", Response::text("User-agent: *\nCrawl-delay: 1"));
        site.serve("/p2", build_page("last", &["/"]).with_delay(Duration::from_secs(2)));
        directory.crawl(&site).env("NO_COLOR", no_color).with_terminal().run().assert_exit_code(0).stdout
    };
    let (coloured, plain) = (capture_terminal_output(""), capture_terminal_output("1"));
    assert!(coloured.contains("\x1b[32m"), "{coloured:?}");
    assert!(!plain.contains("\x1b[0m") && plain.contains("queued, waits for Crawl-delay (1 s)"), "{plain:?}");
}

#[test]
fn metrics_count_requests_and_have_no_host_label() {
    let (site, directory) = (start_rate_limited_site(), TestDirectory::empty());
    let crawl = directory.crawl(&site).args("--metrics 0").start();
    wait_until(|| crawl.stderr().contains("/metrics"));
    let address = crawl.stderr().split('/').nth(2).unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let fetch_path = |path: &str| {
        let (mut socket, mut response) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    };
    // The requests are counted before a commit, and the URLs after it.
    let has_both_updates =
        |metrics: String| metrics.contains("pauses_total 1\n") && metrics.contains("\"fetched\"} 1\n");
    wait_until(|| has_both_updates(fetch_path("/metrics")));
    let metrics = fetch_path("/metrics");
    for line in [
        "mannerly_urls{outcome=\"pending\"} 3",
        "mannerly_requests_total{status=\"2xx\"} 1",
        "mannerly_requests_total{status=\"4xx\"} 2",
        "mannerly_request_duration_seconds_bucket{le=\"+Inf\"} 3",
        "# EOF",
    ] {
        assert!(metrics.lines().any(|actual| actual == line), "no {line} in {metrics}");
    }
    assert!(!metrics.contains(&site.address().ip().to_string()));
    assert!(fetch_path("/").starts_with("HTTP/1.1 404"));

    TestDirectory::empty()
        .crawl(&site)
        .args("--metrics")
        .arg(&address)
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("cannot listen");
    TestDirectory::empty()
        .crawl(&site)
        .args("--metrics 99999")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("not an address");
    assert_eq!(site.request_count(), 3);
}

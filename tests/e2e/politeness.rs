//! Request timing, as measured at the server.

use std::time::{Duration, Instant};

use mannerly_tests::{Outcome, Response, Site, TestDirectory, build_page};

#[test]
fn max_rate_applies_across_hosts_without_an_initial_burst() {
    let sites = [(); 4].map(|()| Site::http().with_pages(8));
    let seeds = sites.each_ref().map(|site| site.url("/")).join(" ");
    let launched_at = Instant::now();
    let run = TestDirectory::empty().crawl_with(&seeds).args("--per-host 4 --max-rate 20").run().assert_exit_code(0);
    assert_eq!(run.count_rows(Outcome::Fetched), 36);

    // A busy server records an arrival late, which shortens the next gap; it never shortens the time since the launch.
    let mut arrivals: Vec<_> = sites.iter().flat_map(Site::requests).map(|request| request.started).collect();
    arrivals.sort();
    for (index, arrival) in (0..).zip(arrivals) {
        let elapsed = arrival - launched_at;
        assert!(elapsed >= Duration::from_millis(50) * index, "request {index} arrived after only {elapsed:?}");
    }
}

/// Responses take `latency_ms`, and each request must arrive at least `gap_ms` after the previous response.
#[track_caller]
fn assert_request_gaps(flags: &str, robots: &str, latency_ms: u64, gap_ms: u64) {
    let site = Site::http();
    site.serve("/robots.txt", Response::text(format!("User-agent: *\n{robots}\n")));
    site.route_fallback(move |_| build_page("Slow", &["/a", "/b"]).with_delay(Duration::from_millis(latency_ms)));
    TestDirectory::empty().crawl(&site).args(flags).run().assert_exit_code(0);
    let requests = site.requests();
    assert_eq!(requests.len(), 4);
    for pair in requests[1..].windows(2) {
        let gap = pair[1].started - pair[0].ended.unwrap();
        assert!(gap >= Duration::from_millis(gap_ms), "{} arrived after only {gap:?}", pair[1].path);
    }
}

#[test]
fn delay_is_measured_from_the_end_of_the_previous_response() {
    assert_request_gaps("--delay 300ms", "", 100, 300);
}

#[test]
fn slow_response_extends_the_delay_to_its_latency() {
    assert_request_gaps("--delay 10ms", "", 300, 300);
}

#[test]
fn robots_txt_delay_applies_and_limits_the_host_to_one_connection() {
    assert_request_gaps("--per-host 4", "Crawl-delay: 0.3", 100, 300);
    assert_request_gaps("--per-host 4", "Request-rate: 4/1s", 0, 250);
}

#[test]
fn long_retry_after_suspends_the_host_across_runs() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/a", "/b"]);
    site.route_fallback(|_| Response::status(429).header("Retry-After", "7200"));
    assert_eq!(directory.crawl(&site).run().assert_exit_code(3).count_rows(Outcome::Pending), 2);
    directory.crawl(&site).run().assert_stderr_contains("Retry-After");
    assert_eq!(site.request_count(), 3);
}

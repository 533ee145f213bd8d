//! `status`, and per-host receipts compared with the server's request log.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mannerly_tests::{Request, Response, Signal, Site, TestDirectory, build_page};
use serde_json::{Value, json};

/// Runs `command` with `--json` and parses the single object that it prints.
#[track_caller]
pub fn query_json(directory: &TestDirectory, command: &str) -> Value {
    serde_json::from_str(&directory.mannerly(command).arg("--json").run().assert_exit_code(0).stdout).unwrap()
}

/// Asserts the fields that `expected` names.
#[track_caller]
pub fn assert_fields(object: &Value, expected: &Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(object.get(name), Some(value), "{name} of {object:#}");
    }
}

fn compute_min_gap_ms(log: &[Request]) -> u64 {
    log.windows(2).map(|pair| (pair[1].started - pair[0].started).as_millis() as u64).min().unwrap()
}

fn compute_max_concurrency(log: &[Request]) -> usize {
    let count_in_flight = |instant| {
        log.iter().filter(|other| other.started <= instant && other.ended.is_none_or(|end| end > instant)).count()
    };
    log.iter().map(|request| count_in_flight(request.started)).max().unwrap()
}

#[test]
fn receipt_matches_the_server_log_across_restarts() {
    const ROBOTS: &str = "User-agent: *\nDisallow: /private\nCrawl-delay: 0.2\n";
    const HOME: &str =
        "<a href=/moved></a><a href=/busy></a><a href=/private/a></a><a href=/private/b></a><a href=/gone>";
    let (site, directory, has_sent_429) = (Site::http(), TestDirectory::empty(), AtomicBool::new(false));
    site.serve("/robots.txt", Response::text(ROBOTS));
    site.serve("/", Response::html(HOME));
    site.serve("/moved", Response::redirect("/here"));
    site.serve("/here", Response::html("here"));
    site.route("/busy", move |_| match has_sent_429.swap(true, Ordering::SeqCst) {
        false => Response::status(429).header("Retry-After", "1"),
        true => Response::status(204),
    });
    let assert_receipt = |robots: &[u16], blocked: u64| {
        let (receipt, log) = (query_json(&directory, "status --hosts"), site.requests());
        let get_body_size = |request: &Request| match &*request.path {
            "/" => HOME.len(),
            "/here" => "here".len(),
            _ => 0,
        };
        let bytes = log.iter().map(get_body_size).sum::<usize>() + 2 * ROBOTS.len();
        let host = site.address().ip().to_string();
        assert_fields(&receipt, &json!({ "host": host, "requests": log.len(), "bytes": bytes, "blocked": blocked }));
        assert_fields(
            &receipt,
            &json!({ "most_at_once": compute_max_concurrency(&log), "pauses": 1, "paused_ms": 1000 }),
        );
        assert_fields(&query_json(&directory, "status"), &json!({ "requests": log.len(), "bytes": bytes }));
        let versions = receipt["robots"].as_array().unwrap();
        assert_eq!(Value::from_iter(versions.iter().map(|version| version["status"].clone())), json!(robots));
        assert_eq!(versions[0]["sha256"], "a8c5fa8bc495377637b08cad03d8b9878005587479bcdd3d12c51caa502fb53e");
        assert!(versions[0]["fetched_at"].as_str() < versions[0]["confirmed_at"].as_str());
        receipt
    };

    directory.crawl(&site).args("--max-pages 2").run().assert_exit_code(0);
    directory.crawl(&site).run().assert_exit_code(0);
    let receipt = assert_receipt(&[200], 2);
    assert_eq!(receipt["crawl_delay"], 0.2);
    // Thread scheduling skews both measurements, but neither gap may be less than the delay.
    assert!(receipt["min_gap_ms"].as_u64().unwrap().min(compute_min_gap_ms(&site.requests())) >= 200, "{receipt}");

    site.serve("/robots.txt", Response::status(404));
    directory.crawl(&site).run().assert_exit_code(0);
    assert_eq!(assert_receipt(&[200, 404], 0)["crawl_delay"], Value::Null);
    assert!(directory.mannerly("status --hosts").run().assert_exit_code(0).stdout.contains("1 obeyed, 1 s in total"));
}

#[test]
fn receipt_is_measured_and_not_copied_from_the_settings() {
    let build_slow_page = |links: &[&str]| build_page("slow", links).with_delay(Duration::from_millis(400));
    let (chain, fan_out, directory) = (Site::http(), Site::http(), TestDirectory::empty());
    chain.serve("/robots.txt", Response::status(404).with_delay(Duration::from_millis(400)));
    chain.serve("/", build_slow_page(&["/a"]));
    chain.serve("/a", build_slow_page(&[]));
    fan_out.serve_page("/", &["/a", "/b", "/c"]);
    fan_out.route_fallback(|_| build_page("slow", &["/"]).with_delay(Duration::from_secs(2)));
    directory.crawl(&chain).arg(&fan_out.url("/")).args("--per-host 8").run().assert_exit_code(0);

    let lines = directory.mannerly("status --hosts --json").run().assert_exit_code(0).stdout;
    let receipts: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let get_receipt =
        |site: &Site| receipts.iter().find(|receipt| receipt["host"] == site.address().ip().to_string()).unwrap();
    assert_fields(get_receipt(&chain), &json!({ "requests": 3, "most_at_once": 1 }));
    assert!(get_receipt(&chain)["min_gap_ms"].as_u64().unwrap() >= 400, "{lines}");
    assert_fields(get_receipt(&fan_out), &json!({ "requests": 5, "most_at_once": 3 }));
    assert_eq!(compute_max_concurrency(&fan_out.requests()), 3);
}

#[test]
fn status_distinguishes_running_interrupted_and_finished() {
    let (site, directory) = (Site::http().with_pages(5), TestDirectory::empty());
    site.serve("/p0", Response::status(429).header("Retry-After", "200"));
    let mut crawl = directory.crawl(&site).start();
    crawl.run_until(|| site.requests_for("/p0").len() == 1);
    crawl.run_until(|| query_json(&directory, "status")["busiest"][0]["waits_for"] == "retry-after");
    let status = query_json(&directory, "status");
    assert_fields(
        &status,
        &json!({ "state": "running", "fetched": 1, "pending": 5, "pass": 1, "seed": site.url("/") }),
    );
    assert!(status["time_left_ms"].as_u64().unwrap() >= status["busiest"][0]["wait_ms"].as_u64().unwrap());
    assert!(directory.mannerly("status").run().assert_exit_code(0).stdout.contains("5 queued, waits for Retry-After"));
    directory.mannerly("report").run().assert_exit_code(0);
    assert!(directory.read("report.html").contains("is still running"));

    crawl.signal(Signal::KILL);
    crawl.wait();
    assert_fields(&query_json(&directory, "status"), &json!({ "state": "interrupted", "pending": 5 }));

    site.serve_page("/p0", &[]);
    let directory = TestDirectory::empty();
    directory.crawl(&site).args("--max-pages 3").run().assert_exit_code(0);
    let limited =
        json!({ "state": "finished", "fetched": 3, "pending": 0, "skipped_for": { "limit": 3 }, "busiest": [] });
    assert_fields(&query_json(&directory, "status"), &limited);
}

#[test]
fn status_reports_why_an_origin_is_suspended() {
    let (site, directory) = (Site::http().with_pages(2), TestDirectory::empty());
    site.serve("/p0", Response::status(503).header("Retry-After", "3600"));
    directory.crawl(&site).run().assert_exit_code(3);
    assert_fields(&query_json(&directory, "status")["held_back"][0], &json!({ "origin": site.url(""), "pending": 2 }));
    assert!(directory.mannerly("status").run().assert_exit_code(0).stdout.contains("requested a pause"));
}

#[test]
fn each_query_command_requires_a_crawl() {
    for command in ["status", "status --hosts", "why /", "report"] {
        TestDirectory::empty()
            .mannerly(command)
            .run()
            .assert_exit_code(2)
            .assert_stderr_contains("no crawl in this directory");
    }
}

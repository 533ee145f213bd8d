//! `mannerly robots inspect`.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use mannerly::robots::{FaultKind, Inspector};
use mannerly::{Crawler, SeedList};
use mannerly_tests::{Certificate, Outcome, Response, RunResult, Site, TestDirectory};
use serde_json::{Value, json};

use crate::robots_support::{
    assert_no_control_characters, assert_stdout_contains, parse_json_objects, run_robots, select_fields,
    start_site_with_robots,
};

const ROBOTS_TXT: &str =
    "User-agent: *\nDisallow: /a\n\nUser-agent: foo\nCrawl-delay: 2.5\nDisallow: /\nSitemap: http://x.example/s\n";

fn run_inspect(site: &Site, flags: &str) -> RunResult {
    run_robots(&TestDirectory::empty(), &format!("inspect {} {flags}", site.url("/any/page?x=1")))
}

/// Asserts the state that `inspect` reports, and that a crawl behaves accordingly.
#[track_caller]
fn assert_state(response: Response, expected: Value, effect: &str, crawl_outcome: Outcome) {
    let site = start_site_with_robots(response).with_pages(0);
    let run = run_inspect(&site, "--json").assert_exit_code(0);
    assert_eq!(select_fields(&run, "state status error"), json!([expected]));
    assert_stdout_contains(&run_inspect(&site, ""), &[effect]);
    assert!(site.requested_paths().is_empty());
    TestDirectory::empty().crawl(&site).run().assert_row(&site.url("/"), crawl_outcome, "");
}

#[track_caller]
fn assert_unreachable(site: &Site, status: Option<u16>, kind: &str, error: &str) {
    let run =
        run_inspect(site, if kind == "timeout" { "--json --timeout 200ms" } else { "--json" }).assert_exit_code(2);
    assert_eq!(select_fields(&run, "state status error_kind body"), json!([["unreachable", status, kind, null]]));
    assert!(parse_json_objects(&run)[0]["error"].as_str().unwrap().contains(error), "{}", run.stdout);
}

#[test]
fn each_state_is_reported_and_matches_crawl_behaviour() {
    use Outcome::{Blocked, Fetched};
    assert_state(
        Response::text(ROBOTS_TXT),
        json!(["rules", 200, null]),
        "all but what 1 Disallow rule forbids",
        Fetched,
    );
    assert_state(
        Response::text("User-agent: *\nDisallow: /"),
        json!(["rules", 200, null]),
        "may fetch nothing",
        Blocked,
    );
    assert_state(Response::text("# nothing\n"), json!(["empty", 200, null]), "is empty", Fetched);
    assert_state(Response::html("<!doctype html><p>Hi"), json!(["html", 200, null]), "a web page", Fetched);
    assert_state(
        Response::status(404),
        json!(["missing", 404, null]),
        "no file, so mannerly may fetch anything",
        Fetched,
    );
    assert_state(Response::status(403), json!(["denied", 403, null]), "--robots-denied allow", Blocked);
    assert_stdout_contains(
        &run_inspect(&start_site_with_robots(Response::status(401)), "--robots-denied allow"),
        &["denied", "may fetch anything"],
    );
}

#[test]
fn causes_of_unreachable_are_distinguished() {
    let challenge = Response::status(403).header("cf-mitigated", "challenge");
    let slow = Response::text(ROBOTS_TXT).with_delay(Duration::from_secs(5));
    assert_unreachable(&start_site_with_robots(Response::status(503)), Some(503), "status", "503");
    assert_unreachable(
        &start_site_with_robots(Response::status(429).header("Retry-After", "9999")),
        Some(429),
        "status",
        "429",
    );
    assert_unreachable(&start_site_with_robots(challenge), Some(403), "challenge", "challenge");
    assert_unreachable(&start_site_with_robots(slow), None, "timeout", "timed out");
    assert_unreachable(&start_site_with_robots(Response::close_connection()), None, "broken", "truncated");
    assert_unreachable(
        &start_site_with_robots(Response::redirect("/robots.txt")),
        Some(302),
        "redirect",
        "more than 10",
    );
    assert_unreachable(&start_site_with_robots(Response::status(301)), Some(301), "redirect", "without a Location");
    assert_unreachable(
        &start_site_with_robots(Response::text("abc").header("Content-Encoding", "gzip")),
        Some(200),
        "broken",
        "decompress",
    );
    assert_unreachable(&Site::https(Certificate::Expired), None, "tls", "TLS");
}

#[test]
fn json_record_describes_the_response_for_the_given_agent() {
    let site = start_site_with_robots(Response::text(ROBOTS_TXT));
    let run = run_inspect(&site, "--json --agent Foo/1.0 --user-agent probe/2").assert_exit_code(0);
    let (url, record) = (site.url("/robots.txt"), &parse_json_objects(&run)[0]);
    assert_eq!(select_fields(&run, "origin url final_url redirects"), json!([[site.url(""), url, url, []]]));
    assert_eq!(
        select_fields(&run, "agent content_type body crawl_delay"),
        json!([["Foo", "text/plain", ROBOTS_TXT, 2.5]])
    );
    assert_eq!(record["group"], json!({"agent": "Foo", "lines": [4], "rules": [{"line": 6, "rule": "Disallow: /"}]}));
    assert_eq!(record["sitemaps"], json!(["http://x.example/s"]));
    assert!(record["checked_at"].as_str().unwrap().ends_with('Z'));
    assert_eq!(site.requests()[0].header("user-agent"), Some("probe/2"));

    site.serve("/robots.txt", Response::text("abc"));
    let hash_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(select_fields(&run_inspect(&site, "--json"), "sha256 body_base64"), json!([[hash_of_abc, null]]));
    site.serve("/robots.txt", Response::text(*b"#\xe9"));
    assert_eq!(select_fields(&run_inspect(&site, "--json"), "body_base64"), json!([["I+k="]]));
}

#[test]
fn cross_origin_redirect_is_reported_and_receives_no_secrets() {
    let other = start_site_with_robots(Response::text(ROBOTS_TXT));
    let site = start_site_with_robots(Response::status(301).header("Location", "/moved"));
    site.serve("/moved", Response::redirect(&other.url("/robots.txt")));
    let url_with_credentials = site.url("/").replace("://", "://me:hunter2@");
    let run =
        run_robots(&TestDirectory::empty(), &format!("inspect {url_with_credentials} --header X-Key:hunter3 --json"))
            .assert_exit_code(0);
    let hops = json!([
        {"url": site.url("/robots.txt"), "status": 301, "location": site.url("/moved")},
        {"url": site.url("/moved"), "status": 302, "location": other.url("/robots.txt")},
    ]);
    assert_eq!(
        select_fields(&run, "origin redirects final_url"),
        json!([[site.url(""), hops, other.url("/robots.txt")]])
    );
    assert!(!run.stdout.contains("hunter"));
    let has_secret_headers =
        |site: &Site| ["authorization", "x-key"].map(|name| site.requests()[0].header(name).is_some());
    assert_eq!((has_secret_headers(&site), has_secret_headers(&other)), ([true; 2], [false; 2]));
    assert_stdout_contains(&run_inspect(&site, ""), &[&format!("came from another origin, {}", other.url(""))]);
}

#[test]
fn related_origins_are_fetched_once_and_compared() {
    let site = Site::localhost();
    site.route("/robots.txt", |request| match request.header("host").unwrap().starts_with("www.") {
        true => Response::text("User-agent: *\nDisallow: /b"),
        false => Response::text(ROBOTS_TXT),
    });
    let [bare, www] = ["", "www."].map(|prefix| format!("http://{prefix}localhost:{}", site.address().port()));
    let run = run_robots(&TestDirectory::empty(), &format!("inspect {bare} {www} --related --json"))
        .assert_exit_code(0)
        .assert_stderr_contains("1 different");
    let differences = json!([
        {"field": "rule", "site": "Disallow: /a", "twin": null},
        {"field": "rule", "site": null, "twin": "Disallow: /b"},
        {"field": "sitemap", "site": "http://x.example/s", "twin": null},
    ]);
    assert_eq!(select_fields(&run, "origin twin_of differences"), json!([[bare, null, []], [www, bare, differences]]));
    assert_stdout_contains(
        &run_robots(&TestDirectory::empty(), &format!("inspect {bare} --related")),
        &["rule only here: Disallow: /b"],
    );
}

#[test]
fn delay_and_crawl_delay_apply_across_redirects_and_ports() {
    let (first, second) = (Site::localhost(), Site::localhost());
    first.serve("/robots.txt", Response::redirect("/real"));
    first.serve("/real", Response::text("User-agent: mannerly\nCrawl-delay: 0.7"));
    let args = format!("robots inspect {} {} --delay 300ms --agent other", first.url("/"), second.url("/"));
    TestDirectory::empty().mannerly(&args).run().assert_exit_code(0);
    let request_log = [first.requests(), second.requests()].concat();
    assert!(request_log[1].started - request_log[0].ended.unwrap() >= Duration::from_millis(300));
    assert!(request_log[2].started - request_log[1].ended.unwrap() >= Duration::from_millis(700));

    first.serve("/real", Response::text("User-agent: *\nCrawl-delay: 9999"));
    let run = TestDirectory::empty().mannerly(&args).args("--json").run().assert_exit_code(2);
    assert_eq!(select_fields(&run, "state error_kind"), json!([["rules", null], ["unreachable", "not-asked"]]));
    assert_eq!(second.request_count(), 1);
}

#[test]
fn site_list_is_fetched_concurrently_and_printed_in_order() {
    let (directory, sites): (_, Vec<_>) = (TestDirectory::empty(), (0..20).map(|_| Site::http()).collect());
    // No site responds until every site has received its request.
    let barrier = Arc::new(Barrier::new(sites.len()));
    for site in &sites {
        let barrier = barrier.clone();
        site.route("/robots.txt", move |_| (barrier.wait(), Response::text(ROBOTS_TXT)).1);
    }
    let rows: String = sites.iter().map(|site| format!("x;{0}a\r\ny;{0}b\r\n", site.url("/"))).collect();
    directory.write("sites.csv", format!("\u{feff}Name;URL\r\n{rows}"));
    let run = run_robots(&directory, "inspect --sites sites.csv --json")
        .assert_exit_code(0)
        .assert_stderr_contains("20 sites: 20 rules");
    assert_eq!(select_fields(&run, "origin"), sites.iter().map(|site| json!([site.url("")])).collect::<Value>());
    assert!(sites.iter().all(|site| site.request_count() == 1));
}

#[test]
fn opt_out_list_and_private_address_filter_apply() {
    let (directory, site) = (TestDirectory::empty(), start_site_with_robots(Response::text(ROBOTS_TXT)));
    directory.write("out.txt", site.url("/"));
    assert_stdout_contains(
        &run_robots(&directory, &format!("inspect {} --opt-out out.txt", site.url("/"))).assert_exit_code(2),
        &["opt-out"],
    );

    let mut sites = SeedList::default();
    sites.add(&site.url("/")).unwrap();
    let mut records = Inspector::new(Crawler::builder("probe").build().unwrap()).inspect(sites).unwrap();
    assert_eq!(records.next().unwrap().unwrap().error.unwrap().kind(), FaultKind::Private);
    assert_eq!(site.request_count(), 0);
}

#[test]
fn control_characters_from_a_site_are_escaped() {
    let file = "User-agent: *\nDisallow: /\x1b[2J\u{9b}\u{202e}\nSitemap: \x07\x7f\u{202e}\n";
    let site = start_site_with_robots(Response::ok("text/plain; x=\u{9b}", file));
    for args in ["inspect", "inspect --json", "lint", "lint --json"] {
        assert_no_control_characters(&run_robots(&TestDirectory::empty(), &format!("{args} {}", site.url("/"))));
    }
    assert_eq!(select_fields(&run_inspect(&site, "--json"), "body"), json!([[file]]));
}

#[test]
fn invalid_site_list_is_rejected_before_any_request() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    directory.write("sites.txt", format!("{}\nhtp://oops.example\n", site.url("/")));
    directory.write("none.txt", "# later\n");
    run_robots(&directory, "inspect --sites sites.txt").assert_exit_code(2).assert_stderr_contains("sites.txt, line 2");
    run_robots(&directory, "inspect none.txt").assert_exit_code(2).assert_stderr_contains("no site");
    assert_eq!(site.request_count(), 0);
}

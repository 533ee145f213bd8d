//! Exit codes, logs and the final summary.

use mannerly_tests::{Outcome, Response, Site, TestDirectory, build_page};

#[test]
fn summary_counts_outcomes_and_names_the_files() {
    let site = Site::http().with_pages(4);
    site.serve("/p0", Response::status(404));
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    let run = run
        .assert_stderr_contains("4 fetched")
        .assert_stderr_contains("1 failed")
        .assert_stderr_contains("pages.jsonl")
        .assert_stderr_contains("state");
    assert!(
        !run.stderr.contains(['\r', '\x1b']),
        "stderr is a file but contains terminal escape codes: {:?}",
        run.stderr
    );
}

#[test]
fn quiet_prints_nothing_and_verbose_logs_each_page() {
    let site = Site::http().with_pages(1);
    assert_eq!(TestDirectory::empty().crawl(&site).arg("-q").run().assert_exit_code(0).stderr, "");
    TestDirectory::empty().crawl(&site).arg("-vv").run().assert_exit_code(0).assert_stderr_contains(&site.url("/p0"));
    TestDirectory::empty()
        .crawl(&site)
        .env("RUST_LOG", "mannerly=debug")
        .run()
        .assert_exit_code(0)
        .assert_stderr_contains(&site.url("/p0"));
}

/// With `response` at `path`, no page can be fetched.
/// Asserts exit code 1, `cause` on stderr, and that the old output is unmodified.
#[track_caller]
fn assert_nothing_fetched(path: &str, response: Response, cause: &str) {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.serve(path, response);
    directory.write("pages.csv", "yesterday");
    directory
        .crawl(&site)
        .args("-o pages.csv")
        .run()
        .assert_exit_code(1)
        .assert_stderr_contains(&site.address().to_string())
        .assert_stderr_contains(cause);
    assert_eq!(directory.read("pages.csv"), "yesterday");
}

#[test]
fn run_that_fetches_nothing_fails_and_reports_the_cause() {
    assert_nothing_fetched("/", Response::status(404), "404");
    assert_nothing_fetched("/robots.txt", Response::text("User-agent: *\nDisallow: /\n"), "Disallow: /");
    assert_nothing_fetched("/robots.txt", Response::status(403), "--robots-denied allow");
}

#[test]
fn failing_host_is_left_pending_with_exit_code_3() {
    let (healthy, failing) = (Site::http().with_pages(1), Site::http());
    failing.serve("/robots.txt", Response::status(503));
    let run = TestDirectory::empty().crawl(&healthy).arg(&failing.url("/")).run().assert_exit_code(3);
    run.assert_fetched(&healthy.url("/p0"));
    run.assert_row(&failing.url("/"), Outcome::Pending, "robots.txt");
    run.assert_stderr_contains(&failing.address().ip().to_string()).assert_stderr_contains("503");
}

#[track_caller]
fn assert_only_seed_fetched(home: Response, cause: &str) {
    let site = Site::http();
    site.serve("/", home);
    assert_eq!(
        TestDirectory::empty()
            .crawl(&site)
            .run()
            .assert_exit_code(0)
            .assert_stderr_contains(cause)
            .count_rows(Outcome::Fetched),
        1
    );
}

#[test]
fn summary_explains_why_only_the_seed_was_fetched() {
    let other = Site::http();
    assert_only_seed_fetched(build_page("Home", &[other.url("/")]), "scope");
    assert_only_seed_fetched(Response::html("<meta name=robots content=nofollow><a href=/a>a</a>"), "nofollow");
    assert_only_seed_fetched(Response::html("<div id=app></div><script src=/app.js></script>"), "script");
}

#[test]
fn control_characters_from_a_site_are_escaped() {
    let site = Site::http();
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /\x1b[2J\n"));
    let run = TestDirectory::empty()
        .crawl_with(&site.url("/%1B[2J"))
        .arg("-vv")
        .run()
        .assert_exit_code(1)
        .assert_stderr_contains("Disallow");
    assert!(!run.stderr.contains('\x1b'), "{:?}", run.stderr);
}

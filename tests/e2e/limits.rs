//! Limits and scope, and how a later run's settings apply to what is already queued.

use mannerly_tests::Outcome::{Blocked, Fetched, Pending, Skipped};
use mannerly_tests::{Response, Site, TestDirectory, build_page};

#[test]
fn max_pages_counts_failures_but_not_redirects() {
    let site = Site::http();
    site.serve("/", Response::redirect("/home"));
    site.serve_page("/home", &["/a", "/b", "/c", "/d"]);
    let run = TestDirectory::empty()
        .crawl(&site)
        .args("--max-pages 3")
        .run()
        .assert_exit_code(0)
        .assert_stderr_contains("limit");
    assert_eq!((site.requested_paths().len(), run.count_rows(Skipped)), (4, 2));
    run.assert_row(&site.url("/d"), Skipped, "--max-pages");
}

#[test]
fn each_host_has_its_own_budget() {
    let (large, small) = (Site::http().with_pages(20), Site::http().with_pages(2));
    let run =
        TestDirectory::empty().crawl(&large).arg(&small.url("/")).args("--per-host 4 --max-pages-per-host 5").run();
    assert_eq!((large.requested_paths().len(), small.requested_paths().len()), (5, 3));
    assert_eq!(run.assert_exit_code(0).count_rows(Skipped), 16);
}

#[test]
fn max_time_leaves_the_pass_resumable() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(100));
    let run = directory
        .crawl(&site)
        .args("--delay 100ms --max-time 5s")
        .run()
        .assert_exit_code(0)
        .assert_stderr_contains("--max-time");
    assert!(run.count_rows(Pending) > 0, "{run}");
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).count_rows(Fetched), 101);
    assert_eq!(site.requested_paths().len(), 101);
}

#[test]
fn higher_max_depth_resumes_the_pass() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/a"]);
    site.serve_page("/a", &["/b"]);
    site.serve_page("/b", &["/c"]);
    directory.crawl(&site).args("--max-depth 1").run().assert_exit_code(0).assert_row(
        &site.url("/b"),
        Skipped,
        "depth",
    );
    directory.crawl(&site).args("--max-depth 2").run().assert_exit_code(0).assert_row(
        &site.url("/c"),
        Skipped,
        "depth",
    );
    assert_eq!(site.requested_paths(), ["/", "/a", "/b"]);
}

#[test]
fn max_body_truncates_the_body_and_marks_the_row() {
    let site = Site::http().with_pages(2);
    site.serve("/", Response::html(format!("<a href=/p0></a>{}<a href=/p1></a>", " ".repeat(20_000))));
    let run = TestDirectory::empty().crawl(&site).args("--max-body 10KiB").run().assert_exit_code(0);
    assert_eq!(run.rows.iter().map(|row| row.truncated).collect::<Vec<_>>(), [Some(true), Some(false)]);
    assert_eq!(site.requested_paths(), ["/", "/p0"]);
}

#[test]
fn exclude_overrides_include_and_seeds_bypass_include() {
    let site = Site::http().with_pages(4);
    let run = TestDirectory::empty()
        .crawl(&site)
        .args("--include p[01]$ --include p2$ --exclude p1$")
        .run()
        .assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/", "/p0", "/p2"]);
    run.assert_row(&site.url("/p1"), Skipped, "exclude");
    run.assert_row(&site.url("/p3"), Skipped, "include");
}

#[test]
fn wider_scope_requeues_skipped_urls() {
    let (directory, site, other) = (TestDirectory::empty(), Site::http(), Site::http().with_pages(1));
    site.serve_page("/", &[&other.url("/")]);
    directory.crawl(&site).run().assert_exit_code(0).assert_row(&other.url("/"), Skipped, "scope");
    assert_eq!(other.request_count(), 0);
    directory.crawl(&site).args("--scope any").run().assert_exit_code(0).assert_fetched(&other.url("/p0"));
}

/// Queues `/docs/a` and `/blog/b` in a run that may fetch one page. The second run must fetch only the first of them.
#[track_caller]
fn assert_second_run_refilters(seed: &str, flags: &str, outcome: mannerly_tests::Outcome) {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/robots.txt", Response::text("User-agent: other-bot\nDisallow: /blog\n"));
    site.route_fallback(|request| build_page(&request.path, &["/docs/a", "/blog/b"]));
    directory.crawl(&site).args("--max-pages 1").run().assert_exit_code(0);
    let run = directory.crawl_with(&site.url(seed)).args(flags).run().assert_exit_code(0);
    run.assert_fetched(&site.url("/docs/a"));
    run.assert_row(&site.url("/blog/b"), outcome, "");
    assert!(site.requests_for("/blog/b").is_empty());
}

#[test]
fn changed_settings_apply_to_urls_already_queued() {
    assert_second_run_refilters("/", "--exclude /blog/", Skipped);
    assert_second_run_refilters("/", "--include /docs/", Skipped);
    assert_second_run_refilters("/docs/", "--scope prefix", Skipped);
    assert_second_run_refilters("/", "--user-agent other-bot/2.0", Blocked);
}

#[test]
fn removing_a_seed_takes_its_host_out_of_scope() {
    let (directory, kept, dropped) = (TestDirectory::empty(), Site::http().with_pages(2), Site::http().with_pages(2));
    directory.crawl(&kept).arg(&dropped.url("/")).args("--max-depth 0").run().assert_exit_code(0);
    dropped.clear_requests();
    let run = directory.crawl(&kept).run().assert_exit_code(0);
    run.assert_fetched(&kept.url("/p1"));
    run.assert_row(&dropped.url("/p1"), Skipped, "scope");
    assert_eq!(dropped.request_count(), 0);
}

#[track_caller]
fn assert_paths_after_seed_redirect(target: &str, expected: &[&str]) {
    let (old, platform) = (Site::http(), Site::http());
    old.serve("/", Response::redirect(&platform.url(target)));
    platform.route_fallback(|request| build_page(&request.path, &["/shop/tea", "/rival/"]));
    TestDirectory::empty().crawl(&old).run().assert_exit_code(0);
    assert_eq!(platform.requested_paths(), expected);
}

#[test]
fn seed_redirect_to_a_shared_host_adds_only_the_target_prefix_to_the_scope() {
    assert_paths_after_seed_redirect("/shop/", &["/shop/", "/shop/tea"]);
    assert_paths_after_seed_redirect("/", &["/", "/rival/", "/shop/tea"]);
}

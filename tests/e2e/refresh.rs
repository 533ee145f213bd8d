//! Running a finished crawl again.

use mannerly_tests::Change::{Changed, Gone, New, Unchanged};
use mannerly_tests::Outcome::{Failed, Fetched};
use mannerly_tests::{Change, Response, Row, Site, TestDirectory, build_page};

/// The home page has the header `validator`, and responds with 304 to a request that returns it as `condition`.
#[track_caller]
fn assert_conditional_refresh(validator: &'static str, condition: &'static str, value: &'static str) {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.route("/", move |request| match request.header(condition) {
        Some(sent) if sent == value => Response::status(304),
        _ => build_page("Home", &["/p0"]).header(validator, value),
    });
    let first = directory.crawl(&site).run().assert_exit_code(0);
    let expected = Row { change: Some(Unchanged), ..first.get_row(&site.url("/")).without_timings() };
    // Twice, because a 304 need not repeat the validator and must not erase it.
    for _ in 0..2 {
        site.clear_requests();
        let run = directory.crawl(&site).run().assert_exit_code(0);
        assert_eq!(site.requested_paths(), ["/", "/p0"]);
        assert_eq!(site.requests_for("/")[0].header(condition), Some(value));
        assert_eq!(run.get_row(&site.url("/")).without_timings(), expected);
    }
}

#[test]
fn refresh_sends_conditional_requests_and_a_304_keeps_the_row() {
    assert_conditional_refresh("Last-Modified", "If-Modified-Since", "Tue, 03 Mar 2020 10:00:00 GMT");
    assert_conditional_refresh("ETag", "If-None-Match", "W/\"first\"");
}

#[track_caller]
fn assert_change(before: &str, after: Response, expected: Change) {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.serve("/p0", Response::html(before));
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).get_row(&site.url("/p0")).change, Some(New));
    site.serve("/p0", after);
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).get_row(&site.url("/p0")).change, Some(expected));
}

#[test]
fn text_and_links_count_as_change_but_a_nonce_does_not() {
    assert_change("<p>Green tea", Response::html("<p>Green tea"), Unchanged);
    assert_change("<p>Green tea", Response::html("<p>Black tea"), Changed);
    assert_change("<p>Tea costs 4", Response::html("<p>Tea costs 5"), Changed);
    assert_change("<a href=/a>Tea</a>", Response::html("<a href=/b>Tea</a>"), Changed);
    assert_change(
        "<script nonce=ab>go('ab')</script>Tea",
        Response::html("<script nonce=cd>go('cd')</script>Tea"),
        Unchanged,
    );
}

#[test]
fn page_that_returns_404_or_410_is_gone() {
    assert_change("<p>Tea", Response::status(404), Gone);
    assert_change("<p>Tea", Response::status(410), Gone);
}

#[test]
fn page_that_is_no_longer_linked_is_still_refreshed() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(2));
    directory.crawl(&site).run().assert_exit_code(0);
    site.serve_page("/", &["/p0"]);
    site.clear_requests();
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).count_rows(Fetched), 3);
    assert_eq!(site.requested_paths(), ["/", "/p0", "/p1"]);
}

#[test]
fn page_that_fails_keeps_its_title_and_its_links() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    directory.crawl(&site).run().assert_exit_code(0);
    site.serve("/", Response::status(500));
    let run = directory.crawl(&site).run().assert_exit_code(0);
    let (home, child) = (run.get_row(&site.url("/")), run.get_row(&site.url("/p0")));
    assert_eq!((home.outcome, home.title.as_deref()), (Failed, Some("Home")));
    assert_ne!(home.change, Some(Gone));
    assert_eq!((child.change, child.depth), (Some(Unchanged), Some(1)));
}

/// Crawls, refreshes while `paths` respond with `failure`, and refreshes again after the site has recovered.
#[track_caller]
fn assert_outage_preserves_rows(paths: &[&str], failure: Response) {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(2));
    let before = directory.crawl(&site).run().assert_exit_code(0).rows;

    paths.iter().for_each(|path| site.serve(path, failure.clone()));
    assert_eq!(
        directory.crawl(&site).run().assert_exit_code(1).rows,
        before,
        "a run that fetched nothing changed the output"
    );
    let during = directory.mannerly("export --dir state -o during.jsonl").run().assert_exit_code(0).rows;
    assert!(during.iter().map(|row| &row.title).eq(before.iter().map(|row| &row.title)), "{during:#?}");
    assert!(during.iter().all(|row| row.change != Some(Gone)), "{during:#?}");

    let site = site.with_pages(2);
    site.serve("/robots.txt", Response::status(404));
    let after = directory.crawl(&site).run().assert_exit_code(0).rows;
    assert_eq!(after.iter().map(|row| (row.outcome, row.change)).collect::<Vec<_>>(), [(Fetched, Some(Unchanged)); 3]);
}

#[test]
fn outage_does_not_mark_pages_as_gone() {
    assert_outage_preserves_rows(&["/", "/p0", "/p1"], Response::status(503));
}

#[test]
fn outage_that_includes_robots_txt_preserves_the_rows() {
    assert_outage_preserves_rows(&["/robots.txt", "/", "/p0", "/p1"], Response::close_connection());
}

#[test]
fn fresh_discards_the_stored_crawl_and_nothing_else() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(2));
    directory.crawl(&site).run().assert_exit_code(0);
    directory.write("state/notes.txt", "mine");
    site.serve_page("/", &["/p0"]);
    let rows = directory.crawl(&site).arg("--fresh").run().assert_exit_code(0).rows;
    assert_eq!(rows.iter().map(|row| row.change).collect::<Vec<_>>(), [Some(New); 2]);
    assert_eq!(directory.read("state/notes.txt"), "mine");
}

/// Serves `response`, or a 304 to any conditional request.
fn serve_cached(site: &Site, path: &str, response: Response) {
    let response = response.header("ETag", "\"1\"");
    site.route(path, move |request| {
        request.header("If-None-Match").map_or(response.clone(), |_| Response::status(304))
    });
}

#[test]
fn request_is_unconditional_if_the_body_was_never_parsed() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/sitemap.txt"]);
    site.serve_page("/hidden", &[]);
    serve_cached(&site, "/sitemap.txt", Response::text(site.url("/hidden")));
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).rows.len(), 2);
    let run = directory.crawl(&site).args("--sitemaps").run().assert_exit_code(0);
    run.assert_fetched(&site.url("/hidden"));
    assert_eq!(run.get_row(&site.url("/sitemap.txt")).change, Some(Unchanged));
    directory.crawl(&site).args("--sitemaps").run().assert_exit_code(0);
    assert!(site.requests_for("/sitemap.txt")[2].header("If-None-Match").is_some());
}

#[test]
fn pages_are_reparsed_for_a_new_user_agent() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    serve_cached(&site, "/", Response::html("<meta name=foo content=noindex>"));
    let get_noindex =
        |agent| directory.crawl(&site).args("--user-agent").arg(agent).run().assert_exit_code(0).rows[0].noindex;
    assert_eq!(["bar/1", "foo/1", "foo/2"].map(get_noindex), [Some(false), Some(true), Some(true)]);
    assert!(site.requests_for("/")[2].header("If-None-Match").is_some());
}

#[test]
fn checked_link_is_crawled_once_it_is_in_scope() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/docs/", &["/blog/", "/docs/a"]);
    site.serve_page("/docs/a", &["/docs/b"]);
    site.serve_page("/blog/", &["/blog/1"]);
    site.serve_page("/blog/1", &[]);
    let crawl = |flags| directory.crawl_with(&site.url("/docs/")).args(flags).run().assert_exit_code(0);
    crawl("--scope prefix --check-external --max-depth 1");
    crawl("").assert_fetched(&site.url("/blog/1"));
}

#[test]
fn change_is_reported_only_once() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(3));
    site.route("/p2", |request| match request.header("Cookie") {
        Some(_) => build_page("Inside", &["/"]),
        None => Response::redirect("/p2").header("Set-Cookie", "a=b"),
    });
    let refresh_and_count_changes = || {
        directory.crawl(&site).run().assert_exit_code(0);
        directory.mannerly("export --changed -o changes.jsonl").run().assert_exit_code(0).rows.len()
    };
    assert_eq!(refresh_and_count_changes(), 4);
    site.serve("/p0", Response::status(404));
    site.serve("/p1", Response::redirect("/"));
    assert_eq!([refresh_and_count_changes(), refresh_and_count_changes()], [2, 0]);
}

/// `/p0` responds with each of `statuses` in turn, one per pass.
#[track_caller]
fn assert_changes_per_pass(statuses: &[u16], expected: &[Option<Change>]) {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    directory.crawl(&site).run().assert_exit_code(0);
    let changes = statuses.iter().map(|&status| {
        site.serve(
            "/p0",
            if status == 200 { build_page("Back", &["/"]) } else { Response::status(status).header("Location", "/") },
        );
        directory.crawl(&site).run().assert_exit_code(0);
        directory
            .mannerly("export --changed -o changes.jsonl")
            .run()
            .assert_exit_code(0)
            .rows
            .first()
            .and_then(|row| row.change)
    });
    assert_eq!(changes.collect::<Vec<_>>(), expected);
}

#[test]
fn error_between_two_passes_neither_creates_nor_hides_a_change() {
    assert_changes_per_pass(&[404, 403, 200], &[Some(Gone), None, Some(New)]);
    assert_changes_per_pass(&[404, 403, 403, 404], &[Some(Gone), None, None, None]);
    assert_changes_per_pass(&[301, 403, 301], &[Some(Changed), None, None]);
}

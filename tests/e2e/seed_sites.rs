//! Seeds that need special handling: a page that is only a refresh, and a bucket without robots.txt.

use mannerly_tests::Outcome::{Blocked, Skipped};
use mannerly_tests::{Response, Site, TestDirectory};

fn build_refresh(target: &str, body: &str) -> Response {
    Response::html(format!("<meta http-equiv=refresh content='0; url={target}'><a href={target}>Moved</a>{body}"))
}

#[test]
fn seed_that_is_only_a_refresh_moves_the_scope_also_after_a_resume() {
    let (directory, old_site, new_site) = (TestDirectory::empty(), Site::http(), Site::http().with_pages(3));
    old_site.serve("/", build_refresh(&new_site.url("/"), ""));
    let run = directory.crawl(&old_site).args("--max-pages 2").run().assert_exit_code(0);
    assert_eq!(run.get_row(&new_site.url("/")).depth, Some(0));
    directory.crawl(&old_site).run().assert_exit_code(0).assert_fetched(&new_site.url("/p2"));
}

#[test]
fn other_refreshes_do_not_move_the_scope() {
    let (site, other_site) = (Site::http(), Site::http());
    site.serve("/", build_refresh(&other_site.url("/"), "<a href=/out>A page</a>"));
    site.serve("/out", build_refresh(&other_site.url("/"), ""));
    TestDirectory::empty().crawl(&site).run().assert_row(&other_site.url("/"), Skipped, "scope");
    assert_eq!(other_site.request_count(), 0);
}

#[test]
fn access_denied_from_an_object_store_is_a_missing_robots_txt() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    let build_denial = |body: &'static str| {
        Response::raw(move |stream| {
            write!(stream, "HTTP/1.1 403 Forbidden\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        })
    };
    site.serve("/robots.txt", build_denial("<Error><Code>AccessDenied</Code></Error>"));
    directory.crawl(&site).run().assert_exit_code(0).assert_fetched(&site.url("/p0"));
    let inspection = directory.mannerly("robots inspect").arg(&site.url("/")).run().assert_exit_code(0).stdout;
    assert!(inspection.contains("missing") && inspection.contains("403 AccessDenied"), "{inspection}");
    site.serve("/robots.txt", build_denial("<h1>Access Denied</h1>"));
    TestDirectory::empty().crawl(&site).run().assert_row(&site.url("/"), Blocked, "403");
}

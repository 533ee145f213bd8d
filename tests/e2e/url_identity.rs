//! URLs are deduplicated on their normal form, and requested in the form that the server needs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use mannerly_tests::Change::Unchanged;
use mannerly_tests::Outcome::{Blocked, Failed, Redirected, Skipped};
use mannerly_tests::{Response, Site, TestDirectory, build_page};

#[test]
fn tracking_parameters_are_neither_identity_nor_requested() {
    let site = Site::http().with_pages(1);
    site.serve_page("/", &["/p0?utm_source=a&amp;gclid=1", "/p0?fbclid=2", "/p0", "/?utm_medium=logo"]);
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/", "/p0"]);
    assert_eq!(run.rows.len(), 2);
}

#[test]
fn ignored_parameters_are_removed_from_links_and_from_a_stored_queue() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/list?sort=a&amp;page=2", "/list?page=2&amp;f%5Bsize%5D=1"]);
    site.serve_page("/list?page=2", &["/list?SORT=b&amp;page=2", "/list?sort=c"]);
    site.serve_page("/list", &[]);
    directory.crawl(&site).args("--max-pages 1").run().assert_exit_code(0);
    let run = directory.crawl(&site).args("--ignore-param sort,f[*").run().assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/", "/list", "/list?page=2"]);
    run.assert_row(&site.url("/list?sort=a&page=2"), Skipped, "--ignore-param sort");
    let explanation = directory.mannerly("why /list?sort=z --dir state").run().assert_exit_code(0);
    assert!(explanation.stdout.contains("fetched"), "{}", explanation.stdout);
    directory
        .crawl(&site)
        .args("--ignore-param a=1")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("parameter's name");
}

#[test]
fn written_form_is_requested_after_the_normal_form_is_rejected() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/file?key=1", "/missing?utm_source=a"]);
    site.serve("/file", Response::status(403));
    site.serve_page("/file?key=1", &[]);
    let run = directory.crawl(&site).args("--ignore-param key").run().assert_exit_code(0);
    run.assert_fetched(&site.url("/file"));
    run.assert_row(&site.url("/missing"), Failed, "404");
    assert_eq!(site.requested_paths(), ["/", "/file", "/file?key=1", "/missing", "/missing?utm_source=a"]);
}

#[test]
fn signed_urls_are_requested_as_written_in_every_pass() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let paths = ["/%7ea?utm_source=b&Signature=c", "/d?s=9f2c4e6a8b0d1f3a5c7e9b2d4f6a8c0e"];
    site.serve_page("/", &paths);
    paths.iter().for_each(|path| site.serve_page(path, &[]));
    for _ in 0..2 {
        site.clear_requests();
        directory.crawl(&site).run().assert_exit_code(0).assert_fetched(&site.url("/d"));
        assert_eq!(site.requested_paths(), ["/", paths[0], paths[1]]);
    }
}

#[test]
fn cookieless_session_is_inherited_by_relative_links_and_not_exported() {
    let (directory, site, session_count) = (TestDirectory::empty(), Site::http(), AtomicUsize::new(0));
    site.serve("/robots.txt", Response::status(404));
    site.route_fallback(move |request| match request.path.starts_with("/(S(") {
        true => build_page("Page", &["a.aspx", "b.aspx"]),
        false => Response::redirect(&format!("/(S(id{}))/{}", session_count.fetch_add(1, Relaxed), &request.path[1..])),
    });
    directory.crawl(&site).run().assert_exit_code(0).assert_fetched(&site.url("/b.aspx"));
    assert_eq!(site.requested_paths(), ["/", "/(S(id0))/", "/(S(id0))/a.aspx", "/(S(id0))/b.aspx"]);
    assert!(!directory.read("pages.jsonl").contains("id0"));
    let refresh = directory.crawl(&site).run().assert_exit_code(0);
    assert!(refresh.rows.iter().all(|row| row.change == Some(Unchanged)), "{:?}", refresh.rows);
}

#[test]
fn redirect_to_another_percent_encoding_is_followed_and_a_loop_ends() {
    let site = Site::http();
    site.serve_page("/", &["/~a", "/~b"]);
    site.serve_page("/%7ea", &[]);
    for (from, to) in [("/~a", "/%7ea"), ("/~b", "/%7eb"), ("/%7eb", "/~b")] {
        site.serve(from, Response::redirect(to));
    }
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    run.assert_fetched(&site.url("/~a"));
    assert_eq!(run.get_row(&site.url("/~b")).outcome, Redirected);
    assert_eq!(site.requested_paths().len(), 8);
}

#[test]
fn written_form_that_robots_txt_disallows_is_never_requested() {
    let site = Site::http().with_pages(1);
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /*PHPSESSID="));
    site.serve_page("/", &["/p0?PHPSESSID=1", "/strict"]);
    site.serve("/strict", Response::redirect("/strict?PHPSESSID=2"));
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/", "/p0", "/strict"]);
    run.assert_row(&site.url("/strict"), Blocked, "robots.txt");
}

#[test]
fn nofollow_ignore_follows_marked_links_but_obeys_robots_txt() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(2));
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private"));
    site.serve("/", build_page("Home", &["/p0", "/private"]).header("X-Robots-Tag", "nofollow"));
    site.serve("/p0", Response::html("<a href=/p1 rel=nofollow>next</a>"));
    directory.crawl(&site).run().assert_row(&site.url("/p0"), Skipped, "nofollow");
    let run = directory.crawl(&site).args("--nofollow ignore").run().assert_exit_code(0);
    run.assert_fetched(&site.url("/p1"));
    run.assert_row(&site.url("/private"), Blocked, "robots.txt");
}

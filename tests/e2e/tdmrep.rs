//! `/.well-known/tdmrep.json`, and the meta tags of HTML assets.

use std::time::Duration;

use mannerly_tests::Outcome::Blocked;
use mannerly_tests::{Postgres, Response, Site, TestDirectory};

const PATH: &str = "/.well-known/tdmrep.json";

fn build_rules() -> Response {
    Response::ok("application/json", r#"[{"location": "/p", "tdm-reservation": 1}]"#)
}

#[test]
fn file_is_read_before_the_pages_and_a_header_or_meta_tag_overrides_it() {
    for postgres in [None, Some(Postgres::start())] {
        let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(3));
        site.serve(PATH, build_rules());
        site.serve("/p1", Response::html("header").header("TDM-Reservation", "0"));
        site.serve("/p2", Response::html("<meta name=tdm-reservation content=0>"));
        let crawl = directory.crawl(&site).args("--purpose ai-train --markdown --delay 50ms");
        let run = postgres.iter().fold(crawl, |crawl, postgres| crawl.with_store(postgres)).run().assert_exit_code(0);
        run.assert_row(&site.url("/p0"), Blocked, "tdmrep.json");
        assert!(directory.read_json_row("pages.jsonl", &site.url("/p0"))["markdown"].is_null());
        ["/", "/p1", "/p2"].iter().for_each(|path| run.assert_fetched(&site.url(path)));
        let requests = site.requests();
        assert_eq!([0, 1, 2].map(|index| &*requests[index].path), ["/robots.txt", PATH, "/"]);
        assert_eq!(requests.len(), 6);
        assert!(requests.windows(2).all(|pair| pair[1].started - pair[0].started >= Duration::from_millis(50)));
    }
}

#[test]
fn file_is_not_requested_without_a_purpose_or_against_robots_txt() {
    let site = Site::http().with_pages(1);
    site.serve(PATH, build_rules());
    TestDirectory::empty().crawl(&site).run().assert_fetched(&site.url("/p0"));
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /.well-known"));
    TestDirectory::empty().crawl(&site).args("--purpose ai-train").run().assert_fetched(&site.url("/p0"));
    assert_eq!(site.requests_for(PATH).len(), 0);
}

#[test]
fn redirect_is_followed_after_the_robots_txt_of_its_target() {
    let (site, other) = (Site::http().with_pages(1), Site::http());
    site.serve(PATH, Response::redirect(&other.url("/rules")));
    other.serve("/rules", build_rules());
    let run = TestDirectory::empty().crawl(&site).args("--purpose ai-train --allow-private").run();
    run.assert_row(&site.url("/p0"), Blocked, "tdmrep.json");
    assert_eq!(other.requests().iter().map(|request| &*request.path).collect::<Vec<_>>(), ["/robots.txt", "/rules"]);
}

#[test]
fn new_rule_applies_to_a_304_and_outlasts_a_server_error() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.route("/p0", |request| {
        request
            .header("If-None-Match")
            .map_or(Response::html("text").header("ETag", "\"1\""), |_| Response::status(304))
    });
    directory.crawl(&site).args("--purpose ai-input").run().assert_fetched(&site.url("/p0"));
    for response in [build_rules(), Response::status(501)] {
        site.serve(PATH, response);
        directory.crawl(&site).run().assert_row(&site.url("/p0"), Blocked, "tdmrep.json");
    }
}

#[test]
fn meta_tag_of_an_html_asset_reserves_it() {
    let (site, other) = (Site::http(), Site::http());
    site.serve("/", Response::html(format!("<img src={}>", other.url("/asset"))));
    other.serve("/asset", Response::html("<meta name=robots content=noai><a href=/next>"));
    let run = TestDirectory::empty().crawl(&site).args("--purpose ai-train --assets --allow-private").run();
    run.assert_row(&other.url("/asset"), Blocked, "meta tag");
    assert_eq!(other.requests_for("/next").len(), 0);
}

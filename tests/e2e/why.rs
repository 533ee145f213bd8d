//! `why`, for discovered and undiscovered URLs.

use mannerly_tests::{Response, Site, TestDirectory};
use serde_json::{Value, json};

use crate::status::{assert_fields, query_json};

/// `expected_text` must be in the JSON reason or remedy, and in the text output.
#[track_caller]
fn assert_explanation(directory: &TestDirectory, url: &str, expected: Value, expected_text: &str) {
    let (command, explanation) = (format!("why {url}"), query_json(directory, &format!("why {url}")));
    assert_fields(&explanation, &expected);
    assert!(explanation.to_string().contains(expected_text), "no {expected_text:?} in {explanation:#}");
    assert!(directory.mannerly(&command).run().assert_exit_code(0).stdout.contains(expected_text));
}

#[test]
fn every_outcome_has_its_cause_and_its_remedy() {
    let (site, other, directory) = (Site::http(), Site::http(), TestDirectory::empty());
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private\n"));
    site.serve_page("/", &["/a", "/old", "/loop", "/private/x", "/gone", "/error", "/cart", &other.url("/")]);
    site.serve_page("/a", &["/b"]);
    site.serve_page("/b", &["/c"]);
    site.serve("/old", Response::redirect("/older"));
    site.serve("/older", Response::redirect("/a"));
    site.serve("/loop", Response::redirect("/loop"));
    site.serve("/error", Response::status(500));
    directory.crawl(&site).args("--max-depth 2 --exclude cart").run().assert_exit_code(0);
    let request_count = site.request_count();

    let path = ["/", "/a", "/b"].map(|path| site.url(path));
    let build_hop = |path, outcome, status| json!({ "url": site.url(path), "outcome": outcome, "status": status });
    let hops = [build_hop("/older", "redirected", 302), build_hop("/a", "fetched", 200)];
    assert_explanation(
        &directory,
        &site.url("/b#top"),
        json!({ "outcome": "fetched", "path": path, "remedy": null }),
        "HTTP 200",
    );
    assert_explanation(&directory, &format!("{}/b", site.address()), json!({ "depth": 2 }), "HTTP 200");
    assert_explanation(&directory, "/c", json!({ "outcome": "skipped", "depth": 3 }), "raise --max-depth to 3");
    assert_explanation(&directory, "/old", json!({ "outcome": "redirected", "redirects": hops }), "/older");
    assert_explanation(
        &directory,
        "/loop",
        json!({ "redirects": [build_hop("/loop", "redirected", 302)] }),
        "redirects to",
    );
    assert_explanation(
        &directory,
        "/private/x",
        json!({ "outcome": "blocked", "tries": 0 }),
        "line 2: Disallow: /private",
    );
    assert_explanation(
        &directory,
        "/gone",
        json!({ "outcome": "failed", "status": 404, "tries": 1 }),
        "export --broken",
    );
    assert_explanation(&directory, "/error", json!({ "outcome": "failed", "tries": 3 }), "HTTP 500");
    assert_explanation(
        &directory,
        "/cart",
        json!({ "outcome": "skipped", "in_scope": false }),
        "narrow --exclude cart",
    );
    assert_explanation(
        &directory,
        &other.url("/"),
        json!({ "outcome": "skipped", "in_scope": false }),
        "widen --scope",
    );

    assert_explanation(
        &directory,
        "/new",
        json!({ "outcome": null, "in_scope": true, "path": [] }),
        "robots.txt would allow",
    );
    assert_explanation(
        &directory,
        "/private/y",
        json!({ "outcome": null, "in_scope": true }),
        "robots.txt would block",
    );
    assert_explanation(&directory, "/cart/1", json!({ "outcome": null, "in_scope": false }), "--exclude cart");
    assert_explanation(
        &directory,
        &other.url("/x"),
        json!({ "outcome": null, "in_scope": false, "robots": null }),
        "out of scope",
    );
    directory.mannerly("why ftp://x/").run().assert_exit_code(2).assert_stderr_contains("not a URL");
    assert_eq!((site.request_count(), other.request_count()), (request_count, 0));
}

#[test]
fn scope_is_evaluated_after_a_seed_redirect_and_beyond_the_stored_seeds() {
    let (moved, home, late, directory) = (Site::http(), Site::http(), Site::http(), TestDirectory::empty());
    moved.serve("/", Response::redirect(&home.url("/")));
    home.serve_page("/", &[]);
    late.serve("/robots.txt", Response::status(403));
    let filler_seeds = (0..100).map(|number| moved.url(&format!("/{number}")));
    let seeds: Vec<_> = [moved.url("/")].into_iter().chain(filler_seeds).chain([late.url("/start")]).collect();
    directory.write("seeds.txt", seeds.join("\n"));
    directory.crawl_with("--seeds seeds.txt").run().assert_exit_code(0);
    assert_explanation(&directory, &home.url("/x"), json!({ "in_scope": true }), "would allow");
    assert_explanation(&directory, &late.url("/x"), json!({ "in_scope": true }), "--robots-denied allow");
    assert_explanation(&directory, "http://elsewhere.example/", json!({ "in_scope": null }), "first 100 seeds");
}

#[test]
fn opt_out_list_applies_to_undiscovered_and_fetched_urls() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    directory.write("opt-out.txt", "shop.example\n");
    directory.crawl(&site).args("--opt-out opt-out.txt").run().assert_exit_code(0);
    let mentions_opt_out = |url: &str| directory.mannerly("why").arg(url).run().stdout.contains("opted out");
    assert_eq!(["http://www.shop.example/a", "/p0", "/unknown"].map(mentions_opt_out), [true, false, false]);
    directory.write("opt-out.txt", site.url("/"));
    assert_eq!(["/p0", "/unknown"].map(mentions_opt_out), [true, true]);
}

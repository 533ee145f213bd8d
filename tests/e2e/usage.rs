//! Content usage signals, and `--purpose`.

use std::io::Read;

use mannerly_tests::Outcome::{Blocked, Fetched};
use mannerly_tests::{Response, Site, TestDirectory};
use serde_json::json;

/// `/page` has this header and markup, and must be blocked for exactly these purposes.
#[track_caller]
fn assert_reserved_purposes(header: (&str, &str), markup: &str, reserved: &[&str]) {
    let site = Site::http();
    site.serve_page("/", &["/page"]);
    site.serve_page("/next", &[]);
    site.serve(
        "/page",
        Response::html(format!("{markup}<title>sesame</title>sesame<a href=/next>")).header(header.0, header.1),
    );
    for purpose in ["search", "ai-input", "ai-train"] {
        let (directory, is_reserved) = (TestDirectory::empty(), reserved.contains(&purpose));
        let run = directory
            .crawl(&site)
            .args("--warc --markdown --extract text=body --purpose")
            .arg(purpose)
            .run()
            .assert_exit_code(0);
        let (outcome, reason) = if is_reserved { (Blocked, purpose) } else { (Fetched, "") };
        run.assert_row(&site.url("/page"), outcome, reason);
        run.assert_fetched(&site.url("/next"));
        assert_eq!(
            directory.read_json_row("pages.jsonl", &site.url("/page"))["usage"][purpose] == "reserved",
            is_reserved
        );
        for file in ["pages.jsonl", "crawl.sqlite", ".warc.gz"] {
            assert_eq!(
                contains_page_text(&directory, file),
                !is_reserved,
                "{file} for {purpose} under {header:?} {markup}"
            );
        }
    }
}

fn contains_page_text(directory: &TestDirectory, suffix: &str) -> bool {
    let file = directory.list_files().into_iter().find(|file| file.ends_with(suffix)).unwrap();
    let mut bytes = std::fs::read(directory.path(file)).unwrap();
    if suffix.ends_with(".gz") {
        flate2::read::MultiGzDecoder::new(&std::mem::take(&mut bytes)[..]).read_to_end(&mut bytes).unwrap();
    }
    String::from_utf8_lossy(&bytes).contains("sesame")
}

#[test]
fn content_reserved_by_a_header_is_not_stored() {
    assert_reserved_purposes(("Content-Signal", "search=yes, ai-input=no"), "", &["ai-input"]);
    assert_reserved_purposes(("Content-Usage", "train-ai=n, search=n"), "", &["search", "ai-train"]);
    assert_reserved_purposes(("TDM-Reservation", "1"), "", &["ai-input", "ai-train"]);
    assert_reserved_purposes(("X-Robots-Tag", "noindex, otherbot: noai"), "", &["search"]);
}

#[test]
fn content_reserved_by_a_meta_tag_is_not_stored() {
    assert_reserved_purposes(
        ("TDM-Reservation", "0"),
        "<meta name=tdm-reservation content=1>",
        &["ai-input", "ai-train"],
    );
    assert_reserved_purposes(("TDM-Reservation", "1"), "<meta name=tdm-reservation content=0>", &[]);
    assert_reserved_purposes(
        ("Content-Signal", "ai-train=yes"),
        "<meta name=robots content=noai>",
        &["ai-input", "ai-train"],
    );
}

#[test]
fn robots_txt_reservation_is_recorded_and_blocks_the_request_with_a_purpose() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.serve(
        "/robots.txt",
        Response::text("User-agent: *\nContent-Signal: search=yes\nContent-Usage: /p train-ai=n\n"),
    );
    directory.crawl(&site).arg("--markdown").run().assert_exit_code(0);
    let signals = json!([
        {"source": "robots.txt", "name": "content-signal", "value": "search=yes"},
        {"source": "robots.txt", "name": "content-usage", "value": "train-ai=n"},
    ]);
    let usage = json!({"search": "allowed", "ai-input": null, "ai-train": "reserved", "signals": signals});
    assert_eq!(directory.read_json_row("pages.jsonl", &site.url("/p0"))["usage"], usage);

    site.clear_requests();
    let run = directory.crawl(&site).args("--markdown --purpose ai-train").run().assert_exit_code(0);
    run.assert_row(&site.url("/p0"), Blocked, "reserved against ai-train by robots.txt");
    assert_eq!(site.requested_paths(), ["/", "/.well-known/tdmrep.json"]);
    let row = directory.read_json_row("pages.jsonl", &site.url("/p0"));
    assert!(row["title"].is_null() && row["markdown"].is_null(), "{row}");
}

#[test]
fn reservation_can_be_added_by_a_304_and_removed_by_a_later_response() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.route("/p0", |request| match request.header("If-None-Match") {
        Some(_) => Response::status(304).header("Content-Signal", "search=no"),
        None => Response::html("text").header("ETag", "\"1\""),
    });
    for (outcome, markdown) in [(Fetched, json!("text\n")), (Blocked, json!(null)), (Fetched, json!("text\n"))] {
        directory.crawl(&site).args("--markdown --purpose search").run().assert_exit_code(0).assert_row(
            &site.url("/p0"),
            outcome,
            "",
        );
        assert_eq!(directory.read_json_row("pages.jsonl", &site.url("/p0"))["markdown"], markdown);
    }
}

#[test]
fn reserved_pages_count_against_the_page_limit() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/a"]);
    site.route_fallback(|request| {
        Response::html(format!("<a href={}a>", request.path)).header("X-Robots-Tag", "noindex")
    });
    directory.crawl(&site).args("--purpose search --max-pages 4").run().assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/", "/.well-known/tdmrep.json", "/a", "/aa", "/aaa"]);
}

#[test]
fn new_purpose_withholds_reserved_pages_that_are_not_refetched() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.serve("/p0", Response::html("sesame").header("X-Robots-Tag", "noai"));
    directory.crawl(&site).args("--markdown").run().assert_exit_code(0);
    assert!(contains_page_text(&directory, "pages.jsonl"));
    directory.crawl(&site).args("--markdown --purpose ai-train --max-pages 1").run().assert_exit_code(0);
    assert!(!contains_page_text(&directory, "pages.jsonl"));
}

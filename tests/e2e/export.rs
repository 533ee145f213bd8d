//! The pages list in each format, from `crawl` and from `export`.

use std::collections::HashMap;
use std::fs;

use mannerly_tests::Outcome::{Blocked, Failed, Fetched, Redirected, Skipped};
use mannerly_tests::{Change, Response, Row, RunResult, Site, TestDirectory};

const TEA_HTML: &str = "<meta charset=utf-8><title> Tea,\n \"grün\" </title><link rel=canonical href=/>\
                   <meta name=robots content=noindex>";

/// Runs a crawl that produces every outcome except `pending`.
fn crawl_shop_site() -> (TestDirectory, Site, RunResult) {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private\n"));
    site.serve_page("/", &["/tea#top", "/private", "/old", "/missing", "/cart"]);
    site.serve("/old", Response::redirect("/tea"));
    site.serve("/tea", Response::html(TEA_HTML));
    let run = directory.crawl(&site).args("--exclude cart").run().assert_exit_code(0);
    (directory, site, run)
}

#[test]
fn every_discovered_url_has_one_row_in_order() {
    let (_directory, site, run) = crawl_shop_site();
    let expected = [
        ("/", Fetched),
        ("/cart", Skipped),
        ("/missing", Failed),
        ("/old", Redirected),
        ("/private", Blocked),
        ("/tea", Fetched),
    ];
    let actual: Vec<_> = run.rows.iter().map(|row| (row.url.clone(), row.outcome)).collect();
    assert_eq!(actual, expected.map(|(path, outcome)| (site.url(path), outcome)));
    for row in &run.rows {
        assert_eq!(row.reason.is_none(), row.outcome == Fetched, "{row:?}");
    }
    assert_eq!(run.get_row(&site.url("/old")).redirect_to, Some(site.url("/tea")));
    assert_eq!(run.get_row(&site.url("/missing")).status, Some(404));
    assert_eq!(run.stdout, "");
}

#[test]
fn fetched_page_has_every_field() {
    let (_directory, site, run) = crawl_shop_site();
    let tea = run.get_row(&site.url("/tea"));
    assert!(tea.fetched_at.is_some() && tea.elapsed_ms.is_some(), "{tea:?}");
    let expected = Row {
        url: site.url("/tea"),
        outcome: Fetched,
        reason: None,
        status: Some(200),
        content_type: Some("text/html".into()),
        bytes: Some(TEA_HTML.len() as u64),
        fetched_at: None,
        elapsed_ms: None,
        redirect_to: None,
        depth: Some(1),
        referrer: Some(site.url("/")),
        title: Some("Tea, \"grün\"".into()),
        canonical: Some(site.url("/")),
        noindex: Some(true),
        truncated: Some(false),
        change: Some(Change::New),
    };
    assert_eq!(tea.without_timings(), expected);
}

#[test]
fn export_reproduces_the_crawl_output_without_requests() {
    let (directory, site, run) = crawl_shop_site();
    site.clear_requests();
    assert_eq!(directory.mannerly("export --dir state -o again.jsonl").run().assert_exit_code(0).rows, run.rows);
    assert_eq!(
        directory.mannerly("export --dir state").run().assert_exit_code(0).stdout,
        directory.read("pages.jsonl")
    );
    assert_eq!(site.request_count(), 0);
}

#[test]
fn csv_has_a_header_and_empty_cells_for_absent_values() {
    let (directory, site, run) = crawl_shop_site();
    directory.mannerly("export --dir state -o pages.csv").run().assert_exit_code(0);
    let mut reader = csv::Reader::from_path(directory.path("pages.csv")).unwrap();
    let lines: Vec<HashMap<String, String>> = reader.deserialize().map(Result::unwrap).collect();
    assert!(lines.iter().map(|line| &line["url"]).eq(run.rows.iter().map(|row| &row.url)));
    let get_cells = |path| {
        let line = lines.iter().find(|line| line["url"] == site.url(path)).unwrap();
        ["outcome", "status", "title"].map(|column| line[column].as_str())
    };
    assert_eq!(get_cells("/tea"), ["fetched", "200", "Tea, \"grün\""]);
    assert_eq!(get_cells("/private"), ["blocked", "", ""]);
}

#[test]
fn plain_text_lists_the_fetched_urls() {
    let (directory, site, _) = crawl_shop_site();
    let expected = format!("{}\n{}\n", site.url("/"), site.url("/tea"));
    directory.mannerly("export --dir state -o urls.txt").run().assert_exit_code(0);
    directory.mannerly("export --dir state -o urls.list --format txt").run().assert_exit_code(0);
    assert_eq!(directory.read("urls.txt"), expected);
    assert_eq!(directory.read("urls.list"), expected);
    assert_eq!(directory.mannerly("export --dir state --format txt").run().assert_exit_code(0).stdout, expected);
}

#[test]
fn export_replaces_its_file_atomically() {
    let (directory, ..) = crawl_shop_site();
    directory.write("pages.csv", "yesterday");
    let reader = fs::File::open(directory.path("pages.csv")).unwrap();
    directory.mannerly("export --dir state -o pages.csv").run().assert_exit_code(0);
    assert_eq!(std::io::read_to_string(reader).unwrap(), "yesterday");
    assert!(directory.read("pages.csv").contains("/tea"));
}

#[test]
fn results_stream_to_stdout_by_default_and_the_directory_is_named_after_the_seed() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/docs/", &["a"]);
    site.serve_page("/docs/a", &[]);
    let run = directory.mannerly("crawl --delay 0ms").arg(&site.url("/docs/")).run().assert_exit_code(0);
    let urls: Vec<_> = Row::parse_lines(&run.stdout).into_iter().map(|row| row.url).collect();
    assert_eq!(urls, [site.url("/docs/"), site.url("/docs/a")]);
    let (files, host) = (directory.list_files(), site.address().ip().to_string());
    assert!(
        files.iter().any(|file| file.starts_with(&host) && file.ends_with("-docs.crawl/crawl.sqlite")),
        "{files:?}"
    );
}

#[test]
fn crawl_can_be_exported_while_it_runs() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(500));
    let mut crawl = directory.crawl(&site).args("--delay 500ms").start();
    crawl.run_until(|| site.request_count() >= 3);
    crawl.run_until(|| {
        directory.mannerly("export --dir state -o now.jsonl").run().assert_exit_code(0).rows.len() == 501
    });
}

#[test]
fn exporting_a_directory_without_a_crawl_creates_nothing() {
    let directory = TestDirectory::empty();
    let run = directory.mannerly("export --dir elsewhere -o pages.csv").run().assert_stderr_contains("elsewhere");
    assert_ne!(run.code, 0);
    assert!(directory.list_files().is_empty());
}

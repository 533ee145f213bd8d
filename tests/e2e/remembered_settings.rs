//! A crawl applies its stored content settings when a run omits them.

use mannerly_tests::{Postgres, Response, Site, TestDirectory};
use serde_json::{Value, json};

const CONTENT_FLAGS: &str = "--markdown --metadata --warc --assets --purpose search --extract price=b";

fn serve_price(site: &Site, price: u32) {
    site.serve("/", Response::html(format!("<html lang=en><main>Tea costs <b>{price}</b></main>")));
}

#[test]
fn omitted_settings_apply_in_both_stores() {
    for postgres in [None, Some(Postgres::start())] {
        let (directory, site) = (TestDirectory::empty(), Site::http());
        let run_crawl = |flags: &str, price| {
            serve_price(&site, price);
            let crawl = directory.crawl(&site).args(flags);
            postgres.iter().fold(crawl, |crawl, postgres| crawl.with_store(postgres)).run().assert_exit_code(0)
        };
        assert!(!run_crawl(CONTENT_FLAGS, 19).stderr.contains("Remembered"));
        run_crawl("", 29).assert_stderr_contains("--warc --assets --markdown --metadata --purpose --extract");
        let row = directory.read_json_row("pages.jsonl", &site.url("/"));
        let expected = [&json!("Tea costs **29**\n"), &json!("29"), &json!("en")];
        assert_eq!([&row["markdown"], &row["fields"]["price"], &row["metadata"]["language"]], expected);
        assert_eq!(directory.list_files().iter().filter(|file| file.ends_with(".warc.gz")).count(), 2);
        let streamed: Value = serde_json::from_str(&run_crawl("-o -", 39).stdout).unwrap();
        assert_eq!(streamed["fields"]["price"], "39");
    }
}

#[test]
fn worker_that_omits_the_settings_joins_a_running_crawl() {
    let (directory, site, postgres) = (TestDirectory::empty(), Site::http().with_pages(20), Postgres::start());
    let build_worker = |flags: &str| directory.crawl(&site).with_store(&postgres).args("--delay 200ms").args(flags);
    let mut first = build_worker("--markdown -o first.jsonl").start();
    first.run_until(|| site.request_count() > 0);
    build_worker("").run().assert_exit_code(0).assert_stderr_contains("--markdown");
    first.wait().assert_exit_code(0);
    assert_eq!(directory.read_json_lines("first.jsonl").iter().filter(|row| row["markdown"].is_string()).count(), 21);
}

#[test]
fn negation_false_and_fresh_turn_a_setting_off_permanently() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    serve_price(&site, 19);
    directory.write("on.toml", "content.markdown = true");
    directory.write("off.toml", "extract = false\ncontent.markdown = false");
    let list_columns = |flags: &str| {
        directory.crawl(&site).args(flags).run().assert_exit_code(0);
        let row = directory.read_json_row("pages.jsonl", &site.url("/"));
        ["fields", "markdown"].into_iter().filter(|column| row.get(column).is_some()).collect::<Vec<_>>().join(" ")
    };
    for (flags, expected) in [
        ("--no-extract", "markdown"),
        ("--config on.toml --no-markdown", "fields"),
        ("--config off.toml", ""),
        ("--config off.toml --markdown", "markdown"),
        ("--fresh", ""),
    ] {
        assert_eq!(list_columns("--markdown --extract price=b"), "fields markdown");
        assert_eq!([list_columns(flags), list_columns("")], [expected; 2], "{flags}");
    }
    directory.crawl(&site).args("--markdown --no-markdown").run().assert_exit_code(2);
}

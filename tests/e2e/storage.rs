//! Failures of the disk, the store and stdout.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use mannerly_tests::Outcome::Fetched;
use mannerly_tests::{Response, Site, TestDirectory, build_page, generate_words};
use rusqlite::Connection;

const STORE_PATH: &str = "state/crawl.sqlite";

fn crawl_site(page_count: usize) -> (TestDirectory, Site) {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(page_count));
    directory.crawl(&site).run().assert_exit_code(0);
    site.clear_requests();
    (directory, site)
}

#[test]
fn full_disk_stops_the_crawl_and_committed_data_stays_intact() {
    const PAGE_COUNT: usize = 600;
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let path = |number: usize| format!("/{number}/{}", generate_words(number).replace(' ', "-").repeat(20));
    site.route_fallback(move |request| {
        let number: usize = request.path.split('/').nth(1).unwrap().parse().unwrap_or(0);
        let children = (2 * number + 1..=2 * number + 2).filter(|&child| child < PAGE_COUNT);
        // Leaves time for a commit before the disk is full.
        let delay = std::time::Duration::from_secs((number == 1).into());
        build_page(&generate_words(number), &children.map(path).collect::<Vec<_>>()).with_delay(delay)
    });
    directory
        .crawl(&site)
        .limit_file_size(600 << 10)
        .run()
        .assert_exit_code(1)
        .assert_stderr_contains("state")
        .assert_stderr_contains("disk");

    let store = Connection::open(directory.path(STORE_PATH)).unwrap();
    assert_eq!(store.pragma_query_value(None, "integrity_check", |row| row.get::<_, String>(0)).unwrap(), "ok");
    drop(store);
    let committed_count =
        directory.mannerly("export --dir state -o part.jsonl").run().assert_exit_code(0).count_rows(Fetched);
    assert!((1..PAGE_COUNT).contains(&committed_count), "{committed_count} pages were committed");

    site.clear_requests();
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).count_rows(Fetched), PAGE_COUNT);
    assert_eq!(site.requested_paths().len(), PAGE_COUNT - committed_count);
}

#[test]
fn export_to_a_full_disk_keeps_the_old_file() {
    let (directory, _site) = crawl_site(400);
    let before = directory.read("pages.jsonl");
    directory
        .mannerly("export --dir state -o pages.jsonl")
        .limit_file_size(64 << 10)
        .run()
        .assert_exit_code(1)
        .assert_stderr_contains("pages.jsonl");
    assert_eq!(directory.read("pages.jsonl"), before);
    assert!(directory.list_files().iter().all(|file| file == "pages.jsonl" || file.starts_with("state/")));
}

#[track_caller]
fn assert_read_only_error(flags: &str) {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    fs::create_dir(directory.path("locked")).unwrap();
    fs::set_permissions(directory.path("locked"), Permissions::from_mode(0o555)).unwrap();
    let run = directory
        .crawl(&site)
        .args(flags)
        .enforce_file_permissions()
        .run()
        .assert_stderr_contains("locked")
        .assert_stderr_contains("permission");
    assert!(matches!(run.code, 1 | 2), "{run}");
    assert_eq!(site.request_count(), 0);
}

#[test]
fn read_only_directory_is_reported_before_any_request() {
    assert_read_only_error("--dir locked");
    assert_read_only_error("--dir locked/state");
    assert_read_only_error("-o locked/pages.csv");
}

/// After `corrupt_store`, both commands must fail with `expected` on stderr, and leave the store unmodified.
#[track_caller]
fn assert_store_rejected(corrupt_store: impl Fn(&TestDirectory), expected: &str) {
    let (directory, site) = crawl_site(200);
    corrupt_store(&directory);
    let corrupted_bytes = fs::read(directory.path(STORE_PATH)).unwrap();
    directory.crawl(&site).run().assert_exit_code(1).assert_stderr_contains("state").assert_stderr_contains(expected);
    directory
        .mannerly("export --dir state")
        .run()
        .assert_exit_code(1)
        .assert_stderr_contains("state")
        .assert_stderr_contains(expected);
    assert_eq!(site.request_count(), 0);
    assert!(fs::read(directory.path(STORE_PATH)).unwrap() == corrupted_bytes, "the store was written to");
    assert_eq!(directory.crawl(&site).arg("--fresh").run().assert_exit_code(0).count_rows(Fetched), 201);
}

#[test]
fn corrupt_store_is_rejected_until_fresh() {
    assert_store_rejected(|directory| directory.write(STORE_PATH, "not a database\n".repeat(500)), "damaged");
    assert_store_rejected(
        |directory| directory.write(STORE_PATH, &fs::read(directory.path(STORE_PATH)).unwrap()[..10_000]),
        "damaged",
    );
}

#[test]
fn store_from_a_newer_version_is_rejected_until_fresh() {
    let upgrade = |directory: &TestDirectory| {
        Connection::open(directory.path(STORE_PATH)).unwrap().pragma_update(None, "user_version", 999).unwrap();
    };
    assert_store_rejected(upgrade, "newer");
}

fn create_closed_pipe() -> io::PipeWriter {
    io::pipe().unwrap().1
}

#[test]
fn closed_stdout_stops_the_crawl_which_can_be_resumed() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(300));
    let streaming = directory.mannerly("crawl --dir state --delay 100ms").arg(&site.url("/"));
    streaming.stdout(create_closed_pipe()).run().assert_exit_code(1).assert_stderr_contains("standard output");
    assert!(site.requested_paths().len() < 301);
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).count_rows(Fetched), 301);
    // An export accepts a closed pipe, but no other write error.
    directory
        .mannerly("export --dir state")
        .stdout(fs::File::options().write(true).open("/dev/full").unwrap())
        .run()
        .assert_exit_code(1)
        .assert_stderr_contains("standard output");
}

#[test]
fn directory_name_can_look_like_a_uri() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    directory.crawl(&site).args("--dir file:state").run().assert_exit_code(0);
    assert_eq!(
        directory.mannerly("export --dir file:state -o again.jsonl").run().assert_exit_code(0).count_rows(Fetched),
        2
    );
}

#[test]
fn output_never_overwrites_an_input_or_a_store() {
    let (directory, site) = crawl_site(1);
    directory.write("seeds.csv", site.url("/"));
    directory
        .crawl_with("--seeds seeds.csv -o ./seeds.csv")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("an input");
    directory
        .mannerly("export --format csv -o state/crawl.sqlite")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("store");
    directory.mannerly("report -o state/crawl.sqlite").run().assert_exit_code(2).assert_stderr_contains("store");
}

#[test]
fn secret_is_rejected_where_it_would_be_stored() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let in_query = directory
        .crawl_with(&site.url("/?key=${KEY}"))
        .env("KEY", "sesame")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("--header");
    let in_dir = directory
        .crawl(&site)
        .args("--dir postgres://ann:sesame@db/crawls")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("--store");
    assert!(!(in_query.stderr + &in_dir.stderr).contains("sesame") && directory.list_files().is_empty());
}

#[test]
fn fresh_preserves_retry_after() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/", Response::status(429).header("Retry-After", "3600"));
    directory.crawl(&site).run().assert_exit_code(1);
    site.clear_requests();
    directory.crawl(&site).args("--fresh").run().assert_exit_code(1).assert_stderr_contains("Retry-After");
    assert_eq!(site.request_count(), 0);
}

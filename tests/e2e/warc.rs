//! `--warc` and `--assets`. `tests/interop/archive.py` also validates the files with Webrecorder's tools.

use std::fs;
use std::io::{Read, Write};
use std::time::Duration;

use flate2::bufread::GzDecoder;
use mannerly_tests::Outcome::{Blocked, Failed, Fetched, Skipped};
use mannerly_tests::{Response, Signal, Site, TestDirectory, build_page, generate_words};
use serde_json::Value;

/// One gzip member.
struct WarcRecord {
    file: String,
    offset: usize,
    head: String,
    block: Vec<u8>,
}

impl WarcRecord {
    fn get_field(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    /// The HTTP head and the payload.
    fn split_message(&self) -> (String, Vec<u8>) {
        split_head(&self.block)
    }
}

fn split_head(bytes: &[u8]) -> (String, Vec<u8>) {
    let end = bytes.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    (String::from_utf8(bytes[..end].to_vec()).unwrap(), bytes[end + 4..].to_vec())
}

/// Reads all WARC records. Fails on a truncated or unfinished file.
fn read_records(directory: &TestDirectory) -> Vec<WarcRecord> {
    let mut records = Vec::new();
    for file in directory.list_files().iter().filter(|file| file.contains("/warc/") && !file.ends_with(".cdxj")) {
        assert!(file.ends_with(".warc.gz"), "{file}");
        let bytes = fs::read(directory.path(file)).unwrap();
        let mut remaining = &bytes[..];
        while !remaining.is_empty() {
            let (offset, mut member) = (bytes.len() - remaining.len(), Vec::new());
            GzDecoder::new(&mut remaining).read_to_end(&mut member).unwrap();
            let (head, block) = split_head(&member);
            let record =
                WarcRecord { file: file.clone(), offset, head, block: block.strip_suffix(b"\r\n\r\n").unwrap().into() };
            assert_eq!(record.get_field("Content-Length"), record.block.len().to_string());
            assert_eq!(record.get_field("WARC-Type") == "warcinfo", offset == 0);
            records.push(record);
        }
    }
    records
}

#[track_caller]
fn find_record<'a>(records: &'a [WarcRecord], kind: &str, url: &str) -> &'a WarcRecord {
    let is_match =
        |record: &&WarcRecord| record.get_field("WARC-Type") == kind && record.get_field("WARC-Target-URI") == url;
    records.iter().find(is_match).unwrap_or_else(|| panic!("no {kind} record for {url}"))
}

#[test]
fn every_response_is_archived_with_its_request_and_indexed() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/old", "/gone", "/file.pdf", "/busy"]);
    site.serve("/old", Response::redirect("/"));
    site.serve("/gone", Response::raw(|socket| socket.write_all(b"HTTP/1.1 410 Gone\r\n\r\nsorry")));
    site.serve("/busy", Response::status(500));
    site.serve("/file.pdf", Response::ok("application/pdf", vec![7; 100_000]));
    directory.crawl(&site).arg("--warc").run().assert_exit_code(0);

    let records = read_records(&directory);
    assert_eq!(records.len(), 1 + 2 * site.request_count());
    for (path, status, payload) in
        [("/robots.txt", 404, 0), ("/old", 302, 0), ("/gone", 410, 5), ("/file.pdf", 200, 100_000)]
    {
        let (request, response) =
            (find_record(&records, "request", &site.url(path)), find_record(&records, "response", &site.url(path)));
        assert!(request.split_message().0.starts_with(&format!("GET {path} HTTP/1.1\r\nhost: {}\r\n", site.address())));
        assert_eq!(request.get_field("WARC-Concurrent-To"), response.get_field("WARC-Record-ID"));
        assert!(response.split_message().0.starts_with(&format!("HTTP/1.1 {status} ")));
        assert_eq!(response.split_message().1.len(), payload);
    }
    let index = directory.read(&records[0].file.replace(".warc.gz", ".cdxj"));
    assert!(index.lines().is_sorted() && index.lines().count() == site.request_count(), "{index}");
    for line in index.lines() {
        let entry: Value = serde_json::from_str(line.splitn(3, ' ').nth(2).unwrap()).unwrap();
        let record =
            records.iter().find(|record| entry["offset"].as_str() == Some(&record.offset.to_string())).unwrap();
        assert_eq!(
            [&entry["url"], &entry["digest"]],
            ["WARC-Target-URI", "WARC-Payload-Digest"].map(|name| record.get_field(name))
        );
    }
}

#[test]
fn headers_describe_the_payload_as_it_is_stored() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(b"<a href=/long>").unwrap();
    let compressed = gzip.finish().unwrap();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n";
    let raw_response = [
        format!("{head}Connection: close\r\n\r\n{:x}\r\n", compressed.len()).as_bytes(),
        &compressed,
        b"\r\n0\r\n\r\n",
    ]
    .concat();
    site.serve("/", Response::raw(move |socket| socket.write_all(&raw_response)));
    site.serve("/long", Response::text("a".repeat(5000)));
    directory.crawl(&site).args("--warc --max-body 1000").run().assert_exit_code(0);

    let records = read_records(&directory);
    let (head, payload) = find_record(&records, "response", &site.url("/")).split_message();
    assert_eq!(payload, compressed);
    assert!(head.contains("content-encoding: gzip") && !head.contains("chunked"), "{head}");
    assert!(head.contains(&format!("content-length: {}\r", compressed.len())), "{head}");
    let long = find_record(&records, "response", &site.url("/long"));
    assert_eq!((long.get_field("WARC-Truncated"), long.split_message().1.len()), ("length", 1000));
    assert!(long.split_message().0.contains("content-length: 1000\r") && !long.split_message().0.contains("5000"));
}

#[test]
fn revisit_record_is_written_for_a_304_and_no_record_contains_a_secret() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.route("/", |request| match request.header("If-None-Match") {
        Some(_) => Response::status(304),
        None => build_page("Home", &["/p0"]).header("ETag", "\"1\"").header("Set-Cookie", "id=sesame"),
    });
    let seed = site.url("/").replace("://", "://ann:sesame@");
    for _ in 0..2 {
        directory.crawl_with(&seed).args("--warc --header").arg("X-Key: sesame").run().assert_exit_code(0);
    }
    assert_eq!(site.requests_for("/p0")[0].header("Cookie"), Some("id=sesame"));
    let records = read_records(&directory);
    assert!(
        find_record(&records, "revisit", &site.url("/")).get_field("WARC-Profile").ends_with("server-not-modified")
    );
    for record in &records {
        let text = format!("{}{}", record.head, String::from_utf8_lossy(&record.block)).to_lowercase();
        assert!(!["sesame", "cookie", "authorization"].iter().any(|secret| text.contains(secret)), "{text}");
    }
}

#[test]
fn every_file_is_valid_and_every_page_archived_after_kills() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(150));
    for request_count in [10, 40, 70] {
        let mut crawl = directory.crawl(&site).args("--warc --delay 20ms").start();
        crawl.run_until(|| site.request_count() >= request_count);
        crawl.signal(Signal::KILL);
        crawl.wait();
    }
    let run = directory.crawl(&site).arg("--warc").run().assert_exit_code(0);
    let records = read_records(&directory);
    assert_eq!(run.count_rows(Fetched), 151);
    run.rows.iter().for_each(|row| assert!(!find_record(&records, "response", &row.url).split_message().1.is_empty()));
}

#[test]
fn full_disk_stops_the_crawl_and_the_next_run_repairs_the_file() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(8));
    let text: String = (0..8000).map(generate_words).collect();
    (0..8).for_each(|number| site.serve(&format!("/p{number}"), Response::text(text.clone())));
    directory
        .crawl(&site)
        .arg("--warc")
        .limit_file_size(700 << 10)
        .run()
        .assert_exit_code(1)
        .assert_stderr_contains("cannot write the archive");
    let run = directory.crawl(&site).arg("--warc").run().assert_exit_code(0);
    let records = read_records(&directory);
    assert_eq!(run.count_rows(Fetched), 9);
    run.rows.iter().for_each(|row| assert!(!find_record(&records, "response", &row.url).split_message().1.is_empty()));
}

#[test]
fn external_link_that_is_also_an_asset_is_archived_whichever_is_seen_first() {
    for (page_ms, image_ms) in [(0, 400), (400, 0)] {
        let (directory, site, cdn) = (TestDirectory::empty(), Site::http(), Site::http());
        site.serve_page("/", &[&cdn.url("/a.png"), "/shows"]);
        let html = format!("<img src={}>", cdn.url("/a.png"));
        site.serve("/shows", Response::html(html).with_delay(Duration::from_millis(page_ms + 100)));
        cdn.serve("/a.png", Response::ok("image/png", "image").with_delay(Duration::from_millis(image_ms)));
        directory.crawl(&site).args("--warc --assets --check-external").run().assert_exit_code(0);
        assert_eq!(find_record(&read_records(&directory), "response", &cdn.url("/a.png")).split_message().1, b"image");
    }
}

#[test]
fn assets_are_fetched_from_any_host_that_allows_them_and_their_links_are_not_followed() {
    let (directory, site, cdn) = (TestDirectory::empty(), Site::http(), Site::http());
    let html = format!(
        "<link rel=stylesheet href={}><img srcset='a.png 1x, b.png 2x'><script src={}></script><img src={}><a href=next>",
        cdn.url("/css/main.css"),
        cdn.url("/private.js"),
        cdn.url("/page")
    );
    site.serve("/", Response::html(html));
    site.serve("/a.png", Response::ok("image/png", "a"));
    cdn.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private"));
    cdn.serve("/css/main.css", Response::ok("text/css", "@import 'more.css';"));
    cdn.serve(
        "/css/more.css",
        Response::ok("text/css", format!("/*{:2000}*/ @font-face {{ src: url(../f.woff) }}", "")),
    );
    cdn.serve("/f.woff", Response::ok("font/woff", "font"));
    cdn.serve_page("/page", &["/further", &site.url("/further")]);

    directory.crawl(&site).args("--max-depth 0").run().assert_exit_code(0);
    assert_eq!((site.requested_paths().len(), cdn.request_count()), (1, 0));
    for flags in ["--assets", "--assets --warc"] {
        cdn.clear_requests();
        let run = directory.crawl(&site).args("--max-depth 0").args(flags).run().assert_exit_code(0);
        assert_eq!(cdn.requested_paths(), ["/css/main.css", "/css/more.css", "/f.woff", "/page"]);
        run.assert_fetched(&site.url("/a.png"));
        run.assert_row(&site.url("/b.png"), Failed, "404");
        run.assert_row(&site.url("/next"), Skipped, "--max-depth");
        run.assert_row(&cdn.url("/private.js"), Blocked, "robots.txt");
        assert!(run.rows.iter().all(|row| !row.url.ends_with("/further")));
    }
    assert_eq!(find_record(&read_records(&directory), "response", &cdn.url("/f.woff")).split_message().1, b"font");
}

//! Filters on content and URLs, and exports to a pipe.

use std::io::{self, Read};

use mannerly_tests::{Response, Site, TestDirectory, wait_until};

#[test]
fn filters_select_by_noindex_duplicates_and_url_patterns() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/a", "/b", "/c"]);
    site.serve("/a", Response::html("<meta name=robots content=noindex>Tea"));
    site.route_fallback(|_| Response::html("Tea"));
    directory.crawl(&site).run().assert_exit_code(0);
    let export = |flags: &str| directory.mannerly("export").args(flags).run().assert_exit_code(0).stdout;
    for (flags, expected) in [
        ("--noindex", "/a"),
        ("--noindex=false", "/ /b /c"),
        ("--duplicate", "/b /c"),
        ("--duplicate false", "/ /a"),
        ("--include /[ab]$ --include /c --exclude /b", "/a /c"),
    ] {
        let paths = export(&format!("--format txt {flags}")).replace(&site.url(""), "").replace('\n', " ");
        assert_eq!(paths.trim_end(), expected, "{flags}");
    }
    let sitemap = export("--format xml");
    assert_eq!(["/a<", "/b<", "/c<"].map(|path| sitemap.contains(path)), [false, true, false]);
}

#[test]
fn stalled_reader_holds_no_snapshot_and_a_closed_pipe_is_no_error() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/", Response::html((0..5000).map(|index| format!("<a href=/{index}></a>")).collect::<String>()));
    directory.crawl(&site).args("--max-depth 0").run().assert_exit_code(0);

    let (mut reader, writer) = io::pipe().unwrap();
    let mut export = directory.mannerly("export").stdout(writer).start();
    let mut output = vec![0];
    reader.read_exact(&mut output).unwrap();
    // SQLite removes the log when its last connection closes.
    wait_until(|| !directory.path("state/crawl.sqlite-wal").exists());
    assert!(export.is_running());
    let expected = directory.read("pages.jsonl");
    reader.take(expected.len() as u64 - 1).read_to_end(&mut output).unwrap();
    assert!(output == expected.as_bytes(), "the spooled export differs");
    export.wait().assert_exit_code(0);

    for command in
        ["export", "export --format csv", "export --format parquet", "export --links", "report -o -", "status --hosts"]
    {
        let closed_pipe = io::pipe().unwrap().1;
        assert_eq!(directory.mannerly(command).stdout(closed_pipe).run().assert_exit_code(0).stderr, "");
    }
}

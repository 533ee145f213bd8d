//! Seed lists, settings and robots.txt, however an editor or a spreadsheet saved them.

use mannerly_tests::{Outcome, Response, Site, TestDirectory};

/// Returns `text` with the encodings, line endings and blank lines that editors produce.
fn encode_variants(text: &str) -> [Vec<u8>; 5] {
    let crlf_with_bom = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        format!("\n\n{}", text.replace('\n', " \n\n").trim_end()).into(),
        crlf_with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        crlf_with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        crlf_with_bom.into(),
    ]
}

/// `list`, with `SITE` standing for a site's origin, must give exactly the seeds `/p0` and `/p1`.
#[track_caller]
fn assert_seed_list_parses(name: &str, list: &str) {
    let site = Site::http().with_pages(2);
    for content in encode_variants(&list.replace("SITE", &site.url(""))) {
        let directory = TestDirectory::empty();
        directory.write(name, content);
        let run = directory.crawl_with("--max-depth 0 --seeds").arg(name).run().assert_exit_code(0);
        let seeds: Vec<_> = run.rows.iter().filter(|row| row.depth == Some(0)).map(|row| row.url.clone()).collect();
        assert_eq!(seeds, [site.url("/p0"), site.url("/p1")]);
    }
}

#[test]
fn plain_seed_list_is_parsed() {
    assert_seed_list_parses("seeds.txt", "# shops\nSITE/p0\n  SITE/p1\nSITE/p0\n");
    assert_seed_list_parses("seeds.txt", "URL\nSITE/p0\nSITE/p1\n");
}

#[test]
fn title_above_a_plain_list_is_reported_as_the_cause() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    directory.write("seeds.txt", format!("Shops to crawl\n{}\n", site.url("/")));
    directory
        .crawl_with("--seeds seeds.txt")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("line 1")
        .assert_stderr_contains("title");
}

#[test]
fn spreadsheet_with_a_url_column_is_parsed() {
    assert_seed_list_parses("shops.csv", "name,url\n\"Tea, loose\",SITE/p0\nCups,SITE/p1\n");
    assert_seed_list_parses("shops.csv", "Name;URL;Price\nTee;SITE/p0;1,50\n;;\nTassen;SITE/p1;2,00\n");
    assert_seed_list_parses("shops.CSV", "Shops to crawl,,\n,,\nName,Url,Notes\nTea,SITE/p0,\nCups,SITE/p1,new\n");
    assert_seed_list_parses("shops.txt", "Name\tURL\nTea\tSITE/p0\nCups\tSITE/p1\n");
}

#[test]
fn spreadsheet_without_urls_is_rejected() {
    let directory = TestDirectory::empty();
    directory.write("shops.csv", "shop name,price in euros\ngreen tea,4 to 5\n");
    directory
        .crawl_with("--seeds shops.csv")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("shops.csv")
        .assert_stderr_contains("url");
}

#[test]
fn each_export_works_as_a_seed_list() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(2));
    directory.crawl(&site).run().assert_exit_code(0);
    for name in ["list.csv", "list.jsonl", "list.txt"] {
        directory.mannerly("export --dir state -o").arg(name).run().assert_exit_code(0);
        let run =
            directory.crawl_with(&format!("--seeds {name} --dir from-{name} --max-depth 0")).run().assert_exit_code(0);
        assert_eq!(run.count_rows(Outcome::Fetched), 3, "{run}");
    }
}

#[test]
fn seeds_can_be_read_from_stdin() {
    let site = Site::http().with_pages(0);
    TestDirectory::empty()
        .crawl_with("--seeds -")
        .stdin(&site.url("/\n"))
        .run()
        .assert_exit_code(0)
        .assert_fetched(&site.url("/"));
}

#[test]
fn settings_file_is_parsed_in_every_encoding() {
    let site = Site::http().with_pages(2);
    for content in encode_variants(&format!("# Größen\nseeds = [{:?}]\n[scope]\nexclude = ['p1']\n", site.url("/"))) {
        let directory = TestDirectory::empty();
        directory.write("mannerly.toml", content);
        site.clear_requests();
        directory.crawl_with("").run().assert_exit_code(0);
        assert_eq!(site.requested_paths(), ["/", "/p0"]);
    }
}

#[test]
fn upper_case_key_error_suggests_the_correct_spelling() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    directory.write("mannerly.toml", "[limits]\nMAX_PAGES = 1\n");
    directory
        .crawl(&site)
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("line 2")
        .assert_stderr_contains("`max_pages`");
}

#[test]
fn robots_txt_is_parsed_in_every_encoding() {
    let site = Site::http().with_pages(2);
    for content in encode_variants("USER-AGENT: Mannerly\ndisallow: /p1\n") {
        site.serve("/robots.txt", Response::text(content));
        TestDirectory::empty().crawl(&site).run().assert_exit_code(0).assert_row(
            &site.url("/p1"),
            Outcome::Blocked,
            "robots.txt line",
        );
    }
    assert!(site.requests_for("/p1").is_empty());
}

#[test]
fn file_over_its_size_limit_is_refused() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    for (flag, mebibytes) in [("--config", 8u64), ("--opt-out", 64), ("--seeds", 1024)] {
        std::fs::File::create(directory.path("large")).unwrap().set_len((mebibytes << 20) + 1).unwrap();
        let run = directory.crawl(&site).arg(flag).arg("large").run().assert_exit_code(2);
        run.assert_stderr_contains(&format!("large is larger than {mebibytes} MiB"));
    }
    directory.crawl(&site).args("--config /dev/zero").run().assert_exit_code(2).assert_stderr_contains("8 MiB");
    assert_eq!(site.request_count(), 0);
}

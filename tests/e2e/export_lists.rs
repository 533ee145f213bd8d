//! Filters, duplicates, links, broken links, sitemaps and Parquet.
//! `tests/interop/columns.py` verifies the types with DuckDB.

use mannerly_tests::Outcome::{Blocked, Failed, Skipped};
use mannerly_tests::{Response, Row, Site, TestDirectory, build_page};

/// Asserts that `export` prints `expected`, in which `@` stands for the site's origin.
#[track_caller]
fn assert_export_lines(directory: &TestDirectory, site: &Site, args: &str, expected: &[&str]) {
    let output = directory.mannerly("export").args(args).run().assert_exit_code(0).stdout.replace(&site.url(""), "@");
    assert_eq!(output.lines().collect::<Vec<_>>(), expected, "{args}");
}

#[test]
fn filters_select_rows() {
    let (directory, site, other) = (TestDirectory::empty(), Site::http().with_pages(3), Site::http());
    site.serve_page("/", &["/p0", "/p1", "/p2", &other.url("/")]);
    directory.crawl(&site).run().assert_exit_code(0);
    site.serve_page("/p0", &[]);
    site.serve("/p1", Response::status(404));
    directory.crawl(&site).run().assert_exit_code(0);
    let assert_filtered_urls = |args: &str, expected: &[String]| {
        let rows = Row::parse_lines(&directory.mannerly("export").args(args).run().assert_exit_code(0).stdout);
        let (mut urls, mut expected): (Vec<_>, _) = (rows.into_iter().map(|row| row.url).collect(), expected.to_vec());
        [&mut urls, &mut expected].into_iter().for_each(|list| list.sort());
        assert_eq!(urls, expected, "{args}");
    };
    assert_filtered_urls("--changed", &[site.url("/p0"), site.url("/p1")]);
    assert_filtered_urls("--changed --outcome fetched", &[site.url("/p0")]);
    assert_filtered_urls("--outcome failed,skipped", &[site.url("/p1"), other.url("/")]);
    assert_filtered_urls(&format!("--host {}", other.address().ip()), &[other.url("/")]);
    assert_filtered_urls(&format!("--host {}:1", other.address().ip()), &[]);
    directory.mannerly("export --outcome lost").run().assert_exit_code(2).assert_stderr_contains("fetched");
}

#[test]
fn duplicate_pages_reference_the_first_page_with_the_same_text() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/b/", "/a", "/c", "/empty", "/void"]);
    ["/a", "/b/"].iter().for_each(|path| site.serve(path, build_page("Same", &["?"])));
    site.serve_page("/c", &[]);
    ["/empty", "/void"].iter().for_each(|path| site.serve(path, Response::html("")));
    directory.crawl(&site).run().assert_exit_code(0);
    let rows = directory.read_json_lines("pages.jsonl");
    let pairs: Vec<_> =
        rows.iter().filter_map(|row| Some((row["url"].as_str()?, row["duplicate_of"].as_str()?))).collect();
    assert_eq!(pairs, [(&*site.url("/b/"), &*site.url("/a"))]);
}

#[test]
fn links_and_broken_links_are_listed() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/", Response::html("<a href=/a></a><a href=/lost></a><a href=/ad rel=nofollow></a><img src=/x.png>"));
    site.serve_page("/a", &["/lost", "/old"]);
    site.serve("/old", Response::redirect("/lost"));
    directory.crawl(&site).arg(&site.url("/seed")).arg("--assets").run().assert_exit_code(0);
    let links =
        ["from,to,nofollow", "@/,@/a,false", "@/,@/lost,false", "@/,@/ad,true", "@/a,@/lost,false", "@/a,@/old,false"];
    assert_export_lines(&directory, &site, "--links --format csv", &links);
    assert_export_lines(&directory, &site, "--links --format csv --host other.example", &links[..1]);
    let broken = [
        "url,status,reason,from,via",
        "@/lost,404,HTTP 404 Not Found,@/,",
        "@/lost,404,HTTP 404 Not Found,@/a,",
        "@/lost,404,HTTP 404 Not Found,@/a,@/old",
        "@/seed,404,HTTP 404 Not Found,,",
        "@/x.png,404,HTTP 404 Not Found,@/,",
    ];
    assert_export_lines(&directory, &site, "--broken --format csv", &broken);
    directory.mannerly("export --links -o links.xml").run().assert_exit_code(2).assert_stderr_contains("csv or jsonl");
    assert!(!directory.path("links.xml").exists());
}

#[test]
fn external_links_are_checked_politely_and_not_followed() {
    let (directory, site, other) = (TestDirectory::empty(), Site::http(), Site::http());
    let links = ["/fine", "/moved", "/private"].map(|path| other.url(path));
    site.serve("/", build_page("Home", &links));
    other.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private"));
    other.serve_page("/fine", &["/further", &site.url("/further")]);
    other.serve("/moved", Response::redirect("/lost"));
    directory.crawl(&site).run().assert_exit_code(0).assert_row(&links[0], Skipped, "out of scope");

    let run = directory.crawl(&site).args("--check-external --max-depth 0 --delay 100ms").run().assert_exit_code(0);
    assert_eq!(other.requested_paths(), ["/fine", "/lost", "/moved"]);
    assert!(other.requests().windows(2).all(|pair| (pair[1].started - pair[0].started).as_millis() >= 100));
    run.assert_fetched(&links[0]);
    run.assert_row(&other.url("/lost"), Failed, "404");
    run.assert_row(&links[2], Blocked, "robots.txt");
    assert_eq!(run.rows.len(), 5);
    let row = format!(
        r#"{{"url":"{}","status":404,"reason":"HTTP 404 Not Found","from":"@/","via":"{}"}}"#,
        other.url("/lost"),
        links[1]
    );
    assert_export_lines(&directory, &site, "--broken", &[&row]);
}

#[test]
fn link_to_an_unreachable_server_is_broken() {
    let (directory, site, other) = (TestDirectory::empty(), Site::http(), Site::http());
    site.serve_page("/", &[&other.url("/page")]);
    other.serve("/robots.txt", Response::close_connection());
    directory.crawl(&site).arg("--check-external").run().assert_exit_code(3);
    directory.write("broken", directory.mannerly("export --broken").run().assert_exit_code(0).stdout);
    let row = directory.read_json_row("broken", &other.url("/page"));
    assert!(row["from"] == site.url("/") && row["reason"].as_str().unwrap().contains("unreachable"), "{row}");
}

#[test]
fn sitemap_lists_only_indexable_pages() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/a%20?b[]=1%&c={}", "/hidden", "/copy", "/lost", "/image"]);
    site.serve("/a%20?b[]=1%&c={}", Response::html("a").header("Last-Modified", "Tue, 03 Mar 2020 10:00:00 GMT"));
    site.serve("/hidden", Response::html("<meta name=robots content=noindex>"));
    site.serve("/copy", Response::html("<link rel=canonical href=/>"));
    site.serve("/image", Response::ok("image/png", "image"));
    directory.crawl(&site).args("-o sitemap.xml").run().assert_exit_code(0);
    let expected = [
        r#"<?xml version="1.0" encoding="UTF-8"?>"#,
        r#"<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">"#,
        "<url><loc>@/</loc></url>",
        "<url><loc>@/a%20?b%5B%5D=1%25&amp;c=%7B%7D</loc><lastmod>2020-03-03T10:00:00Z</lastmod></url>",
        "</urlset>",
    ];
    assert_export_lines(&directory, &site, "--format xml", &expected);
    let streamed =
        directory.mannerly("crawl --delay 0ms --dir state --format xml").arg(&site.url("/")).run().assert_exit_code(0);
    assert_eq!(streamed.stdout, directory.read("sitemap.xml"));
}

#[test]
fn parquet_has_typed_values_nulls_and_lists() {
    use parquet::file::reader::SerializedFileReader;

    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/", Response::html("<a href=/a>one</a><a href=/lost>two</a>"));
    site.serve("/a", Response::html("<title>A</title>"));
    directory.crawl(&site).args("--extract links[]=a -o pages.parquet").run().assert_exit_code(0);
    let file = SerializedFileReader::new(std::fs::File::open(directory.path("pages.parquet")).unwrap()).unwrap();
    let format_cells = |row: parquet::record::Row| {
        let selected =
            row.get_column_iter().filter(|(name, _)| ["status", "title", "noindex", "links"].contains(&name.as_str()));
        selected.map(|(_, value)| value.to_string()).collect::<Vec<_>>().join(" ")
    };
    let rows: Vec<_> = file.into_iter().map(Result::unwrap).map(format_cells).collect();
    assert_eq!(rows, [r#"200 null false ["one", "two"]"#, r#"200 "A" false []"#, "404 null null null"]);
}

#[test]
fn redirect_target_of_missing_assets_is_in_the_sitemap() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/", Response::html("<p>Home<img src=/gone.png>"));
    site.route_fallback(|_| Response::redirect("/"));
    directory.crawl(&site).args("--sitemaps --assets -o sitemap.xml").run().assert_exit_code(0);
    assert!(directory.read("sitemap.xml").contains(&format!("<loc>{}</loc>", site.url("/"))));
}

#[test]
fn broken_links_include_redirect_loops_but_not_removed_links_or_the_default_sitemap() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/typo"]);
    directory.crawl(&site).args("--sitemaps").run().assert_exit_code(0);
    site.serve_page("/", &["/loop"]);
    site.serve("/loop", Response::redirect("/back"));
    site.serve("/back", Response::redirect("/loop"));
    directory.crawl(&site).args("--sitemaps").run().assert_exit_code(0);
    let expected = ["url,status,reason,from,via", "@/loop,,\"it redirects in a loop, or more than 10 times\",@/,"];
    assert_export_lines(&directory, &site, "--broken --format csv", &expected);
}

//! What a refresh keeps, replaces and requests first.

use mannerly_tests::{Outcome, Response, Site, TestDirectory, build_page};

/// Serves `html` at `/` with `directives`, and responds with 304 to a conditional request.
fn serve_with_directives(site: &Site, html: &'static str, directives: &'static str) {
    site.route("/", move |request| {
        let response = request.header("If-None-Match").map_or(Response::html(html), |_| Response::status(304));
        let response = response.header("ETag", "\"1\"");
        if directives.is_empty() { response } else { response.header("X-Robots-Tag", directives) }
    });
}

/// Each step is the header of one pass, then the expected `noindex`, `nofollow` of each link, and request count.
#[track_caller]
fn assert_directives(html: &'static str, steps: &[(&'static str, bool, [bool; 2], usize)]) {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    for &(directives, noindex, nofollow, request_count) in steps {
        serve_with_directives(&site, html, directives);
        site.clear_requests();
        directory.crawl(&site).run().assert_exit_code(0);
        directory.write("links.jsonl", directory.mannerly("export --links").run().assert_exit_code(0).stdout);
        let links: Vec<_> =
            directory.read_json_lines("links.jsonl").iter().map(|link| link["nofollow"] == true).collect();
        assert_eq!(directory.read_json_row("pages.jsonl", &site.url("/"))["noindex"], noindex, "{directives}");
        assert_eq!((links, site.requests_for("/").len()), (nofollow.into(), request_count), "{directives}");
    }
}

#[test]
fn directives_of_a_304_replace_the_stored_ones_in_both_directions() {
    let steps = [
        ("", false, [false, true], 1),
        ("noindex, nofollow", true, [true, true], 1),
        ("", true, [true, true], 1),
        ("otherbot: none", false, [false, true], 2),
        ("all", false, [false, true], 1),
    ];
    assert_directives("<a href=/a></a><a href=/b rel=nofollow></a>", &steps);
}

#[test]
fn directives_of_meta_tags_survive_a_304() {
    let steps = [("noindex", true, [true, true], 1), ("all", true, [true, true], 1)];
    assert_directives("<meta name=robots content=none><a href=/a></a><a href=/b></a>", &steps);
}

#[test]
fn server_error_keeps_a_page_in_the_sitemap_and_the_markdown_directory() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve_page("/", &["/page", "/file", "/image", "/private", "/gone"]);
    ["/page", "/private", "/gone"].iter().for_each(|path| site.serve_page(path, &[]));
    site.serve("/file", Response::ok("application/pdf", "%PDF"));
    site.serve("/image", Response::ok("image/png", "image"));
    directory.crawl(&site).arg("--markdown").run().assert_exit_code(0);
    for (path, status) in [("/page", 503), ("/file", 501), ("/image", 501), ("/private", 401), ("/gone", 404)] {
        site.serve(path, Response::status(status).header("Content-Type", "text/html"));
    }
    directory.crawl(&site).run().assert_row(&site.url("/page"), Outcome::Failed, "503");
    let sitemap = directory.mannerly("export --format xml").run().assert_exit_code(0).stdout;
    let locations: Vec<_> = sitemap.split("<loc>").filter_map(|entry| Some(entry.split_once("</loc>")?.0)).collect();
    assert_eq!(locations, ["/", "/file", "/page"].map(|path| site.url(path)));
    directory.mannerly("export --markdown-dir out").run().assert_exit_code(0);
    assert_eq!(directory.list_files().iter().filter(|file| file.ends_with(".md")).count(), 2);
}

#[test]
fn refreshes_under_a_constant_page_limit_reach_every_page() {
    for (site_count, page_count) in [(1, 8), (9, 0)] {
        let directory = TestDirectory::empty();
        let sites: Vec<_> = (0..site_count).map(|_| Site::http().with_pages(page_count)).collect();
        let seeds = sites.iter().map(|site| site.url("/")).collect::<Vec<_>>().join(" ");
        directory.crawl_with(&seeds).run().assert_exit_code(0);
        sites.iter().for_each(Site::clear_requests);
        for _ in 0..3 {
            directory.crawl_with(&seeds).args("--max-pages 3").run().assert_exit_code(0);
        }
        for site in &sites {
            let mut paths = site.requested_paths();
            paths.dedup();
            assert_eq!(paths.len(), page_count + 1, "{site_count} sites: {paths:?}");
        }
    }
}

#[test]
fn summary_omits_the_pages_that_a_new_exclusion_kept_from_being_refreshed() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(4));
    directory.crawl(&site).run().assert_stderr_contains("5 fetched");
    let run = directory.crawl(&site).args("--exclude /p[012]").run();
    run.assert_stderr_contains(": 2 fetched").assert_stderr_contains("3 kept from earlier passes");
}

#[test]
fn link_header_gives_the_canonical_url_and_a_304_replaces_it() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.route("/", |request| match request.header("If-None-Match") {
        Some(_) => Response::status(304).header("Link", "</second>; rel=canonical"),
        None => build_page("Home", &["/a"]).header("ETag", "\"1\"").header("Link", "</first>; rel=\"canonical\""),
    });
    for expected in ["/first", "/second"] {
        directory.crawl(&site).run().assert_exit_code(0);
        assert_eq!(directory.read_json_row("pages.jsonl", &site.url("/"))["canonical"], site.url(expected));
    }
}

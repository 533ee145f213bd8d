//! Sitemaps and feeds.

use mannerly_tests::{Outcome, Response, Site, TestDirectory};

const RSS: &str = "<?xml version='1.0'?><rss version='2.0'><channel><title>News</title>\
                   <item><title>One</title><link>SITE/p0</link><description>SITE/not-a-link</description></item>\
                   <item><link><![CDATA[SITE/p1]]></link></item></channel></rss>";
const ATOM: &str = "<feed xmlns='http://www.w3.org/2005/Atom'><title>News</title>\
                    <entry><id>SITE/not-a-link</id><link href='SITE/p0'/></entry>\
                    <entry><link rel='alternate' href='SITE/p1'/><link rel='enclosure' href='SITE/a.mp3'/></entry></feed>";

/// Starts a site with two pages that are listed only in `/feed`.
fn start_site_with_feed(content_type: &str, feed: &str) -> Site {
    let site = Site::http().with_pages(2);
    site.serve_page("/", &[]);
    site.serve("/robots.txt", Response::text(format!("Sitemap: {}\n", site.url("/feed"))));
    site.serve("/feed", Response::ok(content_type, feed.replace("SITE", &site.url(""))));
    site
}

#[track_caller]
fn assert_feed_urls_are_fetched(content_type: &str, feed: &str) {
    let site = start_site_with_feed(content_type, feed);
    for args in [site.url("/feed"), site.url("/ --sitemaps")] {
        site.clear_requests();
        TestDirectory::empty().crawl_with(&args).run().assert_exit_code(0);
        assert_eq!(site.requested_paths(), ["/", "/feed", "/p0", "/p1"], "from {args}");
    }
}

#[test]
fn feeds_are_read_as_seeds_and_from_robots_txt() {
    assert_feed_urls_are_fetched("application/rss+xml", RSS);
    assert_feed_urls_are_fetched("application/atom+xml", ATOM);
    assert_feed_urls_are_fetched("text/xml", RSS);
}

#[test]
fn truncated_sitemap_yields_its_complete_entries() {
    assert_feed_urls_are_fetched(
        "text/xml",
        "<urlset><url><loc>SITE/p0</loc></url><url><loc>SITE/p1</loc></url><url><lo",
    );
}

#[test]
fn sitemaps_are_off_by_default() {
    let site = start_site_with_feed("application/rss+xml", RSS);
    TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/"]);
}

#[test]
fn sitemap_of_50000_urls_larger_than_max_body_is_parsed_completely() {
    let site = Site::http();
    let format_entry = |number| format!("<url><loc>{}</loc></url>{:320}\n", site.url(&format!("/p{number}")), "");
    let sitemap = format!("<urlset>{}</urlset>", (0..50_000).map(format_entry).collect::<String>());
    assert!(sitemap.len() > 16 << 20);
    site.serve("/sitemap.xml", Response::ok("application/xml", sitemap));
    let run =
        TestDirectory::empty().crawl_with(&site.url("/sitemap.xml")).args("--exclude /p").run().assert_exit_code(0);
    assert_eq!(run.count_rows(Outcome::Skipped), 50_000);
}

#[test]
fn sitemap_after_a_php_warning_is_read_and_its_dropped_entries_are_counted() {
    let sitemap = format!(
        "Warning: x in /a.php on line 3\n<urlset><url><loc>SITE/p0</loc>{:2000}<url></url><url><loc>SITE/p1</loc></urlset>",
        ""
    );
    assert_feed_urls_are_fetched("application/xml", &sitemap);
    let (directory, site) = (TestDirectory::empty(), start_site_with_feed("text/html", &sitemap));
    for _ in 0..2 {
        directory.crawl_with(&site.url("/feed")).run().assert_stderr_contains(" 1 dropped from sitemaps");
    }
}

#[test]
fn advertised_feeds_are_read_only_with_the_flag() {
    let site = start_site_with_feed("application/rss+xml", RSS);
    let advertise = |href| format!("<link rel=alternate type=application/rss+xml href={href}>");
    site.serve("/robots.txt", Response::status(404));
    site.serve("/", Response::html(advertise("feed")));
    site.serve("/p0", Response::html(advertise("/feed") + &advertise("/p0/comments")));
    TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/"]);
    site.clear_requests();
    TestDirectory::empty().crawl(&site).args("--sitemaps").run().assert_exit_code(0);
    assert_eq!(site.requested_paths(), ["/", "/feed", "/p0", "/p1", "/sitemap.xml"]);
}

#[test]
fn llms_txt_seed_is_a_list_of_links() {
    let site = Site::http().with_pages(1);
    site.serve("/llms.txt", Response::ok("text/markdown", format!("Shop{:2000}\n\n- [Page](/p0)", "")));
    TestDirectory::empty()
        .crawl_with(&site.url("/llms.txt"))
        .run()
        .assert_exit_code(0)
        .assert_fetched(&site.url("/p0"));
}

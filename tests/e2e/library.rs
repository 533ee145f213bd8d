//! The library, through its public API. No test here has an async runtime.

use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use mannerly::{Builder, Crawl, Crawled, Crawler, Error, Outcome, StopReason};
use mannerly_tests::{Postgres, Response, Site, TestDirectory, wait_until};
use pollster::block_on;

fn create_builder() -> Builder {
    Crawler::builder("test-bot/1.0").allow_private(true).delay(Duration::ZERO)
}

fn start_crawl(builder: Builder, site: &Site) -> Crawl {
    block_on(builder.build().unwrap().start([site.url("/")])).unwrap()
}

fn read_next_page(crawl: &mut Crawl) -> Option<Crawled> {
    block_on(crawl.next()).unwrap()
}

fn read_remaining_pages(crawl: &mut Crawl) -> Vec<Crawled> {
    std::iter::from_fn(|| read_next_page(crawl)).collect()
}

fn collect_outcomes(pages: &[Crawled]) -> Vec<(&str, Outcome)> {
    let mut outcomes: Vec<_> = pages.iter().map(|page| (page.url.path(), page.outcome)).collect();
    outcomes.sort_by_key(|(path, _)| *path);
    outcomes
}

/// Blocks until no request has arrived for 500 ms, and returns the request count.
fn wait_until_idle(site: &Site) -> usize {
    let mut previous_count = usize::MAX;
    wait_until(|| {
        sleep(Duration::from_millis(500));
        std::mem::replace(&mut previous_count, site.request_count()) == previous_count
    });
    previous_count
}

#[test]
fn stream_yields_each_url_once_and_then_ends() {
    let site = Site::http();
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private"));
    site.serve_page("/", &["/gone", "/old", "/private", "http://outside.invalid/far"]);
    site.serve("/old", Response::redirect("/"));
    let mut crawl = start_crawl(create_builder(), &site);
    let expected = [
        ("/", Outcome::Fetched),
        ("/far", Outcome::Skipped),
        ("/gone", Outcome::Failed),
        ("/old", Outcome::Redirected),
        ("/private", Outcome::Blocked),
    ];
    assert_eq!(collect_outcomes(&read_remaining_pages(&mut crawl)), expected);
    assert!(read_next_page(&mut crawl).is_none());
    assert_eq!(block_on(crawl.finish()).unwrap().stored.pages().count(), 5);
}

#[test]
fn page_has_its_row_headers_and_decompressed_body() {
    let (site, html) = (Site::http(), "<title>Tea</title>");
    let compressed = zstd::encode_all(html.as_bytes(), 0).unwrap();
    site.serve("/", Response::html(compressed).header("Content-Encoding", "zstd").header("X-Blend", "green"));
    let page = read_next_page(&mut start_crawl(create_builder(), &site)).unwrap();
    assert_eq!(page.title.as_deref(), Some("Tea"));
    assert_eq!(page.headers().unwrap()["x-blend"], "green");
    assert_eq!(page.body().unwrap(), html.as_bytes());
}

#[test]
fn consumer_can_retain_many_large_pages() {
    let site = Site::http();
    site.serve_page("/", &["/a", "/b", "/c", "/d", "/e", "/f", "/g", "/h", "/i", "/j", "/k", "/l", "/m", "/n"]);
    site.route_fallback(|_| Response::html(" ".repeat(1 << 21)));
    let mut crawl = start_crawl(create_builder(), &site);
    let consumer = std::thread::spawn(move || read_remaining_pages(&mut crawl));
    wait_until(|| consumer.is_finished());
    assert_eq!(consumer.join().unwrap().iter().filter(|page| page.body().unwrap().len() == 1 << 21).count(), 14);
}

#[test]
fn defaults_are_a_one_second_delay_and_no_private_addresses() {
    let (site, create_default_builder) = (Site::http().with_pages(0), || Crawler::builder("test-bot/1.0"));
    let rejected = read_remaining_pages(&mut start_crawl(create_default_builder(), &site));
    assert!(rejected[0].reason.as_ref().unwrap().contains("private"), "{rejected:?}");
    assert_eq!(site.request_count(), 0);

    read_remaining_pages(&mut start_crawl(create_default_builder().allow_private(true), &site));
    let [robots, home] = &site.requests()[..] else { panic!("{:?}", site.requests()) };
    assert!(home.started - robots.ended.unwrap() >= Duration::from_secs(1));
    assert_eq!(home.header("user-agent"), Some("test-bot/1.0"));
}

#[test]
fn slow_consumer_applies_backpressure() {
    let site = Site::http().with_pages(3000);
    let mut crawl = start_crawl(create_builder(), &site);
    read_next_page(&mut crawl);
    let request_count = wait_until_idle(&site);
    assert!(request_count < 1000, "{request_count} requests for a consumer that read one page");
    assert_eq!(read_remaining_pages(&mut crawl).len(), 3000);
}

#[test]
fn worker_keeps_its_lease_while_the_consumer_is_paused() {
    let (site, postgres) = (Site::http().with_pages(200), Postgres::start());
    let mut crawl = start_crawl(create_builder().store(&postgres.url_with_password(), "test"), &site);
    wait_until_idle(&site);
    // Longer than a lease.
    sleep(Duration::from_secs(17));
    assert_eq!((read_remaining_pages(&mut crawl).len(), site.requested_paths().len()), (201, 201));
}

#[test]
fn dropped_crawl_stops_and_the_next_run_streams_unread_pages() {
    let (site, directory) = (Site::http().with_pages(2000), TestDirectory::empty());
    let create_persistent_builder = || create_builder().dir(directory.path("state"));
    let mut pages = Vec::new();
    for _ in 0..3 {
        let mut crawl = start_crawl(create_persistent_builder(), &site);
        pages.extend((0..20).map(|_| read_next_page(&mut crawl).unwrap()));
    }
    assert!(wait_until_idle(&site) < 2000);
    pages.extend(read_remaining_pages(&mut start_crawl(create_persistent_builder(), &site)));
    let mut paths = collect_outcomes(&pages);
    paths.dedup();
    assert_eq!((pages.len(), paths.len()), (2001, 2001));
}

#[test]
fn stop_waits_until_the_in_flight_request_is_stored() {
    let site = Site::http().with_pages(0);
    site.serve("/", mannerly_tests::build_page("Home", &["/next"]).with_delay(Duration::from_millis(500)));
    let crawl = start_crawl(create_builder(), &site);
    wait_until(|| !site.requested_paths().is_empty());
    let summary = block_on(crawl.stop()).unwrap().summary;
    assert_eq!(summary.stop_reason, StopReason::Stopped);
    assert!(summary.counts.fetched >= 1);
}

#[test]
fn links_are_filtered_and_prioritised() {
    let site = Site::http().with_pages(6);
    let parse_page_number = |path: &str| path.trim_start_matches("/p").parse().unwrap_or(0);
    let builder =
        create_builder().filter_links(|url| url.path() != "/p3").prioritise(move |url| parse_page_number(url.path()));
    let pages = read_remaining_pages(&mut start_crawl(builder, &site));
    assert!(collect_outcomes(&pages).contains(&("/p3", Outcome::Skipped)));
    let requested_paths: Vec<_> = site.requests().into_iter().map(|request| request.path).collect();
    assert_eq!(requested_paths, ["/robots.txt", "/", "/p5", "/p4", "/p2", "/p1", "/p0"]);
}

#[test]
fn added_and_prioritised_urls_obey_robots_txt_and_the_delay() {
    let (site, delay) = (Site::http().with_pages(0), Duration::from_millis(200));
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private"));
    site.serve_page("/unlinked", &[]);
    let mut crawl = start_crawl(create_builder().delay(delay).filter_links(|_| true).prioritise(|_| i16::MAX), &site);
    let remote = crawl.remote();
    read_next_page(&mut crawl);
    // The crawl has an empty frontier, but must wait for its consumer.
    wait_until_idle(&site);
    for path in ["/private", "/unlinked", "/lost"] {
        assert!(remote.add(&site.url(path)).unwrap());
    }
    let expected = [("/lost", Outcome::Failed), ("/private", Outcome::Blocked), ("/unlinked", Outcome::Fetched)];
    assert_eq!(collect_outcomes(&read_remaining_pages(&mut crawl)), expected);
    assert_eq!(site.requested_paths(), ["/", "/lost", "/unlinked"]);
    assert!(site.requests().windows(2).all(|pair| pair[1].started - pair[0].ended.unwrap() >= delay));
    assert!(!remote.add(&site.url("/late")).unwrap());
}

#[test]
fn hook_that_panics_ends_the_stream_with_an_error() {
    let (site, (sender, receiver)) = (Site::http().with_pages(1), mpsc::channel());
    let mut crawl =
        start_crawl(create_builder().filter_links(|url| url.path() == "/" || panic!("a bug in the hook")), &site);
    std::thread::spawn(move || {
        while let Some(page) = block_on(crawl.next()).transpose() {
            sender.send(page.is_ok()).unwrap();
        }
    });
    assert_eq!(receiver.iter().last(), Some(false));
}

#[test]
fn errors_are_typed() {
    assert!(matches!(create_builder().exclude("(").build(), Err(Error::Setting(_))));
    assert!(matches!(block_on(create_builder().build().unwrap().start(["ftp://a.example/"])), Err(Error::Setting(_))));

    let (site, directory) = (Site::http().with_pages(1), TestDirectory::empty());
    let crawler = create_builder().dir(directory.path("state")).build().unwrap();
    let _first = block_on(crawler.start([site.url("/")])).unwrap();
    assert!(matches!(block_on(crawler.start([site.url("/")])), Err(Error::Store(mannerly::StoreError::InUse(_)))));
}

#[test]
fn added_url_keeps_its_scope_and_headers_on_resume() {
    let (site, added_site, directory) =
        (Site::http().with_pages(0), Site::http().with_pages(20), TestDirectory::empty());
    let create_persistent_builder = || {
        let builder = create_builder().dir(directory.path("state")).delay(Duration::from_millis(30));
        builder.configure(|settings| settings.http.headers.push("X-Team: tea".parse().unwrap()))
    };
    let mut crawl = start_crawl(create_persistent_builder(), &site);
    read_next_page(&mut crawl);
    assert!(crawl.remote().add(&added_site.url("/")).unwrap());
    read_next_page(&mut crawl);
    assert_eq!(block_on(crawl.stop()).unwrap().summary.stop_reason, StopReason::Stopped);

    let summary = block_on(start_crawl(create_persistent_builder(), &site).finish()).unwrap().summary;
    assert_eq!((summary.counts.fetched, summary.counts.skipped), (22, 0));
    assert!(added_site.requests().iter().all(|request| request.header("x-team") == Some("tea")));
}

#[test]
fn finished_crawl_releases_its_directory() {
    let (site, directory) = (Site::http().with_pages(1), TestDirectory::empty());
    let start_persistent_crawl = || start_crawl(create_builder().dir(directory.path("state")), &site);
    let mut drained = start_persistent_crawl();
    read_remaining_pages(&mut drained);
    let mut finished = block_on(start_persistent_crawl().finish()).unwrap();
    assert!(block_on(start_persistent_crawl().finish()).unwrap().summary.is_refresh);
    assert_eq!(finished.stored.pages().count(), 2);
}

//! Signals and crashes.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::sleep;
use std::time::Duration;

use mannerly_tests::Outcome::{Fetched, Pending};
use mannerly_tests::{Response, Signal, Site, TestDirectory, build_page, generate_words};

const PAGE_COUNT: usize = 5000;
const KILL_COUNT: usize = 50;

/// A tree with random cross links, so that depth and referrer depend on more than the first path found.
fn build_graph_page(number: usize) -> Response {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let children = (4 * number + 1..=4 * number + 4).filter(|&child| child < PAGE_COUNT);
    let mut links: Vec<_> = children.chain([random.usize(..PAGE_COUNT)]).map(|target| format!("/p{target}")).collect();
    if number.is_multiple_of(100) {
        links.extend(["moved", "missing", "private"].map(|kind| format!("/{kind}{}", random.usize(..PAGE_COUNT))));
    }
    build_page(&generate_words(number), &links)
}

fn route_graph_request(path: &str) -> Response {
    if let Some(number) = path.strip_prefix("/moved") {
        return Response::redirect(&format!("/p{number}"));
    }
    path.strip_prefix("/p").map_or(Response::status(404), |number| build_graph_page(number.parse().unwrap()))
}

/// Blocks the response for `path` until the returned `OnceLock` is set.
fn block_response(site: &Site, path: &str, response: Response) -> Arc<OnceLock<()>> {
    let unblock = Arc::new(OnceLock::new());
    let route_unblock = unblock.clone();
    site.route(path, move |_| {
        route_unblock.wait();
        response.clone()
    });
    unblock
}

#[test]
fn fifty_kills_do_not_change_the_export() {
    let site = Site::http();
    let served_paths = Arc::new(Mutex::new(HashSet::new()));
    let route_served_paths = served_paths.clone();
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private\n"));
    site.route_fallback(move |request| {
        route_served_paths.lock().unwrap().insert(request.path.clone());
        route_graph_request(&request.path)
    });
    // While one response is blocked the crawl cannot finish, so no kill turns the next run into a refresh.
    let unblock = block_response(&site, &format!("/p{}", PAGE_COUNT - 1), build_graph_page(PAGE_COUNT - 1));
    let args = format!("{} --per-host 8 --timeout 10m", site.url("/p0"));

    let mut random = fastrand::Rng::with_seed(5000);
    let mut kill_thresholds: Vec<_> = (0..KILL_COUNT).map(|_| random.usize(..PAGE_COUNT - 100)).collect();
    kill_thresholds.sort_unstable();
    let directory = TestDirectory::empty();
    for (kill_index, kill_threshold) in kill_thresholds.into_iter().enumerate() {
        let mut crawl = directory.crawl_with(&args).start();
        // Every fifth kill happens during startup, while the store is being created or recovered.
        crawl.run_until(|| kill_index.is_multiple_of(5) || served_paths.lock().unwrap().len() >= kill_threshold);
        sleep(Duration::from_micros(random.u64(..30_000)));
        crawl.signal(Signal::KILL);
        crawl.wait().assert_exit_code(128 + 9);
    }
    unblock.set(()).unwrap();
    let interrupted = directory.crawl_with(&args).run().assert_exit_code(0);
    let uninterrupted = TestDirectory::empty().crawl_with(&args).run().assert_exit_code(0);

    assert_eq!(uninterrupted.count_rows(Fetched), PAGE_COUNT);
    assert_eq!(interrupted.rows.len(), uninterrupted.rows.len());
    for (actual, expected) in interrupted.rows.iter().zip(&uninterrupted.rows) {
        assert_eq!(actual.without_timings(), expected.without_timings());
    }
}

#[test]
fn first_sigint_completes_the_in_flight_request_and_exports() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(3));
    let unblock = block_response(&site, "/", build_page("Home", &["/p0", "/p1", "/p2"]));
    let mut crawl = directory.crawl(&site).start();
    crawl.run_until(|| !site.requested_paths().is_empty());
    crawl.interrupt();
    unblock.set(()).unwrap();
    let run = crawl.wait().assert_exit_code(130);
    assert_eq!((run.count_rows(Fetched), run.count_rows(Pending)), (1, 3));
    assert_eq!(site.requested_paths(), ["/"]);
}

#[test]
fn second_sigint_exits_immediately_without_data_loss() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(3));
    let unblock = block_response(&site, "/p1", build_page("Slow", &["/"]));
    let mut crawl = directory.crawl(&site).args("--timeout 1h").start();
    crawl.run_until(|| !site.requests_for("/p1").is_empty());
    crawl.interrupt();
    crawl.signal(Signal::INT);
    crawl.wait().assert_exit_code(130);
    unblock.set(()).unwrap();
    assert_eq!(directory.crawl(&site).run().assert_exit_code(0).count_rows(Fetched), 4);
}

#[test]
fn sigint_does_not_wait_for_the_crawl_delay() {
    let (directory, site) = (TestDirectory::empty(), Site::http().with_pages(1));
    site.serve("/robots.txt", Response::text("User-agent: *\nCrawl-delay: 290\n"));
    let mut crawl = directory.crawl(&site).start();
    crawl.run_until(|| site.request_count() == 1);
    crawl.signal(Signal::INT);
    crawl.wait().assert_exit_code(130);
    assert_eq!(site.request_count(), 1);
}

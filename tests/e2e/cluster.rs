//! Several workers on one crawl, through PostgreSQL.

use std::collections::BTreeSet;
use std::sync::{Arc, RwLock};
use std::thread::sleep;
use std::time::Duration;

use mannerly_tests::{
    Invocation, Outcome, Postgres, Process, Response, Row, RunResult, Signal, Site, TestDirectory, build_page,
    generate_words,
};

/// Sites whose pages form a chain, and each link to pages of two other sites as well.
pub struct TestWeb {
    pub sites: Vec<Site>,
    pub directory: TestDirectory,
    /// While it is locked for writing, page responses are blocked.
    response_lock: Arc<RwLock<()>>,
}

impl TestWeb {
    pub fn new(site_count: usize, page_count: usize) -> Self {
        let (sites, response_lock): (Vec<_>, _) =
            ((0..site_count).map(|_| Site::http()).collect(), Arc::new(RwLock::new(())));
        let mut random = fastrand::Rng::with_seed(1);
        for (number, site) in sites.iter().enumerate() {
            for index in 0..page_count {
                let mut pick_random_url =
                    || sites[random.usize(..sites.len())].url(&format!("/{}", random.usize(..page_count)));
                let links = [
                    format!("/{}", (index + 1) % page_count),
                    pick_random_url(),
                    pick_random_url(),
                    format!("/{index}?print"),
                    "/private".into(),
                ];
                let (response, response_lock) =
                    (build_page(&generate_words(number * page_count + index), &links), response_lock.clone());
                site.route(&format!("/{index}"), move |_| {
                    response_lock.read().map(|_read_guard| response.clone()).unwrap()
                });
            }
            site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /private\nDisallow: /*?print"));
        }
        let directory = TestDirectory::empty();
        directory.write("seeds.txt", sites.iter().map(|site| site.url("/0\n")).collect::<String>());
        Self { sites, directory, response_lock }
    }

    /// Builds a worker's command line. Its requests carry `name` in the `x-worker` header.
    pub fn build_worker(&self, postgres: &Postgres, name: &str) -> Invocation<'_> {
        self.directory
            .crawl_with(&format!("--seeds seeds.txt --header x-worker:{name} -o {name}.jsonl"))
            .with_store(postgres)
    }

    pub fn request_count(&self) -> usize {
        self.sites.iter().map(Site::request_count).sum()
    }

    pub fn count_hosts_last_requested_by(&self, worker: &str) -> usize {
        let is_last_requester =
            |site: &&Site| site.requests().last().is_some_and(|last| last.header("x-worker") == Some(worker));
        self.sites.iter().filter(is_last_requester).count()
    }

    #[track_caller]
    pub fn assert_request_gaps(&self, delay: Duration) {
        self.sites.iter().for_each(|site| assert_request_gaps(site, delay));
    }

    /// Asserts that each run has the same rows as a single-process crawl of the same sites.
    #[track_caller]
    pub fn assert_matches_single_process(&self, runs: &[RunResult]) {
        let single_process =
            self.directory.crawl_with("--seeds seeds.txt --dir alone --fresh").run().assert_exit_code(0);
        runs.iter().for_each(|run| assert_same_rows(&run.rows, &single_process.rows));
    }
}

#[track_caller]
pub fn assert_same_rows(actual: &[Row], expected: &[Row]) {
    actual
        .iter()
        .zip(expected)
        .for_each(|(actual, expected)| assert_eq!(actual.without_timings(), expected.without_timings()));
    assert_eq!(actual.len(), expected.len());
}

#[track_caller]
fn assert_request_gaps(site: &Site, delay: Duration) {
    for pair in site.requests().windows(2) {
        let gap = pair[1].started.saturating_duration_since(pair[0].ended.unwrap());
        assert!(gap >= delay, "only {gap:?} on {} between {pair:#?}", site.address());
    }
}

fn count_workers(postgres: &Postgres) -> usize {
    sleep(Duration::from_millis(200));
    postgres.run_sql("SELECT count(*) FROM mannerly_test.worker").parse().unwrap()
}

#[test]
fn delay_holds_and_no_page_is_lost_across_a_kill_a_sigstop_a_late_join_and_a_database_restart() {
    const DELAY: Duration = Duration::from_millis(500);
    const PAGE_COUNT: usize = 16;
    let (web, mut postgres) = (TestWeb::new(200, PAGE_COUNT), Postgres::start());
    let start = |postgres: &Postgres, name| web.build_worker(postgres, name).args("--delay 500ms").start();
    let [mut killed, mut stopped, mut steady] = ["killed", "stopped", "steady"].map(|name| start(&postgres, name));
    steady.run_until(|| ["killed", "stopped"].iter().all(|name| web.count_hosts_last_requested_by(name) > 20));

    // Send the signals while every request is waiting for its response, so that none is partly written.
    let response_lock = web.response_lock.write().unwrap();
    let mut previous_count = 0;
    steady.run_until(|| {
        sleep(2 * DELAY);
        std::mem::replace(&mut previous_count, web.request_count()) == previous_count
    });
    killed.signal(Signal::KILL);
    stopped.signal(Signal::STOP);
    drop(response_lock);

    let late = start(&postgres, "late");
    steady.run_until(|| ["killed", "stopped"].iter().all(|name| web.count_hosts_last_requested_by(name) == 0));
    stopped.signal(Signal::CONT);
    steady.run_until(|| count_workers(&postgres) == 3);
    postgres.crash();
    sleep(DELAY);
    postgres.start_server();

    let runs = [stopped, steady, late]
        .map(|worker| worker.wait().assert_exit_code(0).assert_stderr_contains("paused until it is reachable"));
    assert!(runs[0].stderr.contains("lease expired"), "{}", runs[0]);
    web.assert_request_gaps(DELAY);
    assert!(web.sites.iter().all(|site| BTreeSet::from_iter(site.requested_paths()).len() == PAGE_COUNT));
    web.assert_matches_single_process(&runs);
}

#[test]
fn hosts_are_rebalanced_as_workers_join_and_leave_without_duplicate_requests() {
    let (web, postgres) = (TestWeb::new(12, 40), Postgres::start());
    let start = |name| web.build_worker(&postgres, name).args("--delay 300ms").start();
    let mut first = start("first");
    first.run_until(|| web.count_hosts_last_requested_by("first") == 12);
    let [second, third] = ["second", "third"].map(start);
    first.run_until(|| ["first", "second", "third"].map(|name| web.count_hosts_last_requested_by(name)) == [4; 3]);
    first.interrupt();
    first.wait().assert_exit_code(130);

    let runs = [second, third].map(|worker| worker.wait().assert_exit_code(0));
    web.assert_request_gaps(Duration::from_millis(300));
    assert_eq!(web.request_count(), 12 * (40 + 1));
    web.assert_matches_single_process(&runs);
}

#[test]
fn max_pages_is_exact_across_workers_and_can_be_raised() {
    let (web, postgres) = (TestWeb::new(9, 30), Postgres::start());
    for limit in [100, 131] {
        for run in run_three_workers(&postgres, &web.directory, &format!("--seeds seeds.txt --max-pages {limit}")) {
            assert_eq!(run.assert_exit_code(0).count_rows(Outcome::Fetched), limit);
        }
        assert_eq!(web.sites.iter().map(|site| site.requested_paths().len()).sum::<usize>(), limit);
    }
}

/// Runs three workers to the end of one pass.
fn run_three_workers(postgres: &Postgres, directory: &TestDirectory, flags: &str) -> [RunResult; 3] {
    // Until all have joined, an extra seed blocks its robots.txt response, so that the pass cannot end.
    let (blocking_site, response_lock) = (Site::http(), Arc::new(RwLock::new(())));
    let (write_guard, route_lock) = (response_lock.write().unwrap(), response_lock.clone());
    blocking_site.route("/robots.txt", move |_| {
        route_lock.read().map(|_read_guard| Response::text("User-agent: *\nDisallow: /")).unwrap()
    });
    let start = |name| {
        directory
            .crawl_with(flags)
            .args(&format!("{} -v -o {name}.jsonl", blocking_site.url("/")))
            .with_store(postgres)
            .start()
    };
    let mut workers = ["a", "b", "c"].map(start);
    workers.iter_mut().for_each(|worker| worker.run_until_stderr_contains("joined the cluster"));
    drop(write_guard);
    workers.map(Process::wait)
}

#[test]
fn scope_change_from_a_seed_redirect_applies_to_every_worker_and_to_earlier_links() {
    let ([old, new, linking], postgres) = ([(); 3].map(|()| Site::http()), Postgres::start());
    old.serve("/", Response::redirect(&new.url("/")).with_delay(Duration::from_secs(1)));
    new.serve_page("/", &["/deeper", "http://outside.invalid/"]);
    new.serve_page("/deeper", &[]);
    new.serve_page("/early", &[]);
    linking.serve_page("/", &[&new.url("/early")]);
    for run in run_three_workers(&postgres, &TestDirectory::empty(), &format!("{} {}", old.url("/"), linking.url("/")))
    {
        ["/", "/deeper", "/early"].iter().for_each(|path| run.assert_fetched(&new.url(path)));
        run.assert_exit_code(0).assert_row("http://outside.invalid/", Outcome::Skipped, "scope");
    }
}

#[test]
fn robots_txt_redirect_to_another_workers_host_obeys_that_hosts_delay() {
    let (hub, postgres) = (Site::http().with_pages(12), Postgres::start());
    let sites = [(); 6].map(|()| Site::http().with_pages(2));
    hub.serve("/rules", Response::text("User-agent: *\nDisallow: /p1"));
    for (number, site) in sites.iter().enumerate() {
        site.serve(
            "/robots.txt",
            Response::redirect(&hub.url(&format!("/for/{number}"))).with_delay(Duration::from_secs(2)),
        );
        site.serve("/rules", Response::text("User-agent: *\nDisallow: /p1"));
        hub.serve(&format!("/for/{number}"), Response::redirect(&[&hub, site][number % 2].url("/rules")));
    }
    let seeds: Vec<_> = sites.iter().chain([&hub]).map(|site| site.url("/")).collect();
    for run in run_three_workers(&postgres, &TestDirectory::empty(), &format!("{} --delay 200ms", seeds.join(" "))) {
        sites.iter().for_each(|site| run.assert_row(&site.url("/p1"), Outcome::Blocked, "disallow: /p1"));
        assert_eq!(run.assert_exit_code(0).count_rows(Outcome::Fetched), 13 + 6 * 2);
    }
    sites.iter().chain([&hub]).for_each(|site| assert_request_gaps(site, Duration::from_millis(200)));
    assert!(sites.iter().all(|site| site.requests_for("/robots.txt").len() == 1));
}

#[test]
fn crawl_delay_and_retry_after_hold_across_a_host_handover() {
    let ([slow, paused], postgres, directory) =
        ([(); 2].map(|()| Site::http().with_pages(2)), Postgres::start(), TestDirectory::empty());
    slow.serve("/robots.txt", Response::text("User-agent: *\nCrawl-delay: 2"));
    paused.serve("/", Response::status(429).header("Retry-After", "6"));
    let start = || directory.crawl(&slow).arg(&paused.url("/")).args("-v").with_store(&postgres).start();
    let mut first = start();
    first.run_until(|| paused.requests_for("/").first().is_some_and(|request| request.ended.is_some()));
    paused.serve_page("/", &[]);
    let mut second = start();
    second.run_until_stderr_contains("joined the cluster");
    first.signal(Signal::TERM);
    assert_eq!(second.wait().assert_exit_code(0).count_rows(Outcome::Fetched), 4);
    assert_request_gaps(&slow, Duration::from_secs(2));
    let request_log = paused.requests_for("/");
    assert!(request_log[1].started - request_log[0].ended.unwrap() >= Duration::from_secs(6));
}

#[test]
fn workers_pause_while_the_database_is_unavailable_and_then_resume() {
    let (web, mut postgres) = (TestWeb::new(4, 20), Postgres::start());
    let [mut survivor, mut interrupted] =
        ["survivor", "interrupted"].map(|name| web.build_worker(&postgres, name).args("--delay 300ms").start());
    survivor.run_until(|| ["survivor", "interrupted"].iter().all(|name| web.count_hosts_last_requested_by(name) > 0));
    postgres.crash();
    [&mut survivor, &mut interrupted]
        .into_iter()
        .for_each(|worker| worker.run_until_stderr_contains("paused until it is reachable"));
    interrupted.signal(Signal::INT);
    interrupted.wait().assert_exit_code(1).assert_stderr_contains("cannot reach");
    let before = web.request_count();
    sleep(Duration::from_secs(1));
    assert_eq!(web.request_count(), before);
    postgres.start_server();
    let run = survivor.wait().assert_exit_code(0);
    web.assert_request_gaps(Duration::from_millis(300));
    web.assert_matches_single_process(&[run]);
}

#[test]
fn worker_with_different_settings_is_rejected_with_the_difference() {
    let (web, postgres) = (TestWeb::new(1, 2), Postgres::start());
    let _write_guard = web.response_lock.write().unwrap();
    let mut first = web.build_worker(&postgres, "first").args("--exclude pdf").start();
    first.run_until(|| web.request_count() > 0);
    let assert_join_rejected = |flags: &str, code, message| {
        drop(
            web.build_worker(&postgres, "second")
                .args(flags)
                .run()
                .assert_exit_code(code)
                .assert_stderr_contains(message),
        )
    };
    assert_join_rejected("--exclude pdf --scope any", 2, "--scope: any here, but host in the running crawl");
    assert_join_rejected("--exclude pdf --user-agent other/1", 2, "--user-agent: other/1 here, but mannerly/");
    assert_join_rejected("", 2, "--exclude: not given here, but pdf");
    assert_join_rejected("--exclude pdf --fresh", 1, "leave out --fresh to join them");
    assert_eq!(web.count_hosts_last_requested_by("second"), 0);
}

#[test]
fn host_and_its_www_name_share_one_delay_across_workers() {
    let (postgres, web, site) = (Postgres::start(), TestWeb::new(0, 0), Site::localhost());
    let origins = ["", "www."].map(|prefix| format!("http://{prefix}localhost:{}", site.address().port()));
    let urls: Vec<_> = origins.iter().flat_map(|origin| (0..8).map(move |index| format!("{origin}/{index}"))).collect();
    web.directory.write("seeds.txt", format!("{}\n{}", urls[0], urls[8]));
    site.route_fallback(move |request| build_page(&request.path, &urls));
    std::thread::scope(|scope| {
        for name in ["a", "b"] {
            let worker = web.build_worker(&postgres, name).args("--delay 100ms");
            scope.spawn(move || worker.run().assert_exit_code(0));
        }
    });
    assert_request_gaps(&site, Duration::from_millis(100));
    let receipts = web.directory.mannerly("status --hosts --json").with_store(&postgres).run().assert_exit_code(0);
    let receipt: serde_json::Value = serde_json::from_str(&receipts.stdout).unwrap();
    assert_eq!(receipt["host_names"], serde_json::json!(["localhost", "www.localhost"]));
    assert_eq!((&receipt["host"], &receipt["requests"]), (&"localhost".into(), &site.request_count().into()));
}

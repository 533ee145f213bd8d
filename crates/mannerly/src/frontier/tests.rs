//! The frontier against simulated sites, with a real SQLite store and a fake clock.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;

use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::outcome::{BlockReason, Outcome, OutcomeKind, SkipReason};
use mannerly_core::model::politeness::SuspensionReason;
use mannerly_core::model::state::Stage;
use mannerly_core::request::FetchRequest;
use mannerly_core::response::{Body, Response};
use mannerly_core::seeds::Seed;
use mannerly_fetch::FetchResult;
use mannerly_parse::{ParseResult, ResponseParser};
use mannerly_store::SqliteStore;

use super::*;

const LIMITS: PolitenessLimits = PolitenessLimits { delay: Duration::ZERO, per_host: 1, concurrency: 8 };

/// The status and the body of each URL. Any other URL responds with 404. The body of a 301 is its `Location`.
type Sites = BTreeMap<String, (u16, String)>;

/// Plays the engine and the fetcher. Dropping it without a commit is a crash.
struct Simulation<'a> {
    frontier: Frontier,
    parser: ResponseParser,
    sites: &'a Sites,
    now: Timestamp,
    dispatched: Vec<FetchRequest<RequestKind>>,
    requested_urls: Vec<String>,
}

impl<'a> Simulation<'a> {
    fn start(directory: &Path, settings: &Settings, sites: &'a Sites, seed_urls: &[&str]) -> Self {
        let mut seeds = SeedBuffer::default();
        seed_urls.iter().for_each(|url| seeds.push(Seed::parse(url).unwrap()));
        let mut store = Box::new(SqliteStore::open(directory, false).unwrap());
        let crawl = mannerly_store::StoreReader::get_crawl_state(&mut *store).unwrap();
        let now = Timestamp::default() + Duration::from_secs(1_800_000_000 + 1000 * u64::from(crawl.run));
        let frontier = Frontier::new(store, crawl, settings, LIMITS, Hooks::default(), &seeds).unwrap();
        let parser = ResponseParser::new(settings);
        let mut simulation = Self { frontier, parser, sites, now, dispatched: Vec::new(), requested_urls: Vec::new() };
        simulation.frontier.start_run(now, settings, &seeds).unwrap();
        simulation.frontier.add_seeds(now, &seeds.iter().collect::<Vec<_>>()).unwrap();
        simulation.commit();
        let (fingerprint, mut cursor) = (simulation.frontier.get_filter_fingerprint(settings, &seeds), Cursor::new());
        if simulation.frontier.needs_refilter(fingerprint) {
            while simulation.frontier.refilter_records(now, &mut cursor).unwrap() {
                simulation.commit();
            }
        }
        simulation.frontier.mark_filtered(fingerprint);
        simulation.commit();
        simulation
    }

    fn commit(&mut self) {
        let (batch, store) = self.frontier.take_write_batch(self.now);
        store.commit(&batch).unwrap();
        self.frontier.acknowledge_commit();
    }

    /// Commits, claims hosts and dispatches, until there is a request or nothing more can be dispatched.
    fn poll_requests(&mut self) {
        for _ in 0..5 {
            self.frontier.dispatch_requests(self.now).unwrap();
            self.execute_commands();
            if !self.dispatched.is_empty() {
                return;
            }
            self.commit();
            self.frontier.claim_hosts(self.now, usize::MAX).unwrap();
        }
    }

    fn execute_commands(&mut self) {
        for command in self.frontier.take_commands() {
            match command {
                FetcherCommand::Fetch(request) => self.dispatched.push(request.into_inner()),
                FetcherCommand::CancelHost(host) => {
                    let requests = self.dispatched.extract_if(.., |request| *request.url.host_key() == *host).collect();
                    let cancelled = CancelledRequests { host, requests, suspension: None };
                    self.frontier.handle_cancelled_requests(self.now, cancelled).unwrap();
                }
                _ => {}
            }
        }
    }

    fn complete_request(&mut self, index: usize) {
        let request = self.dispatched.remove(index);
        self.requested_urls.push(request.url.to_string());
        let (status, body) = self.sites.get(request.url.as_str()).cloned().unwrap_or((404, String::new()));
        let mut response = Response { status: status.try_into().unwrap(), ..Response::default() };
        let (name, value) = if status == 301 { ("location", &*body) } else { ("content-type", "text/html") };
        response.headers.insert(name, value.parse().unwrap());
        response.headers.insert("cache-control", "max-age=60".parse().unwrap());
        response.body = Some(Body::new(body, u64::MAX));
        let parse_result: ParseResult = self.parser.parse(&request.url, &request.payload, &response);
        let result = FetchResult::new(request, Ok(response));
        let attempt = CompletedAttempt { result: &result, parse_result, received_at: self.now };
        self.frontier.complete_request(self.now, attempt).unwrap();
        assert!(!self.frontier.propagate_discoveries(self.now).unwrap());
    }

    fn advance_clock(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.frontier.handle_timeouts(self.now);
    }

    /// Completes up to `max_count` requests in the order of dispatch.
    fn complete_requests(&mut self, max_count: usize) {
        for _ in 0..max_count {
            self.poll_requests();
            if self.dispatched.is_empty() {
                return;
            }
            self.complete_request(0);
        }
    }

    fn list_records(&mut self) -> BTreeMap<String, UrlRecord> {
        self.commit();
        let records = self.frontier.store_mut().list_records_after(None, 100_000).unwrap();
        records.into_iter().map(|(url, record)| (url.to_string(), record)).collect()
    }
}

fn build_page(links: &[&str]) -> (u16, String) {
    (200, links.iter().map(|link| format!("<a href='{link}'>link</a>")).collect())
}

fn build_sites<const N: usize>(entries: [(&str, (u16, String)); N]) -> Sites {
    entries.into_iter().map(|(path, entry)| (format!("http://a.example{path}"), entry)).collect()
}

fn list_paths(urls: &[String]) -> Vec<&str> {
    urls.iter().map(|url| url.trim_start_matches("http://a.example")).collect()
}

#[test]
fn robots_txt_precedes_the_first_page_and_blocks_its_urls() {
    let robots = (200, "User-agent: *\nDisallow: /private".to_owned());
    let sites = build_sites([("/robots.txt", robots), ("/", build_page(&["/private", "/public", "//b.example/"]))]);
    let directory = tempfile::tempdir().unwrap();
    let mut simulation = Simulation::start(directory.path(), &Settings::default(), &sites, &["http://a.example/"]);
    simulation.complete_requests(10);
    assert_eq!(list_paths(&simulation.requested_urls), ["/robots.txt", "/", "/public"]);
    let records = simulation.list_records();
    let rule = BlockReason::RobotsRule { line: 2, rule: "Disallow: /private".into() };
    assert_eq!(records["http://a.example/private"].outcome, Outcome::Blocked(rule));
    assert_eq!(records["http://b.example/"].outcome, Outcome::Skipped(SkipReason::Scope));
}

#[test]
fn an_expired_policy_cancels_dispatched_pages_until_robots_txt_is_fetched_again() {
    let sites = build_sites([("/", build_page(&["/1", "/2"]))]);
    let directory = tempfile::tempdir().unwrap();
    let mut simulation = Simulation::start(directory.path(), &Settings::default(), &sites, &["http://a.example/"]);
    simulation.complete_requests(2);
    simulation.advance_clock(59);
    simulation.complete_requests(1);
    simulation.advance_clock(1);
    simulation.complete_requests(10);
    assert_eq!(list_paths(&simulation.requested_urls), ["/robots.txt", "/", "/1", "/robots.txt", "/2"]);
}

#[test]
fn an_unreachable_robots_txt_suspends_the_origin_for_doubling_periods() {
    let sites = build_sites([("/robots.txt", (503, String::new()))]);
    let directory = tempfile::tempdir().unwrap();
    let mut simulation = Simulation::start(directory.path(), &Settings::default(), &sites, &["http://a.example/"]);
    for (seconds, request_count) in [(0, 1), (14, 1), (1, 2), (29, 2), (1, 3)] {
        simulation.advance_clock(seconds);
        simulation.complete_requests(10);
        assert_eq!(list_paths(&simulation.requested_urls), ["/robots.txt"].repeat(request_count));
    }
    assert!(simulation.list_records()["http://a.example/"].rank.is_some());
}

#[test]
fn a_suspended_origin_is_retried_only_while_retries_are_enabled() {
    let sites = build_sites([("/robots.txt", (408, String::new()))]);
    let directory = tempfile::tempdir().unwrap();
    let mut simulation = Simulation::start(directory.path(), &Settings::default(), &sites, &["http://a.example/"]);
    simulation.complete_requests(10);
    for (is_enabled, request_count) in [(false, 1), (false, 1), (true, 2), (false, 2), (true, 3)] {
        simulation.frontier.set_retries_enabled(simulation.now, is_enabled);
        simulation.advance_clock(100);
        simulation.poll_requests();
        assert_eq!(simulation.frontier.iter_healthy_hosts().count(), 0);
        simulation.complete_requests(10);
        assert_eq!(simulation.requested_urls.len(), request_count);
    }
}

#[test]
fn a_host_and_its_www_name_share_one_row_and_one_page_limit() {
    let links = ["//www.a.example/1", "//www.a.example/2", "//www.a.example/3", "/4", "/5"];
    let sites = build_sites([("/", build_page(&links))]);
    let (directory, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
    settings.limits.max_pages_per_host = 4.try_into().ok();
    let mut simulation = Simulation::start(directory.path(), &settings, &sites, &["http://a.example/"]);
    simulation.complete_requests(100);
    assert_eq!(simulation.requested_urls.iter().filter(|url| !url.ends_with("/robots.txt")).count(), 4);
    simulation.commit();
    let [(key, host)] = simulation.frontier.store_mut().list_hosts_after("", 9).unwrap().try_into().unwrap();
    assert_eq!((&*key, host.queued()), ("a.example", 2));
    assert_eq!(host.list_host_names(), ["a.example", "www.a.example"]);
}

#[test]
fn an_unresponsive_name_does_not_suspend_the_other_name_of_its_host() {
    let (directory, sites) = (tempfile::tempdir().unwrap(), Sites::new());
    let seeds = ["http://a.example/", "http://www.a.example/"];
    let mut simulation = Simulation::start(directory.path(), &Settings::default(), &sites, &seeds);
    simulation.poll_requests();
    let (request, now) = (simulation.dispatched.remove(0), simulation.now);
    let mut result = FetchResult::new(request.clone(), Err(FetchError::Timeout(Duration::from_secs(30))));
    result.retry_decision = mannerly_core::scheduler::RetryDecision::Retry;
    let attempt = CompletedAttempt { result: &result, parse_result: ParseResult::Empty, received_at: now };
    simulation.frontier.complete_request(now, attempt).unwrap();
    let suspension = Some(SuspensionReason::Down);
    let cancelled = CancelledRequests { host: "a.example".into(), requests: vec![request], suspension };
    simulation.frontier.handle_cancelled_requests(now, cancelled).unwrap();
    simulation.complete_requests(10);
    assert_eq!(simulation.requested_urls, ["http://www.a.example/robots.txt", "http://www.a.example/"]);
}

#[test]
fn max_pages_is_exact_across_hosts() {
    let seeds = ["http://a.example/", "http://b.example/", "http://c.example/"];
    let sites: Sites = seeds.iter().map(|seed| (seed.to_string(), build_page(&["/1", "/2", "/3", "/4"]))).collect();
    let (directory, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
    settings.limits.max_pages = 7.try_into().ok();
    let mut simulation = Simulation::start(directory.path(), &settings, &sites, &seeds);
    simulation.complete_requests(100);
    assert_eq!(simulation.requested_urls.iter().filter(|url| !url.ends_with("/robots.txt")).count(), 7);
}

/// Three hosts with random pages, redirects, errors, blocked paths and links out of scope.
fn generate_sites(random: &mut fastrand::Rng) -> Sites {
    let generate_url = |random: &mut fastrand::Rng| {
        format!(
            "http://{}.example/{}{}",
            random.char('a'..='d'),
            ["p", "p", "p", "private"][random.usize(..4)],
            random.u8(..25)
        )
    };
    let mut sites = Sites::new();
    for host in ["a", "b", "c"] {
        sites.insert(format!("http://{host}.example/robots.txt"), (200, "User-agent: *\nDisallow: /private".into()));
        for index in 0..25 {
            let links: Vec<_> = (0..random.usize(2..8)).map(|_| generate_url(random)).collect();
            let entry = match random.u8(..10) {
                0 if index > 0 => (301, generate_url(random)),
                1 if index > 0 => (410, String::new()),
                _ => build_page(&links.iter().map(String::as_str).collect::<Vec<_>>()),
            };
            sites.insert(format!("http://{host}.example/p{index}"), entry);
        }
    }
    sites
}

/// The outcome and the depth of each reachable URL, by a breadth-first search.
fn compute_expected_outcomes(sites: &Sites, seeds: &[&str]) -> BTreeMap<String, (OutcomeKind, u32)> {
    let (mut expected, mut queue) =
        (BTreeMap::new(), seeds.iter().map(|seed| (seed.to_string(), 0)).collect::<VecDeque<_>>());
    while let Some((url, depth)) = queue.pop_front() {
        if expected.contains_key(&url) {
            continue;
        }
        let outcome = match sites.get(&url) {
            _ if url.contains("d.example") => OutcomeKind::Skipped,
            _ if url.contains("private") => OutcomeKind::Blocked,
            Some((200, body)) => {
                queue.extend(body.split('\'').skip(1).step_by(2).map(|link| (link.to_owned(), depth + 1)));
                OutcomeKind::Fetched
            }
            Some((301, target)) => {
                queue.push_front((target.clone(), depth));
                OutcomeKind::Redirected
            }
            _ => OutcomeKind::Failed,
        };
        expected.insert(url, (outcome, depth));
    }
    expected
}

#[test]
fn every_url_ends_in_exactly_one_outcome_whatever_the_order_and_the_crashes() {
    let (seeds, settings) =
        (["http://a.example/p0", "http://b.example/p0", "http://c.example/p0"], Settings::default());
    let mut crash_count = 0;
    for seed in 0..20 {
        let (mut random, directory) = (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let sites = generate_sites(&mut random);
        let mut committed_urls = Vec::new();
        let mut simulation = Simulation::start(directory.path(), &settings, &sites, &seeds);
        loop {
            simulation.poll_requests();
            if simulation.dispatched.is_empty() {
                break;
            }
            simulation.complete_request(random.usize(..simulation.dispatched.len()));
            let url = simulation.requested_urls.last().unwrap();
            assert!(!url.contains("private") && !committed_urls.contains(url), "seed {seed} requested {url}");
            match random.u8(..30) {
                0 => {
                    drop(simulation);
                    crash_count += 1;
                    simulation = Simulation::start(directory.path(), &settings, &sites, &seeds);
                }
                1..4 => {
                    simulation.commit();
                    committed_urls.extend(simulation.requested_urls.drain(..).filter(|url| !url.ends_with(".txt")));
                }
                4 => simulation.advance_clock(random.u64(..100)),
                _ => {}
            }
        }
        let records = simulation.list_records();
        assert!(records.values().all(|record| record.rank.is_none()), "seed {seed} left a URL queued");
        let outcomes =
            records.iter().map(|(url, record)| (url.clone(), (record.outcome.kind(), record.discovery_path.depth)));
        assert_eq!(outcomes.collect::<BTreeMap<_, _>>(), compute_expected_outcomes(&sites, &seeds), "seed {seed}");
        for key in records.values().map(UrlRecord::counter_key) {
            let record_count = records.values().filter(|record| record.counter_key() == key).count();
            assert_eq!(simulation.frontier.counters().get(key), record_count as u64, "seed {seed}, counter {key}");
        }
        assert_eq!((simulation.frontier.counters().queued(), simulation.frontier.crawl().stage), (0, Stage::Running));
    }
    assert!(crash_count > 10, "only {crash_count} crashes");
}

#[test]
fn subdomains_that_repeat_each_other_are_cut() {
    let build_url = |number: usize| format!("http://h{number}.a.example/");
    let build_site = |number| {
        let links = [1, 2, 3].map(|child| build_url(3 * number + child));
        (build_url(number), build_page(&links.each_ref().map(String::as_str)))
    };
    let (sites, directory): (Sites, _) = ((0..3000).map(build_site).collect(), tempfile::tempdir().unwrap());
    let mut settings = Settings::default();
    settings.scope.kind = mannerly_core::settings::ScopeKind::Domain;
    let mut simulation = Simulation::start(directory.path(), &settings, &sites, &[&build_url(0)]);
    simulation.complete_requests(2000);
    assert!(simulation.requested_urls.len() < 600, "{} requests", simulation.requested_urls.len());
    let records = simulation.list_records();
    assert!(records.values().all(|record| record.rank.is_none()));
    assert_eq!(records.values().find_map(UrlRecord::get_trap_evidence).unwrap().pattern.text, "*.a.example");
}

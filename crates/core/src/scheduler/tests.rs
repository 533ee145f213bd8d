//! The scheduler against simulated servers, on a fake clock.

use std::collections::{BTreeMap, HashMap};

use super::*;

const START: Timestamp = Timestamp::from_micros(1_800_000_000_000_000);

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn create_request(host: usize, path: &str) -> FetchRequest<()> {
    create_request_to(&format!("h{host}.example"), path)
}

fn create_request_to(host_name: &str, path: &str) -> FetchRequest<()> {
    let url = PageUrl::parse(&format!("http://{host_name}/{path}")).unwrap();
    FetchRequest { max_attempts: 3, ..FetchRequest::new(url, ()) }
}

fn get_host_ip(host: &str) -> IpAddr {
    IpAddr::from([10, 0, 0, host.len() as u8])
}

fn create_feedback(class: ResponseClass) -> Feedback {
    Feedback { class, time_to_first_byte: ms(10), retry_after: None }
}

#[derive(Debug)]
struct LoggedRequest {
    url: PageUrl,
    start: Timestamp,
    end: Timestamp,
    feedback: Feedback,
}

#[derive(Default)]
struct Log {
    requests: Vec<LoggedRequest>,
    /// `None` for a completed request, or the suspension that cancelled it.
    outcomes: Vec<(PageUrl, Option<SuspensionReason>)>,
    pushed_count: usize,
}

/// Runs until the scheduler is idle. `serve` returns a request's duration, its feedback and an optional redirect.
fn simulate(
    mut scheduler: Scheduler<()>,
    requests: Vec<FetchRequest<()>>,
    mut serve: impl FnMut(&PageUrl, Duration) -> (Duration, Feedback, Option<FetchRequest<()>>),
) -> Log {
    let mut log = Log { pushed_count: requests.len(), ..Log::default() };
    requests.into_iter().for_each(|request| scheduler.push(AuthorizedRequest::without_check(request)));
    let (mut now, mut in_flight) = (START, BTreeMap::new());
    loop {
        let wake = match scheduler.poll(now, || Ok(())) {
            Step::Resolve(host) => {
                scheduler.record_address(now, &host, Some(get_host_ip(&host)), Duration::from_secs(300));
                continue;
            }
            Step::Fetch(permit) => {
                let url = permit.request().url.clone();
                let (duration, feedback, redirect) = serve(&url, now.since(START));
                in_flight.insert((now + duration, log.requests.len()), (permit, feedback, redirect));
                log.requests.push(LoggedRequest { url, start: now, end: now + duration, feedback });
                continue;
            }
            Step::Cancel(CancelledRequests { requests, suspension, .. }) => {
                log.outcomes.extend(requests.into_iter().map(|request| (request.url, Some(suspension.unwrap()))));
                continue;
            }
            Step::WaitUntil(time) => Some(time),
            Step::Idle => None,
        };
        let next_end = in_flight.first_key_value().map(|((end, _), _)| *end);
        let Some(next) = wake.into_iter().chain(next_end).min() else { return log };
        now = next;
        if next_end == Some(now) {
            let (permit, feedback, redirect) = in_flight.pop_first().unwrap().1;
            let url = permit.request().url.clone();
            if scheduler.complete_request(now, permit, feedback).0 == RetryDecision::Done {
                log.outcomes.push((url, None));
                log.pushed_count += usize::from(redirect.is_some());
                redirect.into_iter().for_each(|request| scheduler.push(AuthorizedRequest::without_check(request)));
            }
        }
    }
}

fn get_max_concurrency<'a>(requests: impl Iterator<Item = &'a LoggedRequest>) -> usize {
    let mut changes: Vec<_> = requests.flat_map(|request| [(request.start, 1), (request.end, -1)]).collect();
    changes.sort();
    changes
        .iter()
        .scan(0i32, |count, (_, change)| {
            *count += change;
            Some(*count)
        })
        .max()
        .unwrap_or(0) as usize
}

#[test]
fn delays_and_limits_hold_and_every_request_ends_exactly_once() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let limits = PolitenessLimits {
            delay: ms([0, 50, 1000][random.usize(..3)]),
            per_host: [1, 1, 3, 12][random.usize(..4)],
            concurrency: [2, 20, 512][random.usize(..3)],
        };
        let mut scheduler = Scheduler::new(limits);
        let hosts = random.usize(1..25);
        let mut crawl_delays = HashMap::new();
        for host in 0..hosts {
            let crawl_delay = ms([0, 0, 0, 20, 3000, 400_000][random.usize(..6)]);
            scheduler.open_host(
                START,
                create_request(host, "").url.host(),
                PolitenessState { crawl_delay, ..PolitenessState::default() },
            );
            crawl_delays.insert(create_request(host, "").url.host().to_owned(), crawl_delay);
        }
        let requests = (0..random.usize(1..200))
            .map(|n| create_request(random.usize(..hosts), &format!("{}/{n}", n % 5)))
            .collect();
        let (error_threshold, mut redirects) = (random.u8(..), 0);
        let log = simulate(scheduler, requests, |_, _| {
            use ResponseClass::*;
            let error_classes = [
                TransientError,
                TransientError,
                Overloaded,
                Overloaded,
                Throttled,
                Forbidden,
                PermanentError,
                Challenge,
            ];
            let class = if random.u8(..) < error_threshold { error_classes[random.usize(..8)] } else { Normal };
            let max_duration = [5, 300, 5000][random.usize(..3)];
            let duration = ms(random.u64(1..max_duration));
            let retry_after = (class == Overloaded && random.bool()).then(|| ms(random.u64(..320_000)));
            redirects += 1;
            let redirect =
                (random.u8(..8) == 0).then(|| create_request(random.usize(..hosts), &format!("r{redirects}")));
            (duration, Feedback { class, time_to_first_byte: duration / 2, retry_after }, redirect)
        });

        let ended: BTreeSet<_> = log.outcomes.iter().map(|(url, _)| url).collect();
        assert_eq!((ended.len(), log.outcomes.len()), (log.pushed_count, log.pushed_count), "seed {seed}");
        assert!(ended.iter().all(|url| log.requests.iter().filter(|request| request.url == **url).count() <= 3));
        assert!(get_max_concurrency(log.requests.iter()) <= limits.concurrency, "seed {seed}");
        for (host, crawl_delay) in crawl_delays {
            let same_ip = log.requests.iter().filter(|request| get_host_ip(request.url.host()) == get_host_ip(&host));
            assert!(get_max_concurrency(same_ip) <= limits.per_host.max(8), "seed {seed}");
            let requests: Vec<_> = log.requests.iter().filter(|request| request.url.host() == host).collect();
            let connections = if crawl_delay.is_zero() { limits.per_host } else { 1 };
            assert!(get_max_concurrency(requests.iter().copied()) <= connections, "seed {seed}");
            for pair in requests.windows(2) {
                let time_to_first_byte =
                    if limits.delay.is_zero() { ms(0) } else { pair[0].feedback.time_to_first_byte };
                let earliest = match connections {
                    1 => pair[0].end + limits.delay.max(crawl_delay).max(time_to_first_byte),
                    _ => pair[0].start + limits.delay,
                };
                assert!(pair[1].start >= earliest, "seed {seed}: {pair:?}");
            }
            for request in &requests {
                let until = request.end + request.feedback.retry_after.unwrap_or_default();
                assert!(!requests.iter().any(|other| request.end < other.start && other.start < until), "seed {seed}");
            }
        }
    }
}

/// Simulates one host with `page_count` URLs. `classify` maps a path and the elapsed time to a response class.
fn simulate_host(delay: u64, page_count: usize, classify: impl Fn(&str, Duration) -> ResponseClass) -> Log {
    let scheduler = Scheduler::new(PolitenessLimits { delay: ms(delay), per_host: 1, concurrency: 512 });
    let requests = (0..page_count).map(|n| create_request(0, &format!("{}/{n}", n % 4))).collect();
    simulate(scheduler, requests, |url, time| (ms(10), create_feedback(classify(url.path(), time)), None))
}

#[test]
fn healthy_host_is_fetched_with_the_minimum_delay() {
    let log = simulate_host(1000, 10, |_, _| ResponseClass::Normal);
    assert_eq!(log.requests.last().unwrap().end, START + ms(9 * 1000 + 10 * 10));
}

#[test]
fn failing_host_is_suspended_within_thirty_seconds_and_its_requests_are_cancelled() {
    for (delay, class) in
        [(0, ResponseClass::Overloaded), (1000, ResponseClass::Overloaded), (0, ResponseClass::TransientError)]
    {
        let log = simulate_host(delay, 100, |_, _| class);
        assert!(log.requests.last().unwrap().end < START + ms(30_000));
        assert!(log.outcomes.iter().all(|(_, suspension)| *suspension == Some(SuspensionReason::Down)), "{class:?}");
    }
}

#[test]
fn all_requests_succeed_and_backoff_resets_after_a_short_outage() {
    let log = simulate_host(
        50,
        200,
        |_, time| if time < ms(12_000) { ResponseClass::Overloaded } else { ResponseClass::Normal },
    );
    let successful = log.requests.iter().filter(|request| request.feedback.class == ResponseClass::Normal);
    assert_eq!(successful.count(), 200);
    let [.., before, last] = &log.requests[..] else { panic!() };
    assert_eq!(last.start, before.end + ms(50));
}

#[test]
fn failing_url_gets_three_attempts_and_is_first_retried_within_two_seconds() {
    let log =
        simulate_host(
            100,
            100,
            |path, _| if path == "/0/0" { ResponseClass::TransientError } else { ResponseClass::Normal },
        );
    let attempts: Vec<_> = log.requests.iter().filter(|request| request.url.path() == "/0/0").collect();
    assert_eq!(attempts.len(), 3);
    assert!(attempts[1].start < attempts[0].end + ms(2000));
}

#[test]
fn twenty_forbidden_responses_suspend_a_host_only_across_several_directories() {
    assert_eq!(simulate_host(0, 100, |_, _| ResponseClass::Forbidden).requests.len(), 20);
    let scheduler = Scheduler::new(PolitenessLimits { delay: ms(0), per_host: 1, concurrency: 1 });
    let requests = (0..50).map(|n| create_request(0, &format!("admin/{n}/x"))).collect();
    assert_eq!(
        simulate(scheduler, requests, |_, _| (ms(1), create_feedback(ResponseClass::Forbidden), None)).requests.len(),
        50
    );
}

#[test]
fn failing_range_of_urls_does_not_suspend_the_host() {
    let is_failing = |path: &str| path.rsplit('/').next().unwrap().parse::<u32>().unwrap() < 40;
    let log =
        simulate_host(
            0,
            100,
            |path, _| if is_failing(path) { ResponseClass::TransientError } else { ResponseClass::Normal },
        );
    assert_eq!(log.requests.iter().filter(|request| request.feedback.class == ResponseClass::Normal).count(), 60);
}

const DEFAULT_LIMITS: PolitenessLimits =
    PolitenessLimits { delay: Duration::from_secs(1), per_host: 1, concurrency: 512 };

#[test]
fn www_name_shares_the_crawl_delay_and_the_pause_of_its_host() {
    let mut scheduler = Scheduler::new(PolitenessLimits { per_host: 4, ..DEFAULT_LIMITS });
    scheduler.open_host(START, "www.a.example", PolitenessState { crawl_delay: ms(2000), ..Default::default() });
    let requests = [("a.example", "1"), ("www.a.example", "pause"), ("a.example", "3"), ("www.www.a.example", "4")];
    let log = simulate(scheduler, requests.map(|(name, path)| create_request_to(name, path)).into(), |url, _| {
        let retry_after = (url.path() == "/pause").then_some(ms(9000));
        (ms(10), Feedback { retry_after, ..create_feedback(ResponseClass::Normal) }, None)
    });
    let start_times: Vec<_> = log.requests.iter().map(|request| request.start.since(START)).collect();
    assert_eq!(start_times, [0, 2010, 11_020, 13_030].map(ms));
}

#[test]
fn each_name_of_a_host_is_resolved_and_closed() {
    let (mut scheduler, names) = (Scheduler::new(DEFAULT_LIMITS), ["a.example", "www.a.example"]);
    for (name, now) in names.into_iter().zip([START, START + ms(1000)]) {
        scheduler.push(AuthorizedRequest::without_check(create_request_to(name, "")));
        assert!(matches!(scheduler.poll(now, || Ok(())), Step::Resolve(resolved) if *resolved == *name));
        scheduler.record_address(now, name, Some(get_host_ip(name)), Duration::from_secs(300));
        let Step::Fetch(permit) = scheduler.poll(now, || Ok(())) else { panic!("no request to {name}") };
        assert_eq!(permit.ip, Some(get_host_ip(name)));
        scheduler.complete_request(now, permit, create_feedback(ResponseClass::Normal));
    }
    assert_eq!(scheduler.close_host("a.example"), names.map(Arc::from));
}

/// Simulates `host_count` hosts with 3 URLs each. Names of equal length have the same address.
fn simulate_hosts(
    worker_count: usize,
    host_count: usize,
    get_name: fn(usize) -> String,
    classify: impl Fn(&str, Duration) -> ResponseClass,
) -> Log {
    let mut scheduler = Scheduler::new(DEFAULT_LIMITS);
    scheduler.set_worker_count(worker_count);
    let requests =
        (0..3 * host_count).map(|index| create_request_to(&get_name(index % host_count), &index.to_string()));
    simulate(scheduler, requests.collect(), |url, time| (ms(10), create_feedback(classify(url.host(), time)), None))
}

fn get_subdomain(index: usize) -> String {
    format!("user{index:04}.blog.example")
}

fn count_requests(log: &Log, millis: std::ops::Range<u64>) -> usize {
    log.requests
        .iter()
        .filter(|request| (ms(millis.start)..ms(millis.end)).contains(&request.start.since(START)))
        .count()
}

#[test]
fn hosts_with_one_domain_and_address_share_eight_requests_in_each_delay() {
    for (worker_count, share) in [(1, 8), (2, 4), (20, 1)] {
        let log = simulate_hosts(worker_count, 40, get_subdomain, |_, _| ResponseClass::Normal);
        let start_times: Vec<_> = log.requests.iter().map(|request| request.start.since(START)).collect();
        assert_eq!(start_times, (0..120).map(|index| ms(index / share * 1000)).collect::<Vec<_>>());
    }
}

#[test]
fn hosts_with_another_domain_or_address_share_no_rate_limit() {
    let name_functions: [fn(usize) -> String; 3] = [
        |index| format!("shop{index:02}.example"),
        |index| format!("shop{index:02}.co.uk"),
        |index| format!("{}.blog.example", "a".repeat(index + 1)),
    ];
    for get_name in name_functions {
        let log = simulate_hosts(1, 40, get_name, |_, _| ResponseClass::Normal);
        assert_eq!(count_requests(&log, 0..2100), 120, "{}", get_name(0));
    }
}

#[test]
fn group_backs_off_when_several_hosts_are_throttled_and_then_recovers() {
    let classify = |_: &str, time| if time < ms(10_000) { ResponseClass::Throttled } else { ResponseClass::Normal };
    let log = simulate_hosts(1, 100, get_subdomain, classify);
    assert!(count_requests(&log, 0..10_000) <= 24, "{} requests", count_requests(&log, 0..10_000));
    assert_eq!(log.requests.iter().filter(|request| request.feedback.class == ResponseClass::Normal).count(), 300);
    assert_eq!(count_requests(&log, 40_000..45_000), 40);
}

#[test]
fn two_throttled_hosts_do_not_slow_their_group() {
    let log = simulate_hosts(1, 40, get_subdomain, |name, _| match name < "user0002" {
        true => ResponseClass::Throttled,
        false => ResponseClass::Normal,
    });
    assert_eq!(count_requests(&log, 0..10_000), 80);
}

#[test]
fn group_that_is_only_throttled_is_suspended_within_thirty_seconds() {
    let log = simulate_hosts(1, 1000, get_subdomain, |_, _| ResponseClass::Throttled);
    assert_eq!(count_requests(&log, 0..30_000), log.requests.len());
    assert_eq!(log.outcomes.len(), 3000);
    assert!(log.outcomes.iter().all(|(_, suspension)| *suspension == Some(SuspensionReason::GroupDown)));
}

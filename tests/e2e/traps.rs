//! Crawler traps: crawls of infinite sites terminate, and large finite sites are crawled completely.

use mannerly_tests::Outcome::{Fetched, Pending, Skipped};
use mannerly_tests::{Postgres, Response, RunResult, Site, TestDirectory, build_page, generate_words};

/// Returns the first number in `path`, or 0.
fn parse_first_number(path: &str) -> usize {
    path.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok()).unwrap_or(0)
}

/// Starts a site whose home page links to `/about` and to `entry`. `route` handles all other paths.
fn start_site(entry: &str, route: impl Fn(&str) -> Response + Send + Sync + 'static) -> Site {
    let site = Site::http();
    site.serve_page("/", &[entry, "/about"]);
    site.serve_page("/about", &[]);
    site.route_fallback(move |request| route(&request.path));
    site
}

/// Starts a calendar of empty months, up to `last_month`.
fn start_calendar_site(build_url: fn(usize) -> String, last_month: usize) -> Site {
    start_site(&build_url(0), move |path| {
        let month = parse_first_number(path);
        let name = ["Winter", "Spring", "Summer", "Autumn"][month % 12 / 3];
        let neighbours = [month.saturating_sub(1), last_month.min(month + 1)];
        build_page(&format!("{name} {}: no events", 2000 + month / 12), &neighbours.map(build_url))
    })
}

/// Every listing links to itself with one more filter toggled, and to one of twenty products.
fn start_faceted_site(filter_count: usize, build_title: fn(usize) -> String) -> Site {
    let options: Vec<_> = ('a'..='z').take(filter_count).map(|letter| format!("{letter}{letter}=yes")).collect();
    start_site("/shop", move |path| {
        if path.starts_with("/product") {
            return build_page(&generate_words(parse_first_number(path)), &["/shop"]);
        }
        let selected_mask: usize =
            (0..filter_count).filter(|&bit| path.contains(&options[bit])).map(|bit| 1 << bit).sum();
        let build_url = |selected_mask: usize| {
            let query: Vec<_> =
                (0..filter_count).filter(|bit| selected_mask >> bit & 1 == 1).map(|bit| &*options[bit]).collect();
            format!("/shop?{}", query.join("&amp;")).trim_end_matches('?').to_owned()
        };
        let toggles = (0..filter_count).map(|bit| build_url(selected_mask ^ 1 << bit));
        build_page(
            &build_title(selected_mask),
            &toggles.chain([format!("/product/{}", selected_mask % 20)]).collect::<Vec<_>>(),
        )
    })
}

#[track_caller]
fn assert_trap_detected(site: &Site) {
    let run = TestDirectory::empty()
        .crawl(site)
        .args("--per-host 4")
        .run()
        .assert_exit_code(0)
        .assert_stderr_contains("trap");
    run.assert_fetched(&site.url("/about"));
    assert!(site.request_count() < 3000, "{} requests", site.request_count());
    assert!(run.rows.iter().any(|row| row.has_outcome(Skipped, "trap")), "{run}");
    assert_eq!(run.count_rows(Pending), 0);
}

#[track_caller]
fn assert_fully_crawled(site: &Site, flags: &str, page_count: usize) {
    let run = TestDirectory::empty().crawl(site).args("--per-host 4").args(flags).run().assert_exit_code(0);
    assert_eq!((run.count_rows(Fetched), run.count_rows(Skipped)), (page_count + 2, 0), "{run}");
    assert!(!run.stderr.contains("trap"), "{run}");
}

#[test]
fn infinite_calendar_is_detected() {
    assert_trap_detected(&start_calendar_site(|month| format!("/calendar/{month}/"), usize::MAX));
    assert_trap_detected(&start_calendar_site(|month| format!("/events?month={month}"), usize::MAX));
}

#[test]
fn faceted_search_with_16_filters_is_detected() {
    assert_trap_detected(&start_faceted_site(16, |selected_mask| format!("{} products", selected_mask % 20)));
}

#[test]
fn faceted_search_is_detected_even_when_every_listing_differs() {
    assert_trap_detected(&start_faceted_site(16, generate_words));
}

#[test]
fn pagination_of_5000_pages_is_crawled_completely() {
    let site = start_site("/archive?page=1", |path| {
        let number = parse_first_number(path);
        let neighbours = [1.max(number - 1), 5000.min(number + 1)];
        build_page(&generate_words(number), &neighbours.map(|number| format!("/archive?page={number}")))
    });
    assert_fully_crawled(&site, "", 5000);
}

#[test]
fn every_page_of_every_thread_of_a_forum_is_crawled() {
    const THREAD_COUNT: usize = 800;
    let site = start_site("/forum", |path| {
        let (thread, start) =
            (parse_first_number(path), parse_first_number(path.split_once('&').unwrap_or_default().1));
        build_page(
            &generate_words(100 * thread + start),
            &[20, 40].map(|start| format!("/topic?t={thread}&amp;start={start}")),
        )
    });
    site.serve(
        "/forum",
        build_page("Forum", &(0..THREAD_COUNT).map(|thread| format!("/topic?t={thread}")).collect::<Vec<_>>()),
    );
    assert_fully_crawled(&site, "", 3 * THREAD_COUNT + 1);
}

#[test]
fn wiki_behind_one_script_is_crawled_completely() {
    const ARTICLE_COUNT: usize = 1500;
    let build_url = |number| format!("/index.php?title={}", generate_words(number).replace(' ', "_"));
    let site = start_site(&build_url(0), |_| Response::status(404));
    for number in 0..ARTICLE_COUNT {
        let links = [1, 2, 3].map(|child| build_url((3 * number + child) % ARTICLE_COUNT));
        site.serve(&build_url(number), build_page(&generate_words(number), &links));
    }
    assert_fully_crawled(&site, "", ARTICLE_COUNT);
}

#[test]
fn repeats_guard_can_be_disabled() {
    assert_fully_crawled(
        &start_calendar_site(|month| format!("/calendar/{month}/"), 1499),
        "--allow-trap repeats",
        1500,
    );
}

#[test]
fn filters_guard_can_be_disabled() {
    assert_fully_crawled(&start_faceted_site(11, generate_words), "--allow-trap filters", 2048 + 20);
}

/// `guard` must skip the page `/…/end` that `entry` leads to, until `--allow-trap` disables it.
#[track_caller]
fn assert_guard_can_be_disabled(guard: &str, entry: &str) {
    let site = start_site(entry, |path| match parse_first_number(path) {
        _ if path.ends_with("/end") => build_page("The end", &["/"]),
        15 => Response::redirect("/end"),
        hop => Response::redirect(&format!("/hop{}", hop + 1)),
    });
    let is_end_requested = || site.requested_paths().iter().any(|path| path.ends_with("/end"));
    let directory = TestDirectory::empty();
    let run = directory.crawl(&site).run().assert_exit_code(0).assert_stderr_contains("trap");
    let flag = format!("--allow-trap {guard}");
    assert!(!is_end_requested() && run.rows.iter().any(|row| row.has_outcome(Skipped, &flag)), "{:#?}", run.rows);
    directory.crawl(&site).args(&flag).run().assert_exit_code(0);
    assert!(is_end_requested());
}

#[test]
fn each_url_guard_reports_its_reason_and_can_be_disabled() {
    assert_guard_can_be_disabled("redirects", "/hop1");
    assert_guard_can_be_disabled("segments", "/a/b/a/b/a/b/a/end");
    assert_guard_can_be_disabled("length", &format!("/{}/end", "x".repeat(9000)));
}

fn build_noindex_page(text: &str, links: &[String]) -> Response {
    let links: String = links.iter().map(|link| format!("<a href=\"{link}\">more</a>")).collect();
    Response::html(format!("<meta name=robots content=noindex><p>{text}</p>{links}"))
}

/// Starts a site whose `/index` links to `article_count` articles at `/article/N`. `route` handles them and all else.
fn start_article_site(article_count: usize, route: impl Fn(&str) -> Response + Send + Sync + 'static) -> Site {
    let site = start_site("/index", route);
    let links: Vec<_> = (0..article_count).map(|number| format!("/article/{number}")).collect();
    site.serve("/index", build_page("Index", &links));
    site
}

/// Every article has an edit form and a history, which are `noindex` and have text of their own.
fn start_wiki_site(article_count: usize) -> Site {
    start_article_site(article_count, |path| {
        let number = parse_first_number(path);
        let views = ["edit", "history"].map(|action| format!("/w?id={number}&amp;do={action}"));
        match path.starts_with("/article") {
            true => build_page(&generate_words(number), &views),
            false => build_noindex_page(&generate_words(1_000_000 * path.len() + number), &views),
        }
    })
}

fn count_fetched(run: &RunResult, infix: &str) -> usize {
    run.rows.iter().filter(|row| row.outcome == Fetched && row.url.contains(infix)).count()
}

#[test]
fn cut_view_is_named_by_the_summary_why_and_the_report() {
    let (site, directory) = (start_wiki_site(400), TestDirectory::empty());
    let run = directory.crawl(&site).run().assert_exit_code(0);
    assert_eq!(count_fetched(&run, "/article/"), 400);
    assert!(count_fetched(&run, "/w?") < 500, "{run}");
    let skipped = run.rows.iter().filter(|row| row.outcome == Skipped && row.url.ends_with("edit"));
    let skipped_urls: Vec<_> = skipped.map(|row| &row.url).collect();
    let (pattern, evidence) = ("/w?id=*&do=edit", "15 pages in a row were noindex or duplicate views");
    let line = format!("{pattern}: {} skipped after {evidence}", skipped_urls.len());
    assert!(run.stderr.contains(&line), "{run}");

    let explanation = directory.mannerly("why").arg(skipped_urls[0]).run().assert_exit_code(0).stdout;
    for expected in [pattern, evidence, &format!("such as {}", site.url("/w?id=")), "add --allow-trap filters"] {
        assert!(explanation.contains(expected), "{explanation}");
    }
    directory.mannerly("report -o report.html").run().assert_exit_code(0);
    assert!(directory.read("report.html").contains(evidence));

    let run = directory.crawl(&site).args("--allow-trap filters").run().assert_exit_code(0);
    assert_eq!((count_fetched(&run, "/w?"), run.stderr.contains("trap")), (800, false), "{run}");
}

#[test]
fn page_limit_is_spent_on_real_pages() {
    let site = start_site("/article/0", |path| match parse_first_number(path) {
        number if path.starts_with("/article") => {
            build_page(&generate_words(number), &[format!("/article/{}", number + 1), "/day/0".into()])
        }
        day => build_page("No events", &[1, 2, 3].map(|step| format!("/day/{}", 3 * day + step))),
    });
    let run = TestDirectory::empty().crawl(&site).args("--max-pages 120 --delay 20ms").run().assert_exit_code(0);
    // In order of depth, there would be 5.
    assert!(count_fetched(&run, "/article/") > 20, "{} articles", count_fetched(&run, "/article/"));
}

#[test]
fn sample_reopens_a_pattern_that_turns_out_productive() {
    // The views are fetched in the order of their URLs, and only those from 2 on are indexable.
    let site = start_article_site(400, |path| match parse_first_number(path) {
        number if path.starts_with("/article") => build_page(&generate_words(number), &[format!("/notes?on={number}")]),
        _ if path.starts_with("/notes?on=1") => build_noindex_page("No notes yet", &[]),
        number => build_page(&generate_words(1000 + number), &["/"]),
    });
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    let is_real = |url: &str| url.contains("/notes") && !url.contains("on=1");
    assert_eq!(run.rows.iter().filter(|row| row.outcome == Fetched && is_real(&row.url)).count(), 289, "{run}");
}

#[test]
fn noindex_listings_lead_to_every_article_next_to_a_trap() {
    let site = start_site("/page/1", |path| match parse_first_number(path) {
        number if path.starts_with("/article") => build_page(&generate_words(number), &["/day/0"]),
        day if path.starts_with("/day") => {
            build_page("No events", &[1, 2].map(|step| format!("/day/{}", 2 * day + step)))
        }
        page => build_noindex_page("Archive", &[format!("/article/{page}"), format!("/page/{}", 300.min(page + 1))]),
    });
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0).assert_stderr_contains("/day/{n}");
    assert_eq!(count_fetched(&run, "/article/"), 300, "{run}");
}

/// Crawls a ring of 200 articles whose links have a random parameter, checks that none is lost, and returns the
/// request count. Each article links to those at the offsets in `steps`.
fn crawl_session_site(steps: [usize; 3]) -> usize {
    let site = start_site("/article/0", move |path| {
        let number = parse_first_number(path);
        let mut random = fastrand::Rng::with_seed(
            path.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(257).wrapping_add(byte.into())),
        );
        let build_link = |step| format!("/article/{}?visit={}", (number + step) % 200, random.u64(..));
        build_page(&generate_words(number), &steps.map(build_link))
    });
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0).assert_stderr_contains("/*?visit=*");
    let paths = site.requested_paths();
    let numbers: std::collections::BTreeSet<_> = paths.iter().map(|path| parse_first_number(path)).collect();
    assert_eq!(numbers.len(), 200, "{run}");
    paths.len()
}

#[test]
fn unknown_session_parameter_is_removed_and_no_page_is_lost() {
    let request_count = crawl_session_site([1, 7, 199]);
    assert!(request_count < 1000, "{request_count} requests");
}

/// The guard needs copies of 25 different pages, which a breadth-first crawl of this site reaches late.
#[test]
fn unknown_session_parameter_loses_no_page_where_links_lead_only_to_neighbours() {
    crawl_session_site([1, 2, 199]);
}

#[test]
fn error_page_with_relative_links_is_detected_early() {
    let links = ["about/", "bread/", "cakes/", "jobs/", "contact/"];
    let site = start_site("/removed/", move |path| build_page(&format!("{path} was not found"), &links));
    TestDirectory::empty().crawl(&site).run().assert_exit_code(0).assert_stderr_contains("one directory deeper");
    assert!(site.request_count() < 300, "{} requests", site.request_count());
}

#[test]
fn filters_in_the_path_are_detected() {
    assert_trap_detected(&start_site("/shop", |path| {
        let names = ('a'..='p').map(|letter| format!("/{letter}{letter}"));
        let toggle = |toggled: String| -> String {
            names.clone().filter(|name| path.contains(name) != (*name == toggled)).collect()
        };
        build_page("Products", &names.clone().map(|name| format!("/shop{}", toggle(name))).collect::<Vec<_>>())
    }));
}

#[test]
fn pages_with_three_independent_keys_are_crawled_completely() {
    let site = start_site("/law?act=0&amp;part=0&amp;lang=0", |path| {
        let keys: Vec<_> = path.split('&').map(parse_first_number).collect();
        let [act, part, language] = keys[..] else { return Response::status(404) };
        let neighbours =
            [((act + 1) % 100, part, language), (act, (part + 1) % 5, language), (act, part, (language + 1) % 3)];
        let links =
            neighbours.map(|(act, part, language)| format!("/law?act={act}&amp;part={part}&amp;lang={language}"));
        build_page(&generate_words(100 * act + 10 * part + language), &links)
    });
    assert_fully_crawled(&site, "", 1500);
}

/// Every run is a new process that fetches fewer pages than the limit, and the last one is a refresh.
#[test]
fn evidence_survives_a_change_of_worker_and_refreshes() {
    let site = start_site("/day/0", |path| {
        let day = parse_first_number(path);
        let links = [1, 2, 3].map(|step| format!("/day/{}", 3 * day + step));
        build_page(["Closed", "No events", "Free entry"][day % 3], &links)
    });
    let (postgres, directory) = (Postgres::start(), TestDirectory::empty());
    let crawl = |flags: &str| directory.crawl(&site).with_store(&postgres).args(flags).run().assert_exit_code(0);
    for page_limit in [400, 800] {
        crawl(&format!("--max-pages {page_limit}"));
    }
    let fetched_count = crawl("--max-pages 1500").assert_stderr_contains("/day/{n}").count_rows(Fetched);
    assert!(fetched_count < 1300, "{fetched_count} pages");
    assert_eq!(crawl("--max-pages 1500").assert_stderr_contains("Refreshed").count_rows(Fetched), fetched_count);
}

#[test]
fn redirects_and_archives_that_only_lead_to_known_pages_are_cut() {
    let site = start_site("/index", |path| match parse_first_number(path) {
        number if path.starts_with("/go") => Response::redirect(&format!("/{number}/post{number}")),
        number if path.contains("post") => {
            let links = [format!("/{number}/"), format!("/go?to=post{}&amp;from=related", (number + 1) % 300)];
            build_page(&generate_words(number), &links)
        }
        number => build_page("Posts of this day", &[format!("/{number}/post{number}")]),
    });
    site.serve("/index", build_page("Index", &(0..300).map(|day| format!("/{day}/post{day}")).collect::<Vec<_>>()));
    let run = TestDirectory::empty().crawl(&site).run().assert_exit_code(0);
    let run = run.assert_stderr_contains("only listed known pages").assert_stderr_contains("/go?to=*&from=related");
    assert!(count_fetched(&run, "/post") == 300 && site.request_count() < 600, "{run}");
}

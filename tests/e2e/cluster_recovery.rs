//! Workers that meet a frozen database process, are restarted, or die with pages that their consumer has not read.

use std::io::Read;

use mannerly_tests::{Postgres, Response, Signal, Site, TestDirectory, build_page, wait_until};

use crate::cluster::TestWeb;
use crate::cluster_faults::collect_urls;

#[test]
fn max_time_and_sigterm_end_a_worker_while_the_database_is_frozen() {
    let (web, postgres) = (TestWeb::new(2, 100), Postgres::start());
    let start = |name, flags| web.build_worker(&postgres, name).args("--delay 1s -v").args(flags).start();
    let mut workers = [start("timed", "--max-time 15s"), start("signalled", "")];
    workers.iter_mut().for_each(|worker| worker.run_until_stderr_contains("joined the cluster"));
    postgres.freeze();
    let [timed, mut signalled] = workers;
    let mut starting = start("starting", "");
    for worker in [&mut starting, &mut signalled] {
        worker.run_until_stderr_contains("waiting for a response");
        worker.signal(Signal::TERM);
    }
    starting.wait().assert_exit_code(143);
    for worker in [timed, signalled] {
        worker.wait().assert_exit_code(1).assert_stderr_contains("no response to a query within 10 s");
    }
}

#[test]
fn worker_frozen_while_it_waits_for_the_schema_joins_again() {
    let (web, postgres) = (TestWeb::new(2, 3), Postgres::start());
    let mut lock = postgres.hold_transaction(
        "SELECT pg_advisory_xact_lock(hashtextextended('\"mannerly_test\"', x'6d616e6e65726c79'::bigint))",
    );
    let mut worker = web.build_worker(&postgres, "frozen").start();
    worker.run_until_stderr_contains("waiting for a lock");
    worker.signal(Signal::STOP);
    // As the server does after idle_in_transaction_session_timeout.
    postgres.run_sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'mannerly'");
    lock.wait().unwrap();
    worker.signal(Signal::CONT);
    web.assert_matches_single_process(&[worker.wait().assert_exit_code(0)]);
}

#[test]
fn unfinished_transaction_of_one_worker_does_not_stall_the_others() {
    let (web, postgres) = (TestWeb::new(4, 200), Postgres::start());
    let start = |name| web.build_worker(&postgres, name).args("--delay 500ms -v").start();
    let mut blocked = start("blocked");
    blocked.run_until(|| web.request_count() > 0);
    let mut steady = start("steady");
    steady.run_until(|| web.count_hosts_last_requested_by("steady") == 2);
    // A backend that is frozen in a commit holds this lock.
    let mut lock = postgres.hold_transaction("SELECT FROM mannerly_test.worker ORDER BY id LIMIT 1 FOR UPDATE");
    blocked.run_until_stderr_contains("waiting for a lock");
    steady.run_until_stderr_contains("waiting to take over the hosts of an expired worker");
    let request_count = web.request_count();
    steady.run_until(|| web.request_count() > request_count + 4);
    assert!(!steady.stderr().contains("waiting for a lock"), "{}", steady.stderr());
    lock.wait().unwrap();
    blocked.run_until(|| postgres.run_sql("SELECT count(*) FROM mannerly_test.worker WHERE expires > now()") == "2");
}

#[test]
fn no_refresh_writes_a_finished_crawl_without_a_request() {
    let (postgres, site) = (Postgres::start(), Site::http().with_pages(3));
    for store_flags in [String::new(), format!("--store {}", postgres.url_with_password())] {
        let directory = TestDirectory::empty();
        let crawl = |flags| {
            site.clear_requests();
            let run = directory.crawl(&site).args(&store_flags).args(flags).run().assert_exit_code(0);
            (site.requested_paths().len(), run.rows.len())
        };
        let counts = ["--no-refresh --max-pages 2", "--no-refresh", "--no-refresh", ""].map(crawl);
        assert_eq!(counts, [(2, 4), (2, 4), (0, 4), (4, 4)], "{store_flags}");
    }
}

/// Kills a worker whose stdout is full once `is_stalled` holds, and compares all streams with the export.
fn assert_streams_are_complete_after_kill(site: &Site, is_stalled: &str) {
    let (postgres, directory) = (Postgres::start(), TestDirectory::empty());
    let build_worker = || directory.crawl(site).args("-o - -v --no-refresh").with_store(&postgres);
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut killed = build_worker().stdout(writer).start();
    killed.run_until_stderr_contains("joined the cluster");
    wait_until(|| postgres.run_sql(is_stalled) == "t");
    let survivor = build_worker().start();
    killed.signal(Signal::KILL);
    let mut streamed = String::new();
    reader.read_to_string(&mut streamed).unwrap();
    streamed.truncate(streamed.rfind('\n').map_or(0, |index| index + 1));
    let export = || directory.mannerly("export").with_store(&postgres).run().assert_exit_code(0).stdout;
    let survivor_stream = survivor.wait().assert_exit_code(0).stdout;
    let expected = collect_urls(export().lines());
    assert!(collect_urls(streamed.lines()).len() < expected.len());
    assert_eq!(collect_urls(streamed.lines().chain(survivor_stream.lines())), expected);
}

#[test]
fn pages_that_a_killed_worker_had_not_written_are_streamed_by_another() {
    let is_stalled = "SELECT count(*) > 64 FROM mannerly_test.host_message WHERE recipient < 0";
    assert_streams_are_complete_after_kill(&Site::http().with_pages(400), is_stalled);
}

#[test]
fn blocked_urls_that_a_killed_worker_had_not_written_are_streamed_by_another() {
    let site = Site::http();
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /p"));
    site.serve("/", build_page("Home", &(0..900).map(|number| format!("/p{number}")).collect::<Vec<_>>()));
    assert_streams_are_complete_after_kill(&site, "SELECT expires > now() FROM mannerly_test.stream_lease");
}

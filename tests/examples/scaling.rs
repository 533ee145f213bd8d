//! Measures a shared crawl in which every worker is limited to the same `--max-rate`.
//!
//! `cargo run -p mannerly-tests --example scaling -- target/release/mannerly 250 1 4` runs it at 250 requests a second,
//! with one worker and then with four. It needs Linux.

use std::process::{Command, Stdio};

use std::time::Instant;
use std::{env, fs};

use mannerly_tests::{Postgres, Response, Site, TestDirectory, build_page, generate_words};

const HOST_COUNT: usize = 400;
const PAGES_PER_HOST: usize = 50;
const TICKS_PER_SECOND: f64 = 100.0;

fn main() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [program, rate, worker_counts @ ..] = &arguments[..] else {
        panic!("usage: scaling PROGRAM MAX_RATE WORKER_COUNT...")
    };
    let sites: Vec<_> = (0..HOST_COUNT).map(|_| Site::http()).collect();
    let origins = sites.iter().map(|site| site.url("")).collect::<Vec<_>>();
    for (host, site) in sites.iter().enumerate() {
        for number in 0..PAGES_PER_HOST {
            site.serve(&build_path(number), build_article(&origins, host, number));
        }
    }
    let directory = TestDirectory::empty();
    directory.write("seeds.txt", origins.iter().map(|home| format!("{home}{}\n", build_path(0))).collect::<String>());

    println!(
        "| workers | seconds | pages a second | database CPU a page | worker CPU a page | stored a page | log a page |"
    );
    println!("|---|---|---|---|---|---|---|");
    for worker_count in worker_counts {
        let postgres = Postgres::start_durable();
        let spawn_worker = |_| {
            let flags = format!("crawl -q --seeds seeds.txt --delay 50ms --max-rate {rate} --name bench --store");
            let mut command = Command::new(fs::canonicalize(program).unwrap());
            command.args(flags.split(' ')).arg(postgres.url_with_password()).current_dir(directory.path(""));
            command.stdout(Stdio::null()).spawn().unwrap()
        };
        let (initial_wal_lsn, database_before) =
            (postgres.run_sql("SELECT pg_current_wal_lsn()"), read_database_cpu_seconds(&postgres));
        let (workers_before, started_at) = (read_cpu_seconds("self").1, Instant::now());
        let running: Vec<_> = (0..worker_count.parse().unwrap()).map(spawn_worker).collect();
        running.into_iter().for_each(|mut worker| assert!(worker.wait().unwrap().success()));
        let (seconds, worker_cpu) = (started_at.elapsed().as_secs_f64(), read_cpu_seconds("self").1 - workers_before);

        let pages = sites.iter().map(|site| site.requested_paths().len()).sum::<usize>();
        assert_eq!(pages, HOST_COUNT * PAGES_PER_HOST);
        sites.iter().for_each(Site::clear_requests);
        let query_per_page = |sql: &str| postgres.run_sql(sql).parse::<f64>().unwrap() / pages as f64;
        let wal_bytes = query_per_page(&format!("SELECT pg_current_wal_lsn() - '{initial_wal_lsn}'"));
        // Deferred vacuum and checkpoint work is part of the crawl's cost.
        postgres.run_sql(
            "VACUUM (ANALYZE) mannerly_bench.url_record, mannerly_bench.outlinks, mannerly_bench.host_message, \
             mannerly_bench.host_state",
        );
        postgres.run_sql("CHECKPOINT");
        let [database_ms, worker_ms] = [read_database_cpu_seconds(&postgres) - database_before, worker_cpu]
            .map(|seconds| seconds * 1e3 / pages as f64);
        let stored_bytes = query_per_page(
            "SELECT sum(pg_total_relation_size(oid)) FROM pg_class
             WHERE relkind = 'r' AND relnamespace = 'mannerly_bench'::regnamespace",
        );
        let pages_per_second = pages as f64 / seconds;
        println!(
            "| {worker_count} | {seconds:.1} | {pages_per_second:.0} | {database_ms:.2} ms | {worker_ms:.2} ms | {stored_bytes:.0} B | {wal_bytes:.0} B |"
        );
    }
}

fn build_path(number: usize) -> String {
    format!("/articles/{}", generate_words(number).replace(' ', "-"))
}

/// 20 links: a menu of 12, the next page, 3 to any page of the site, and 4 to any page of other sites.
fn build_article(origins: &[String], host: usize, number: usize) -> Response {
    let mut random = fastrand::Rng::with_seed((host * PAGES_PER_HOST + number) as u64);
    let mut links: Vec<_> = (0..12).chain([(number + 1) % PAGES_PER_HOST]).map(build_path).collect();
    links.extend((0..3).map(|_| build_path(random.usize(..PAGES_PER_HOST))));
    links.extend(
        (0..4).map(|_| origins[random.usize(..HOST_COUNT)].clone() + &build_path(random.usize(..PAGES_PER_HOST))),
    );
    build_page(&generate_words(host * PAGES_PER_HOST + number), &links)
}

/// Returns the CPU seconds of all the server's processes, including those that have exited.
fn read_database_cpu_seconds(postgres: &Postgres) -> f64 {
    let processes = "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)
                     UNION SELECT pid::text FROM pg_stat_activity WHERE pid <> pg_backend_pid()";
    postgres
        .run_sql(processes)
        .lines()
        .map(read_cpu_seconds)
        .map(|(own_seconds, child_seconds)| own_seconds + child_seconds)
        .sum()
}

/// Returns the CPU seconds of `process` and of its exited children.
fn read_cpu_seconds(process: &str) -> (f64, f64) {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    let mut ticks =
        stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).map(|n| n.parse::<f64>().unwrap());
    let mut seconds = || ticks.by_ref().take(2).sum::<f64>() / TICKS_PER_SECOND;
    (seconds(), seconds())
}

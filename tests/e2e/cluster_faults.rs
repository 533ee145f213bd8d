//! Seeded rounds in which workers and the database are killed and frozen at random times.
//!
//! `MANNERLY_FAULT_SEEDS=0..100` selects the rounds, and `MANNERLY_FAULT_THREADS` how many run at once.

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use mannerly_tests::{Postgres, Process, Signal};

use crate::cluster::TestWeb;

const DEFAULT_SEEDS: Range<u64> = 0..4;
const WORKER_COUNT: usize = 3;
const DELAY: Duration = Duration::from_millis(500);
/// A little longer than a round without faults takes.
const MAX_FAULT_TIME: Duration = Duration::from_secs(5);
/// On both sides of the 10 s after which a worker stops sending, and of the 15 s of its lease.
const FREEZE_SECONDS: [f64; 7] = [0.3, 2.0, 6.0, 11.0, 16.0, 19.0, 35.0];

#[derive(Debug, Clone, Copy)]
enum Action {
    KillWorker(usize),
    StartWorker,
    FreezeWorker(usize),
    ResumeWorker(usize),
    CrashDatabase,
    StartDatabase,
    FreezeDatabase,
    FreezeBackend(usize),
    ResumeDatabase,
}

/// Half of the times fall in the first eighth of the range, where the workers start.
fn pick_fault_time(random: &mut Rng) -> Duration {
    MAX_FAULT_TIME.mul_f64(random.f64().powi(3))
}

fn pick_freeze_duration(random: &mut Rng) -> Duration {
    Duration::from_secs_f64(FREEZE_SECONDS[random.usize(..FREEZE_SECONDS.len())])
}

/// Each worker has at most one fault, and worker 0 is never killed. Faults of the database follow one another.
fn build_schedule(random: &mut Rng) -> Vec<(Duration, Action)> {
    let mut schedule = Vec::new();
    for index in 0..WORKER_COUNT {
        let time = pick_fault_time(random);
        match random.u8(..5) {
            0 if index > 0 => schedule.push((time, Action::KillWorker(index))),
            1 if index > 0 => schedule
                .extend([(time, Action::KillWorker(index)), (time + pick_fault_time(random), Action::StartWorker)]),
            2 | 3 => schedule.extend([
                (time, Action::FreezeWorker(index)),
                (time + pick_freeze_duration(random), Action::ResumeWorker(index)),
            ]),
            _ => {}
        }
    }
    let mut time = Duration::ZERO;
    for _ in 0..random.u8(1..=2) {
        time += pick_fault_time(random);
        let (fault, duration, recovery) = match random.u8(..3) {
            0 => (Action::CrashDatabase, Duration::from_millis(random.u64(..3000)), Action::StartDatabase),
            1 => (Action::FreezeDatabase, pick_freeze_duration(random), Action::ResumeDatabase),
            _ => (Action::FreezeBackend(random.usize(..60)), pick_freeze_duration(random), Action::ResumeDatabase),
        };
        schedule.extend([(time, fault), (time + duration, recovery)]);
        time += duration + Duration::from_secs(1);
    }
    schedule.sort_by_key(|(time, _)| *time);
    schedule
}

/// In rounds with an odd seed the workers stream their pages, and in the others they export them.
fn run_round(seed: u64, postgres: &mut Postgres) {
    let (schedule, is_streaming) = (build_schedule(&mut Rng::with_seed(seed)), seed % 2 == 1);
    println!("seed {seed}: {schedule:.2?}");
    let web = TestWeb::new(4, 5);
    let start_worker = |postgres: &Postgres, index: usize| {
        let output = if is_streaming { "-".to_owned() } else { format!("{index}.jsonl") };
        let flags = format!("--seeds seeds.txt --no-refresh --delay {DELAY:?} --header x-worker:{index} -o {output}");
        web.directory.crawl_with(&flags).with_store(postgres).start()
    };
    let mut workers: Vec<_> = (0..WORKER_COUNT).map(|index| start_worker(postgres, index)).collect();
    let start_time = Instant::now();
    for (time, action) in &schedule {
        thread::sleep(time.saturating_sub(start_time.elapsed()));
        match *action {
            Action::KillWorker(index) => workers[index].signal(Signal::KILL),
            Action::StartWorker => workers.push(start_worker(postgres, workers.len())),
            Action::FreezeWorker(index) => workers[index].signal(Signal::STOP),
            Action::ResumeWorker(index) => workers[index].signal(Signal::CONT),
            Action::CrashDatabase => postgres.crash(),
            Action::StartDatabase => postgres.start_server(),
            Action::FreezeDatabase => postgres.freeze(),
            Action::FreezeBackend(index) => {
                let backends = postgres.list_backends();
                backends.iter().cycle().nth(index).into_iter().for_each(|pid| postgres.freeze_backend(*pid));
            }
            Action::ResumeDatabase => postgres.resume(),
        }
    }

    let runs: Vec<_> = workers.into_iter().map(Process::wait).collect();
    let streamed_lines =
        runs.iter().flat_map(|run| run.stdout.split_inclusive('\n').filter(|line| line.ends_with('\n')));
    let streamed_urls = collect_urls(streamed_lines);
    let was_killed = |index| schedule.iter().any(|(_, action)| matches!(action, Action::KillWorker(i) if *i == index));
    let survivors = runs.into_iter().enumerate().filter(|(index, _)| !was_killed(*index));
    let mut results: Vec<_> = survivors.map(|(_, run)| run.assert_exit_code(0)).collect();
    web.assert_request_gaps(DELAY);
    if is_streaming {
        results = vec![web.directory.mannerly("export -o export.jsonl").with_store(postgres).run().assert_exit_code(0)];
        assert_eq!(streamed_urls, collect_urls(web.directory.read("export.jsonl").lines()));
    }
    web.assert_matches_single_process(&results);
    postgres.run_sql("DROP SCHEMA mannerly_test CASCADE");
}

pub fn collect_urls<'a>(json_lines: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    json_lines.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["url"].to_string()).collect()
}

#[test]
fn random_faults_lose_no_page_break_no_delay_and_fail_no_survivor() {
    let seeds = env::var("MANNERLY_FAULT_SEEDS").map_or(DEFAULT_SEEDS, |range| {
        let (start, end) = range.split_once("..").expect("a range such as 0..100");
        start.parse().unwrap()..end.parse().unwrap()
    });
    let thread_count = env::var("MANNERLY_FAULT_THREADS").map_or(4, |count| count.parse().unwrap());
    let (seeds, failed_seeds) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let take_seed = || seeds.lock().unwrap().next();
    let run_rounds = || {
        let mut postgres = Postgres::start();
        while let Some(seed) = take_seed() {
            if catch_unwind(AssertUnwindSafe(|| run_round(seed, &mut postgres))).is_err() {
                println!("seed {seed} failed");
                failed_seeds.lock().unwrap().push(seed);
                postgres = Postgres::start();
            }
        }
    };
    thread::scope(|scope| (0..thread_count).for_each(|_| drop(scope.spawn(run_rounds))));
    assert_eq!(failed_seeds.into_inner().unwrap(), [0u64; 0], "these seeds failed");
}

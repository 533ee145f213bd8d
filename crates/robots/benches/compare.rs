//! Benchmarks parsing and matching against the `texting_robots` crate.
//!
//! `cargo bench -p mannerly-robots` uses generated files; add `-- DIRECTORY` to use the files in a directory.

use std::{
    env, fs,
    hint::black_box,
    io,
    time::{Duration, Instant},
};

use fastrand::Rng;
use mannerly_robots::Robots;
use texting_robots::Robot;

const TOKEN: &str = "mannerly";
const ROUND_COUNT: usize = 15;
const PATHS_PER_FILE: usize = 40;

fn main() -> io::Result<()> {
    let rng = &mut Rng::with_seed(1);
    // Cargo passes `--bench` before any argument of ours.
    if let Some(directory) = env::args().skip(1).find(|argument| !argument.starts_with("--")) {
        let read_files =
            || fs::read_dir(&directory)?.map(|entry| fs::read(entry?.path())).collect::<io::Result<Vec<_>>>();
        let mut files = read_files().map_err(|error| {
            io::Error::other(format!(
                "cannot read {directory}: {error}; pass the absolute path of a directory of files"
            ))
        })?;
        files.sort();
        compare_parsers(&directory, &files, rng);
    } else {
        let small: Vec<_> = (0..1000).map(|n| generate_file(1 + n % 60, 0.2, rng)).collect();
        compare_parsers("1 to 60 rules, a fifth with wildcards", &small, rng);
        compare_parsers("20,000 plain rules", &[generate_file(20_000, 0.0, rng)], rng);
        compare_parsers("20,000 wildcard rules", &[generate_file(20_000, 1.0, rng)], rng);
    }
    Ok(())
}

fn random_word(rng: &mut Rng) -> String {
    const WORDS: [&str; 8] = ["shop", "account", "search", "en-gb", "media", "archive", "print", "item"];
    WORDS[rng.usize(..WORDS.len())].to_owned()
}

fn generate_file(rules: usize, wildcard_share: f64, rng: &mut Rng) -> Vec<u8> {
    let lines = (0..rules).map(|_| {
        let key = if rng.u8(..10) == 0 { "Allow" } else { "Disallow" };
        let directory = if rng.f64() < wildcard_share { "*".to_owned() } else { random_word(rng) };
        format!("{key}: /{directory}/{}-{}\n", random_word(rng), rng.u32(..100_000))
    });
    format!("User-agent: *\n{}", lines.collect::<String>()).into_bytes()
}

/// Generates paths: half derived from the file's rules, half unrelated to them.
fn generate_paths(robots: &Robots, rng: &mut Rng) -> Vec<String> {
    let patterns: Vec<_> = robots.rules().map(|rule| rule.pattern()).collect();
    let path = |n| match rng.choice(&patterns).filter(|_| n % 2 == 0) {
        Some(pattern) => format!("/{}", pattern.trim_matches(['/', '$']).replace('*', &random_word(rng))),
        None => format!("/{}/{}/page-{}.html", random_word(rng), random_word(rng), rng.u32(..1000)),
    };
    (0..PATHS_PER_FILE).map(path).collect()
}

fn compare_parsers(title: &str, files: &[Vec<u8>], rng: &mut Rng) {
    let mut sites = Vec::new();
    for file in files {
        let mannerly = Robots::parse(file, TOKEN);
        if let Ok(baseline) = Robot::new(TOKEN, file) {
            sites.push((file, generate_paths(&mannerly, rng), mannerly, baseline));
        }
    }
    println!("{title}: {} files, and {} that texting_robots rejects", sites.len(), files.len() - sites.len());
    let mannerly = measure_min_time(|| sites.iter().for_each(|(file, ..)| drop(black_box(Robots::parse(file, TOKEN)))));
    let baseline = measure_min_time(|| sites.iter().for_each(|(file, ..)| drop(black_box(Robot::new(TOKEN, file)))));
    print_row("parse, per file", sites.len(), mannerly, baseline);

    let cases = || sites.iter().flat_map(|site| site.1.iter().map(move |path| (path, &site.2, &site.3)));
    let mannerly = measure_min_time(|| cases().filter(|(path, mannerly, _)| mannerly.verdict(path).allowed()).count());
    let baseline = measure_min_time(|| cases().filter(|(path, _, baseline)| baseline.allowed(path)).count());
    print_row("match, per path", cases().count(), mannerly, baseline);
}

fn measure_min_time<T>(operation: impl Fn() -> T) -> Duration {
    let time = |_| {
        let start = Instant::now();
        black_box(operation());
        start.elapsed()
    };
    (0..ROUND_COUNT).map(time).min().unwrap_or_default()
}

fn print_row(task: &str, count: usize, mannerly: Duration, baseline: Duration) {
    let per_item = |total: Duration| total.div_f64(count.max(1) as f64);
    let ratio = baseline.div_duration_f64(mannerly);
    println!(
        "  {task}: mannerly-robots {:.1?}, texting_robots {:.1?}, {ratio:.1}x",
        per_item(mannerly),
        per_item(baseline)
    );
}

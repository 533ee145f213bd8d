//! Every `mannerly` command that the README and the manual show, run against a site on loopback.

use std::fs;
use std::path::Path;

use mannerly_tests::{Postgres, Response, Site, TestDirectory};

const PROJECT_ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const ACCESS_LOG: &str =
    "10.0.0.1 - - [01/Jan/2026:10:00:00 +0000] \"GET /shop HTTP/1.1\" 200 5 \"-\" \"GPTBot/1.0\"\n";

/// Returns each command's arguments and maximum exit code. One shown with its output may exit with 1, for a finding.
fn extract_commands(page: &str) -> Vec<(&str, i32)> {
    let prompts = [("mannerly ", 0), ("cargo run --release -- ", 0), ("$ mannerly ", 1)];
    let lines = page.split("```").skip(1).step_by(2).filter(|block| !block.starts_with("toml")).flat_map(str::lines);
    lines
        .filter_map(|line| {
            prompts.iter().find_map(|(prompt, max_exit_code)| Some((line.strip_prefix(prompt)?, *max_exit_code)))
        })
        .collect()
}

fn run_page_commands(page: &Path) -> usize {
    let (text, site, directory) = (fs::read_to_string(page).unwrap(), Site::http(), TestDirectory::empty());
    let (commands, origin) = (extract_commands(&text), site.url(""));
    site.serve("/robots.txt", Response::text("User-agent: *\nDisallow: /shop\n"));
    site.serve_page("/", &["/shop"]);
    site.serve_page("/docs/", &[]);
    fs::create_dir(directory.path("public")).unwrap();
    ["sites.csv", "seeds.txt", "urls.txt"].iter().for_each(|list| directory.write(list, &origin));
    ["draft.txt", "public/robots.txt"].iter().for_each(|file| directory.write(file, "User-agent: *\nDisallow: tmp/\n"));
    directory.write("access.log", ACCESS_LOG);
    let host = origin.trim_start_matches("http://").split(':').next().unwrap();
    directory.write("cookies.txt", format!("{host}\tFALSE\t/\tFALSE\t0\tsession\t1\n"));
    if commands.first().is_some_and(|(first, _)| !first.starts_with("crawl")) {
        directory.mannerly("crawl --markdown").arg(&origin).run().assert_exit_code(0);
    }
    let postgres = text.contains("postgres://db/crawls").then(Postgres::start);
    let database = postgres.as_ref().map(Postgres::url_with_password).unwrap_or_default();
    let substitutions = [
        ("https://example.org", &origin[..]),
        ("https://shop.example", &origin),
        (" example.org", &format!(" {origin}")),
        (" shop.example", &format!(" {origin}")),
        ("postgres://db/crawls", &database),
        ("--metrics 9184", "--metrics 0"),
        ("/var/log/nginx/", ""),
        ("~/", "./"),
    ];
    for (command, max_exit_code) in &commands {
        let line = substitutions
            .iter()
            .fold(command.to_string(), |line, (placeholder, replacement)| line.replace(placeholder, replacement));
        assert!(!line.contains("example"), "{}: `{line}` names a host that is not on loopback", page.display());
        let run = directory.mannerly("").shell_args(&line).run();
        assert!(run.code <= *max_exit_code, "{}: `{line}` exited with {}: {run}", page.display(), run.code);
    }
    commands.len()
}

#[test]
fn readme_commands_succeed() {
    assert!(run_page_commands(&Path::new(PROJECT_ROOT).join("README.md")) >= 1);
}

#[test]
fn docs_commands_succeed() {
    let pages = Path::new(PROJECT_ROOT).join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|extension| extension == "md"));
    let threads: Vec<_> = pages.map(|page| std::thread::spawn(move || run_page_commands(&page))).collect();
    assert!(threads.into_iter().map(|thread| thread.join().unwrap()).sum::<usize>() >= 25);
}

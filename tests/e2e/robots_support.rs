//! Helpers for the tests of `mannerly robots`.

use mannerly_tests::{Response, RunResult, Site, TestDirectory};
use serde_json::Value;

/// Starts a site that serves `response` at `/robots.txt`.
pub fn start_site_with_robots(response: Response) -> Site {
    let site = Site::http();
    site.serve("/robots.txt", response);
    site
}

/// Runs `mannerly robots` with no delay between requests.
pub fn run_robots(directory: &TestDirectory, args: &str) -> RunResult {
    directory.mannerly("robots").args(args).args("--delay 0ms").run()
}

/// Parses the JSON objects on stdout.
pub fn parse_json_objects(run: &RunResult) -> Vec<Value> {
    run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns the space-separated `fields` of each object, as an array of arrays.
#[track_caller]
pub fn select_fields(run: &RunResult, fields: &str) -> Value {
    let select = |object: &Value| {
        let get_field = |name| object.get(name).unwrap_or_else(|| panic!("no {name} in {object}")).clone();
        fields.split(' ').map(get_field).collect::<Value>()
    };
    parse_json_objects(run).iter().map(select).collect()
}

#[track_caller]
pub fn assert_stdout_contains(run: &RunResult, texts: &[&str]) {
    texts.iter().for_each(|text| assert!(run.stdout.contains(text), "no {text:?} in:\n{}", run.stdout));
}

#[track_caller]
pub fn assert_no_control_characters(run: &RunResult) {
    let is_control = |character: char| (character.is_control() && character != '\n') || character == '\u{202e}';
    assert!(!run.stdout.contains(is_control) && !run.stderr.contains(is_control), "{:?} {:?}", run.stdout, run.stderr);
}

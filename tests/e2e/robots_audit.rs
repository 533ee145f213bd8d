//! `mannerly robots audit`: one request list, written in each log format, must give the same result.

use std::io::Write;

use mannerly_tests::{Response, RunResult, TestDirectory};
use serde_json::{Value, json};

use crate::robots_support::{
    assert_no_control_characters, assert_stdout_contains, run_robots, select_fields, start_site_with_robots,
};

const RULES: &str =
    "User-agent: *\nDisallow: /private\nDisallow: /café\n\nUser-agent: SlowBot\nCrawl-delay: 10\nDisallow: /shop\n";
const FIELDS: &str = "agent requests read_robots violations examples peak_per_minute crawl_delay_breaches";
const GOOGLE: &str = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)";
const FIREFOX: &str = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0";
/// 2024-03-01 12:00:00 UTC.
const NOON: u32 = 1_709_294_400;

/// Seconds after noon, path and user-agent; not quite in order, as in a real log.
type LogEntry = (u32, &'static str, &'static str);
const LOG_ENTRIES: [LogEntry; 10] = [
    (0, "/robots.txt", GOOGLE),
    (1, "/shop", GOOGLE),
    (2, "/private/a", FIREFOX),
    (15, "/shop/1?x=1", "SlowBot/1.0 (\"quoted\")"),
    (10, "/private", "slowbot/2.0"),
    (25, "/shop/1?x=1", "SlowBot/1.0"),
    (59, "/private/b", "curl/8.5.0"),
    (60, "/", "curl/8.5.0"),
    (61, "/shop/2", "SlowBot/1.0"),
    (62, "/", GOOGLE),
];

fn build_expected_rows() -> Value {
    json!([
        ["SlowBot", 4, false, 3, ["/shop/1?x=1", "/shop/2"], 3, 1],
        ["curl", 2, false, 1, ["/private/b"], 1, 0],
        ["Googlebot", 3, true, 0, [], 2, 0],
        ["(browsers)", 1, false, 0, [], 1, 0],
    ])
}

fn format_common((second, path, _): LogEntry) -> String {
    format!(r#"192.0.2.1 - - [01/Mar/2024:13:{:02}:{:02} +0100] "GET {path} HTTP/1.1" 200 -"#, second / 60, second % 60)
}

fn format_apache(entry: LogEntry) -> String {
    format!(r#"{} "-" "{}""#, format_common(entry), entry.2.replace('"', "\\\""))
}

fn format_nginx(entry: LogEntry) -> String {
    format!(r#"{} "http://a.example/" "{}" "198.51.100.7""#, format_common(entry), entry.2.replace('"', "\\x22"))
}

fn format_caddy((second, path, agent): LogEntry) -> String {
    let request = json!({"host": "a.example", "uri": path, "headers": {"User-Agent": [agent]}});
    json!({"ts": f64::from(NOON + second) + 0.25, "logger": "http.log.access.log0", "msg": "", "request": request})
        .to_string()
}

fn build_log(format: impl Fn(LogEntry) -> String) -> String {
    LOG_ENTRIES.map(|entry| format(entry) + "\n").concat()
}

fn compress_gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn run_audit(log: impl AsRef<[u8]>, flags: &str) -> RunResult {
    let directory = TestDirectory::empty();
    directory.write("robots.txt", RULES);
    directory.write("access.log", log);
    run_robots(&directory, &format!("audit access.log --robots robots.txt {flags}"))
}

#[track_caller]
fn assert_expected_audit(log: impl AsRef<[u8]>) {
    let run = run_audit(log, "--json").assert_exit_code(0).assert_stderr_contains("can be forged");
    assert_eq!(select_fields(&run, FIELDS), build_expected_rows());
    assert!(!run.stderr.contains("unreadable"), "{run}");
}

#[test]
fn every_log_format_gives_the_expected_rows() {
    assert_expected_audit(build_log(format_apache));
    assert_expected_audit(build_log(format_nginx));
    assert_expected_audit(build_log(format_caddy));
    assert_expected_audit(build_log(|entry| format!("a.example:443 {}", format_apache(entry))));
    assert_expected_audit(build_log(|entry| {
        format_apache(entry).replace("GET /", "GET http://a.example/").replace("- - [", "- Jo Doe [")
    }));
    assert_expected_audit(build_log(|entry| format_caddy(entry).replace(".25", "250")));
    assert_expected_audit(build_log(format_caddy) + r#"{"level":"info","ts":1,"logger":"tls","msg":"renewed"}"#);
    assert_expected_audit(build_log(format_caddy) + &format_caddy(LOG_ENTRIES[1]).replace("log.access", "log.error"));
}

#[test]
fn compression_encoding_and_line_endings_do_not_change_the_result() {
    let text = build_log(format_apache);
    let (start, end) = text.split_at(100);
    assert_expected_audit([compress_gzip(start), compress_gzip(end)].concat());
    assert_expected_audit(compress_gzip(&build_log(format_caddy)));
    assert_expected_audit(zstd::encode_all(text.as_bytes(), 1).unwrap());
    assert_expected_audit(format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")));
    assert_expected_audit(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
}

#[test]
fn common_log_format_has_no_user_agent_and_prints_a_hint() {
    let run =
        run_audit(build_log(format_common), "--json").assert_exit_code(0).assert_stderr_contains("combined format");
    let examples = ["/private/a", "/private", "/private/b"];
    assert_eq!(select_fields(&run, FIELDS), json!([["(no user-agent)", 10, true, 3, examples, 7, 0]]));
}

#[test]
fn logs_can_be_in_any_order_and_rules_can_be_fetched_from_a_site() {
    let (directory, site, lines) =
        (TestDirectory::empty(), start_site_with_robots(Response::text(RULES)), LOG_ENTRIES.map(format_apache));
    directory.write("newer.log", lines[5..].join("\n"));
    let args = format!("robots audit newer.log - --json --robots {}", site.url("/"));
    let run = directory.mannerly(&args).stdin(&lines[..5].join("\n")).run().assert_exit_code(0);
    assert_eq!(select_fields(&run, FIELDS), build_expected_rows());
    site.serve("/robots.txt", Response::status(403));
    directory.mannerly(&args).run().assert_exit_code(2).assert_stderr_contains("returned HTTP 403");
}

#[test]
fn unreadable_lines_are_counted_and_the_first_is_printed_escaped() {
    let unusual_lines = [
        format_apache((0, "/caf\\xC3\\xA9\x1b[2J", "x\u{9b}")),
        format_apache((0, "/", "x")).replace("GET / HTTP/1.1", "-"),
    ];
    let text = format!("{}\n\n\x1b]0;title\x07\n{}", unusual_lines.join("\n"), &format_apache(LOG_ENTRIES[0])[..90]);
    let run = run_audit(&text, "")
        .assert_exit_code(0)
        .assert_stderr_contains("2 unreadable lines; the first is access.log, line 4");
    assert_stdout_contains(&run, &["violations", "disallowed: /caf%C3%A9"]);
    assert_no_control_characters(&run);
    assert_eq!(select_fields(&run_audit(&text, "--json"), "agent requests violations"), json!([["x", 2, 1]]));
}

#[test]
fn unreadable_log_is_an_error() {
    run_audit("[error] 12#0: open() failed\n", "").assert_exit_code(2).assert_stderr_contains("pass an access log");
    run_audit(build_log(format_apache).replace('\n', "\r"), "")
        .assert_exit_code(2)
        .assert_stderr_contains("1 unreadable line");
    run_audit(&compress_gzip(&build_log(format_apache))[..60], "")
        .assert_exit_code(2)
        .assert_stderr_contains("truncated");
    run_audit(r#"{"ts":1,"path":"/"}"#, "").assert_exit_code(2).assert_stderr_contains("1 unreadable line");
    run_audit("", "").assert_exit_code(0).assert_stderr_contains("0 requests");
}

#[test]
fn log_of_several_hosts_can_be_filtered_by_host() {
    let text = build_log(format_caddy) + &build_log(format_caddy).replace("a.example", "b.example:8443");
    run_audit(&text, "").assert_stderr_contains("several hosts: a.example, b.example");
    assert_eq!(
        select_fields(
            &run_audit(&text, "--json --host B.example").assert_stderr_contains("10 requests for other hosts"),
            FIELDS
        ),
        build_expected_rows()
    );
    run_audit(&text, "--host c.example")
        .assert_exit_code(2)
        .assert_stderr_contains("the logs contain a.example, b.example");
}

#[test]
fn agents_over_the_name_limit_share_one_row() {
    let text: String = (0..5100)
        .map(|number| format_apache((0, "/", "NAME")).replace("NAME", &format!("bot{number}")) + "\n")
        .collect();
    let rows = select_fields(&run_audit(text, "--json"), "agent requests");
    assert_eq!((rows.as_array().unwrap().len(), &rows[5000]), (5001, &json!(["(other bots)", 100])));
}

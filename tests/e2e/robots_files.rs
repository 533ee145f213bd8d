//! `mannerly robots check`, `lint` and `diff`.

use mannerly::robots::Code;
use mannerly_tests::{Response, Site, TestDirectory};
use serde_json::json;

use crate::robots_support::{assert_stdout_contains, run_robots, select_fields, start_site_with_robots};

const OLD_RULES: &str =
    "User-agent: *\nDisallow: /shop\nAllow: /shop/faq\nDisallow: /*PHPSESSID=\n\nUser-agent: GPTBot\nDisallow: /\n";
const NEW_RULES: &str = "User-agent: *\nDisallow: /blog\n\nUser-agent: Googlebot\nDisallow: /about\n";

fn create_directory_with_files() -> TestDirectory {
    let directory = TestDirectory::empty();
    directory.write("old.txt", OLD_RULES);
    directory.write("new.txt", NEW_RULES);
    directory
}

#[test]
fn check_prints_the_winning_rule_and_the_overridden_rules() {
    let run = run_robots(&create_directory_with_files(), "check --file old.txt --json https://a.example/shop/faq /x")
        .assert_exit_code(0);
    let beaten = json!([{"rule": "Disallow: /shop", "line": 2}]);
    assert_eq!(
        select_fields(&run, "url agent allowed rule line beaten"),
        json!([
            ["https://a.example/shop/faq", "mannerly", true, "Allow: /shop/faq", 3, beaten],
            ["/x", "mannerly", true, null, null, []]
        ])
    );
    let run = run_robots(&create_directory_with_files(), "check --file old.txt /shop/faq /shop")
        .assert_exit_code(1)
        .assert_stderr_contains("2 URLs: 1 disallowed");
    assert_stdout_contains(&run, &["beats line 2: Disallow: /shop", "disallowed  /shop"]);
}

#[test]
fn check_reads_urls_from_stdin_without_normalising_them() {
    let assert_verdicts = |input: &str, expected| {
        let run = create_directory_with_files()
            .mannerly("robots check --file old.txt --json")
            .stdin(input)
            .run()
            .assert_exit_code(1);
        assert_eq!(select_fields(&run, "url allowed"), expected);
    };
    assert_verdicts("https://u:pw@a.example/?PHPSESSID=1\r\n", json!([["https://a.example/?PHPSESSID=1", false]]));
    assert_verdicts("\u{feff}# paths\n/shop\n\na.example/b\n", json!([["/shop", false], ["a.example/b", true]]));
    create_directory_with_files().mannerly("robots check --file - /shop").stdin(OLD_RULES).run().assert_exit_code(1);
    create_directory_with_files()
        .mannerly("robots check --file - /shop")
        .run()
        .assert_exit_code(0)
        .assert_stderr_contains("is empty");
}

#[test]
fn check_gives_each_agent_its_own_group() {
    let run = run_robots(
        &create_directory_with_files(),
        "check --file old.txt /x --agent gptbot --agent * --agent GPTBot --json",
    )
    .assert_exit_code(1);
    assert_eq!(select_fields(&run, "agent group allowed"), json!([["gptbot", "gptbot", false], ["*", "*", true]]));
    assert_stdout_contains(
        &run_robots(&create_directory_with_files(), "check --file old.txt /x --agents search").assert_exit_code(0),
        &["verdict", "Bingbot"],
    );
    assert_stdout_contains(
        &run_robots(&create_directory_with_files(), "check --file old.txt /x --agents ai").assert_exit_code(1),
        &["line 7: Disallow: /"],
    );
}

#[test]
fn check_fetches_robots_txt_once_per_origin() {
    let sites = [Response::text(OLD_RULES), Response::status(404), Response::status(403), Response::status(500)]
        .map(start_site_with_robots);
    let join_urls = |sites: &[Site]| sites.iter().map(|site| site.url("/shop ")).collect::<String>();
    let run = run_robots(
        &create_directory_with_files(),
        &format!("check --json {} {}", join_urls(&sites[..3]), sites[0].url("/x")),
    )
    .assert_exit_code(1);
    let expected = json!([["rules", false], ["missing", true], ["denied", false], ["rules", true]]);
    assert_eq!(select_fields(&run, "state allowed"), expected);
    assert_eq!(sites[0].request_count(), 1);
    assert_stdout_contains(
        &run_robots(&create_directory_with_files(), &format!("check {}", join_urls(&sites))).assert_exit_code(2),
        &["unknown"],
    );
}

#[test]
fn invalid_input_or_unreachable_robots_txt_exits_with_2() {
    let (directory, failing_site) = (create_directory_with_files(), start_site_with_robots(Response::status(500)));
    let assert_usage_error =
        |args: &str, message| drop(run_robots(&directory, args).assert_exit_code(2).assert_stderr_contains(message));
    assert_usage_error("check --file gone.txt /x", "there is no file gone.txt");
    assert_usage_error("check /x", "--file");
    assert_usage_error("check --file old.txt", "no URL");
    assert_usage_error("check --file -", "stdin cannot hold both");
    assert_usage_error("check --file old.txt /x --agent a,b", "once for each");
    directory.write("views.tsv", "/a\t12\n");
    assert_usage_error("diff old.txt new.txt --urls views.tsv", "line 1: \"/a\\t12\" has several columns");
    assert_usage_error("lint .", "is a directory");
    assert_usage_error("lint htp://a.example", "did you mean");
    assert_usage_error("diff old.txt new.txt", "--urls");
    assert_usage_error("diff - - --urls old.txt", "only once");
    assert_usage_error("diff old.txt new.txt --urls -", "no URL");
    assert_usage_error("diff old.txt new.txt --dir gone", "gone");
    assert_usage_error(&format!("diff old.txt {} --urls -", failing_site.url("/")), "unreachable");
}

#[test]
fn lint_shows_the_line_and_a_fix_and_fails_only_on_errors() {
    let directory = create_directory_with_files();
    directory.write("draft.txt", "User-agent: *\nDisallow: tmp/\nNoindex: /x\n");
    let run = run_robots(&directory, "lint draft.txt --json")
        .assert_exit_code(1)
        .assert_stderr_contains("1 error, 1 warning");
    assert_eq!(
        select_fields(&run, "code severity line"),
        json!([["missing-slash", "error", 2], ["noindex", "warning", 3]])
    );
    let expected_output = ["draft.txt:2: error[missing-slash]", "2 | Disallow: tmp/", "fix: write `Disallow: /tmp/`"];
    assert_stdout_contains(&run_robots(&directory, "lint draft.txt"), &expected_output);
    assert_stdout_contains(
        &directory.mannerly("robots lint draft.txt").env("CLICOLOR_FORCE", "1").run(),
        &["\x1b[31m"],
    );
    directory
        .mannerly("robots lint -")
        .stdin("User-agent: *\nDisallow: /\n")
        .run()
        .assert_exit_code(0)
        .assert_stderr_contains("1 warning");
}

#[test]
fn lint_checks_the_file_name_location_and_content_type() {
    let (directory, site) =
        (create_directory_with_files(), start_site_with_robots(Response::ok("application/octet-stream", OLD_RULES)));
    site.serve("/blog/Robots.txt", Response::text(OLD_RULES));
    directory.write("Robots.TXT", OLD_RULES);
    directory.write("localhost", "Disallow: /x");
    let assert_lint_codes = |name: &str, codes| {
        assert_eq!(select_fields(&run_robots(&directory, &format!("lint --json {name}")), "code"), codes)
    };
    assert_lint_codes(&site.url("/any/page"), json!([["content-type"]]));
    assert_lint_codes(&site.url("/blog/Robots.txt"), json!([["file-name"], ["not-at-root"]]));
    assert_lint_codes("Robots.TXT", json!([["file-name"]]));
    assert_lint_codes("localhost", json!([["outside-group"]]));

    let lint_site = |response| {
        let site = start_site_with_robots(response);
        run_robots(&directory, &format!("lint {}", site.url("/")))
    };
    assert_stdout_contains(&lint_site(Response::html("<html>Not found")).assert_exit_code(1), &["error[html]"]);
    lint_site(Response::status(404)).assert_exit_code(0).assert_stderr_contains("there is no file");
    lint_site(Response::status(403)).assert_exit_code(2).assert_stderr_contains("returned HTTP 403");
}

#[test]
fn docs_list_every_lint_code() {
    for code in Code::ALL {
        let row = format!("| `{code}` | {} | {} |", code.severity(), code.description());
        assert!(include_str!("../../docs/robots.md").contains(&row), "missing: {row}");
    }
}

#[test]
fn diff_lists_changed_verdicts_and_fails_on_a_newly_blocked_url() {
    let directory = create_directory_with_files();
    directory.write("urls.txt", "/about\n/blog/1\n/shop/faq\n/shop/2\n");
    let run = run_robots(&directory, "diff old.txt new.txt --urls urls.txt --json")
        .assert_exit_code(1)
        .assert_stderr_contains("also name GPTBot, Googlebot");
    assert_eq!(
        select_fields(&run, "url agent before after rule old_rule"),
        json!([
            ["/blog/1", "mannerly", true, false, "Disallow: /blog", null],
            ["/shop/2", "mannerly", false, true, null, "Disallow: /shop"]
        ])
    );
    directory.write("urls.txt", "https://a.example/about\n");
    run_robots(&directory, "diff old.txt new.txt --urls urls.txt --agent GPTBot")
        .assert_exit_code(0)
        .assert_stderr_contains("0 newly blocked, 1 freed");
    let run = run_robots(&directory, "diff old.txt new.txt --urls urls.txt --named-agents --json").assert_exit_code(1);
    assert_eq!(select_fields(&run, "agent after"), json!([["GPTBot", true], ["Googlebot", false]]));
}

#[test]
fn diff_uses_crawled_and_blocked_urls_but_not_external_ones() {
    let (directory, site, other) =
        (create_directory_with_files(), start_site_with_robots(Response::text(OLD_RULES)), Site::http());
    site.serve_page("/", &["/blog/1", "/shop/2", &other.url("/blog/elsewhere")]);
    site.serve_page("/blog/1", &[]);
    directory.crawl(&site).run().assert_exit_code(0);
    for old in ["old.txt".to_owned(), site.url("/")] {
        let run = run_robots(&directory, &format!("diff {old} new.txt --dir state --json")).assert_exit_code(1);
        assert_eq!(
            select_fields(&run, "url after"),
            json!([[site.url("/blog/1"), false], [site.url("/shop/2"), true]])
        );
    }
}

#[test]
fn diff_fails_when_access_to_the_old_file_is_denied() {
    let (directory, site) = (TestDirectory::empty(), Site::http());
    site.serve("/robots.txt", Response::status(403));
    directory.write("new.txt", "User-agent: *\nDisallow: /");
    directory
        .mannerly(&format!("robots diff {} new.txt --urls -", site.url("/")))
        .stdin("/a")
        .run()
        .assert_exit_code(2)
        .assert_stderr_contains("403");
}

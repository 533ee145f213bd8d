use fastrand::Rng;
use mannerly_robots::{Finding, MAX_BYTES, Provenance, Robots, State, lint};

use crate::differential::random_text;

fn lint_file(file: impl AsRef<[u8]>) -> Vec<Finding> {
    lint(file.as_ref(), Provenance::default())
}

fn summarize(findings: &[Finding]) -> String {
    let format_finding =
        |finding: &Finding| finding.line.map_or(finding.code.to_string(), |n| format!("{n} {}", finding.code));
    findings.iter().map(format_finding).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_findings(file: impl AsRef<[u8]>, expected: &str) {
    assert_eq!(summarize(&lint_file(file)), expected);
}

/// Lints `lines` after `User-agent: *`, so the first of them is line 2.
#[track_caller]
fn assert_rule_findings(lines: &str, expected: &str) {
    assert_findings(format!("User-agent: *\n{lines}"), expected);
}

#[track_caller]
fn assert_provenance_findings(provenance: Provenance<'_>, expected: &str) {
    assert_eq!(summarize(&lint(b"", provenance)), expected);
}

#[test]
fn valid_file_has_no_findings() {
    assert_findings(
        "\u{feff}# Hello\r\nuser-agent : *\r\nDisallow: /admin/ # ours\r\nHost: a.example\r\nSitemap: HTTPS://a.example/s",
        "",
    );
}

#[test]
fn reports_wrong_name_location_and_content_type() {
    let unknown = Provenance::default();
    assert_provenance_findings(Provenance { file_name: Some("Robots.txt"), ..unknown }, "file-name");
    assert_provenance_findings(Provenance { url_path: Some("/robot.txt"), ..unknown }, "file-name");
    assert_provenance_findings(Provenance { url_path: Some("/blog/robots.txt"), ..unknown }, "not-at-root");
    assert_provenance_findings(Provenance { content_type: Some("text/html"), ..unknown }, "content-type");
    assert_provenance_findings(
        Provenance { url_path: Some("/robots.txt"), content_type: Some("Text/Plain; charset=utf-8"), ..unknown },
        "",
    );
}

#[test]
fn reports_files_that_are_not_utf8_text() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_findings("<!doctype html>\n<h1>Shop</h1>", "html");
    assert_findings(utf16("\u{feff}Disallow: /a"), "encoding, 1 outside-group");
    assert_findings(utf16("User-agent: *\nDisallow: /a"), "encoding");
    assert_findings(b"User-agent: * # caf\xe9\nDisallow: /caf\xe9", "2 encoding");
}

#[test]
fn reports_oversized_files() {
    let kib = format!("{}\n", "#".repeat(1023));
    assert_findings(kib.repeat(500), "");
    assert_findings(kib.repeat(600), "501 too-large");
    assert!(lint_file(kib.repeat(MAX_BYTES / 1000))[0].message.contains("2 MiB"));
}

#[test]
fn reports_malformed_keys() {
    assert_rule_findings(
        "Dissalow: /a\nDisallowed: /b\nUser agent: x\nDisallow: /",
        "2 misspelt-key, 3 misspelt-key, 4 misspelt-key",
    );
    assert_rule_findings("Disallow /a:b\nUser-agent x\nDisallow: /", "2 missing-colon, 3 missing-colon");
    assert_rule_findings(
        "Disalloow: /a\nAlow /b\n\u{feff}Disallow: /c",
        "2 unreadable-key, 3 unreadable-key, 4 unreadable-key",
    );
    assert_rule_findings("/old/\nBelow: the rules", "2 unknown-line, 3 unknown-line");
    assert_rule_findings("Noindex: /a", "2 noindex");
}

#[test]
fn reports_invalid_values() {
    assert_findings(
        "User-agent: *bot*\nUser-agent: a, b\nUser-agent: * Disallow: /",
        "1 bad-agent, 2 bad-agent, 3 bad-agent",
    );
    assert_rule_findings("Crawl-delay: slow\nRequest-rate: 5", "2 bad-delay, 3 bad-delay");
    assert_rule_findings("Sitemap: /sitemap.xml", "2 relative-sitemap");
    assert_rule_findings("Disallow: admin/\nAllow: ?page\nDisallow: *.pdf", "2 missing-slash, 3 missing-slash");
    assert_rule_findings("Disallow: https://a.example/b", "2 full-url");
    assert_rule_findings("Disallow: /a, /b", "2 several-paths");
}

#[test]
fn reports_sensitive_paths() {
    assert_rule_findings(
        "Disallow: /Backup/\nDisallow: /.git*\nDisallow: /db/shop.sql$",
        "2 sensitive-path, 3 sensitive-path, 4 sensitive-path",
    );
    assert_rule_findings("Disallow: /*.sql$\nDisallow: /secret-santa\nAllow: /secrets", "");
}

#[test]
fn reports_lines_that_google_parses_differently() {
    let long = format!("Disallow: /{}", "a".repeat(20_000));
    for line in ["Disallow: /a b", "Disallow: /%7Ejo", "Allow: /a/index.html", "Disallow: /robots.txt", &long] {
        assert_rule_findings(line, "2 google-differs");
    }
    assert_findings("User-agent: Googlebot\nCrawl-delay: 1", "2 google-differs");
    assert_rule_findings("Crawl-delay: 1\nDisallow: /a%20b", "");
}

#[test]
fn reports_shadowed_rules() {
    assert_rule_findings("Disallow: /a\nAllow: /%61", "2 never-wins, 3 google-differs");
    assert_rule_findings("Allow: /a\nUser-agent: *\nDisallow: /a*", "2 never-wins");
    assert_rule_findings("Allow: *.pdf\nDisallow: /*.pdf", "2 never-wins");
    assert_rule_findings("Allow: */a\nDisallow: /*/a", "");
    assert_rule_findings("Allow: /a\nDisallow: /a$\nDisallow: /b\nDisallow: /b", "");
}

#[test]
fn reports_group_errors() {
    assert_findings("Sitemap: https://a.example/s\nDisallow: /a", "2 outside-group");
    assert_rule_findings("Crawl-delay: 1\n\nUser-agent: rude\nDisallow: /a", "2 joined-groups");
    assert_rule_findings("Disallow: /", "2 blocks-everything");
    assert_rule_findings("Disallow: /\nAllow: /public", "");
    assert_findings("User-agent: rude\nDisallow: /", "");
}

#[test]
fn reports_named_group_that_omits_wildcard_rules() {
    assert_rule_findings("Disallow: /cart\nUser-agent: bot\nDisallow: /old", "3 drops-general-rules");
    assert_rule_findings("Disallow: /cart\nUser-agent: bot", "3 drops-general-rules");
    assert_rule_findings("Disallow: /cart\nUser-agent: bot\nDisallow: /c", "");
    assert_rule_findings("Disallow: /cart\nUser-agent: bot\nAllow: /", "");
    assert_rule_findings("User-agent: bot\nDisallow: /cart\nUser-agent: bot\nDisallow: /old", "");
}

#[test]
fn a_finding_has_its_source_line_and_a_fix() {
    let findings = lint_file("User-agent: *\r\n\r\nDisallow:\thttp://a.example/b\x1b # why");
    assert_eq!(findings[0].source.as_deref(), Some("Disallow: http://a.example/b%1B # why"));
    assert!(findings[0].fix.starts_with("write `Disallow: /b%1B`"));
}

#[test]
fn findings_over_the_limit_are_counted() {
    let findings = lint_file("junk\n".repeat(250));
    assert_eq!(findings.len(), 100);
    assert!(findings[99].message.ends_with("(and 150 more like this)"));
}

#[test]
fn redundant_findings_are_omitted() {
    assert_rule_findings("Noindex: /a\nNoindex: /b\nNofollow: /c", "2 noindex");
    assert_rule_findings("Disallow: /a\nUser-agent: AdsBot-Google-Mobile\nDisallow: /b", "");
    assert_rule_findings(
        "Disallow: /a\nUser-agent: AdsBot-Google\nUser-agent: x\nDisallow: /b",
        "3 drops-general-rules",
    );
}

#[test]
fn random_input_causes_no_panic_and_no_control_characters() {
    let fragments: Vec<_> =
        "\nUser-agent:|\nAllow:|\nDisallow|\nSitemap:|\nCrawl-delay:|\nRequest-rate:|http://|*|/|$|%|:|#| |\r|\x1b|\u{9b}|\u{a0}|é|a|1|e9|,"
            .split('|')
            .collect();
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let mut file = random_text(rng, &fragments, 60).into_bytes();
        file.insert(rng.usize(..=file.len()), rng.u8(..));
        let robots = Robots::parse(&file, "a");
        let mut output = State::of(200, &file).to_string() + &robots.sitemaps().concat();
        output.extend(
            robots
                .verdict(&random_text(rng, &fragments, 5))
                .rule()
                .into_iter()
                .chain(robots.rules())
                .map(|rule| rule.to_string()),
        );
        output.extend(
            lint_file(&file)
                .into_iter()
                .flat_map(|findings| [findings.message, findings.fix, findings.source.unwrap_or_default()]),
        );
        assert!(!output.contains(char::is_control), "seed {seed}: {output:?}");
    }
}

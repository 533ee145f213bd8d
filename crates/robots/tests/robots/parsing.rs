use mannerly_robots::{MAX_BYTES, Robots, product_token};

/// Asserts which patterns apply to the crawler `bot9`.
#[track_caller]
fn assert_patterns(file: impl AsRef<[u8]>, expected: &[&str]) {
    let robots = Robots::parse(file.as_ref(), "bot9");
    assert_eq!(robots.rules().map(|rule| rule.pattern()).collect::<Vec<_>>(), expected);
}

#[track_caller]
fn assert_delay(lines: &str, seconds: Option<f64>) {
    let robots = Robots::parse(format!("User-agent: *\n{lines}").as_bytes(), "bot9");
    assert_eq!(robots.crawl_delay().map(|delay| delay.as_secs_f64()), seconds);
}

#[test]
fn extracts_product_tokens() {
    for (user_agent, token) in [
        ("mannerly/0.1", "mannerly"),
        (" MJ12bot (+https://example.org)", "MJ12bot"),
        ("Mozilla/5.0 (compatible; my_bot/1.0)", "my_bot"),
        ("Mozilla/5.0 (compatible; my-bot; +https://example.org)", "my-bot"),
        ("Mozilla/5.0 (X11) AppleWebKit/537.36 (KHTML, like Gecko; compatible; bot/2; +x) Safari/537.36", "bot"),
        ("Mozilla/4.0 (compatible; MSIE 8.0)", "Mozilla"),
        ("mine/1.0 (compatible; other/2.1)", "mine"),
        ("(é)", ""),
    ] {
        assert_eq!(product_token(user_agent), token);
    }
}

#[test]
fn a_token_is_matched_whole_with_its_digits() {
    assert_patterns("User-agent: BOT9/1.0\nDisallow: /a", &["/a"]);
    assert_patterns("User-agent: bot\nUser-agent: bot99\nUser-agent: *x\nUser-agent:\nDisallow: /a", &[]);
    assert_eq!(Robots::parse(b"User-agent:\nDisallow: /", "").group(), None);
}

#[test]
fn named_groups_merge_and_replace_the_wildcard_group() {
    let file = "User-agent: bot9\nAllow: /a\nUser-agent: *\nAllow: /b\nUser-agent: Bot9\nUser-agent: x\nAllow: /c";
    assert_patterns(file, &["/a", "/c"]);
    assert_patterns("User-agent: *\nDisallow: /\nUser-agent: bot9", &[]);
    for (token, agent, lines) in [("bot9", "bot9", &[1, 5][..]), ("other", "*", &[3])] {
        let robots = Robots::parse(file.as_bytes(), token);
        assert_eq!(robots.group().map(|group| (group.agent(), group.lines())), Some((agent, lines)));
    }
}

#[test]
fn only_a_rule_ends_a_group_header() {
    assert_patterns("Disallow: /a\nUser-agent: *\nDisallow: /b", &["/b"]);
    assert_patterns("User-agent: bot9\nCrawl-delay: 1\n\nHost: x\nSitemap: /s\nUser-agent: x\nDisallow: /a", &["/a"]);
    assert_patterns("User-agent: bot9\nDisallow:\nUser-agent: x\nDisallow: /a", &[]);
}

#[test]
fn malformed_lines_are_parsed() {
    assert_patterns("useragent: *\ndissallow: /a\ndissalow: /b\ndisalow: /c", &["/a", "/b", "/c"]);
    assert_patterns("User Agent: *\ndiasllow: /a\ndisallaw: /b\nDisallowed: /c", &["/a", "/b", "/c"]);
    assert_patterns("user-agent bot9\ndisallow /a:b\nDisallow :\u{a0}/c\u{a0}", &["/a:b", "/c"]);
    assert_patterns("User-agent: *\nDisallow robots from here\nDisallow-note: /a", &[]);
    let robots = Robots::parse(b"Sitemap: https://a.example/1\nSitemap:\nUser-agent: x\nsite-map: /2", "bot9");
    assert_eq!(robots.sitemaps(), ["https://a.example/1", "/2"]);
}

#[test]
fn decodes_by_byte_order_mark() {
    let file = "\u{feff}User-agent: *\r\nDisallow: /é";
    assert_patterns(file, &["/é"]);
    assert_patterns(b"\xef\xbbUser-agent: *\nDisallow: /a", &["/a"]);
    assert_patterns(file.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(), &["/é"]);
    assert_patterns(file.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>(), &["/é"]);
}

#[test]
fn lines_have_any_length() {
    let long = format!("/{}", "a".repeat(1_000_000));
    assert_patterns(format!("User-agent: *\nDisallow: {long}\nAllow: /b"), &[&long, "/b"]);
}

#[test]
fn line_truncated_by_the_size_limit_is_ignored() {
    let file = |within: &str, beyond: &str| {
        let head = "User-agent: *\nDisallow: /a\n";
        format!("{head}{}\n{within}{beyond}", "#".repeat(MAX_BYTES - head.len() - 1 - within.len()))
    };
    assert_patterns(file("Allow: /a", "/public\n"), &["/a"]);
    assert_patterns(file("Allow: /a", ""), &["/a"]);
    assert_patterns(file("User-agent: bot9", "9\n"), &["/a"]);
    assert_patterns(file("Allow: /b", "\nAllow: /c"), &["/a", "/b"]);
    assert_patterns(file("Allow: /b\n", "Allow: /c"), &["/a", "/b"]);
}

#[test]
fn parses_delay_values() {
    assert_delay("Crawl-delay: .5", Some(0.5));
    assert_delay("Crawl-delay: 1,5", Some(1.5));
    assert_delay("Crawl-delay: 10 seconds", Some(10.0));
    assert_delay("Crawl-delay: 1e308", Some(31_536_000.0));
    assert_delay("Crawl-delay: 1e999 days", Some(31_536_000.0));
    assert_delay("Crawl-delay: NaN\nCrawl-delay: -1\nCrawl-delay: slow\nCrawl-delay:", None);
    assert_delay("Request-rate: 2/5", Some(2.5));
    assert_delay("Request-rate: 10 / 1m 0800-1700", Some(6.0));
    assert_delay("Request-rate: 0/5\nRequest-rate: 5\nRequest-rate: inf/1e999\nRequest-rate: NaN/1", None);
}

#[test]
fn longest_applicable_delay_wins() {
    assert_delay("Crawl-delay: 2\nRequest-rate: 1/7\nDisallow: /a\nCrawl-delay: 3", Some(7.0));
    assert_delay("User-agent: other\nCrawl-delay: 4", Some(4.0));
    assert_delay("Crawl-delay: 1\nUser-agent: other\nCrawl-delay: 600", Some(1.0));
    assert_delay("Crawl-delay: 9\nUser-agent: bot9\nDisallow: /a", None);
}

use mannerly_robots::{
    Access::{self, Allow, Disallow},
    Robots,
};

fn parse_rules(rules: &str) -> Robots {
    Robots::parse(format!("User-agent: *\n{rules}").as_bytes(), "mannerly")
}

#[track_caller]
fn assert_access(rules: &str, path: &str, expected: Access) {
    assert_eq!(parse_rules(rules).verdict(path).allowed(), expected == Allow, "{path} under {rules:?}");
}

#[test]
fn longest_rule_wins_and_allow_wins_a_tie() {
    assert_access("Disallow: /shop\nAllow: /shop/faq", "/shop/faq", Allow);
    assert_access("Allow: /shop\nDisallow: /shop/cart", "/shop/cart", Disallow);
    assert_access("Disallow: /shop\nAllow: /shop", "/shop", Allow);
    assert_access("Allow: /shop\nDisallow: /shop*", "/shop", Disallow);
    assert_access("Allow: /shop\nDisallow: /shop$", "/shop", Disallow);
    assert_access("Disallow: /shop", "/Shop", Allow);
    assert_access("Disallow:", "/", Allow);
}

#[test]
fn wildcards_and_anchors() {
    assert_access("Disallow: /*.pdf$", "/a.pdf.pdf", Disallow);
    assert_access("Disallow: /*.pdf$", "/a.pdf?page=2", Allow);
    assert_access("Disallow: /ab*b$", "/ab", Allow);
    assert_access("Disallow: *?sort", "/list?sort=1", Disallow);
    assert_access("Disallow: /a$b", "/a$b", Disallow);
    assert_access("Disallow: /$", "", Disallow);
    assert_access("Disallow: /?q", "?q=1", Disallow);
}

#[test]
fn missing_slash_is_added_only_to_disallow() {
    assert_access("Disallow: admin/", "/admin/users", Disallow);
    assert_access("Disallow: admin/", "/old/admin/", Allow);
    assert_access("Disallow: /\nAllow: public/", "/public/", Disallow);
    assert_access("Allow: /a\nDisallow: *a", "/a", Allow);
}

#[test]
fn percent_encoding_is_normalised_on_both_sides() {
    assert_access("Disallow: /%7Ejo", "/~jo", Disallow);
    assert_access("Disallow: /admin", "/%61dmin", Disallow);
    assert_access("Disallow: /café menu", "/caf%c3%a9%20menu", Disallow);
    assert_access("Disallow: /caf%c3%a9", "/café", Disallow);
    assert_access("Disallow: /{id}?q='", "/%7Bid%7D?q=%27", Disallow);
    assert_access("Disallow: /a%2fb", "/a%2Fb", Disallow);
    assert_access("Disallow: /a%2Fb", "/a/b", Allow);
    assert_access("Disallow: /100%", "/100%", Disallow);
    assert_access("Disallow: /a%2A", "/a*", Disallow);
    assert_access("Disallow: /a%2A", "/ab", Allow);
    assert_access("Disallow: /a%24", "/a$b", Disallow);
    assert_access("Disallow: /a%24", "/a", Allow);
}

#[test]
fn only_robots_txt_is_always_allowed() {
    assert_access("Disallow: /", "/robots.txt", Allow);
    assert_access("Disallow: /", "/robots.txt.bak", Disallow);
    assert_access("Disallow: /\nAllow: /index.html", "/", Disallow);
}

#[test]
fn verdict_lists_matching_rules_by_precedence() {
    let robots = parse_rules("Disallow: /\r\n\rdisallow:/café/x # old\nAllow: /café\nDisallow: /other");
    let rules = robots.verdict("/café/x").rule().into_iter().chain(robots.beaten("/café/x"));
    let formatted: Vec<_> = rules.map(|rule| format!("{} {rule}", rule.line())).collect();
    assert_eq!(formatted, ["4 Disallow: /café/x", "5 Allow: /café", "2 Disallow: /"]);
    assert_eq!(Robots::default().verdict("/").rule(), None);
}

#[test]
fn rule_displays_no_control_characters() {
    let robots = Robots::parse(b"User-agent: *\nDisallow: /\x1b[2J\xe9", "mannerly");
    assert_eq!(robots.verdict("/%1B[2J%E9").rule().unwrap().to_string(), "Disallow: /%1B[2J%E9");
}

#[test]
fn matching_does_not_backtrack() {
    let rule = format!("Disallow: /{}*b", "*a".repeat(2000));
    assert_access(&rule, &format!("/{}", "a".repeat(8000)), Allow);
    assert_access(&rule, &format!("/{}b", "a".repeat(8000)), Disallow);
}

#[test]
fn heap_bytes_counts_only_applicable_rules() {
    let rules: String = (0..10_000).map(|n| format!("Disallow: /*/item-{n}/\n")).collect();
    assert!((rules.len()..3 * rules.len()).contains(&parse_rules(&rules).heap_bytes()));
    assert_eq!(Robots::parse(format!("User-agent: other\n{rules}").as_bytes(), "mannerly").heap_bytes(), 0);
}

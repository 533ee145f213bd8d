//! Checks on individual lines.

use super::{
    finding::Code,
    paths,
    report::{Report, format_excerpt},
};
use crate::{
    agent::AgentPattern,
    delay,
    syntax::{Directive, Key, Line, Source},
};

/// Extension keys that other software defines.
const EXTENSION_KEYS: &[&str] =
    &["acap-", "clean-param", "comment", "content-signal", "content-usage", "host", "license", "visit-time"];
const MAX_KEY_EDIT_DISTANCE: usize = 2;
/// Google's parser truncates lines to this length.
const GOOGLE_LINE_BYTES: usize = 16_663;

pub(super) fn check_lines(source: &Source<'_>, report: &mut Report) {
    for line in source.lines() {
        match line.parse_directive() {
            Some(directive) => {
                check_syntax(&line, directive.key, report);
                check_value(&directive, report);
            }
            None => check_unknown_line(&line, report),
        }
    }
}

/// Returns the text in the key position, and whether a colon follows it.
fn extract_raw_key(line: &Line<'_>) -> (String, bool) {
    let text = format_excerpt(line.text);
    let (key, rest) = text.split_at(text.find([':', '/', '*']).unwrap_or(text.len()));
    (key.trim().to_owned(), rest.starts_with(':'))
}

fn check_syntax(line: &Line<'_>, key: Key, report: &mut Report) {
    let name = key.name();
    let (raw_key, has_colon) = extract_raw_key(line);
    let first_word = raw_key.split_whitespace().next().unwrap_or_default();
    if !first_word.eq_ignore_ascii_case(name) {
        let message = format!("Mannerly reads this as `{name}`, but a strict crawler ignores the line");
        report.add(Code::MisspeltKey, line.number, message, format!("write `{name}:`"));
    } else if !has_colon || first_word != raw_key {
        let message = format!("no colon follows `{name}`, so a strict crawler ignores the line");
        report.add(Code::MissingColon, line.number, message, format!("write `{name}:`"));
    }
    if str::from_utf8(line.text).is_err() {
        let (message, fix) = match key {
            Key::Allow | Key::Disallow => (
                "this line is not UTF-8, so it does not match the URLs that browsers encode from the same characters",
                "save the file as UTF-8, or percent-encode the path",
            ),
            _ => ("this line is not UTF-8, so crawlers may not decode its value", "save the file as UTF-8"),
        };
        report.add(Code::Encoding, line.number, message, fix);
    }
    if line.text.len() > GOOGLE_LINE_BYTES {
        let message = format!("Mannerly reads this whole line, but Google only its first {GOOGLE_LINE_BYTES} bytes");
        report.add(Code::GoogleDiffers, line.number, message, "shorten the line");
    }
}

fn check_unknown_line(line: &Line<'_>, report: &mut Report) {
    if EXTENSION_KEYS.iter().any(|key| line.starts_with(key)) {
        return;
    }
    if line.starts_with("noindex") || line.starts_with("nofollow") {
        let fix = "use `<meta name=\"robots\">` or an `X-Robots-Tag` header on the page, and let it be crawled";
        return report.add(
            Code::Noindex,
            line.number,
            "this is not a robots.txt directive, and crawlers ignore it",
            fix,
        );
    }
    match suggest_key(&extract_raw_key(line).0.to_ascii_lowercase()) {
        Some(name) => {
            let message = format!("this looks like `{name}`, but crawlers cannot read it and ignore the line");
            let fix = format!("start the line with `{name}:`, with no other character before it");
            report.add(Code::UnreadableKey, line.number, message, fix);
        }
        None => {
            let fix = match paths::strip_scheme(line.text) {
                Some(_) => "if this is a sitemap, put `Sitemap:` before it on the same line",
                None if extract_raw_key(line).0.to_ascii_lowercase().ends_with("sitemap") => {
                    "write just `Sitemap:`, which covers every kind of sitemap"
                }
                None => "give it a key such as `Disallow:`, or make it a comment with `#`",
            };
            report.add(Code::UnknownLine, line.number, "crawlers ignore this line", fix);
        }
    }
}

fn suggest_key(raw_key: &str) -> Option<&'static str> {
    let edit_distance = |name: &str| strsim::osa_distance(raw_key, &name.to_ascii_lowercase());
    let names = Key::ALL.into_iter().map(Key::name);
    let candidates = names.filter(|name| name.len().abs_diff(raw_key.chars().count()) <= MAX_KEY_EDIT_DISTANCE);
    // Short keys permit fewer edits, since too many words are within two edits of `allow`.
    let (distance, name) = candidates.map(|name| (edit_distance(name), name)).min()?;
    (distance <= MAX_KEY_EDIT_DISTANCE.min(name.len() / 3)).then_some(name)
}

fn check_value(directive: &Directive<'_>, report: &mut Report) {
    match directive.key {
        Key::UserAgent => check_agent(directive, report),
        Key::Allow | Key::Disallow => paths::check_rule_path(directive, report),
        Key::Sitemap if !directive.value.is_empty() && paths::strip_scheme(directive.value).is_none() => {
            let message = "a sitemap needs a full URL, and crawlers may ignore this one";
            report.add(Code::RelativeSitemap, directive.line, message, "start it with `https://` and the host name");
        }
        Key::CrawlDelay | Key::RequestRate if delay::parse_delay(directive).is_none() => {
            let fix = "write `Crawl-delay: 5` for a request every 5 seconds";
            report.add(Code::BadDelay, directive.line, "this value is invalid, so no crawler applies the delay", fix);
        }
        Key::Sitemap | Key::CrawlDelay | Key::RequestRate => {}
    }
}

fn check_agent(directive: &Directive<'_>, report: &mut Report) {
    let (message, fix) = match AgentPattern::parse(directive.value) {
        AgentPattern::Invalid => (
            "this names no crawler: a name starts with a letter or digit, and has no wildcards".to_owned(),
            "write the crawler's name alone, or `*` for all",
        ),
        AgentPattern::Wildcard if directive.value != b"*" => {
            ("everything after the `*` is ignored".to_owned(), "put each directive on its own line")
        }
        AgentPattern::Named(name) if directive.value.get(name.len()) == Some(&b',') => {
            (format!("only `{}` is matched here", format_excerpt(name)), "write one `User-agent` line for each crawler")
        }
        AgentPattern::Wildcard | AgentPattern::Named(_) => return,
    };
    report.add(Code::BadAgent, directive.line, message, fix);
}

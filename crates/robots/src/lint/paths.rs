//! Checks on the path of one `Allow` or `Disallow` line.

use memchr::{memchr, memchr_iter, memmem};

use super::{
    finding::Code,
    report::{Report, format_excerpt},
};
use crate::{
    pattern::decode_leading_escape,
    robots::ROBOTS_PATH,
    syntax::{Directive, Key},
};

/// Path segments that suggest confidential data. `admin` and `private` are too common to be informative.
const SENSITIVE_NAMES: &[&str] = &[
    ".env",
    ".git",
    ".htpasswd",
    ".ssh",
    ".svn",
    "backup",
    "backups",
    "confidential",
    "credentials",
    "id_rsa",
    "passwords",
    "phpinfo.php",
    "phpmyadmin",
    "secret",
    "secrets",
];
const SENSITIVE_SUFFIXES: &[&str] = &[".bak", ".pem", ".sql", ".sql.gz", ".sqlite"];

pub(super) fn check_rule_path(rule: &Directive<'_>, report: &mut Report) {
    let name = rule.key.name();
    if let Some(host_and_path) = strip_scheme(rule.value) {
        let path = memchr(b'/', host_and_path).map_or("/".into(), |start| format_excerpt(&host_and_path[start..]));
        let fix = format!("write `{name}: {path}`, in the robots.txt of the host that it is meant for");
        report.add(Code::FullUrl, rule.line, "a rule takes only a path, so this one matches nothing", fix);
    } else if !matches!(rule.value, [] | [b'/' | b'*', ..]) {
        let path = format_excerpt(rule.value);
        let message = match rule.key {
            Key::Disallow => format!("Mannerly reads this path as `/{path}`, but for Google it matches nothing"),
            _ => "this path has no leading slash, so it matches nothing".to_owned(),
        };
        let fix = format!("write `{name}: /{path}`, or `{name}: /*{path}` to match it anywhere in a URL");
        report.add(Code::MissingSlash, rule.line, message, fix);
    } else if [" /", "\t/", ",/"].iter().any(|separator| memmem::find(rule.value, separator.as_bytes()).is_some()) {
        let fix = format!("write one `{name}:` line for each path");
        report.add(Code::SeveralPaths, rule.line, "these paths are read as a single one", fix);
    } else if let Some((message, fix)) = find_google_difference(rule) {
        report.add(Code::GoogleDiffers, rule.line, message, fix);
    }
    if rule.key == Key::Disallow && is_sensitive(&String::from_utf8_lossy(rule.value).to_ascii_lowercase()) {
        let message = "this discloses the path: robots.txt is public, is not access control, \
                       and keeps no URL out of an index";
        report.add(
            Code::SensitivePath,
            rule.line,
            message,
            "remove the content or require authentication for it, and remove the rule",
        );
    }
}

/// Returns the text after `http://` or `https://`.
pub(super) fn strip_scheme(value: &[u8]) -> Option<&[u8]> {
    ["http://", "https://"].into_iter().find_map(|scheme| {
        let (start, rest) = value.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme.as_bytes()).then_some(rest)
    })
}

fn find_google_difference(rule: &Directive<'_>) -> Option<(&'static str, &'static str)> {
    let path = rule.value;
    let mut escapes = memchr_iter(b'%', path).filter_map(|start| decode_leading_escape(&path[start..]));
    if path.contains(&b' ') {
        Some(("Mannerly reads the space as `%20`, but for Google it matches no URL", "write `%20` for each space"))
    } else if escapes.any(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)) {
        Some((
            "Mannerly matches a needlessly encoded character in either form, but Google only as it is written here",
            "add the same rule with letters, digits and `-._~` unencoded",
        ))
    } else if rule.key == Key::Allow && (path.ends_with(b"/index.html") || path.ends_with(b"/index.htm")) {
        Some((
            "Google also applies this to the directory's own URL, but Mannerly does not",
            "if that is intended, add an `Allow` for the directory that ends in `/$`",
        ))
    } else if rule.key == Key::Disallow && path == ROBOTS_PATH.as_bytes() {
        Some(("Google's parser applies this rule, but for Mannerly /robots.txt is always allowed", "remove the rule"))
    } else {
        None
    }
}

fn is_sensitive(path: &str) -> bool {
    // A wildcard, as in `/*.sql$`, discloses no location.
    let literal = path.split(['*', '?']).next().unwrap_or_default().trim_end_matches('$');
    literal.split('/').any(|name| SENSITIVE_NAMES.contains(&name))
        || SENSITIVE_SUFFIXES.iter().any(|suffix| literal.ends_with(suffix))
}

//! Removal of session IDs, which give one page a new URL in every session.

use super::parameters::has_prefix;

/// Parameters that are a session ID regardless of their value.
const SESSION_NAMES: [&str; 9] =
    ["jsessionid", "phpsessid", "cfid", "cftoken", "oscsid", "zenid", "cgisessid", "xtcsid", "force_sid"];
/// Classic ASP appends random letters to this name.
const ASP_PREFIX: &str = "aspsessionid";
/// Parameters that may also identify content, each with the minimum length at which a random value counts as a session
/// ID. `sid` needs more than the 24 digits of a MongoDB ID; `s` is vBulletin's.
const AMBIGUOUS_NAMES: [(&str, usize); 6] =
    [("sessionid", 16), ("session_id", 16), ("sessid", 16), ("session", 26), ("sid", 26), ("s", 32)];
const QUERY_SEPARATORS: [char; 2] = ['&', ';'];

/// Returns the path without `;jsessionid=…` and `/(S(…))/`, or `None` if it has neither.
pub(super) fn strip_from_path(path: &str) -> Option<String> {
    memchr::memchr2(b';', b'(', path.as_bytes())?;
    let mut segments: Vec<String> = path.split('/').map(strip_from_segment).collect();
    if let Some(last) = segments.last_mut().filter(|last| is_cookieless_segment(last)) {
        last.clear();
    }
    segments.retain(|segment| !is_cookieless_segment(segment));
    Some(segments.join("/")).filter(|stripped| stripped != path)
}

fn strip_from_segment(segment: &str) -> String {
    let mut parts = segment.split(';');
    let name = parts.next();
    name.into_iter().chain(parts.filter(|parameter| !is_session(parameter))).collect::<Vec<_>>().join(";")
}

/// ASP.NET's `(S(id))`, which may hold other tickets too: `(X(1)S(id))`.
fn is_cookieless_segment(segment: &str) -> bool {
    let Some(tickets) = segment.strip_prefix('(').and_then(|rest| rest.strip_suffix("))")) else { return false };
    tickets.split(')').all(|ticket| matches!(ticket.as_bytes(), [b'A'..=b'Z', b'(', _, ..]))
        && tickets.split(')').any(|ticket| ticket.starts_with('S'))
}

pub(super) fn is_in_query(query: &str) -> bool {
    query.split(QUERY_SEPARATORS).any(is_session)
}

pub(super) fn strip_from_query(query: &str) -> String {
    let is_kept = |parameter: &&str| !is_session(parameter.trim_end_matches(QUERY_SEPARATORS));
    let mut kept: String = query.split_inclusive(QUERY_SEPARATORS).filter(is_kept).collect();
    kept.truncate(kept.trim_end_matches(QUERY_SEPARATORS).len());
    kept
}

fn is_session(parameter: &str) -> bool {
    let Some((name, value)) = parameter.split_once('=') else { return false };
    SESSION_NAMES.iter().any(|known| name.eq_ignore_ascii_case(known))
        || has_prefix(name, ASP_PREFIX)
        || AMBIGUOUS_NAMES
            .iter()
            .any(|&(known, length)| value.len() >= length && name.eq_ignore_ascii_case(known) && looks_random(value))
}

/// Whether `value` mixes letters and digits. Dashes are allowed only among hex digits, as in a UUID; elsewhere they
/// indicate a slug.
fn looks_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    (bytes.iter().all(u8::is_ascii_alphanumeric) || bytes.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-'))
        && bytes.windows(2).any(|pair| matches!(pair, [b'0'..=b'9', b'A'..=b'z']))
}

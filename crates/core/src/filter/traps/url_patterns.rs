//! The patterns that follow from a URL's path, and the parts of a URL that the other patterns are built from.

use crate::PageUrl;
use crate::model::trap::{PatternKind, UrlPattern};

const MAX_PATTERN_BYTES: usize = 200;
/// Bounds the work for one URL.
pub(super) const MAX_URL_PARTS: usize = 24;
/// Query parameter names for a page number or an offset, besides those that contain `pag`.
const PAGING_NAMES: [&str; 9] = ["p", "pg", "start", "st", "offset", "ofs", "skip", "from", "seite"];
pub(super) const NUMBER_PLACEHOLDER: &str = "{n}";

pub(super) fn build_pattern(kind: PatternKind, mut text: String) -> UrlPattern {
    text.truncate(text.floor_char_boundary(MAX_PATTERN_BYTES));
    UrlPattern { kind, text }
}

/// The path, section and site patterns of `url`, in that order.
pub(super) fn list_broad_patterns(url: &PageUrl) -> Vec<UrlPattern> {
    std::iter::successors(Some(build_pattern(PatternKind::Path, mask_digits(url.path()))), get_parent).collect()
}

/// The next broader pattern of a path or section pattern.
pub(super) fn get_parent(pattern: &UrlPattern) -> Option<UrlPattern> {
    match pattern.kind {
        PatternKind::Path => Some(build_pattern(PatternKind::Section, format!("{}/*", get_section(&pattern.text)))),
        PatternKind::Section => Some(build_pattern(PatternKind::Site, "/*".into())),
        _ => None,
    }
}

/// The first segment of `path` with its leading slash, or an empty string for the root.
pub(super) fn get_section(path: &str) -> &str {
    path.match_indices('/').nth(1).map_or(path, |(index, _)| &path[..index]).trim_end_matches('/')
}

/// Replaces each run of digits, except in percent-encoded bytes.
pub(super) fn mask_digits(text: &str) -> String {
    let (mut masked, mut escape_end) = (String::with_capacity(text.len()), 0);
    for (index, character) in text.char_indices() {
        if !character.is_ascii_digit() || index < escape_end {
            escape_end = if character == '%' { index + 3 } else { escape_end };
            masked.push(character);
        } else if !masked.ends_with(NUMBER_PLACEHOLDER) {
            masked.push_str(NUMBER_PLACEHOLDER);
        }
    }
    masked
}

/// The names and values of the query, without page numbers.
pub(super) fn iter_parameters(url: &PageUrl) -> impl Iterator<Item = (&str, &str)> {
    split_query(url).filter(|parameter| !is_page_number(parameter)).take(MAX_URL_PARTS)
}

pub(super) fn split_query(url: &PageUrl) -> impl Iterator<Item = (&str, &str)> {
    let pairs = url.query().unwrap_or_default().split(['&', ';']).filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")))
}

pub(super) fn is_page_number((name, value): &(&str, &str)) -> bool {
    value.parse::<u32>().is_ok() && {
        let name = name.to_ascii_lowercase();
        (name.contains("pag") && !name.contains("per") && !name.contains("size")) || PAGING_NAMES.contains(&&*name)
    }
}

/// The archive pattern of a URL without a query whose last segment is a number.
pub(super) fn find_archive_pattern(url: &PageUrl) -> Option<UrlPattern> {
    let (_, segment) = url.path_and_query().trim_end_matches('/').rsplit_once('/')?;
    let is_numbered = url.query().is_none() && segment.parse::<u32>().is_ok();
    is_numbered.then(|| build_pattern(PatternKind::Archive, mask_digits(url.path())))
}

/// Whether `url` is a further page of the listing `referrer`, and has no other parameter than its page number.
pub(super) fn is_further_page(url: &PageUrl, referrer: &PageUrl) -> bool {
    url.query().is_some() && url.path() == referrer.path() && iter_parameters(url).next().is_none()
}

/// The relative reference by which `referrer` leads to `url`, if `url` is in a subdirectory of its directory.
pub(super) fn get_nested_reference<'a>(url: &'a PageUrl, referrer: &PageUrl) -> Option<&'a str> {
    let reference = url.path_and_query().strip_prefix(get_directory(referrer))?;
    (url.origin() == referrer.origin() && get_directory(url) != get_directory(referrer)).then_some(reference)
}

fn get_directory(url: &PageUrl) -> &str {
    url.path().trim_end_matches(|character| character != '/')
}

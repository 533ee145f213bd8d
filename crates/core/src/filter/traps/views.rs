//! Recognizes the URLs that a site derives from each of its pages, such as its edit form, history or print version.

use percent_encoding::percent_decode_str;

use super::url_patterns::{MAX_URL_PARTS, NUMBER_PLACEHOLDER, build_pattern, is_page_number, split_query};
use crate::PageUrl;
use crate::model::trap::{PatternKind, UrlPattern};

/// The characters that separate the parts of a template. Other punctuation belongs to a page's name.
const DELIMITERS: [char; 6] = ['/', '?', '&', '=', ':', ';'];

/// The words that identify a page: those of its query values, or else of its last path segment.
pub(super) struct PageName(Vec<String>);

impl PageName {
    pub fn new(url: &PageUrl) -> Self {
        let name = if url.query().is_some() {
            // A lone `p=12` is an identifier.
            let is_lone = split_query(url).count() == 1;
            let parameters = split_query(url).filter(|parameter| is_lone || !is_page_number(parameter));
            parameters.map(|(_, value)| value).collect::<Vec<_>>().join(" ")
        } else {
            let segment = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            [".html", ".htm", ".php", ".aspx"].iter().fold(segment, |name, end| name.trim_end_matches(end)).to_owned()
        };
        Self(split_words(&decode(&name)).take(MAX_URL_PARTS).map(str::to_owned).collect())
    }

    pub fn occurs_in(&self, url: &PageUrl) -> bool {
        let target = decode(url.path_and_query());
        !self.0.is_empty() && self.0.iter().all(|expected| split_words(&target).any(|word| word == expected))
    }
}

/// Returns the template of `url` with `*` for the name of `referrer`, or `None` if `url` does not name `referrer`.
pub(super) fn find_view_pattern(url: &PageUrl, referrer: &PageUrl) -> Option<UrlPattern> {
    let name = PageName::new(referrer);
    if url.host() != referrer.host() || !name.occurs_in(url) {
        return None;
    }
    let mut target = decode(url.path_and_query());
    if referrer.query().is_none() {
        target = target.replace(decode(referrer.path()).trim_end_matches('/'), "/*");
    }
    let mut template = String::new();
    for part in target.split_inclusive(DELIMITERS) {
        let text = part.trim_end_matches(DELIMITERS);
        if split_words(text).any(|word| name.0.iter().any(|known| known == word)) {
            let other_words = split_words(text).filter(|word| !name.0.iter().any(|known| known == word));
            template.extend(other_words.map(mask_number).chain(["*"]));
        } else {
            template.push_str(mask_number(text));
        }
        template.push_str(&part[text.len()..]);
    }
    // A name with a namespace, such as `Talk:Io`, has the same views as one without.
    Some(build_pattern(PatternKind::View, template.replace("*:*", "*")))
}

/// For each parameter of a query with several: its value, and the template in which that value is variable.
pub(super) fn iter_redirect_patterns(url: &PageUrl) -> impl Iterator<Item = (&str, UrlPattern)> {
    let parameters = split_query(url).take(MAX_URL_PARTS);
    parameters.filter(|_| split_query(url).nth(1).is_some()).map(|(variable, value)| {
        let pairs =
            split_query(url).map(|(name, value)| format!("{name}={}", if name == variable { "*" } else { value }));
        (value, build_pattern(PatternKind::Redirect, format!("{}?{}", url.path(), pairs.collect::<Vec<_>>().join("&"))))
    })
}

/// The template of `url` whose variable value is the name of its redirect `target`.
pub(super) fn find_redirect_pattern(url: &PageUrl, target: &PageUrl) -> Option<UrlPattern> {
    let name = PageName::new(target).0;
    let mut patterns = iter_redirect_patterns(url).filter(|_| !name.is_empty() && url.host() == target.host());
    patterns.find(|(value, _)| split_words(&decode(value)).eq(&name)).map(|(_, pattern)| pattern)
}

fn mask_number(text: &str) -> &str {
    if text.contains(|character: char| character.is_ascii_digit()) { NUMBER_PLACEHOLDER } else { text }
}

/// Control characters become spaces, since a template is printed.
fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().replace(char::is_control, " ")
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}

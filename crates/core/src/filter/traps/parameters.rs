//! Finds the query parameters that do not change a page, such as unknown session IDs and tracking parameters.

use xxhash_rust::xxh3::xxh3_64;

use super::pattern_table::Observation;
use super::recent_fingerprints::{RecentFingerprints, hash_parts};
use super::url_patterns::{build_pattern, iter_parameters, split_query};
use crate::PageUrl;
use crate::model::record::Content;
use crate::model::trap::{PatternKind, TrapState, UrlPattern};

/// With fewer values, each is judged alone: `lang=en` may be the default, which says nothing about `lang=fr`.
const MIN_INTERCHANGEABLE_VALUES: u64 = 5;

/// Two patterns for each parameter of `url`: with any value, and with its value.
pub(super) fn iter_parameter_patterns(url: &PageUrl) -> impl Iterator<Item = UrlPattern> {
    iter_parameters(url)
        .flat_map(|(name, value)| [build_parameter_pattern(name, "*"), build_parameter_pattern(name, value)])
}

/// Returns `url` without the parameter of `pattern`, or `None` if that is another kind of pattern.
pub fn remove_parameter(url: &PageUrl, pattern: &UrlPattern) -> Option<PageUrl> {
    let (name, _) =
        pattern.text.strip_prefix("/*?")?.split_once('=').filter(|_| pattern.kind == PatternKind::Parameter)?;
    PageUrl::parse(&format_without(url, name)).ok().filter(|remainder| remainder != url)
}

/// Compares the page with those whose URL differs in one parameter. `text` is the fingerprint of its text.
pub(super) fn observe_parameters(
    recent: &mut RecentFingerprints,
    state: &TrapState,
    (url, content): (&PageUrl, &Content),
    text: u64,
) -> Vec<(UrlPattern, Observation)> {
    let (mut observations, host) = (Vec::new(), xxh3_64(url.host().as_bytes()));
    let canonical = content.canonical.as_ref().filter(|canonical| canonical.path() == url.path());
    for (name, value) in iter_parameters(url) {
        let base = format_without(url, name);
        let (is_new_base, is_new_text) = insert_page(recent, state, &base, text);
        let is_ignored_by_canonical = canonical.is_some_and(|url| split_query(url).all(|(other, _)| other != name));
        if !content.is_repeat && !is_new_base {
            let patterns = ["*", value].map(|value| build_parameter_pattern(name, value));
            observations.extend(patterns.map(|pattern| (pattern, Observation::Productive)));
        } else if content.is_repeat && (!is_new_text || is_ignored_by_canonical) {
            let value = if count_value(recent, state, host, (name, value)) { "*" } else { value };
            // Each base counts once: a run of missing items, `?id=7` to `?id=99`, does not show that `id` is ignored.
            if recent.insert(state, hash_parts(0, &["counted", &base, name, value])) {
                observations.push((build_parameter_pattern(name, value), Observation::Strong));
            }
        }
    }
    insert_page(recent, state, url.as_str(), text);
    observations
}

/// Returns whether `url` is new, and whether `text` is new for it.
fn insert_page(recent: &mut RecentFingerprints, state: &TrapState, url: &str, text: u64) -> (bool, bool) {
    (recent.insert(state, hash_parts(0, &["url", url])), recent.insert(state, hash_parts(text, &["text", url])))
}

/// Returns whether the parameter has had [`MIN_INTERCHANGEABLE_VALUES`]. Each new value takes the first free slot.
fn count_value(recent: &mut RecentFingerprints, state: &TrapState, host: u64, (name, value): (&str, &str)) -> bool {
    let mut slots = (0..MIN_INTERCHANGEABLE_VALUES).map(|slot| hash_parts(host ^ slot, &["slot", name]));
    if recent.insert(state, hash_parts(host, &["value", name, value])) {
        slots.clone().any(|slot| recent.insert(state, slot));
    }
    slots.all(|slot| recent.contains(state, slot))
}

fn build_parameter_pattern(name: &str, value: &str) -> UrlPattern {
    build_pattern(PatternKind::Parameter, format!("/*?{name}={value}"))
}

fn format_without(url: &PageUrl, name: &str) -> String {
    let pairs = url.query().unwrap_or_default().split_inclusive(['&', ';']);
    let query: String = pairs.filter(|pair| pair.split(['=', '&', ';']).next() != Some(name)).collect();
    let query = query.trim_end_matches(['&', ';']);
    format!("{}{}{}{query}", url.origin(), url.path(), if query.is_empty() { "" } else { "?" })
}

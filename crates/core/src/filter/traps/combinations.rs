//! Recognizes faceted search, in the query or in the path.
//!
//! Filters are values that a site offers as alternatives, each added to a URL of the same length, and then also
//! combines. The keys of a hierarchy, such as book, chapter and verse, are each added at a different length.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::recent_fingerprints::{RecentFingerprints, hash_parts};
use super::url_patterns::{MAX_URL_PARTS, build_pattern, get_section, iter_parameters, mask_digits};
use crate::PageUrl;
use crate::model::trap::{PatternKind, TrapState, UrlPattern};

const MIN_FILTER_COUNT: usize = 3;
/// The level of a value that replaced another, as in a form whose every field is always in the query.
const REPLACED: usize = 0;
/// Real pages also have a few keys that vary independently, such as chapter, edition and language.
const MAX_INDEPENDENT_KEYS: usize = 4;

/// The query values of a URL or, if it has none, the path segments that are not numbers. Lists are split into items.
pub(super) struct UrlValues<'a> {
    url: &'a PageUrl,
    values: Vec<(&'a str, &'a str)>,
    is_query: bool,
}

impl<'a> UrlValues<'a> {
    pub fn new(url: &'a PageUrl) -> Self {
        Self::from_part(url, iter_parameters(url).next().is_some())
    }

    fn from_part(url: &'a PageUrl, is_query: bool) -> Self {
        let split_list = |(name, list): (&'a str, &'a str)| {
            let items = list.split([',', '|', '+', '~']).flat_map(|part| part.split("%2C"));
            items.flat_map(|part| part.split("%7C")).map(move |item| (name, item))
        };
        let values = if is_query {
            iter_parameters(url).flat_map(split_list).take(MAX_URL_PARTS).collect()
        } else {
            let segments = url.path().split('/').filter(|segment| !segment.bytes().all(|byte| byte.is_ascii_digit()));
            segments.map(|segment| ("", segment)).flat_map(split_list).take(MAX_URL_PARTS).collect()
        };
        Self { url, values, is_query }
    }

    pub fn is_query(&self) -> bool {
        self.is_query
    }

    pub fn may_be_combination(&self) -> bool {
        self.values.len() >= MIN_FILTER_COUNT
    }

    pub fn get_pattern(&self) -> UrlPattern {
        build_combination_pattern(self.url, self.is_query)
    }

    /// Records the value that the link from `referrer` added or replaced, if that is all that it changed.
    pub fn record_change(&self, recent: &mut RecentFingerprints, state: &TrapState, referrer: &'a PageUrl) {
        let previous = Self::from_part(referrer, self.is_query).values;
        let new_values = self.values.iter().filter(|value| !previous.contains(value));
        let level = match (self.is_query, new_values.clone().count(), self.values.len().checked_sub(previous.len())) {
            (true, ..) if referrer.path() != self.url.path() => return,
            // A filter in the path can be two segments, as in `/color/red`.
            (_, 1, Some(1)) | (false, 2, Some(2)) => self.values.len(),
            (true, 1, Some(0)) => REPLACED,
            _ => return,
        };
        new_values.for_each(|value| _ = recent.insert(state, self.hash_value(level, *value)));
    }

    /// Returns the fingerprints of the filters that the URL combines, or nothing if it is not a combination.
    pub fn find_filters(&self, recent: &RecentFingerprints, state: &TrapState) -> Vec<u32> {
        let levels = (0..=self.values.len().saturating_sub(MIN_FILTER_COUNT - 1)).filter(|_| self.may_be_combination());
        let candidates = levels.map(|level| {
            let hashes = self.values.iter().map(|value| self.hash_value(level, *value));
            let filters: Vec<_> = hashes.filter(|hash| recent.contains(state, *hash)).collect();
            let min_count = if level == REPLACED { MAX_INDEPENDENT_KEYS + 1 } else { MIN_FILTER_COUNT };
            if filters.len() >= min_count { filters } else { Vec::new() }
        });
        candidates.max_by_key(Vec::len).unwrap_or_default()
    }

    /// Whether the URL looks like a filtered version of `referrer`, and not like its next page or month.
    pub fn is_variation_of(&self, referrer: &'a PageUrl) -> bool {
        let previous = Self::from_part(referrer, self.is_query).values;
        if self.is_query {
            self.values.len() > MIN_FILTER_COUNT
                || mask_digits(self.url.path_and_query()) != mask_digits(referrer.path_and_query())
        } else {
            self.values.len() > previous.len() && previous.iter().all(|value| self.values.contains(value))
        }
    }

    fn hash_value(&self, level: usize, (name, value): (&str, &str)) -> u32 {
        let seed = xxh3_64_with_seed(self.url.host().as_bytes(), level as u64);
        hash_parts(seed, &["filter", get_section(self.url.path()), name, value])
    }
}

pub(super) fn build_combination_pattern(url: &PageUrl, is_query: bool) -> UrlPattern {
    let suffix = if is_query { "*?*&*&*" } else { "/*/*/*" };
    let section = mask_digits(get_section(url.path()));
    build_pattern(
        PatternKind::Combination,
        format!("{}{suffix}", if is_query && section.is_empty() { "/" } else { &section }),
    )
}

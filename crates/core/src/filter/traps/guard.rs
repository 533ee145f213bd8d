//! Judges URL patterns by what their pages yield.
//!
//! An infinite set of URLs is reached through its own pages, so skipping the URLs that only unproductive pages link to
//! ends it, and loses nothing that a productive page links to. The other kinds of pattern multiply productive
//! pages instead. They are skipped whoever links to them, and so need more specific evidence.

use std::sync::Arc;

use super::combinations::{UrlValues, build_combination_pattern};
use super::parameters::{iter_parameter_patterns, observe_parameters};
use super::pattern_table::{Observation, is_sample_index};
use super::recent_fingerprints::{RecentFingerprints, hash_parts, store_fingerprints};
use super::url_patterns::{
    build_pattern, find_archive_pattern, get_nested_reference, is_further_page, is_page_number, iter_parameters,
    list_broad_patterns, split_query,
};
use super::views::{PageName, find_redirect_pattern, find_view_pattern, iter_redirect_patterns};
use crate::PageUrl;
use crate::address::get_registrable_domain;
use crate::model::outcome::{Outcome, SkipReason};
use crate::model::outlinks::Outlink;
use crate::model::record::{Content, UrlRecord};
use crate::model::trap::{PatternKind, Trap, TrapEvidence, TrapState, UrlPattern};
use crate::text_fingerprints::TextFingerprints;

/// A page whose new blocks differ from known ones only in numbers needs this many to be productive.
const MIN_NEW_NUMBERS: u32 = 8;
/// With this many indexable pages, or an indexable seed, a site is taken to use `noindex` selectively.
const MIN_INDEXABLE_PAGES: u8 = 10;
/// A query with this many filters is evidence of faceted search even if its page has new text.
const MIN_CONCLUSIVE_FILTERS: usize = 4;

const MAX_VIEWS_PER_REFERRER: u64 = 3;

/// What to do with a URL that has not been requested.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Accept,
    /// Its pattern is suspect, so it is fetched last.
    Defer,
    /// Its pattern is cut, but it is fetched last to test that.
    Sample,
    Skip(Arc<TrapEvidence>),
}

/// A page after its result has been applied to its record.
#[derive(Clone, Copy)]
pub struct FetchedPage<'a> {
    pub url: &'a PageUrl,
    pub record: &'a UrlRecord,
    /// [`TextFingerprints::text`].
    pub text: u64,
    /// Its outlinks that were new and are now queued.
    pub queued_urls: &'a [PageUrl],
    /// It links to a page below its own path that was already fetched or queued.
    pub has_known_child: bool,
}

/// The part of the guard that is not stored. Each method takes the stored state of the URL's host.
#[derive(Debug)]
pub struct TrapGuard {
    allows_repeats: bool,
    allows_filters: bool,
    recent: RecentFingerprints,
}

impl TrapGuard {
    pub fn new(allowed_traps: &[Trap]) -> Self {
        let [allows_repeats, allows_filters] = [Trap::Repeats, Trap::Filters].map(|trap| allowed_traps.contains(&trap));
        Self { allows_repeats, allows_filters, recent: RecentFingerprints::default() }
    }

    /// Whether `allowed_traps` leaves the guard anything to skip.
    pub fn is_needed(allowed_traps: &[Trap]) -> bool {
        !(allowed_traps.contains(&Trap::Repeats) && allowed_traps.contains(&Trap::Filters))
    }

    pub fn allows_repeats(&self) -> bool {
        self.allows_repeats
    }

    /// Sets `is_repeat` and `is_recursive` of the new `content` of a page. `record` is from before this response.
    pub fn classify_page(
        &mut self,
        state: &mut TrapState,
        (url, record): (&PageUrl, &UrlRecord),
        (content, outlinks): (&mut Content, &[Outlink]),
        fingerprints: &TextFingerprints,
    ) {
        if !content.noindex {
            let weight = if record.discovery_path.depth == 0 { MIN_INDEXABLE_PAGES } else { 1 };
            state.indexable_count = state.indexable_count.saturating_add(weight).min(MIN_INDEXABLE_PAGES);
        }
        let mut has_new_text = self.insert_text(state, get_registrable_domain(url.host()), fingerprints);
        // A productive listing is followed to its end, even if other listings have shown its entries.
        let referrer = record.discovery_path.referrer.as_ref();
        if !record.is_low_value && referrer.is_some_and(|referrer| is_further_page(url, referrer)) {
            has_new_text |= self.insert_text(state, &format!("{}{}", url.origin(), url.path()), fingerprints);
        }
        let is_productive = has_new_text && !is_selective_noindex(state, content);
        // A page stays productive. One that was not needs a change, since this process may not know the site's text.
        content.is_repeat =
            record.content().filter(|earlier| !earlier.is_body_skipped).map_or(!is_productive, |earlier| {
                let has_changed = (earlier.text_hash, earlier.noindex) != (content.text_hash, content.noindex);
                earlier.is_repeat && !(is_productive && has_changed)
            });
        let referrer = referrer.filter(|_| content.is_repeat);
        content.is_recursive =
            referrer.and_then(|referrer| get_nested_reference(url, referrer)).is_some_and(|reference| {
                outlinks.iter().any(|outlink| get_nested_reference(&outlink.to, url) == Some(reference))
            });
    }

    /// Counts a page after its first fetch. Returns whether queued URLs of its host may now be skipped or deferred.
    pub fn record_page(&mut self, state: &mut TrapState, page: FetchedPage<'_>) -> bool {
        let FetchedPage { url, record, text, .. } = page;
        let Some(content) = record.content() else { return false };
        let mut observations = observe_parameters(&mut self.recent, state, (url, content), text);
        if let Some(referrer) = &record.discovery_path.referrer {
            observations.extend(self.observe_combination(state, page, referrer, content));
            if content.is_repeat || state.patterns.iter().any(|state| state.pattern.kind == PatternKind::View) {
                observations.extend(self.observe_view(state, page, referrer, content));
            }
        }
        if page.has_known_child || !state.patterns.is_empty() {
            observations.extend(observe_archive(page, content));
        }
        if content.is_repeat {
            observations.extend(list_broad_patterns(url).into_iter().map(|pattern| (pattern, Observation::Weak)));
            observations.extend(content.is_recursive.then(|| (build_nesting_pattern(), Observation::Strong)));
        } else if !state.patterns.is_empty() {
            observations.extend(observe_productive_page(url, record));
        }
        state.apply_observations(url, observations)
    }

    /// Counts a redirect. Returns the same as [`Self::record_page`].
    pub fn record_redirect(state: &mut TrapState, url: &PageUrl, target: &PageUrl, is_target_new: bool) -> bool {
        let observation = if is_target_new { Observation::Productive } else { Observation::Strong };
        state.apply_observations(
            url,
            find_redirect_pattern(url, target).map(|pattern| (pattern, observation)).into_iter().collect(),
        )
    }

    /// Resets the patterns of a page that was counted as unproductive, but has led to a productive page or changed.
    pub fn credit_page(&self, state: &mut TrapState, url: &PageUrl, record: &UrlRecord) {
        let values = UrlValues::new(url);
        let view = record.discovery_path.referrer.as_ref().and_then(|referrer| find_view_pattern(url, referrer));
        let combination = (!values.find_filters(&self.recent, state).is_empty()).then(|| values.get_pattern());
        let specific = view.into_iter().chain(combination).map(|pattern| (pattern, Observation::Productive));
        state.apply_observations(url, specific.chain(observe_productive_page(url, record)).collect());
    }

    /// `is_referrer_recursive` is [`Content::is_recursive`] of the referrer. It may be `false` unless
    /// [`Self::needs_referrer`].
    pub fn check_url(
        &self,
        state: &mut TrapState,
        url: &PageUrl,
        record: &UrlRecord,
        is_referrer_recursive: bool,
    ) -> Verdict {
        let referrer = record.discovery_path.referrer.as_ref();
        let Some(referrer) = referrer.filter(|_| state.has_suspect_pattern()) else { return Verdict::Accept };
        let is_variation = UrlValues::new(url).is_variation_of(referrer);
        let mut verdict = Verdict::Accept;
        for pattern in self.list_patterns(state, (url, record), referrer, is_referrer_recursive) {
            let trap = match pattern.kind {
                PatternKind::Combination => Trap::Filters,
                _ if self.allows_repeats => continue,
                PatternKind::Parameter => Trap::Filters,
                PatternKind::Nesting => Trap::Repeats,
                _ if is_variation => Trap::Filters,
                _ => Trap::Repeats,
            };
            let index = state.find_pattern(&pattern).filter(|_| !(self.allows_filters && trap == Trap::Filters));
            let Some(state) = index.map(|index| &mut state.patterns[index]) else { continue };
            if let Some(example) = state.cut_example.clone().filter(|_| !record.is_trap_sample) {
                // A URL has one chance to be sampled, so a refresh repeats the previous decisions.
                if !matches!(record.outcome, Outcome::Skipped(SkipReason::Trap(_) | SkipReason::TrapPattern(_))) {
                    state.match_count += 1;
                    if is_sample_index(state.match_count) {
                        return Verdict::Sample;
                    }
                }
                return Verdict::Skip(Arc::new(TrapEvidence { trap, pattern, page_count: state.page_count, example }));
            } else if state.is_suspect() {
                verdict = Verdict::Defer;
            }
        }
        verdict
    }

    /// Whether the verdict on `url` may depend on the record of its referrer.
    pub fn needs_referrer(state: &TrapState, url: &PageUrl, record: &UrlRecord) -> bool {
        record.is_low_value
            && has_suspect_kind(state, PatternKind::Nesting)
            && record
                .discovery_path
                .referrer
                .as_ref()
                .is_some_and(|referrer| get_nested_reference(url, referrer).is_some())
    }

    /// The patterns that apply to `url` and may be suspect, the most specific first.
    fn list_patterns(
        &self,
        state: &TrapState,
        (url, record): (&PageUrl, &UrlRecord),
        referrer: &PageUrl,
        is_referrer_recursive: bool,
    ) -> Vec<UrlPattern> {
        let mut patterns = Vec::new();
        // A server that redirects to a URL with a parameter may need it.
        if has_suspect_kind(state, PatternKind::Parameter) && record.discovery_path.hops == 0 {
            patterns.extend(iter_parameter_patterns(url));
        }
        if has_suspect_kind(state, PatternKind::View) && !record.has_other_referrers {
            patterns.extend(find_view_pattern(url, referrer));
        }
        if has_suspect_kind(state, PatternKind::Redirect) {
            patterns.extend(iter_redirect_patterns(url).map(|(_, pattern)| pattern));
        }
        if has_suspect_kind(state, PatternKind::Archive) {
            patterns.extend(find_archive_pattern(url));
        }
        if has_suspect_kind(state, PatternKind::Combination) {
            // An earlier decision holds even if the fingerprints that it rested on are forgotten.
            let values = UrlValues::new(url);
            match &record.outcome {
                Outcome::Skipped(SkipReason::TrapPattern(evidence))
                    if evidence.pattern.kind == PatternKind::Combination =>
                {
                    patterns.push(evidence.pattern.clone());
                }
                Outcome::Skipped(SkipReason::Trap(Trap::Filters)) if values.may_be_combination() => {
                    patterns.push(build_combination_pattern(url, true));
                }
                _ if !values.find_filters(&self.recent, state).is_empty() => patterns.push(values.get_pattern()),
                _ => {}
            }
        }
        if record.is_low_value {
            patterns.extend(is_referrer_recursive.then(build_nesting_pattern));
            patterns.extend(list_broad_patterns(url));
        }
        patterns
    }

    /// Returns whether the page has text that is new to `scope`, a domain or a listing.
    fn insert_text(&mut self, state: &mut TrapState, scope: &str, fingerprints: &TextFingerprints) -> bool {
        let scope = hash_parts(0, &[scope]);
        let (mut has_new_block, mut new_number_count, mut known_hashes) = (false, 0u32, Vec::new());
        let stores_known_hashes = state.has_suspect_pattern();
        let mut insert = |hash: u32| {
            let is_new = self.recent.insert(state, hash ^ scope);
            known_hashes.extend((stores_known_hashes && !is_new).then_some(hash ^ scope));
            is_new
        };
        for block in &fingerprints.blocks {
            // Removing the URL's words must not make a known block look new.
            let has_new_words = insert(block.words);
            has_new_block |= (block.non_url_words == block.words || insert(block.non_url_words)) && has_new_words;
            if block.number_count > 0 && insert(block.words_and_numbers) {
                new_number_count = new_number_count.saturating_add(block.number_count);
            }
        }
        let has_new_text = has_new_block || new_number_count >= MIN_NEW_NUMBERS;
        if !has_new_text {
            store_fingerprints(state, &known_hashes);
        }
        has_new_text
    }

    fn observe_combination(
        &mut self,
        state: &mut TrapState,
        FetchedPage { url, queued_urls, .. }: FetchedPage<'_>,
        referrer: &PageUrl,
        content: &Content,
    ) -> Option<(UrlPattern, Observation)> {
        let values = UrlValues::new(url);
        values.record_change(&mut self.recent, state, referrer);
        let may_matter = content.is_repeat || values.is_query() || !state.patterns.is_empty();
        let filters =
            Some(may_matter.then(|| values.find_filters(&self.recent, state))?).filter(|all| !all.is_empty())?;
        let observation = if values.is_query() && queued_urls.iter().any(|queued| queued.query().is_none()) {
            Observation::Useful
        } else if content.is_repeat {
            Observation::Strong
        } else if values.is_query() && filters.len() >= MIN_CONCLUSIVE_FILTERS {
            Observation::Weak
        } else {
            return Some((values.get_pattern(), Observation::Productive));
        };
        store_fingerprints(state, &filters);
        Some((values.get_pattern(), observation))
    }

    fn observe_view(
        &mut self,
        state: &TrapState,
        FetchedPage { url, queued_urls, .. }: FetchedPage<'_>,
        referrer: &PageUrl,
        content: &Content,
    ) -> Option<(UrlPattern, Observation)> {
        let (pattern, name) = (find_view_pattern(url, referrer)?, PageName::new(referrer));
        let is_pagination = url.query().is_some()
            && iter_parameters(url).count() <= iter_parameters(referrer).count()
            && split_query(url).any(|parameter| is_page_number(&parameter));
        let observation = if !content.is_repeat {
            return Some((pattern, Observation::Productive));
        } else if queued_urls.iter().any(|queued| !name.occurs_in(queued)) {
            return Some((pattern, Observation::Useful));
        } else if is_selective_noindex(state, content) || content.canonical.as_ref() == Some(referrer) {
            Observation::Strong
        } else if url.query().is_some()
            && !is_pagination
            && (referrer.query().is_none() || referrer.path() == url.path())
        {
            // Of two paths with one query, the one that was discovered second may be the real page.
            Observation::Weak
        } else {
            return None;
        };
        // A view is something that every page has, so one referrer cannot supply all of the evidence.
        let mut slots =
            (0..MAX_VIEWS_PER_REFERRER).map(|slot| hash_parts(slot, &["view", referrer.as_str(), &pattern.text]));
        slots.any(|slot| self.recent.insert(state, slot)).then_some((pattern, observation))
    }
}

fn observe_archive(page: FetchedPage<'_>, content: &Content) -> Option<(UrlPattern, Observation)> {
    let pattern = find_archive_pattern(page.url)?;
    let is_other_page = |url: &PageUrl| url.query().is_none() && find_archive_pattern(url).as_ref() != Some(&pattern);
    if !content.is_repeat || page.queued_urls.iter().any(is_other_page) {
        Some((pattern, Observation::Productive))
    } else {
        page.has_known_child.then_some((pattern, Observation::Strong))
    }
}

/// Only a page that a broad pattern would have skipped can reopen it.
fn observe_productive_page(url: &PageUrl, record: &UrlRecord) -> impl Iterator<Item = (UrlPattern, Observation)> {
    let observation = if record.is_low_value { Observation::Productive } else { Observation::Useful };
    let referrer = record.discovery_path.referrer.as_ref().filter(|_| record.is_trap_sample);
    let nesting = referrer.and_then(|referrer| get_nested_reference(url, referrer)).map(|_| build_nesting_pattern());
    list_broad_patterns(url).into_iter().chain(nesting).map(move |pattern| (pattern, observation))
}

fn is_selective_noindex(state: &TrapState, content: &Content) -> bool {
    content.noindex && state.indexable_count >= MIN_INDEXABLE_PAGES
}

fn has_suspect_kind(state: &TrapState, kind: PatternKind) -> bool {
    state.patterns.iter().any(|state| state.pattern.kind == kind && state.is_suspect())
}

fn build_nesting_pattern() -> UrlPattern {
    build_pattern(PatternKind::Nesting, "/**/".into())
}

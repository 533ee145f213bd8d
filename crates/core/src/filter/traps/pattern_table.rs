//! Counts each pattern's consecutive unproductive pages, and decides when it is suspect, cut or reopened.

use std::sync::Arc;

use super::url_patterns::get_parent;
use crate::PageUrl;
use crate::model::trap::{PatternKind, PatternState, TrapEvidence, TrapState, UrlPattern};

const MAX_PATTERNS_PER_HOST: usize = 128;
/// The score from which a pattern's URLs are fetched last.
const SUSPECT_SCORE: u32 = 20;
/// A narrower pattern with this score is cut in place of a broad one that has reached its limit.
const MIN_NARROWER_SCORE: u32 = 100;
const STRONG_WEIGHT: u32 = 4;
/// A site has many kinds of view, each of which is requested until it reaches its limit.
const STRONG_VIEW_WEIGHT: u32 = 7;
/// How many updates of other patterns one page of evidence outlasts in a full table.
const RETENTION_PER_PAGE: u64 = 16;

/// What one page shows about one of its patterns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Observation {
    /// It was productive, and would have been skipped if the pattern were cut.
    Productive,
    /// It was productive, or led to a new page, but says nothing about the URLs that the pattern skips.
    Useful,
    /// It was unproductive.
    Weak,
    /// It was unproductive, and the site says so or it is an exact copy.
    Strong,
}

/// Whether the URL with the one-based `index` among those of a cut pattern is fetched as a sample. The number of
/// samples grows with the square root, so it is finite even if every sample links to more URLs of the pattern.
pub fn is_sample_index(index: u64) -> bool {
    let quotient = index / 8;
    index % 8 == 1 && quotient.isqrt().pow(2) == quotient
}

impl PatternState {
    pub(super) fn is_cut(&self) -> bool {
        self.cut_example.is_some()
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.score >= SUSPECT_SCORE || self.is_cut()
    }

    fn get_score_limit(&self) -> u32 {
        match self.pattern.kind {
            // These skip links of productive pages too, so each productive page makes them harder to cut.
            PatternKind::View | PatternKind::Redirect | PatternKind::Parameter => {
                self.productive_count.saturating_add(1).saturating_mul(100)
            }
            PatternKind::Archive | PatternKind::Nesting | PatternKind::Subdomains => 100,
            PatternKind::Site | PatternKind::Section | PatternKind::Path | PatternKind::Combination => 1000,
        }
    }
}

impl TrapState {
    pub fn add_to_skipped_count(&mut self, evidence: &Arc<TrapEvidence>, delta: i64) {
        match self.skipped_counts.iter_mut().find(|(known, _)| known == evidence) {
            Some((_, count)) => *count = count.saturating_add_signed(delta),
            None => self.skipped_counts.push((evidence.clone(), delta.try_into().unwrap_or(0))),
        }
        self.skipped_counts.retain(|(_, count)| *count > 0);
    }

    /// Whether any pattern is suspect or cut.
    pub fn has_suspect_pattern(&self) -> bool {
        self.patterns.iter().any(PatternState::is_suspect)
    }

    pub(super) fn find_pattern(&self, pattern: &UrlPattern) -> Option<usize> {
        self.patterns.iter().position(|state| state.pattern == *pattern)
    }

    /// Applies `observations` of `page`, in which a path precedes its section and the site. Returns whether queued URLs
    /// may now be skipped or deferred.
    pub(super) fn apply_observations(&mut self, page: &PageUrl, observations: Vec<(UrlPattern, Observation)>) -> bool {
        let (mut has_tightened, mut is_in_cut_pattern) = (false, false);
        for (pattern, observation) in observations {
            let is_broad = pattern.kind <= PatternKind::Path;
            let weight = match observation {
                Observation::Productive | Observation::Useful => {
                    self.reset_pattern(pattern, observation == Observation::Productive);
                    continue;
                }
                // A page that one trap explains is no evidence against the rest of the site.
                _ if is_broad && is_in_cut_pattern => continue,
                Observation::Weak => 1,
                Observation::Strong if pattern.kind == PatternKind::View => STRONG_VIEW_WEIGHT,
                Observation::Strong => STRONG_WEIGHT,
            };
            has_tightened |= self.add_unproductive_pages(&pattern, page, 1, weight);
            is_in_cut_pattern |=
                is_broad && self.find_pattern(&pattern).is_some_and(|index| self.patterns[index].is_cut());
        }
        has_tightened
    }

    /// Returns whether a pattern was cut, or became suspect for the first time.
    pub(super) fn add_unproductive_pages(
        &mut self,
        pattern: &UrlPattern,
        page: &PageUrl,
        count: u32,
        score: u32,
    ) -> bool {
        let index = self.find_or_insert_pattern(pattern);
        let state = &mut self.patterns[index];
        if state.is_cut() {
            return false;
        }
        (state.page_count, state.score) = (state.page_count.saturating_add(count), state.score.saturating_add(score));
        let is_newly_suspect = state.is_suspect() && !std::mem::replace(&mut state.was_suspect, true);
        state.last_page = Some(page.clone()).filter(|_| state.is_suspect());
        let has_reached_limit = state.score >= state.get_score_limit();
        if has_reached_limit {
            self.cut_narrowest_pattern(index);
        }
        is_newly_suspect || has_reached_limit
    }

    /// Cuts the pattern at `index`, or the narrower one that contributed most to it. Several traps thus share the limit
    /// of their site, and are each cut alone.
    fn cut_narrowest_pattern(&mut self, mut index: usize) {
        while let Some(narrower) = self.find_narrower_pattern(&self.patterns[index].pattern) {
            index = narrower;
        }
        let state = &mut self.patterns[index];
        state.cut_example = state.last_page.take();
        let page_count = state.page_count;
        for pattern in std::iter::successors(get_parent(&state.pattern), get_parent) {
            if let Some(state) = self.patterns.iter_mut().find(|state| state.pattern == pattern && !state.is_cut()) {
                state.page_count = state.page_count.saturating_sub(page_count);
                state.score = state.page_count;
            }
        }
    }

    fn find_narrower_pattern(&self, parent: &UrlPattern) -> Option<usize> {
        let candidates = self.patterns.iter().enumerate().filter(|(_, state)| {
            state.score >= MIN_NARROWER_SCORE && !state.is_cut() && get_parent(&state.pattern).as_ref() == Some(parent)
        });
        candidates.max_by_key(|(_, state)| state.score).map(|(index, _)| index)
    }

    fn reset_pattern(&mut self, pattern: UrlPattern, may_reopen: bool) {
        // A host has few parameter names, so each one that matters is remembered before there is evidence against it.
        let is_parameter_name = pattern.kind == PatternKind::Parameter && pattern.text.ends_with("=*");
        let index =
            if is_parameter_name { Some(self.find_or_insert_pattern(&pattern)) } else { self.find_pattern(&pattern) };
        let Some(state) = index.map(|index| &mut self.patterns[index]) else { return };
        if may_reopen || !state.is_cut() {
            self.needs_refilter |= state.is_cut();
            let productive_count = state.productive_count.saturating_add(may_reopen.into());
            let (updated_at, was_suspect) = (state.updated_at, state.was_suspect);
            *state = PatternState { pattern, productive_count, updated_at, was_suspect, ..PatternState::default() };
        }
    }

    /// A full table evicts the pattern with the least and oldest evidence, and a cut one only if there is no other.
    fn find_or_insert_pattern(&mut self, pattern: &UrlPattern) -> usize {
        self.update_count += 1;
        let index = self.find_pattern(pattern).unwrap_or_else(|| {
            if self.patterns.len() >= MAX_PATTERNS_PER_HOST {
                let evicted = self.patterns.iter().enumerate().min_by_key(|(_, state)| {
                    let page_count = u64::from(state.page_count) + u64::from(state.productive_count);
                    let expires_at = state.updated_at + RETENTION_PER_PAGE * page_count;
                    (state.pattern.kind == PatternKind::Site, state.is_cut(), expires_at)
                });
                self.patterns.swap_remove(evicted.map_or(0, |(index, _)| index));
            }
            self.patterns.push(PatternState { pattern: pattern.clone(), ..PatternState::default() });
            self.patterns.len() - 1
        });
        self.patterns[index].updated_at = self.update_count;
        index
    }
}

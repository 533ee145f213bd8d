//! Converts the trap counters of store format 1, which kept only a hash of each pattern.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::combinations::build_combination_pattern;
use super::url_patterns::{build_pattern, mask_digits};
use crate::PageUrl;
use crate::model::state::HostState;
use crate::model::trap::PatternKind;

/// Moves the counts for the path of `url`, if `host` has any, into its trap state. `example` stands for their pages.
pub fn convert_format1_counts(host: &mut HostState, url: &PageUrl, example: &PageUrl) {
    if host.format1_trap_counters.is_empty() {
        return;
    }
    let Some(counts) = host.format1_trap_counters.remove(&hash_pattern(url)) else { return };
    let page_counts = [
        (build_pattern(PatternKind::Path, mask_digits(url.path())), counts.repeats),
        (build_combination_pattern(url, true), counts.consecutive_recombinations),
    ];
    for (pattern, page_count) in page_counts.into_iter().filter(|(_, page_count)| *page_count > 0) {
        host.trap_state.add_unproductive_pages(&pattern, example, page_count, page_count);
    }
}

fn hash_pattern(url: &PageUrl) -> u64 {
    let mut masked: Vec<u8> = url.path().bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
    masked.dedup_by(|a, b| (*a, *b) == (b'0', b'0'));
    xxh3_64_with_seed(&masked, xxh3_64(url.origin().as_bytes()))
}

//! Detection of crawler traps: by fixed limits on a URL, and by what the pages of its patterns yield.

mod combinations;
mod format1;
mod guard;
mod parameters;
mod pattern_table;
mod recent_fingerprints;
#[cfg(test)]
mod tests;
mod url_patterns;
mod views;

pub use self::format1::convert_format1_counts;
pub use self::guard::{FetchedPage, TrapGuard, Verdict};
pub use self::parameters::remove_parameter;
pub use self::pattern_table::is_sample_index;
use crate::PageUrl;

const MAX_URL_BYTES: usize = 8 << 10;
const MAX_SAME_SEGMENTS: usize = 3;

pub(crate) fn is_too_long(url: &PageUrl) -> bool {
    url.as_str().len() > MAX_URL_BYTES
}

pub(crate) fn has_repeated_segment(url: &PageUrl) -> bool {
    let mut segments: Vec<_> = url.path().split('/').skip(1).collect();
    segments.sort_unstable();
    segments.chunk_by(|a, b| a == b).any(|same| same.len() > MAX_SAME_SEGMENTS)
}

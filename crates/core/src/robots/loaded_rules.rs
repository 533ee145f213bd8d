//! Bounds the memory of the large robots.txt rule sets of open hosts.

use std::collections::VecDeque;
use std::sync::Arc;

/// Smaller rule sets are bounded by the number of open hosts, and are never unloaded.
const MIN_TRACKED_BYTES: usize = 4 << 10;
const MAX_TOTAL_BYTES: usize = 32 << 20;

/// The origins with large rule sets and their sizes, in the order in which they were loaded.
#[derive(Debug, Default)]
pub(super) struct LoadedRules {
    entries: VecDeque<(Arc<str>, usize)>,
    total_bytes: usize,
}

impl LoadedRules {
    pub fn insert_origin(&mut self, origin: &Arc<str>, heap_bytes: usize) {
        if heap_bytes >= MIN_TRACKED_BYTES {
            self.entries.push_back((origin.clone(), heap_bytes));
            self.total_bytes += heap_bytes;
        }
    }

    /// `heap_bytes` is the size that was inserted. It saves the search for an origin that is not tracked.
    pub fn remove_origin(&mut self, origin: &str, heap_bytes: usize) {
        if heap_bytes >= MIN_TRACKED_BYTES
            && let Some(index) = self.entries.iter().position(|(loaded_origin, _)| **loaded_origin == *origin)
        {
            self.total_bytes -= self.entries.remove(index).map_or(0, |(_, bytes)| bytes);
        }
    }

    /// Returns the next origin to unload while the total exceeds the limit. It is never the newest.
    pub fn pop_excess_origin(&mut self) -> Option<Arc<str>> {
        let is_over_limit = self.total_bytes > MAX_TOTAL_BYTES && self.entries.len() > 1;
        let (origin, heap_bytes) = self.entries.pop_front_if(|_| is_over_limit)?;
        self.total_bytes -= heap_bytes;
        Some(origin)
    }
}

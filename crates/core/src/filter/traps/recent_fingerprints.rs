//! The fingerprints that this process has seen recently. Forgetting one only delays the detection of a trap.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::model::trap::TrapState;

/// Just under what a hash table of 2^20 slots holds, so that each generation takes 5 MB.
const MAX_GENERATION_SIZE: usize = 900_000;
const MAX_STORED_FINGERPRINTS: usize = 4096;

/// Two generations approximate least-recently-used eviction: a site's recurring text is never forgotten.
#[derive(Debug, Default)]
pub(super) struct RecentFingerprints {
    current: HashSet<u32>,
    previous: HashSet<u32>,
}

impl RecentFingerprints {
    /// Returns whether `fingerprint` was neither recent nor stored in `state`.
    pub fn insert(&mut self, state: &TrapState, fingerprint: u32) -> bool {
        if self.current.len() >= MAX_GENERATION_SIZE {
            std::mem::swap(&mut self.current, &mut self.previous);
            self.current.clear();
        }
        self.current.insert(fingerprint) && !self.is_old(state, fingerprint)
    }

    pub fn contains(&self, state: &TrapState, fingerprint: u32) -> bool {
        self.current.contains(&fingerprint) || self.is_old(state, fingerprint)
    }

    fn is_old(&self, state: &TrapState, fingerprint: u32) -> bool {
        self.previous.contains(&fingerprint) || state.fingerprints.contains(&fingerprint)
    }
}

/// Adds `fingerprints` to `state`. Once it is full, each replaces its successor, which is as good as a random choice.
pub(super) fn store_fingerprints(state: &mut TrapState, fingerprints: &[u32]) {
    let stored = &mut state.fingerprints;
    for &fingerprint in fingerprints {
        if stored.len() >= MAX_STORED_FINGERPRINTS
            && let Some(&successor) = stored.range(fingerprint..).next().or(stored.first())
        {
            stored.remove(&successor);
        }
        stored.insert(fingerprint);
    }
}

/// The fingerprint of a sequence of strings, of which the first names the kind of fact.
pub(super) fn hash_parts(seed: u64, parts: &[&str]) -> u32 {
    parts.iter().fold(seed, |hash, part| xxh3_64_with_seed(part.as_bytes(), hash)) as u32
}

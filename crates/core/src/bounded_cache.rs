use std::borrow::Borrow;
use std::hash::Hash;

use foldhash::HashMap;

/// A cache that is cleared when it exceeds its size limit.
///
/// Links repeat in bursts, so it refills quickly, and a hit costs one lookup with no recency tracking.
#[derive(Debug)]
pub struct BoundedCache<K, V> {
    entries: HashMap<K, V>,
    bytes: usize,
    max_bytes: usize,
}

impl<K: Hash + Eq, V> BoundedCache<K, V> {
    /// Creates a cache that holds approximately `max_bytes`.
    pub fn new(max_bytes: usize) -> Self {
        Self { entries: HashMap::default(), bytes: 0, max_bytes }
    }

    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key)
    }

    /// Inserts an entry that owns `heap_bytes` on the heap. Returns whether `key` is new.
    pub fn insert(&mut self, key: K, value: V, heap_bytes: usize) -> bool {
        if self.bytes > self.max_bytes {
            self.clear();
        }
        let is_new = self.entries.insert(key, value).is_none();
        if is_new {
            // A hash table is up to half empty.
            self.bytes += heap_bytes + 2 * size_of::<(K, V)>();
        }
        is_new
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.bytes = 0;
    }
}

//! A bounded prefix of a sequence, with the sequence's length.

/// Counts every item added, and keeps the first `CAPACITY`.
pub(super) struct Sample<T, const CAPACITY: usize> {
    pub items: Vec<T>,
    pub total_count: u64,
}

impl<T, const CAPACITY: usize> Default for Sample<T, CAPACITY> {
    fn default() -> Self {
        Self { items: Vec::new(), total_count: 0 }
    }
}

impl<T, const CAPACITY: usize> Sample<T, CAPACITY> {
    /// Calls `create_item` only if the item is kept.
    pub fn add_with(&mut self, create_item: impl FnOnce() -> T) {
        self.total_count += 1;
        if self.items.len() < CAPACITY {
            self.items.push(create_item());
        }
    }
}

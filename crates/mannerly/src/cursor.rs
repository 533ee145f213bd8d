//! Keyset pagination over a store's rows. The store is not borrowed between chunks.

use std::sync::Arc;

use mannerly_core::PageUrl;
use mannerly_core::model::record::UrlRecord;
use mannerly_core::model::state::HostState;
use mannerly_store::StoreReader;

use crate::error::Result;

/// The maximum number of rows in a chunk.
pub(crate) const CHUNK_SIZE: usize = 2000;

/// A position in the rows ordered by key `K`.
pub(crate) struct Cursor<K> {
    last_key: Option<K>,
}

/// A non-empty chunk of rows, or `None` after the last row.
type Chunk<K, V> = Option<Vec<(K, V)>>;

impl<K: Clone> Cursor<K> {
    pub fn new() -> Self {
        Self { last_key: None }
    }

    fn advance_past<V>(&mut self, rows: Vec<(K, V)>) -> Chunk<K, V> {
        self.last_key = Some(rows.last()?.0.clone());
        Some(rows)
    }
}

impl Cursor<PageUrl> {
    pub fn next_records(&mut self, store: &mut dyn StoreReader) -> Result<Chunk<PageUrl, UrlRecord>> {
        Ok(self.advance_past(store.list_records_after(self.last_key.as_ref(), CHUNK_SIZE)?))
    }
}

impl Cursor<Arc<str>> {
    pub fn next_hosts(&mut self, store: &mut dyn StoreReader) -> Result<Chunk<Arc<str>, HostState>> {
        Ok(self.advance_past(store.list_hosts_after(self.last_key.as_deref().unwrap_or_default(), CHUNK_SIZE)?))
    }
}

/// Iterates over the items of each chunk from `next_chunk`, until it returns `None` or its first error.
pub(crate) fn flatten_chunks<T>(
    mut next_chunk: impl FnMut() -> Result<Option<Vec<T>>>,
) -> impl Iterator<Item = Result<T>> {
    let (mut chunk, mut has_failed) = (Vec::new().into_iter(), false);
    std::iter::from_fn(move || {
        while chunk.len() == 0 && !has_failed {
            match next_chunk() {
                Ok(items) => chunk = items?.into_iter(),
                Err(error) => {
                    has_failed = true;
                    return Some(Err(error));
                }
            }
        }
        chunk.next().map(Ok)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn flatten_chunks_skips_empty_chunks_and_ends_after_an_error() {
        let mut chunks = [Ok(vec![1, 2]), Ok(vec![]), Ok(vec![3]), Err(Error::system("test")), Ok(vec![4])].into_iter();
        let items: Vec<_> = flatten_chunks(|| chunks.next().transpose()).map(Result::ok).collect();
        assert_eq!(items, [Some(1), Some(2), Some(3), None]);
    }
}

//! A write-back cache of URL records. It is also the seen set: most outlinks hit it, and cost one lookup.

use std::sync::Arc;

use fastbloom::BloomFilter;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use indexmap::IndexMap;
use indexmap::map::Entry;
use mannerly_core::PageUrl;
use mannerly_core::model::record::UrlRecord;

const MAX_CACHED_BYTES: usize = 24 << 20;
const MAX_DIRTY_RECORDS: usize = 20_000;
/// 8 MiB. With 2 hashes, 7% of new URLs still need a query after ten million; beyond that the filter only saturates.
const EVICTION_FILTER_BITS: usize = 1 << 26;
const EVICTION_FILTER_HASHES: u32 = 2;

/// A record stays cached from when it is inserted until the next commit, and for as long as it is dispatched.
#[derive(Default)]
pub(super) struct RecordCache {
    entries: IndexMap<PageUrl, CacheEntry, RandomState>,
    /// The keys of `entries` by host key. Present only while other workers may change the records of a released host.
    host_index: Option<HostIndex>,
    /// Estimated growth of `entries` since the last eviction.
    cached_bytes: usize,
    /// Indices into `entries`, which are stable because entries are removed only while none is dirty.
    dirty_indices: Vec<usize>,
    uncached_urls: UncachedUrls,
}

/// The URLs that may have a record in the store but none in the cache. Any other cache miss needs no query.
#[derive(Default)]
enum UncachedUrls {
    #[default]
    Unknown,
    None,
    Evicted(BloomFilter<RandomState>),
}

type HostIndex = HashMap<Arc<str>, Vec<PageUrl>>;

struct CacheEntry {
    record: UrlRecord,
    is_dirty: bool,
    /// The fetcher has a request for this URL.
    is_dispatched: bool,
}

impl RecordCache {
    /// An empty cache that supports [`Self::evict_host`].
    pub fn with_host_index() -> Self {
        Self { host_index: Some(HashMap::default()), ..Self::default() }
    }

    /// An empty cache for an empty store that nothing else writes to.
    pub fn for_empty_store() -> Self {
        Self { uncached_urls: UncachedUrls::None, ..Self::default() }
    }

    /// Whether the store may have a record for `url` that is not cached.
    pub fn needs_query(&self, url: &PageUrl) -> bool {
        let may_be_stored = match &self.uncached_urls {
            UncachedUrls::Unknown => true,
            UncachedUrls::None => false,
            UncachedUrls::Evicted(filter) => filter.contains(url),
        };
        may_be_stored && !self.entries.contains_key(url)
    }

    pub fn get(&self, url: &PageUrl) -> Option<&UrlRecord> {
        self.entries.get(url).map(|entry| &entry.record)
    }

    /// Caches a record that was read from the store, unless a newer version is cached.
    pub fn insert_stored(&mut self, url: PageUrl, record: UrlRecord) {
        if let Entry::Vacant(slot) = self.entries.entry(url) {
            self.cached_bytes += estimate_bytes(slot.key(), &record);
            index_url(&mut self.host_index, slot.key());
            slot.insert(CacheEntry { record, is_dirty: false, is_dispatched: false });
        }
    }

    /// Caches a changed or new record for the next commit. Returns the previous version.
    pub fn insert_dirty(&mut self, url: &PageUrl, record: UrlRecord) -> Option<UrlRecord> {
        self.cached_bytes += estimate_bytes(url, &record);
        let slot = self.entries.entry(url.clone());
        let index = slot.index();
        let entry = match slot {
            Entry::Occupied(slot) => slot.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(CacheEntry { record, is_dirty: true, is_dispatched: false });
                index_url(&mut self.host_index, url);
                self.dirty_indices.push(index);
                return None;
            }
        };
        if !std::mem::replace(&mut entry.is_dirty, true) {
            self.dirty_indices.push(index);
        }
        let previous = std::mem::replace(&mut entry.record, record);
        self.cached_bytes = self.cached_bytes.saturating_sub(estimate_bytes(url, &previous));
        Some(previous)
    }

    pub fn is_dispatched(&self, url: &PageUrl) -> bool {
        self.entries.get(url).is_some_and(|entry| entry.is_dispatched)
    }

    pub fn set_dispatched(&mut self, url: &PageUrl, is_dispatched: bool) {
        if let Some(entry) = self.entries.get_mut(url) {
            entry.is_dispatched = is_dispatched;
        }
    }

    /// Whether a long operation should yield for a commit.
    pub fn is_over_capacity(&self) -> bool {
        self.dirty_indices.len() >= MAX_DIRTY_RECORDS || self.cached_bytes > 2 * MAX_CACHED_BYTES
    }

    /// The dirty records in key order, so that a commit visits each page of the store's B-tree once.
    pub fn list_dirty(&self) -> Vec<(&PageUrl, &UrlRecord)> {
        let entries = self.dirty_indices.iter().filter_map(|index| self.entries.get_index(*index));
        let mut records: Vec<_> = entries.map(|(url, entry)| (url, &entry.record)).collect();
        records.sort_unstable_by_key(|(url, _)| *url);
        records
    }

    /// Marks every record clean. Past [`MAX_CACHED_BYTES`], evicts all that are not dispatched.
    pub fn acknowledge_commit(&mut self) {
        for index in self.dirty_indices.drain(..) {
            if let Some((_, entry)) = self.entries.get_index_mut(index) {
                entry.is_dirty = false;
            }
        }
        if self.cached_bytes > MAX_CACHED_BYTES {
            self.evict_undispatched();
        }
    }

    /// Drops the records of a host that the last commit released. Does nothing without a host index.
    pub fn evict_host(&mut self, host: &str) {
        for url in self.host_index.as_mut().and_then(|index| index.remove(host)).unwrap_or_default() {
            let bytes = self.entries.swap_remove(&url).map_or(0, |entry| estimate_bytes(&url, &entry.record));
            self.cached_bytes = self.cached_bytes.saturating_sub(bytes);
        }
    }

    fn evict_undispatched(&mut self) {
        if matches!(self.uncached_urls, UncachedUrls::None) {
            let builder = BloomFilter::with_num_bits(EVICTION_FILTER_BITS).hasher(RandomState::default());
            self.uncached_urls = UncachedUrls::Evicted(builder.hashes(EVICTION_FILTER_HASHES));
        }
        if let UncachedUrls::Evicted(filter) = &mut self.uncached_urls {
            filter.insert_all(self.entries.keys());
        }
        self.entries.retain(|_, entry| entry.is_dispatched);
        self.host_index.iter_mut().for_each(HashMap::clear);
        self.entries.keys().for_each(|url| index_url(&mut self.host_index, url));
        self.cached_bytes = 0;
    }
}

fn index_url(host_index: &mut Option<HostIndex>, url: &PageUrl) {
    if let Some(host_index) = host_index {
        host_index.entry(url.host_key().into()).or_default().push(url.clone());
    }
}

fn estimate_bytes(url: &PageUrl, record: &UrlRecord) -> usize {
    let title_bytes = record.content().and_then(|content| content.title.as_ref()).map_or(0, String::len);
    let fetch_state_bytes = record.fetch_state.as_ref().map_or(0, |_| 512 + title_bytes);
    2 * size_of::<(PageUrl, CacheEntry)>() + url.as_str().len() + fetch_state_bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_url(host: &str, index: usize) -> PageUrl {
        PageUrl::from_normalised(&format!("http://{host}.example/{index}"))
    }

    fn build_record(priority: i16) -> UrlRecord {
        UrlRecord { priority, ..UrlRecord::default() }
    }

    #[test]
    fn a_stored_record_never_replaces_a_dirty_one() {
        let (mut cache, url) = (RecordCache::default(), build_url("a", 0));
        assert_eq!(cache.insert_dirty(&url, build_record(1)), None);
        cache.insert_stored(url.clone(), build_record(2));
        assert_eq!(cache.insert_dirty(&url, build_record(3)), Some(build_record(1)));
        assert_eq!(cache.list_dirty(), [(&url, &build_record(3))]);
        cache.acknowledge_commit();
        assert_eq!(cache.list_dirty(), []);
    }

    #[test]
    fn eviction_keeps_dispatched_records_and_makes_the_others_need_a_query() {
        let mut cache = RecordCache::for_empty_store();
        assert!(!cache.needs_query(&build_url("a", 0)) && RecordCache::default().needs_query(&build_url("a", 0)));
        (0..200_000).for_each(|index| cache.insert_stored(build_url("a", index), build_record(0)));
        cache.set_dispatched(&build_url("a", 7), true);
        cache.acknowledge_commit();
        assert!(cache.entries.keys().eq([&build_url("a", 7)]));
        assert!((0..200_000).all(|index| cache.needs_query(&build_url("a", index)) == (index != 7)));
        assert!((0..1000).filter(|index| cache.needs_query(&build_url("b", *index))).count() < 10);
    }

    #[test]
    fn evicting_a_host_keeps_other_hosts() {
        let mut cache = RecordCache::with_host_index();
        ["a", "b"].into_iter().for_each(|host| cache.insert_stored(build_url(host, 0), build_record(0)));
        cache.evict_host("a.example");
        assert!(cache.entries.keys().eq([&build_url("b", 0)]));
    }
}

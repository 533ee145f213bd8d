//! Running totals, so that no query about the whole crawl needs a table scan.

use foldhash::HashMap;

pub const QUEUED: &str = "queued";
/// Fetched in an earlier pass, and queued for a refresh.
pub const QUEUED_AGAIN: &str = "queued-again";
pub const OUT_OF_SCOPE: &str = "skipped.scope";
pub const TRAPPED: &str = "skipped.trap";
pub const TOO_DEEP: &str = "skipped.depth";
/// The seeds that were added to a running crawl.
pub const ADDED_SEEDS: &str = "seeds.added";
/// What `--max-pages` counts in this pass.
pub const PASS_PAGES: &str = "pass.pages";
pub const PASS_FETCHED: &str = "pass.fetched";
/// The entries of this pass's sitemaps and feeds that gave no URL.
pub const PASS_DROPPED_ENTRIES: &str = "pass.dropped-entries";
/// The requests sent, and the body bytes received, in all runs and passes.
pub const REQUESTS: &str = "traffic.requests";
pub const BYTES: &str = "traffic.bytes";

/// Named counters. Every record adds one to its [`counter_key`](crate::model::record::UrlRecord::counter_key).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Counters(HashMap<String, i64>);

impl Counters {
    pub fn add(&mut self, key: &str, amount: i64) {
        match self.0.get_mut(key) {
            Some(count) => *count += amount,
            None => drop(self.0.insert(key.to_owned(), amount)),
        }
    }

    pub fn get(&self, key: &str) -> u64 {
        self.0.get(key).and_then(|count| (*count).try_into().ok()).unwrap_or(0)
    }

    pub fn queued(&self) -> u64 {
        self.get(QUEUED) + self.get(QUEUED_AGAIN)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(key, count)| (key.as_str(), *count))
    }
}

impl FromIterator<(String, i64)> for Counters {
    fn from_iter<I: IntoIterator<Item = (String, i64)>>(counts: I) -> Self {
        Self(counts.into_iter().collect())
    }
}

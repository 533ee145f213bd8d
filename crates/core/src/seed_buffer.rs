//! The seeds of a crawl in memory.

use foldhash::HashMap;

use crate::PageUrl;
use crate::seeds::{Credentials, Seed};

/// Starts a line that holds a seed as written, because normalization changes it.
const UNNORMALIZED_MARKER: &str = " ";

/// Seed URLs and their credentials. The URLs share one buffer, so they need little more memory than their text.
#[derive(Debug, Default)]
pub struct SeedBuffer {
    lines: String,
    credentials_by_origin: HashMap<String, Credentials>,
}

impl SeedBuffer {
    pub fn push(&mut self, seed: Seed) {
        match seed.url.written_target() {
            Some(_) => self.lines.extend([UNNORMALIZED_MARKER, seed.url.origin(), &seed.written_path, "\n"]),
            None => self.lines.extend([seed.url.as_str(), "\n"]),
        }
        if let Some(credentials) = seed.credentials {
            self.credentials_by_origin.insert(seed.url.origin().to_owned(), credentials);
        }
    }

    /// The URLs in insertion order.
    pub fn iter(&self) -> impl Iterator<Item = PageUrl> {
        self.lines.lines().filter_map(|line| match line.strip_prefix(UNNORMALIZED_MARKER) {
            Some(written_url) => PageUrl::parse(written_url).ok(),
            None => Some(PageUrl::from_normalised(line)),
        })
    }

    pub fn credentials_by_origin(&self) -> &HashMap<String, Credentials> {
        &self.credentials_by_origin
    }

    /// A hash of the URLs and their order. It is stored with the crawl, so it must not change between versions.
    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.lines.as_bytes())
    }
}

impl AsRef<Self> for SeedBuffer {
    fn as_ref(&self) -> &Self {
        self
    }
}

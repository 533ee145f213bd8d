//! An n-gram index that selects the rules that could match a path.
//!
//! A rule matches only paths that contain each of its literal 4-grams. Each rule is therefore indexed by its rarest
//! 4-gram, and a path is tested only against the rules indexed by the path's 4-grams. This also holds for patterns with
//! wildcards.

const NGRAM_LENGTH: usize = 4;
const BUCKETS_PER_RULE: usize = 2;

/// Rule indices, grouped by bucket. The last bucket holds the rules without a literal 4-gram.
#[derive(Clone, Debug)]
pub(crate) struct Index {
    bucket_count: usize,
    /// The start offset of each bucket in `rules`, followed by the end offset of the last.
    offsets: Box<[u32]>,
    rules: Box<[u32]>,
}

impl Index {
    pub(crate) fn new<'a>(patterns: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> Self {
        let bucket_count = patterns.len() * BUCKETS_PER_RULE;
        let mut frequencies = vec![0u32; bucket_count];
        patterns
            .clone()
            .flat_map(|pattern| hash_ngrams(pattern, bucket_count))
            .for_each(|bucket| frequencies[bucket] += 1);
        // The frequency is in the high bits and the bucket index in the low bits, so a branchless minimum finds the
        // rarest.
        let pack_frequency = |bucket: usize| u64::from(frequencies[bucket]) << u32::BITS | bucket as u64;
        let no_ngram_key = u64::MAX << u32::BITS | bucket_count as u64;
        let find_rarest_bucket = |pattern| {
            hash_ngrams(pattern, bucket_count).map(pack_frequency).fold(no_ngram_key, u64::min) as u32 as usize
        };
        let rule_buckets: Vec<usize> = patterns.map(find_rarest_bucket).collect();

        // Counting sort: each offset starts at its bucket's end and is decremented as the bucket fills.
        let mut offsets = vec![0u32; bucket_count + 2];
        for &bucket in &rule_buckets {
            offsets[bucket] += 1;
        }
        for bucket in 1..offsets.len() {
            offsets[bucket] += offsets[bucket - 1];
        }
        let mut rules = vec![0; rule_buckets.len()];
        for (rule, bucket) in (0..).zip(rule_buckets) {
            offsets[bucket] -= 1;
            rules[offsets[bucket] as usize] = rule;
        }
        Self { bucket_count, offsets: offsets.into(), rules: rules.into() }
    }

    /// Returns the index of every rule that could match `path`, without duplicates.
    pub(crate) fn find_candidates(&self, path: &[u8]) -> impl Iterator<Item = usize> {
        let mut buckets = Vec::with_capacity(path.len());
        buckets.extend(hash_ngrams(path, self.bucket_count).filter(|&bucket| !self.get_bucket(bucket).is_empty()));
        buckets.sort_unstable();
        buckets.dedup();
        buckets.push(self.bucket_count);
        buckets.into_iter().flat_map(|bucket| self.get_bucket(bucket)).map(|&rule| rule as usize)
    }

    fn get_bucket(&self, bucket: usize) -> &[u32] {
        &self.rules[self.offsets[bucket] as usize..self.offsets[bucket + 1] as usize]
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.offsets) + size_of_val(&*self.rules)
    }
}

/// Returns the bucket of each 4-gram of `text` that has no wildcard, by multiplicative hashing.
fn hash_ngrams(text: &[u8], bucket_count: usize) -> impl Iterator<Item = usize> {
    text.array_windows::<NGRAM_LENGTH>().filter(|ngram| ngram.map(|byte| byte == b'*') == [false; NGRAM_LENGTH]).map(
        move |&ngram| {
            let hash = u32::from_le_bytes(ngram).wrapping_mul(0x9E37_79B1);
            ((u64::from(hash) * bucket_count as u64) >> u32::BITS) as usize
        },
    )
}

//! The buckets of the response time histogram, shared by the metrics and the report.

use std::time::Duration;

/// The inclusive upper bound of each bucket. One more bucket holds the longer durations.
pub(crate) const LATENCY_BOUNDS_MS: [u64; 10] = [10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000];

/// Returns the bucket index of `elapsed`, at most `LATENCY_BOUNDS_MS.len()`.
pub(crate) fn get_latency_bucket(elapsed: Duration) -> usize {
    LATENCY_BOUNDS_MS.partition_point(|bound| Duration::from_millis(*bound) < elapsed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upper_bounds_are_inclusive() {
        let buckets = [0, 10, 11, 10_000, 10_001].map(|millis| get_latency_bucket(Duration::from_millis(millis)));
        assert_eq!(buckets, [0, 0, 1, 9, 10]);
    }
}

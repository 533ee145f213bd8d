//! The number of URLs completed over time in the current pass.
//!
//! It is stored in the counters, where the workers' contributions are summed. Buckets widen as the pass ages, so a year
//! takes fewer than 500 counters. The next pass reuses them.

use std::time::Duration;

use crate::model::counters::Counters;

const PREFIX: &str = "timeline.";
const TICK_MS: u64 = 100;
/// Each doubling of the age spans 2 to this power buckets.
const PRECISION: u32 = 4;

/// Returns the counter key for an event at `age` since the start of the pass. The key holds the end of its bucket.
pub fn key(age: Duration) -> String {
    let tick = u64::try_from(age.as_millis()).unwrap_or(u64::MAX) / TICK_MS;
    let width = 1 << tick.max(1).ilog2().saturating_sub(PRECISION);
    format!("{PREFIX}{}", (tick / width + 1) * width)
}

/// Returns the nonzero buckets, which a new pass resets.
pub fn get_slots(counters: &Counters) -> impl Iterator<Item = (&str, i64)> {
    counters.iter().filter(|(key, count)| key.starts_with(PREFIX) && *count != 0)
}

/// Returns ages of the pass in ascending order, each with the cumulative count of completed URLs.
pub fn read(counters: &Counters) -> Vec<(Duration, u64)> {
    let parse_bucket = |(key, count): (&str, i64)| {
        let ticks: u64 = key.strip_prefix(PREFIX)?.parse().ok()?;
        Some((Duration::from_millis(ticks.saturating_mul(TICK_MS)), u64::try_from(count).ok()?))
    };
    let mut points: Vec<_> = get_slots(counters).filter_map(parse_bucket).collect();
    points.sort_unstable();
    let mut total = 0;
    for (_, count) in &mut points {
        total += *count;
        *count = total;
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn year_needs_fewer_than_500_buckets_and_loses_no_count() {
        let mut counters = Counters::default();
        let ages = std::iter::successors(Some(0.01), |age| Some(age * 1.01)).take_while(|age| *age < 365.0 * 86_400.0);
        let ages: Vec<_> = ages.map(Duration::from_secs_f64).collect();
        ages.iter().for_each(|age| counters.add(&key(*age), 1));
        let points = read(&counters);
        assert!(points.len() < 500, "{}", points.len());
        for (end, count) in &points {
            assert_eq!(ages.iter().filter(|age| *age < end).count() as u64, *count);
        }
        assert_eq!(points.last().unwrap().1, ages.len() as u64);
    }
}

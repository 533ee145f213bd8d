//! Limits how fast the number of requests in flight grows.
//!
//! The memory budget learns the size of a download only from its headers. Without a ramp, a burst of requests would all
//! start before the first headers arrive. A steady level of concurrency is never delayed.

use std::time::Duration;

use mannerly_core::Timestamp;

const MIN_LIMIT: usize = 128;
const PERIOD: Duration = Duration::from_millis(100);
/// The change of the limit in one period, for every 512 requests of the current level.
const STEP: usize = 64;

#[derive(Default)]
pub(crate) struct ConcurrencyRamp {
    limit: usize,
    period_start: Timestamp,
    peak_count: usize,
}

impl ConcurrencyRamp {
    /// Admits one request beside `in_flight_count` others, or returns the time at which the limit changes.
    pub fn admit_request(&mut self, now: Timestamp, in_flight_count: usize) -> Result<(), Timestamp> {
        let period_count = (now.since(self.period_start).as_millis() / PERIOD.as_millis()) as usize;
        if period_count > 0 {
            let step = STEP * self.limit.div_ceil(512).max(1);
            let next_limit = self.limit.saturating_sub(step).max(self.peak_count + step);
            let decayed_limit = next_limit.saturating_sub(step.saturating_mul(period_count - 1));
            self.limit = decayed_limit.max(in_flight_count + step);
            (self.period_start, self.peak_count) = (now, in_flight_count);
        }
        if in_flight_count >= self.limit.max(MIN_LIMIT) {
            return Err(self.period_start + PERIOD);
        }
        self.peak_count = self.peak_count.max(in_flight_count + 1);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limit_grows_in_steps_survives_a_short_pause_and_decays_in_a_long_one() {
        let mut ramp = ConcurrencyRamp::default();
        let mut count_admitted = |milliseconds: i64| {
            let now = Timestamp::from_micros(milliseconds * 1000);
            (0..).take_while(|in_flight_count| ramp.admit_request(now, *in_flight_count).is_ok()).count()
        };
        assert_eq!([1000, 1050, 1100, 1200, 1400, 2400].map(&mut count_admitted), [128, 128, 192, 256, 256, 128]);
    }
}

//! Measures a page's time against `--render-timeout`, without the time for which its requests are queued.

use std::time::{Duration, Instant};

/// While a request is pending, it is unknown whether it is queued or in flight. So the clock stops, and the request's
/// own duration is added when it completes.
pub(crate) struct RenderClock {
    elapsed: Duration,
    /// No instant before this one can be added again.
    counted_until: Instant,
    pending_count: usize,
}

impl RenderClock {
    pub fn new(now: Instant) -> Self {
        Self { elapsed: Duration::ZERO, counted_until: now, pending_count: 0 }
    }

    pub fn get_elapsed(&self, now: Instant) -> Duration {
        self.elapsed + if self.pending_count == 0 { now - self.counted_until } else { Duration::ZERO }
    }

    pub fn start_request(&mut self, now: Instant) {
        if self.pending_count == 0 {
            (self.elapsed, self.counted_until) = (self.get_elapsed(now), now);
        }
        self.pending_count += 1;
    }

    /// `duration` is the time for which the request was in flight.
    pub fn complete_request(&mut self, now: Instant, duration: Duration) {
        self.elapsed += duration.min(now - self.counted_until);
        (self.counted_until, self.pending_count) = (now, self.pending_count.saturating_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queued_time_is_not_counted_and_overlapping_requests_count_once() {
        let start = Instant::now();
        let at_second = |second| start + Duration::from_secs(second);
        let mut clock = RenderClock::new(start);
        clock.start_request(at_second(1));
        clock.start_request(at_second(5));
        assert_eq!(clock.get_elapsed(at_second(50)), Duration::from_secs(1));
        clock.complete_request(at_second(60), Duration::from_secs(3));
        clock.complete_request(at_second(61), Duration::from_secs(3));
        assert_eq!(clock.get_elapsed(at_second(63)), Duration::from_secs(1 + 3 + 1 + 2));
    }
}

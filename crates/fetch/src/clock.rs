use std::time::{Instant, SystemTime};

use mannerly_core::Timestamp;

/// The wall time at creation plus the monotonic time elapsed since, so that setting the system time shortens no delay.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    start_instant: Instant,
    wall_time: Timestamp,
}

impl Default for Clock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock {
    pub fn new() -> Self {
        Self::set_to(SystemTime::now().into())
    }

    /// Creates a clock that starts at `wall_time`, such as the time on a database server.
    pub fn set_to(wall_time: Timestamp) -> Self {
        Self { start_instant: Instant::now(), wall_time }
    }

    pub fn started_at(&self) -> Timestamp {
        self.wall_time
    }

    pub fn now(&self) -> Timestamp {
        self.wall_time + self.start_instant.elapsed()
    }
}

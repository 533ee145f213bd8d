//! The limits on the time and the output size of extraction from one page.

use std::cell::Cell;
use std::time::{Duration, Instant};

use mannerly_core::model::content::{ExtractionLimitError, MAX_OUTPUT_BYTES, MAX_SECONDS};

const STEPS_PER_DEADLINE_CHECK: u32 = 64;

pub(crate) type Result<T> = std::result::Result<T, ExtractionLimitError>;

pub(crate) struct Limits {
    deadline: Instant,
    step_count: Cell<u32>,
}

impl Limits {
    pub fn start() -> Self {
        Self { deadline: Instant::now() + Duration::from_secs(MAX_SECONDS), step_count: Cell::new(0) }
    }

    /// Fails if `output_bytes` exceeds its limit or the deadline has passed. Call it once per unit of work.
    #[inline]
    pub fn check(&self, output_bytes: usize) -> Result<()> {
        self.step_count.set(self.step_count.get().wrapping_add(1));
        if output_bytes > MAX_OUTPUT_BYTES {
            Err(ExtractionLimitError::Output)
        } else if self.step_count.get().is_multiple_of(STEPS_PER_DEADLINE_CHECK) && Instant::now() > self.deadline {
            Err(ExtractionLimitError::Time)
        } else {
            Ok(())
        }
    }
}

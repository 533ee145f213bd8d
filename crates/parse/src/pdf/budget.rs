//! The time and memory that the conversion of one file may use.

use std::cell::Cell;
use std::time::{Duration, Instant};

use mannerly_core::model::content::{ExtractionError, ExtractionLimitError, MAX_OUTPUT_BYTES, PdfError};

pub(super) type Result<T> = std::result::Result<T, ExtractionError>;

pub(super) const MAX_OBJECT_COUNT: usize = 500_000;
pub(super) const TOO_LARGE: ExtractionError = ExtractionError::Pdf(PdfError::TooLarge);

pub(super) struct Budget {
    deadline: Instant,
    output_bytes: Cell<usize>,
}

impl Budget {
    pub fn new(timeout: Duration) -> Self {
        Self { deadline: Instant::now() + timeout, output_bytes: Cell::new(0) }
    }

    pub fn check_deadline(&self) -> Result<()> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(ExtractionError::Limit(ExtractionLimitError::Time)) }
    }

    pub fn charge_output(&self, byte_count: usize) -> Result<()> {
        self.output_bytes.set(self.output_bytes.get() + byte_count);
        match self.output_bytes.get() {
            ..=MAX_OUTPUT_BYTES => Ok(()),
            _ => Err(ExtractionError::Limit(ExtractionLimitError::Output)),
        }
    }
}

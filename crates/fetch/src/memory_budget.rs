//! The one memory budget for everything between the socket and the engine.
//!
//! It delays the start of a request or of a parse, and never a download: a body that does not fit in memory goes to the
//! spool file. Only the parsers hold decompressed bodies, and each holds one at a time.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

/// Large enough for fetching to continue during a slow commit.
const DEFAULT_LIMIT_BYTES: usize = 12 << 20;
/// With a slow consumer, fetching far ahead sends requests whose results may never be consumed.
const REDUCED_LIMIT_BYTES: usize = 128 << 10;
const MIN_RESERVATION_BYTES: usize = 4 << 10;
/// Prevents a single large result from blocking the requests to other hosts.
const MAX_RESERVATION_BYTES: usize = DEFAULT_LIMIT_BYTES / 4;
/// A body of this size always stays in memory.
const MIN_BUFFER_BYTES: usize = 64 << 10;
/// A larger body never does.
const MAX_BUFFER_BYTES: usize = 1 << 20;
/// The limit for all bodies between those two sizes.
const TOTAL_BUFFER_BYTES: usize = 16 << 20;
/// hyper grows a connection's read buffer with the body, up to this size, and never shrinks it.
const MAX_READ_BUFFER_BYTES: u64 = 512 << 10;
/// The limit for the read buffers of the downloads in flight.
const TOTAL_READ_BUFFER_BYTES: usize = 48 << 20;
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);

/// Tracks the size of the bodies in memory, and of the results that have been emitted and not yet dropped.
#[derive(Debug, Default)]
pub struct MemoryBudget {
    read_buffer_bytes: AtomicUsize,
    buffer_bytes: AtomicUsize,
    result_bytes: AtomicUsize,
    /// The part of `result_bytes` that only the engine can release.
    parsed_bytes: Mutex<usize>,
    parse_capacity_available: Condvar,
    is_reduced: AtomicBool,
    capacity_available: Notify,
    stop_deadline: OnceLock<Instant>,
}

/// One request's part of the budget, released on drop. The default value reserves nothing.
#[derive(Debug, Default)]
pub struct Reservation {
    memory_budget: Option<Arc<MemoryBudget>>,
    read_buffer_bytes: usize,
    buffer_bytes: usize,
    result_bytes: usize,
    parsed_bytes: usize,
}

impl MemoryBudget {
    /// Lowers the limit until [`Self::restore_limit`] is called.
    pub fn reduce_limit(&self) {
        self.is_reduced.store(true, Relaxed);
    }

    pub fn restore_limit(&self) {
        if self.is_reduced.swap(false, Relaxed) {
            self.capacity_available.notify_one();
        }
    }

    pub(crate) fn create_reservation(self: &Arc<Self>) -> Reservation {
        Reservation {
            memory_budget: Some(self.clone()),
            read_buffer_bytes: 0,
            buffer_bytes: 0,
            result_bytes: 0,
            parsed_bytes: 0,
        }
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.result_bytes.load(Relaxed) >= self.limit()
    }

    /// Whether another download may start. Capacity returns when one in flight ends.
    pub(crate) fn has_download_capacity(&self) -> bool {
        self.read_buffer_bytes.load(Relaxed) < TOTAL_READ_BUFFER_BYTES
    }

    /// Waits until usage falls below three quarters of the limit. The hysteresis avoids a wakeup for every result.
    pub(crate) async fn wait_for_capacity(&self) {
        self.capacity_available.notified().await;
    }

    /// After `deadline`, a parser no longer waits for capacity.
    pub(crate) fn set_stop_deadline(&self, deadline: Instant) {
        self.stop_deadline.get_or_init(|| deadline);
    }

    fn limit(&self) -> usize {
        if self.is_reduced.load(Relaxed) { REDUCED_LIMIT_BYTES } else { DEFAULT_LIMIT_BYTES }
    }
}

impl Reservation {
    /// Blocks while the parsed results that await the engine fill the budget. Returns `false` if the fetcher's stop
    /// deadline passes first. The caller then drops the result, whose URL stays queued for the next run.
    pub fn wait_for_parse_capacity(&self) -> bool {
        let Some(budget) = &self.memory_budget else { return true };
        let mut parsed_bytes = budget.parsed_bytes.lock().unwrap_or_else(PoisonError::into_inner);
        while *parsed_bytes >= DEFAULT_LIMIT_BYTES {
            if budget.stop_deadline.get().is_some_and(|deadline| Instant::now() >= *deadline) {
                return false;
            }
            let wait_result = budget.parse_capacity_available.wait_timeout(parsed_bytes, STOP_CHECK_INTERVAL);
            parsed_bytes = wait_result.unwrap_or_else(PoisonError::into_inner).0;
        }
        true
    }

    /// Adds the size of what the parser made of the decompressed body.
    pub fn add_parsed_bytes(&mut self, byte_count: usize) {
        self.resize_result(self.result_bytes + byte_count);
        self.resize_parsed(self.result_bytes);
    }

    /// Counts the connection's read buffer for a download of at least `body_bytes`, until the attempt completes.
    pub(crate) fn reserve_read_buffer(&mut self, body_bytes: u64) {
        self.resize_read_buffer(estimate_read_buffer_bytes(body_bytes));
    }

    /// Returns whether a body of `byte_count` bytes may stay in memory, and if so reserves them.
    pub(crate) fn try_reserve_buffer(&mut self, byte_count: usize) -> bool {
        let growth = byte_count.saturating_sub(MIN_BUFFER_BYTES + self.buffer_bytes);
        let Some(budget) = self.memory_budget.as_ref().filter(|_| growth > 0) else { return true };
        // Only the fetcher's thread adds, so the total cannot grow between the check and the addition.
        let has_room =
            byte_count <= MAX_BUFFER_BYTES && budget.buffer_bytes.load(Relaxed) + growth <= TOTAL_BUFFER_BYTES;
        if has_room {
            budget.buffer_bytes.fetch_add(growth, Relaxed);
            self.buffer_bytes += growth;
        }
        has_room
    }

    pub(crate) fn release_buffer(&mut self) {
        if let Some(budget) = self.memory_budget.as_ref().filter(|_| self.buffer_bytes > 0) {
            budget.buffer_bytes.fetch_sub(std::mem::take(&mut self.buffer_bytes), Relaxed);
        }
    }

    /// Counts a completed attempt. A spooled body counts too, which bounds the spool file.
    pub(crate) fn reserve_result(&mut self, body_bytes: usize) {
        self.resize_read_buffer(0);
        self.resize_result(body_bytes.max(MIN_RESERVATION_BYTES));
    }

    fn resize_read_buffer(&mut self, byte_count: usize) {
        if let Some(budget) = self.memory_budget.as_ref().filter(|_| byte_count != self.read_buffer_bytes) {
            let old_bytes = std::mem::replace(&mut self.read_buffer_bytes, byte_count);
            budget.read_buffer_bytes.fetch_add(byte_count.wrapping_sub(old_bytes), Relaxed);
        }
    }

    fn resize_result(&mut self, byte_count: usize) {
        let Some(budget) = &self.memory_budget else { return };
        let old_bytes = std::mem::replace(&mut self.result_bytes, byte_count.min(MAX_RESERVATION_BYTES));
        let change = self.result_bytes.wrapping_sub(old_bytes);
        let (previous_total, low_watermark) = (budget.result_bytes.fetch_add(change, Relaxed), budget.limit() / 4 * 3);
        if previous_total >= low_watermark && previous_total.wrapping_add(change) < low_watermark {
            budget.capacity_available.notify_one();
        }
    }

    fn resize_parsed(&mut self, byte_count: usize) {
        let Some(budget) = self.memory_budget.as_ref().filter(|_| byte_count != self.parsed_bytes) else { return };
        let mut total = budget.parsed_bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let was_full = *total >= DEFAULT_LIMIT_BYTES;
        *total = *total + byte_count - std::mem::replace(&mut self.parsed_bytes, byte_count);
        if was_full && *total < DEFAULT_LIMIT_BYTES {
            budget.parse_capacity_available.notify_all();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize_read_buffer(0);
        self.release_buffer();
        self.resize_parsed(0);
        self.resize_result(0);
    }
}

/// The size of a connection's read buffer after a body of `body_bytes`, or 0 if it is negligible.
pub(crate) fn estimate_read_buffer_bytes(body_bytes: u64) -> usize {
    if body_bytes > MIN_BUFFER_BYTES as u64 { body_bytes.min(MAX_READ_BUFFER_BYTES) as usize } else { 0 }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn reserve_result(budget: &Arc<MemoryBudget>, body_bytes: usize) -> Reservation {
        let mut reservation = budget.create_reservation();
        reservation.reserve_result(body_bytes);
        reservation
    }

    #[test]
    fn exhausted_budget_notifies_below_the_low_watermark() {
        let budget = Arc::<MemoryBudget>::default();
        let mut reservations: Vec<_> = (0..3).map(|_| reserve_result(&budget, usize::MAX)).collect();
        assert!(!budget.is_exhausted());
        reservations.push(reserve_result(&budget, usize::MAX));
        assert!(budget.is_exhausted());
        reservations.truncate(3);
        assert_eq!(budget.wait_for_capacity().now_or_never(), None);
        reservations.truncate(2);
        assert_eq!(budget.wait_for_capacity().now_or_never(), Some(()));
    }

    #[test]
    fn restoring_the_limit_notifies() {
        let budget = Arc::<MemoryBudget>::default();
        let _reservation = reserve_result(&budget, REDUCED_LIMIT_BYTES);
        budget.reduce_limit();
        assert!(budget.is_exhausted());
        budget.restore_limit();
        assert!(!budget.is_exhausted());
        assert_eq!(budget.wait_for_capacity().now_or_never(), Some(()));
    }

    #[test]
    fn parsed_results_of_small_bodies_stop_requests_and_parsers() {
        let budget = Arc::<MemoryBudget>::default();
        let mut reservations: Vec<_> = (0..4).map(|_| reserve_result(&budget, 100)).collect();
        let next_reservation = reserve_result(&budget, 100);
        budget.set_stop_deadline(Instant::now());
        assert!(!budget.is_exhausted() && next_reservation.wait_for_parse_capacity());
        reservations.iter_mut().for_each(|reservation| reservation.add_parsed_bytes(8 << 20));
        assert!(budget.is_exhausted() && !next_reservation.wait_for_parse_capacity());
        reservations.pop();
        assert!(!budget.is_exhausted() && next_reservation.wait_for_parse_capacity());
    }

    #[test]
    fn large_downloads_block_new_ones_until_one_completes() {
        let budget = Arc::<MemoryBudget>::default();
        let mut reservations: Vec<_> = (0..96).map(|_| budget.create_reservation()).collect();
        reservations.iter_mut().for_each(|reservation| reservation.reserve_read_buffer(64 << 10));
        assert!(budget.has_download_capacity());
        reservations.iter_mut().for_each(|reservation| reservation.reserve_read_buffer(8 << 20));
        assert!(!budget.has_download_capacity());
        reservations[0].reserve_result(8 << 20);
        assert!(budget.has_download_capacity());
    }

    #[test]
    fn only_small_bodies_stay_in_memory_when_the_buffers_are_full() {
        let budget = Arc::<MemoryBudget>::default();
        assert!(!budget.create_reservation().try_reserve_buffer(MAX_BUFFER_BYTES + 1));
        let mut reservations: Vec<_> = (0..20).map(|_| budget.create_reservation()).collect();
        reservations.retain_mut(|reservation| reservation.try_reserve_buffer(MAX_BUFFER_BYTES));
        assert_eq!(reservations.len(), 17);
        assert!(budget.create_reservation().try_reserve_buffer(MIN_BUFFER_BYTES));
        reservations.pop();
        assert!(budget.create_reservation().try_reserve_buffer(MAX_BUFFER_BYTES));
    }
}

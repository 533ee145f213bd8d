//! The period in which a cluster worker may send requests. Only a renewal in the store extends it.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant, SystemTime};

/// A reading of both clocks: the monotonic clock stops during system sleep, and the wall clock can be set back.
#[derive(Debug, Clone, Copy)]
pub struct LeaseInstant(Instant, SystemTime);

impl LeaseInstant {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

#[derive(Debug, Clone, Copy)]
struct SendWindow {
    start: LeaseInstant,
    duration: Duration,
}

/// A lease that was never acquired does not expire, which is the case for a single worker. Expiry is permanent.
#[derive(Debug, Clone, Default)]
pub struct Lease(Arc<OnceLock<Mutex<Option<SendWindow>>>>);

impl Lease {
    /// `requested_at` must precede the request to the store, here and in [`Self::renew`].
    ///
    /// Sending stops after two thirds of `lease_duration`, so that no request is in flight when hosts are reassigned.
    pub fn acquire(&self, requested_at: LeaseInstant, lease_duration: Duration) {
        self.0.get_or_init(|| Mutex::new(Some(SendWindow { start: requested_at, duration: lease_duration / 3 * 2 })));
    }

    pub fn renew(&self, requested_at: LeaseInstant) {
        if let Some(window) = self.lock_window().as_deref_mut().and_then(Option::as_mut) {
            window.start = requested_at;
        }
    }

    pub fn is_expired(&self) -> bool {
        self.remaining_time().is_some_and(|remaining| remaining.is_zero())
    }

    /// Polls `future` until the lease expires, and then returns `None` without completing the requests in flight.
    pub(crate) async fn run_until_expiry<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        let (mut future, mut timer) = (pin!(future), pin!(tokio::time::sleep(Duration::ZERO)));
        poll_fn(|context| {
            if let Poll::Ready(output) = future.as_mut().poll(context) {
                return Poll::Ready(Some(output));
            }
            // Expiry is checked last, because the connection tasks write their queued requests after this poll returns.
            while let Some(remaining) = self.remaining_time() {
                if remaining.is_zero() {
                    return Poll::Ready(None);
                } else if timer.as_mut().poll(context).is_pending() {
                    break;
                }
                timer.as_mut().reset(tokio::time::Instant::now() + remaining);
            }
            Poll::Pending
        })
        .await
    }

    /// Stops polling `request` once the lease expires. Use it only inside [`Self::run_until_expiry`], which then exits.
    pub(crate) fn poll_while_valid<F: Future>(&self, mut request: Pin<&mut F>) -> impl Future<Output = F::Output> {
        poll_fn(move |context| if self.is_expired() { Poll::Pending } else { request.as_mut().poll(context) })
    }

    fn remaining_time(&self) -> Option<Duration> {
        let mut window = self.lock_window()?;
        let remaining = window.map_or(Duration::ZERO, |window| window.duration.saturating_sub(window.start.elapsed()));
        window.take_if(|_| remaining.is_zero());
        Some(remaining)
    }

    fn lock_window(&self) -> Option<MutexGuard<'_, Option<SendWindow>>> {
        Some(self.0.get()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An instant that only the wall clock places `seconds` in the past, as after system sleep.
    fn create_past_instant(seconds: u64) -> LeaseInstant {
        LeaseInstant(Instant::now(), SystemTime::now() - Duration::from_secs(seconds))
    }

    #[test]
    fn lease_expires_permanently_after_two_thirds_of_its_duration() {
        let lease = Lease::default();
        lease.renew(create_past_instant(9000));
        assert!(!lease.is_expired(), "it was never acquired");
        lease.acquire(create_past_instant(1900), Duration::from_secs(3000));
        assert!(!lease.is_expired());
        lease.renew(create_past_instant(2001));
        assert!(lease.is_expired());
        lease.renew(LeaseInstant::now());
        assert!(lease.is_expired());
    }
}

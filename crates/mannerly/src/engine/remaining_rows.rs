//! Streams the rows of a finished pass that were not streamed when they completed, such as blocked and skipped URLs.
//!
//! In a cluster one worker does so, under a lease. The other streaming workers wait, and take over if it expires.

use std::time::{Duration, Instant};

use mannerly_store::{StoreError, StreamLease, StreamLeaseStatus};

use super::result_stream::{CONSUMER_POLL_INTERVAL, ResultSender};
use crate::error::Result;
use crate::frontier::is_streamed;
use crate::query::CrawlSnapshot;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
const LEASE_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Blocks while the channel is full, and calls `keep_alive` at least every `RENEWAL_INTERVAL`.
pub(super) fn send_remaining_rows(
    results: &ResultSender,
    snapshot: &mut CrawlSnapshot,
    mut keep_alive: impl FnMut() -> Result<()>,
) -> Result<()> {
    let pass = snapshot.state().pass;
    let mut pages = snapshot.iter_pages(move |record| !is_streamed(record, pass));
    while !results.is_closed()
        && let Some(page) = pages.next()
    {
        let mut unsent_page = Some(page?);
        while let Some(page) = unsent_page {
            keep_alive()?;
            unsent_page = results.send_row(page, RENEWAL_INTERVAL);
        }
    }
    Ok(())
}

/// Returns when some worker's consumer has acknowledged every row, or this worker's consumer has dropped the stream.
/// `must_stop` ends a wait for another worker.
pub(super) fn send_remaining_rows_once(
    results: &ResultSender,
    snapshot: &mut CrawlSnapshot,
    lease: &mut dyn StreamLease,
    must_stop: impl Fn() -> bool,
) -> Result<()> {
    let run = snapshot.state().run;
    loop {
        if results.is_closed() {
            return Ok(());
        }
        match lease.acquire_or_renew(run)? {
            StreamLeaseStatus::Acquired => break,
            StreamLeaseStatus::HeldByOther if !must_stop() => std::thread::sleep(LEASE_POLL_INTERVAL),
            _ => return Ok(()),
        }
    }
    let mut renewed_at = Instant::now();
    let mut renew_lease = || -> Result<()> {
        if renewed_at.elapsed() >= RENEWAL_INTERVAL {
            renewed_at = Instant::now();
            if lease.acquire_or_renew(run)? != StreamLeaseStatus::Acquired {
                return Err(StoreError::LeaseLost.into());
            }
        }
        Ok(())
    };
    send_remaining_rows(results, snapshot, &mut renew_lease)?;
    while results.get_unacknowledged_count() > 0 && !results.is_closed() {
        renew_lease()?;
        std::thread::sleep(CONSUMER_POLL_INTERVAL);
    }
    if results.get_unacknowledged_count() == 0 && !results.is_closed() {
        lease.mark_completed(run)?;
    }
    Ok(())
}

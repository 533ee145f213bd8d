//! The part of a migration that both stores share: re-encoding rows, and logging the progress.
//!
//! Each earlier format has a frozen [`StoreReader`] in its store's `migrations/`. A migration reads through it and
//! writes with the current writer, so a change to the current layout or encoding needs no change here.

use std::fmt::Display;

use crate::error::Result;
use crate::interface::{HostStatus, StoreReader, WriteBatch};

/// The format that this version writes. 0 stands for a store without a crawl.
pub(crate) const CURRENT_FORMAT: i32 = 2;

const BATCH_ROW_COUNT: usize = 2000;
/// A row of messages holds many URLs.
const BATCH_MESSAGE_ROW_COUNT: usize = 100;
const MAX_PROGRESS_LINE_COUNT: u64 = 100;
const MIN_PROGRESS_INTERVAL_URL_COUNT: u64 = 20_000;

/// A reader of an earlier format, in a transaction in which the current format's tables exist too.
pub(crate) trait MigrationSource: StoreReader {
    fn count_records(&mut self) -> Result<u64>;
    /// Writes `batch` in the current format, without committing.
    fn write_current_format(&mut self, batch: &WriteBatch<'_>) -> Result<()>;
}

/// Rewrites all records, hosts and messages of `source`, in constant memory. `location` names the crawl in the log.
///
/// The log level is `warn`, so that the command shows this one-way change by default.
pub(crate) fn rewrite_rows(source: &mut impl MigrationSource, location: impl Display) -> Result<()> {
    let total_count = source.count_records()?;
    tracing::warn!(
        "migrating the crawl {location} ({total_count} URLs) to store format {CURRENT_FORMAT}, which older versions \
         cannot open; an interrupted migration changes nothing"
    );
    rewrite_records(source, total_count)?;
    rewrite_hosts(source)?;
    rewrite_messages(source)
}

fn rewrite_records(source: &mut impl MigrationSource, total_count: u64) -> Result<()> {
    let log_interval = MIN_PROGRESS_INTERVAL_URL_COUNT.max(total_count / MAX_PROGRESS_LINE_COUNT);
    let (mut last_url, mut done_count, mut logged_count) = (None, 0, 0);
    while let chunk @ [.., (url, _)] = &source.list_records_after(last_url.as_ref(), BATCH_ROW_COUNT)?[..] {
        let records = chunk.iter().map(|(url, record)| (url, record)).collect();
        source.write_current_format(&WriteBatch { records, ..WriteBatch::default() })?;
        last_url = Some(url.clone());
        done_count += chunk.len() as u64;
        if done_count - logged_count >= log_interval {
            tracing::warn!("migrated {done_count} of {total_count} URLs");
            logged_count = done_count;
        }
    }
    Ok(())
}

fn rewrite_hosts(source: &mut impl MigrationSource) -> Result<()> {
    let mut last_name = String::new();
    while let chunk @ [.., (name, _)] = &source.list_hosts_after(&last_name, BATCH_ROW_COUNT)?[..] {
        let hosts = chunk.iter().map(|(name, host)| (&**name, host, HostStatus::between_runs(host))).collect();
        source.write_current_format(&WriteBatch { hosts, ..WriteBatch::default() })?;
        last_name = name.to_string();
    }
    Ok(())
}

fn rewrite_messages(source: &mut impl MigrationSource) -> Result<()> {
    let mut last_id = 0;
    while let chunk @ [.., last_batch] = &source.list_messages_after(last_id, BATCH_MESSAGE_ROW_COUNT)?[..] {
        let messages = chunk.iter().map(|batch| (batch.host.as_str(), &batch.messages[..])).collect();
        source.write_current_format(&WriteBatch { messages, ..WriteBatch::default() })?;
        last_id = last_batch.id;
    }
    Ok(())
}

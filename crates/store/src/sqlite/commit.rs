//! Writes a batch in the current format.

use rusqlite::{Connection, Params, Result};

use super::codec::Json;
use crate::interface::{HostStatus, WriteBatch};

/// The value of `host_state.due` for a claimed host.
pub(super) const CLAIMED_DUE_TIME: i64 = -1;

const UPSERT_CRAWL_STATE: &str = "REPLACE INTO crawl_state VALUES (0, ?)";
const ADD_TO_COUNTER: &str =
    "INSERT INTO counter VALUES (?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count";
const UPSERT_RECORD: &str = "
    INSERT INTO url_record VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET rank = excluded.rank, record = excluded.record";
const UPSERT_OUTLINKS: &str = "INSERT INTO outlinks VALUES (?, ?) ON CONFLICT DO UPDATE SET encoded = excluded.encoded";
const UPSERT_EXTRACT: &str =
    "INSERT INTO extracted_content VALUES (?, ?) ON CONFLICT DO UPDATE SET encoded = excluded.encoded";
const UPSERT_HOST: &str = "REPLACE INTO host_state VALUES (?, ?, ?)";
const UPSERT_ROBOTS_FILE: &str = "REPLACE INTO robots_file VALUES (?, ?, ?, ?)";
const DELETE_MESSAGES: &str = "DELETE FROM host_message WHERE id = ?";
const INSERT_MESSAGES: &str = "INSERT INTO host_message (host, messages) VALUES (?, ?)";

/// Writes `batch` in the open transaction, without committing.
pub(super) fn write_batch(sqlite: &Connection, batch: &WriteBatch<'_>) -> Result<()> {
    execute_each(sqlite, UPSERT_CRAWL_STATE, batch.crawl_state.map(|state| [Json(state)]))?;
    execute_each(sqlite, ADD_TO_COUNTER, batch.counters.iter())?;

    let records = batch
        .records
        .iter()
        .map(|(url, record)| (url.origin(), url.path_and_query(), record.rank.map(|rank| rank.0), Json(record)));
    execute_each(sqlite, UPSERT_RECORD, records)?;
    execute_each(sqlite, UPSERT_OUTLINKS, batch.outlinks.iter().map(|(url, outlinks)| (url.as_str(), &outlinks.0)))?;
    execute_each(sqlite, UPSERT_EXTRACT, batch.extracts.iter().map(|(url, extract)| (url.as_str(), extract)))?;

    let hosts = batch.hosts.iter().map(|(name, state, status)| (name, encode_due_time(*status), Json(state)));
    execute_each(sqlite, UPSERT_HOST, hosts)?;
    let files =
        batch.robots_files.iter().map(|(origin, file)| (origin, file.status, file.fetched_at.as_micros(), &file.body));
    execute_each(sqlite, UPSERT_ROBOTS_FILE, files)?;
    execute_each(sqlite, DELETE_MESSAGES, batch.acknowledged_message_ids.iter().map(|id| [id]))?;
    execute_each(sqlite, INSERT_MESSAGES, batch.messages.iter().map(|(host, messages)| (host, Json(messages))))
}

fn execute_each(sqlite: &Connection, sql: &str, rows: impl IntoIterator<Item = impl Params>) -> Result<()> {
    let mut statement = sqlite.prepare_cached(sql)?;
    rows.into_iter().try_for_each(|row| statement.execute(row).map(drop))
}

fn encode_due_time(status: HostStatus) -> Option<i64> {
    if status == HostStatus::Claimed { Some(CLAIMED_DUE_TIME) } else { status.due_micros() }
}

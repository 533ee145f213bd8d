//! Conversions between stored types and PostgreSQL values.

use std::sync::Arc;

use mannerly_core::model::state::{HostState, StoredRobotsFile};
use mannerly_core::{PageUrl, Timestamp};
use serde::de::DeserializeOwned;
use tokio_postgres::Row;

use super::connection::DecodeResult;

/// Joins origin and path with a space, which sorts before every character of an origin.
pub(super) fn encode_sort_key(url: &PageUrl) -> String {
    format!("{} {}", url.origin(), url.path_and_query())
}

pub(super) fn decode_sort_key(sort_key: &str) -> PageUrl {
    PageUrl::from_normalised(&sort_key.replacen(' ', "", 1))
}

/// Saturates at `i64::MAX`.
pub(super) fn to_bigint(count: impl TryInto<i64>) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

pub(super) fn decode_json<T: DeserializeOwned>(row: &Row, column: usize) -> DecodeResult<T> {
    Ok(serde_json::from_str(row.try_get(column)?)?)
}

/// Decodes the columns `name, count`.
pub(super) fn decode_counter(row: &Row) -> DecodeResult<(String, i64)> {
    Ok((row.try_get(0)?, row.try_get(1)?))
}

/// Decodes the columns `status, fetched_at, body`.
pub(super) fn decode_robots_file(row: &Row) -> DecodeResult<StoredRobotsFile> {
    let (status, fetched_at) = (row.try_get::<_, i32>(0)?.try_into()?, Timestamp::from_micros(row.try_get(1)?));
    Ok(StoredRobotsFile { status, fetched_at, body: row.try_get(2)? })
}

/// Decodes the columns `name, state, orphaned_at` of the current format.
pub(super) fn decode_host(row: &Row) -> DecodeResult<(Arc<str>, HostState)> {
    decode_host_with(row, |json| serde_json::from_str(json))
}

pub(super) fn decode_host_with(
    row: &Row,
    parse_state: impl Fn(&str) -> serde_json::Result<HostState>,
) -> DecodeResult<(Arc<str>, HostState)> {
    let mut state = parse_state(row.try_get(1)?)?;
    // The removed owner may have sent a request at any time until `orphaned_at`.
    state.politeness_state.assume_request_at(Timestamp::from_micros(row.try_get(2)?));
    Ok((row.try_get::<_, &str>(0)?.into(), state))
}

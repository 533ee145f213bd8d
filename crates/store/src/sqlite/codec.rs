//! Conversions between stored types and SQLite values.

use mannerly_core::model::state::StoredRobotsFile;
use mannerly_core::{PageUrl, Timestamp};
use rusqlite::types::{Assign, Type};
use rusqlite::{Error, Result, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Binds a value as JSON text.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign) -> Result<()> {
        let text = serde_json::to_string(&self.0).map_err(|error| Error::ToSqlConversionFailure(error.into()))?;
        parameter.assign_transient_text(text)
    }
}

/// Returns the origin and the path, which are a record's primary key.
pub(super) fn split_url(url: &PageUrl) -> (&str, &str) {
    (url.origin(), url.path_and_query())
}

pub(super) fn decode_text<T>(row: &Row<'_>, column: usize, parse: impl Fn(&str) -> serde_json::Result<T>) -> Result<T> {
    parse(row.get_ref(column)?.as_str()?)
        .map_err(|error| Error::FromSqlConversionFailure(column, Type::Text, error.into()))
}

pub(super) fn decode_json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> Result<T> {
    decode_text(row, column, |text| serde_json::from_str(text))
}

pub(super) fn decode_url(row: &Row<'_>, column: usize) -> Result<PageUrl> {
    Ok(PageUrl::from_normalised(row.get_ref(column)?.as_str()?))
}

/// Decodes the columns `name, count`.
pub(super) fn decode_counter(row: &Row<'_>) -> Result<(String, i64)> {
    row.try_into()
}

/// Decodes the columns `status, fetched_at, body`.
pub(super) fn decode_robots_file(row: &Row<'_>) -> Result<StoredRobotsFile> {
    Ok(StoredRobotsFile { status: row.get(0)?, fetched_at: Timestamp::from_micros(row.get(1)?), body: row.get(2)? })
}

//! Detects a database's format, and migrates an earlier format to the current one.

pub(super) mod format1;

use super::connection::Connection;
use super::directory::DATABASE_FILE;
use crate::error::{Result, StoreError};
use crate::migration::CURRENT_FORMAT;

/// The formats that this version can open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Empty,
    One,
    Current,
}

pub(super) fn read_format(connection: &Connection) -> Result<Format> {
    let sql = "SELECT user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_user_version";
    let dir = connection.directory().into();
    match connection.run(|sqlite| sqlite.query_row(sql, [], |row| <(i32, i64)>::try_from(row)))? {
        (0, 0) => Ok(Format::Empty),
        (1, _) => Ok(Format::One),
        (CURRENT_FORMAT, _) => Ok(Format::Current),
        (version, _) if version > CURRENT_FORMAT => Err(StoreError::TooNew(dir)),
        _ => Err(StoreError::Damaged { dir, cause: format!("{DATABASE_FILE} is not a mannerly database") }),
    }
}

/// Brings the database from `format` to the current one, within the open transaction of `connection`.
///
/// The format number commits with the rows, so a crash or a full disk leaves the earlier format intact. The caller
/// holds the directory's lock, which excludes a running crawl of any version.
pub(super) fn migrate(mut connection: Connection, format: Format) -> Result<Connection> {
    if format == Format::Current {
        return Ok(connection);
    }
    connection.execute_script(include_str!("../schema.sql"))?;
    connection.run(|sqlite| sqlite.pragma_update(None, "user_version", CURRENT_FORMAT))?;
    // A new, empty schema commits with the first batch, so that readers never see a crawl without a state.
    if format == Format::One {
        connection = format1::migrate(connection)?;
        connection.commit_and_begin()?;
    }
    Ok(connection)
}

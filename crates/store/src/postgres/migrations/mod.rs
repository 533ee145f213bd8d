//! Detects a crawl's format, and migrates an earlier format to the current one.

pub(super) mod format1;

use mannerly_core::settings::CrawlName;

use super::connection::Connection;
use super::schema::alter_tables;
use crate::error::{Result, StoreError};
use crate::migration::CURRENT_FORMAT;

/// The formats that this version can open.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    One,
    Current,
}

/// Reads the format of the crawl `name`, which must exist.
pub(super) fn read_format(connection: &mut Connection, name: &CrawlName) -> Result<Format> {
    match connection.query_value("SELECT format FROM crawl", &[])? {
        1 => Ok(Format::One),
        CURRENT_FORMAT => Ok(Format::Current),
        version if version > CURRENT_FORMAT => Err(StoreError::Database {
            database: connection.address().to_string(),
            cause: format!("a newer mannerly wrote the crawl {name}"),
            advice: "upgrade, or use another --name",
        }),
        version => Err(connection.build_corruption_error(format!("its format is {version}"))),
    }
}

/// Brings the crawl `name` to the current format, in the caller's transaction, which holds the schema's lock.
///
/// PostgreSQL's DDL is transactional, so a crash or a full disk leaves the earlier format intact.
pub(super) fn migrate(connection: &mut Connection, name: &CrawlName) -> Result<()> {
    match read_format(connection, name)? {
        Format::One => alter_tables(connection, |connection| format1::migrate(connection, name)),
        Format::Current => Ok(()),
    }
}

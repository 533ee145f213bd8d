//! A SQLite connection whose errors name the crawl directory.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{ErrorCode, OpenFlags, OptionalExtension, Params, Row};

use crate::error::{Result, StoreError};

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Connection {
    sqlite: rusqlite::Connection,
    directory: PathBuf,
}

impl Connection {
    /// Opens `file`, which is in `directory`.
    pub fn open(directory: &Path, file: impl AsRef<Path>, flags: OpenFlags) -> Result<Self> {
        let sqlite =
            rusqlite::Connection::open_with_flags(file, flags).map_err(|error| convert_error(directory, &error))?;
        let connection = Self { sqlite, directory: directory.into() };
        connection.run(|sqlite| sqlite.busy_timeout(BUSY_TIMEOUT))?;
        Ok(connection)
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn run<T>(&self, operation: impl FnOnce(&rusqlite::Connection) -> rusqlite::Result<T>) -> Result<T> {
        operation(&self.sqlite).map_err(|error| convert_error(&self.directory, &error))
    }

    pub fn execute_script(&self, sql: &str) -> Result<()> {
        self.run(|sqlite| sqlite.execute_batch(sql))
    }

    /// A writer always has an open transaction, or each lookup would acquire and release a file lock.
    pub fn commit_and_begin(&self) -> Result<()> {
        self.execute_script("COMMIT; BEGIN IMMEDIATE")
    }

    pub fn query_all<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        decode: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.run(|sqlite| sqlite.prepare_cached(sql)?.query_map(parameters, decode)?.collect())
    }

    pub fn query_optional<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        decode: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.run(|sqlite| sqlite.prepare_cached(sql)?.query_row(parameters, decode).optional())
    }

    /// Returns the first column of the first row, or no bytes if there is no row.
    pub fn query_bytes(&self, sql: &str, key: &str) -> Result<Vec<u8>> {
        Ok(self.query_optional(sql, [key], |row| row.get(0))?.unwrap_or_default())
    }
}

fn convert_error(directory: &Path, error: &rusqlite::Error) -> StoreError {
    let (dir, cause) = (directory.into(), error.to_string());
    match error.sqlite_error_code() {
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => StoreError::Disk { dir, cause },
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => {
            StoreError::Directory { dir, cause }
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => StoreError::InUse(dir),
        _ => StoreError::Damaged { dir, cause },
    }
}

//! The store in one SQLite file, for a single worker that owns every host.

mod codec;
mod commit;
mod connection;
mod directory;
mod migrations;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use mannerly_core::model::counters::Counters;
use mannerly_core::model::outlinks::EncodedOutlinks;
use mannerly_core::model::record::{Rank, UrlRecord};
use mannerly_core::model::state::{CrawlState, HostState, StoredRobotsFile};
use mannerly_core::{PageUrl, Timestamp};
use rusqlite::{OpenFlags, Row};

use self::codec::{decode_counter, decode_json, decode_robots_file, decode_url, split_url};
use self::connection::Connection;
use self::directory::{DATABASE_FILE, LOCK_FILE};
use self::migrations::Format;
use self::migrations::format1::Format1Reader;
use crate::error::{Result, StoreError};
use crate::interface::{MessageBatch, StoreReader, StoreWriter, WriteBatch};

/// In WAL mode, `synchronous = NORMAL` loses nothing when the process crashes. A power failure can undo the last
/// commits, whose pages are then fetched again.
const WRITER_SETTINGS: &str = "
    PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16384;
    PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 134217728";

/// A crawl in a directory.
#[derive(Debug)]
pub struct SqliteStore {
    connection: Connection,
    /// For a reader: a crawl held the directory's lock when the snapshot was taken.
    has_workers: bool,
    /// Declared after the connection, so that it is released last.
    lock: Option<File>,
}

impl SqliteStore {
    /// Whether `directory` contains a crawl.
    pub fn exists(directory: &Path) -> bool {
        directory.join(DATABASE_FILE).is_file()
    }

    /// Whether `file` has the name of one of a store's files.
    pub fn is_store_file(file: &Path) -> bool {
        let name = file.file_name().and_then(|name| name.to_str());
        name.is_some_and(|name| name == LOCK_FILE || name.starts_with(DATABASE_FILE))
    }

    /// Opens or creates the crawl in `directory` exclusively, and migrates an earlier format. `fresh` discards an
    /// existing crawl instead.
    pub fn open(directory: &Path, fresh: bool) -> Result<Self> {
        let lock = directory::acquire_lock(directory)?;
        if fresh {
            directory::remove_database(directory)?;
        }
        Self::open_file(directory, &directory::get_database_path(directory), Some(lock))
    }

    /// Creates a crawl in an anonymous temporary file, which not even a crash leaves behind.
    pub fn open_temporary() -> Result<Self> {
        Self::open_file(&std::env::temp_dir(), Path::new(""), None)
    }

    fn open_file(directory: &Path, file: &Path, lock: Option<File>) -> Result<Self> {
        let connection = Connection::open(directory, file, OpenFlags::default())?;
        // Read before the pragmas, which would modify a database that is then rejected.
        let format = migrations::read_format(&connection)?;
        connection.execute_script(WRITER_SETTINGS)?;
        connection.execute_script("BEGIN IMMEDIATE")?;
        Ok(Self { connection: migrations::migrate(connection, format)?, has_workers: false, lock })
    }

    /// Opens a snapshot of a crawl, even while it runs. An earlier format is read without being migrated.
    pub fn open_reader(directory: &Path) -> Result<Box<dyn StoreReader>> {
        if !Self::exists(directory) {
            return Err(StoreError::NotFound(directory.into()));
        }
        // Read-write where permitted, so that the last connection to close removes the write-ahead log.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        match Connection::open(directory, directory::get_database_path(directory), flags).and_then(Self::begin_snapshot)
        {
            // In a read-only directory SQLite cannot create its write-ahead log. Without one, the file is complete.
            Err(StoreError::Directory { .. }) if !directory::has_write_ahead_log(directory) => {
                let uri = directory::get_immutable_uri(directory);
                Self::begin_snapshot(Connection::open(directory, uri, flags | OpenFlags::SQLITE_OPEN_URI)?)
            }
            result => result,
        }
    }

    fn begin_snapshot(connection: Connection) -> Result<Box<dyn StoreReader>> {
        let was_locked = directory::is_locked(connection.directory());
        connection.execute_script("PRAGMA query_only = true; BEGIN")?;
        let format = migrations::read_format(&connection)?;
        // Checked before and after the snapshot, so that a crawl that starts or ends now is not reported as crashed.
        let has_workers = was_locked || directory::is_locked(connection.directory());
        match format {
            Format::Empty => Err(StoreError::NotFound(connection.directory().into())),
            Format::One => Ok(Box::new(Format1Reader::new(connection, has_workers))),
            Format::Current => Ok(Box::new(Self { connection, has_workers, lock: None })),
        }
    }
}

impl StoreReader for SqliteStore {
    fn get_crawl_state(&mut self) -> Result<CrawlState> {
        let state = self.connection.query_optional("SELECT state FROM crawl_state", [], |row| decode_json(row, 0))?;
        Ok(state.unwrap_or_default())
    }

    fn get_counters(&mut self) -> Result<Counters> {
        Ok(self.connection.query_all("SELECT name, count FROM counter", [], decode_counter)?.into_iter().collect())
    }

    fn has_workers(&mut self) -> Result<bool> {
        Ok(self.has_workers)
    }

    fn release_snapshot(&mut self) -> Result<()> {
        self.connection.execute_script("COMMIT; BEGIN")
    }

    fn get_records(&mut self, urls: &[PageUrl]) -> Result<Vec<Option<UrlRecord>>> {
        self.connection.run(|sqlite| {
            let mut select =
                sqlite.prepare_cached("SELECT rank, record FROM url_record WHERE origin = ? AND path = ?")?;
            urls.iter().map(|url| select.query(split_url(url))?.next()?.map(decode_record).transpose()).collect()
        })
    }

    fn list_records_after(&mut self, after: Option<&PageUrl>, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>> {
        let (origin, path) = after.map(split_url).unwrap_or_default();
        let sql = "SELECT rank, record, origin || path FROM url_record
                   WHERE (origin, path) > (?, ?) ORDER BY origin, path LIMIT ?";
        self.connection.query_all(sql, (origin, path, limit as i64), decode_url_and_record)
    }

    fn list_queued_records(&mut self, origin: &str, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>> {
        let sql = "SELECT rank, record, origin || path FROM url_record INDEXED BY url_record_queue
                   WHERE origin = ? AND rank IS NOT NULL ORDER BY rank, path LIMIT ?";
        self.connection.query_all(sql, (origin, limit as i64), decode_url_and_record)
    }

    fn get_outlinks(&mut self, page: &PageUrl) -> Result<EncodedOutlinks> {
        self.connection.query_bytes("SELECT encoded FROM outlinks WHERE url = ?", page.as_str()).map(EncodedOutlinks)
    }

    fn get_extract(&mut self, page: &PageUrl) -> Result<Vec<u8>> {
        self.connection.query_bytes("SELECT encoded FROM extracted_content WHERE url = ?", page.as_str())
    }

    fn get_host(&mut self, name: &str) -> Result<Option<HostState>> {
        self.connection.query_optional("SELECT state FROM host_state WHERE name = ?", [name], |row| decode_json(row, 0))
    }

    fn list_hosts_after(&mut self, after: &str, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        let sql = "SELECT name, state FROM host_state WHERE name > ? ORDER BY name LIMIT ?";
        self.connection.query_all(sql, (after, limit as i64), decode_host)
    }

    fn get_robots_file(&mut self, origin: &str) -> Result<Option<StoredRobotsFile>> {
        let sql = "SELECT status, fetched_at, body FROM robots_file WHERE origin = ?";
        self.connection.query_optional(sql, [origin], decode_robots_file)
    }

    fn list_messages_after(&mut self, after: i64, limit: usize) -> Result<Vec<MessageBatch>> {
        let sql = "SELECT id, host, messages FROM host_message WHERE id > ? ORDER BY id LIMIT ?";
        self.connection.query_all(sql, (after, limit as i64), |row| {
            Ok(MessageBatch { id: row.get(0)?, host: row.get(1)?, messages: decode_json(row, 2)? })
        })
    }
}

impl StoreWriter for SqliteStore {
    fn reset_host_due_times(&mut self) -> Result<()> {
        self.connection.execute_script("UPDATE host_state SET due = 0 WHERE due < 0 OR due > 0")
    }

    fn claim_due_hosts(&mut self, now: Timestamp, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        let sql = "UPDATE host_state SET due = ?
                   WHERE name IN (SELECT name FROM host_state WHERE due BETWEEN 0 AND ? ORDER BY due LIMIT ?)
                   RETURNING name, state";
        self.connection.query_all(sql, (commit::CLAIMED_DUE_TIME, now.as_micros(), limit as i64), decode_host)
    }

    fn release_lock(&mut self) -> Result<()> {
        self.connection.execute_script("COMMIT; PRAGMA query_only = true; BEGIN")?;
        self.lock = None;
        Ok(())
    }

    fn commit(&mut self, batch: &WriteBatch<'_>) -> Result<()> {
        self.connection.run(|sqlite| commit::write_batch(sqlite, batch))?;
        self.connection.commit_and_begin()
    }
}

fn decode_record(row: &Row<'_>) -> rusqlite::Result<UrlRecord> {
    Ok(UrlRecord { rank: row.get::<_, Option<i64>>(0)?.map(Rank), ..decode_json(row, 1)? })
}

fn decode_url_and_record(row: &Row<'_>) -> rusqlite::Result<(PageUrl, UrlRecord)> {
    Ok((decode_url(row, 2)?, decode_record(row)?))
}

fn decode_host(row: &Row<'_>) -> rusqlite::Result<(Arc<str>, HostState)> {
    Ok((row.get(0)?, decode_json(row, 1)?))
}

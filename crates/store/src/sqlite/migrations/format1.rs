//! Reads format 1. Its table and column names never change.

use std::sync::Arc;

use mannerly_core::model::counters::Counters;
use mannerly_core::model::format1::{parse_host_state, parse_messages, parse_record};
use mannerly_core::model::outlinks::EncodedOutlinks;
use mannerly_core::model::record::{Rank, UrlRecord};
use mannerly_core::model::state::{CrawlState, HostState, StoredRobotsFile};
use mannerly_core::{PageUrl, get_host_key};
use rusqlite::Row;

use crate::error::Result;
use crate::format1_hosts::{Format1HostTable, get_merged_host, list_merged_hosts};
use crate::interface::{MessageBatch, StoreReader, WriteBatch};
use crate::migration::{MigrationSource, rewrite_rows};
use crate::sqlite::codec::{decode_counter, decode_json, decode_robots_file, decode_text, decode_url, split_url};
use crate::sqlite::commit::write_batch;
use crate::sqlite::connection::Connection;

pub(in crate::sqlite) struct Format1Reader {
    connection: Connection,
    has_workers: bool,
}

impl Format1Reader {
    pub fn new(connection: Connection, has_workers: bool) -> Self {
        Self { connection, has_workers }
    }
}

/// Moves the crawl into the current format's tables, which must exist, and drops those of format 1.
pub(super) fn migrate(connection: Connection) -> Result<Connection> {
    let location = format!("in {}", connection.directory().display());
    let mut reader = Format1Reader::new(connection, false);
    rewrite_rows(&mut reader, location)?;
    reader.connection.execute_script(include_str!("format1.sql"))?;
    Ok(reader.connection)
}

impl MigrationSource for Format1Reader {
    fn count_records(&mut self) -> Result<u64> {
        let count = self.connection.query_optional("SELECT count(*) FROM page", [], |row| row.get(0))?;
        Ok(count.map_or(0, i64::unsigned_abs))
    }

    fn write_current_format(&mut self, batch: &WriteBatch<'_>) -> Result<()> {
        self.connection.run(|sqlite| write_batch(sqlite, batch))
    }
}

impl StoreReader for Format1Reader {
    fn get_crawl_state(&mut self) -> Result<CrawlState> {
        let state = self.connection.query_optional("SELECT state FROM crawl", [], |row| decode_json(row, 0))?;
        Ok(state.unwrap_or_default())
    }

    fn get_counters(&mut self) -> Result<Counters> {
        Ok(self.connection.query_all("SELECT name, count FROM tally", [], decode_counter)?.into_iter().collect())
    }

    fn has_workers(&mut self) -> Result<bool> {
        Ok(self.has_workers)
    }

    fn get_records(&mut self, urls: &[PageUrl]) -> Result<Vec<Option<UrlRecord>>> {
        let sql = "SELECT rank, record FROM page WHERE origin = ? AND path = ?";
        urls.iter().map(|url| self.connection.query_optional(sql, split_url(url), decode_record)).collect()
    }

    fn list_records_after(&mut self, after: Option<&PageUrl>, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>> {
        let (origin, path) = after.map(split_url).unwrap_or_default();
        let sql =
            "SELECT rank, record, origin || path FROM page WHERE (origin, path) > (?, ?) ORDER BY origin, path LIMIT ?";
        self.connection.query_all(sql, (origin, path, limit as i64), decode_url_and_record)
    }

    fn list_queued_records(&mut self, origin: &str, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>> {
        let sql = "SELECT rank, record, origin || path FROM page INDEXED BY queue
                   WHERE origin = ? AND rank IS NOT NULL ORDER BY rank, path LIMIT ?";
        self.connection.query_all(sql, (origin, limit as i64), decode_url_and_record)
    }

    fn get_outlinks(&mut self, page: &PageUrl) -> Result<EncodedOutlinks> {
        self.connection.query_bytes("SELECT edges FROM links WHERE url = ?", page.as_str()).map(EncodedOutlinks)
    }

    fn get_extract(&mut self, page: &PageUrl) -> Result<Vec<u8>> {
        self.connection.query_bytes("SELECT packed FROM extract WHERE url = ?", page.as_str())
    }

    fn get_host(&mut self, name: &str) -> Result<Option<HostState>> {
        get_merged_host(self, name)
    }

    fn list_hosts_after(&mut self, after: &str, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        list_merged_hosts(self, after, limit)
    }

    fn get_robots_file(&mut self, origin: &str) -> Result<Option<StoredRobotsFile>> {
        let sql = "SELECT status, fetched_at, body FROM robots WHERE origin = ?";
        self.connection.query_optional(sql, [origin], decode_robots_file)
    }

    fn list_messages_after(&mut self, after: i64, limit: usize) -> Result<Vec<MessageBatch>> {
        let sql = "SELECT id, host, letters FROM mail WHERE id > ? ORDER BY id LIMIT ?";
        self.connection.query_all(sql, (after, limit as i64), |row| {
            let host = get_host_key(&row.get::<_, String>(1)?).to_owned();
            Ok(MessageBatch { id: row.get(0)?, host, messages: decode_text(row, 2, parse_messages)? })
        })
    }
}

impl Format1HostTable for Format1Reader {
    fn get_row(&mut self, name: &str) -> Result<Option<HostState>> {
        let sql = "SELECT state FROM host WHERE name = ?";
        self.connection.query_optional(sql, [name], |row| decode_text(row, 0, parse_host_state))
    }

    fn list_rows_after(&mut self, after: &str, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        let sql = "SELECT name, state FROM host WHERE name > ? ORDER BY name LIMIT ?";
        self.connection
            .query_all(sql, (after, limit as i64), |row| Ok((row.get(0)?, decode_text(row, 1, parse_host_state)?)))
    }
}

fn decode_record(row: &Row<'_>) -> rusqlite::Result<UrlRecord> {
    Ok(UrlRecord { rank: row.get::<_, Option<i64>>(0)?.map(Rank), ..decode_text(row, 1, parse_record)? })
}

fn decode_url_and_record(row: &Row<'_>) -> rusqlite::Result<(PageUrl, UrlRecord)> {
    Ok((decode_url(row, 2)?, decode_record(row)?))
}

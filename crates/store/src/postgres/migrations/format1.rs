//! Reads format 1. Its table, column and function names never change.

use std::borrow::BorrowMut;
use std::sync::Arc;

use mannerly_core::model::counters::Counters;
use mannerly_core::model::format1::{parse_host_state, parse_messages, parse_record};
use mannerly_core::model::outlinks::EncodedOutlinks;
use mannerly_core::model::record::{Rank, UrlRecord};
use mannerly_core::model::state::{CrawlState, HostState, StoredRobotsFile};
use mannerly_core::settings::CrawlName;
use mannerly_core::{PageUrl, get_host_key};
use tokio_postgres::Row;

use crate::cluster::LEASE_DURATION;
use crate::error::{Result, StoreError};
use crate::format1_hosts::{Format1HostTable, get_merged_host, list_merged_hosts};
use crate::interface::{MessageBatch, StoreReader, WriteBatch};
use crate::migration::{MigrationSource, rewrite_rows};
use crate::postgres::codec::{
    decode_counter, decode_host_with, decode_json, decode_robots_file, decode_sort_key, encode_sort_key, to_bigint,
};
use crate::postgres::commit::write_without_lease;
use crate::postgres::connection::{Connection, DecodeResult};
use crate::postgres::schema;

/// `C` is an owned connection for a snapshot, or a borrowed one for a migration.
pub(in crate::postgres) struct Format1Reader<C>(C);

impl<C: BorrowMut<Connection>> Format1Reader<C> {
    pub fn new(connection: C) -> Self {
        Self(connection)
    }

    fn connection(&mut self) -> &mut Connection {
        self.0.borrow_mut()
    }
}

pub(super) fn migrate(connection: &mut Connection, name: &CrawlName) -> Result<()> {
    let database = connection.address().to_string();
    connection.execute_script("SELECT retire_the_lost()")?;
    if connection.query_value("SELECT EXISTS (SELECT FROM worker)", &[])? {
        let lease_seconds = LEASE_DURATION.as_secs();
        return Err(StoreError::OldWorkersRunning { database, name: name.to_string(), lease_seconds });
    }
    // The new tables must have the owner of the old ones, even if an administrator runs the migration.
    connection.execute_script(
        "SELECT set_config('role', pg_get_userbyid(relowner), true) FROM pg_class WHERE oid = 'crawl'::regclass;
         LOCK TABLE crawl, tally, page, links, extract, robots, host, mail",
    )?;
    connection.execute_script(include_str!("format1_before.sql"))?;
    schema::create_tables(connection)?;
    // The primary key of the messages starts with the recipient, so paging by id alone would be quadratic.
    connection.execute_script("CREATE INDEX ON mail (id)")?;
    rewrite_rows(&mut Format1Reader::new(&mut *connection), format_args!("{name} in {database}"))?;
    connection.execute_script(include_str!("format1_after.sql"))
}

impl MigrationSource for Format1Reader<&mut Connection> {
    fn count_records(&mut self) -> Result<u64> {
        self.connection().query_value("SELECT count(*) FROM page", &[]).map(i64::unsigned_abs)
    }

    fn write_current_format(&mut self, batch: &WriteBatch<'_>) -> Result<()> {
        write_without_lease(self.connection(), batch)
    }
}

impl<C: BorrowMut<Connection> + Send> StoreReader for Format1Reader<C> {
    fn get_crawl_state(&mut self) -> Result<CrawlState> {
        self.connection().query_one("SELECT state FROM crawl", &[], |row| decode_json(row, 0))
    }

    fn get_counters(&mut self) -> Result<Counters> {
        let sql = "SELECT name, sum(count)::bigint FROM tally GROUP BY name";
        Ok(self.connection().query_all(sql, &[], decode_counter)?.into_iter().collect())
    }

    fn has_workers(&mut self) -> Result<bool> {
        self.connection().query_value("SELECT EXISTS (SELECT FROM worker WHERE expires > now())", &[])
    }

    fn get_records(&mut self, urls: &[PageUrl]) -> Result<Vec<Option<UrlRecord>>> {
        let sql = "SELECT rank, record FROM unnest($1::text[]) WITH ORDINALITY AS requested (sort_key, number)
                   LEFT JOIN page ON head = head_of(sort_key) AND digest = digest_of(sort_key) ORDER BY number";
        self.connection().query_all(sql, &[&urls.iter().map(encode_sort_key).collect::<Vec<_>>()], |row| {
            row.try_get::<_, Option<&str>>(1)?.map(|_| decode_record(row)).transpose()
        })
    }

    fn list_records_after(&mut self, after: Option<&PageUrl>, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>> {
        let sql = "SELECT rank, record, head || tail FROM page
                   WHERE head >= head_of($1) AND (head > head_of($1) OR tail > tail_of($1)) AND head <= (
                       SELECT max(head) FROM (
                           SELECT head FROM page
                           WHERE head >= head_of($1) AND (head > head_of($1) OR tail > tail_of($1))
                           ORDER BY head LIMIT $2
                       ) AS heads
                   )
                   ORDER BY head, tail LIMIT $2";
        let sort_key = after.map(encode_sort_key).unwrap_or_default();
        self.connection().query_all(sql, &[&sort_key, &to_bigint(limit)], decode_url_and_record)
    }

    fn list_queued_records(&mut self, origin: &str, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>> {
        let sql = "SELECT rank, record, head || tail FROM page WHERE queue = key_of($1) ORDER BY rank, head LIMIT $2";
        self.connection().query_all(sql, &[&origin, &to_bigint(limit)], decode_url_and_record)
    }

    fn get_outlinks(&mut self, page: &PageUrl) -> Result<EncodedOutlinks> {
        let sql = "SELECT edges FROM links WHERE key = key_of($1)";
        self.connection().query_bytes(sql, page.as_str()).map(EncodedOutlinks)
    }

    fn get_extract(&mut self, page: &PageUrl) -> Result<Vec<u8>> {
        self.connection().query_bytes("SELECT packed FROM extract WHERE key = key_of($1)", page.as_str())
    }

    fn get_host(&mut self, name: &str) -> Result<Option<HostState>> {
        get_merged_host(self, name)
    }

    fn list_hosts_after(&mut self, after: &str, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        list_merged_hosts(self, after, limit)
    }

    fn get_robots_file(&mut self, origin: &str) -> Result<Option<StoredRobotsFile>> {
        let sql = "SELECT status, fetched_at, body FROM robots WHERE key = key_of($1)";
        Ok(self.connection().query_all(sql, &[&origin], decode_robots_file)?.pop())
    }

    fn list_messages_after(&mut self, after: i64, limit: usize) -> Result<Vec<MessageBatch>> {
        let sql = "SELECT id, host, letters FROM mail WHERE id > $1 ORDER BY id LIMIT $2";
        self.connection().query_all(sql, &[&after, &to_bigint(limit)], |row| {
            let host = get_host_key(row.try_get(1)?).to_owned();
            Ok(MessageBatch { id: row.try_get(0)?, host, messages: parse_messages(row.try_get(2)?)? })
        })
    }
}

impl<C: BorrowMut<Connection>> Format1HostTable for Format1Reader<C> {
    fn get_row(&mut self, name: &str) -> Result<Option<HostState>> {
        let sql = "SELECT name, state, orphaned_at FROM host WHERE key = key_of($1)";
        Ok(self.connection().query_all(sql, &[&name], decode_host)?.pop().map(|(_, state)| state))
    }

    fn list_rows_after(&mut self, after: &str, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        let sql = "SELECT name, state, orphaned_at FROM host WHERE key > key_of($1) ORDER BY key LIMIT $2";
        self.connection().query_all(sql, &[&after, &to_bigint(limit)], decode_host)
    }
}

fn decode_record(row: &Row) -> DecodeResult<UrlRecord> {
    Ok(UrlRecord { rank: row.try_get::<_, Option<i64>>(0)?.map(Rank), ..parse_record(row.try_get(1)?)? })
}

fn decode_url_and_record(row: &Row) -> DecodeResult<(PageUrl, UrlRecord)> {
    Ok((decode_sort_key(row.try_get(2)?), decode_record(row)?))
}

fn decode_host(row: &Row) -> DecodeResult<(Arc<str>, HostState)> {
    decode_host_with(row, parse_host_state)
}

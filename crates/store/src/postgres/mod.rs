//! The store in PostgreSQL, which many workers share.

mod address;
mod certificate;
mod codec;
mod commit;
mod connection;
mod error_mapping;
mod libpq_files;
mod membership;
mod migrations;
mod parameters;
mod pool_mode;
mod schema;
mod snapshot;
mod tls;
mod transport;

use std::sync::Arc;

use mannerly_core::model::counters::{self, Counters};
use mannerly_core::model::message::{HostMessage, ScopeChange};
use mannerly_core::model::outlinks::EncodedOutlinks;
use mannerly_core::model::record::{Rank, UrlRecord};
use mannerly_core::model::state::{CrawlState, HostState, StoredRobotsFile};
use mannerly_core::settings::CrawlName;
use mannerly_core::{PageUrl, Timestamp};
use tokio_postgres::Row;

pub use self::address::Address;
use self::codec::{
    decode_counter, decode_host, decode_json, decode_robots_file, decode_sort_key, encode_sort_key, to_bigint,
};
use self::connection::{Connection, DecodeResult};
use self::membership::Membership;
use self::migrations::Format;
use self::migrations::format1::Format1Reader;
use self::snapshot::begin_snapshot;
use crate::cluster::{
    ClusterStatus, ClusterStore, JoinKind, JoinResponse, LEASE_DURATION, LeaderTask, PageBudgetState, SharedSettings,
    StreamLease, StreamLeaseStatus, WorkerId,
};
use crate::error::{Result, StoreError};
use crate::interface::{MessageBatch, StoreReader, StoreWriter, WriteBatch};

/// A named crawl in a database.
pub struct PostgresStore {
    connection: Connection,
    name: CrawlName,
    membership: Option<Membership>,
}

impl PostgresStore {
    /// Opens or creates a crawl, and migrates an earlier format. Writing requires [`ClusterStore::join_cluster`].
    ///
    /// `fresh` discards an existing crawl, unless it has active workers. Also returns whether one was discarded.
    pub fn open(address: &Address, name: &CrawlName, fresh: bool) -> Result<(Self, bool)> {
        let mut connection = schema::connect_to_schema(address, name)?;
        // Rejoining takes no lock, so it cannot wait for a frozen worker.
        if !fresh
            && schema::has_crawl(&mut connection)?
            && migrations::read_format(&mut connection, name)? == Format::Current
        {
            return Ok((Self::new(connection, name), false));
        }
        let has_discarded = connection.run_transaction(|connection| {
            schema::lock_schema(connection, name)?;
            let has_crawl = schema::has_crawl(connection)?;
            if has_crawl && !fresh {
                return migrations::migrate(connection, name).map(|()| false);
            }
            if has_crawl {
                schema::alter_tables(connection, |connection| schema::drop_schema(connection, name))?;
            }
            schema::create_schema(connection, name).map(|()| has_crawl)
        })?;
        Ok((Self::new(connection, name), has_discarded))
    }

    /// Opens a snapshot of a crawl, even while it runs. An earlier format is read without being migrated.
    pub fn open_reader(address: &Address, name: &CrawlName) -> Result<Box<dyn StoreReader>> {
        Ok(match begin_snapshot(address, name)? {
            (connection, Format::One) => Box::new(Format1Reader::new(connection)),
            (connection, Format::Current) => Box::new(Self::new(connection, name)),
        })
    }

    /// Lists the crawls in a database, in order.
    pub fn list_crawl_names(address: &Address) -> Result<Vec<CrawlName>> {
        schema::list_crawl_names(address)
    }

    fn new(connection: Connection, name: &CrawlName) -> Self {
        Self { connection, name: name.clone(), membership: None }
    }

    fn get_worker_id(&self) -> Result<WorkerId> {
        self.membership.as_ref().map(Membership::worker_id).ok_or(StoreError::LeaseLost)
    }
}

impl StoreReader for PostgresStore {
    fn get_crawl_state(&mut self) -> Result<CrawlState> {
        self.connection.query_one("SELECT state FROM crawl", &[], |row| decode_json(row, 0))
    }

    fn get_counters(&mut self) -> Result<Counters> {
        let sql = "SELECT name, sum(count)::bigint FROM counter GROUP BY name";
        Ok(self.connection.query_all(sql, &[], decode_counter)?.into_iter().collect())
    }

    fn has_workers(&mut self) -> Result<bool> {
        self.connection.query_value("SELECT EXISTS (SELECT FROM worker WHERE expires > now())", &[])
    }

    fn get_records(&mut self, urls: &[PageUrl]) -> Result<Vec<Option<UrlRecord>>> {
        let sql = "SELECT rank, record FROM unnest($1::text[]) WITH ORDINALITY AS requested (sort_key, number)
                   LEFT JOIN url_record ON prefix = get_prefix(sort_key) AND digest = hash_suffix(sort_key)
                   ORDER BY number";
        let sort_keys: Vec<_> = urls.iter().map(encode_sort_key).collect();
        self.connection.query_all(sql, &[&sort_keys], |row| {
            row.try_get::<_, Option<&str>>(1)?.map(|_| decode_record(row)).transpose()
        })
    }

    fn list_records_after(&mut self, after: Option<&PageUrl>, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>> {
        // The subquery finds how far the index must be scanned, so that only those rows are sorted by suffix.
        let sql = "SELECT rank, record, prefix || suffix FROM url_record
                   WHERE prefix >= get_prefix($1) AND (prefix > get_prefix($1) OR suffix > get_suffix($1))
                   AND prefix <= (
                       SELECT max(prefix) FROM (
                           SELECT prefix FROM url_record
                           WHERE prefix >= get_prefix($1) AND (prefix > get_prefix($1) OR suffix > get_suffix($1))
                           ORDER BY prefix LIMIT $2
                       ) AS prefixes
                   )
                   ORDER BY prefix, suffix LIMIT $2";
        let sort_key = after.map(encode_sort_key).unwrap_or_default();
        self.connection.query_all(sql, &[&sort_key, &to_bigint(limit)], decode_url_and_record)
    }

    fn list_queued_records(&mut self, origin: &str, limit: usize) -> Result<Vec<(PageUrl, UrlRecord)>> {
        let sql = "SELECT rank, record, prefix || suffix FROM url_record
                   WHERE queue = get_index_key($1) ORDER BY rank, prefix LIMIT $2";
        self.connection.query_all(sql, &[&origin, &to_bigint(limit)], decode_url_and_record)
    }

    fn get_outlinks(&mut self, page: &PageUrl) -> Result<EncodedOutlinks> {
        let sql = "SELECT encoded FROM outlinks WHERE key = get_index_key($1)";
        self.connection.query_bytes(sql, page.as_str()).map(EncodedOutlinks)
    }

    fn get_extract(&mut self, page: &PageUrl) -> Result<Vec<u8>> {
        let sql = "SELECT encoded FROM extracted_content WHERE key = get_index_key($1)";
        self.connection.query_bytes(sql, page.as_str())
    }

    fn get_host(&mut self, name: &str) -> Result<Option<HostState>> {
        let sql = "SELECT name, state, orphaned_at FROM host_state WHERE key = get_index_key($1)";
        Ok(self.connection.query_all(sql, &[&name], decode_host)?.pop().map(|(_, state)| state))
    }

    fn list_hosts_after(&mut self, after: &str, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        let sql = "SELECT name, state, orphaned_at FROM host_state WHERE key > get_index_key($1) ORDER BY key LIMIT $2";
        self.connection.query_all(sql, &[&after, &to_bigint(limit)], decode_host)
    }

    fn get_robots_file(&mut self, origin: &str) -> Result<Option<StoredRobotsFile>> {
        let sql = "SELECT status, fetched_at, body FROM robots_file WHERE key = get_index_key($1)";
        Ok(self.connection.query_all(sql, &[&origin], decode_robots_file)?.pop())
    }

    fn list_messages_after(&mut self, after: i64, limit: usize) -> Result<Vec<MessageBatch>> {
        let Some(WorkerId(worker_id)) = self.membership.as_ref().map(Membership::worker_id) else {
            let sql = "SELECT id, host, messages FROM host_message WHERE id > $1 ORDER BY id LIMIT $2";
            return self.connection.query_all(sql, &[&after, &to_bigint(limit)], decode_message_batch);
        };
        // Batches differ in size, so the result is also limited to about 4 MB.
        let sql = "SELECT id, host, messages FROM (
                       SELECT *, sum(octet_length(messages)) OVER (ORDER BY id) - octet_length(messages) AS bytes_before
                       FROM host_message WHERE recipient = $3 AND id > $1 ORDER BY id LIMIT $2
                   ) AS batches WHERE bytes_before < 4000000 ORDER BY id";
        self.connection.query_all(sql, &[&after, &to_bigint(limit), &worker_id], decode_message_batch)
    }
}

impl StoreWriter for PostgresStore {
    fn reset_host_due_times(&mut self) -> Result<()> {
        let worker_id = self.get_worker_id()?.0;
        while self.connection.query_value("SELECT reset_host_due_times($1)", &[&worker_id])? {}
        Ok(())
    }

    fn claim_due_hosts(&mut self, now: Timestamp, limit: usize) -> Result<Vec<(Arc<str>, HostState)>> {
        let sql = "SELECT name, state, orphaned_at FROM claim_due_hosts($1, $2, $3)";
        self.connection.query_all(sql, &[&self.get_worker_id()?.0, &now.as_micros(), &to_bigint(limit)], decode_host)
    }

    fn commit(&mut self, batch: &WriteBatch<'_>) -> Result<()> {
        let worker_id = self.get_worker_id()?;
        commit::commit_batch(&mut self.connection, worker_id, batch)
    }

    fn as_cluster(&mut self) -> Option<&mut dyn ClusterStore> {
        Some(self)
    }
}

impl ClusterStore for PostgresStore {
    fn get_time(&mut self) -> Result<Timestamp> {
        self.connection.query_value("SELECT get_time()", &[]).map(Timestamp::from_micros)
    }

    fn remove_worker(&mut self, worker: WorkerId, messages: &[(&str, &[HostMessage])]) -> Result<()> {
        commit::remove_worker(&mut self.connection, worker, messages)
    }

    fn join_cluster(&mut self, settings: &SharedSettings, kind: JoinKind) -> Result<JoinResponse> {
        let (response, membership) = Membership::join(&mut self.connection, settings, kind)?;
        self.membership = membership.or(self.membership.take());
        Ok(response)
    }

    fn poll_status(&mut self, busy_host_count: usize) -> Result<ClusterStatus> {
        self.membership.as_mut().ok_or(StoreError::LeaseLost)?.poll_status(&mut self.connection, busy_host_count)
    }

    fn list_scope_changes(&mut self, skip_count: usize) -> Result<Vec<ScopeChange>> {
        let sql = "SELECT body FROM scope_change WHERE number > $1 ORDER BY number";
        self.connection.query_all(sql, &[&to_bigint(skip_count)], |row| decode_json(row, 0))
    }

    fn claim_hosts_with_messages(&mut self) -> Result<Vec<(Arc<str>, HostState)>> {
        let sql = "SELECT name, state, orphaned_at FROM claim_hosts_with_messages($1)";
        self.connection.query_all(sql, &[&self.get_worker_id()?.0], decode_host)
    }

    fn reserve_pages(&mut self, requested_count: u64, limit: u64) -> Result<u64> {
        let (worker_id, requested_count) = (self.get_worker_id()?.0, to_bigint(requested_count));
        let sql = "SELECT reserve_pages($1, $2, $3, $4)";
        let granted_count: i64 = self
            .connection
            .query_value(sql, &[&worker_id, &requested_count, &to_bigint(limit), &counters::PASS_PAGES])?;
        Ok(granted_count.unsigned_abs())
    }

    fn acquire_leadership_if_idle(
        &mut self,
        page_budget: PageBudgetState,
        applied_scope_change_count: usize,
    ) -> Result<Option<LeaderTask>> {
        let (worker_id, has_page_budget) = (self.get_worker_id()?.0, page_budget == PageBudgetState::Available);
        let sql = "SELECT acquire_leadership_if_idle($1, $2, $3)";
        let needs_refilter: Option<bool> = self
            .connection
            .query_value(sql, &[&worker_id, &has_page_budget, &to_bigint(applied_scope_change_count)])?;
        Ok(needs_refilter.map(|is_needed| if is_needed { LeaderTask::Refilter } else { LeaderTask::FinishPass }))
    }

    fn release_leadership(&mut self) -> Result<()> {
        let sql = "UPDATE crawl SET leader = NULL, filtered_scope_change_count = scope_change_count WHERE leader = $1";
        self.connection.execute(sql, &[&self.get_worker_id()?.0])
    }

    fn leave_or_acquire_leadership(&mut self) -> Result<bool> {
        self.connection.query_value("SELECT leave_or_acquire_leadership($1)", &[&self.get_worker_id()?.0])
    }

    fn close(&mut self) -> Result<Box<dyn StreamLease>> {
        // The snapshot comes first: no new pass can start while this worker is still a member.
        let (connection, _) = begin_snapshot(self.connection.address(), &self.name)?;
        let mut writer = std::mem::replace(self, Self::new(connection, &self.name));
        if let Some(membership) = writer.membership.take() {
            writer.remove_worker(membership.worker_id(), &[])?;
        }
        Ok(Box::new(writer.connection))
    }
}

impl StreamLease for Connection {
    fn acquire_or_renew(&mut self, run: u32) -> Result<StreamLeaseStatus> {
        let sql = "SELECT acquire_stream_lease($1, make_interval(secs => $2))";
        Ok(match self.query_value(sql, &[&to_bigint(run), &LEASE_DURATION.as_secs_f64()])? {
            Some(true) => StreamLeaseStatus::Acquired,
            Some(false) => StreamLeaseStatus::HeldByOther,
            None => StreamLeaseStatus::Completed,
        })
    }

    fn mark_completed(&mut self, run: u32) -> Result<()> {
        let sql = "UPDATE stream_lease SET completed_run = greatest(completed_run, $1), expires = '-infinity'";
        self.execute(sql, &[&to_bigint(run)])
    }
}

fn decode_record(row: &Row) -> DecodeResult<UrlRecord> {
    Ok(UrlRecord { rank: row.try_get::<_, Option<i64>>(0)?.map(Rank), ..decode_json(row, 1)? })
}

fn decode_url_and_record(row: &Row) -> DecodeResult<(PageUrl, UrlRecord)> {
    Ok((decode_sort_key(row.try_get(2)?), decode_record(row)?))
}

fn decode_message_batch(row: &Row) -> DecodeResult<MessageBatch> {
    Ok(MessageBatch { id: row.try_get(0)?, host: row.try_get(1)?, messages: decode_json(row, 2)? })
}

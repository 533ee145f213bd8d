//! Writes a batch in the current format: one statement for each table, with an array parameter for each column.

use mannerly_core::model::counters;
use mannerly_core::model::message::HostMessage;
use mannerly_core::model::state::{CrawlState, HostState, Stage};
use serde::Serialize;
use tokio_postgres::types::ToSql;

use super::codec::{encode_sort_key, to_bigint};
use super::connection::{Connection, Parameters};
use crate::cluster::WorkerId;
use crate::error::Result;
use crate::interface::{HostStatus, WriteBatch};

/// The id in rows that belong to no active worker.
const NO_WORKER: i64 = 0;

const RENEW_LEASE: &str = "SELECT renew_lease($1, $2)";
const UPDATE_CRAWL_STATE: &str = "UPDATE crawl SET state = $1, is_finished = $2 WHERE leader = $3";
const INSERT_SCOPE_CHANGES: &str = "
    WITH counted AS (
        UPDATE crawl SET scope_change_count = scope_change_count + cardinality($1::text[]) RETURNING scope_change_count
    )
    INSERT INTO scope_change SELECT scope_change_count - cardinality($1) + number, body
    FROM counted, unnest($1) WITH ORDINALITY AS new (body, number)";
const ADD_TO_COUNTERS: &str = "
    INSERT INTO counter SELECT name, $3, count FROM unnest($1::text[], $2::bigint[]) AS new (name, count)
    ON CONFLICT (name, worker) DO UPDATE SET count = counter.count + excluded.count";
const UPSERT_RECORDS: &str = "
    INSERT INTO url_record
    SELECT rank, get_prefix(sort_key), hash_suffix(sort_key), get_suffix(sort_key),
        CASE WHEN rank IS NOT NULL THEN get_index_key(split_part(sort_key, ' ', 1)) END, record
    FROM unnest($1::text[], $2::bigint[], $3::text[]) AS new (sort_key, rank, record)
    ON CONFLICT (prefix, digest) DO UPDATE SET rank = excluded.rank, queue = excluded.queue, record = excluded.record";
const UPSERT_OUTLINKS: &str = "
    INSERT INTO outlinks SELECT get_index_key(url), encoded FROM unnest($1::text[], $2::bytea[]) AS new (url, encoded)
    ON CONFLICT (key) DO UPDATE SET encoded = excluded.encoded";
const UPSERT_EXTRACTS: &str = "
    INSERT INTO extracted_content SELECT get_index_key(url), encoded
    FROM unnest($1::text[], $2::bytea[]) AS new (url, encoded)
    ON CONFLICT (key) DO UPDATE SET encoded = excluded.encoded";
const UPSERT_ROBOTS_FILES: &str = "
    INSERT INTO robots_file SELECT get_index_key(origin), status, fetched_at, body
    FROM unnest($1::text[], $2::integer[], $3::bigint[], $4::bytea[]) AS new (origin, status, fetched_at, body)
    ON CONFLICT (key) DO UPDATE SET status = excluded.status, fetched_at = excluded.fetched_at, body = excluded.body";
const UPSERT_HOSTS: &str = "
    INSERT INTO host_state (key, name, owner, due, state) SELECT get_index_key(name), name, owner, due, state
    FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::text[]) AS new (name, owner, due, state)
    ON CONFLICT (key) DO UPDATE SET owner = excluded.owner, due = excluded.due, state = excluded.state";
const DELETE_HOSTS: &str =
    "DELETE FROM host_state WHERE key = ANY (ARRAY(SELECT get_index_key(name) FROM unnest($1::text[]) AS name))";
const INSERT_MESSAGES: &str = "
    INSERT INTO host_message (recipient, host, messages)
    SELECT coalesce((SELECT owner FROM host_state WHERE key = get_index_key(host)), 0), host, messages
    FROM unnest($1::text[], $2::text[]) AS new (host, messages)";
const DELETE_MESSAGES: &str = "DELETE FROM host_message WHERE recipient = $2 AND id = ANY ($1)";
const DELETE_DEFERRED_MESSAGES: &str = "DELETE FROM host_message WHERE recipient = -$1::bigint";
const INSERT_DEFERRED_MESSAGES: &str = "
    INSERT INTO host_message (recipient, host, messages)
    SELECT -$3::bigint, host, messages FROM unnest($1::text[], $2::text[]) AS new (host, messages)";

/// Renews the lease of `worker` and writes `batch`, in one transaction.
pub(super) fn commit_batch(connection: &mut Connection, worker: WorkerId, batch: &WriteBatch<'_>) -> Result<()> {
    let used_page_count = to_bigint(batch.counters.get(counters::PASS_PAGES));
    let mut statements = Statements(vec![(RENEW_LEASE, vec![Box::new(worker.0), Box::new(used_page_count)])]);
    statements.add_batch(worker.0, batch).map_err(|error| connection.build_corruption_error(error))?;
    statements.send(|statements| connection.execute_atomically(statements))
}

/// Stores the last `messages` of `worker` and releases its hosts, in one transaction.
pub(super) fn remove_worker(
    connection: &mut Connection,
    worker: WorkerId,
    messages: &[(&str, &[HostMessage])],
) -> Result<()> {
    let batch = WriteBatch { messages: messages.into(), ..WriteBatch::default() };
    let mut statements = Statements(vec![("SELECT remove_worker($1)", vec![Box::new(worker.0)])]);
    statements.add_batch(NO_WORKER, &batch).map_err(|error| connection.build_corruption_error(error))?;
    statements.send(|statements| connection.execute_atomically(statements))
}

/// Writes `batch` in the caller's transaction, for a migration.
pub(super) fn write_without_lease(connection: &mut Connection, batch: &WriteBatch<'_>) -> Result<()> {
    let mut statements = Statements(Vec::new());
    statements.add_batch(NO_WORKER, batch).map_err(|error| connection.build_corruption_error(error))?;
    statements.send(|statements| connection.execute_pipeline(statements))
}

type Parameter<'a> = Box<dyn ToSql + Sync + 'a>;

struct Statements<'a>(Vec<(&'static str, Vec<Parameter<'a>>)>);

impl<'a> Statements<'a> {
    fn add_batch(&mut self, worker_id: i64, batch: &'a WriteBatch<'_>) -> serde_json::Result<()> {
        if let Some(state) = batch.crawl_state {
            self.add_crawl_state(worker_id, state)?;
        }
        let counts: Vec<_> = batch.counters.iter().filter(|(_, count)| *count != 0).collect();
        let (names, amounts) = (build_column(&counts, |row| row.0), build_column(&counts, |row| row.1));
        self.add(ADD_TO_COUNTERS, &counts, [names, amounts, Box::new(worker_id)]);
        self.add_pages(batch)?;
        self.add_hosts(worker_id, batch)?;

        let WriteBatch { messages, acknowledged_message_ids: ids, scope_changes, .. } = batch;
        self.add(DELETE_MESSAGES, ids, [Box::new(*ids), Box::new(worker_id)]);
        let (hosts, bodies) = (build_column(messages, |row| row.0), build_json_column(messages, |row| row.1)?);
        self.add(INSERT_MESSAGES, messages, [hosts, bodies]);
        // Last, because it locks the row that all workers share.
        self.add(INSERT_SCOPE_CHANGES, scope_changes, [build_json_column(scope_changes, Clone::clone)?]);
        Ok(())
    }

    /// The unacknowledged pages differ between workers, so they are stored as the worker's deferred messages.
    fn add_crawl_state(&mut self, worker_id: i64, state: &'a CrawlState) -> serde_json::Result<()> {
        let json = serde_json::to_string(&CrawlState { unacknowledged_urls: Vec::new(), ..state.clone() })?;
        let is_finished = state.stage == Stage::Finished;
        self.0.push((UPDATE_CRAWL_STATE, vec![Box::new(json), Box::new(is_finished), Box::new(worker_id)]));
        self.0.push((DELETE_DEFERRED_MESSAGES, vec![Box::new(worker_id)]));
        let urls = &state.unacknowledged_urls;
        let hosts = Box::new(urls.iter().map(|url| url.host()).collect::<Vec<_>>());
        let bodies = build_json_column(urls, |url| [HostMessage::Unacknowledged(url.clone())])?;
        self.add(INSERT_DEFERRED_MESSAGES, urls, [hosts, bodies, Box::new(worker_id)]);
        Ok(())
    }

    fn add_pages(&mut self, batch: &'a WriteBatch<'_>) -> serde_json::Result<()> {
        let WriteBatch { records, outlinks, extracts, .. } = batch;
        let sort_keys = build_column(records, |row| encode_sort_key(row.0));
        let ranks = build_column(records, |row| row.1.rank.map(|rank| rank.0));
        self.add(UPSERT_RECORDS, records, [sort_keys, ranks, build_json_column(records, |row| row.1)?]);
        let urls = build_column(outlinks, |row| row.0.as_str());
        self.add(UPSERT_OUTLINKS, outlinks, [urls, build_column(outlinks, |row| &row.1.0[..])]);
        let urls = build_column(extracts, |row| row.0.as_str());
        self.add(UPSERT_EXTRACTS, extracts, [urls, build_column(extracts, |row| row.1)]);
        Ok(())
    }

    fn add_hosts(&mut self, worker_id: i64, batch: &'a WriteBatch<'_>) -> serde_json::Result<()> {
        let files = &batch.robots_files;
        let (origins, statuses) =
            (build_column(files, |row| row.0), build_column(files, |row| i32::from(row.1.status)));
        let times = build_column(files, |row| row.1.fetched_at.as_micros());
        self.add(UPSERT_ROBOTS_FILES, files, [origins, statuses, times, build_column(files, |row| &row.1.body[..])]);

        // A host that was claimed only to record out-of-scope links keeps no row.
        let (empty_hosts, hosts): (Vec<_>, Vec<_>) =
            batch.hosts.iter().copied().partition(|(_, state, status)| {
                *status == HostStatus::NothingQueued && **state == HostState::default()
            });
        self.add(DELETE_HOSTS, &empty_hosts, [build_column(&empty_hosts, |row| row.0)]);
        let owners = build_column(&hosts, |row| (row.2 == HostStatus::Claimed).then_some(worker_id));
        let (names, due_times) = (build_column(&hosts, |row| row.0), build_column(&hosts, |row| row.2.due_micros()));
        self.add(UPSERT_HOSTS, &hosts, [names, owners, due_times, build_json_column(&hosts, |row| row.1)?]);
        Ok(())
    }

    /// Adds a statement, unless `rows` is empty.
    fn add<R, const N: usize>(&mut self, sql: &'static str, rows: &[R], parameters: [Parameter<'a>; N]) {
        if !rows.is_empty() {
            self.0.push((sql, parameters.into()));
        }
    }

    fn send(&self, execute: impl FnOnce(&[(&'static str, Parameters<'_>)]) -> Result<()>) -> Result<()> {
        let parameters: Vec<Vec<_>> =
            self.0.iter().map(|(_, parameters)| parameters.iter().map(|parameter| &**parameter).collect()).collect();
        let statements: Vec<(_, Parameters<'_>)> =
            self.0.iter().zip(&parameters).map(|((sql, _), parameters)| (*sql, &parameters[..])).collect();
        execute(&statements)
    }
}

fn build_column<'a, R, T: ToSql + Sync + 'a>(rows: &[R], get_value: impl Fn(&R) -> T) -> Parameter<'a> {
    Box::new(rows.iter().map(get_value).collect::<Vec<_>>())
}

/// JSON escapes NUL, which PostgreSQL's `text` cannot hold.
fn build_json_column<R, T: Serialize>(
    rows: &[R],
    get_value: impl Fn(&R) -> T,
) -> serde_json::Result<Parameter<'static>> {
    let column = rows.iter().map(|row| serde_json::to_string(&get_value(row)));
    Ok(Box::new(column.collect::<serde_json::Result<Vec<_>>>()?))
}

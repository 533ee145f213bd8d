//! A blocking connection with a session of its own, in which every statement and lock has a deadline.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{MaybeDone, maybe_done};
use tokio_postgres::types::{FromSqlOwned, ToSql};
use tokio_postgres::{Client, Error, Row, Statement};

use super::address::Address;
use super::error_mapping::{build_timeout_error, convert_error};
use super::pool_mode::require_dedicated_session;
use super::transport::{Transport, wait_for_response};
use crate::{Result, StoreError};

/// By then a worker has stopped sending requests, since its lease was not renewed.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
/// The server's `statement_timeout` is shorter than the client's deadline by this much, so that it can report the cause.
const SERVER_TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

/// Every statement is written for one index, and must use it even while the tables grow faster than their statistics.
/// A frozen worker's open transaction is aborted before its lease expires.
const SESSION_SETTINGS: &str = "
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET plan_cache_mode = force_generic_plan; SET max_parallel_workers_per_gather = 0;
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET idle_in_transaction_session_timeout = '10s'; SET tcp_user_timeout = '10s'; SET lock_timeout = '2s'";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Opens a replacement for a connection that failed with the given transient error.
type ReconnectHandler = Box<dyn Fn(StoreError) -> Result<Connection> + Send>;

pub(super) struct Connection {
    address: Address,
    /// `None` after a timeout.
    transport: Option<Transport>,
    timeout: Duration,
    statement_cache: HashMap<&'static str, Statement>,
    reconnect_handler: Option<ReconnectHandler>,
}

impl Connection {
    pub fn open(address: &Address) -> Result<Self> {
        let transport = Transport::connect(address)?;
        require_dedicated_session(address, &transport)?;
        let mut connection = Self {
            address: address.clone(),
            transport: Some(transport),
            timeout: QUERY_TIMEOUT,
            statement_cache: HashMap::new(),
            reconnect_handler: None,
        };
        connection.execute_script(&format!("{SESSION_SETTINGS}; SET {}", format_statement_timeout(QUERY_TIMEOUT)))?;
        Ok(connection)
    }

    /// Replaces the deadline of each statement until the current transaction ends.
    pub fn set_transaction_timeout(&mut self, timeout: Duration) -> Result<()> {
        self.execute_script(&format!("SET LOCAL {}", format_statement_timeout(timeout)))?;
        self.timeout = timeout;
        Ok(())
    }

    /// After a transient error, a query is repeated once on the connection from `handler`. Only for read-only use.
    pub fn set_reconnect_handler(&mut self, handler: ReconnectHandler) {
        self.reconnect_handler = Some(handler);
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Runs statements that take no parameters.
    pub fn execute_script(&mut self, sql: &str) -> Result<()> {
        self.send_request(async |client| client.batch_execute(sql).await)
    }

    pub fn query_all<T>(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
        decode: impl Fn(&Row) -> DecodeResult<T>,
    ) -> Result<Vec<T>> {
        let rows = match (self.query_rows(sql, parameters), &self.reconnect_handler) {
            (Err(error), Some(reconnect)) if error.is_transient() => {
                let replacement = reconnect(error)?;
                *self = Self { reconnect_handler: self.reconnect_handler.take(), ..replacement };
                self.query_rows(sql, parameters)?
            }
            (result, _) => result?,
        };
        rows.iter().map(decode).collect::<DecodeResult<_>>().map_err(|cause| self.build_corruption_error(cause))
    }

    /// For a statement that always returns one row.
    pub fn query_one<T>(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
        decode: impl Fn(&Row) -> DecodeResult<T>,
    ) -> Result<T> {
        self.query_all(sql, parameters, decode)?.pop().ok_or_else(|| self.build_corruption_error("a row is missing"))
    }

    /// Returns the first column of the first row, or no bytes if there is no row.
    pub fn query_bytes(&mut self, sql: &'static str, key: &str) -> Result<Vec<u8>> {
        Ok(self.query_all(sql, &[&key], |row| Ok(row.try_get(0)?))?.pop().unwrap_or_default())
    }

    /// For a statement that always returns one row of one column.
    pub fn query_value<T: FromSqlOwned>(&mut self, sql: &'static str, parameters: Parameters<'_>) -> Result<T> {
        self.query_one(sql, parameters, |row| Ok(row.try_get(0)?))
    }

    pub fn execute(&mut self, sql: &'static str, parameters: Parameters<'_>) -> Result<()> {
        self.execute_pipeline(&[(sql, parameters)])
    }

    /// Sends `statements` in one round trip. The error is that of the first statement that fails, because those after
    /// it report only that their transaction is aborted.
    pub fn execute_pipeline(&mut self, statements: &[(&'static str, Parameters<'_>)]) -> Result<()> {
        let prepared = statements.iter().map(|(sql, _)| self.prepare(sql)).collect::<Result<Vec<_>>>()?;
        self.send_request(async |client| {
            let mut responses = Vec::new();
            for (statement, (_, parameters)) in prepared.iter().zip(statements) {
                // The first poll sends the statement. If it cannot be encoded, no later one may be sent.
                let mut response = Box::pin(maybe_done(client.execute(statement, parameters)));
                response.as_mut().now_or_never();
                let has_failed = matches!(*response, MaybeDone::Done(Err(_)));
                responses.push(response);
                if has_failed {
                    break;
                }
            }
            for response in &mut responses {
                response.as_mut().await;
                response.as_mut().take_output().transpose()?;
            }
            Ok(())
        })
    }

    /// Sends `statements` with their `COMMIT` in one round trip, so that no lock is held while this process is frozen.
    pub fn execute_atomically(&mut self, statements: &[(&'static str, Parameters<'_>)]) -> Result<()> {
        let result = self.execute_pipeline(&[&[("BEGIN", &[][..])], statements, &[("COMMIT", &[][..])]].concat());
        result.inspect_err(|_| drop(self.execute_script("ROLLBACK")))
    }

    pub fn run_transaction<T>(&mut self, operation: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.execute_script("BEGIN")?;
        let result = operation(self);
        let end_result = self.execute_script(if result.is_ok() { "COMMIT" } else { "ROLLBACK" });
        self.timeout = QUERY_TIMEOUT;
        result.and_then(|value| end_result.map(|()| value))
    }

    pub fn build_corruption_error(&self, cause: impl ToString) -> StoreError {
        StoreError::Database {
            database: self.address.to_string(),
            cause: cause.to_string(),
            advice: "the crawl is damaged; restore it from a backup, or restart it with --fresh",
        }
    }

    fn prepare(&mut self, sql: &'static str) -> Result<Statement> {
        if let Some(statement) = self.statement_cache.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.send_request(async |client| client.prepare(sql).await)?;
        self.statement_cache.insert(sql, statement.clone());
        Ok(statement)
    }

    fn query_rows(&mut self, sql: &'static str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        let statement = self.prepare(sql)?;
        self.send_request(async |client| client.query(&statement, parameters).await)
    }

    /// A timeout closes the connection. The server may still run the request, as after any lost connection.
    fn send_request<T>(&mut self, request: impl AsyncFnOnce(&Client) -> std::result::Result<T, Error>) -> Result<T> {
        let wait = |transport: &Transport| wait_for_response(&self.address, self.timeout, request(&transport.client));
        let Some(result) = self.transport.as_ref().and_then(wait) else {
            self.transport = None;
            return Err(build_timeout_error(&self.address, self.timeout));
        };
        result.map_err(|error| convert_error(&self.address, &error))
    }
}

/// The result of decoding a row.
pub(super) type DecodeResult<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn format_statement_timeout(client_timeout: Duration) -> String {
    format!("statement_timeout = {}", client_timeout.saturating_sub(SERVER_TIMEOUT_MARGIN).as_millis())
}

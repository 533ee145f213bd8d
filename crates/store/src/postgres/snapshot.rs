//! A read-only transaction, which can be resumed on a new connection while the crawl is unchanged.

use std::time::{Duration, Instant};

use mannerly_core::settings::CrawlName;

use super::address::Address;
use super::connection::Connection;
use super::migrations::{self, Format};
use super::schema;
use crate::error::{Result, StoreError};

/// Readers hold no lease, and may scan rows that are not cached.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(60);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);

/// Every request and every change of a URL's state changes a counter.
const SELECT_VERSION: &str = "
    SELECT concat_ws(' ', 'crawl'::regclass::oid, state::json -> 'pass', (
        SELECT string_agg(name || '=' || total, ' ' ORDER BY name)
        FROM (SELECT name, sum(count) AS total FROM counter GROUP BY name) AS totals WHERE total <> 0
    ))
    FROM crawl";

pub(super) fn begin_snapshot(address: &Address, name: &CrawlName) -> Result<(Connection, Format)> {
    let (mut connection, format) = begin_transaction(address, name)?;
    if format == Format::Current {
        let version: String = connection.query_value(SELECT_VERSION, &[])?;
        let (address, name) = (address.clone(), name.clone());
        connection.set_reconnect_handler(Box::new(move |cause| resume_snapshot(&address, &name, &version, cause)));
    }
    Ok((connection, format))
}

fn begin_transaction(address: &Address, name: &CrawlName) -> Result<(Connection, Format)> {
    let mut connection = schema::connect_to_schema(address, name)?;
    if !schema::has_crawl(&mut connection)? {
        return Err(StoreError::NoSuchCrawl { database: address.to_string(), name: name.to_string() });
    }
    // The lock precedes the snapshot. A snapshot from before a migration's commit would see its new tables as empty.
    connection.execute_script(
        "SET idle_in_transaction_session_timeout = 0; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
         LOCK TABLE crawl IN ACCESS SHARE MODE",
    )?;
    connection.set_transaction_timeout(READ_TIMEOUT)?;
    let format = migrations::read_format(&mut connection, name)?;
    Ok((connection, format))
}

/// Fails with `cause` if the crawl no longer has `version`.
fn resume_snapshot(address: &Address, name: &CrawlName, version: &str, cause: StoreError) -> Result<Connection> {
    tracing::warn!("{cause}; reconnecting for up to {} s", RECONNECT_TIMEOUT.as_secs());
    let deadline = Instant::now() + RECONNECT_TIMEOUT;
    loop {
        std::thread::sleep(RECONNECT_INTERVAL);
        let result = begin_transaction(address, name)
            .and_then(|(mut connection, _)| Ok((connection.query_value::<String>(SELECT_VERSION, &[])?, connection)));
        match result {
            Ok((current_version, connection)) if current_version == version => return Ok(connection),
            Ok(_) => return Err(cause),
            Err(error) if error.is_transient() && Instant::now() < deadline => {}
            Err(error) => return Err(error),
        }
    }
}

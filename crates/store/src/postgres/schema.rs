//! A crawl's schema in the database: its name, its creation and its removal.

use std::time::Duration;

use mannerly_core::settings::CrawlName;

use super::address::Address;
use super::connection::Connection;
use crate::cluster::LEASE_DURATION;
use crate::error::{Result, StoreError};
use crate::migration::CURRENT_FORMAT;

/// For a statement that reads or drops whole tables.
const ALTER_TIMEOUT: Duration = Duration::from_secs(6 * 3600);
const SCHEMA_PREFIX: &str = "mannerly_";
/// Seeds the hash of a schema's name that identifies its advisory lock. It is "mannerly" in ASCII.
const SCHEMA_LOCK_SEED: i64 = i64::from_be_bytes(*b"mannerly");

/// A `CrawlName` contains no character that needs escaping.
fn quote_schema_name(name: &CrawlName) -> String {
    format!("\"{SCHEMA_PREFIX}{name}\"")
}

/// Opens a connection in which unqualified names refer to the schema of the crawl `name`.
pub(super) fn connect_to_schema(address: &Address, name: &CrawlName) -> Result<Connection> {
    let mut connection = Connection::open(address)?;
    connection.execute_script(&format!("SET search_path = {}", quote_schema_name(name)))?;
    Ok(connection)
}

pub(super) fn list_crawl_names(address: &Address) -> Result<Vec<CrawlName>> {
    let sql = "SELECT schemaname::text FROM pg_tables WHERE tablename = 'crawl' ORDER BY schemaname";
    let schemas: Vec<String> = Connection::open(address)?.query_all(sql, &[], |row| Ok(row.try_get(0)?))?;
    Ok(schemas.iter().filter_map(|schema| schema.strip_prefix(SCHEMA_PREFIX)?.parse().ok()).collect())
}

/// Until the transaction ends, no other process of any version can create, migrate or drop the schema.
pub(super) fn lock_schema(connection: &mut Connection, name: &CrawlName) -> Result<()> {
    let sql = "SELECT pg_advisory_xact_lock(hashtextextended($1, $2))";
    connection.execute(sql, &[&quote_schema_name(name), &SCHEMA_LOCK_SEED])
}

/// Runs `operation`, which changes whole tables. Until the transaction ends, no worker can join or claim.
///
/// It fails if the tables have a reader, because all later readers would wait behind the change.
pub(super) fn alter_tables(
    connection: &mut Connection,
    operation: impl FnOnce(&mut Connection) -> Result<()>,
) -> Result<()> {
    connection.execute_script("SELECT pg_advisory_xact_lock('crawl'::regclass::oid::bigint)")?;
    connection.set_transaction_timeout(ALTER_TIMEOUT)?;
    operation(connection).map_err(|error| match error {
        StoreError::Locked { database } => StoreError::Database {
            database,
            cause: "its tables are locked".into(),
            advice: "another command is reading this crawl; wait for it to exit, or use another --name",
        },
        error => error,
    })
}

pub(super) fn has_crawl(connection: &mut Connection) -> Result<bool> {
    // Querying the catalog as a table finds a schema that was created while this transaction waited for its lock.
    let sql = "SELECT EXISTS (
                   SELECT FROM pg_tables
                   WHERE tablename = 'crawl' AND schemaname = btrim(current_setting('search_path'), '\"')
               )";
    connection.query_value(sql, &[])
}

pub(super) fn create_schema(connection: &mut Connection, name: &CrawlName) -> Result<()> {
    let encoding: String = connection.query_value("SHOW server_encoding", &[])?;
    if !matches!(encoding.as_str(), "UTF8" | "SQL_ASCII") {
        return Err(StoreError::Database {
            database: connection.address().to_string(),
            cause: format!("its encoding {encoding} cannot represent every title"),
            advice: "create one with `createdb --encoding UTF8 --template template0`",
        });
    }
    connection.execute_script(&format!("CREATE SCHEMA {}", quote_schema_name(name)))?;
    create_tables(connection)
}

/// Creates the tables and functions of the current format.
pub(super) fn create_tables(connection: &mut Connection) -> Result<()> {
    connection.execute_script(concat!(include_str!("schema.sql"), include_str!("cluster.sql")))?;
    connection.execute("INSERT INTO crawl (format) VALUES ($1)", &[&CURRENT_FORMAT])
}

/// Drops a crawl of any format, unless it has active workers. Must run inside [`alter_tables`].
pub(super) fn drop_schema(connection: &mut Connection, name: &CrawlName) -> Result<()> {
    if connection.query_value("SELECT EXISTS (SELECT FROM worker WHERE expires > clock_timestamp())", &[])? {
        return Err(StoreError::Running {
            database: connection.address().to_string(),
            name: name.to_string(),
            lease_seconds: LEASE_DURATION.as_secs(),
        });
    }
    connection.execute_script(&format!("DROP SCHEMA {} CASCADE", quote_schema_name(name)))
}

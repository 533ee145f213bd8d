//! Detects a connection pool that shares a server session between clients.
//!
//! Such a pool would pass this client's `SET`s on to others, and run its later statements without them.

use std::time::Duration;

use tokio_postgres::SimpleQueryMessage;

use super::address::{Address, CONNECTION_TIMEOUT};
use super::error_mapping::{build_timeout_error, convert_error};
use super::transport::{Transport, wait_for_response};
use crate::{Result, StoreError};

/// The first client's server session is idle, so a pool in transaction mode has one for the second client at once.
const SECOND_CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
/// On a busy pool, one comparison could pass by chance.
const COMPARISON_COUNT: usize = 3;

/// Fails unless `transport` has a server session of its own. It changes no session state.
///
/// A pool that reuses the most recent session gives a second client the same process id. One that rotates its sessions
/// changes the first client's.
pub(super) fn require_dedicated_session(address: &Address, transport: &Transport) -> Result<()> {
    let own_id = get_process_id(address, transport, CONNECTION_TIMEOUT)?;
    // A server or a pool in session mode may have no capacity for a second client.
    let mut second_client = Transport::connect(address).ok();
    for _ in 0..COMPARISON_COUNT {
        let id_before = get_process_id(address, transport, CONNECTION_TIMEOUT)?;
        let second_id =
            second_client.as_ref().and_then(|client| get_process_id(address, client, SECOND_CLIENT_TIMEOUT).ok());
        second_client.take_if(|_| second_id.is_none());
        let id_after = get_process_id(address, transport, CONNECTION_TIMEOUT)?;
        if id_before != own_id || id_after != own_id || second_id.as_ref() == Some(&own_id) {
            return Err(StoreError::Database {
                database: address.to_string(),
                cause: "it is a pool in transaction mode, which shares a server session between clients".into(),
                advice: "connect to PostgreSQL directly, or set pool_mode = session for this database",
            });
        }
    }
    Ok(())
}

/// Uses the simple protocol, since a prepared statement is session state.
fn get_process_id(address: &Address, transport: &Transport, timeout: Duration) -> Result<String> {
    let messages = wait_for_response(address, timeout, transport.client.simple_query("SELECT pg_backend_pid()"))
        .ok_or_else(|| build_timeout_error(address, timeout))?
        .map_err(|error| convert_error(address, &error))?;
    let values = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.try_get(0).ok()?,
        _ => None,
    });
    Ok(values.collect())
}

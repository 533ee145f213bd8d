//! Classifies the errors of tokio-postgres.

use std::error::Error as _;
use std::time::Duration;

use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

use super::address::Address;
use crate::StoreError;

/// Raised by `renew_lease` in `cluster.sql`.
const LEASE_LOST_CODE: &str = "ML001";

fn get_socket_error(error: &Error) -> Option<&std::io::Error> {
    error.source()?.downcast_ref()
}

fn is_tls_error(error: &Error) -> bool {
    get_socket_error(error).and_then(|socket| socket.get_ref()).is_some_and(|inner| inner.is::<rustls::Error>())
}

pub(super) fn build_timeout_error(address: &Address, timeout: Duration) -> StoreError {
    let cause = format!("no response to a query within {} s", timeout.as_secs());
    StoreError::Interrupted { database: address.to_string(), cause }
}

pub(super) fn convert_error(address: &Address, error: &Error) -> StoreError {
    let database = address.to_string();
    let cause = match (error.as_db_error(), error.source()) {
        (Some(server_error), _) => server_error.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    };
    let code = error.code().map_or("", SqlState::code);
    let advice = match (code.get(..2).unwrap_or_default(), code) {
        (_, LEASE_LOST_CODE) => return StoreError::LeaseLost,
        (_, "55P03") => return StoreError::Locked { database },
        _ if is_tls_error(error) => {
            "check the server's certificate, sslmode and sslrootcert (by default ~/.postgresql/root.crt), which must \
             hold the direct issuer of an X.509 v1 certificate; only sslmode=disable connects without TLS"
        }
        // A broken connection, a deadlock, a shutdown or a statement timeout;
        // too many connections, a standby, an idle transaction timeout.
        ("08" | "40" | "57", _) | (_, "53300" | "25006" | "25P03") => {
            return StoreError::Interrupted { database, cause };
        }
        ("", _) if error.is_closed() || get_socket_error(error).is_some() => {
            return StoreError::Interrupted { database, cause };
        }
        ("", _) => "check the URL and its sslmode, and put the password in PGPASSWORD",
        ("28", _) => "check the user and sslmode, and put the password in PGPASSWORD",
        ("3D", _) => "create it with createdb",
        (_, "42501") => "the user needs the CREATE privilege on the database, and must own the crawl's schema",
        ("53", _) => "committed data is intact; free disk space or memory, and run the same command to resume",
        _ => "committed data is intact; see the server's log for details",
    };
    StoreError::Database { database, cause, advice }
}

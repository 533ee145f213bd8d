//! A client whose socket is served by a dedicated thread, so that it can be used inside any async runtime.
//!
//! Every wait has a deadline on this side, because a frozen server process enforces no timeout of its own.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use futures_util::future::select;
use tokio::sync::oneshot;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Error};

use super::address::{Address, CONNECTION_TIMEOUT};
use super::error_mapping::convert_error;
use crate::{Result, StoreError};

/// A longer wait is logged.
const SLOW_RESPONSE_TIME: Duration = Duration::from_secs(3);
/// Waits are measured in steps of at most this length, so that the time in which this process is frozen does not count.
const WAIT_STEP: Duration = Duration::from_millis(500);
/// How long a dropped client's socket stays open for the `Terminate` message.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Transport {
    pub client: Client,
    /// Dropping it ends the thread.
    _close_sender: oneshot::Sender<()>,
}

impl Transport {
    /// Connects to the first of the address's servers that accepts the connection.
    pub fn connect(address: &Address) -> Result<Self> {
        let mut result = Err(StoreError::Address("it names no host".into()));
        for server in &address.servers {
            result = result.or_else(|_| Self::connect_to_server(address, server));
        }
        result
    }

    fn connect_to_server(address: &Address, server: &Config) -> Result<Self> {
        let unreachable = |cause: String| StoreError::Unreachable { database: address.to_string(), cause };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| unreachable(error.to_string()))?;
        let ((client_sender, client_receiver), (close_sender, close_receiver)) =
            (oneshot::channel(), oneshot::channel());
        let (mut config, tls) = (server.clone(), address.tls.clone());
        let serve = async move {
            let is_rejected = |error: &Error| error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION);
            let result = match config.connect(tls.clone()).await {
                // `pg_hba.conf` may allow only plaintext. Unlike in libpq, a failed handshake never leads to plaintext.
                Err(tls_error) if config.get_ssl_mode() == SslMode::Prefer && is_rejected(&tls_error) => {
                    let result = config.ssl_mode(SslMode::Disable).connect(tls).await;
                    result.map_err(|error| if is_rejected(&error) { tls_error } else { error })
                }
                result => result,
            };
            match result {
                Ok((client, socket)) => {
                    drop(client_sender.send(Ok(client)));
                    // If it fails, so does the client's next call.
                    drop(socket.await);
                }
                Err(error) => drop(client_sender.send(Err(error))),
            }
        };
        let wait_for_close = async {
            let _ = close_receiver.await;
            tokio::time::sleep(CLOSE_TIMEOUT).await;
        };
        thread::Builder::new()
            .name("mannerly-postgres".into())
            .spawn(move || {
                runtime.block_on(async {
                    let _ = select(pin!(serve), pin!(wait_for_close)).await;
                })
            })
            .map_err(|error| unreachable(error.to_string()))?;
        let timeout = server.get_connect_timeout().copied().unwrap_or(CONNECTION_TIMEOUT);
        let Some(Ok(result)) = wait_for_response(address, timeout, client_receiver) else {
            return Err(unreachable(format!("no response within {} s", timeout.as_secs())));
        };
        match result.map_err(|error| (error.code().is_some(), convert_error(address, &error))) {
            Ok(client) => Ok(Self { client, _close_sender: close_sender }),
            Err((false, StoreError::Interrupted { cause, .. })) => Err(unreachable(cause)),
            Err((_, error)) => Err(error),
        }
    }
}

struct ThreadWaker(Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// Blocks on `future`, and returns `None` after `timeout`.
pub(super) fn wait_for_response<T>(address: &Address, timeout: Duration, future: impl Future<Output = T>) -> Option<T> {
    let waker = Waker::from(Arc::new(ThreadWaker(thread::current())));
    let (mut future, mut waited, mut is_logged) = (pin!(future), Duration::ZERO, false);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        } else if waited >= timeout {
            return None;
        } else if waited >= SLOW_RESPONSE_TIME && !std::mem::replace(&mut is_logged, true) {
            tracing::warn!("waiting for a response from {address}, for up to {} s", timeout.as_secs());
        }
        let step_start = Instant::now();
        thread::park_timeout(WAIT_STEP);
        waited += step_start.elapsed().min(WAIT_STEP);
    }
}

//! The DevTools protocol over `--remote-debugging-pipe`: JSON messages, each terminated by a NUL byte.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

/// A longer message ends the connection.
const MAX_MESSAGE_BYTES: u64 = 256 << 20;
const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// A command's response, which has an `id`, or an event, which has a `method`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Message {
    pub id: Option<u64>,
    pub method: String,
    pub params: Value,
    pub result: Value,
    pub error: Option<Value>,
}

pub(crate) struct Connection {
    socket: UnixStream,
    last_id: u64,
}

impl Connection {
    /// Starts a thread that passes each message to `on_message`, and then `None` when the connection has ended.
    pub fn open(socket: UnixStream, on_message: impl Fn(Option<Message>) + Send + 'static) -> io::Result<Self> {
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let mut reader = BufReader::with_capacity(64 << 10, socket.try_clone()?);
        std::thread::Builder::new().name("mannerly-devtools".into()).spawn(move || {
            while let Some(bytes) = read_message(&mut reader) {
                match serde_json::from_slice(&bytes) {
                    Ok(message) => on_message(Some(message)),
                    Err(error) => tracing::debug!(%error, "ignored a DevTools message that is not valid JSON"),
                }
            }
            on_message(None);
        })?;
        Ok(Self { socket, last_id: 0 })
    }

    /// Sends a command to the target with `session_id`, or to the browser, and returns the command's id.
    ///
    /// `params` is a JSON object in parts. A failed write ends the connection, which the reading thread reports.
    pub fn send_command(&mut self, session_id: Option<&str>, method: &str, params: &[&str]) -> u64 {
        self.last_id += 1;
        let session = session_id.map(|id| format!(r#""sessionId":"{id}","#)).unwrap_or_default();
        let mut message = format!(r#"{{"id":{},{session}"method":"{method}","params":"#, self.last_id);
        message.extend(params.iter().copied().chain(["}\0"]));
        if self.socket.write_all(message.as_bytes()).is_err() {
            drop(self.socket.shutdown(Shutdown::Both));
        }
        self.last_id
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        drop(self.socket.shutdown(Shutdown::Both));
    }
}

fn read_message(reader: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).ok()?;
    (bytes.pop() == Some(0)).then_some(bytes)
}

//! Shutdown signals: SIGINT and SIGTERM on Unix, Ctrl-C on Windows.

use std::io;

use crate::exit::Exit;

const SIGINT: u8 = 2;

#[cfg(unix)]
pub struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) -> Exit {
        const SIGTERM: u8 = 15;
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => Exit::Signal(SIGINT),
            _ = terminate.recv() => Exit::Signal(SIGTERM),
        }
    }
}

#[cfg(windows)]
pub struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    pub fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub async fn next(&mut self) -> Exit {
        self.0.recv().await;
        Exit::Signal(SIGINT)
    }
}

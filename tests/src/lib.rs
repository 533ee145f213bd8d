//! The harness of the end-to-end tests in `tests/e2e`: sites on loopback sockets, and a runner for the binary.
//!
//! A test builds a [`Site`], crawls it from a [`TestDirectory`], and asserts on the site's request log and the
//! [`RunResult`]. Every site has its own address in 127.0.0.0/8, which Linux routes to loopback by default.

mod browser;
mod directory;
mod http1;
mod http2;
mod pgbouncer;
mod postgres;
mod process;
mod response;
mod row;
mod run_result;
mod site;
mod tls;

use std::thread::sleep;
use std::time::{Duration, Instant};

pub use browser::Browser;
pub use directory::TestDirectory;
pub use pgbouncer::PgBouncer;
pub use postgres::Postgres;
pub use process::{Invocation, Process};
pub use response::{Response, build_page, generate_words};
pub use row::{Change, Outcome, Row};
pub use run_result::RunResult;
pub use rustix::process::Signal;
pub use site::{Request, Site};
pub use tls::Certificate;

/// The timeout of [`wait_until`]. Long enough for a debug build on a loaded machine, so only a hang reaches it.
const WAIT_TIMEOUT: Duration = Duration::from_secs(240);

/// Blocks until `condition` holds, and fails the test after `WAIT_TIMEOUT`.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "condition still false after {WAIT_TIMEOUT:?}");
        sleep(Duration::from_millis(2));
    }
}

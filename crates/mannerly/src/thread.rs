//! Named threads.

use std::thread::{Builder, JoinHandle};

use crate::error::{Error, Result};

pub(crate) fn spawn_thread<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    Builder::new().name(format!("mannerly-{name}")).spawn(run).map_err(Error::system)
}

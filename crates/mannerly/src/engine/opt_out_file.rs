//! The opt-out list, which is read again whenever its file changes.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mannerly_core::filter::opt_out::OptOut;

use crate::error::Result;
use crate::seed_list::read_opt_out_file;

pub(super) struct OptOutFile {
    path: PathBuf,
    /// The modification time and the size at the last read.
    version: Option<(SystemTime, u64)>,
    list: OptOut,
}

impl OptOutFile {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { version: read_version(path), list: read_opt_out_file(path, OptOut::from_list)?, path: path.into() })
    }

    pub fn list(&self) -> &OptOut {
        &self.list
    }

    /// Returns the list if the file has changed since the last call.
    pub fn reload_if_changed(&mut self) -> Option<&OptOut> {
        let version = read_version(&self.path);
        if std::mem::replace(&mut self.version, version) == version {
            return None;
        }
        let parse = |bytes: &[u8]| OptOut::from_list(bytes).inspect_err(|_| self.list.add_valid_lines(bytes));
        match read_opt_out_file(&self.path, parse) {
            Ok(list) => self.list = list,
            Err(error) => tracing::warn!("the opt-out list keeps its hosts, and gains those that can be read: {error}"),
        }
        Some(&self.list)
    }
}

fn read_version(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

//! Atomic file replacement, so that a crash or a full disk never leaves a partial export.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, Result, map_write_error};

/// Checks that an export can be written to `file`, so that a missing or read-only directory fails before the crawl.
pub fn check_output_path(file: &Path) -> Result<()> {
    let reject = |reason: String| Err(Error::Setting(format!("cannot write {}: {reason}", file.display())));
    if file.is_dir() {
        return reject("it is a directory; name a file in it".into());
    }
    if mannerly_store::SqliteStore::is_store_file(&resolve_symlinks(file)) {
        return reject("it is part of a crawl's store; choose another name".into());
    }
    match (!is_special_file(file)).then(|| create_temporary_sibling(&resolve_symlinks(file))) {
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
            reject("its directory does not exist; create it first".into())
        }
        Some(Err(error)) => reject(format!("{}; choose another directory", error.kind())),
        _ => Ok(()),
    }
}

/// Calls `write` with a temporary file, then renames that to `file`, preserving the permissions of `file`.
pub(crate) fn replace_file(file: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let to_error = map_write_error(file);
    if is_special_file(file) {
        return write(&mut File::options().append(true).open(file).map_err(to_error)?);
    }
    let target = resolve_symlinks(file);
    let mut temporary = create_temporary_sibling(&target).map_err(to_error)?;
    if let Ok(metadata) = target.metadata() {
        temporary.as_file().set_permissions(metadata.permissions()).map_err(to_error)?;
    }
    write(temporary.as_file_mut())?;
    temporary.as_file().sync_data().map_err(to_error)?;
    temporary.persist(&target).map(drop).map_err(|error| to_error(error.error))
}

/// A pipe or a device such as `/dev/stdout` is appended to, never replaced.
fn is_special_file(file: &Path) -> bool {
    file.starts_with("/dev/stdout") || file.metadata().is_ok_and(|metadata| !metadata.is_file())
}

/// Resolves `file`, so that a symbolic link's target is replaced and the link is preserved.
fn resolve_symlinks(file: &Path) -> PathBuf {
    fs::canonicalize(file).unwrap_or_else(|_| file.into())
}

fn create_temporary_sibling(file: &Path) -> io::Result<NamedTempFile> {
    let directory = file.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // `File::create_new` applies the umask, whereas `tempfile` defaults to mode 0600.
    tempfile::Builder::new().prefix(".mannerly-").make_in(directory, |path| File::create_new(path))
}

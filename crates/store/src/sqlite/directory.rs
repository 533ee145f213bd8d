//! The files of a crawl directory: the database and the lock.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Result, StoreError};

pub(super) const DATABASE_FILE: &str = "crawl.sqlite";
pub(super) const LOCK_FILE: &str = "crawl.lock";

/// The result never starts with `file:`, which SQLite would parse as a URI.
pub(super) fn get_database_path(directory: &Path) -> PathBuf {
    Path::new(".").join(directory).join(DATABASE_FILE)
}

/// A URI that opens the database without locks or a write-ahead log.
pub(super) fn get_immutable_uri(directory: &Path) -> String {
    let path = directory.join(DATABASE_FILE);
    format!("file:{}?immutable=1", path.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23"))
}

pub(super) fn has_write_ahead_log(directory: &Path) -> bool {
    directory.join(format!("{DATABASE_FILE}-wal")).exists()
}

pub(super) fn remove_database(directory: &Path) -> Result<()> {
    // The database is removed first, since SQLite discards a write-ahead log that has no database.
    let files = ["", "-wal", "-shm"].map(|suffix| directory.join(format!("{DATABASE_FILE}{suffix}")));
    let result = files.iter().filter(|file| file.exists()).try_for_each(fs::remove_file);
    result.map_err(|error| convert_error(directory, &error))
}

/// Creates `directory` if it is missing, and locks it until the returned file is dropped.
pub(super) fn acquire_lock(directory: &Path) -> Result<File> {
    let lock = fs::create_dir_all(directory).and_then(|()| File::create(directory.join(LOCK_FILE)));
    let lock = lock.map_err(|error| convert_error(directory, &error))?;
    match lock_exclusively(&lock) {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse(directory.into())),
        Err(TryLockError::Error(error)) => Err(convert_error(directory, &error)),
    }
}

/// Waits for readers, which hold a shared lock briefly, but fails if another crawl holds the lock.
fn lock_exclusively(lock: &File) -> std::result::Result<(), TryLockError> {
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => lock.try_lock_shared()?,
            result => return result,
        }
        lock.unlock().map_err(TryLockError::Error)?;
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub(super) fn is_locked(directory: &Path) -> bool {
    File::open(directory.join(LOCK_FILE))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn convert_error(directory: &Path, error: &io::Error) -> StoreError {
    let (dir, cause) = (directory.into(), error.to_string());
    match error.kind() {
        io::ErrorKind::StorageFull => StoreError::Disk { dir, cause },
        _ => StoreError::Directory { dir, cause },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acquire_lock_waits_for_a_reader_but_not_for_another_crawl() {
        let directory = tempfile::tempdir().unwrap();
        let shared_lock = File::create(directory.path().join(LOCK_FILE)).unwrap();
        shared_lock.lock_shared().unwrap();
        let reader = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(50));
            drop(shared_lock);
        });
        let lock = acquire_lock(directory.path()).unwrap();
        reader.join().unwrap();
        assert!(is_locked(directory.path()));
        assert!(matches!(acquire_lock(directory.path()), Err(StoreError::InUse(_))));
        drop(lock);
        assert!(!is_locked(directory.path()));
    }
}

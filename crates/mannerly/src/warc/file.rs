//! Writes, finalizes and recovers one WARC file and its index.
//!
//! An open file is named `NAME.warc.gz.open`. `NAME.journal` lists its durable captures. Normal finalization and crash
//! recovery run the same code.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mannerly_store::SpillMap;

use super::journal::{Journal, read_journal};
use super::record::{self, Capture};

const OPEN_EXTENSION: &str = "warc.gz.open";
const FINAL_EXTENSION: &str = "warc.gz";
const JOURNAL_EXTENSION: &str = "journal";

pub(super) struct WarcFile {
    /// The path without an extension.
    stem: PathBuf,
    name: String,
    records: File,
    length: u64,
    /// Locked, so that no other worker recovers the file while it is being written.
    journal: Arc<Journal>,
}

impl WarcFile {
    pub fn create(directory: &Path, user_agent: &str) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        // Names sort by time, and the random suffix makes them unique across workers.
        let time = jiff::Timestamp::now().strftime("%Y%m%d%H%M%S%3f");
        let stem = format!("mannerly-{time}-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let (name, stem) = (format!("{stem}.{FINAL_EXTENSION}"), directory.join(stem));
        let journal = File::create_new(stem.with_extension(JOURNAL_EXTENSION))?;
        journal.lock()?;
        let mut records = File::create_new(stem.with_extension(OPEN_EXTENSION))?;
        let info = record::build_warcinfo(&name, user_agent)?;
        records.write_all(&info)?;
        sync_parent_directory(&stem)?;
        sync_parent_directory(directory)?;
        let journal = Arc::new(Journal::new(journal, records.try_clone()?));
        Ok(Self { stem, name, records, length: info.len() as u64, journal })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    pub fn append(&mut self, capture: &Capture) -> io::Result<()> {
        self.records.write_all(&capture.records)?;
        let entry = capture.entry.as_ref().map(|entry| entry.format_line(&self.name, self.length)).unwrap_or_default();
        self.length += capture.length();
        self.journal.add_capture(self.length, &entry);
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        drop(self.records);
        finalize_file(&self.stem, &*self.journal.sync()?)
    }
}

/// Finalizes every file in `directory` whose journal is not locked by a live writer.
pub(super) fn recover_files(directory: &Path) -> io::Result<()> {
    if !directory.is_dir() {
        return Ok(());
    }
    for entry in directory.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == JOURNAL_EXTENSION) {
            let journal = File::options().read(true).write(true).open(&path)?;
            match journal.try_lock() {
                Ok(()) => finalize_file(&path.with_extension(""), &journal)?,
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
    Ok(())
}

/// Truncates the file after its last complete capture, writes its index and renames it. It can be rerun after a
/// crash at any step.
fn finalize_file(stem: &Path, journal: &File) -> io::Result<()> {
    let open_path = stem.with_extension(OPEN_EXTENSION);
    match File::options().write(true).open(&open_path) {
        Ok(records) => {
            let (length, entries) = read_journal(journal, records.metadata()?.len())?;
            records.set_len(length)?;
            records.sync_data()?;
            drop(records);
            if length == 0 {
                fs::remove_file(open_path)?;
            } else {
                write_index(&stem.with_extension("cdxj"), &entries)?;
                fs::rename(open_path, stem.with_extension(FINAL_EXTENSION))?;
                sync_parent_directory(stem)?;
            }
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(error),
    }
    fs::remove_file(stem.with_extension(JOURNAL_EXTENSION))
}

/// Makes the creation or renaming of a file in the parent directory of `path` durable. Only Unix can sync a directory.
fn sync_parent_directory(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(Path::new(".").join(path).parent().unwrap_or(path))?.sync_all() } else { Ok(()) }
}

fn write_index(file: &Path, entries: &SpillMap) -> io::Result<()> {
    let mut index = BufWriter::new(File::create(file)?);
    entries
        .for_each::<Box<dyn std::error::Error + Send + Sync>>(|line, _| Ok(writeln!(index, "{line}")?))
        .map_err(io::Error::other)?;
    index.into_inner()?.sync_data()
}

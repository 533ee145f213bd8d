//! The journal of an open WARC file: one line for each durable capture, with the file length after the capture and
//! its index line. A line is written only after its records are synced, so it never describes data that was lost.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use mannerly_store::SpillMap;

pub(super) struct Journal {
    /// A second handle of the WARC file, so that a sync blocks no writer.
    records: File,
    pending_lines: Mutex<String>,
    file: Mutex<File>,
}

impl Journal {
    pub fn new(file: File, records: File) -> Self {
        Self { records, pending_lines: Mutex::default(), file: Mutex::new(file) }
    }

    /// Must follow the write of the capture that ends at `file_length`.
    pub fn add_capture(&self, file_length: u64, index_line: &str) {
        lock(&self.pending_lines).push_str(&format!("{file_length} {index_line}\n"));
    }

    /// Makes every capture that was added durable, and returns the journal's file. Does no I/O if there is no new one.
    pub fn sync(&self) -> io::Result<MutexGuard<'_, File>> {
        let mut file = lock(&self.file);
        let lines = std::mem::take(&mut *lock(&self.pending_lines));
        if !lines.is_empty() {
            self.records.sync_data()?;
            file.write_all(lines.as_bytes())?;
            file.sync_data()?;
        }
        Ok(file)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the total length and the index lines of the complete captures within the first `file_length` bytes.
pub(super) fn read_journal(mut journal: &File, file_length: u64) -> io::Result<(u64, SpillMap)> {
    journal.rewind()?;
    let (mut journal, mut line) = (BufReader::new(journal), Vec::new());
    let (mut length, mut entries) = (0, SpillMap::default());
    while journal.read_until(b'\n', &mut line)? > 0
        && let Some((end, entry)) = str::from_utf8(&line).ok().and_then(|line| line.strip_suffix('\n')?.split_once(' '))
        && let Some(end) = end.parse().ok().filter(|end| *end <= file_length)
    {
        length = end;
        if !entry.is_empty() {
            entries.put(entry.to_owned(), String::new()).map_err(io::Error::other)?;
        }
        line.clear();
    }
    Ok((length, entries))
}

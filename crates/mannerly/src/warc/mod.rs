//! The archive: WARC 1.1 files, each with a CDXJ index.
//!
//! A response is archived and synced before its result is committed, so not even a power failure leaves a page that is
//! stored but not archived.

mod file;
mod index;
mod journal;
mod record;
mod request_key;

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use mannerly_core::PageUrl;
use mannerly_core::response::Response;
use mannerly_core::settings::Settings;

use self::file::WarcFile;
use self::record::Capture;
use crate::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 1_000_000_000;

/// Writes to the `warc` directory of a crawl. It may be shared between threads.
pub(crate) struct Archive {
    directory: PathBuf,
    user_agent: String,
    max_file_bytes: u64,
    state: Mutex<State>,
}

enum State {
    NoOpenFile,
    Writing(WarcFile),
    /// A write failed, and may have left a partial record. The next run recovers the file.
    Failed(io::Error),
}

impl Archive {
    /// Recovers the files that a crash left open. Returns `None` if `settings.content.warc` is off.
    pub fn open(settings: &Settings) -> Result<Option<Self>> {
        let Some(directory) = settings.dir.as_ref().map(|parent| parent.join("warc")) else { return Ok(None) };
        file::recover_files(&directory).map_err(|cause| Error::Archive { directory: directory.clone(), cause })?;
        let (user_agent, state) = (settings.user_agent.as_str().to_owned(), Mutex::new(State::NoOpenFile));
        Ok(settings.content.warc.then_some(Self { directory, user_agent, max_file_bytes: MAX_FILE_BYTES, state }))
    }

    /// Writes the records of `response` and its request. Does nothing if `response.sent_request` is `None`.
    pub fn write_response(&self, url: &PageUrl, response: &Response) -> Result<()> {
        // Hashing and compression run before the lock is taken, so that they run in parallel.
        let Some(capture) =
            Capture::from_response(&url.to_requested(), response).map_err(|cause| self.to_error(cause))?
        else {
            return Ok(());
        };
        self.update_state(|file| {
            let mut file = match file {
                Some(file) if file.length() + capture.length() <= self.max_file_bytes => file,
                full_file => {
                    full_file.map_or(Ok(()), WarcFile::finish)?;
                    WarcFile::create(&self.directory, &self.user_agent)?
                }
            };
            file.append(&capture)?;
            Ok(State::Writing(file))
        })
    }

    /// Makes every response that was written durable. Writers are not blocked meanwhile.
    pub fn sync(&self) -> Result<()> {
        let mut journal = None;
        self.update_state(|file| {
            journal = file.as_ref().map(|file| file.journal().clone());
            Ok(file.map_or(State::NoOpenFile, State::Writing))
        })?;
        match journal.as_ref().map(|journal| journal.sync().map(drop)) {
            Some(Err(cause)) => self.update_state(|_| Err(cause)),
            _ => Ok(()),
        }
    }

    /// Finalizes the current file, if any.
    pub fn close(&self) -> Result<()> {
        self.update_state(|file| file.map_or(Ok(()), WarcFile::finish).map(|()| State::NoOpenFile))
    }

    /// Replaces the state with the result of `transition`, which receives the open file. A failure is permanent.
    fn update_state(&self, transition: impl FnOnce(Option<WarcFile>) -> io::Result<State>) -> Result<()> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        *state = match std::mem::replace(&mut *state, State::NoOpenFile) {
            State::NoOpenFile => transition(None),
            State::Writing(file) => transition(Some(file)),
            State::Failed(cause) => Err(cause),
        }
        .unwrap_or_else(State::Failed);
        match &*state {
            State::Failed(cause) => Err(self.to_error(io::Error::new(cause.kind(), cause.to_string()))),
            _ => Ok(()),
        }
    }

    fn to_error(&self, cause: io::Error) -> Error {
        Error::Archive { directory: self.directory.clone(), cause }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Read;
    use std::time::SystemTime;

    use mannerly_core::response::SentRequest;

    use super::*;

    fn create_archive(settings: &Settings, max_file_bytes: u64, response_count: usize) -> Archive {
        let archive = Archive { max_file_bytes, ..Archive::open(settings).unwrap().unwrap() };
        for number in 0..response_count {
            let sent_request = Some(Box::new(SentRequest {
                sent_at: SystemTime::now(),
                method: Default::default(),
                headers: Default::default(),
                body: None,
            }));
            let response = Response { sent_request, ..Response::default() };
            archive.write_response(&PageUrl::parse(&format!("http://a.example/{number}")).unwrap(), &response).unwrap();
        }
        archive
    }

    fn build_settings(directory: &tempfile::TempDir) -> Settings {
        let mut settings = Settings::default();
        settings.dir = Some(directory.path().into());
        settings.content.warc = true;
        settings
    }

    fn list_files(directory: &tempfile::TempDir, suffix: &str) -> Vec<PathBuf> {
        let paths = directory.path().join("warc").read_dir().unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_str().unwrap().ends_with(suffix)).collect()
    }

    /// Returns the number of response records and of index lines in the finalized files.
    fn count_records(directory: &tempfile::TempDir) -> (usize, usize) {
        let (mut records, mut line_count) = (String::new(), 0);
        for file in list_files(directory, ".warc.gz") {
            flate2::read::MultiGzDecoder::new(fs::File::open(file).unwrap()).read_to_string(&mut records).unwrap();
        }
        list_files(directory, ".cdxj")
            .iter()
            .for_each(|file| line_count += fs::read_to_string(file).unwrap().lines().count());
        (records.matches("WARC-Type: response").count(), line_count)
    }

    #[test]
    fn files_rotate_at_the_size_limit() {
        let directory = tempfile::tempdir().unwrap();
        create_archive(&build_settings(&directory), 4000, 20).close().unwrap();
        let sizes: Vec<_> =
            list_files(&directory, ".warc.gz").iter().map(|file| file.metadata().unwrap().len()).collect();
        assert!(sizes.len() > 2 && sizes.iter().all(|size| *size <= 4000), "{sizes:?}");
        assert_eq!(count_records(&directory), (20, 20));
    }

    #[test]
    fn recovery_discards_a_partial_record_or_journal_line() {
        for truncated_suffix in [".warc.gz.open", ".journal"] {
            let directory = tempfile::tempdir().unwrap();
            create_archive(&build_settings(&directory), MAX_FILE_BYTES, 3).sync().unwrap();
            let file = fs::File::options().write(true).open(&list_files(&directory, truncated_suffix)[0]).unwrap();
            file.set_len(file.metadata().unwrap().len() - 5).unwrap();
            Archive::open(&build_settings(&directory)).unwrap();
            assert_eq!(
                (count_records(&directory), list_files(&directory, "").len()),
                ((2, 2), 2),
                "{truncated_suffix}"
            );
        }
    }

    #[test]
    fn recovery_trusts_only_synced_records() {
        let directory = tempfile::tempdir().unwrap();
        create_archive(&build_settings(&directory), MAX_FILE_BYTES, 2).sync().unwrap();
        drop(create_archive(&build_settings(&directory), MAX_FILE_BYTES, 3));
        Archive::open(&build_settings(&directory)).unwrap();
        assert_eq!(count_records(&directory), (2, 2));
    }

    #[test]
    fn recovery_skips_a_file_locked_by_another_worker() {
        let directory = tempfile::tempdir().unwrap();
        let first = create_archive(&build_settings(&directory), MAX_FILE_BYTES, 2);
        create_archive(&build_settings(&directory), MAX_FILE_BYTES, 1).close().unwrap();
        assert_eq!(count_records(&directory), (1, 1));
        first.close().unwrap();
        assert_eq!(count_records(&directory), (3, 3));
    }
}

//! Writes to stdout without waiting for a slow reader, such as a pager.
//!
//! A command that blocked would keep its snapshot of the store open, and a running crawl could then never truncate its
//! write-ahead log. So once the reader stalls, the remaining output goes to a temporary file.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use std::thread::JoinHandle;
use std::time::Duration;

use flume::SendTimeoutError;
use mannerly::Error;

pub const STDOUT: &str = "standard output";
const CHUNK_BYTES: usize = 64 << 10;
/// A reader that takes longer than this for one chunk has stalled.
const STALL_TIMEOUT: Duration = Duration::from_millis(250);

/// Calls `write` with a spool and its name. `write` must own its `StoredCrawl`, so that it is closed on return.
///
/// A broken pipe, which `head` causes in normal use, is not an error.
pub fn write_to_stdout(write: impl FnOnce(&mut dyn Write, &Path) -> Result<(), Error>) -> Result<(), Error> {
    let mut spool = BufWriter::with_capacity(CHUNK_BYTES, Spool::new());
    let write_result = write(&mut spool, Path::new(STDOUT));
    let flush_result = spool.flush();
    // If stdout failed, the other errors are only consequences, and may have lost their kind.
    match spool.into_parts().0.finish().and(flush_result) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        Err(cause) => Err(Error::Write { file: STDOUT.into(), cause }),
        Ok(()) => write_result,
    }
}

/// A writer to stdout. [`Self::finish`] must follow the last write.
pub struct Spool {
    chunks: flume::Sender<Vec<u8>>,
    writer_thread: JoinHandle<io::Result<()>>,
    overflow_file: Option<File>,
}

impl Spool {
    pub fn new() -> Self {
        let (chunks, receiver) = flume::bounded::<Vec<u8>>(1);
        let writer_thread =
            std::thread::spawn(move || receiver.into_iter().try_for_each(|chunk| io::stdout().write_all(&chunk)));
        Self { chunks, writer_thread, overflow_file: None }
    }

    /// Blocks until the reader has taken everything.
    pub fn finish(self) -> io::Result<()> {
        drop(self.chunks);
        self.writer_thread.join().map_err(|_| io::Error::other("its writer thread panicked"))??;
        if let Some(mut file) = self.overflow_file {
            file.rewind()?;
            io::copy(&mut file, &mut io::stdout())?;
        }
        io::stdout().flush()
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(CHUNK_BYTES)];
        while !self.chunks.is_disconnected() {
            if let Some(file) = &mut self.overflow_file {
                return file.write(bytes);
            }
            match self.chunks.send_timeout(chunk.to_vec(), STALL_TIMEOUT) {
                Ok(()) => return Ok(chunk.len()),
                // Without a writable temporary directory, it keeps waiting.
                Err(SendTimeoutError::Timeout(_)) => self.overflow_file = tempfile::tempfile().ok(),
                Err(SendTimeoutError::Disconnected(_)) => {}
            }
        }
        Err(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! The library's error type.

use std::io;
use std::path::{Path, PathBuf};

use mannerly_fetch::SetupError;
use mannerly_store::StoreError;

/// An error that ends a crawl, a query or an export. A failed URL is not an error: it is a row with outcome `failed`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting or a seed is invalid. No request has been sent.
    #[error("{0}")]
    Setting(String),
    /// A line of a settings file or a list is invalid. No request has been sent.
    #[error("{file}, line {line}: {message}")]
    Line {
        /// The file that contains the line.
        file: PathBuf,
        /// The line number, starting at 1.
        line: usize,
        /// The cause and the next step.
        message: String,
    },
    /// A file that the settings name cannot be read.
    #[error("cannot read {file}: {cause}; check its name and permissions")]
    Read {
        /// The path as it was given.
        file: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// An export cannot be written.
    #[error("cannot write {file}: {cause}. The stored crawl is intact; use `mannerly export` to write it elsewhere")]
    Write {
        /// The path as it was given.
        file: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// The WARC files cannot be written.
    #[error(
        "cannot write the archive in {directory}: {cause}; check disk space and permissions, then run the same command to resume"
    )]
    Archive {
        /// The directory of the WARC files.
        directory: PathBuf,
        /// The underlying I/O error.
        cause: io::Error,
    },
    /// The crawl's store cannot be opened, read or written.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// An input of a robots.txt query, such as the site's robots.txt or an access log, cannot be obtained.
    #[error("{0}")]
    Unavailable(String),
    /// A thread or a socket cannot be created, or one of the crawl's threads terminated unexpectedly.
    #[error("the crawl cannot run: {0}")]
    System(String),
}

impl Error {
    pub(crate) fn system(cause: impl ToString) -> Self {
        Self::System(cause.to_string())
    }
}

/// Returns a function that converts an I/O error on `file` to [`Error::Write`].
pub(crate) fn map_write_error(file: &Path) -> impl Fn(io::Error) -> Error + Copy {
    move |cause| Error::Write { file: file.into(), cause }
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Setting(message) => Self::Setting(message),
            SetupError::Line { file, line, message } => Self::Line { file, line, message },
            SetupError::Read { file, cause } => Self::Read { file, cause },
            SetupError::System(cause) => Self::System(cause),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

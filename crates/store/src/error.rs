use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, StoreError>;

/// Why a store cannot be used. Earlier commits remain intact.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    #[error("there is no crawl in {0}; give the directory that `mannerly crawl` created")]
    NotFound(PathBuf),
    #[error("another mannerly is crawling in {0}; wait for it to exit, or use another --dir")]
    InUse(PathBuf),
    #[error("cannot open the crawl in {0}: a newer mannerly wrote it; upgrade, or use another --dir")]
    TooNew(PathBuf),
    #[error("the crawl in {dir} is damaged ({cause}); restore it from a backup, or restart it with --fresh")]
    Damaged { dir: PathBuf, cause: String },
    #[error(
        "cannot write the crawl in {dir} ({cause}): the disk may be full. \
         Committed data is intact; free disk space and run the same command to resume"
    )]
    Disk { dir: PathBuf, cause: String },
    #[error("cannot use the directory {dir} ({cause}); check that it is not read-only, or use another --dir")]
    Directory { dir: PathBuf, cause: String },
    #[error("--store cannot be used: {0}")]
    Address(String),
    #[error("cannot reach {database} ({cause}); check that it is running, and that this machine may connect to it")]
    Unreachable { database: String, cause: String },
    /// The server exists, but it dropped the connection, timed out, or is starting or stopping.
    #[error("cannot reach {database} any longer ({cause}); committed data is intact, so run the command again")]
    Interrupted { database: String, cause: String },
    #[error("another process of {database} holds a lock on the crawl; look for it in pg_stat_activity")]
    Locked { database: String },
    #[error("cannot use {database} ({cause}); {advice}")]
    Database { database: String, cause: String, advice: &'static str },
    #[error("there is no crawl named {name} in {database}; give its name with --name")]
    NoSuchCrawl { database: String, name: String },
    #[error(
        "the crawl {name} in {database} has active workers, so it is not discarded; leave out --fresh to join them, \
         or stop them first (the lease of a killed worker expires after {lease_seconds} s)"
    )]
    Running { database: String, name: String, lease_seconds: u64 },
    #[error(
        "cannot migrate the crawl {name} in {database}: workers of an older mannerly hold leases on it; stop them, \
         then run the same command (the lease of a killed worker expires after {lease_seconds} s)"
    )]
    OldWorkersRunning { database: String, name: String, lease_seconds: u64 },
    #[error("this worker's lease expired, so its hosts were reassigned; run the same command to rejoin")]
    LeaseLost,
}

impl StoreError {
    /// Whether a worker can recover by rejoining the cluster.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Interrupted { .. } | Self::Locked { .. } | Self::LeaseLost)
    }
}

//! Persistent storage for a crawl, in SQLite or PostgreSQL.
//!
//! Only the worker that has claimed a host writes its rows, so a caller may read a row, change it in memory and commit
//! it later.

mod cluster;
mod error;
mod format1_hosts;
mod interface;
mod migration;
#[cfg(feature = "postgres")]
mod postgres;
mod spill_map;
mod sqlite;

pub use cluster::{
    ClusterStatus, ClusterStore, JoinKind, JoinResponse, LEASE_DURATION, LeaderTask, PageBudgetState, SharedSettings,
    StreamLease, StreamLeaseStatus, WorkerId,
};
pub use error::{Result, StoreError};
pub use interface::{HostStatus, MessageBatch, StoreReader, StoreWriter, WriteBatch};
#[cfg(feature = "postgres")]
pub use postgres::{Address, PostgresStore};
pub use spill_map::SpillMap;
pub use sqlite::SqliteStore;

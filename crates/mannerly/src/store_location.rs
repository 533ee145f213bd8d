//! The location of a stored crawl, and how each kind of store is opened.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use mannerly_core::Timestamp;
use mannerly_core::scheduler::PolitenessState;
use mannerly_core::settings::{CrawlName, Database, Settings};
use mannerly_store::{SqliteStore, StoreReader, StoreWriter};

use crate::cursor::Cursor;
use crate::error::{Error, Result};

/// Where a crawl is stored. `Display` omits any password.
#[derive(Debug, Clone)]
pub enum StoreLocation {
    /// In SQLite, for one process at a time.
    Directory(PathBuf),
    /// In PostgreSQL, for any number of workers. Requires the `postgres` feature.
    Database(Database, CrawlName),
}

/// A store that is open for writing.
pub(crate) struct OpenedStore {
    pub store: Box<dyn StoreWriter>,
    /// An existing crawl was discarded.
    pub has_discarded: bool,
}

impl StoreLocation {
    /// Returns `settings.store` if it is set, and otherwise `settings.dir`.
    pub fn from_settings(settings: &Settings) -> Option<Self> {
        match &settings.store {
            Some(database) => Some(Self::Database(database.clone(), settings.name.clone().unwrap_or_default())),
            None => settings.dir.clone().map(Self::Directory),
        }
    }

    /// Lists the crawls in `database`.
    pub fn list_crawl_names(database: &Database) -> Result<Vec<CrawlName>> {
        postgres::list_crawl_names(database)
    }

    /// Opens a snapshot of the crawl, even while it runs. An earlier format is read without being migrated.
    pub(crate) fn open_reader(&self) -> Result<Box<dyn StoreReader>> {
        self.validate()?;
        match self {
            Self::Directory(directory) => Ok(SqliteStore::open_reader(directory)?),
            Self::Database(database, name) => postgres::open_reader(database, name),
        }
    }

    /// Opens or creates the crawl, and migrates an earlier format. `fresh` discards an existing crawl instead.
    pub(crate) fn open_writer(&self, fresh: bool) -> Result<OpenedStore> {
        self.validate()?;
        match self {
            Self::Directory(directory) => {
                let has_discarded = fresh && SqliteStore::exists(directory);
                Ok(OpenedStore { store: Box::new(SqliteStore::open(directory, fresh)?), has_discarded })
            }
            Self::Database(database, name) => postgres::open_writer(database, name, fresh),
        }
    }

    /// Lists the hosts with a `Crawl-delay` or an unexpired `Retry-After`, which still apply after `--fresh`.
    ///
    /// Read errors end the list, since `--fresh` must also work on a missing or corrupt crawl.
    pub(crate) fn list_politeness_states_to_keep(&self) -> Vec<(Arc<str>, PolitenessState)> {
        let Ok(mut store) = self.open_reader() else { return Vec::new() };
        let now = Timestamp::from(SystemTime::now());
        let mut cursor = Cursor::new();
        std::iter::from_fn(|| cursor.next_hosts(&mut *store).ok().flatten())
            .flatten()
            .map(|(name, host)| (name, host.politeness_state))
            .filter(|(_, state)| state.has_requested_delay(now))
            .collect()
    }

    fn validate(&self) -> Result<()> {
        match self {
            // The message omits the value, which may contain a password.
            Self::Directory(directory) if directory.to_string_lossy().contains("://") => {
                Err(Error::Setting("the crawl directory is a URL; give a database with --store".into()))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for StoreLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(directory) => write!(f, "{}", directory.display()),
            Self::Database(database, name) => {
                write!(f, "{name} in {}", postgres::format_address(database).unwrap_or_else(|_| "PostgreSQL".into()))
            }
        }
    }
}

#[cfg(feature = "postgres")]
mod postgres {
    use mannerly_store::{Address, PostgresStore};

    use super::*;

    pub fn open_writer(database: &Database, name: &CrawlName, fresh: bool) -> Result<OpenedStore> {
        let (store, has_discarded) = PostgresStore::open(&parse_address(database)?, name, fresh)?;
        Ok(OpenedStore { store: Box::new(store), has_discarded })
    }

    pub fn open_reader(database: &Database, name: &CrawlName) -> Result<Box<dyn StoreReader>> {
        Ok(PostgresStore::open_reader(&parse_address(database)?, name)?)
    }

    pub fn list_crawl_names(database: &Database) -> Result<Vec<CrawlName>> {
        Ok(PostgresStore::list_crawl_names(&parse_address(database)?)?)
    }

    pub fn format_address(database: &Database) -> Result<String> {
        Ok(parse_address(database)?.to_string())
    }

    fn parse_address(database: &Database) -> Result<Address> {
        Address::parse(&database.0).map_err(|error| Error::Setting(error.to_string()))
    }
}

#[cfg(not(feature = "postgres"))]
mod postgres {
    use super::*;

    pub fn open_writer(_: &Database, _: &CrawlName, _: bool) -> Result<OpenedStore> {
        report_missing_feature()
    }

    pub fn open_reader(_: &Database, _: &CrawlName) -> Result<Box<dyn StoreReader>> {
        report_missing_feature()
    }

    pub fn list_crawl_names(_: &Database) -> Result<Vec<CrawlName>> {
        report_missing_feature()
    }

    pub fn format_address(_: &Database) -> Result<String> {
        report_missing_feature()
    }

    fn report_missing_feature<T>() -> Result<T> {
        Err(Error::Setting("this build has no PostgreSQL support; enable the `postgres` feature of mannerly".into()))
    }
}

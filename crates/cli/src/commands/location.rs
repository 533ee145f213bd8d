//! Resolves a crawl's store location from flags, settings and defaults.

use std::path::{Path, PathBuf};

use clap::Args;
use mannerly::settings::{CrawlName, Database};
use mannerly::{PageUrl, Settings, StoreLocation, StoredCrawl};

use crate::arguments::ConfigFlag;
use crate::exit::{CommandError, Result};

const MAX_DIRECTORY_NAME_LENGTH: usize = 100;
const NAME_WITHOUT_STORE_ERROR: &str =
    "--name names a crawl within a database; pass the database with --store, or use --dir";

/// Returns the default directory for `seed`: `shop.example-docs.crawl` for `https://shop.example/docs/`.
pub fn derive_directory_name(seed: &PageUrl) -> PathBuf {
    let address =
        format!("{}-{}{}", seed.host(), seed.port().map(|port| port.to_string()).unwrap_or_default(), seed.path());
    let words: Vec<_> = address
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let name: String = words.join("-").chars().take(MAX_DIRECTORY_NAME_LENGTH).collect();
    format!("{name}.crawl").into()
}

/// Derives a crawl's name in a database from its directory.
pub fn derive_crawl_name(dir: &Path) -> CrawlName {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.trim_end_matches(".crawl").chars().take(CrawlName::LONGEST).collect();
    name.parse().unwrap_or_default()
}

/// Fills unset `settings.dir` and `settings.name` from `first_seed`, and returns the resulting location.
pub fn resolve_crawl_location(settings: &mut Settings, first_seed: Option<PageUrl>) -> Result<StoreLocation> {
    if settings.store.is_none() && settings.name.is_some() {
        return Err(CommandError::usage(NAME_WITHOUT_STORE_ERROR));
    }
    let default_directory = first_seed.as_ref().map(derive_directory_name).unwrap_or_default();
    settings.name =
        settings.store.as_ref().map(|_| settings.name.clone().unwrap_or_else(|| derive_crawl_name(&default_directory)));
    let directory = StoreLocation::Directory(settings.dir.get_or_insert(default_directory).clone());
    Ok(StoreLocation::from_settings(settings).unwrap_or(directory))
}

/// Returns the location of the crawl called `name`, or without `name` that of the only crawl in `database`.
pub fn find_in_database(database: Database, name: Option<CrawlName>) -> Result<StoreLocation> {
    let names = name.map_or_else(|| StoreLocation::list_crawl_names(&database), |name| Ok(vec![name]))?;
    match &names[..] {
        [only] => Ok(StoreLocation::Database(database, only.clone())),
        [] => Err(CommandError::usage("there is no crawl in that database; check its URL")),
        several => {
            let names: Vec<_> = several.iter().map(ToString::to_string).collect();
            Err(CommandError::usage(format!(
                "that database contains several crawls ({}); choose with --name",
                names.join(", ")
            )))
        }
    }
}

/// The flags of a command that reads a crawl.
#[derive(Args)]
pub struct CrawlFlags {
    /// The crawl's directory [default: from the settings file, or the only crawl in the current directory]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The PostgreSQL database that holds the crawl. The password is read from PGPASSWORD
    #[arg(long, value_name = "postgres://…")]
    store: Option<Database>,
    /// The crawl's name within --store [default: from the settings file, or the only crawl there]
    #[arg(long)]
    name: Option<CrawlName>,
    #[command(flatten)]
    pub config: ConfigFlag,
}

impl CrawlFlags {
    pub fn open(&self) -> Result<StoredCrawl> {
        Ok(StoredCrawl::open_location(&self.resolve_location()?)?)
    }

    pub fn resolve_location(&self) -> Result<StoreLocation> {
        if let (Some(dir), None, None) = (&self.dir, &self.store, &self.name) {
            return Ok(StoreLocation::Directory(dir.clone()));
        }
        let settings = self.config.load_settings()?;
        match self.store.clone().or(settings.store.clone()) {
            Some(database) => {
                let seed_default =
                    settings.seeds.first().map(|seed| derive_crawl_name(&derive_directory_name(&seed.0.url)));
                find_in_database(
                    database,
                    self.name.clone().or(settings.name).or(seed_default.filter(|_| self.store.is_none())),
                )
            }
            None if self.name.is_some() => Err(CommandError::usage(NAME_WITHOUT_STORE_ERROR)),
            None => Self::find_directory(settings).map(StoreLocation::Directory),
        }
    }

    fn find_directory(settings: Settings) -> Result<PathBuf> {
        let seed_default = settings
            .seeds
            .first()
            .map(|seed| derive_directory_name(&seed.0.url))
            .filter(|dir| StoredCrawl::exists(dir));
        if let Some(dir) = settings.dir.or(seed_default) {
            return Ok(dir);
        }
        let directories =
            Path::new(".").read_dir().into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name()));
        let mut crawls: Vec<_> = directories.chain([".".into()]).filter(|dir| StoredCrawl::exists(dir)).collect();
        crawls.sort();
        match &crawls[..] {
            [only] => Ok(only.clone()),
            [] => {
                Err(CommandError::usage("there is no crawl in this directory; pass the crawl's directory with --dir"))
            }
            [first, second, ..] => Err(CommandError::usage(format!(
                "this directory contains several crawls, such as {} and {}; choose with --dir",
                first.display(),
                second.display()
            ))),
        }
    }
}

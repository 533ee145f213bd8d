use std::path::Path;

use clap::Args;
use indicatif::HumanCount;
use mannerly::StoreLocation;
use mannerly::settings::CrawlName;

use super::location;
use crate::exit::{CommandError, Exit, Result};
use crate::terminal::{Verbosity, print_message};

#[derive(Args)]
pub struct Arguments {
    /// The source crawl: a directory, or a postgres:// URL
    from: String,
    /// The destination: a directory, or a postgres:// URL
    to: String,
    /// The crawl's name within the database [default: the only crawl there, or named after the directory]
    #[arg(long)]
    name: Option<CrawlName>,
    /// Discard an existing crawl at the destination
    #[arg(long)]
    fresh: bool,
}

pub fn run(Arguments { from, to, name, fresh }: Arguments, verbosity: Verbosity) -> Result {
    let parse_database =
        |text: &str| text.contains("://").then(|| text.parse()).transpose().map_err(CommandError::usage);
    let source = match parse_database(&from)? {
        Some(database) => location::find_in_database(database, name.clone())?,
        None => StoreLocation::Directory(from.into()),
    };
    let target = match (parse_database(&to)?, &source) {
        (Some(database), StoreLocation::Database(_, name)) => StoreLocation::Database(database, name.clone()),
        (Some(database), StoreLocation::Directory(dir)) => {
            StoreLocation::Database(database, name.unwrap_or_else(|| location::derive_crawl_name(dir)))
        }
        (None, _) => StoreLocation::Directory(to.into()),
    };
    if is_same_location(&source, &target) {
        return Err(CommandError::usage("a crawl cannot be copied onto itself; use another directory or database"));
    }
    let url_count = mannerly::StoredCrawl::open_location(&source)?.copy_to(&target, fresh)?;
    if !verbosity.quiet {
        print_message(format_args!("Copied {} URLs from {source} to {target}", HumanCount(url_count)));
    }
    Ok(Exit::Success)
}

fn is_same_location(source: &StoreLocation, target: &StoreLocation) -> bool {
    let canonicalize = |dir: &Path| dir.canonicalize().unwrap_or_else(|_| dir.into());
    match (source, target) {
        (StoreLocation::Directory(from), StoreLocation::Directory(to)) => canonicalize(from) == canonicalize(to),
        _ => source.to_string() == target.to_string(),
    }
}

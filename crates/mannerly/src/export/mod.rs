//! Streaming exports of a stored crawl: pages, links, broken links, a sitemap or Markdown files.

mod atomic;
mod broken_links;
mod duplicates;
mod filter;
mod format;
mod links;
mod markdown_directory;
mod pages;
#[cfg(feature = "parquet")]
mod parquet;
mod sitemap;
mod table;
mod value;

use std::io::Write;
use std::path::Path;

pub use self::atomic::check_output_path;
pub(crate) use self::atomic::replace_file;
pub(crate) use self::broken_links::{BrokenLink, for_each_broken_link};
pub use self::filter::{Filter, Host};
pub use self::format::Format;
pub(crate) use self::markdown_directory::export_markdown;
pub use self::pages::RowWriter;
use crate::error::{Error, Result};
use crate::query::CrawlSnapshot;

/// The list to export.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum List {
    /// One row for each discovered URL.
    #[default]
    Pages,
    /// One row for each link: `from`, `to` and `nofollow`. The filter applies to `from`.
    Links,
    /// One row for each link to a failed URL. The filter applies to the failed URL.
    Broken,
}

/// The options of an export. A [`Format`] converts to an export of the unfiltered pages list.
#[derive(Debug, Clone, Default)]
pub struct Export {
    /// The list to export.
    pub list: List,
    /// The rows to include.
    pub filter: Filter,
    /// The output format.
    pub format: Format,
}

impl From<Format> for Export {
    fn from(format: Format) -> Self {
        Self { format, ..Self::default() }
    }
}

/// Writes `export` to `file`, which is replaced atomically. A large sitemap is split into several files.
pub(crate) fn export_to_file(snapshot: &mut CrawlSnapshot, file: &Path, export: Export) -> Result<()> {
    if (export.list, export.format) == (List::Pages, Format::Sitemap) {
        return sitemap::write_sitemap_files(snapshot, file, &export.filter);
    }
    replace_file(file, |output| export_to_writer(snapshot, output, file, export))
}

/// Writes `export` to `output`. `name` identifies `output` in error messages.
pub(crate) fn export_to_writer(
    snapshot: &mut CrawlSnapshot,
    output: impl Write,
    name: &Path,
    export: Export,
) -> Result<()> {
    let Export { list, filter, format } = export;
    match (list, format) {
        (List::Pages, Format::Sitemap) => sitemap::write_single_sitemap(snapshot, output, name, &filter),
        (List::Pages, _) => pages::write_pages(snapshot, output, name, format, &filter),
        (_, Format::Sitemap | Format::Urls) => Err(Error::Setting(
            "links have several columns, which the formats txt and xml do not support; use csv or jsonl".into(),
        )),
        (List::Links, _) => links::write_links(snapshot, output, name, format, &filter),
        (List::Broken, _) => broken_links::write_broken_links(snapshot, output, name, format, &filter),
    }
}

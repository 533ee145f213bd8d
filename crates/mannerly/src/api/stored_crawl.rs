//! The public read API of a stored crawl.

use std::fmt;
use std::io::Write;
use std::path::Path;

use mannerly_core::PageUrl;
use mannerly_core::model::page::Page;
use mannerly_store::SqliteStore;

use crate::copy::copy_crawl;
use crate::error::Result;
use crate::export::{self, Export, Filter};
use crate::query::{self, CrawlSnapshot, Explanation, Receipt, Status};
use crate::report;
use crate::store_location::StoreLocation;

/// A read-only snapshot of a crawl's store.
pub struct StoredCrawl {
    snapshot: CrawlSnapshot,
}

impl StoredCrawl {
    /// Opens the crawl in `directory`. The crawl may be running.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self> {
        CrawlSnapshot::new(SqliteStore::open_reader(directory.as_ref())?).map(Self::new)
    }

    /// Opens the crawl at `location`. The crawl may be running.
    pub fn open_location(location: &StoreLocation) -> Result<Self> {
        CrawlSnapshot::new(location.open_reader()?).map(Self::new)
    }

    /// Returns whether `directory` contains a crawl.
    pub fn exists(directory: impl AsRef<Path>) -> bool {
        SqliteStore::exists(directory.as_ref())
    }

    pub(crate) fn new(snapshot: CrawlSnapshot) -> Self {
        Self { snapshot }
    }

    /// Returns the first seed of the last run.
    pub fn first_seed(&self) -> Option<&PageUrl> {
        self.snapshot.state().settings_snapshot.seeds.first()
    }

    /// Iterates over all discovered URLs, ordered by origin and then path, in constant memory.
    pub fn pages(&mut self) -> impl Iterator<Item = Result<Page>> {
        self.snapshot.iter_pages(|_| true)
    }

    /// Returns the row of `url`, or `None` if the crawl has not discovered it.
    pub fn page(&mut self, url: &PageUrl) -> Result<Option<Page>> {
        self.snapshot.get_page(url)
    }

    /// Returns the crawl's state and totals. Reads the counters and, if URLs are queued, the hosts, but no URL record.
    pub fn status(&mut self) -> Result<Status> {
        query::get_status(&mut self.snapshot)
    }

    /// Iterates over the statistics of each host with at least one request attempt, by name, in constant memory.
    pub fn receipts(&mut self) -> impl Iterator<Item = Result<Receipt>> {
        query::iter_receipts(&mut self.snapshot)
    }

    /// Explains the outcome of `url`, or predicts it if the crawl has not discovered `url`. Sends no request.
    pub fn why(&mut self, url: &PageUrl) -> Result<Explanation> {
        query::explain_url(&mut self.snapshot, url)
    }

    /// Copies the whole crawl to `target`, where it can be resumed or refreshed. Returns the number of URLs.
    ///
    /// An existing crawl at `target` is an error, unless `fresh` discards it. WARC files are not copied.
    pub fn copy_to(&mut self, target: &StoreLocation, fresh: bool) -> Result<u64> {
        copy_crawl(self.snapshot.store(), target, fresh)
    }

    /// Writes a list to `file`, which is replaced atomically.
    pub fn export(&mut self, file: impl AsRef<Path>, export: impl Into<Export>) -> Result<()> {
        export::export_to_file(&mut self.snapshot, file.as_ref(), export.into())
    }

    /// Writes a list to `output`. `name` identifies `output` in error messages.
    pub fn export_to(&mut self, output: impl Write, name: &Path, export: impl Into<Export>) -> Result<()> {
        export::export_to_writer(&mut self.snapshot, output, name, export.into())
    }

    /// Writes the Markdown of each fetched page to its own file in `directory`, and returns the file count.
    pub fn export_markdown(&mut self, directory: impl AsRef<Path>, filter: &Filter) -> Result<u64> {
        export::export_markdown(&mut self.snapshot, directory.as_ref(), filter)
    }

    /// Writes the HTML report to `file`, which is replaced atomically.
    pub fn report(&mut self, file: impl AsRef<Path>) -> Result<()> {
        report::write_report_file(&mut self.snapshot, file.as_ref())
    }

    /// Writes the HTML report to `output`. `name` identifies `output` in error messages.
    ///
    /// The report is smaller than 10 MB, and each table states how many rows it omits.
    pub fn report_to(&mut self, output: impl Write, name: &Path) -> Result<()> {
        report::write_report(&mut self.snapshot, output, name)
    }
}

impl fmt::Debug for StoredCrawl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredCrawl").field("state", self.snapshot.state()).finish_non_exhaustive()
    }
}

//! The output formats of an export.

use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Result};

const FORMAT_NAMES: &str =
    if cfg!(feature = "parquet") { "jsonl, csv, txt, xml or parquet" } else { "jsonl, csv, txt or xml" };

/// The output format of a list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One JSON object per line.
    #[default]
    JsonLines,
    /// CSV with a header row. A cell that a spreadsheet would evaluate as a formula is prefixed with `'`.
    Csv,
    /// The fetched URLs, one per line.
    Urls,
    /// The indexable pages, in the sitemaps.org format.
    Sitemap,
    /// Typed columns, compressed with zstd.
    #[cfg(feature = "parquet")]
    Parquet,
}

impl Format {
    /// Infers the format from the extension of `file`.
    pub fn from_path(file: &Path) -> Result<Self> {
        file.extension().unwrap_or_default().to_string_lossy().parse().map_err(|_| {
            let file = file.display();
            Error::Setting(format!("cannot infer the format of {file}; give --format, or the extension {FORMAT_NAMES}"))
        })
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "csv" => Ok(Self::Csv),
            "txt" => Ok(Self::Urls),
            "xml" | "sitemap" => Ok(Self::Sitemap),
            #[cfg(feature = "parquet")]
            "parquet" => Ok(Self::Parquet),
            _ => Err(Error::Setting(format!("{name:?} is not a format; use {FORMAT_NAMES}"))),
        }
    }
}

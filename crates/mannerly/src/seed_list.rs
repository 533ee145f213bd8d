use std::path::Path;

use mannerly_core::seeds::{self, ListError, Seed};
use mannerly_core::{PageUrl, SeedBuffer};

use crate::error::{Error, Result};
use crate::input::{OPT_OUT_LIMIT, URL_LIST_LIMIT, read_input};
use mannerly_core::settings::Settings;

/// Where a crawl begins. The URLs share one buffer, so a million take little more than their text.
#[derive(Debug, Default)]
pub struct SeedList {
    buffer: SeedBuffer,
}

impl SeedList {
    /// The `seeds` and the `seed_file` of the settings.
    pub fn from_settings(settings: &Settings) -> Result<Self> {
        let mut list = Self::default();
        settings.seeds.iter().for_each(|seed| list.push(seed.0.clone()));
        settings.seed_file.iter().try_for_each(|file| list.add_file(file))?;
        Ok(list)
    }

    /// Adds a URL. A bare host name means https, and credentials go to that origin alone.
    pub fn add(&mut self, seed: &str) -> Result<()> {
        self.push(Seed::parse(seed).map_err(|error| Error::Setting(error.to_string()))?);
        Ok(())
    }

    /// Adds the URLs of a plain list, a spreadsheet's CSV or a pages list. `-` is stdin.
    pub fn add_file(&mut self, file: &Path) -> Result<()> {
        read_list_file(file, |bytes| seeds::read_list(bytes, |seed| self.push(seed)))
    }

    /// The seeds in the order given.
    pub fn iter(&self) -> impl Iterator<Item = PageUrl> {
        self.buffer.iter()
    }

    pub(crate) fn push(&mut self, seed: Seed) {
        self.buffer.push(seed);
    }
}

impl AsRef<SeedBuffer> for SeedList {
    fn as_ref(&self) -> &SeedBuffer {
        &self.buffer
    }
}

type ListResult<T> = std::result::Result<T, ListError>;

/// Parses a file of URLs, and puts the file's name on any error.
pub(crate) fn read_list_file<T>(file: &Path, parse: impl FnOnce(&[u8]) -> ListResult<T>) -> Result<T> {
    add_file_name(file, parse(&read_input(file, &URL_LIST_LIMIT)?))
}

/// The same for an opt-out list.
pub(crate) fn read_opt_out_file<T>(file: &Path, parse: impl FnOnce(&[u8]) -> ListResult<T>) -> Result<T> {
    add_file_name(file, parse(&read_input(file, &OPT_OUT_LIMIT)?))
}

fn add_file_name<T>(file: &Path, result: ListResult<T>) -> Result<T> {
    result.map_err(|ListError { line, message }| Error::Line { file: file.into(), line, message })
}

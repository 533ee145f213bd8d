//! The URLs that `check` and `diff` evaluate.

use std::path::Path;

use encoding_rs::UTF_8;
use mannerly_core::PageUrl;
use mannerly_core::seeds::{self, ListError, Seed};

use crate::error::{Error, Result};
use crate::seed_list::read_list_file;

/// A URL or a bare path. It is matched as written, because a rule may refer to a session ID that URL normalization
/// removes.
#[derive(Debug, Clone)]
pub struct Target {
    display_text: String,
    path: String,
    pub(super) site: Option<Seed>,
}

impl Target {
    /// Parses a URL, a bare host name with or without a path, or a path that starts with `/`.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        if is_path(text) {
            if text.contains('\t') {
                return Err(Error::Setting(format!("{text:?} has several columns; pass one path per line")));
            }
            let path = text.split_once('#').map_or(text, |(path, _)| path.trim_end());
            return Ok(Self { display_text: text.into(), path: path.into(), site: None });
        }
        let seed = Seed::parse(text).map_err(|error| Error::Setting(error.to_string()))?;
        let has_credentials = seed.credentials.is_some();
        let target = Self::from(seed);
        Ok(if has_credentials { target } else { Self { display_text: text.into(), ..target } })
    }

    /// Calls `visit` for each entry of a list of URLs or paths, a CSV file or a pages list. `-` is stdin.
    pub fn read_list(file: &Path, mut visit: impl FnMut(Self)) -> Result<()> {
        read_list_file(file, |bytes| {
            let text = UTF_8.decode(bytes).0;
            if !text.split(['\n', '\r']).any(|line| is_path(line.trim())) {
                return seeds::read_list(bytes, |seed| visit(seed.into()));
            }
            let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(str::trim));
            for (line, text) in lines.filter(|(_, text)| !text.is_empty() && !text.starts_with('#')) {
                let hint = "(if the line is a title or a note, begin it with #)";
                visit(Self::parse(text).map_err(|error| ListError { line, message: format!("{error} {hint}") })?);
            }
            Ok(())
        })
    }

    /// The URL as it was given, without credentials.
    pub fn as_str(&self) -> &str {
        &self.display_text
    }

    /// The path and query, which rules are matched against.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Scheme, host and port. A bare path has none.
    pub fn origin(&self) -> Option<&str> {
        self.site.as_ref().map(|site| site.url.origin())
    }
}

fn is_path(text: &str) -> bool {
    text.starts_with('/') && !text.starts_with("//")
}

impl From<Seed> for Target {
    fn from(seed: Seed) -> Self {
        let path = seed.written_path.clone();
        Self { display_text: format!("{}{path}", seed.url.origin()), path, site: Some(seed) }
    }
}

impl From<PageUrl> for Target {
    fn from(url: PageUrl) -> Self {
        Seed { written_path: url.path_and_query().into(), url, credentials: None }.into()
    }
}

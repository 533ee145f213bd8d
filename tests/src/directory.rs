//! The temporary directory in which a test runs the command.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Invocation, Site};

/// A working directory, removed when dropped. Runs in the same directory resume the same crawl.
pub struct TestDirectory(TempDir);

impl TestDirectory {
    /// Creates an empty directory.
    pub fn empty() -> Self {
        Self(TempDir::with_prefix("mannerly-test-").unwrap())
    }

    /// `mannerly` with just these arguments, which are split at spaces.
    pub fn mannerly(&self, args: &str) -> Invocation<'_> {
        Invocation::new(self).args(args)
    }

    /// `mannerly crawl` with these arguments. `--dir state`, `-o pages.jsonl` and `--delay 0ms` apply unless given.
    pub fn crawl_with(&self, args: &str) -> Invocation<'_> {
        self.mannerly("crawl").args(args).defaults(&[["--dir", "state"], ["-o", "pages.jsonl"], ["--delay", "0ms"]])
    }

    /// [`TestDirectory::crawl_with`] a site's home page as the seed.
    pub fn crawl(&self, site: &Site) -> Invocation<'_> {
        self.crawl_with(&site.url("/"))
    }

    /// The full path of `name` in the directory.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Creates or replaces a file.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Reads a file as UTF-8.
    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Parses a JSON Lines file.
    #[track_caller]
    pub fn read_json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Returns the object for `url` in a JSON Lines file.
    #[track_caller]
    pub fn read_json_row(&self, name: &str, url: &str) -> Value {
        self.read_json_lines(name).into_iter().find(|row| row["url"] == url).expect("a row for the URL")
    }

    /// Lists all files recursively, as sorted relative paths.
    pub fn list_files(&self) -> Vec<String> {
        let (mut files, mut unvisited) = (Vec::new(), vec![self.path("")]);
        while let Some(path) = unvisited.pop() {
            if path.is_dir() {
                unvisited.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else {
                files.push(path.strip_prefix(&self.0).unwrap().display().to_string());
            }
        }
        files.sort();
        files
    }
}

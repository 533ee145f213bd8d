//! The output of a finished process, and assertions that show its stderr when they fail.

use std::fmt;

use crate::{Outcome, Row};

/// The result of a finished `mannerly` process.
pub struct RunResult {
    pub(crate) command: String,
    /// The exit code as a shell reports it: 128+n after signal n.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// The content of the `.jsonl` file named by `-o`; empty when there is none.
    pub rows: Vec<Row>,
}

impl RunResult {
    /// Asserts the exit code.
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> Self {
        assert_eq!(self.code, code, "exit code of {self}");
        self
    }

    /// Asserts that stderr contains `text`, ignoring case.
    #[track_caller]
    pub fn assert_stderr_contains(self, text: &str) -> Self {
        assert!(self.stderr.to_lowercase().contains(&text.to_lowercase()), "no {text:?} from {self}");
        self
    }

    /// Returns the row for `url`, and fails the test if there is none.
    #[track_caller]
    pub fn get_row(&self, url: &str) -> &Row {
        let Some(row) = self.rows.iter().find(|row| row.url == url) else { panic!("no row for {url} from {self}") };
        row
    }

    /// Asserts a URL's outcome, and that its reason contains `reason`.
    #[track_caller]
    pub fn assert_row(&self, url: &str, outcome: Outcome, reason: &str) {
        let row = self.get_row(url);
        assert!(row.has_outcome(outcome, reason), "expected {outcome:?} with {reason:?}, found {row:#?} from {self}");
    }

    /// Asserts that a URL was fetched.
    #[track_caller]
    pub fn assert_fetched(&self, url: &str) {
        self.assert_row(url, Outcome::Fetched, "");
    }

    /// Counts the rows with `outcome`.
    pub fn count_rows(&self, outcome: Outcome) -> usize {
        self.rows.iter().filter(|row| row.outcome == outcome).count()
    }
}

impl fmt::Display for RunResult {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "`mannerly {}`, with stderr:\n{}", self.command, self.stderr)
    }
}

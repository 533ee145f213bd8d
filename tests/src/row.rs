//! The pages list as a user's program would read it, with none of the product's own types.

use serde::Deserialize;

/// The outcome of a URL.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Fetched,
    Redirected,
    Blocked,
    Failed,
    Skipped,
    Pending,
}

/// How a page differs from the previous pass.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    New,
    Changed,
    Unchanged,
    Gone,
}

/// One line of JSON Lines.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Row {
    pub url: String,
    pub outcome: Outcome,
    pub reason: Option<String>,
    pub status: Option<u16>,
    pub content_type: Option<String>,
    pub bytes: Option<u64>,
    pub fetched_at: Option<String>,
    pub elapsed_ms: Option<u64>,
    pub redirect_to: Option<String>,
    pub depth: Option<u32>,
    pub referrer: Option<String>,
    pub title: Option<String>,
    pub canonical: Option<String>,
    pub noindex: Option<bool>,
    pub truncated: Option<bool>,
    pub change: Option<Change>,
}

impl Row {
    /// Reads JSON Lines.
    pub fn parse_lines(text: &str) -> Vec<Self> {
        text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
    }

    /// The row without the fields that differ between two equivalent crawls.
    pub fn without_timings(&self) -> Self {
        Self { fetched_at: None, elapsed_ms: None, ..self.clone() }
    }

    /// Whether the row has this outcome, and a reason that contains `reason`, given in lower case.
    pub fn has_outcome(&self, outcome: Outcome, reason: &str) -> bool {
        self.outcome == outcome && self.reason.as_deref().unwrap_or_default().to_lowercase().contains(reason)
    }
}

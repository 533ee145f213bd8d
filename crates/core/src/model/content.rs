//! The data extracted from pages besides their outlinks, and the options that control it.
//!
//! The serde forms are the store's format: add fields with defaults, and never rename one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::is_default;
use crate::model::rendering::RenderMode;
use crate::model::usage::Use;

/// Everything extracted from one page.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extract {
    pub markdown: Option<String>,
    pub fields: Option<BTreeMap<String, FieldValue>>,
    pub metadata: Option<Metadata>,
    /// Set if extraction was incomplete.
    #[serde(rename = "trouble")]
    pub error: Option<ExtractionError>,
}

/// Why an [`Extract`] is incomplete.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum ExtractionError {
    #[error("extraction limit exceeded: {0}")]
    Limit(ExtractionLimitError),
    #[error("its stored content is damaged; --fresh fetches it again")]
    Corrupt,
    #[error("its fields are from an earlier version of the page; give --extract again to update them")]
    StaleFields,
    #[error("the PDF {0}")]
    Pdf(PdfError),
    /// The text that store format 1 has for an exceeded limit. Extracts are compressed, and are not migrated.
    #[error("{0}")]
    #[serde(untagged)]
    Format1(String),
}

impl ExtractionError {
    /// Whether the same body would give this error again, whatever the settings and the machine's load.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Pdf(PdfError::Invalid | PdfError::Encrypted | PdfError::NoText | PdfError::TooLarge))
    }
}

/// The limits on extraction from one page.
pub const MAX_DEPTH: usize = 512;
pub const MAX_NODES: usize = 500_000;
pub const MAX_OUTPUT_BYTES: usize = 32 << 20;
pub const MAX_SECONDS: u64 = 5;

/// The limit on a PDF after decompression, without its images and attachments.
pub const MAX_PDF_BYTES: usize = 64 << 20;

/// Why a PDF has no Markdown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum PdfError {
    #[error("is damaged: its pages cannot be found")]
    Invalid,
    #[error("is truncated; if it exceeds --max-body, raise that limit")]
    Truncated,
    #[error("is encrypted; archive it with --warc to open it in a viewer")]
    Encrypted,
    #[error("has no extractable text; if it is scanned, archive it with --warc and run OCR on it")]
    NoText,
    #[error("is too large: its decompressed streams may exceed {} MiB, or it has too many objects or fonts", MAX_PDF_BYTES >> 20)]
    TooLarge,
    #[error("cannot be converted by this build; enable the `pdf` feature of the mannerly crate")]
    Unsupported,
}

/// The limit that extraction from a page exceeded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum ExtractionLimitError {
    #[error("its elements are nested over {MAX_DEPTH} deep")]
    Depth,
    #[error("it has over {MAX_NODES} DOM nodes")]
    Nodes,
    #[error("the result would be over {} MiB", MAX_OUTPUT_BYTES >> 20)]
    Output,
    #[error("it took over {MAX_SECONDS} s")]
    Time,
}

/// The value of one `--extract` field.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum FieldValue {
    /// The first match, if there is one.
    First(Option<String>),
    /// Every match, in document order.
    All(Vec<String>),
}

/// The metadata that a page declares.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub description: Option<String>,
    pub language: Option<String>,
    /// Several names are joined with commas.
    pub author: Option<String>,
    /// In ISO 8601: an instant in UTC, a time without an offset, or a date.
    pub published_at: Option<String>,
    /// In the format of `published_at`.
    pub modified_at: Option<String>,
    /// Keyed by property name without `og:`. The first value of a repeated property is kept.
    pub open_graph: BTreeMap<String, String>,
    /// Each script that holds valid JSON.
    pub json_ld: Vec<serde_json::Value>,
}

/// The settings that decide what is kept of a response. A 304 can confirm stored content only if its options cover the
/// current ones.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContentOptions {
    /// One bit for each boolean setting.
    flags: u8,
    /// A hash of the `--extract` fields.
    #[serde(rename = "fields", skip_serializing_if = "is_default")]
    pub(crate) fields_hash: Option<u64>,
    /// A hash of `--content-selector` and `--exclude-selector`.
    #[serde(rename = "selectors", skip_serializing_if = "is_default")]
    pub(crate) selectors_hash: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) purpose: Option<Use>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) render: RenderMode,
}

impl ContentOptions {
    pub(crate) const MARKDOWN_BIT: u8 = 2;

    pub(crate) fn set_flag(&mut self, bit_index: u8, is_enabled: bool) {
        self.flags |= u8::from(is_enabled) << bit_index;
    }

    pub(crate) fn has_flag(&self, bit_index: u8) -> bool {
        self.flags & (1 << bit_index) != 0
    }

    /// Adds one list of selectors to `selectors_hash`.
    pub(crate) fn add_selectors_hash(&mut self, hash: Option<u64>) {
        self.selectors_hash = self.selectors_hash.into_iter().chain(hash).reduce(u64::wrapping_add);
    }

    /// Whether content that was kept under these options has everything that `required` asks for.
    pub fn covers(&self, required: &Self) -> bool {
        required.flags & !self.flags == 0
            && required.render <= self.render
            && (required.fields_hash.is_none() || required.fields_hash == self.fields_hash)
            && (required.flags & 1 << Self::MARKDOWN_BIT == 0 || required.selectors_hash == self.selectors_hash)
            && (required.purpose.is_none() || required.purpose == self.purpose)
    }
}

/// The optional columns of a crawl's pages list.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExtraColumns {
    pub markdown: bool,
    pub metadata: bool,
    pub fields: Vec<(String, Matches)>,
    #[serde(skip_serializing_if = "is_default")]
    pub rendered: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub screenshot: bool,
}

/// How many of a selector's matches a field takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Matches {
    First,
    All,
}

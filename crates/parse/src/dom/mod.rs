//! Extraction that needs a document tree: fields, metadata and Markdown.

pub(crate) mod builder;
mod byline;
#[cfg(feature = "markdown")]
pub(crate) mod content;
pub(crate) mod fields;
pub(crate) mod limits;
#[cfg(feature = "markdown")]
pub(crate) mod markdown;
pub(crate) mod metadata;
pub(crate) mod selector;
mod tag;
mod text;
pub(crate) mod tree;

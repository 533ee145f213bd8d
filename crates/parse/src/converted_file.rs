//! The result of converting a file that is not HTML.

use mannerly_core::PageUrl;
use mannerly_core::model::content::ExtractionError;

#[derive(Debug, Default)]
pub(crate) struct ConvertedFile {
    pub markdown: Option<String>,
    pub title: Option<String>,
    pub links: Vec<PageUrl>,
    /// Why `markdown` is missing or incomplete.
    pub error: Option<ExtractionError>,
}

impl ConvertedFile {
    pub fn from_error(error: ExtractionError) -> Self {
        Self { error: Some(error), ..Self::default() }
    }
}

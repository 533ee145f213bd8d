//! Keeps the fields of a crawl from store format 1, which has no selectors with which to extract them again.

use mannerly_core::PageUrl;
use mannerly_core::model::content::{Extract, ExtractionError};
use mannerly_core::model::record::UrlRecord;
use mannerly_parse::{ParsedPage, extract};

use super::tables::Tables;
use crate::error::{Error, Result};

/// Copies the stored fields of `record` to the extract of `page`, and marks them as stale if the page has changed.
pub(super) fn retain_fields(
    tables: &mut Tables,
    url: &PageUrl,
    record: &UrlRecord,
    page: &mut ParsedPage,
) -> Result<()> {
    if !tables.crawl.has_fields_without_selectors() {
        return Ok(());
    }
    let stored = extract::load(record, || tables.get_extract(url))?;
    if stored.fields.is_none() {
        return Ok(());
    }
    let is_stale = stored.error == Some(ExtractionError::StaleFields)
        || record.content().is_some_and(|content| content.hash != page.content.hash);
    let current = if page.content.has_extract { extract::decode(&page.encoded_extract) } else { Extract::default() };
    let error = is_stale.then_some(ExtractionError::StaleFields).or(current.error);
    page.encoded_extract =
        extract::encode(&Extract { fields: stored.fields, error, ..current }).map_err(Error::system)?;
    page.content.has_extract = true;
    Ok(())
}

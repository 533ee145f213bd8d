//! Finds the pages whose title and text equal those of an earlier page.

use mannerly_core::PageUrl;
use mannerly_core::model::record::UrlRecord;
use mannerly_store::SpillMap;

use crate::error::Result;

/// The first URL that was seen with each text hash.
#[derive(Default)]
pub(super) struct DuplicateIndex(SpillMap);

impl DuplicateIndex {
    /// Returns the earlier URL with the same text as `record`. If there is none, `url` becomes the original.
    pub fn find_or_insert_original(&mut self, url: &PageUrl, record: &UrlRecord) -> Result<Option<PageUrl>> {
        let Some(hash) = record.current_content().and_then(|content| content.text_hash) else { return Ok(None) };
        let key = format!("{hash:x}");
        let original = self.0.get(&key)?;
        if original.is_none() {
            self.0.put(key, url.as_str().to_owned())?;
        }
        Ok(original.as_deref().map(PageUrl::from_normalised))
    }
}

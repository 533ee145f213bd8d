//! Completes a run's settings with those that its stored crawl remembers.

use mannerly_core::settings::Settings;
use mannerly_store::{StoreError, StoreReader};

use crate::error::{Error, Result};
use crate::store_location::StoreLocation;

/// Returns `None` if `settings` names no store, or the crawl does not exist yet.
pub(super) fn open_stored_crawl(settings: &Settings) -> Result<Option<Box<dyn StoreReader>>> {
    match StoreLocation::from_settings(settings).map(|location| location.open_reader()).transpose() {
        Err(Error::Store(StoreError::NotFound(_) | StoreError::NoSuchCrawl { .. })) => Ok(None),
        result => result,
    }
}

/// Applies the remembered settings that `settings` omits, and returns their names.
pub(super) fn restore_settings(settings: &mut Settings, store: &mut dyn StoreReader) -> Result<Vec<&'static str>> {
    let crawl = store.get_crawl_state()?;
    let names = settings.restore_remembered(&crawl).map_err(Error::Setting)?;
    mannerly_parse::validate_settings(settings).map_err(|error| {
        Error::Setting(format!("{error} (the stored crawl remembers these settings: {})", names.join(", ")))
    })?;
    if settings.lacks_selectors(&crawl) {
        let field_names: Vec<_> = crawl.columns.fields.iter().map(|(name, _)| name.as_str()).collect();
        tracing::warn!(
            "the selectors of the stored fields ({}) are unknown, so their values are kept but not updated; \
             give --extract once more, or --no-extract to drop them",
            field_names.join(", ")
        );
    }
    Ok(names)
}

//! Validation of the settings that only the parser can interpret.

use mannerly_core::settings::{Field, Settings, SettingsError};
use toml::de::DeTable;

use crate::dom::fields::CompiledField;
use crate::dom::selector::Selector;

/// A content setting that the parser cannot apply.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ValidationError {
    #[error(
        "field {field_name:?}: {selector:?} is not a CSS selector; \
         write one such as \".price\", or \"img.main@src\" for an attribute"
    )]
    InvalidSelector { field_name: String, selector: String },
    #[error("two fields are named {0:?}; rename one, or join their selectors with a comma")]
    DuplicateFieldName(String),
    #[error("this build cannot convert to Markdown; enable the `markdown` feature of the mannerly crate")]
    MarkdownUnavailable,
    #[error("--wait-for {0:?} is not a CSS selector; write one such as \"main article\"")]
    InvalidWaitSelector(String),
    #[error("{flag}: {selector:?} is not a CSS selector; write one such as \"article\" or \".sidebar\"")]
    InvalidContentSelector { flag: &'static str, selector: String },
}

/// Checks that selectors compile, that field names are unique ignoring case, and that `markdown` is available if set.
pub fn validate_settings(settings: &Settings) -> Result<(), ValidationError> {
    let mut field_names = foldhash::HashSet::default();
    for field in &settings.extract {
        validate_selector(field)?;
        if !field_names.insert(field.name.to_lowercase()) {
            return Err(ValidationError::DuplicateFieldName(field.name.clone()));
        }
    }
    let wait_for = settings.render.wait_for.as_ref();
    if let Some(selector) = wait_for.filter(|selector| Selector::parse(selector).is_none()) {
        return Err(ValidationError::InvalidWaitSelector(selector.clone()));
    }
    let content = &settings.content;
    for (flag, selectors) in
        [("--content-selector", &content.content_selector), ("--exclude-selector", &content.exclude_selector)]
    {
        if let Some(selector) = selectors.iter().find(|selector| Selector::parse(selector).is_none()) {
            return Err(ValidationError::InvalidContentSelector { flag, selector: selector.clone() });
        }
    }
    if settings.content.markdown && cfg!(not(feature = "markdown")) {
        return Err(ValidationError::MarkdownUnavailable);
    }
    Ok(())
}

/// Checks the selectors of `settings`, which were parsed from `toml_bytes`, and reports the line of an invalid one.
pub fn validate_file_selectors(settings: &Settings, toml_bytes: &[u8]) -> Result<(), SettingsError> {
    settings.extract.iter().try_for_each(|field| {
        validate_selector(field).map_err(|error| SettingsError {
            line: find_field_line(toml_bytes, field).unwrap_or(1),
            message: error.to_string(),
        })
    })
}

fn validate_selector(field: &Field) -> Result<(), ValidationError> {
    CompiledField::compile(field).map(drop).ok_or_else(|| ValidationError::InvalidSelector {
        field_name: field.name.clone(),
        selector: field.selector.clone(),
    })
}

/// The 1-based line of the key of `field` in the `extract` table.
fn find_field_line(toml_bytes: &[u8], field: &Field) -> Option<usize> {
    let text = encoding_rs::UTF_8.decode(toml_bytes).0;
    let (document, definition) = (DeTable::parse(&text).ok()?, field.to_string());
    let (field_key, _) = definition.split_once('=')?;
    let mut keys = document.get_ref().get("extract")?.get_ref().as_table()?.keys();
    let key_offset = keys.find(|key| key.get_ref().trim() == field_key)?.span().start;
    Some(text.get(..key_offset)?.matches('\n').count() + 1)
}

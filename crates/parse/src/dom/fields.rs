//! Extracts the fields that `--extract` defines.

use std::collections::BTreeMap;

use mannerly_core::model::content::{FieldValue, Matches};
use mannerly_core::settings::Field;

use super::limits::{Limits, Result};
use super::selector::Selector;
use super::text::{collapse_whitespace, get_text_content};
use super::tree::{Node, Tree};
use crate::html::base_url::ReferenceResolver;

/// Attributes whose values are resolved to absolute URLs.
const URL_ATTRIBUTES: [&str; 6] = ["href", "src", "action", "poster", "cite", "data-src"];

/// A field with its CSS selector compiled.
pub(crate) struct CompiledField {
    field: Field,
    selector: Selector,
}

impl CompiledField {
    /// Returns `None` if the selector of `field` is invalid.
    pub fn compile(field: &Field) -> Option<Self> {
        Some(Self { selector: Selector::parse(&field.selector)?, field: field.clone() })
    }
}

pub(crate) fn extract_fields(
    tree: &Tree,
    limits: &Limits,
    resolver: &ReferenceResolver,
    fields: &[CompiledField],
) -> Result<BTreeMap<String, FieldValue>> {
    let (mut values, mut output_bytes) = (BTreeMap::new(), 0);
    for CompiledField { field, selector } in fields {
        let mut matched_values = Vec::new();
        for element in selector.select(tree, limits) {
            if let Some(value) = get_field_value(resolver, element?, field) {
                output_bytes += value.len();
                limits.check(output_bytes)?;
                matched_values.push(value);
                if field.matches == Matches::First {
                    break;
                }
            }
        }
        let value = match field.matches {
            Matches::First => FieldValue::First(matched_values.pop()),
            Matches::All => FieldValue::All(matched_values),
        };
        values.insert(field.name.clone(), value);
    }
    Ok(values)
}

fn get_field_value(resolver: &ReferenceResolver, element: Node, field: &Field) -> Option<String> {
    let Some(name) = &field.attribute else { return Some(collapse_whitespace(&get_text_content(element))) };
    let value = element.get_attribute(&name.to_ascii_lowercase())?.trim();
    let is_url = !value.is_empty() && URL_ATTRIBUTES.iter().any(|known| name.eq_ignore_ascii_case(known));
    Some(is_url.then(|| resolver.resolve(value)).flatten().map_or_else(|| value.to_owned(), String::from))
}

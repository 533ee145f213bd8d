//! Extracts a page's description, language, author, dates, Open Graph properties and JSON-LD.

use mannerly_core::model::content::Metadata;
use serde_json::Value;

use super::byline::add_byline;
use super::limits::{Limits, Result};
use super::text::{collapse_whitespace, get_text_content};
use super::tree::{Node, Tree};

/// JSON parsers limit nesting, and an exported row adds a few more levels.
const MAX_JSON_DEPTH: usize = 64;

pub(crate) fn extract_metadata(tree: &Tree, limits: &Limits) -> Result<Metadata> {
    let mut metadata = Metadata::default();
    for element in tree.elements() {
        limits.check(0)?;
        match element.name() {
            "html" => {
                metadata.language =
                    get_non_empty_attribute(element, "lang").or_else(|| get_non_empty_attribute(element, "xml:lang"))
            }
            "meta" => handle_meta(element, &mut metadata),
            "script" if attribute_equals(element, "type", "application/ld+json") => {
                let json = serde_json::from_str(&get_text_content(element)).ok();
                metadata.json_ld.extend(json.filter(|json| get_json_depth(json) <= MAX_JSON_DEPTH));
            }
            _ => {}
        }
    }
    add_byline(tree, limits, &mut metadata)?;
    Ok(metadata)
}

fn handle_meta(meta: Node, metadata: &mut Metadata) {
    let Some(content) = get_non_empty_attribute(meta, "content") else { return };
    if attribute_equals(meta, "name", "description") {
        metadata.description.get_or_insert_with(|| content.clone());
    } else if attribute_equals(meta, "http-equiv", "content-language") {
        metadata.language.get_or_insert_with(|| content.clone());
    }
    // Open Graph specifies `property`, but many pages use `name`.
    let key = get_non_empty_attribute(meta, "property")
        .or_else(|| get_non_empty_attribute(meta, "name"))
        .unwrap_or_default()
        .to_ascii_lowercase();
    if let Some(property) = key.strip_prefix("og:") {
        metadata.open_graph.entry(property.to_owned()).or_insert(content);
    }
}

fn get_non_empty_attribute(element: Node, name: &str) -> Option<String> {
    element.get_attribute(name).map(collapse_whitespace).filter(|value| !value.is_empty())
}

fn attribute_equals(element: Node, name: &str, expected: &str) -> bool {
    let value = element.get_attribute(name).and_then(|value| value.split(';').next());
    value.is_some_and(|value| value.trim().eq_ignore_ascii_case(expected))
}

fn get_json_depth(json: &Value) -> usize {
    let child_depth = match json {
        Value::Array(items) => items.iter().map(get_json_depth).max(),
        Value::Object(members) => members.values().map(get_json_depth).max(),
        _ => None,
    };
    1 + child_depth.unwrap_or(0)
}

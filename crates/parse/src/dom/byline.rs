//! Finds the author and the dates that a page declares.
//!
//! The sources, in order of precedence, are JSON-LD, `<meta>`, and microdata or microformats.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::fmt::{rfc2822, strtime};
use mannerly_core::model::content::Metadata;
use serde_json::Value;

use super::limits::{Limits, Result};
use super::tag::NodeTag;
use super::text::{collapse_whitespace, get_text_content};
use super::tree::{Node, Tree};

/// A longer value is a biography or a whole byline, not a name.
const MAX_NAME_BYTES: usize = 200;
/// Bounds the searches for `@id` references.
const MAX_AUTHORS: usize = 50;
/// Earlier dates are the zero values of programming languages, such as `0001-01-01`.
const MIN_YEAR: i16 = 1000;

#[derive(Clone, Copy)]
enum Property {
    Author,
    Published,
    Modified,
}

/// Sets `author`, `published_at` and `modified_at`. `metadata.json_ld` must be filled already.
pub(super) fn add_byline(tree: &Tree, limits: &Limits, metadata: &mut Metadata) -> Result<()> {
    let mut entities = Vec::new();
    metadata.json_ld.iter().for_each(|json| collect_entities(json, &mut entities));
    // A `WebPage` often repeats its article's properties less precisely.
    entities.sort_by_key(|entity| entity.get("headline").is_none());
    let works = || {
        entities.iter().filter(|entity| !matches!(entity["@type"].as_str(), Some("Review" | "Comment" | "ImageObject")))
    };
    let find_date = |key| works().find_map(|entity| normalise_date(entity.get(key)?.as_str()?));
    let author = works().find_map(|entity| entity.get("author")).and_then(|author| format_authors(author, &entities));
    let mut values = [author, find_date("datePublished"), find_date("dateModified")];

    let meta_elements = tree.elements().filter(|element| element.tag() == NodeTag::Meta);
    for element in meta_elements.chain(tree.elements().filter(|element| element.tag() != NodeTag::Meta)) {
        limits.check(0)?;
        if let Some(property) = find_property(element).filter(|property| values[*property as usize].is_none()) {
            values[property as usize] = read_property(element, property);
        }
    }
    [metadata.author, metadata.published_at, metadata.modified_at] = values;
    Ok(())
}

/// Collects the entities that describe the page itself, as opposed to its comments or the items that it lists.
fn collect_entities<'a>(json: &'a Value, entities: &mut Vec<&'a Value>) {
    match json {
        Value::Array(items) => items.iter().for_each(|item| collect_entities(item, entities)),
        Value::Object(members) => {
            entities.push(json);
            let nested = [members.get("@graph"), members.get("mainEntity").filter(|entity| entity.is_object())];
            nested.into_iter().flatten().for_each(|inner| collect_entities(inner, entities));
        }
        _ => {}
    }
}

fn format_authors(authors: &Value, entities: &[&Value]) -> Option<String> {
    let find_name = |author: &Value| {
        let find_referenced_name = || {
            let id = author.get("@id")?;
            entities.iter().filter(|entity| entity.get("@id") == Some(id)).find_map(|entity| entity["name"].as_str())
        };
        normalise_name(author.as_str().or(author["name"].as_str()).or_else(find_referenced_name)?)
    };
    let authors = authors.as_array().map_or(std::slice::from_ref(authors), Vec::as_slice);
    let names: Vec<_> = authors.iter().take(MAX_AUTHORS).filter_map(find_name).collect();
    (!names.is_empty()).then(|| names.join(", "))
}

fn find_property(element: Node) -> Option<Property> {
    let attribute_names: &[&str] = match element.tag() {
        NodeTag::Meta => &["name", "property", "itemprop"],
        NodeTag::A => &["itemprop", "rel"],
        NodeTag::Time => &["itemprop", "class"],
        _ => &["itemprop"],
    };
    let keys =
        attribute_names.iter().filter_map(|name| element.get_attribute(name)).flat_map(str::split_ascii_whitespace);
    keys.map(str::to_ascii_lowercase).find_map(|key| match key.as_str() {
        "author" | "article:author" | "dc.creator" | "dcterms.creator" | "citation_author" | "parsely-author" => {
            Some(Property::Author)
        }
        "article:published_time"
        | "datepublished"
        | "date"
        | "pubdate"
        | "dc.date"
        | "dc.date.issued"
        | "dcterms.issued"
        | "dcterms.created"
        | "citation_publication_date"
        | "citation_date"
        | "parsely-pub-date"
        | "published"
        | "dt-published" => Some(Property::Published),
        "article:modified_time"
        | "og:updated_time"
        | "datemodified"
        | "dcterms.modified"
        | "last-modified"
        | "updated"
        | "dt-updated" => Some(Property::Modified),
        _ => None,
    })
}

fn read_property(element: Node, property: Property) -> Option<String> {
    let name_element = element.descendants().find(|inner| inner.get_attribute("itemprop") == Some("name"));
    let element = name_element.unwrap_or(element);
    let attribute = element.get_attribute("content").or(element.get_attribute("datetime"));
    let value = attribute.map_or_else(|| get_text_content(element), str::to_owned);
    match property {
        Property::Author => normalise_name(&value),
        Property::Published | Property::Modified => normalise_date(&value),
    }
}

fn normalise_name(text: &str) -> Option<String> {
    let name = collapse_whitespace(text);
    let name = name.strip_prefix("By ").or(name.strip_prefix("by ")).unwrap_or(&name);
    (!name.is_empty() && name.len() <= MAX_NAME_BYTES && !name.contains("://")).then(|| name.to_owned())
}

/// Formats `text` in ISO 8601: an instant in UTC, a time without an offset, or a date, whichever `text` gives.
fn normalise_date(text: &str) -> Option<String> {
    let text = text.trim();
    let timestamp = text.parse::<Timestamp>().ok().or_else(|| Some(rfc2822::parse(text).ok()?.timestamp()));
    let parse_format = |format| strtime::parse(format, text).ok()?.to_date().ok();
    let (year, formatted) = if let Some(timestamp) = timestamp {
        (jiff::tz::Offset::UTC.to_datetime(timestamp).year(), format!("{timestamp:.0}"))
    } else if let Some(time) = text.parse::<DateTime>().ok().filter(|_| text.contains(':')) {
        (time.year(), format!("{time:.0}"))
    } else {
        let formats = ["%Y/%m/%d", "%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y"];
        let date = text.parse::<Date>().ok().or_else(|| formats.into_iter().find_map(parse_format))?;
        (date.year(), date.to_string())
    };
    (year >= MIN_YEAR).then_some(formatted)
}

#[cfg(test)]
mod tests {
    use crate::dom::builder::tests::build_tree;
    use crate::dom::metadata::extract_metadata;

    #[track_caller]
    fn assert_byline(html: &str, expected: [&str; 3]) {
        let (tree, limits) = build_tree(html).unwrap();
        let metadata = extract_metadata(&tree, &limits).unwrap();
        let actual = [metadata.author, metadata.published_at, metadata.modified_at];
        assert_eq!(actual.map(Option::unwrap_or_default), expected, "{html}");
    }

    #[test]
    fn json_ld_takes_precedence_and_resolves_references() {
        let html = r##"<meta name=author content=Site><meta property=article:modified_time content=2024-03-02>
            <script type=application/ld+json>{"@graph": [{"@type": "Review", "author": "No"}, {"@id": "#a", "name": "A"},
            {"author": [{"@id": "#a"}, {"name": "B"}], "datePublished": "2024-03-01T10:00:00.5+02:00"}]}</script>"##;
        assert_byline(html, ["A, B", "2024-03-01T08:00:00Z", "2024-03-02"]);
    }

    #[test]
    fn markup_is_the_fallback() {
        assert_byline(
            "<p itemprop=author>Editor <b itemprop=name>A</b><time class=published>March 1, 2024</time>\
             <time itemprop=dateModified datetime='2024-03-02 10:30'>",
            ["A", "2024-03-01", "2024-03-02T10:30:00"],
        );
        assert_byline(
            "<a rel=author>By A</a><meta name=DC.Date content='Fri, 01 Mar 2024 10:00:00 GMT'>",
            ["A", "2024-03-01T10:00:00Z", ""],
        );
    }

    #[test]
    fn invalid_values_are_omitted() {
        let html = "<meta property=article:author content=https://a.example/><meta name=date content=2024-02-30>\
            <meta name=last-modified content=0001-01-01T00:00:00Z><time datetime=2024-01-01>";
        assert_byline(html, ["", "", ""]);
    }
}

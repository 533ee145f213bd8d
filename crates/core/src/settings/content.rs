//! What to keep of the pages.

use std::fmt;
use std::str::FromStr;

use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::content::Matches;
use crate::model::usage::Use;

/// What to keep of the pages.
#[derive(Debug, Clone, Default, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ContentSettings {
    /// Archive every request and response in DIR/warc, with a CDXJ index
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Set, num_args = 0, default_missing_value = "true"))]
    pub warc: bool,
    /// Keep each page's main content as Markdown
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Set, num_args = 0, default_missing_value = "true"))]
    pub markdown: bool,
    /// Convert the elements that match this CSS selector, instead of detecting the main content
    #[cfg_attr(feature = "clap", arg(long, value_name = "CSS"))]
    pub content_selector: Vec<String>,
    /// Omit the elements that match this CSS selector from the Markdown
    #[cfg_attr(feature = "clap", arg(long, value_name = "CSS"))]
    pub exclude_selector: Vec<String>,
    /// Keep each page's description, language, author, dates, Open Graph and JSON-LD
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Set, num_args = 0, default_missing_value = "true"))]
    pub metadata: bool,
    /// The purpose of the crawl. Pages whose owners reserve them against it are not kept
    #[cfg_attr(feature = "clap", arg(long, value_name = "USE", ignore_case = true))]
    pub purpose: Option<Use>,
}

/// A value to extract from each page: `name=selector`, `name=selector@attribute`, or `name[]=…` for every match.
#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    #[doc(hidden)]
    pub matches: Matches,
    #[doc(hidden)]
    pub selector: String,
    /// If `None`, the element's text is extracted.
    pub attribute: Option<String>,
    source_text: String,
}

impl Field {
    fn new(key: &str, definition: &str) -> Result<Self, String> {
        let (key, definition) = (key.trim(), definition.trim());
        let (name, matches) = key.strip_suffix("[]").map_or((key, Matches::First), |name| (name, Matches::All));
        if !name.starts_with(char::is_alphabetic) || !name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
            return Err(format!("{key:?} cannot name a field; begin with a letter, and use letters, digits, _ and -"));
        }
        // An @ may also be part of a selector, as in a[href*="@"].
        let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-:.".contains(c));
        let (css, attribute) = match definition.rsplit_once('@') {
            Some((css, attribute)) if is_name(attribute) && !css.ends_with('\\') => (css, Some(attribute.to_owned())),
            _ => (definition, None),
        };
        let selector = css.to_owned();
        Ok(Self { name: name.to_owned(), matches, selector, attribute, source_text: format!("{key}={definition}") })
    }
}

impl FromStr for Field {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, definition) = text
            .split_once('=')
            .ok_or_else(|| format!("{text:?} has no name; write name=selector, such as 'price=.price'"))?;
        Self::new(key, definition)
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source_text)
    }
}

/// Deserializes the `[extract]` table. Each value is validated as it is read, so that an error has its line.
pub(super) fn deserialize_fields<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Field>, D::Error> {
    input.deserialize_map(FieldsVisitor)
}

struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Vec<Field>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a section [extract] with lines such as price = \".price\"")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::new();
        while let Some(key) = table.next_key()? {
            fields.push(table.next_value_seed(FieldSeed(key))?);
        }
        Ok(fields)
    }
}

struct FieldSeed(String);

impl<'de> DeserializeSeed<'de> for FieldSeed {
    type Value = Field;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Field, D::Error> {
        let advice = |_| D::Error::custom("give one selector in quotes; for every match, name the field \"name[]\"");
        Field::new(&self.0, &String::deserialize(input).map_err(advice)?).map_err(D::Error::custom)
    }
}

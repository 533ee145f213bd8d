//! Settings from TOML, with errors that say what to write instead.

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::effects::list_remembered_settings;
use super::sections::Settings;
use super::variables::{ParseWithVariables, VariableLookup};

/// The characters that web pages and word processors substitute for spaces and quotes.
const TYPOGRAPHIC_CHARACTERS: [char; 5] = ['\u{a0}', '‘', '’', '“', '”'];

/// An error in a settings file. It never quotes the line, which may contain a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct SettingsError {
    pub line: usize,
    pub message: String,
}

/// An error at a byte offset of the file.
struct TomlError {
    offset: usize,
    message: String,
}

impl From<toml::de::Error> for TomlError {
    fn from(error: toml::de::Error) -> Self {
        Self { offset: error.span().map_or(0, |span| span.start), message: error.message().to_owned() }
    }
}

pub(super) fn parse_settings(bytes: &[u8], lookup: VariableLookup<'_>) -> Result<Settings, SettingsError> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    deserialize_settings(&text, lookup).map_err(|TomlError { offset, message }| {
        let line = text.get(..offset).unwrap_or_default().matches('\n').count() + 1;
        let source = text.lines().nth(line - 1).unwrap_or_default();
        if let Some(character) =
            source.chars().find(|c| TYPOGRAPHIC_CHARACTERS.contains(c)).filter(|_| DeTable::parse(&text).is_err())
        {
            let message = format!("{message}; type a plain space or quote instead of U+{:04X}", u32::from(character));
            return SettingsError { line, message };
        }
        let key = source.split_once('=').map(|(key, _)| key.trim());
        let key = key.filter(|key| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte)));
        SettingsError { line, message: rewrite_message(&message, key) }
    })
}

/// A derived `Deserialize` cannot take `lookup`, so the values that may contain variables are parsed first.
fn deserialize_settings(text: &str, lookup: VariableLookup<'_>) -> Result<Settings, TomlError> {
    let mut document = DeTable::parse(text)?;
    let root = document.get_mut();
    let (seeds, store) = (take_list(root, "seeds", lookup)?, take_value(root, "store", lookup)?);
    let (headers, proxy) = match root.get_mut("http").map(Spanned::get_mut) {
        Some(DeValue::Table(http)) => (take_list(http, "headers", lookup)?, take_value(http, "proxy", lookup)?),
        _ => (Vec::new(), None),
    };
    let disabled_settings = list_remembered_settings().filter(|setting| take_false(root, setting.toml_key));
    let disabled_flags = disabled_settings.map(|setting| setting.flag).collect();
    let mut settings = Settings::deserialize(toml::Deserializer::from(document))?;
    settings.disabled.flags = disabled_flags;
    settings.seeds.extend(seeds);
    settings.store = store.or(settings.store);
    settings.http.headers.extend(headers);
    settings.http.proxy = proxy.or(settings.http.proxy);
    Ok(settings)
}

/// Removes the value at `dotted_key` if it is `false`, and returns whether it was.
fn take_false(table: &mut DeTable<'_>, dotted_key: &str) -> bool {
    let Some((section, key)) = dotted_key.split_once('.') else {
        let is_false = table.get(dotted_key).is_some_and(|value| value.get_ref().as_bool() == Some(false));
        return is_false && table.remove(dotted_key).is_some();
    };
    match table.get_mut(section).map(Spanned::get_mut) {
        Some(DeValue::Table(section)) => take_false(section, key),
        _ => false,
    }
}

/// Removes and parses the string at `key`. A value of another type stays in `table`, for `Deserialize` to report.
fn take_value<T: ParseWithVariables>(
    table: &mut DeTable<'_>,
    key: &str,
    lookup: VariableLookup<'_>,
) -> Result<Option<T>, TomlError> {
    let value = table.get(key).and_then(|value| parse_string(value, lookup)).transpose()?;
    Ok(value.inspect(|_| drop(table.remove(key))))
}

/// Removes and parses the strings of the array at `key`. Values of other types stay, as in [`take_value`].
fn take_list<T: ParseWithVariables>(
    table: &mut DeTable<'_>,
    key: &str,
    lookup: VariableLookup<'_>,
) -> Result<Vec<T>, TomlError> {
    let Some(DeValue::Array(items)) = table.get_mut(key).map(Spanned::get_mut) else { return Ok(Vec::new()) };
    let values = items.iter().filter_map(|item| parse_string(item, lookup)).collect();
    *items = items.iter().filter(|item| !item.get_ref().is_str()).cloned().collect();
    values
}

/// Returns `None` if `value` is not a string.
fn parse_string<T: ParseWithVariables>(
    value: &Spanned<DeValue<'_>>,
    lookup: VariableLookup<'_>,
) -> Option<Result<T, TomlError>> {
    let parsed = T::parse_with_variables(value.get_ref().as_str()?, lookup);
    Some(parsed.map_err(|message| TomlError { offset: value.span().start, message }))
}

fn rewrite_message(message: &str, key: Option<&str>) -> String {
    if let Some(unknown) = message.strip_prefix("unknown field ").and_then(|rest| find_quoted_words(rest).next()) {
        return format!("unknown key `{unknown}`; {}", suggest_key(unknown, find_quoted_words(message).skip(1)));
    }
    let message = if message.contains("expected a nonzero") {
        "give a whole number, at least 1"
    } else if message.ends_with("expected u32") {
        "give a whole number, without quotes"
    } else if message.ends_with("expected a sequence") {
        "give a list in brackets, such as [\"one\", \"two\"]"
    } else if message.starts_with("invalid type: string") && message.contains("expected struct") {
        "this is a section: write its name in brackets, with its keys on the lines below"
    } else {
        message
    };
    key.map_or_else(|| message.to_owned(), |key| format!("{key}: {message}"))
}

fn suggest_key<'a>(unknown: &str, expected_keys: impl Iterator<Item = &'a str>) -> String {
    let unknown = unknown.to_lowercase().replace('-', "_");
    let similarity = |key: &str| strsim::jaro_winkler(&unknown, key);
    let expected_keys: Vec<_> = expected_keys.collect();
    let mut choices: Vec<_> = list_keys()
        .into_iter()
        .map(|(section, key)| (similarity(&key), format!("`{key}` {section}")))
        .chain(expected_keys.iter().map(|key| (similarity(key), format!("`{key}`"))))
        .collect();
    choices.sort_by(|a, b| a.0.total_cmp(&b.0));
    match choices.pop() {
        Some((similarity, choice)) if similarity > 0.75 => format!("did you mean {choice}?"),
        _ => format!("the keys here are {}", expected_keys.join(", ")),
    }
}

/// Returns each key with its section. They are derived from the deserializer's errors, so no second list is needed.
fn list_keys() -> Vec<(String, String)> {
    let list_section_keys = |header: &str| -> Vec<String> {
        let error = toml::from_str::<Settings>(&format!("{header}\n_ = 0")).err();
        let message = error.as_ref().map(|error| error.message()).filter(|text| text.starts_with("unknown field"));
        find_quoted_words(message.unwrap_or_default()).skip(1).map(str::to_owned).collect()
    };
    let mut keys = Vec::new();
    for top in list_section_keys("") {
        keys.extend(list_section_keys(&format!("[{top}]")).into_iter().map(|key| (format!("under [{top}]"), key)));
        keys.push(("at the top, above every [section]".to_owned(), top));
    }
    keys
}

fn find_quoted_words(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_error_contains(toml: &str, expected: &str) {
        let message = parse_settings(toml.as_bytes(), &|_| None).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }

    #[test]
    fn errors_include_the_line_and_a_correction() {
        assert_error_contains("\n[politeness]\ndealy = '1s'", "line 3: unknown key `dealy`; did you mean `delay`?");
        assert_error_contains("delay = '1s'", "did you mean `delay` under [politeness]?");
        assert_error_contains("[limits]\nseeds = []", "did you mean `seeds` at the top");
        assert_error_contains("[Limits]", "did you mean `limits`?");
        assert_error_contains("[limits]\nMAX-PAGES = 5", "did you mean `max_pages`?");
        assert_error_contains("[politeness]\ndelay = 'fast'", "line 2: delay: \"fast\" is not a duration");
        assert_error_contains("[politeness]\ndelay = 2", "give a number and a unit");
        assert_error_contains("[politeness]\nper_host = 0", "per_host: give a whole number, at least 1");
        assert_error_contains("[limits]\ntimeout = '0s'", "must be greater than 0");
        assert_error_contains("[scope]\nexclude = ['*.pdf']", "not a regular expression");
        assert_error_contains("[limits]\nmax_depth = '3'", "max_depth: give a whole number, without quotes");
        assert_error_contains("[politeness]\ndelay =\u{a0}'1s'", "plain space or quote instead of U+00A0");
        assert_error_contains("[politeness]\ndelay = “1s”", "U+201C");
        assert_error_contains("seeds = 'shop.example'", "give a list in brackets");
    }

    #[test]
    fn errors_never_contain_passwords() {
        for toml in ["seeds = 'http://ann:sesame@a.example'", "[http]\nheaders = ['sesame']", "http = 'sesame'"] {
            assert!(!parse_settings(toml.as_bytes(), &|_| None).unwrap_err().to_string().contains("sesame"), "{toml}");
        }
    }

    #[test]
    fn utf16_with_crlf_is_parsed() {
        let text = "\u{feff}[limits]\r\nmax_depth = 3\r\n";
        let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(parse_settings(&bytes, &|_| None).unwrap().limits.max_depth, Some(3));
    }
}

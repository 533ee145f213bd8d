//! Expansion of `${NAME}` in the settings that may hold a secret.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// Returns the value of the named variable, or `None` if it is not set. The command reads the environment.
pub type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A setting in whose text `${NAME}` is expanded. `FromStr` and `Deserialize` have no variables, and reject one.
pub trait ParseWithVariables: Sized {
    /// Parses `text`, replacing each `${NAME}` with `lookup(NAME)`. The error never contains a variable's value.
    fn parse_with_variables(text: &str, lookup: VariableLookup<'_>) -> Result<Self, String>;
}

/// Parses `text`, which must not refer to a variable.
pub(super) fn parse_literal<T: ParseWithVariables>(text: &str) -> Result<T, String> {
    match split_at_variable(text) {
        Some((_, name, _)) => Err(format!("${{{name}}} is not expanded here; parse it with `parse_with_variables`")),
        None => T::parse_with_variables(text, &|_| None),
    }
}

/// Replaces each `${NAME}` in `text`. The values are not searched for further variables.
pub(super) fn expand_variables(mut text: &str, lookup: VariableLookup<'_>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, name, after)) = split_at_variable(text) {
        expanded += before;
        expanded += &lookup(name).ok_or_else(|| format!("the environment variable {name} is not set; export it"))?;
        text = after;
    }
    Ok(expanded + text)
}

/// Expands a URL. Values in its userinfo are percent-encoded, since a password may contain a URL delimiter.
pub(super) fn expand_url_variables(text: &str, lookup: VariableLookup<'_>) -> Result<String, String> {
    let (userinfo, rest) = text.split_at(text.rfind('@').unwrap_or(0));
    let lookup_encoded = |name: &str| Some(utf8_percent_encode(&lookup(name)?, NON_ALPHANUMERIC).to_string());
    Ok(expand_variables(userinfo, &lookup_encoded)? + &expand_variables(rest, lookup)?)
}

/// Returns the text before the first `${NAME}`, the name, and the text after it.
fn split_at_variable(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let (name, after) = rest.split_once('}')?;
    Some((before, name, after))
}

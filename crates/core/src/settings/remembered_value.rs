//! The values of the settings that a crawl remembers, and the record of which ones a run turns off.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::str::FromStr;

/// A setting's field, which can be restored from the canonical text of its values.
pub(super) trait RememberedValue {
    /// Replaces the value. An empty `values` turns the setting off.
    fn set_values(&mut self, values: &[String]) -> Result<(), String>;
}

impl RememberedValue for bool {
    fn set_values(&mut self, values: &[String]) -> Result<(), String> {
        *self = !values.is_empty();
        Ok(())
    }
}

impl<T: FromStr<Err: Display>> RememberedValue for Option<T> {
    fn set_values(&mut self, values: &[String]) -> Result<(), String> {
        *self = parse_values(values)?.pop();
        Ok(())
    }
}

impl<T: FromStr<Err: Display>> RememberedValue for Vec<T> {
    fn set_values(&mut self, values: &[String]) -> Result<(), String> {
        *self = parse_values(values)?;
        Ok(())
    }
}

fn parse_values<T: FromStr<Err: Display>>(values: &[String]) -> Result<Vec<T>, String> {
    values.iter().map(|value| value.parse().map_err(|error: T::Err| error.to_string())).collect()
}

/// The remembered settings that were turned off explicitly, as opposed to omitted. Each is identified by its flag.
#[derive(Debug, Clone, Default)]
pub(super) struct DisabledSettings {
    /// Their stored values are not applied. A value that is set afterwards still applies.
    pub flags: BTreeSet<&'static str>,
    /// Given as `--no-NAME`. Their values, which may come from a settings file, have yet to be cleared.
    pub negated_flags: Vec<&'static str>,
}

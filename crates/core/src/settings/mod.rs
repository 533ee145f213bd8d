//! The settings of a crawl: their definitions, how they are parsed, and what each affects.

mod content;
mod effects;
mod file;
mod remembered;
mod remembered_value;
mod render;
#[cfg(feature = "schema")]
mod schema;
mod sections;
mod values;
mod variables;

use std::collections::BTreeMap;

pub use self::content::{ContentSettings, Field};
pub use self::file::SettingsError;
pub use self::render::RenderSettings;
pub use self::sections::{Http, Limits, LostSession, Politeness, RobotsSettings, ScopeSettings, Settings};
pub use self::values::{CrawlName, Database, Header, Pattern, Proxy, Rate, SeedSetting, Size, Span, UserAgent};
pub use self::variables::{ParseWithVariables, VariableLookup};
use crate::PageUrl;
use crate::model::content::{ContentOptions, ExtraColumns};
use crate::model::politeness::PolitenessLimits;
pub use crate::model::rendering::RenderMode;
use crate::model::settings_snapshot::SettingsSnapshot;
pub use crate::model::settings_snapshot::{Denied, Nofollow, ScopeKind};
use crate::model::state::CrawlState;
pub use crate::model::usage::Use;
pub use crate::url::ParameterName;

impl Settings {
    /// Parses the bytes of a TOML file. `lookup` gives the value of each `${NAME}` in a seed, a header, the proxy or
    /// the store.
    pub fn from_toml(bytes: &[u8], lookup: impl Fn(&str) -> Option<String>) -> Result<Self, SettingsError> {
        file::parse_settings(bytes, &lookup)
    }

    /// Describes the TOML file in JSON Schema draft 7, which TOML editors read.
    #[cfg(feature = "schema")]
    pub fn json_schema() -> serde_json::Value {
        schema::generate_schema()
    }

    /// Turns off a content setting that the stored crawl remembers. `name` is its flag without dashes, as `markdown`.
    #[doc(hidden)]
    pub fn disable(&mut self, name: &str) -> Result<(), String> {
        remembered::disable_setting(self, name)
    }

    /// Turns off the settings for which `--no-NAME` was parsed.
    #[doc(hidden)]
    pub fn apply_negated_flags(&mut self) -> Result<(), String> {
        remembered::apply_negated_flags(self)
    }

    /// Applies the settings that `crawl` remembers and that are neither set nor turned off. Returns their names.
    #[doc(hidden)]
    pub fn restore_remembered(&mut self, crawl: &CrawlState) -> Result<Vec<&'static str>, String> {
        remembered::restore_settings(self, crawl)
    }

    /// Writes the settings to remember, and their columns, to `crawl`.
    #[doc(hidden)]
    pub fn store_remembered(&self, crawl: &mut CrawlState) {
        remembered::store_settings(self, crawl);
    }

    /// Whether `crawl` has fields without selectors, which these settings neither replace nor turn off.
    #[doc(hidden)]
    pub fn lacks_selectors(&self, crawl: &CrawlState) -> bool {
        remembered::lacks_selectors(self, crawl)
    }

    /// Returns the settings that must be equal on all workers, by flag. Unset ones are omitted.
    #[doc(hidden)]
    pub fn get_shared_settings(&self, seeds: impl Iterator<Item = PageUrl>) -> BTreeMap<String, String> {
        effects::get_shared_settings(self, seeds)
    }

    /// Returns a stable hash of the settings that decide which URLs are skipped or blocked. It does not cover the
    /// seeds or the opt-out list.
    #[doc(hidden)]
    pub fn get_filter_fingerprint(&self) -> u64 {
        effects::get_filter_fingerprint(self)
    }

    #[doc(hidden)]
    pub fn get_content_options(&self) -> ContentOptions {
        effects::get_content_options(self)
    }

    #[doc(hidden)]
    pub fn get_extra_columns(&self) -> ExtraColumns {
        effects::get_extra_columns(self)
    }

    /// Returns what is stored for queries on the crawl. `limits` are the politeness limits in effect.
    #[doc(hidden)]
    pub fn get_snapshot(&self, limits: PolitenessLimits, seeds: impl Iterator<Item = PageUrl>) -> SettingsSnapshot {
        effects::get_snapshot(self, limits, seeds)
    }
}

//! The one table of what each setting affects, and the values that are derived from it.
//!
//! A new setting needs one entry in [`DEFINITIONS`]. A test checks that every flag has one.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use self::Effect::{Columns, Content, Filter, FilterBy, Remembered, Shared, Snapshot};
use super::remembered_value::RememberedValue;
use super::sections::Settings;
use super::values::Pattern;
use crate::model::content::{ContentOptions, ExtraColumns};
use crate::model::politeness::PolitenessLimits;
use crate::model::settings_snapshot::SettingsSnapshot;
use crate::{PageUrl, is_default};

struct Definition {
    flag: &'static str,
    /// Returns the canonical text of each of its values, or none if it is unset. It never returns a secret.
    get_values: fn(&Settings) -> Vec<String>,
    effects: &'static [Effect],
}

enum Effect {
    /// It must be equal on all workers, or an outcome would depend on which worker owns a host.
    Shared,
    /// It decides which URLs are skipped or blocked, so stored records are filtered again when it changes.
    Filter,
    /// The same, where only the returned part of its value matters.
    FilterBy(fn(&Settings) -> &str),
    /// It decides what is kept of a response, and so whether a 304 can confirm the stored content.
    Content(fn(&Settings, &mut ContentOptions)),
    /// The crawl stores it, and applies it when a run omits it. `--no-NAME`, or `false` at this TOML key, turns it off.
    /// The field is parsed from the text of `get_values`. Every setting with a [`Content`] effect needs this.
    Remembered(&'static str, fn(&mut Settings) -> &mut dyn RememberedValue),
    /// It adds columns to the pages list.
    Columns(fn(&Settings, &mut ExtraColumns)),
    /// Queries on a stored crawl need it.
    Snapshot(fn(&Settings, &mut SettingsSnapshot)),
}

const fn define(
    flag: &'static str,
    get_values: fn(&Settings) -> Vec<String>,
    effects: &'static [Effect],
) -> Definition {
    Definition { flag, get_values, effects }
}

/// Defines a setting that may differ between runs and between workers, and of which nothing is stored.
const fn define_local(flag: &'static str) -> Definition {
    define(flag, |_| Vec::new(), &[])
}

/// The bit indexes passed to `set_flag`, and the text that `--extract` hashes, are the store's format.
#[rustfmt::skip]
const DEFINITIONS: &[Definition] = &[
    define("--user-agent", |s| format_all([s.user_agent.as_str()]), &[Shared, FilterBy(|s| s.user_agent.token())]),
    define("--robots-denied", |s| format_choices([s.robots.denied]), &[
        Shared, Filter, Snapshot(|s, snapshot| snapshot.denied = s.robots.denied),
    ]),
    define("--scope", |s| format_choices([s.scope.kind]), &[
        Shared, Filter, Snapshot(|s, snapshot| snapshot.scope = s.scope.kind),
    ]),
    define("--include", |s| format_patterns(&s.scope.include), &[
        Shared, Filter, Snapshot(|s, snapshot| snapshot.include = format_patterns(&s.scope.include)),
    ]),
    define("--exclude", |s| format_patterns(&s.scope.exclude), &[
        Shared, Filter, Snapshot(|s, snapshot| snapshot.exclude = format_patterns(&s.scope.exclude)),
    ]),
    define("--allow-trap", |s| format_choices(&s.scope.allow_traps), &[
        Shared, Filter, Snapshot(|s, snapshot| snapshot.allow_traps = s.scope.allow_traps.clone()),
    ]),
    define("--ignore-param", |s| format_all(&s.scope.ignore_params), &[
        Shared, Filter, Snapshot(|s, snapshot| snapshot.ignore_params = s.scope.ignore_params.clone()),
    ]),
    define("--nofollow", |s| format_choices(Some(s.scope.nofollow).filter(|choice| !is_default(choice))), &[Shared, Filter]),
    define("--allow-action", |s| format_patterns(&s.http.allow_actions), &[Shared, Filter]),
    define("--sitemaps", |s| format_switch(s.scope.sitemaps), &[Shared, Filter]),
    define("--check-external", |s| format_switch(s.scope.check_external), &[Shared, Filter]),
    define("--allow-private", |s| format_switch(s.scope.allow_private), &[Shared, Filter]),
    define("--max-depth", |s| format_all(s.limits.max_depth), &[Shared, Filter]),
    define("--max-pages", |s| format_all(s.limits.max_pages), &[Shared]),
    define("--max-pages-per-host", |s| format_all(s.limits.max_pages_per_host), &[Shared]),
    define("--warc", |s| format_switch(s.content.warc), &[
        Shared, Content(|s, options| options.set_flag(0, s.content.warc)),
        Remembered("content.warc", |s| &mut s.content.warc),
    ]),
    define("--assets", |s| format_switch(s.scope.assets), &[
        Shared, Filter, Content(|s, options| options.set_flag(1, s.scope.assets)),
        Remembered("scope.assets", |s| &mut s.scope.assets),
    ]),
    define("--markdown", |s| format_switch(s.content.markdown), &[
        Shared,
        Content(|s, options| options.set_flag(ContentOptions::MARKDOWN_BIT, s.content.markdown)),
        Remembered("content.markdown", |s| &mut s.content.markdown),
        Columns(|s, columns| columns.markdown = s.content.markdown),
    ]),
    define("--content-selector", |s| format_all(&s.content.content_selector), &[
        Shared, Content(|s, options| options.add_selectors_hash(hash_selectors("content", &s.content.content_selector))),
        Remembered("content.content_selector", |s| &mut s.content.content_selector),
    ]),
    define("--exclude-selector", |s| format_all(&s.content.exclude_selector), &[
        Shared, Content(|s, options| options.add_selectors_hash(hash_selectors("exclude", &s.content.exclude_selector))),
        Remembered("content.exclude_selector", |s| &mut s.content.exclude_selector),
    ]),
    define("--metadata", |s| format_switch(s.content.metadata), &[
        Shared,
        Content(|s, options| options.set_flag(3, s.content.metadata)),
        Remembered("content.metadata", |s| &mut s.content.metadata),
        Columns(|s, columns| columns.metadata = s.content.metadata),
    ]),
    define("--purpose", |s| format_choices(s.content.purpose), &[
        Shared, Content(|s, options| options.purpose = s.content.purpose),
        Remembered("content.purpose", |s| &mut s.content.purpose),
    ]),
    define("--extract", |s| format_all(&s.extract), &[
        Shared,
        Content(|s, options| options.fields_hash = hash_unordered(s.extract.iter().map(ToString::to_string))),
        Remembered("extract", |s| &mut s.extract),
        Columns(|s, columns| columns.fields = s.extract.iter().map(|f| (f.name.clone(), f.matches)).collect()),
    ]),
    define("--render", |s| format_choices(s.render.mode.filter(|mode| !is_default(mode))), &[
        Shared,
        Content(|s, options| options.render = s.render.mode.unwrap_or_default()),
        Remembered("render.mode", |s| &mut s.render.mode),
        Columns(|s, columns| columns.rendered = s.render.is_enabled()),
    ]),
    define("--wait-for", |s| format_all(&s.render.wait_for), &[
        Shared, Remembered("render.wait_for", |s| &mut s.render.wait_for),
    ]),
    define("--screenshot", |s| format_switch(s.render.screenshot), &[
        Shared, Columns(|s, columns| columns.screenshot = s.render.screenshot),
        Remembered("render.screenshot", |s| &mut s.render.screenshot),
    ]),
    define("--delay", |s| format_all([humantime::format_duration(s.politeness.delay.0)]), &[Shared]),
    define("--per-host", |s| format_all([s.politeness.per_host]), &[Shared]),
    define("--max-rate", |s| format_all(s.politeness.max_rate.map(|rate| rate.per_second())), &[
        Snapshot(|s, snapshot| {
            let interval = s.politeness.max_rate.map(|rate| Duration::from_secs_f64(1.0 / rate.per_second()));
            snapshot.min_global_interval = interval.unwrap_or_default();
        }),
    ]),
    // The contents of these two files matter, not their paths. The caller passes or hashes the contents.
    define_local("--seeds"),
    define_local("--opt-out"),
    define_local("--dir"),
    define_local("--store"),
    define_local("--name"),
    define_local("--output"),
    define_local("--concurrency"),
    define_local("--max-time"),
    define_local("--timeout"),
    define_local("--max-body"),
    define_local("--header"),
    define_local("--cookies"),
    define_local("--lost-session"),
    define_local("--proxy"),
    define_local("--browser"),
    define_local("--render-timeout"),
    define_local("--render-concurrency"),
];

fn get_effects() -> impl Iterator<Item = (&'static Definition, &'static Effect)> {
    DEFINITIONS.iter().flat_map(|definition| definition.effects.iter().map(move |effect| (definition, effect)))
}

/// The entry of a setting with the effect [`Remembered`].
pub(super) struct RememberedSetting {
    pub flag: &'static str,
    pub toml_key: &'static str,
    pub get_values: fn(&Settings) -> Vec<String>,
    pub get_field: fn(&mut Settings) -> &mut dyn RememberedValue,
}

impl RememberedSetting {
    /// The flag without its dashes.
    pub fn name(&self) -> &'static str {
        self.flag.trim_start_matches('-')
    }
}

pub(super) fn list_remembered_settings() -> impl Iterator<Item = RememberedSetting> {
    get_effects().filter_map(|(&Definition { flag, get_values, .. }, effect)| match *effect {
        Remembered(toml_key, get_field) => Some(RememberedSetting { flag, toml_key, get_values, get_field }),
        _ => None,
    })
}

pub(super) fn get_shared_settings(
    settings: &Settings,
    seeds: impl Iterator<Item = PageUrl>,
) -> BTreeMap<String, String> {
    let mut seed_count = 0u64;
    let checksum = hash_unordered(seeds.inspect(|_| seed_count += 1)).unwrap_or_default();
    let mut shared =
        BTreeMap::from([("the seeds".into(), format!("a list of {seed_count} (checksum {checksum:016x})"))]);
    for (definition, _) in get_effects().filter(|(_, effect)| matches!(effect, Shared)) {
        let mut values = (definition.get_values)(settings);
        values.sort();
        if !values.is_empty() {
            shared.insert(definition.flag.into(), values.join(" and "));
        }
    }
    shared
}

pub(super) fn get_filter_fingerprint(settings: &Settings) -> u64 {
    let hash_setting = |(definition, effect): (&Definition, &Effect)| {
        let values = match effect {
            Filter => (definition.get_values)(settings),
            FilterBy(get_part) => format_all([get_part(settings)]),
            _ => Vec::new(),
        };
        let flag_hash = xxh3_64(definition.flag.as_bytes());
        // Values are chained, since the first `--exclude` that matches is the stored reason.
        let hash = values.iter().fold(flag_hash, |seed, value| xxh3_64_with_seed(value.as_bytes(), seed));
        (!values.is_empty()).then_some(hash)
    };
    // Unset settings add nothing to the sum, so a new entry changes no stored fingerprint.
    get_effects().filter_map(hash_setting).fold(0, u64::wrapping_add)
}

pub(super) fn get_content_options(settings: &Settings) -> ContentOptions {
    let mut options = ContentOptions::default();
    for (_, effect) in get_effects() {
        if let Content(apply) = effect {
            apply(settings, &mut options);
        }
    }
    options
}

pub(super) fn get_extra_columns(settings: &Settings) -> ExtraColumns {
    let mut columns = ExtraColumns::default();
    for (_, effect) in get_effects() {
        if let Columns(apply) = effect {
            apply(settings, &mut columns);
        }
    }
    columns
}

pub(super) fn get_snapshot(
    settings: &Settings,
    limits: PolitenessLimits,
    seeds: impl Iterator<Item = PageUrl>,
) -> SettingsSnapshot {
    let mut snapshot = SettingsSnapshot::new(limits, seeds);
    for (_, effect) in get_effects() {
        if let Snapshot(apply) = effect {
            apply(settings, &mut snapshot);
        }
    }
    snapshot
}

/// Returns a hash that does not depend on the order of `texts`, or `None` if there are none.
fn hash_unordered(texts: impl Iterator<Item = impl std::borrow::Borrow<str>>) -> Option<u64> {
    texts.map(|text| xxh3_64(text.borrow().as_bytes())).reduce(u64::wrapping_add)
}

fn hash_selectors(kind: &str, selectors: &[String]) -> Option<u64> {
    hash_unordered(selectors.iter().map(|selector| format!("{kind}={selector}")))
}

fn format_all(values: impl IntoIterator<Item = impl Display>) -> Vec<String> {
    values.into_iter().map(|value| value.to_string()).collect()
}

fn format_patterns(patterns: &[Pattern]) -> Vec<String> {
    format_all(patterns.iter().map(|pattern| &pattern.0))
}

/// Formats unit variants as TOML spells them.
fn format_choices(choices: impl IntoIterator<Item = impl Serialize>) -> Vec<String> {
    choices.into_iter().filter_map(|choice| Some(serde_json::to_value(choice).ok()?.as_str()?.to_owned())).collect()
}

fn format_switch(is_enabled: bool) -> Vec<String> {
    format_all(is_enabled.then_some("given"))
}

#[cfg(all(test, feature = "clap"))]
mod tests {
    use std::collections::BTreeSet;

    use clap::Args;

    use super::*;

    #[test]
    fn every_content_setting_is_remembered() {
        for (definition, _) in get_effects().filter(|(_, effect)| matches!(effect, Content(_))) {
            assert!(list_remembered_settings().any(|setting| setting.flag == definition.flag), "{}", definition.flag);
        }
    }

    #[test]
    fn every_flag_has_one_definition() {
        let command = Settings::augment_args(clap::Command::new("test"));
        let mut flags: BTreeSet<_> = command.get_arguments().filter_map(clap::Arg::get_long).collect();
        assert!(list_remembered_settings().all(|setting| flags.remove(&*format!("no-{}", setting.name()))));
        let defined_flags: BTreeSet<_> = DEFINITIONS.iter().map(|definition| &definition.flag[2..]).collect();
        assert_eq!(defined_flags, flags);
        assert_eq!(DEFINITIONS.len(), flags.len());
    }
}

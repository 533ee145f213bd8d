//! Content settings that a crawl remembers: a run that omits one gets the stored value.

use std::collections::BTreeMap;

use super::effects::{RememberedSetting, list_remembered_settings};
use super::sections::Settings;
use crate::model::rendering::RenderMode;
use crate::model::state::CrawlState;

const EXTRACT_FLAG: &str = "--extract";
/// Turning off the first turns off the others, which depend on it.
const RENDER_FLAGS: [&str; 3] = ["--render", "--screenshot", "--wait-for"];

/// The canonical text of the values of each remembered setting that is on, by flag.
type StoredValues = BTreeMap<String, Vec<String>>;

pub(super) fn disable_setting(settings: &mut Settings, name: &str) -> Result<(), String> {
    let Some(setting) = list_remembered_settings().find(|setting| setting.name() == name) else {
        let names: Vec<_> = list_remembered_settings().map(|setting| setting.name()).collect();
        return Err(format!("{name:?} is not a setting that a crawl remembers; use one of {}", names.join(", ")));
    };
    settings.disabled.flags.insert(setting.flag);
    (setting.get_field)(settings).set_values(&[])
}

pub(super) fn apply_negated_flags(settings: &mut Settings) -> Result<(), String> {
    let flags = std::mem::take(&mut settings.disabled.negated_flags);
    flags.into_iter().try_for_each(|flag| disable_setting(settings, flag.trim_start_matches('-')))
}

/// Returns the names of the settings that were restored.
pub(super) fn restore_settings(settings: &mut Settings, crawl: &CrawlState) -> Result<Vec<&'static str>, String> {
    let stored = if crawl.remembered.is_empty() { &derive_format1_values(crawl) } else { &crawl.remembered };
    if settings.render.mode == Some(RenderMode::Never) || settings.disabled.flags.contains(RENDER_FLAGS[0]) {
        settings.disabled.flags.extend(RENDER_FLAGS);
    }
    let mut names = Vec::new();
    for setting in list_remembered_settings() {
        if let Some(values) = stored.get(setting.flag).filter(|_| is_omitted(settings, &setting)) {
            (setting.get_field)(settings).set_values(values).map_err(|cause| {
                format!("the stored {} is invalid ({cause}); give it again, or --no-{}", setting.flag, setting.name())
            })?;
            names.push(setting.name());
        }
    }
    Ok(names)
}

/// Replaces the stored settings, and the columns that they give, with those of a new run.
pub(super) fn store_settings(settings: &Settings, crawl: &mut CrawlState) {
    let mut columns = super::effects::get_extra_columns(settings);
    if lacks_selectors(settings, crawl) {
        columns.fields = std::mem::take(&mut crawl.columns.fields);
    }
    let values = list_remembered_settings().map(|setting| (setting.flag.to_owned(), (setting.get_values)(settings)));
    (crawl.columns, crawl.remembered) = (columns, values.filter(|(_, values)| !values.is_empty()).collect());
}

pub(super) fn lacks_selectors(settings: &Settings, crawl: &CrawlState) -> bool {
    crawl.has_fields_without_selectors()
        && list_remembered_settings().any(|setting| setting.flag == EXTRACT_FLAG && is_omitted(settings, &setting))
}

fn is_omitted(settings: &Settings, setting: &RememberedSetting) -> bool {
    (setting.get_values)(settings).is_empty() && !settings.disabled.flags.contains(setting.flag)
}

/// Format 1 stored the last run's content options and every run's columns, but only a hash of the selectors.
fn derive_format1_values(crawl: &CrawlState) -> StoredValues {
    let (options, columns) = (&crawl.content_options, &crawl.columns);
    let switches = [
        ("--warc", options.has_flag(0)),
        ("--assets", options.has_flag(1)),
        ("--markdown", columns.markdown),
        ("--metadata", columns.metadata),
    ];
    let switches = switches.into_iter().filter_map(|(flag, is_enabled)| is_enabled.then_some((flag, "given")));
    let purpose = options.purpose.map(|purpose| ("--purpose", purpose.as_str()));
    switches.chain(purpose).map(|(flag, value)| (flag.to_owned(), vec![value.to_owned()])).collect()
}

/// A `--no-NAME` flag for each remembered setting.
#[cfg(feature = "clap")]
mod negated_flags {
    use std::sync::LazyLock;

    use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches};

    use super::list_remembered_settings;
    use crate::settings::remembered_value::DisabledSettings;

    /// Each flag with the name of its negation, which clap needs as a static string.
    static NEGATIONS: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
        list_remembered_settings().map(|setting| (setting.flag, format!("no-{}", setting.name()))).collect()
    });

    impl Args for DisabledSettings {
        fn augment_args(command: Command) -> Command {
            NEGATIONS.iter().fold(command, |command, (flag, negation)| {
                let positive = command.get_arguments().find(|argument| argument.get_long() == flag.get(2..));
                let argument = Arg::new(negation.as_str())
                    .long(negation.as_str())
                    .action(ArgAction::SetTrue)
                    .conflicts_with_all(positive.map(|argument| argument.get_id().clone()))
                    .help(format!("Turn off {flag}, which the stored crawl remembers"));
                command.arg(argument)
            })
        }

        fn augment_args_for_update(command: Command) -> Command {
            Self::augment_args(command)
        }
    }

    impl FromArgMatches for DisabledSettings {
        fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
            let mut disabled = Self::default();
            disabled.update_from_arg_matches(matches).map(|()| disabled)
        }

        fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
            let given = NEGATIONS.iter().filter(|(_, negation)| matches.get_flag(negation));
            self.negated_flags.extend(given.map(|(flag, _)| flag));
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONTENT_TOML: &str = "scope.assets = true\nextract = { price = 'b@title', 'tags[]' = '.tag' }\n\
        content = { warc = true, markdown = true, metadata = true, purpose = 'ai-train' }";

    fn parse_settings(toml: &str) -> Settings {
        Settings::from_toml(toml.as_bytes(), |_| None).unwrap()
    }

    fn build_crawl(settings: &Settings) -> CrawlState {
        let mut crawl = CrawlState { content_options: settings.get_content_options(), ..CrawlState::default() };
        store_settings(settings, &mut crawl);
        crawl
    }

    #[test]
    fn omitted_settings_are_restored_with_equal_values() {
        let (first, mut second) = (parse_settings(CONTENT_TOML), Settings::default());
        let names = restore_settings(&mut second, &build_crawl(&first)).unwrap();
        assert_eq!(names, ["warc", "assets", "markdown", "metadata", "purpose", "extract"]);
        assert_eq!(build_crawl(&second), build_crawl(&first));
    }

    #[test]
    fn false_in_toml_turns_off_each_remembered_setting() {
        for setting in list_remembered_settings() {
            let mut crawl = CrawlState::default();
            crawl.remembered.insert(setting.flag.into(), vec!["value".into()]);
            let mut settings = parse_settings(&format!("{} = false", setting.toml_key));
            assert_eq!(restore_settings(&mut settings, &crawl), Ok(Vec::new()), "{}", setting.toml_key);
        }
    }

    #[test]
    fn a_value_that_is_set_after_false_applies() {
        let mut settings = parse_settings("content.markdown = false");
        settings.content.markdown = true;
        apply_negated_flags(&mut settings).unwrap();
        assert!(build_crawl(&settings).columns.markdown);
    }

    #[test]
    fn format1_gives_every_setting_except_the_selectors() {
        let mut crawl = CrawlState { remembered: BTreeMap::new(), ..build_crawl(&parse_settings(CONTENT_TOML)) };
        let mut settings = Settings::default();
        let names = restore_settings(&mut settings, &crawl).unwrap();
        assert_eq!(names, ["warc", "assets", "markdown", "metadata", "purpose"]);
        store_settings(&settings, &mut crawl);
        assert!(crawl.has_fields_without_selectors());
        disable_setting(&mut settings, "extract").unwrap();
        store_settings(&settings, &mut crawl);
        assert_eq!(crawl.columns.fields, []);
    }
}

//! Flags that several commands share, and how they override the settings file.

use std::any::TypeId;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgMatches, Args, FromArgMatches};
use mannerly::settings::{Database, Header, ParseWithVariables, Proxy, SeedSetting};
use mannerly::{Error, Settings};

use crate::exit::{CommandError, Result};

pub const DEFAULT_CONFIG: &str = "mannerly.toml";

fn read_variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// Makes the arguments of `command` and its subcommands expand `${NAME}` from the environment, where their type allows it.
pub fn enable_variables(command: clap::Command) -> clap::Command {
    command
        .mut_args(enable_variables_for::<SeedSetting>)
        .mut_args(enable_variables_for::<Header>)
        .mut_args(enable_variables_for::<Proxy>)
        .mut_args(enable_variables_for::<Database>)
        .mut_subcommands(enable_variables)
}

fn enable_variables_for<T: ParseWithVariables + Clone + Send + Sync + 'static>(argument: Arg) -> Arg {
    if argument.get_value_parser().type_id() != TypeId::of::<T>() {
        return argument;
    }
    argument.value_parser(|text: &str| T::parse_with_variables(text, &read_variable))
}

/// Declares every flag of [`Settings`]. They are applied over the settings file, so none is required or has a default.
#[derive(Clone)]
pub struct SettingFlags;

impl Args for SettingFlags {
    fn augment_args(command: clap::Command) -> clap::Command {
        let about = command.get_about().cloned().unwrap_or_default();
        Settings::augment_args_for_update(command).about(about).long_about(None)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingFlags {
    fn from_arg_matches(_: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        Ok(Self)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Ok(())
    }
}

#[derive(Args, Clone)]
pub struct ConfigFlag {
    /// Read settings from this file; flags override it [default: mannerly.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFlag {
    /// Loads the settings file, or returns the defaults if there is none.
    pub fn load_settings(&self) -> Result<Settings> {
        let Some(file) = self.config.as_deref().or(Some(Path::new(DEFAULT_CONFIG)).filter(|file| file.exists())) else {
            return Ok(Settings::default());
        };
        let bytes = mannerly::read_settings_file(file)?;
        let settings = Settings::from_toml(&bytes, read_variable)
            .and_then(|settings| mannerly_parse::validate_file_selectors(&settings, &bytes).map(|()| settings));
        Ok(settings.map_err(|error| Error::Line { file: file.into(), line: error.line, message: error.message })?)
    }

    /// Loads the settings file and applies the [`SettingFlags`] in `flags` over it.
    pub fn load_settings_with_flags(&self, flags: &ArgMatches) -> Result<Settings> {
        let mut settings = self.load_settings()?;
        if flags.contains_id("seeds") || flags.contains_id("seed_file") {
            (settings.seeds, settings.seed_file) = Default::default();
        }
        settings.update_from_arg_matches(flags).map_err(|error| CommandError::usage(error.to_string()))?;
        Ok(settings)
    }
}

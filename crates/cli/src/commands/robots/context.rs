//! The input, result and notes that the `robots` subcommands have in common.

use clap::ArgMatches;
use mannerly::robots::{RobotsFile, State};

use crate::exit::Exit;
use crate::output::Output;
use crate::terminal::Verbosity;

/// The result of a subcommand. Several results combine to their maximum.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CommandStatus {
    Passed,
    Failed,
    Error,
}

impl From<CommandStatus> for Exit {
    fn from(status: CommandStatus) -> Self {
        match status {
            CommandStatus::Passed => Self::Success,
            CommandStatus::Failed => Self::Failed,
            CommandStatus::Error => Self::BadUsage,
        }
    }
}

/// The arguments that every subcommand receives.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub flags: &'a ArgMatches,
    pub verbosity: Verbosity,
}

/// Prints a note if `file` came from another origin, or is missing, denied, empty or HTML.
pub fn print_file_notes(output: &mut Output, file: &RobotsFile) {
    if let Some(notice) = file.inspection().and_then(|site| site.describe_redirect()) {
        output.print_note(notice);
    }
    match (file.state(), file.inspection()) {
        (State::Missing | State::Denied, Some(site)) => {
            output.print_note(format_args!("{file}: {}", site.describe_effect()))
        }
        (State::Empty, _) => output.print_note(format_args!("{file} is empty, so it allows everything.")),
        (State::Html, _) => output.print_note(format_args!("{file} is a web page, not a robots.txt file.")),
        _ => {}
    }
}

//! `mannerly robots`. These modules only parse flags and print; the logic is in `mannerly::robots`.

mod audit;
mod check;
mod context;
mod diff;
mod flags;
mod inspect;
mod lint;

use clap::{ArgMatches, Subcommand};

use self::context::{CommandStatus, Context};
use crate::exit::{CommandError, Exit, Result};
use crate::terminal::Verbosity;

#[derive(Subcommand)]
pub enum Command {
    /// Show a site's robots.txt and its effect on a crawler. Exits with 2 if a file is unreachable
    Inspect(inspect::Arguments),
    /// Check whether URLs may be fetched, and by which rule. Exits with 1 if any is disallowed
    Check(check::Arguments),
    /// Report problems in a robots.txt. Exits with 1 if any is an error
    Lint(lint::Arguments),
    /// List the URLs that a new robots.txt blocks or unblocks. Exits with 1 if any becomes blocked
    Diff(diff::Arguments),
    /// Report the bots in access logs and their robots.txt violations
    Audit(audit::Arguments),
}

pub fn run(command: Command, flags: &ArgMatches, verbosity: Verbosity) -> Result {
    let context = Context { flags: flags.subcommand().map_or(flags, |(_, flags)| flags), verbosity };
    let status = match command {
        Command::Inspect(arguments) => inspect::run(arguments, context),
        Command::Check(arguments) => check::run(arguments, context),
        Command::Lint(arguments) => lint::run(arguments, context),
        Command::Diff(arguments) => diff::run(arguments, context),
        Command::Audit(arguments) => audit::run(arguments, context),
    };
    // Exit code 1 is reserved for findings, so every error exits with 2.
    status.map(Exit::from).map_err(|error| CommandError { exit: CommandStatus::Error.into(), ..error })
}

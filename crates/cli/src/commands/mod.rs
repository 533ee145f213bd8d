//! The subcommands, one module each.

mod copy;
mod crawl;
mod export;
mod generate;
mod init;
mod location;
mod report;
mod robots;
mod status;
mod why;

use clap::{ArgMatches, Subcommand};
use mannerly::Error;

use crate::exit::Result;
use crate::terminal::Verbosity;

#[derive(Subcommand)]
pub enum Command {
    /// Crawl from seed URLs. Running the same command again resumes an unfinished crawl, or refreshes a finished one
    #[command(before_help = crawl::EXAMPLES)]
    Crawl(crawl::Arguments),
    /// Write a commented settings file
    Init(init::Arguments),
    /// Write the pages list of a stored crawl, also while it runs
    Export(export::Arguments),
    /// Show a crawl's progress and suspended hosts, or per-host request statistics
    Status(status::Arguments),
    /// Explain why a URL was or was not fetched, and how to change that
    Why(why::Arguments),
    /// Write an HTML report of a crawl: broken links, redirects, titles, changes and the politeness receipt
    Report(report::Arguments),
    /// Copy a crawl from a directory to PostgreSQL, or back
    Copy(copy::Arguments),
    /// Inspect, check, lint, diff and audit robots.txt files
    #[command(subcommand)]
    Robots(robots::Command),
    /// Write shell completions, man pages or the settings file's JSON Schema
    #[command(subcommand)]
    Generate(generate::Command),
}

/// Runs `command`. `build_cli` returns the definition of the whole command line, for `generate`.
pub fn run(command: Command, matches: &ArgMatches, verbosity: Verbosity, build_cli: fn() -> clap::Command) -> Result {
    let flags = matches.subcommand().map_or(matches, |(_, flags)| flags);
    match command {
        Command::Crawl(arguments) => block_on(crawl::run(arguments, flags, verbosity)),
        Command::Init(arguments) => init::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Status(arguments) => status::run(&arguments, verbosity),
        Command::Why(arguments) => why::run(&arguments, verbosity),
        Command::Report(arguments) => report::run(&arguments, verbosity),
        Command::Copy(arguments) => copy::run(arguments, verbosity),
        Command::Generate(command) => generate::run(&command, build_cli()),
        Command::Robots(command) => robots::run(command, flags, verbosity),
    }
}

fn block_on(command: impl Future<Output = Result>) -> Result {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::System(error.to_string()))?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

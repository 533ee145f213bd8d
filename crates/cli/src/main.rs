//! The `mannerly` command. It uses only the library's public API.

mod arguments;
mod cli;
mod commands;
mod exit;
mod metrics;
mod output;
mod progress;
mod signals;
mod spool;
mod summary;
mod terminal;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let result = cli::parse_arguments().and_then(|(cli, matches)| {
        terminal::start_logging(cli.verbosity);
        commands::run(cli.command, &matches, cli.verbosity, <cli::Cli as clap::CommandFactory>::command)
    });
    result
        .unwrap_or_else(|error| {
            terminal::print_error(&error.message);
            error.exit
        })
        .into()
}

//! The top-level command line.

use std::error::Error as _;

use clap::error::{ContextKind, ErrorKind};
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use crate::arguments::enable_variables;
use crate::commands::Command;
use crate::exit::{CommandError, Result};
use crate::terminal::Verbosity;

/// A polite web crawler that is fast and loses nothing in a crash.
#[derive(Parser)]
#[command(name = "mannerly", version, max_term_width = 120, before_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub verbosity: Verbosity,
}

const EXAMPLES: &str = "Examples:
  mannerly crawl example.org -o pages.csv     crawl a site; the same command resumes or refreshes it
  mannerly init                               write a commented mannerly.toml
  mannerly status                             show the crawl's progress; `why URL` explains one URL
  mannerly report -o report.html              write broken links, redirects and more as one page
  mannerly export -o pages.jsonl              write the stored crawl's pages again
  mannerly robots inspect example.org         show a site's robots.txt rules";

pub fn parse_arguments() -> Result<(Cli, ArgMatches)> {
    let parsed = enable_variables(Cli::command())
        .try_get_matches()
        .and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches)));
    parsed.map_err(|error| match (error.kind(), error.get(ContextKind::InvalidArg), error.source()) {
        // clap's message would include the value, which may contain a password.
        (ErrorKind::ValueValidation, Some(flag), Some(cause)) => CommandError::usage(format!("{flag}: {cause}")),
        _ => error.exit(),
    })
}

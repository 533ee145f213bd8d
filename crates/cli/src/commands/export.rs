use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use mannerly::Outcome;
use mannerly::export::{self, Export, Filter, Format, Host, List};
use mannerly::settings::Pattern;

use super::location::CrawlFlags;
use crate::exit::{CommandError, Exit, Result};
use crate::spool::write_to_stdout;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    crawl: CrawlFlags,
    /// The file to write [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    format: FormatFlag,
    /// Write every link: from, to, nofollow
    #[arg(long, conflicts_with = "broken")]
    links: bool,
    /// Write each URL that failed, with every page that links to it
    #[arg(long, conflicts_with_all = ["outcome", "changed"])]
    broken: bool,
    /// Write one Markdown file for each page into this directory
    #[arg(long, value_name = "DIR", conflicts_with_all = ["output", "format", "links", "broken"])]
    markdown_dir: Option<PathBuf>,
    /// Only URLs with one of these outcomes
    #[arg(long, value_delimiter = ',', ignore_case = true, help_heading = "Filters")]
    outcome: Vec<Outcome>,
    /// Only pages that are new, changed or gone since the previous pass
    #[arg(long, help_heading = "Filters")]
    changed: bool,
    /// Only URLs on one of these hosts
    #[arg(long, value_delimiter = ',', help_heading = "Filters")]
    host: Vec<Host>,
    /// Only URLs that are noindex (true), or only the others (false)
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", help_heading = "Filters")]
    noindex: Option<bool>,
    /// Only pages that duplicate an earlier one (true), or only the others (false)
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", help_heading = "Filters")]
    duplicate: Option<bool>,
    /// Only URLs that match one of these regular expressions
    #[arg(long, value_name = "REGEX", help_heading = "Filters")]
    include: Vec<Pattern>,
    /// Omit URLs that match this regular expression
    #[arg(long, value_name = "REGEX", help_heading = "Filters")]
    exclude: Vec<Pattern>,
}

#[derive(Args)]
pub struct FormatFlag {
    /// jsonl, csv, parquet, txt (fetched URLs only) or xml (a sitemap) [default: by the file's extension, or jsonl]
    #[arg(long)]
    format: Option<Format>,
}

/// The output file and format, validated before any work is done.
pub struct Destination {
    /// `None` for stdout.
    pub file: Option<PathBuf>,
    pub format: Format,
}

impl FormatFlag {
    pub fn resolve_destination(&self, output: Option<&Path>) -> Result<Destination> {
        let file = output.filter(|file| *file != Path::new("-"));
        file.map(export::check_output_path).transpose()?;
        let format = self.format.map(Ok).or(file.map(Format::from_path)).transpose()?.unwrap_or_default();
        if format == Format::Parquet && file.is_none() && io::stdout().is_terminal() {
            return Err(CommandError::usage(
                "Parquet is not text and cannot be written to a terminal; name a file with -o",
            ));
        }
        Ok(Destination { file: file.map(Path::to_owned), format })
    }
}

pub fn run(arguments: &Arguments) -> Result {
    let Destination { file, format } = arguments.format.resolve_destination(arguments.output.as_deref())?;
    let mut stored = arguments.crawl.open()?;
    let filter = Filter {
        outcomes: arguments.outcome.clone(),
        changed: arguments.changed,
        hosts: arguments.host.clone(),
        noindex: arguments.noindex,
        duplicate: arguments.duplicate,
        include: arguments.include.clone(),
        exclude: arguments.exclude.clone(),
    };
    if let Some(dir) = &arguments.markdown_dir {
        stored.export_markdown(dir, &filter)?;
        return Ok(Exit::Success);
    }
    let list = match (arguments.links, arguments.broken) {
        (true, _) => List::Links,
        (_, true) => List::Broken,
        _ => List::Pages,
    };
    let export = Export { list, filter, format };
    match file {
        Some(file) => stored.export(file, export)?,
        None => write_to_stdout(move |output, name| stored.export_to(output, name, export))?,
    }
    Ok(Exit::Success)
}

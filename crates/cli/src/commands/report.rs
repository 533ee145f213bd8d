use std::path::{Path, PathBuf};

use clap::Args;
use mannerly::export;

use super::location::CrawlFlags;
use crate::exit::{Exit, Result};
use crate::spool::write_to_stdout;
use crate::terminal::{Verbosity, print_message};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    crawl: CrawlFlags,
    /// The file to write (`-` is stdout)
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub fn run(Arguments { crawl, output }: &Arguments, verbosity: Verbosity) -> Result {
    if output == Path::new("-") {
        let mut stored = crawl.open()?;
        write_to_stdout(move |output, name| stored.report_to(output, name))?;
        return Ok(Exit::Success);
    }
    export::check_output_path(output)?;
    crawl.open()?.report(output)?;
    if !verbosity.quiet {
        print_message(format_args!("Report: {}", output.display()));
    }
    Ok(Exit::Success)
}

use std::path::PathBuf;

use clap::Args;
use mannerly::robots::{Severity, Source, State};
use serde::Serialize;

use super::context::{CommandStatus, Context, print_file_notes};
use super::flags::FetchFlags;
use crate::arguments::ConfigFlag;
use crate::exit::Result;
use crate::output::{BOLD, DIM, ERROR, Output, OutputFlag, PLAIN, SUCCESS, WARNING, format_count};
use crate::terminal::print_error;

#[derive(Args)]
pub struct Arguments {
    /// A robots.txt file (`-` is stdin), or a site whose file to fetch
    #[arg(value_name = "FILE|SITE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    fetch: FetchFlags,
}

#[derive(Serialize)]
struct FindingRow<'a> {
    file: &'a str,
    code: &'static str,
    severity: &'static str,
    line: Option<u32>,
    message: &'a str,
    source: Option<&'a str>,
    fix: &'a str,
}

pub fn run(arguments: Arguments, context: Context<'_>) -> Result<CommandStatus> {
    let inspector = arguments.fetch.build_inspector(&arguments.config, context.flags)?;
    let sources = arguments.files.iter().map(Source::parse).collect::<std::result::Result<_, _>>()?;
    let mut output = arguments.output.open(context.verbosity);
    let (mut status, mut severities, mut file_count) = (CommandStatus::Passed, Vec::new(), 0);
    for file in inspector.read_as_published(sources)? {
        let findings = match file.lint() {
            Ok(findings) => findings,
            Err(error) => {
                output.flush();
                print_error(&error);
                status = CommandStatus::Error;
                continue;
            }
        };
        file_count += 1;
        // HTML is already reported as a finding.
        if file.state() != State::Html {
            print_file_notes(&mut output, &file);
        }
        let name = file.to_string();
        for finding in &findings {
            let severity = finding.code.severity();
            severities.push(severity);
            let row = FindingRow {
                file: &name,
                code: finding.code.as_str(),
                severity: severity.as_str(),
                line: finding.line,
                message: &finding.message,
                source: finding.source.as_deref(),
                fix: &finding.fix,
            };
            output.print_record(&row, |output, row| print_finding(output, row, severity));
        }
    }
    if file_count > 0 {
        let totals = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| {
            format_count(severities.iter().filter(|found| **found == severity).count() as u64, severity.as_str())
        });
        output.print_note(totals.join(", "));
    }
    output.close()?;
    Ok(status.max(if severities.contains(&Severity::Error) { CommandStatus::Failed } else { CommandStatus::Passed }))
}

fn print_finding(output: &mut Output, row: &FindingRow<'_>, severity: Severity) {
    let style = match severity {
        Severity::Error => ERROR,
        Severity::Warning => WARNING,
        Severity::Note => BOLD,
    };
    let location = row.line.map_or_else(|| row.file.to_owned(), |line| format!("{}:{line}", row.file));
    let label = format!("{severity}[{}]", row.code);
    output.print_line(&[(BOLD, &location), (PLAIN, &": "), (style, &label), (PLAIN, &": "), (PLAIN, &row.message)]);
    if let Some((line, source)) = row.line.zip(row.source) {
        output.print_line(&[(DIM, &format_args!("{line:>5} | ")), (PLAIN, &source)]);
    }
    output.print_line(&[(SUCCESS, &"   fix: "), (PLAIN, &row.fix)]);
    output.print_line(&[]);
}

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use mannerly::robots::{CheckResult, Checker, Source, State, Target};

use super::context::{CommandStatus, Context, print_file_notes};
use super::flags::{AgentFlags, FetchFlags};
use crate::arguments::ConfigFlag;
use crate::exit::{CommandError, Result};
use crate::output::{BOLD, DIM, ERROR, Output, OutputFlag, PLAIN, SUCCESS, WARNING, format_count};

const STDIN: &str = "-";
const VERDICT_WIDTH: usize = "disallowed  ".len();

#[derive(Args)]
pub struct Arguments {
    /// The URLs to check; --file also permits paths. With none, or with -, they are read from stdin
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// Check against this robots.txt [default: the file of each URL's origin]
    #[arg(long, value_name = "FILE|SITE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    agents: AgentFlags,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    fetch: FetchFlags,
}

pub fn run(arguments: Arguments, context: Context<'_>) -> Result<CommandStatus> {
    let inspector = arguments.fetch.build_inspector(&arguments.config, context.flags)?;
    let source = arguments.file.map(Source::parse).transpose()?;
    let targets = read_targets(arguments.urls, source.as_ref())?;
    let agents = arguments.agents.resolve_agents(&inspector);
    let width =
        agents.iter().map(|agent| agent.as_str().len().max("agent".len()) + 2).max().filter(|_| agents.len() > 1);
    let mut output = arguments.output.open(context.verbosity);
    let checker = match source {
        Some(source) => {
            let file = inspector.read(source)?;
            print_file_notes(&mut output, &file);
            Checker::from_file(&file, agents)?
        }
        None => Checker::fetch_for_targets(&inspector, &targets, agents)?,
    };

    let (mut disallowed_count, mut unknown_count) = (0, 0);
    for target in &targets {
        if let Some(width) = width.filter(|_| !output.is_json()) {
            output.print_line(&[(BOLD, &target.as_str())]);
            output.print_line(&[(
                DIM,
                &format_args!("  {:width$}{:VERDICT_WIDTH$}{:width$}why", "agent", "verdict", "group"),
            )]);
        }
        let mut target_status = CommandStatus::Passed;
        for result in checker.check(target)? {
            target_status = target_status.max(get_command_status(&result));
            output.print_record(&result, |output, result| print_result(output, result, width));
        }
        disallowed_count += u64::from(target_status == CommandStatus::Failed);
        unknown_count += u64::from(target_status == CommandStatus::Error);
    }
    let agent_suffix = if width.is_some() { " for at least one agent" } else { "" };
    let unknown_suffix = if unknown_count > 0 {
        format!(", {unknown_count} unknown because robots.txt is unreachable")
    } else {
        String::new()
    };
    output.print_note(format_args!(
        "{}: {disallowed_count} disallowed{agent_suffix}{unknown_suffix}",
        format_count(targets.len() as u64, "URL")
    ));
    output.close()?;
    Ok(match (unknown_count, disallowed_count) {
        (0, 0) => CommandStatus::Passed,
        (0, _) => CommandStatus::Failed,
        _ => CommandStatus::Error,
    })
}

fn read_targets(mut urls: Vec<String>, file: Option<&Source>) -> Result<Vec<Target>> {
    if urls.is_empty() && !io::stdin().is_terminal() {
        urls.push(STDIN.into());
    }
    let mut targets = Vec::new();
    for url in urls {
        match url.as_str() {
            STDIN if file.is_some_and(Source::is_stdin) => {
                return Err(CommandError::usage(
                    "stdin cannot hold both the file and the URLs; pass the URLs as arguments",
                ));
            }
            STDIN => Target::read_list(Path::new(STDIN), |target| targets.push(target))?,
            url => targets.push(Target::parse(url)?),
        }
    }
    if targets.is_empty() {
        return Err(CommandError::usage("there is no URL to check; pass URLs as arguments, or one per line on stdin"));
    }
    Ok(targets)
}

fn get_command_status(result: &CheckResult<'_>) -> CommandStatus {
    match result.state {
        State::Unreachable => CommandStatus::Error,
        _ if result.decision.allowed => CommandStatus::Passed,
        _ => CommandStatus::Failed,
    }
}

/// Prints `result`. With `width`, prints it as a row of the table for several agents.
fn print_result(output: &mut Output, result: &CheckResult<'_>, width: Option<usize>) {
    let (style, verdict) = match get_command_status(result) {
        CommandStatus::Passed => (SUCCESS, "allowed"),
        CommandStatus::Failed => (ERROR, "disallowed"),
        CommandStatus::Error => (WARNING, "unknown"),
    };
    let (verdict, reason) = (format!("{verdict:VERDICT_WIDTH$}"), result.reason());
    let indent = match width {
        Some(width) => {
            let (agent, group) =
                (format!("  {:width$}", result.agent), format!("{:width$}", result.group.unwrap_or("-")));
            output.print_line(&[(PLAIN, &agent), (style, &verdict), (PLAIN, &group), (PLAIN, &reason)]);
            agent.len() + VERDICT_WIDTH + group.len()
        }
        None => {
            let group = result.group.map(|group| format!("  (User-agent: {group})")).unwrap_or_default();
            output.print_line(&[(style, &verdict), (BOLD, &result.url)]);
            output.print_line(&[(PLAIN, &format_args!("{:VERDICT_WIDTH$}{reason}", "")), (DIM, &group)]);
            VERDICT_WIDTH
        }
    };
    for rule in &result.beaten {
        output.print_line(&[(DIM, &format_args!("{:indent$}beats line {}: {rule}", "", rule.line()))]);
    }
}

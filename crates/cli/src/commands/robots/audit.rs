use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::HumanCount;
use mannerly::robots::{AgentKind, AgentStatistics, Audit, AuditReport, Source, UnreadableLine};

use super::context::{CommandStatus, Context, print_file_notes};
use super::flags::FetchFlags;
use crate::arguments::ConfigFlag;
use crate::exit::{CommandError, Result};
use crate::output::{BOLD, DIM, ERROR, Output, OutputFlag, PLAIN, WARNING, format_count};

const COLUMNS: [&str; 5] = ["    requests", "  read robots.txt", "  violations", "  peak/minute", "  delay breaches"];
/// Caps the agent column, so that one long name does not widen every row.
const MAX_AGENT_COLUMN_WIDTH: usize = 32;

#[derive(Args)]
pub struct Arguments {
    /// Access logs in the common or combined format or Caddy's JSON, plain or gzipped (`-` is stdin)
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// The robots.txt that applied at the time: a file (`-` is stdin) or a site
    #[arg(long, value_name = "FILE|SITE")]
    robots: PathBuf,
    /// In a log of several sites, count only the requests for this host name
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    fetch: FetchFlags,
}

pub fn run(arguments: Arguments, context: Context<'_>) -> Result<CommandStatus> {
    let inspector = arguments.fetch.build_inspector(&arguments.config, context.flags)?;
    let source = Source::parse(&arguments.robots)?;
    if source.is_stdin() && arguments.logs.iter().any(|log| log == Path::new("-")) {
        return Err(CommandError::usage("stdin cannot hold both the robots.txt and a log; put one of them in a file"));
    }
    let file = inspector.read(source)?;
    let mut audit = Audit::new(&file)?;
    arguments.host.iter().for_each(|host| audit.set_host_filter(host));
    arguments.logs.iter().try_for_each(|log| audit.read_file(log))?;
    let report = audit.finish();
    require_requests(&report)?;

    let mut output = arguments.output.open(context.verbosity);
    print_file_notes(&mut output, &file);
    let width =
        report.agents.iter().map(|row| row.agent.len()).max().unwrap_or(0).clamp("agent".len(), MAX_AGENT_COLUMN_WIDTH);
    if !output.is_json() && !report.agents.is_empty() {
        output.print_line(&[(BOLD, &format_args!("{:width$}{}", "agent", COLUMNS.concat()))]);
    }
    report.agents.iter().for_each(|row| output.print_record(row, |output, row| print_row(output, row, width)));
    print_summary(&mut output, &report);
    output.close()?;
    Ok(CommandStatus::Passed)
}

/// Fails if the logs had lines but none was counted. An empty log is valid.
fn require_requests(report: &AuditReport) -> Result<()> {
    match &report.first_unreadable {
        _ if report.request_count > 0 => Ok(()),
        _ if report.other_host_request_count > 0 => Err(CommandError::usage(format!(
            "no request is for that --host; the logs contain {}",
            format_hosts(report)
        ))),
        Some(first) => Err(CommandError::usage(format!(
            "no line is in the common or combined format or Caddy's JSON; pass an access log in one of those formats. {}",
            format_unreadable_lines(report, first)
        ))),
        None => Ok(()),
    }
}

fn print_row(output: &mut Output, row: &AgentStatistics, width: usize) {
    let [requests, read, violations, peak, breaches] = COLUMNS.map(str::len);
    let format_number = |count: u64, width: usize| format!("{:>width$}", HumanCount(count).to_string());
    let format_violations = |count: Option<u64>, width: usize| match count {
        Some(count) => (if count > 0 { ERROR } else { PLAIN }, format_number(count, width)),
        None => (DIM, format!("{:>width$}", "-")),
    };
    let violations = format_violations((row.kind != AgentKind::Browser).then_some(row.violations), violations);
    let breaches = format_violations(row.crawl_delay.map(|_| row.crawl_delay_breaches), breaches);
    let read_style = if row.kind == AgentKind::Bot && !row.read_robots { WARNING } else { PLAIN };
    output.print_line(&[
        (PLAIN, &format_args!("{:width$}{}", row.agent, format_number(row.requests, requests))),
        (read_style, &format_args!("{:>read$}", if row.read_robots { "yes" } else { "no" })),
        (violations.0, &violations.1),
        (PLAIN, &format_number(row.peak_per_minute.into(), peak)),
        (breaches.0, &breaches.1),
    ]);
    row.examples.iter().for_each(|path| output.print_line(&[(DIM, &"  disallowed: "), (PLAIN, path)]));
}

fn print_summary(output: &mut Output, report: &AuditReport) {
    let bots = || report.agents.iter().filter(|row| row.kind == AgentKind::Bot);
    let violator_count = bots().filter(|bot| bot.violations > 0 || bot.crawl_delay_breaches > 0).count() as u64;
    let (requests, bots) = (format_count(report.request_count, "request"), format_count(bots().count() as u64, "bot"));
    output.print_note(format_args!("{requests}; {bots}, of which {} violated the rules", HumanCount(violator_count)));
    if let Some(first) = &report.first_unreadable {
        output.print_note(format_unreadable_lines(report, first));
    }
    if report.other_host_request_count > 0 {
        output.print_note(format_args!(
            "Excluded: {} for other hosts.",
            format_count(report.other_host_request_count, "request")
        ));
    } else if report.hosts.len() > 1 {
        let advice = "Each has its own robots.txt; --host selects one.";
        output.print_note(format_args!("The logs cover several hosts: {}. {advice}", format_hosts(report)));
    }
    if report.agents.iter().any(|row| row.kind == AgentKind::Unknown) {
        output.print_note(
            "Requests that name no bot are checked against the * group, but may come from browsers. \
             The common format has no user-agent; log in the combined format to distinguish them.",
        );
    }
    output.print_note("A user-agent can be forged: verify a bot's IP addresses before you block it.");
}

fn format_unreadable_lines(report: &AuditReport, UnreadableLine { log, line, text, .. }: &UnreadableLine) -> String {
    format!(
        "{}; the first is {log}, line {line}: {text}",
        format_count(report.unreadable_line_count, "unreadable line")
    )
}

fn format_hosts(report: &AuditReport) -> String {
    report.hosts.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
}

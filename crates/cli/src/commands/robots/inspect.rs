use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;

use anstyle::Style;
use clap::Args;
use indicatif::HumanCount;
use mannerly::robots::{Agent, Difference, Inspection, Robots, Source, State};
use mannerly::{Error, SeedList};

use super::context::{CommandStatus, Context};
use super::flags::FetchFlags;
use crate::arguments::ConfigFlag;
use crate::exit::{CommandError, Result};
use crate::output::{BOLD, DIM, ERROR, Output, OutputFlag, PLAIN, SUCCESS, WARNING, format_count};

/// The longest list in text output. `--json` has no limit.
const MAX_LISTED_ITEMS: usize = 20;

#[derive(Args)]
pub struct Arguments {
    /// Any URL of a site, or a bare host name, which means https. A file, or - for stdin, is a list of sites
    #[arg(value_name = "SITE", required_unless_present = "sites")]
    site: Vec<PathBuf>,
    /// Read more sites from a list, a CSV file or an export (`-` is stdin)
    #[arg(long, value_name = "FILE")]
    sites: Option<PathBuf>,
    /// The crawler whose group to show. Requests are still sent with --user-agent [default: this crawler]
    #[arg(long)]
    agent: Option<Agent>,
    /// Also inspect each site's http/https and www twins, and show how they differ
    #[arg(long)]
    related: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    fetch: FetchFlags,
}

pub fn run(arguments: Arguments, context: Context<'_>) -> Result<CommandStatus> {
    let inspector =
        arguments.fetch.build_inspector(&arguments.config, context.flags)?.with_related_origins(arguments.related);
    let sites = read_sites(&arguments)?;
    let agent = arguments.agent.unwrap_or_else(|| inspector.agent().clone());
    let mut output = arguments.output.open(context.verbosity);
    let (mut states, mut command_status, mut twin_counts) = (BTreeMap::<_, u64>::new(), CommandStatus::Passed, (0, 0));
    for inspection in inspector.for_agent(agent).inspect(sites)? {
        let inspection = inspection?;
        output.print_record(&inspection, print_inspection);
        output.flush();
        if output.is_closed() {
            command_status = CommandStatus::Error;
            break;
        }
        // An unreachable twin does not affect the exit code, since many sites have none.
        if inspection.twin_of.is_some() {
            twin_counts = (twin_counts.0 + 1, twin_counts.1 + u64::from(!inspection.differences.is_empty()));
            continue;
        }
        *states.entry(inspection.state.as_str()).or_default() += 1;
        if inspection.state == State::Unreachable {
            command_status = CommandStatus::Error;
        }
    }
    let parts: Vec<_> = states.iter().map(|(state, count)| format!("{} {state}", HumanCount(*count))).collect();
    output.print_note(format_args!("{}: {}", format_count(states.values().sum(), "site"), parts.join(", ")));
    match twin_counts {
        _ if !arguments.related => {}
        (0, _) => output.print_note("An IP address with a port has no twins."),
        (all, different) => {
            output.print_note(format_args!("{}: {} different", format_count(all, "twin"), HumanCount(different)))
        }
    }
    output.close()?;
    Ok(command_status)
}

fn read_sites(arguments: &Arguments) -> Result<SeedList> {
    let mut sites = SeedList::default();
    for name in &arguments.site {
        match Source::parse(name)? {
            Source::Site(_) => sites.add(&name.to_string_lossy())?,
            Source::File(list) => sites.add_file(&list).map_err(|error| match error {
                Error::Line { .. } => CommandError::usage(format!(
                    "{error}\nA file given here is a list of sites; for a robots.txt file, use `mannerly robots lint`."
                )),
                error => error.into(),
            })?,
        }
    }
    arguments.sites.iter().try_for_each(|list| sites.add_file(list))?;
    if sites.iter().next().is_none() {
        return Err(CommandError::usage("the list has no site in it; write one URL or host name on each line"));
    }
    Ok(sites)
}

fn print_inspection(output: &mut Output, site: &Inspection) {
    let style = match site.state {
        State::Rules | State::Empty | State::Missing => SUCCESS,
        State::Html | State::Denied => WARNING,
        State::Unreachable => ERROR,
    };
    output.print_line(&[(BOLD, &site.origin()), (PLAIN, &"  "), (style, &site.state)]);
    output.print_line(&[(PLAIN, &"  "), (PLAIN, &site.describe_effect())]);
    if let Some(notice) = site.describe_redirect() {
        output.print_line(&[(PLAIN, &"  "), (WARNING, &notice)]);
    }
    for hop in &site.redirects {
        print_field(output, "redirect", PLAIN, format_args!("{} {}", hop.status, hop.url));
    }
    match site.status {
        Some(status) => print_field(output, "response", PLAIN, format_args!("{status} {}", site.final_url)),
        None => print_field(output, "failed", PLAIN, &site.final_url),
    }
    print_field(output, "checked", PLAIN, format_args!("{} as {}", site.checked_at, site.user_agent));
    if let Some((body, hash)) = site.body.as_ref().zip(site.sha256()) {
        let suffix = if site.is_truncated() { " (truncated)" } else { "" };
        let kind = site.content_type.as_deref().unwrap_or("no content type");
        print_field(output, "body", PLAIN, format_args!("{}{suffix}, {kind}", format_count(body.len() as u64, "byte")));
        print_field(output, "sha256", PLAIN, hash);
    }
    match (&site.twin_of, site.policy.robots()) {
        (Some(origin), _) if site.differences.is_empty() => {
            print_field(output, "twin", SUCCESS, format_args!("the same as {origin}"))
        }
        (Some(origin), _) => {
            print_field(output, "twin", WARNING, format_args!("differs from {origin}"));
            print_list(output, "differs", site.differences.iter().map(describe_difference));
        }
        (None, Some(robots)) => print_rules(output, robots),
        (None, None) => {}
    }
    output.print_line(&[]);
}

fn print_rules(output: &mut Output, robots: &Robots) {
    if let Some(group) = robots.group() {
        let lines: Vec<_> = group.lines().iter().take(MAX_LISTED_ITEMS).map(u32::to_string).collect();
        print_field(output, "group", PLAIN, format_args!("User-agent: {} (line {})", group.agent(), lines.join(", ")));
    }
    print_list(output, "rules", robots.rules().map(|rule| format!("line {}: {rule}", rule.line())));
    print_list(output, "sitemaps", robots.sitemaps().iter());
}

fn describe_difference(difference: &Difference) -> String {
    match (difference.field, &difference.site, &difference.twin) {
        ("sha256", ..) => "the text, but not the rules for this agent".into(),
        (field, Some(site), Some(twin)) => format!("{field}: {twin} here, {site} there"),
        (field, Some(site), None) => format!("{field} only there: {site}"),
        (field, None, twin) => format!("{field} only here: {}", twin.as_deref().unwrap_or_default()),
    }
}

fn print_list(output: &mut Output, mut name: &str, items: impl ExactSizeIterator<Item = impl Display>) {
    let unlisted_count = items.len().saturating_sub(MAX_LISTED_ITEMS);
    for item in items.take(MAX_LISTED_ITEMS) {
        print_field(output, std::mem::take(&mut name), PLAIN, item);
    }
    if unlisted_count > 0 {
        print_field(output, "", DIM, format_args!("and {} more; --json lists all", HumanCount(unlisted_count as u64)));
    }
}

fn print_field(output: &mut Output, name: &str, style: Style, value: impl Display) {
    output.print_line(&[(DIM, &format_args!("  {name:<11}")), (style, &value)]);
}

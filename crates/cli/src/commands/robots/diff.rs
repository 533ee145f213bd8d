use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::HumanCount;
use mannerly::robots::{AccessChange, Agent, Diff, Source, Target, for_each_crawled_url};

use super::context::{CommandStatus, Context, print_file_notes};
use super::flags::{AgentFlags, FetchFlags, extend_unique};
use crate::commands::location::CrawlFlags;
use crate::exit::{CommandError, Result};
use crate::output::{BOLD, DIM, ERROR, Output, OutputFlag, PLAIN, SUCCESS, format_count};

const MAX_LISTED_NAMES: usize = 5;

#[derive(Args)]
pub struct Arguments {
    /// The current robots.txt: a file (`-` is stdin) or a site
    old: PathBuf,
    /// The proposed robots.txt
    new: PathBuf,
    /// The URLs or paths to compare: a list, a CSV file or an export (`-` is stdin) [default: a crawl's URLs]
    #[arg(long, value_name = "FILE", conflicts_with = "dir")]
    urls: Option<PathBuf>,
    #[command(flatten)]
    crawl: CrawlFlags,
    #[command(flatten)]
    agents: AgentFlags,
    /// Also compare for every crawler that either file names
    #[arg(long)]
    named_agents: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    fetch: FetchFlags,
}

#[derive(Default)]
struct ChangeCounts {
    urls: u64,
    blocked: u64,
    freed: u64,
}

pub fn run(arguments: Arguments, context: Context<'_>) -> Result<CommandStatus> {
    let inspector = arguments.fetch.build_inspector(&arguments.crawl.config, context.flags)?;
    let (old, new) = (Source::parse(&arguments.old)?, Source::parse(&arguments.new)?);
    if arguments.urls.as_deref() == Some(Path::new("-")) && (old.is_stdin() || new.is_stdin()) {
        return Err(CommandError::usage("stdin cannot hold both a robots.txt and the URLs; put one of them in a file"));
    }
    let add_urls_hint =
        |error: CommandError| CommandError::usage(format!("{}, or pass a list of URLs with --urls", error.message));
    let mut crawl = arguments.urls.is_none().then(|| arguments.crawl.open().map_err(add_urls_hint)).transpose()?;
    let [old, new] = inspector.read_pair(old, new)?;

    let mut agents = arguments.agents.resolve_agents(&inspector);
    let requested_count = agents.len();
    extend_unique(&mut agents, old.agents().into_iter().chain(new.agents()));
    let (compared, omitted) = agents.split_at(if arguments.named_agents { agents.len() } else { requested_count });
    let diff = Diff::new(&old, &new, compared)?;

    let (mut output, mut counts) = (arguments.output.open(context.verbosity), ChangeCounts::default());
    [&old, &new].into_iter().for_each(|file| print_file_notes(&mut output, file));
    let mut compare = |target: Target| {
        let changes: Vec<_> = diff.compare(&target).collect();
        counts.urls += 1;
        counts.blocked += u64::from(changes.iter().any(|change| !change.after.allowed));
        counts.freed += u64::from(changes.iter().any(|change| change.after.allowed));
        changes.iter().for_each(|change| output.print_record(change, print_change));
    };
    arguments.urls.iter().try_for_each(|list| Target::read_list(list, &mut compare))?;
    if let Some(crawl) = &mut crawl {
        let origins = for_each_crawled_url(crawl, &[&old, &new], compare)?;
        output.print_note(format_args!("Compared the crawl's URLs on {}.", format_names(&Vec::from_iter(origins))));
    }
    if counts.urls == 0 {
        return Err(CommandError::usage("there is no URL to compare; pass a list with --urls, or a crawl with --dir"));
    }
    print_summary(&mut output, &counts, compared, omitted);
    output.close()?;
    Ok(if counts.blocked > 0 { CommandStatus::Failed } else { CommandStatus::Passed })
}

fn print_change(output: &mut Output, change: &AccessChange<'_>) {
    let (style, label) = if change.after.allowed { (SUCCESS, "freed    ") } else { (ERROR, "blocked  ") };
    output.print_line(&[(style, &label), (BOLD, &change.url), (PLAIN, &format_args!("  for {}", change.agent))]);
    output.print_line(&[(DIM, &"    was  "), (PLAIN, &change.before.reason())]);
    output.print_line(&[(DIM, &"    now  "), (PLAIN, &change.after.reason())]);
}

fn print_summary(output: &mut Output, counts: &ChangeCounts, compared: &[Agent], omitted: &[Agent]) {
    let (urls, blocked, freed) =
        (format_count(counts.urls, "URL"), HumanCount(counts.blocked), HumanCount(counts.freed));
    output.print_note(format_args!("{urls} for {}: {blocked} newly blocked, {freed} freed", format_names(compared)));
    if !omitted.is_empty() {
        output.print_note(format_args!(
            "The files also name {}; --named-agents compares for them too.",
            format_names(omitted)
        ));
    }
}

fn format_names(names: &[impl ToString]) -> String {
    let first: Vec<_> = names.iter().take(MAX_LISTED_NAMES).map(ToString::to_string).collect();
    match names.len() - first.len() {
        0 => first.join(", "),
        omitted_count => format!("{} and {} more", first.join(", "), HumanCount(omitted_count as u64)),
    }
}

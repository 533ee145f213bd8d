use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::{ArgMatches, Args};
use mannerly::export::{Format, RowWriter};
use mannerly::{Builder, Crawl, CrawlHandle, Error, Finished, SeedList, Settings, StopReason, Summary};

use super::export::FormatFlag;
use crate::arguments::{ConfigFlag, SettingFlags};
use crate::exit::{CommandError, Exit, Result};
use crate::signals::Signals;
use crate::spool::STDOUT;
use crate::terminal::{Verbosity, print_error, print_message};
use crate::{metrics, progress, summary};

pub const MIN_OPEN_FILE_LIMIT: u64 = 16_384;

pub const EXAMPLES: &str = "Examples:
  mannerly crawl example.org -o pages.csv                           list a site
  mannerly crawl https://example.org/docs/ --scope prefix --markdown > docs.jsonl
  mannerly crawl example.org --warc --assets -o pages.csv           archive it
  mannerly crawl --seeds sites.csv --max-pages-per-host 100 -o pages.parquet";

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlag,
    /// Discard the stored crawl first
    #[arg(long)]
    fresh: bool,
    /// Do not refresh a finished crawl: fetch only what is still pending, and write the output
    #[arg(long, conflicts_with = "fresh")]
    no_refresh: bool,
    /// Serve Prometheus metrics at /metrics on this port of loopback, or on HOST:PORT
    #[arg(long, value_name = "ADDR", value_parser = metrics::parse_address)]
    metrics: Option<std::net::SocketAddr>,
    #[command(flatten)]
    format: FormatFlag,
    #[command(flatten)]
    _settings: SettingFlags,
}

pub async fn run(arguments: Arguments, flags: &ArgMatches, verbosity: Verbosity) -> Result {
    let start_time = Instant::now();
    let mut settings = arguments.config.load_settings_with_flags(flags)?;
    let destination = arguments.format.resolve_destination(settings.output.as_deref())?;
    reject_output_over_input(&settings)?;
    let seeds = SeedList::from_settings(&settings)?;
    let location = super::location::resolve_crawl_location(&mut settings, seeds.iter().next())?;
    // If the limit cannot be raised, the crawl opens fewer connections.
    let _ =
        rlimit::increase_nofile_limit(MIN_OPEN_FILE_LIMIT.max(4 * u64::from(settings.politeness.concurrency.get())));

    let listener = match arguments.metrics {
        Some(address) => Some(metrics::bind_listener(address).await?),
        None => None,
    };
    let mut signals = Signals::listen().map_err(|error| Error::System(error.to_string()))?;
    let builder = Builder::from(settings).fresh(arguments.fresh).no_refresh(arguments.no_refresh);
    let crawler = builder.trust_private_seeds().build()?;
    // Opening the store may wait for a database or a migration, and no request has been sent yet.
    let crawl = tokio::select! {
        biased;
        crawl = crawler.start_from(seeds) => crawl?,
        exit = signals.next() => return Ok(exit),
    };
    let (handle, settings) = (crawl.remote(), crawl.settings().clone());
    if !verbosity.quiet {
        print_remembered_settings(crawl.remembered_settings());
    }
    if let Some((listener, address)) = listener {
        tokio::spawn(metrics::serve(listener, handle.clone()));
        if !verbosity.quiet {
            print_message(format_args!("Metrics: http://{address}/metrics"));
        }
    }
    let shows_progress = !verbosity.quiet && (destination.file.is_some() || !io::stdout().is_terminal());
    let (file, format) = (destination.file.clone(), destination.format);
    // Runs on a separate thread, so that a blocked stdout or a long export cannot delay signal handling.
    let runtime = tokio::runtime::Handle::current();
    let crawl_task = tokio::task::spawn_blocking(move || {
        runtime.block_on(finish_and_export(crawl, file.as_deref(), format, &settings))
    });

    let mut signal = None;
    let (summary, is_written) = tokio::select! {
        result = crawl_task => result.map_err(|error| Error::System(error.to_string()))??,
        exit = stop_on_signals(&mut signals, &handle, &mut signal) => return Ok(exit),
        () = progress::show_progress(handle.clone()), if shows_progress => return Ok(Exit::Success),
    };
    let exit = signal.unwrap_or_else(|| get_exit_code(&summary));
    if !verbosity.quiet || matches!(exit, Exit::Failed | Exit::LeftPending) {
        summary::print_summary(
            &summary,
            start_time.elapsed(),
            &location,
            destination.file.as_deref().filter(|_| is_written),
        );
    }
    if exit == Exit::Failed {
        print_error("no page was fetched");
    }
    Ok(exit)
}

fn print_remembered_settings(names: &[&str]) {
    if let Some(first_name) = names.first() {
        let flags = names.join(" --");
        print_message(format_args!(
            "Remembered from the last run: --{flags} (to turn one off, use e.g. --no-{first_name})"
        ));
    }
}

fn reject_output_over_input(settings: &Settings) -> Result<()> {
    let canonicalize = |file: &Option<PathBuf>| file.as_ref()?.canonicalize().ok().filter(|file| file.is_file());
    match canonicalize(&settings.output) {
        Some(output)
            if [&settings.seed_file, &settings.politeness.opt_out, &settings.http.cookies]
                .map(canonicalize)
                .contains(&Some(output.clone())) =>
        {
            Err(CommandError::usage(format!(
                "-o would replace {}, which is an input; choose another name",
                output.display()
            )))
        }
        _ => Ok(()),
    }
}

/// Stops the crawl gracefully on the first signal, which it stores in `first_signal`. Returns on the second.
async fn stop_on_signals(signals: &mut Signals, crawl: &CrawlHandle, first_signal: &mut Option<Exit>) -> Exit {
    *first_signal = Some(signals.next().await);
    crawl.stop();
    print_message(
        "\nFinishing the requests in flight. Press Ctrl-C again to stop immediately; nothing is lost either way.",
    );
    signals.next().await
}

/// Runs the crawl to its end and writes the pages list. Returns the summary and whether `file` was written.
async fn finish_and_export(
    mut crawl: Crawl,
    file: Option<&Path>,
    format: Format,
    settings: &Settings,
) -> Result<(Summary, bool)> {
    let Some(file) = file else {
        if format == Format::Sitemap {
            let Finished { summary, mut stored, .. } = crawl.finish().await?;
            stored.export_to(io::stdout().lock(), Path::new(STDOUT), format)?;
            return Ok((summary, false));
        }
        let stream_result = stream_pages(&mut crawl, format, settings).await;
        // Requests in flight are completed and stored even if stdout has closed.
        let finished = crawl.stop().await;
        stream_result?;
        return Ok((finished?.summary, false));
    };
    let Finished { summary, mut stored, .. } = crawl.finish().await?;
    let is_written = !(fetched_nothing(&summary) && file.is_file());
    if is_written {
        stored.export(file, format)?;
    }
    Ok((summary, is_written))
}

async fn stream_pages(crawl: &mut Crawl, format: Format, settings: &Settings) -> std::result::Result<(), Error> {
    let to_write_error = |cause| Error::Write { file: STDOUT.into(), cause };
    let mut writer = RowWriter::new(io::stdout().lock(), format, settings).map_err(to_write_error)?;
    while let Some(page) = crawl.next().await? {
        writer.write(&page).map_err(to_write_error)?;
        // In a shared crawl no later run repeats the rows that were acknowledged but still buffered.
        if page.fetched_at.is_some() || settings.store.is_some() {
            writer.flush().map_err(to_write_error)?;
        }
    }
    writer.finish().map_err(to_write_error)
}

/// False for a run that only finished an interrupted pass whose pages were all fetched already.
fn fetched_nothing(summary: &Summary) -> bool {
    summary.fetched_in_run == 0 && (summary.fetched_in_pass == 0 || summary.origins_held_back > 0)
}

fn get_exit_code(summary: &Summary) -> Exit {
    match summary.stop_reason {
        _ if fetched_nothing(summary) => Exit::Failed,
        StopReason::Complete if summary.origins_held_back > 0 => Exit::LeftPending,
        _ => Exit::Success,
    }
}

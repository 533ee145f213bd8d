//! The summary printed after a crawl, and formatting shared with progress and `status`.

use std::path::Path;
use std::time::Duration;

use indicatif::HumanCount;
use mannerly::{BusyHost, Counts, QueueEstimate, StopReason, StoreLocation, Summary, SuspendedOrigin};

use crate::terminal::print_message;

/// Formats the counts of completed URLs, such as `12 fetched, 1 failed`.
pub fn format_completed_counts(counts: &Counts) -> String {
    let other_counts = [
        (counts.redirected, "redirected"),
        (counts.blocked, "blocked"),
        (counts.failed, "failed"),
        (counts.skipped, "skipped"),
    ];
    let other_counts = other_counts.into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = [(counts.fetched, "fetched")]
        .into_iter()
        .chain(other_counts)
        .map(|(count, name)| format!("{} {name}", HumanCount(count)))
        .collect();
    parts.join(", ")
}

/// Formats the counts of completed and pending URLs.
pub fn format_counts(counts: &Counts) -> String {
    let pending = if counts.pending > 0 { format!(", {} pending", HumanCount(counts.pending)) } else { String::new() };
    format_completed_counts(counts) + &pending
}

pub fn format_skip_counts(counts: &Counts) -> impl Iterator<Item = String> {
    counts
        .skipped_for
        .iter()
        .map(|(cause, count)| format!("{} skipped {}", HumanCount(*count), describe_skip_cause(cause)))
}

pub fn format_suspended_origins(listed: &[SuspendedOrigin], origin_count: u64) -> impl Iterator<Item = String> {
    let unlisted_count = origin_count - listed.len() as u64;
    let overflow_line =
        format!("and {} more origins are suspended; the pages list has each reason", HumanCount(unlisted_count));
    let lines = listed.iter().map(|suspended| {
        format!("{}: {} pending: {}", suspended.origin, HumanCount(suspended.pending), suspended.reason)
    });
    lines.chain((unlisted_count > 0).then_some(overflow_line))
}

pub fn format_busy_host(host: &BusyHost) -> String {
    format!(
        "{}: {} queued, waits for {} ({})",
        host.host,
        HumanCount(host.queued),
        host.waits_for,
        format_duration(host.wait)
    )
}

pub fn format_time_left(estimate: &QueueEstimate) -> Option<String> {
    (estimate.busy_hosts > 0)
        .then(|| format!("about {} left", format_duration(estimate.time_left.max(Duration::from_secs(1)))))
}

/// Formats `duration` in at most two units, such as `400 ms` or `3 min 20 s`.
pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        1..10 => format!("{} s", (duration.as_millis() / 100) as f64 / 10.0),
        seconds @ 10..60 => format!("{seconds} s"),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} d {} h", HumanCount(seconds / 86_400), seconds / 3600 % 24),
    }
}

pub fn print_summary(summary: &Summary, elapsed: Duration, location: &StoreLocation, output: Option<&Path>) {
    // Pages that a new --exclude or a limit kept from being refreshed remain in the list.
    let mut counts = summary.counts.clone();
    let unrefreshed_count = if summary.is_refresh { counts.fetched.saturating_sub(summary.fetched_in_pass) } else { 0 };
    counts.fetched -= unrefreshed_count;
    let counts = &counts;
    let verb = match summary.stop_reason {
        StopReason::Complete if summary.is_refresh => "Refreshed in",
        StopReason::Complete => "Finished in",
        StopReason::TimeLimit => "Reached --max-time after",
        StopReason::Stopped => "Stopped after",
    };
    print_message(format_args!("{verb} {:.1} s: {}", elapsed.as_secs_f64(), format_counts(counts)));
    if unrefreshed_count > 0 {
        print_message(format_args!(
            "  {} kept from earlier passes, and not requested again",
            HumanCount(unrefreshed_count)
        ));
    }
    for line in format_skip_counts(counts)
        .chain(format_cut_patterns(summary))
        .chain(format_suspended_origins(&summary.held_back, summary.origins_held_back))
    {
        print_message(format_args!("  {line}"));
    }
    if summary.dropped_sitemap_entries > 0 {
        print_message(format_args!(
            "  {} dropped from sitemaps and feeds (an entry without a valid URL, or beyond the protocol's limits)",
            HumanCount(summary.dropped_sitemap_entries)
        ));
    }
    for (seed, reason) in summary
        .unproductive_seeds
        .iter()
        .filter(|(_, reason)| summary.held_back.iter().all(|suspended| suspended.reason != *reason))
    {
        print_message(format_args!("  {seed}: {reason}"));
    }
    if let Some(output) = output {
        print_message(format_args!("Pages: {}", output.display()));
    }
    let next_step = match summary.stop_reason {
        StopReason::Complete if summary.origins_held_back > 0 => {
            "the same command retries the pending URLs, and refreshes the rest"
        }
        StopReason::Complete if ["limit", "depth"].iter().any(|cause| counts.skipped_for.contains_key(*cause)) => {
            "a higher limit resumes it; the same command refreshes it"
        }
        StopReason::Complete => "the same command refreshes it",
        StopReason::TimeLimit | StopReason::Stopped => "the same command resumes it",
    };
    print_message(format_args!("Crawl: {location} ({next_step})"));
}

fn format_cut_patterns(summary: &Summary) -> impl Iterator<Item = String> {
    let lines = summary.cut_patterns.iter().map(|cut| {
        let (skipped_count, remedy) = (HumanCount(cut.skipped), cut.format_remedy());
        format!(
            "trap {}: {skipped_count} skipped after {}, such as {} ({remedy})",
            cut.pattern, cut.evidence, cut.example
        )
    });
    let unlisted_count = summary.unlisted_cut_pattern_count;
    let overflow_line = format!("and {} more trap patterns; `mannerly report` lists them", HumanCount(unlisted_count));
    lines.chain((unlisted_count > 0).then_some(overflow_line))
}

fn describe_skip_cause(cause: &str) -> &str {
    match cause {
        "scope" => "as out of scope (--scope widens it)",
        "filter" => "by --include or --exclude",
        "depth" => "by --max-depth (raise it to resume)",
        "limit" => "by a page limit (raise it to resume)",
        "nofollow" => "as nofollow",
        "trap" => "as a trap (each row's reason names the --allow-trap that disables it)",
        "action" => "as a logout or an action on the account (--allow-action permits one)",
        "opt-out" => "by the opt-out list",
        "private" => "at private addresses (--allow-private permits them)",
        other => other,
    }
}

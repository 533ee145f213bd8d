use std::time::Duration;

use clap::Args;
use indicatif::{HumanBytes, HumanCount};
use mannerly::{Receipt, RunState, Status};

use super::location::CrawlFlags;
use crate::exit::{Exit, Result};
use crate::output::{BOLD, DIM, Output, OutputFlag, PLAIN, SUCCESS, WARNING};
use crate::summary;
use crate::terminal::Verbosity;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    crawl: CrawlFlags,
    /// Print the politeness receipt: measured request statistics for each host
    #[arg(long)]
    hosts: bool,
    #[command(flatten)]
    output: OutputFlag,
}

pub fn run(arguments: &Arguments, verbosity: Verbosity) -> Result {
    let (mut crawl, mut output) = (arguments.crawl.open()?, arguments.output.open_spooled(verbosity));
    if arguments.hosts {
        for receipt in crawl.receipts() {
            output.print_record(&receipt?, print_receipt);
            if output.is_closed() {
                break;
            }
        }
    } else {
        output.print_record(&crawl.status()?, print_status);
    }
    drop(crawl);
    output.close().map(|()| Exit::Success)
}

fn print_status(output: &mut Output, status: &Status) {
    let (style, next_step) = match status.state {
        RunState::Running => (SUCCESS, ""),
        RunState::Finished => (SUCCESS, "; the same command refreshes it"),
        RunState::Interrupted => (WARNING, "; the same command resumes it"),
    };
    let seed = status.seed.as_ref().map(|seed| format!(" of {seed}")).unwrap_or_default();
    output.print_line(&[(PLAIN, &format_args!("The crawl{seed} is ")), (style, &status.state), (PLAIN, &next_step)]);
    output.print_field("Pass", format_args!("{}, started {}", status.pass, status.began_at));
    output.print_field("URLs", summary::format_counts(&status.counts));
    summary::format_skip_counts(&status.counts).for_each(|line| output.print_field("", line));
    output.print_field(
        "Requests",
        format_args!("{}, with {} received", HumanCount(status.requests), HumanBytes(status.bytes)),
    );
    if let Some(time_left) = summary::format_time_left(&status.queue_estimate) {
        output.print_field("Estimate", format_args!("{time_left} for the URLs queued now"));
    }
    status.queue_estimate.busiest.iter().for_each(|host| output.print_field("Busy", summary::format_busy_host(host)));
    summary::format_suspended_origins(&status.held_back, status.origins_held_back)
        .for_each(|line| output.print_field("Suspended", line));
}

fn print_receipt(output: &mut Output, host: &Receipt) {
    let format_millis = |millis| summary::format_duration(Duration::from_millis(millis));
    output.print_line(&[(BOLD, &host.host_names.join(" and "))]);
    output.print_field(
        "Requests",
        format_args!("{}, with {} received", HumanCount(host.requests), HumanBytes(host.bytes)),
    );
    if host.unsent > 0 {
        output.print_field("Not sent", format_args!("{}, no connection was established", HumanCount(host.unsent)));
    }
    if let Some(gap) = host.min_gap_ms {
        output.print_field(
            "Politeness",
            format_args!("at least {} ms apart, at most {} in flight", HumanCount(gap), host.most_at_once),
        );
    }
    if let Some(seconds) = host.crawl_delay {
        output.print_field("Crawl-delay", format_args!("{seconds} s"));
    }
    if host.pauses > 0 {
        output.print_field(
            "Retry-After",
            format_args!("{} obeyed, {} in total", HumanCount(host.pauses), format_millis(host.paused_ms)),
        );
    }
    output.print_field("Blocked", HumanCount(host.blocked));
    if host.earlier_robots > 0 {
        output.print_field("robots.txt", format_args!("{} earlier versions", HumanCount(host.earlier_robots)));
    }
    for file in &host.robots {
        output.print_field(
            "robots.txt",
            format_args!("{} returned HTTP {} at {}", file.origin, file.status, file.fetched_at),
        );
        if let Some(hash) = &file.sha256 {
            output.print_line(&[(DIM, &format_args!("{:15}SHA-256 {hash}", ""))]);
        }
    }
}

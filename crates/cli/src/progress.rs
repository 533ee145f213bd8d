//! Live progress: a redrawn display on a terminal, and otherwise one log line every 5 seconds.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use mannerly::{Activity, BusyHost, Counts, CrawlHandle, QueueEstimate};
use serde::Serialize;

use crate::summary;
use crate::terminal::{self, escape_control_characters};

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const LOG_INTERVAL: Duration = Duration::from_secs(5);
/// The sliding window over which the request rate is computed.
const RATE_WINDOW: Duration = Duration::from_secs(10);

#[derive(Serialize)]
struct Progress {
    elapsed_ms: u128,
    #[serde(flatten)]
    counts: Counts,
    requests: u64,
    bytes: u64,
    requests_per_second: f64,
    #[serde(flatten)]
    queue_estimate: QueueEstimate,
}

/// Displays the progress of `crawl` until the future is dropped.
pub async fn show_progress(crawl: CrawlHandle) {
    let (start_time, display) =
        (Instant::now(), terminal::get_progress_display().map(|display| display.add(create_spinner())));
    let mut samples = VecDeque::from([(Duration::ZERO, 0)]);
    loop {
        tokio::time::sleep(if display.is_some() { REDRAW_INTERVAL } else { LOG_INTERVAL }).await;
        let (elapsed, Activity { traffic, queue_estimate, .. }) = (start_time.elapsed(), crawl.activity());
        let (window_start, earlier_request_count) = samples.front().copied().unwrap_or_default();
        samples.push_back((elapsed, traffic.requests()));
        samples.retain(|(time, _)| elapsed - *time < RATE_WINDOW);
        let progress = Progress {
            elapsed_ms: elapsed.as_millis(),
            counts: crawl.progress(),
            requests: traffic.requests(),
            bytes: traffic.bytes,
            requests_per_second: traffic.requests().saturating_sub(earlier_request_count) as f64
                / (elapsed - window_start).as_secs_f64(),
            queue_estimate,
        };
        match &display {
            Some(display) => display.set_message(escape_control_characters(&progress.format_display())),
            None => terminal::print_structured_message(
                format_args!("{}: {}", summary::format_duration(elapsed), progress.format_log_line()),
                &progress,
            ),
        }
    }
}

fn create_spinner() -> ProgressBar {
    // Avoids indicatif's own colours, which it disables even for an empty NO_COLOR.
    let green = if terminal::has_colour() { AnsiColor::Green.on_default() } else { Style::new() };
    let template = format!("{green}{{spinner}}{green:#} {{elapsed}} {{msg}}");
    let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let spinner = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(REDRAW_INTERVAL);
    spinner
}

impl Progress {
    fn format_log_line(&self) -> String {
        let busiest = self.queue_estimate.busiest.first().map(|host| format!("; {}", summary::format_busy_host(host)));
        format!(
            "{}; {}{}",
            summary::format_completed_counts(&self.counts),
            self.format_rate(),
            busiest.unwrap_or_default()
        )
    }

    fn format_display(&self) -> String {
        let hosts = self
            .queue_estimate
            .busiest
            .iter()
            .map(|host: &BusyHost| format!("\n  {}", summary::format_busy_host(host)));
        let other_hosts = self.queue_estimate.busy_hosts - self.queue_estimate.busiest.len() as u64;
        let other_hosts = (other_hosts > 0).then(|| format!("\n  and {} more hosts", HumanCount(other_hosts)));
        let header = format!(
            "{}\n  {}, {} received",
            summary::format_completed_counts(&self.counts),
            self.format_rate(),
            HumanBytes(self.bytes)
        );
        [header].into_iter().chain(hosts).chain(other_hosts).collect()
    }

    fn format_rate(&self) -> String {
        let time_left = summary::format_time_left(&self.queue_estimate)
            .map(|time_left| format!(", {time_left}"))
            .unwrap_or_default();
        format!("{:.1} requests/s, {} queued{time_left}", self.requests_per_second, HumanCount(self.counts.pending))
    }
}

//! Per-agent request statistics.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use mannerly_robots::Robots;
use serde::Serialize;

use super::entry::{Entry, Time};
use super::excerpt::excerpt;
use super::identity::{AgentKind, Identity};

const MAX_EXAMPLES: usize = 5;
const MILLIS_PER_SECOND: i64 = 1000;
const MILLIS_PER_MINUTE: i64 = 60 * MILLIS_PER_SECOND;

/// The statistics of one agent. It serializes as a row of `audit --json`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AgentStatistics {
    /// The product token, or in parentheses the name of a shared row.
    pub agent: String,
    /// The kind of client.
    pub kind: AgentKind,
    /// The number of requests.
    pub requests: u64,
    /// Whether it requested `/robots.txt`.
    pub read_robots: bool,
    /// The number of requests for disallowed URLs.
    pub violations: u64,
    /// The first five of those URLs.
    pub examples: Vec<String>,
    /// The maximum number of requests in one calendar minute.
    pub peak_per_minute: u32,
    /// The `Crawl-delay` that applies to it, in seconds.
    pub crawl_delay: Option<f64>,
    /// The number of requests, except for robots.txt, that followed the previous one by less than `crawl_delay`.
    pub crawl_delay_breaches: u64,
}

#[derive(Debug)]
pub(super) struct AgentCounter {
    row: AgentStatistics,
    robots: Arc<Robots>,
    delay: Option<Duration>,
    counts_by_minute: HashMap<i64, u32>,
    /// Request times, recorded only if `delay` is set. `finish` sorts them, since logs are in order of response
    /// completion.
    times: Vec<Time>,
}

impl AgentCounter {
    pub fn new(Identity { kind, name }: Identity<'_>, robots: Arc<Robots>) -> Self {
        let delay = robots.crawl_delay().filter(|delay| kind == AgentKind::Bot && !delay.is_zero());
        let row = AgentStatistics {
            agent: name.into(),
            kind,
            requests: 0,
            read_robots: false,
            violations: 0,
            examples: Vec::new(),
            peak_per_minute: 0,
            crawl_delay: delay.map(|delay| delay.as_secs_f64()),
            crawl_delay_breaches: 0,
        };
        Self { row, robots, delay, counts_by_minute: HashMap::default(), times: Vec::new() }
    }

    pub fn record_request(&mut self, entry: &Entry<'_>) {
        let row = &mut self.row;
        row.requests += 1;
        let minute_count = self.counts_by_minute.entry(entry.timestamp.0.div_euclid(MILLIS_PER_MINUTE)).or_default();
        *minute_count = minute_count.saturating_add(1);
        row.peak_per_minute = row.peak_per_minute.max(*minute_count);

        let Some(path) = entry.path.as_deref() else { return };
        if path.split('?').next() == Some("/robots.txt") {
            row.read_robots = true;
            return;
        }
        self.times.extend(self.delay.map(|_| entry.timestamp));
        if row.kind != AgentKind::Browser && !self.robots.verdict(path).allowed() {
            row.violations += 1;
            if row.examples.len() < MAX_EXAMPLES && !row.examples.iter().any(|example| example == excerpt(path)) {
                row.examples.push(excerpt(path).into());
            }
        }
    }

    pub fn finish(mut self) -> AgentStatistics {
        let mut delay = self.delay.map_or(0, |delay| delay.as_millis() as i64);
        // With one-second resolution an interval may be up to a second longer than logged, so only certain breaches
        // count.
        if self.times.iter().all(|time| time.0 % MILLIS_PER_SECOND == 0) {
            delay -= delay % MILLIS_PER_SECOND;
        }
        self.times.sort_unstable();
        let intervals =
            self.times.iter().zip(self.times.iter().skip(1)).map(|(first, next)| next.0.saturating_sub(first.0));
        AgentStatistics {
            crawl_delay_breaches: intervals.filter(|interval| *interval < delay).count() as u64,
            ..self.row
        }
    }
}

//! The report: one self-contained HTML page. The templates escape all text.

mod chart;
mod format;
mod sample;
mod sections;
mod statistics;
mod table;

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::SystemTime;

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mannerly_core::PageUrl;
use mannerly_core::model::timeline;
use sha2::{Digest, Sha256};

use self::chart::{BarChart, LineChart, Severity};
use self::format::{format_count, format_timestamp};
use self::statistics::RecordStatistics;
use self::table::Table;
use crate::error::{Result, map_write_error};
use crate::export::replace_file;
use crate::query::{Counts, CrawlSnapshot, RunState, Status, get_status};

const STYLE: &str = include_str!("report.css");
const SCRIPT: &str = include_str!("report.js");

#[derive(Template)]
#[template(path = "report.html")]
struct Report {
    site_name: String,
    status: Status,
    started_at: String,
    generated_at: String,
    outcome_totals: Vec<OutcomeTotal>,
    timeline_chart: Option<LineChart>,
    bar_charts: [BarChart; 3],
    tables: Vec<Table>,
    /// For the Content Security Policy, which allows only this script and no network request.
    script_hash: String,
}

struct OutcomeTotal {
    label: &'static str,
    value: String,
    severity: Severity,
}

/// Writes the report to `file`, which is replaced atomically.
pub(crate) fn write_report_file(snapshot: &mut CrawlSnapshot, file: &Path) -> Result<()> {
    replace_file(file, |output| write_report(snapshot, output, file))
}

/// Writes the report to `output`. `name` identifies `output` in error messages.
pub(crate) fn write_report(snapshot: &mut CrawlSnapshot, output: impl Write, name: &Path) -> Result<()> {
    let status = get_status(snapshot)?;
    let statistics = RecordStatistics::collect(snapshot)?;
    let report = Report {
        site_name: format_site_name(&snapshot.state().settings_snapshot.seeds),
        started_at: format_timestamp(status.began_at),
        generated_at: format_timestamp(SystemTime::now().into()),
        outcome_totals: build_outcome_totals(&status.counts),
        timeline_chart: LineChart::new(&timeline::read(snapshot.counters())),
        bar_charts: [
            BarChart::from_statuses(&statistics.status_counts),
            BarChart::from_depths(&statistics.depth_counts),
            BarChart::from_latencies(&statistics.latency_counts),
        ],
        tables: sections::build_tables(snapshot, &status, statistics)?,
        script_hash: STANDARD.encode(Sha256::digest(SCRIPT)),
        status,
    };
    let mut output = BufWriter::new(output);
    report.write_into(&mut output).and_then(|()| output.flush()).map_err(map_write_error(name))
}

fn format_site_name(seeds: &[PageUrl]) -> String {
    match seeds {
        [] => "Crawl".to_owned(),
        [first, rest @ ..] if rest.iter().all(|seed| seed.host() == first.host()) => first.host().to_owned(),
        [first, ..] => format!("{} and other sites", first.host()),
    }
}

fn build_outcome_totals(counts: &Counts) -> Vec<OutcomeTotal> {
    let build_total = |label, count, severity| OutcomeTotal {
        label,
        value: format_count(count),
        severity: if count > 0 { severity } else { Severity::Neutral },
    };
    vec![
        build_total("fetched", counts.fetched, Severity::Success),
        build_total("failed", counts.failed, Severity::Error),
        build_total("redirected", counts.redirected, Severity::Neutral),
        build_total("blocked", counts.blocked, Severity::Warning),
        build_total("skipped", counts.skipped, Severity::Neutral),
        build_total("pending", counts.pending, Severity::Warning),
    ]
}

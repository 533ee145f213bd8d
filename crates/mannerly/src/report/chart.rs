//! The data of the report's charts, which the template renders.

use std::collections::BTreeMap;
use std::time::Duration;

use super::format::{format_count, format_duration};
use crate::query::LATENCY_BOUNDS_MS;

const MAX_BARS: usize = 11;

/// Determines the colour of a total or a bar.
#[derive(Clone, Copy)]
pub(super) enum Severity {
    Neutral,
    Success,
    Warning,
    Error,
}

impl Severity {
    pub fn css_class(&self) -> &'static str {
        match self {
            Self::Neutral => "neutral",
            Self::Success => "success",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

pub(super) struct BarChart {
    pub title: &'static str,
    pub bars: Vec<Bar>,
}

pub(super) struct Bar {
    pub label: String,
    pub count: u64,
    /// Relative to the longest bar.
    pub width_percent: u64,
    pub severity: Severity,
}

impl BarChart {
    /// The key `None` in `status_counts` is a request without a response.
    pub fn from_statuses(status_counts: &BTreeMap<Option<u16>, u64>) -> Self {
        let mut most_common: Vec<_> = status_counts.iter().collect();
        most_common.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
        let other_count = most_common.drain(most_common.len().min(MAX_BARS - 1)..).map(|(_, count)| count).sum();
        most_common.sort_by_key(|(status, _)| status.unwrap_or(u16::MAX));
        let bars = most_common.into_iter().map(|(status, count)| {
            let severity = match status {
                Some(..300) => Severity::Success,
                Some(300..400) => Severity::Neutral,
                _ => Severity::Error,
            };
            (status.map_or("no response".to_owned(), |status| status.to_string()), *count, severity)
        });
        let other_bar = (other_count > 0).then(|| ("others".to_owned(), other_count, Severity::Neutral));
        Self::new("URLs by HTTP status", bars.chain(other_bar))
    }

    pub fn from_depths(depth_counts: &BTreeMap<u32, u64>) -> Self {
        let width = depth_counts.last_key_value().map_or(0, |(max_depth, _)| *max_depth) / MAX_BARS as u32 + 1;
        let mut buckets = BTreeMap::<u32, u64>::new();
        depth_counts.iter().for_each(|(depth, count)| *buckets.entry(depth / width * width).or_default() += count);
        let format_label = |start: u32| {
            if width == 1 { start.to_string() } else { format!("{start}–{}", start.saturating_add(width - 1)) }
        };
        let bars = buckets.into_iter().map(|(start, count)| (format_label(start), count, Severity::Neutral));
        Self::new("Pages by link depth", bars)
    }

    /// `counts` has one element for each of [`LATENCY_BOUNDS_MS`], and one for longer durations.
    pub fn from_latencies(counts: &[u64]) -> Self {
        let bounded =
            LATENCY_BOUNDS_MS.map(|bound| (format!("≤ {}", format_duration(Duration::from_millis(bound))), bound));
        let buckets = bounded.into_iter().chain([("longer".to_owned(), u64::MAX)]).zip(counts);
        let bars = buckets.map(|((label, bound), count)| {
            (label, *count, if bound > 1000 { Severity::Warning } else { Severity::Neutral })
        });
        let end_index = counts.iter().rposition(|count| *count > 0).map_or(0, |last| last + 1);
        Self::new("URLs by response time", bars.take(end_index).skip_while(|(_, count, _)| *count == 0))
    }

    fn new(title: &'static str, bars: impl Iterator<Item = (String, u64, Severity)>) -> Self {
        let bars: Vec<_> = bars.collect();
        let max_count = bars.iter().map(|(_, count, _)| *count).max().unwrap_or(0).max(1);
        let build_bar = |(label, count, severity): (_, u64, _)| Bar {
            label,
            count,
            width_percent: (count * 100).div_ceil(max_count),
            severity,
        };
        Self { title, bars: bars.into_iter().map(build_bar).collect() }
    }
}

/// The cumulative count of completed URLs over time, in an SVG view box of 1000 by 100.
pub(super) struct LineChart {
    pub points: String,
    pub y_max_label: String,
    pub y_mid_label: String,
    pub x_mid_label: String,
    pub x_max_label: String,
}

impl LineChart {
    /// Returns `None` if `timeline` is empty.
    pub fn new(timeline: &[(Duration, u64)]) -> Option<Self> {
        let &(duration, total) = timeline.last()?;
        let format_point = |&(elapsed, count): &(Duration, u64)| {
            let (x, y) = (1000.0 * elapsed.div_duration_f64(duration), 100.0 - 100.0 * count as f64 / total as f64);
            format!(" {x:.1},{y:.1}")
        };
        Some(Self {
            points: ["0,100".to_owned()].into_iter().chain(timeline.iter().map(format_point)).collect(),
            y_max_label: format_count(total),
            y_mid_label: if total % 2 == 0 || total > 100 { format_count(total / 2) } else { String::new() },
            x_mid_label: format_duration(duration / 2),
            x_max_label: format_duration(duration),
        })
    }
}

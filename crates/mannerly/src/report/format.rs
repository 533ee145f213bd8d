//! Formats counts, times and text for display in the report.

use std::time::Duration;

use mannerly_core::Timestamp;

const MAX_TEXT_CHARS: usize = 300;

/// Formats `count` with thousands separators.
pub(super) fn format_count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", format_count(count / 1000), count % 1000),
    }
}

/// Formats `duration` in a single unit, such as `2.5 s`.
pub(super) fn format_duration(duration: Duration) -> String {
    let (unit_seconds, unit) = match duration.as_secs() {
        0 => (0.001, "ms"),
        1..120 => (1.0, "s"),
        120..7200 => (60.0, "min"),
        7200..172_800 => (3600.0, "h"),
        _ => (86_400.0, "days"),
    };
    format!("{} {unit}", (10.0 * duration.as_secs_f64() / unit_seconds).round() / 10.0)
}

/// Formats `timestamp` in UTC, with minute precision.
pub(super) fn format_timestamp(timestamp: Timestamp) -> String {
    let time = jiff::Timestamp::from_microsecond(timestamp.as_micros()).unwrap_or_default();
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// Truncates `text` to [`MAX_TEXT_CHARS`] characters, and appends an ellipsis if it was longer.
pub(super) fn truncate_text(text: &str) -> String {
    let mut characters = text.chars();
    let mut truncated: String = characters.by_ref().take(MAX_TEXT_CHARS).collect();
    truncated.extend(characters.next().map(|_| '…'));
    truncated
}

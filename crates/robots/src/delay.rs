//! Parses the values of `Crawl-delay` and `Request-rate`.

use std::time::Duration;

use crate::syntax::{Directive, Key};

const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Returns the delay between requests, if `directive` is a `Crawl-delay` or `Request-rate` with a valid value.
pub(crate) fn parse_delay(directive: &Directive<'_>) -> Option<Duration> {
    let value = str::from_utf8(directive.value).ok()?;
    let delay = match directive.key {
        Key::CrawlDelay => parse_seconds(value)?,
        Key::RequestRate => {
            let (requests, period) = value.split_once('/')?;
            let requests = requests.trim().parse::<f64>().ok().filter(|&requests| requests > 0.0)?;
            parse_seconds(period.trim_start())? / requests
        }
        _ => return None,
    };
    (delay >= 0.0).then(|| Duration::try_from_secs_f64(delay).map_or(MAX_DELAY, |delay| delay.min(MAX_DELAY)))
}

/// Parses a number and an optional unit. Trailing text, such as a time range, is ignored.
fn parse_seconds(text: &str) -> Option<f64> {
    let is_numeric = |c: char| c.is_ascii_digit() || matches!(c, '.' | ',' | '+' | '-' | 'e' | 'E');
    let (number, rest) = text.split_at(text.find(|c| !is_numeric(c)).unwrap_or(text.len()));
    let unit = rest.trim_start().split(|c: char| !c.is_ascii_alphabetic()).next()?;
    let scale = match unit.to_ascii_lowercase().as_str() {
        "ms" => 0.001,
        "m" | "min" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3600.0,
        "d" | "day" | "days" => 86400.0,
        _ => 1.0,
    };
    Some(number.replace(',', ".").parse::<f64>().ok()? * scale)
}

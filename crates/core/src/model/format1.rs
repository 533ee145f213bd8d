//! Reads the JSON of store format 1, in which reasons are message text.
//!
//! This is the only module that parses such text. Its string literals are part of format 1 and never change.
//! A converted reason displays exactly the stored text: if the parsed value would display differently, or the text is
//! unknown, the result is a `Format1` variant that holds the text and its class.
//!
//! The JSON of the crawl state, scope changes, robots.txt files and extracts needs no conversion.

use serde::Serialize;
use serde_json::{Result, Value};

use crate::model::fetch_error::{FaultKind, FetchError};
use crate::model::message::HostMessage;
use crate::model::outcome::{BlockKind, BlockReason};
use crate::model::politeness::SuspensionReason;
use crate::model::record::UrlRecord;
use crate::model::state::HostState;
use crate::model::suspension::SuspensionCause;
use crate::model::usage::{Convention, Signal, Source, Use};
use crate::{PageUrl, Timestamp};

const RESERVED_PREFIX: &str = "reserved against ";
const DENIED_PREFIX: &str = "robots.txt answered ";

/// Parses a URL's record. The rank is not part of the JSON.
pub fn parse_record(json: &str) -> Result<UrlRecord> {
    let mut record: Value = serde_json::from_str(json)?;
    convert_text(&mut record, "/outcome/blocked", convert_block_reason)?;
    convert_text(&mut record, "/outcome/failed", convert_fetch_error)?;
    serde_json::from_value(record)
}

pub fn parse_host_state(json: &str) -> Result<HostState> {
    let mut host: Value = serde_json::from_str(json)?;
    convert_text(&mut host, "/trouble/reason", convert_suspension_cause)?;
    for origin in host.get_mut("origins").and_then(Value::as_array_mut).into_iter().flatten() {
        convert_text(origin, "/trouble/reason", convert_suspension_cause)?;
    }
    serde_json::from_value(host)
}

/// Parses an array of messages for one host.
pub fn parse_messages(json: &str) -> Result<Vec<HostMessage>> {
    let mut messages: Vec<Value> = serde_json::from_str(json)?;
    for message in &mut messages {
        convert_text(message, "/robots_unreachable/cause", convert_fetch_error)?;
    }
    messages.into_iter().map(serde_json::from_value).collect()
}

/// Replaces the string at `pointer`, if there is one, with the JSON of its typed value.
fn convert_text<T: Serialize>(document: &mut Value, pointer: &str, convert: fn(&str) -> T) -> Result<()> {
    if let Some(value) = document.pointer_mut(pointer)
        && let Some(text) = value.as_str()
    {
        *value = serde_json::to_value(convert(text))?;
    }
    Ok(())
}

fn convert_block_reason(text: &str) -> BlockReason {
    parse_block_reason(text).filter(|reason| reason.to_string() == text).unwrap_or_else(|| {
        // The prefix alone decided in format 1 whether content is withheld.
        let kind = match text {
            _ if text.starts_with(RESERVED_PREFIX.trim_end()) => BlockKind::Reserved,
            _ if text.starts_with(DENIED_PREFIX) => BlockKind::RobotsDenied,
            _ => BlockKind::RobotsRule,
        };
        BlockReason::Format1 { kind, text: text.to_owned() }
    })
}

fn parse_block_reason(text: &str) -> Option<BlockReason> {
    if let Some(rest) = text.strip_prefix("robots.txt line ") {
        let (line, rule) = rest.split_once(": ")?;
        return Some(BlockReason::RobotsRule { line: line.parse().ok()?, rule: rule.to_owned() });
    }
    if let Some(rest) = text.strip_prefix(DENIED_PREFIX) {
        return Some(BlockReason::RobotsDenied { status: rest.split_once(',')?.0.parse().ok()? });
    }
    let (purpose, signal) = text.strip_prefix(RESERVED_PREFIX)?.split_once(" by ")?;
    let (source, rest) = signal.split_once(": ")?;
    let (name, value) = rest.split_once(": ")?;
    let source = match source {
        "robots.txt" => Source::RobotsTxt,
        "a header" => Source::Header,
        "a meta tag" => Source::Meta,
        _ => return None,
    };
    let purpose: Use = serde_json::from_value(purpose.into()).ok()?;
    let name: Convention = serde_json::from_value(name.into()).ok()?;
    Some(BlockReason::Reserved { purpose, signal: Signal { source, name, value: value.to_owned() } })
}

fn convert_fetch_error(text: &str) -> FetchError {
    let (kind, status) = match parse_fetch_error(text) {
        Some(error) if error.to_string() == text => return error,
        Some(error) => (error.kind(), error.status()),
        None => (FaultKind::Broken, None),
    };
    FetchError::Format1 { kind, status, text: text.to_owned() }
}

fn parse_fetch_error(text: &str) -> Option<FetchError> {
    let (label, detail) = text.split_once(": ").map_or((text, String::new()), |(label, rest)| (label, rest.into()));
    Some(match label {
        "DNS knows no such host" => FetchError::NoSuchHost,
        "the DNS lookup failed" => FetchError::Dns(detail),
        "cannot connect" => FetchError::Connect(detail),
        "TLS failed" => FetchError::Tls(detail),
        "the answer was cut short or is not HTTP" => FetchError::InvalidResponse(detail),
        "the request cannot be made" => FetchError::InvalidRequest(detail),
        "the body cannot be decompressed" => FetchError::Decompression(detail),
        "the compressed body is cut short" => FetchError::TruncatedCompressedBody,
        "reading it set off a bug in mannerly; please report this URL" => FetchError::ParserPanic,
        _ => {
            if let Some(rest) = label.strip_prefix("HTTP ") {
                let status = rest.split(' ').next()?.parse().ok()?;
                match rest {
                    _ if rest.ends_with(" without a Location") => FetchError::MissingLocation { status },
                    _ if rest.ends_with(" cannot be followed") => FetchError::InvalidRedirect { status, cause: detail },
                    _ => FetchError::Status(status),
                }
            } else if let Some(timeout) = strip_affixes(text, "timed out after ", " (--timeout)") {
                FetchError::Timeout(humantime::parse_duration(timeout).ok()?)
            } else if let Some(limit) = strip_affixes(text, "more than ", " redirects") {
                FetchError::TooManyRedirects { limit: limit.parse().ok()? }
            } else if let Some(host) = strip_affixes(text, "it redirects to ", ", which is not to be asked now") {
                FetchError::RedirectTargetUnavailable { host: host.to_owned() }
            } else {
                let address = text.strip_suffix(" is a private address (--allow-private permits it)")?;
                FetchError::Private(address.parse().ok()?)
            }
        }
    })
}

fn convert_suspension_cause(text: &str) -> SuspensionCause {
    match parse_suspension_cause(text) {
        Some(cause) if cause.to_string() == text => cause,
        parsed => SuspensionCause::Format1 { parsed: parsed.map(Box::new), text: text.to_owned() },
    }
}

fn parse_suspension_cause(text: &str) -> Option<SuspensionCause> {
    let mut last_error = None;
    let reason = if let Some(rest) = text.strip_prefix("robots.txt asks for a Crawl-delay of ") {
        let (delay, until) = rest.split_once(", too long to wait for; run again after ")?;
        SuspensionReason::CrawlDelay { delay: humantime::parse_duration(delay).ok()?, until: parse_timestamp(until)? }
    } else if let Some(until) = text.strip_prefix("the host asked for a pause with Retry-After; run again after ") {
        SuspensionReason::RetryAfter { until: parse_timestamp(until)? }
    } else if let Some(error) = strip_affixes(text, "the host only fails (", "); run again later") {
        last_error = (error != "no answer").then(|| convert_fetch_error(error));
        SuspensionReason::Down
    } else if text.starts_with("the host answered with a bot challenge") {
        SuspensionReason::Challenge
    } else if text.starts_with("the host answered 403 ") {
        SuspensionReason::Forbidden
    } else {
        let rest = text.strip_suffix("), so nothing there may be fetched; run again when it answers")?;
        let (robots_url, cause) = rest.split_once(" is unreachable (")?;
        let robots_url = PageUrl::parse(robots_url).ok()?;
        return Some(SuspensionCause::RobotsUnreachable { robots_url, cause: convert_fetch_error(cause) });
    };
    Some(SuspensionCause::Host { reason, last_error })
}

fn parse_timestamp(text: &str) -> Option<Timestamp> {
    text.parse().ok().map(|time: jiff::Timestamp| Timestamp::from_micros(time.as_microsecond()))
}

fn strip_affixes<'a>(text: &'a str, prefix: &str, suffix: &str) -> Option<&'a str> {
    text.strip_prefix(prefix)?.strip_suffix(suffix)
}

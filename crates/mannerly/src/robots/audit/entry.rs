//! Parses access log lines: the common and combined formats of Apache and nginx, and Caddy's JSON.

use std::borrow::Cow;

use jiff::Timestamp;
use memchr::{memchr, memchr2};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub(super) enum Line<'a> {
    Request(Entry<'a>),
    /// A server message that is not a request.
    Other,
    Unreadable,
}

pub(super) struct Entry<'a> {
    pub timestamp: Time,
    pub host: Option<Cow<'a, str>>,
    /// The path and query. `None` for a malformed request.
    pub path: Option<Cow<'a, str>>,
    /// Empty if the log has none.
    pub user_agent: Cow<'a, str>,
}

/// Milliseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Time(pub i64);

#[derive(Default)]
pub(super) struct EntryParser {
    /// Caches the last timestamp, which consecutive lines often share.
    last_time: (String, Option<Time>),
}

impl EntryParser {
    pub fn parse_line<'a>(&mut self, line: &'a str) -> Line<'a> {
        // An embedded carriage return would make further lines parse as extra fields.
        let parsed = match line.as_bytes() {
            bytes if memchr(b'\r', bytes).is_some() => None,
            [b'{', ..] => parse_caddy_line(line),
            _ => self.parse_common_line(line).map(Line::Request),
        };
        parsed.unwrap_or(Line::Unreadable)
    }

    /// `[vhost:port] address ident user [time] "request" status bytes ["referer" "user-agent" ...]`
    fn parse_common_line<'a>(&mut self, line: &'a str) -> Option<Entry<'a>> {
        let (head, rest) = line.split_once("] \"")?;
        let (client_fields, time) = head.rsplit_once(" [")?;
        let (request, rest) = split_quoted_field(rest)?;
        let (status, rest) = rest.trim_start().split_once(' ')?;
        if status.len() != 3 || status.parse::<u16>().is_err() {
            return None;
        }
        let user_agent = match rest.split_once('"') {
            Some((_, rest)) => {
                let after_referer = split_quoted_field(rest)?.1.split_once('"');
                after_referer.map_or(Some(""), |(_, rest)| Some(split_quoted_field(rest)?.0))?
            }
            None => "",
        };
        let host = client_fields.split_once(' ').filter(|(first, others)| {
            others.matches(' ').count() == 2
                && first.parse::<std::net::IpAddr>().is_err()
                && strip_port(first) != *first
        });
        let target = request.split_once(' ').map(|(_, rest)| rest.rsplit_once(" HTTP/").map_or(rest, |(path, _)| path));
        Some(Entry {
            timestamp: self.parse_time_cached(time)?,
            host: host.map(|(host, _)| host.into()),
            path: target.and_then(extract_path).map(convert_log_escapes),
            user_agent: user_agent.into(),
        })
    }

    fn parse_time_cached(&mut self, text: &str) -> Option<Time> {
        if self.last_time.0 != text {
            text.clone_into(&mut self.last_time.0);
            self.last_time.1 = parse_time(text);
        }
        self.last_time.1
    }
}

fn parse_time(text: &str) -> Option<Time> {
    let time = Timestamp::strptime("%d/%b/%Y:%H:%M:%S %z", text).or_else(|_| text.parse::<Timestamp>());
    time.ok().map(|time| Time(time.as_millisecond()))
}

/// Splits `text`, which follows an opening quote, into the quoted field and the remainder.
fn split_quoted_field(text: &str) -> Option<(&str, &str)> {
    let mut offset = 0;
    loop {
        offset += memchr2(b'"', b'\\', text.as_bytes().get(offset..)?)?;
        let (field, rest) = text.split_at_checked(offset)?;
        match rest.strip_prefix('"') {
            Some(rest) => return Some((field, rest)),
            None => offset += 2,
        }
    }
}

/// Extracts the path of a request target in origin form or absolute form.
fn extract_path(target: &str) -> Option<&str> {
    if target.starts_with('/') {
        return Some(target);
    }
    let rest = target.split_once("://")?.1;
    Some(rest.find('/').and_then(|start| rest.get(start..)).unwrap_or("/"))
}

/// Converts log escapes such as `\xC3` to percent-encoding such as `%C3`.
fn convert_log_escapes(path: &str) -> Cow<'_, str> {
    if !path.contains('\\') {
        return path.into();
    }
    let parts: Vec<_> = path.split(r"\\").map(|part| part.replace(r"\x", "%").replace("\\\"", "%22")).collect();
    parts.join("%5C").into()
}

pub(super) fn strip_port(host: &str) -> &str {
    host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(host, _)| host)
}

#[derive(Deserialize)]
struct CaddyLine<'a> {
    ts: serde_json::Value,
    #[serde(borrow, default)]
    logger: Cow<'a, str>,
    msg: Option<IgnoredAny>,
    #[serde(borrow)]
    request: Option<CaddyRequest<'a>>,
}

#[derive(Deserialize)]
struct CaddyRequest<'a> {
    #[serde(borrow, default)]
    host: Cow<'a, str>,
    #[serde(borrow)]
    uri: Cow<'a, str>,
    #[serde(default)]
    headers: CaddyHeaders,
}

#[derive(Deserialize, Default)]
struct CaddyHeaders {
    #[serde(rename = "User-Agent", alias = "user-agent", default)]
    user_agent: Vec<String>,
}

fn parse_caddy_line(line: &str) -> Option<Line<'_>> {
    let CaddyLine { ts, logger, msg, request } = serde_json::from_str(line).ok()?;
    // Other loggers, such as that for errors, repeat requests that the access log has too.
    let Some(request) = request.filter(|_| logger.is_empty() || logger.starts_with("http.log.access")) else {
        return msg.map(|_| Line::Other);
    };
    let timestamp = match ts.as_f64() {
        // Caddy can be set to write seconds, milliseconds or nanoseconds.
        Some(seconds @ ..1e11) => Time((seconds * 1e3).round() as i64),
        Some(millis @ ..1e14) => Time(millis.round() as i64),
        Some(nanos) => Time((nanos / 1e6).round() as i64),
        None => parse_time(ts.as_str()?)?,
    };
    let path = if request.uri.starts_with('/') {
        Some(request.uri)
    } else {
        extract_path(&request.uri).map(|path| path.to_owned().into())
    };
    let user_agent = request.headers.user_agent.into_iter().next().unwrap_or_default().into();
    Some(Line::Request(Entry { timestamp, host: Some(request.host).filter(|host| !host.is_empty()), path, user_agent }))
}

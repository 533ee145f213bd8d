//! An HTTP response as received: headers and undecoded bytes.

use std::borrow::Cow;
use std::fmt::Debug;
use std::io;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{
    AsHeaderName, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, DATE, ETAG, HeaderMap, HeaderValue, LAST_MODIFIED,
    LOCATION, RETRY_AFTER,
};
use http::{Method, StatusCode};
use jiff::fmt::rfc2822::DateTimeParser;

use crate::model::fetch_error::FetchError;
use crate::model::record::Validators;
use crate::{PageUrl, Timestamp};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(365 * 24 * 3600);
/// Longer header values are ignored.
const MAX_HEADER_BYTES: usize = 8 << 10;
/// A stored validator holds each byte that is not UTF-8 as the private-use character at this offset.
const RAW_BYTE_OFFSET: u32 = 0x10_ff00;

#[derive(Debug, Default)]
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// `None` if the body was skipped.
    pub body: Option<Body>,
    /// Bytes of a skipped body that were read so that the connection can be reused.
    pub drained_bytes: u64,
    pub time_to_first_byte: Duration,
    /// Present only if the exchange is to be archived.
    pub sent_request: Option<Box<SentRequest>>,
}

/// The part of a request that an archive records.
#[derive(Debug)]
pub struct SentRequest {
    pub sent_at: SystemTime,
    pub method: Method,
    pub headers: HeaderMap,
    pub body: Option<Bytes>,
}

#[derive(Debug)]
pub struct Body {
    pub content: BodyContent,
    /// The maximum size in bytes, both before and after decompression.
    pub limit: u64,
    pub is_truncated: bool,
}

#[derive(Debug)]
pub enum BodyContent {
    InMemory(Bytes),
    Stored(Box<dyn StoredBody>),
}

/// A body that the fetcher keeps outside memory.
pub trait StoredBody: Debug + Send + Sync {
    fn byte_count(&self) -> usize;

    fn read_bytes(&self) -> io::Result<Vec<u8>>;
}

impl Body {
    /// Creates an untruncated body in memory.
    pub fn new(bytes: impl Into<Bytes>, limit: u64) -> Self {
        Self { content: BodyContent::InMemory(bytes.into()), limit, is_truncated: false }
    }

    /// The size as received.
    pub fn byte_count(&self) -> usize {
        match &self.content {
            BodyContent::InMemory(bytes) => bytes.len(),
            BodyContent::Stored(body) => body.byte_count(),
        }
    }

    /// Returns the bytes as received. A stored body is read again on each call.
    pub fn read_bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        match &self.content {
            BodyContent::InMemory(bytes) => Ok(Cow::Borrowed(bytes)),
            BodyContent::Stored(body) => body.read_bytes().map(Cow::Owned),
        }
    }
}

impl Response {
    /// Returns the last value of the header `name`, which is the one that browsers use.
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.get_header_bytes(name)?.utf8_chunks().next().map(|chunk| chunk.valid().trim())
    }

    /// Returns `ETag` and `Last-Modified` as text from which [`decode_validator`] restores their bytes.
    pub fn validators(&self) -> Validators {
        let encode_header = |name| {
            let characters = self.get_header_bytes(name)?.utf8_chunks().flat_map(|chunk| {
                let raw_bytes =
                    chunk.invalid().iter().filter_map(|byte| char::from_u32(RAW_BYTE_OFFSET + u32::from(*byte)));
                chunk.valid().chars().chain(raw_bytes)
            });
            Some(characters.collect()).filter(|text: &String| !text.is_empty())
        };
        Validators { etag: encode_header(ETAG), last_modified: encode_header(LAST_MODIFIED) }
    }

    pub fn is_redirect(&self) -> bool {
        matches!(self.status.as_u16(), 300..=303 | 307 | 308)
    }

    pub fn bytes_received(&self) -> u64 {
        self.body.as_ref().map_or(self.drained_bytes, |body| body.byte_count() as u64)
    }

    pub fn content_type(&self) -> Option<&str> {
        self.header(CONTENT_TYPE)
    }

    pub fn content_length(&self) -> Option<u64> {
        self.header(CONTENT_LENGTH)?.parse().ok()
    }

    /// Resolves `Location` against `request_url`. The error describes a missing or invalid `Location`.
    pub fn redirect_target(&self, request_url: &PageUrl) -> Result<PageUrl, FetchError> {
        let status = self.status.as_u16();
        let location = self
            .headers
            .get(LOCATION)
            .filter(|value| !value.is_empty())
            .ok_or(FetchError::MissingLocation { status })?;
        // Bytes that are not UTF-8 are percent-encoded, so that the server receives them unchanged.
        let chunks = location.as_bytes().utf8_chunks();
        let location: String = chunks
            .flat_map(|chunk| {
                [chunk.valid().to_owned(), url::form_urlencoded::byte_serialize(chunk.invalid()).collect()]
            })
            .collect();
        request_url.join(&location).map_err(|error| FetchError::InvalidRedirect { status, cause: error.to_string() })
    }

    pub fn max_age(&self) -> Option<Duration> {
        let values = self.headers.get_all(CACHE_CONTROL).iter().filter_map(|value| value.to_str().ok());
        let mut directives =
            values.flat_map(|value| value.split(',')).filter_map(|directive| directive.split_once('='));
        let (_, seconds) = directives.find(|(name, _)| name.trim().eq_ignore_ascii_case("max-age"))?;
        seconds.trim().trim_matches('"').parse().ok().map(Duration::from_secs)
    }

    /// Whether a bot protection service responded with a challenge page.
    pub fn is_challenge(&self) -> bool {
        ["cf-mitigated", "x-vercel-mitigated", "x-amzn-waf-action"]
            .into_iter()
            .filter_map(|name| self.header(name))
            .any(|value| value.eq_ignore_ascii_case("challenge") || value.eq_ignore_ascii_case("captcha"))
    }

    /// Returns the delay that `Retry-After` requests. `now` is used only for a date in a response without `Date`.
    pub fn retry_after(&self, now: Timestamp) -> Option<Duration> {
        let value = self.header(RETRY_AFTER)?.trim_matches('"');
        let delay = parse_delay(value).or_else(|| {
            // An HTTP date is relative to the server's clock.
            let (server_time, retry_at) = (self.header(DATE).and_then(parse_date).unwrap_or(now), parse_date(value)?);
            (retry_at >= server_time).then(|| retry_at.since(server_time))
        });
        delay.map(|delay| delay.min(MAX_RETRY_AFTER))
    }

    fn get_header_bytes(&self, name: impl AsHeaderName) -> Option<&[u8]> {
        let value = self.headers.get_all(name).iter().next_back().filter(|value| value.len() <= MAX_HEADER_BYTES)?;
        Some(value.as_bytes().trim_ascii())
    }
}

/// Converts a field of [`Response::validators`] back to the header value that the server sent.
pub fn decode_validator(text: &str) -> Option<HeaderValue> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character).checked_sub(RAW_BYTE_OFFSET) {
            Some(byte) => bytes.push(byte as u8),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    HeaderValue::from_bytes(&bytes).ok()
}

/// Parses seconds, also with a fraction, with a unit, or repeated because a proxy joined two headers.
fn parse_delay(text: &str) -> Option<Duration> {
    let text = text.split([',', ';']).next()?.trim();
    match text.parse::<f64>() {
        Ok(seconds) => (seconds >= 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(MAX_RETRY_AFTER)),
        Err(_) => humantime::parse_duration(text).ok(),
    }
}

/// Parses an HTTP date, or the RFC 2822 or RFC 3339 date that some servers send instead. The default zone is GMT.
fn parse_date(text: &str) -> Option<Timestamp> {
    let parse_rfc_2822 = |text: &str| DateTimeParser::new().relaxed_weekday(true).parse_timestamp(text).ok();
    let text = text.replace("UTC", "GMT");
    httpdate::parse_http_date(&text).ok().map(Timestamp::from).or_else(|| {
        let time = parse_rfc_2822(&text).or_else(|| parse_rfc_2822(&format!("{text} GMT")));
        Some(Timestamp::from_micros(time.or_else(|| text.parse().ok())?.as_microsecond()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_response(name: http::HeaderName, value: &[u8]) -> Response {
        Response { headers: HeaderMap::from_iter([(name, value.try_into().unwrap())]), ..Response::default() }
    }

    #[test]
    fn retry_after_accepts_slightly_invalid_values() {
        let now = parse_date("Sun, 06 Nov 1994 08:00:00 GMT").unwrap();
        let get_delay = |value: &str| build_response(RETRY_AFTER, value.as_bytes()).retry_after(now);
        for value in [
            "120",
            "120.0",
            "120s",
            "120 seconds",
            "120, 120",
            "\"120\"",
            "Sun, 06 Nov 1994 08:02:00 GMT",
            "Sun, 06 Nov 1994 08:02:00 +0000",
            "Sun, 06 Nov 1994 09:02:00 +0100",
            "Sun, 06 Nov 1994 08:02:00 UTC",
            "Sun, 6 Nov 1994 08:02:00 GMT",
            "Mon, 06 Nov 1994 08:02:00 GMT",
            "Sun, 06 Nov 1994 08:02:00",
            "Sunday, 06-Nov-94 08:02:00 UTC",
            "Sun Nov  6 08:02:00 1994",
            "1994-11-06T08:02:00Z",
        ] {
            assert_eq!(get_delay(value), Some(Duration::from_secs(120)), "{value}");
        }
        assert_eq!(["-1", "soon", "NaN", "Sun, 06 Nov 1994 07:00:00 GMT"].map(get_delay), [None; 4]);
    }

    #[test]
    fn etag_keeps_its_bytes() {
        for etag in [&b"W/\"1\""[..], b"\"caf\xc3\xa9\"", b"\"caf\xe9\xff\""] {
            let stored = build_response(ETAG, etag).validators().etag.unwrap();
            assert_eq!(decode_validator(&stored).unwrap().as_bytes(), etag);
        }
    }
}

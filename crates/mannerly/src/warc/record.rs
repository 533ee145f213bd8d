//! WARC 1.1 records, each in its own gzip member.
//!
//! The HTTP client exposes only parsed headers, so messages are re-serialized as HTTP/1.1. A payload is the body as
//! received: de-chunked, but with its `Content-Encoding` still applied.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use http::StatusCode;
use http::header::{HeaderMap, HeaderName, HeaderValue};
use mannerly_core::PageUrl;
use mannerly_core::response::{Response, SentRequest};

use super::index::IndexEntry;
use super::request_key::build_lookup_url;

const NOT_MODIFIED_PROFILE: &str = "http://netpreserve.org/warc/1.1/revisit/server-not-modified";
const SECRET_HEADERS: [&str; 7] = [
    "authentication-info",
    "authorization",
    "cookie",
    "proxy-authentication-info",
    "proxy-authorization",
    "set-cookie",
    "set-cookie2",
];
/// These headers describe the transfer framing, not the stored payload.
const FRAMING_HEADERS: [&str; 3] = ["content-length", "trailer", "transfer-encoding"];
/// Half the time of the default level 6, for files a few percent larger.
const COMPRESSION_LEVEL: Compression = Compression::new(3);

/// The compressed records of one response and its request.
pub(super) struct Capture {
    pub records: Vec<u8>,
    /// `None` for a 304, so that a replay finds the earlier response that it validates.
    pub entry: Option<IndexEntry>,
}

impl Capture {
    pub fn from_response(url: &PageUrl, response: &Response) -> io::Result<Option<Self>> {
        let Some(request) = &response.sent_request else { return Ok(None) };
        let sent_at = jiff::Timestamp::try_from(request.sent_at).map_err(io::Error::other)?;
        let payload = response.body.as_ref().map(|body| body.read_bytes()).transpose()?.unwrap_or_default();
        let payload = &*payload;
        let is_revisit = response.status == StatusCode::NOT_MODIFIED;
        let (id, payload_digest) = (generate_record_id(), format_digest(&[payload]));

        let mut fields = vec![("WARC-Target-URI", url.as_str()), ("Content-Type", "application/http;msgtype=response")];
        if is_revisit {
            fields.extend([("WARC-Profile", NOT_MODIFIED_PROFILE), ("WARC-Refers-To-Target-URI", url.as_str())]);
        } else {
            fields.push(("WARC-Payload-Digest", &payload_digest));
            let truncation_cause =
                response.body.as_ref().map_or(Some("unspecified"), |body| body.is_truncated.then_some("length"));
            fields.extend(truncation_cause.map(|cause| ("WARC-Truncated", cause)));
        }
        let (record_type, mut records) = (if is_revisit { "revisit" } else { "response" }, Vec::new());
        let head = serialize_response_head(response, (!is_revisit).then_some(payload.len()));
        append_record(&mut records, record_type, &id, sent_at, &fields, &[&head, payload])?;
        let length = records.len();

        let fields = [
            ("WARC-Target-URI", url.as_str()),
            ("WARC-Concurrent-To", &id),
            ("Content-Type", "application/http;msgtype=request"),
        ];
        append_record(
            &mut records,
            "request",
            &generate_record_id(),
            sent_at,
            &fields,
            &[&serialize_request_head(url, request), request.body.as_deref().unwrap_or_default()],
        )?;
        let (status, content_type) = (response.status.as_u16(), response.content_type().map(str::to_owned));
        let entry = IndexEntry {
            url: url.clone(),
            lookup_url: build_lookup_url(url, request),
            sent_at,
            status,
            content_type,
            digest: payload_digest,
            length,
        };
        Ok(Some(Self { records, entry: (!is_revisit).then_some(entry) }))
    }

    pub fn length(&self) -> u64 {
        self.records.len() as u64
    }
}

/// Builds the `warcinfo` record that starts each file.
pub(super) fn build_warcinfo(file_name: &str, user_agent: &str) -> io::Result<Vec<u8>> {
    let block = format!(
        "software: mannerly/{}\r\nformat: WARC File Format 1.1\r\nrobots: obey\r\nhttp-header-user-agent: {user_agent}\r\n",
        env!("CARGO_PKG_VERSION")
    );
    let (fields, mut record) =
        ([("WARC-Filename", file_name), ("Content-Type", "application/warc-fields")], Vec::new());
    append_record(
        &mut record,
        "warcinfo",
        &generate_record_id(),
        jiff::Timestamp::now(),
        &fields,
        &[block.as_bytes()],
    )?;
    Ok(record)
}

fn append_record(
    output: &mut Vec<u8>,
    record_type: &str,
    id: &str,
    sent_at: jiff::Timestamp,
    fields: &[(&str, &str)],
    block: &[&[u8]],
) -> io::Result<()> {
    let mut head =
        format!("WARC/1.1\r\nWARC-Type: {record_type}\r\nWARC-Record-ID: {id}\r\nWARC-Date: {sent_at:.6}\r\n");
    head.extend(fields.iter().flat_map(|(name, value)| [name, ": ", value, "\r\n"]));
    let length: usize = block.iter().map(|part| part.len()).sum();
    head += &format!("WARC-Block-Digest: {}\r\nContent-Length: {length}\r\n\r\n", format_digest(block));
    let mut member = GzEncoder::new(output, COMPRESSION_LEVEL);
    member.write_all(head.as_bytes())?;
    block.iter().try_for_each(|part| member.write_all(part))?;
    member.write_all(b"\r\n\r\n")?;
    member.finish().map(drop)
}

fn serialize_request_head(url: &PageUrl, request: &SentRequest) -> Vec<u8> {
    let host = url.origin().split_once("://").unwrap_or_default().1;
    let mut start = format!("{} {} HTTP/1.1\r\nhost: {host}\r\n", request.method, url.path_and_query());
    start.extend(request.body.as_ref().map(|body| format!("content-length: {}\r\n", body.len())));
    serialize_message_head(start, &request.headers)
}

fn serialize_response_head(response: &Response, payload_length: Option<usize>) -> Vec<u8> {
    let status = response.status;
    let mut start = format!("HTTP/1.1 {} {}\r\n", status.as_u16(), status.canonical_reason().unwrap_or("Unknown"));
    start.extend(payload_length.map(|length| format!("content-length: {length}\r\n")));
    serialize_message_head(start, &response.headers)
}

/// Omits secret and framing headers. Values from `--header` and from a seed's credentials
/// are marked sensitive, so they are omitted under any name.
fn serialize_message_head(start: String, headers: &HeaderMap) -> Vec<u8> {
    let is_archived = |(name, value): &(&HeaderName, &HeaderValue)| {
        !value.is_sensitive() && !SECRET_HEADERS.contains(&name.as_str()) && !FRAMING_HEADERS.contains(&name.as_str())
    };
    let mut head = start.into_bytes();
    for (name, value) in headers.iter().filter(is_archived) {
        [name.as_ref(), &b": "[..], value.as_bytes(), b"\r\n"].iter().for_each(|part| head.extend_from_slice(part));
    }
    head.extend_from_slice(b"\r\n");
    head
}

fn generate_record_id() -> String {
    format!("<{}>", uuid::Uuid::new_v4().urn())
}

fn format_digest(parts: &[&[u8]]) -> String {
    format!("sha256:{}", crate::hash::compute_sha256_hex(parts))
}

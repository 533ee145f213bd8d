//! A response in the form of `Fetch.fulfillRequest`. It is encoded once, and may be sent to many pages.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, StatusCode};
use mannerly_core::media_type;
use mannerly_core::response::Response;

/// The body is already decoded, and the browser must neither download a file nor send reports.
const OMITTED_HEADERS: [&str; 8] = [
    "alt-svc",
    "content-disposition",
    "content-encoding",
    "content-length",
    "nel",
    "report-to",
    "reporting-endpoints",
    "transfer-encoding",
];

#[derive(Debug)]
pub(crate) struct Fulfillment(String);

impl Fulfillment {
    /// `body` is the decoded body of `response`.
    pub fn from_subresource(response: &Response, body: &[u8]) -> Self {
        Self::encode(response.status, response.headers.clone(), body)
    }

    /// Declares the type and the encoding that the crawler's parser would infer, since the browser may infer others.
    pub fn from_document(response: &Response, body: &[u8]) -> Self {
        let content_type = response.content_type().unwrap_or_default().to_ascii_lowercase();
        let mut headers = response.headers.clone();
        if !content_type.contains("charset") && !media_type::is_xhtml(&content_type) {
            let is_utf8 = !body.is_ascii() && str::from_utf8(body).is_ok();
            let value = if is_utf8 { "text/html; charset=utf-8" } else { "text/html" };
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(value));
        }
        Self::encode(StatusCode::OK, headers, body)
    }

    /// The members of the command's parameters other than `requestId`, without braces.
    pub fn json_members(&self) -> &str {
        &self.0
    }

    fn encode(status: StatusCode, mut headers: HeaderMap, body: &[u8]) -> Self {
        // The submission of a GET form could not be told from a script's redirect, so the browser must block it.
        headers.append(CONTENT_SECURITY_POLICY, HeaderValue::from_static("form-action 'none'"));
        let lines: Vec<_> = headers
            .iter()
            .filter(|(name, _)| !OMITTED_HEADERS.contains(&name.as_str()))
            .map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes()].concat())
            .collect();
        let mut members = format!(
            r#""responseCode":{},"responsePhrase":"{}","binaryResponseHeaders":"{}","body":""#,
            status.as_u16(),
            status.canonical_reason().unwrap_or("Unknown"),
            BASE64_STANDARD.encode(lines.join(&0)),
        );
        BASE64_STANDARD.encode_string(body, &mut members);
        members.push('"');
        Self(members)
    }
}

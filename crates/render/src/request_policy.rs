//! Decides which of a page's requests may be sent, and with which headers. robots.txt is checked later, by the caller.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use mannerly_core::PageUrl;
use mannerly_core::request::FetchRequest;
use mannerly_core::subresource::{SubresourceOptions, is_same_site};
use serde::Deserialize;
use url::{Position, Url};

use crate::analytics::is_analytics_host;

const MAX_REQUEST_BODY_BYTES: usize = 1 << 20;
/// The fetcher sets these, or they would make the response depend on the browser's own cache.
const OMITTED_HEADERS: [&str; 8] = [
    "accept-encoding",
    "connection",
    "content-length",
    "cookie",
    "host",
    "if-modified-since",
    "if-none-match",
    "user-agent",
];
/// These mark a prefetch, or the script of a service worker, which would prefetch a whole site.
const SPECULATIVE_HEADERS: [&str; 5] =
    ["next-router-prefetch", "purpose", "sec-purpose", "service-worker", "x-middleware-prefetch"];

/// The parameters of `Fetch.requestPaused`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct PausedRequest {
    pub request_id: String,
    pub frame_id: String,
    pub resource_type: String,
    pub request: BrowserRequest,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct BrowserRequest {
    pub url: String,
    pub url_fragment: String,
    pub method: String,
    headers: BTreeMap<String, String>,
    post_data_entries: Vec<PostDataEntry>,
}

#[derive(Debug, Deserialize)]
struct PostDataEntry {
    /// In base64. `None` for a file or a stream.
    bytes: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResourceKind {
    Script,
    StyleSheet,
    /// An image, a font, audio or video.
    Media,
    /// A frame's document, or the response to `fetch` or `XMLHttpRequest`.
    Data,
}

/// A request that may be sent if robots.txt allows it.
#[derive(Debug)]
pub(crate) struct Subresource {
    pub kind: ResourceKind,
    pub request: FetchRequest<SubresourceOptions>,
}

/// Returns `None` if `paused`, a request of the page at `page_url`, must never be sent.
pub(crate) fn build_subresource(page_url: &PageUrl, paused: &PausedRequest) -> Option<Subresource> {
    let url = parse_exact_url(&paused.request.url)?;
    let headers = convert_headers(&paused.request.headers);
    let kind = classify_request(paused, &headers)?;
    if is_analytics_host(&url) && !is_same_site(page_url, &url) {
        return None;
    }
    let mut body = Vec::new();
    for entry in &paused.request.post_data_entries {
        BASE64_STANDARD.decode_vec(entry.bytes.as_ref()?, &mut body).ok()?;
    }
    // `Origin` names a third-party frame in the page, and `Referer` does where a request has no `Origin`.
    let initiator = ["origin", "referer"].into_iter().find_map(|name| headers.get(name));
    let is_own_site = |text: &str| PageUrl::parse(text).is_ok_and(|initiator| is_same_site(&initiator, &url));
    let is_cross_site =
        !is_same_site(page_url, &url) || initiator.is_some_and(|value| !value.to_str().is_ok_and(is_own_site));
    let method: Method = paused.request.method.parse().ok()?;
    let body = (method == Method::POST).then(|| body.into());
    let request =
        FetchRequest::for_subresource(SubresourceOptions { id: 0, headers, is_cross_site }, url, method, body);
    let is_within_limit = request.body.as_ref().is_none_or(|body| body.len() <= MAX_REQUEST_BODY_BYTES);
    is_within_limit.then_some(Subresource { kind, request })
}

fn classify_request(paused: &PausedRequest, headers: &HeaderMap) -> Option<ResourceKind> {
    let get_header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if SPECULATIVE_HEADERS.iter().any(|name| headers.contains_key(*name)) || get_header("accept") == "text/event-stream"
    {
        return None;
    }
    let method = match paused.request.method.as_str() {
        // A CORS preflight is sent if the request that it announces would be.
        "OPTIONS" => get_header("access-control-request-method"),
        method => method,
    };
    match (paused.resource_type.as_str(), method) {
        ("XHR" | "Fetch" | "Preflight", "GET" | "HEAD" | "POST") | ("Document", "GET") => Some(ResourceKind::Data),
        ("Image" | "Font" | "Media" | "TextTrack", "GET") => Some(ResourceKind::Media),
        // The type `Other` covers icons and the scripts of workers.
        ("Other", "GET") if get_header("accept").starts_with("image/") => Some(ResourceKind::Media),
        ("Script" | "Other", "GET") => Some(ResourceKind::Script),
        ("Stylesheet", "GET") => Some(ResourceKind::StyleSheet),
        _ => None,
    }
}

/// Keeps the path and the query as the page wrote them, since an API may need parameters that normalization removes.
fn parse_exact_url(text: &str) -> Option<PageUrl> {
    let url = Url::parse(text).ok()?;
    let path_and_query = url[Position::BeforePath..Position::AfterQuery].to_owned();
    Some(PageUrl::from_normalised(&format!("{}{path_and_query}", PageUrl::from_url(url).ok()?.origin())))
}

fn convert_headers(headers: &BTreeMap<String, String>) -> HeaderMap {
    headers
        .iter()
        .filter_map(|(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?)))
        .filter(|(name, _)| !OMITTED_HEADERS.contains(&name.as_str()) && !name.as_str().starts_with("sec-ch-"))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn build(resource_type: &str, method: &str, url: &str, headers: Value) -> Option<Subresource> {
        let paused =
            json!({"resourceType": resource_type, "request": {"url": url, "method": method, "headers": headers}});
        build_subresource(
            &PageUrl::parse("https://www.shop.example/").unwrap(),
            &serde_json::from_value(paused).unwrap(),
        )
    }

    #[test]
    fn only_page_load_requests_are_sent() {
        let cases = [
            ("Script", "GET", json!({}), Some(ResourceKind::Script)),
            ("Other", "GET", json!({"Accept": "*/*"}), Some(ResourceKind::Script)),
            ("Other", "GET", json!({"Accept": "image/avif"}), Some(ResourceKind::Media)),
            ("XHR", "POST", json!({}), Some(ResourceKind::Data)),
            ("XHR", "OPTIONS", json!({"Access-Control-Request-Method": "POST"}), Some(ResourceKind::Data)),
            ("XHR", "OPTIONS", json!({"Access-Control-Request-Method": "DELETE"}), None),
            ("XHR", "OPTIONS", json!({}), None),
            ("XHR", "PUT", json!({}), None),
            ("XHR", "GET", json!({"Accept": "text/event-stream"}), None),
            ("Fetch", "GET", json!({"Sec-Purpose": "prefetch"}), None),
            ("Other", "GET", json!({"Service-Worker": "script"}), None),
            ("Document", "POST", json!({}), None),
            ("Ping", "POST", json!({}), None),
            ("CSPViolationReport", "POST", json!({}), None),
        ];
        for (resource_type, method, headers, expected) in cases {
            let kind = build(resource_type, method, "https://shop.example/a", headers.clone()).map(|found| found.kind);
            assert_eq!(kind, expected, "{resource_type} {method} {headers}");
        }
    }

    #[test]
    fn analytics_hosts_and_other_schemes_are_refused() {
        let is_sent = |url| build("Script", "GET", url, json!({})).is_some();
        assert!(!is_sent("https://www.google-analytics.com/analytics.js") && !is_sent("file:///app.js"));
        assert!(is_sent("https://not-hotjar.com/app.js"));
    }

    #[test]
    fn the_url_is_not_normalized_and_the_fetcher_sets_its_own_headers() {
        let headers = json!({"Cookie": "a=b", "User-Agent": "x", "sec-ch-ua": "x", "X-Api-Key": "k"});
        let request = build("XHR", "GET", "https://u:p@shop.example/%7e?PHPSESSID=1#top", headers).unwrap().request;
        assert_eq!(request.url.as_str(), "https://shop.example/%7e?PHPSESSID=1");
        assert_eq!(request.payload.headers.keys().collect::<Vec<_>>(), ["x-api-key"]);
    }

    #[test]
    fn a_request_is_cross_site_if_its_page_or_its_frame_is() {
        let is_cross_site = |url, headers| build("XHR", "GET", url, headers).unwrap().request.payload.is_cross_site;
        assert!(!is_cross_site("https://api.shop.example/", json!({"Origin": "https://www.shop.example"})));
        assert!(is_cross_site("https://other.example/", json!({})));
        assert!(is_cross_site("https://shop.example/", json!({"Referer": "https://other.example/frame"})));
        assert!(is_cross_site("https://shop.example/", json!({"Origin": "null"})));
    }
}

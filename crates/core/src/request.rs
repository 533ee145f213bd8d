//! A request for the fetcher, and the payload that determines how much of the response is downloaded.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method};

use crate::filter::url_filter::Role;
use crate::media_type::FileFormat;
use crate::model::record::Validators;
use crate::model::state::RobotsFetch;
use crate::response::Response;
use crate::settings::Settings;
use crate::subresource::SubresourceOptions;
use crate::{PageUrl, media_type, sitemap};

const MAX_SUBRESOURCE_GET_ATTEMPTS: u8 = 2;

/// The rules of tdmrep.json beyond this size are ignored.
const TDMREP_MAX_BYTES: u64 = 512 << 10;

/// The limit for the body of a 403 for robots.txt, which shows whether an object store merely lacks the file.
const MAX_DENIAL_BYTES: u64 = 4 << 10;

/// An HTTP request with its scheduling parameters.
#[derive(Debug, Clone)]
pub struct FetchRequest<P> {
    pub url: PageUrl,
    pub method: Method,
    pub body: Option<Bytes>,
    /// The order within the host's queue, lowest first.
    pub rank: i64,
    pub max_attempts: u8,
    /// Whether other work is blocked on this request. If so, retries stop after about 20 s.
    pub is_awaited: bool,
    /// The caller's data, returned with the result.
    pub payload: P,
}

impl FetchRequest<SubresourceOptions> {
    /// The request follows robots.txt and precedes every page in its host's queue. Only a GET is retried.
    pub fn for_subresource(options: SubresourceOptions, url: PageUrl, method: Method, body: Option<Bytes>) -> Self {
        let max_attempts = if method == Method::GET { MAX_SUBRESOURCE_GET_ATTEMPTS } else { 1 };
        Self { method, body, rank: i64::MIN + 1, max_attempts, is_awaited: true, ..Self::new(url, options) }
    }
}

impl<P> FetchRequest<P> {
    /// Creates a GET request with rank 0 and a single attempt.
    pub fn new(url: PageUrl, payload: P) -> Self {
        Self { url, method: Method::GET, body: None, rank: 0, max_attempts: 1, is_awaited: false, payload }
    }

    /// Converts the payload and keeps the other fields.
    pub fn map_payload<Q>(self, convert: impl FnOnce(P) -> Q) -> FetchRequest<Q> {
        let Self { url, method, body, rank, max_attempts, is_awaited, payload } = self;
        FetchRequest { url, method, body, rank, max_attempts, is_awaited, payload: convert(payload) }
    }
}

/// The decisions that the fetcher delegates to a request's payload.
pub trait Payload: Clone {
    /// The validators for a conditional request.
    fn validators(&self) -> Option<&Validators>;

    /// Changes the request's headers, after the fetcher has added credentials and cookies.
    fn adjust_headers(&self, _headers: &mut HeaderMap) {}

    /// Whether to archive the exchange. If so, the response keeps the request headers and its body is not sniffed.
    fn is_archived(&self, options: &DownloadOptions) -> bool;

    /// The maximum number of body bytes to download after the headers in `response`, or `None` to skip the body.
    fn body_limit(&self, response: &Response, options: &DownloadOptions) -> Option<u64>;

    /// Whether to continue downloading an uncompressed body that starts with `prefix`.
    fn needs_sniffed_body(&self, content_type: Option<&str>, prefix: &[u8]) -> bool;

    /// Whether the sender answers a result that holds its host with `FetcherCommand::ResumeHost`.
    fn continues_redirects(&self) -> bool {
        false
    }
}

/// The settings that determine which bodies are downloaded.
#[derive(Debug, Clone, Copy)]
pub struct DownloadOptions {
    pub max_body_bytes: u64,
    pub archives_responses: bool,
    pub parses_style_sheets: bool,
    /// The meta tags of an HTML asset can reserve it.
    pub parses_html_assets: bool,
}

impl From<&Settings> for DownloadOptions {
    fn from(settings: &Settings) -> Self {
        Self {
            max_body_bytes: settings.limits.max_body.0,
            archives_responses: settings.content.warc,
            parses_style_sheets: settings.scope.assets,
            parses_html_assets: settings.content.purpose.is_some(),
        }
    }
}

/// The payload of a crawl's requests.
#[derive(Debug, Clone)]
pub enum RequestKind {
    Page(PageFetchOptions),
    /// A request for robots.txt or for the target of its redirect.
    Robots(RobotsFetch),
    /// The same for `/.well-known/tdmrep.json`.
    TdmRep(RobotsFetch),
    /// A request of a page that is being rendered.
    Subresource(Arc<SubresourceOptions>),
}

#[derive(Debug, Clone)]
pub struct PageFetchOptions {
    pub validators: Validators,
    pub sitemap: SitemapDetection,
    pub role: Role,
    /// What the origin's tdmrep.json declares for the URL. The response can override it.
    pub tdm_reservation: Option<bool>,
    /// A body in a [`FileFormat`] is converted to Markdown.
    pub converts_files: bool,
    pub session_use: SessionUse,
}

/// How a page request relates to the crawl's login session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SessionUse {
    Anonymous,
    LoggedIn,
    /// It only tests the session, and its result is not stored.
    Probe,
}

/// The content types for which a response is tested for being a sitemap.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SitemapDetection {
    Never,
    IfXml,
    /// A seed, or a URL with a sitemap's file name, may be a sitemap in any format.
    AnyFormat,
    /// The URL was declared as a sitemap, so its content type is ignored.
    Named,
}

impl PageFetchOptions {
    /// Whether a body of `content_type` is parsed for links.
    pub fn parses_body(&self, content_type: Option<&str>) -> bool {
        self.role == Role::InScope
            && (media_type::may_be_html(content_type)
                || self.may_be_sitemap(content_type)
                || self.may_convert(content_type))
    }

    fn may_convert(&self, content_type: Option<&str>) -> bool {
        self.converts_files && FileFormat::is_possible(content_type)
    }

    pub fn may_be_sitemap(&self, content_type: Option<&str>) -> bool {
        let contains_any = |substrings: &[&str]| {
            content_type.is_some_and(|text| substrings.iter().any(|part| text.to_ascii_lowercase().contains(part)))
        };
        match self.sitemap {
            SitemapDetection::Never => false,
            SitemapDetection::IfXml => contains_any(&["/xml", "rss", "atom"]),
            SitemapDetection::AnyFormat => {
                media_type::may_be_html(content_type) || contains_any(&["xml", "text/plain", "gzip", "octet-stream"])
            }
            SitemapDetection::Named => true,
        }
    }
}

impl RequestKind {
    /// Whether the request only checks the status of a link.
    pub fn is_check(&self) -> bool {
        matches!(self, Self::Page(options) if options.role == Role::StatusCheck)
    }

    pub fn is_session_probe(&self) -> bool {
        matches!(self, Self::Page(options) if options.session_use == SessionUse::Probe)
    }

    /// The limit for a 2xx body that is parsed as robots.txt, HTML or a sitemap, or converted to Markdown.
    fn document_limit(&self, content_type: Option<&str>, max_body_bytes: u64) -> Option<u64> {
        match self {
            // The extra byte lets the parser detect a truncated last line.
            Self::Robots(_) => Some(mannerly_robots::MAX_BYTES as u64 + 1),
            Self::TdmRep(_) => Some(TDMREP_MAX_BYTES),
            Self::Subresource(_) => None,
            Self::Page(options) if options.role != Role::InScope => None,
            Self::Page(options)
                if options.sitemap != SitemapDetection::Named && media_type::may_be_html(content_type) =>
            {
                Some(max_body_bytes)
            }
            Self::Page(options) if options.may_be_sitemap(content_type) => Some(sitemap::MAX_BYTES.max(max_body_bytes)),
            Self::Page(options) => options.may_convert(content_type).then_some(max_body_bytes),
        }
    }
}

impl Payload for RequestKind {
    fn continues_redirects(&self) -> bool {
        matches!(self, Self::Page(_))
    }

    fn validators(&self) -> Option<&Validators> {
        match self {
            Self::Page(options) => Some(&options.validators),
            Self::Robots(_) | Self::TdmRep(_) | Self::Subresource(_) => None,
        }
    }

    fn adjust_headers(&self, headers: &mut HeaderMap) {
        if let Self::Subresource(options) = self {
            options.adjust_headers(headers);
        }
    }

    fn is_archived(&self, options: &DownloadOptions) -> bool {
        options.archives_responses && !self.is_check()
    }

    fn body_limit(&self, response: &Response, options: &DownloadOptions) -> Option<u64> {
        if let Self::Subresource(_) = self {
            return Some(options.max_body_bytes);
        }
        let content_type = response.content_type();
        let is_style_sheet = || options.parses_style_sheets && !self.is_check() && media_type::is_css(content_type);
        let is_asset = matches!(self, Self::Page(page) if page.role == Role::Asset);
        let is_html_asset = options.parses_html_assets && is_asset && media_type::may_be_html(content_type);
        let is_denied_robots = matches!(self, Self::Robots(_)) && response.status == http::StatusCode::FORBIDDEN;
        self.document_limit(content_type, options.max_body_bytes)
            .or(is_html_asset.then_some(options.max_body_bytes))
            .filter(|_| response.status.is_success())
            .or_else(|| (self.is_archived(options) || is_style_sheet()).then_some(options.max_body_bytes))
            .or(is_denied_robots.then_some(MAX_DENIAL_BYTES))
    }

    fn needs_sniffed_body(&self, content_type: Option<&str>, prefix: &[u8]) -> bool {
        let Self::Page(options) = self else { return true };
        // Markup, a URL, a comment, gzip or a byte order mark.
        let has_sitemap_prefix = matches!(
            prefix.trim_ascii_start().first(),
            None | Some(b'<' | b'h' | b'H' | b'#' | 0x1f | 0xef | 0xfe | 0xff)
        );
        // PHP prints its warnings before the document.
        let has_php_warning = || memchr::memmem::find(prefix, b" on line ").is_some();
        options.sitemap == SitemapDetection::Named
            || media_type::is_html(content_type, prefix)
            || media_type::is_css(content_type)
            || (options.converts_files && FileFormat::detect(content_type, prefix).is_some())
            || ((has_sitemap_prefix || has_php_warning()) && options.may_be_sitemap(content_type))
    }
}

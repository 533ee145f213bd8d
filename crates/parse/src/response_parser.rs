//! Selects the parser for a response, and combines the results into a [`ParseResult`].

use std::panic::{AssertUnwindSafe, catch_unwind};

use http::header::REFRESH;
use mannerly_core::filter::traps::TrapGuard;
use mannerly_core::filter::url_filter::Role;
use mannerly_core::model::content::{ContentOptions, Extract};
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::outcome::BlockReason;
use mannerly_core::model::outlinks::{EncodedOutlinks, Outlink, OutlinkKind};
use mannerly_core::model::record::{Content, Validators};
use mannerly_core::model::usage::{Signal, Use};
use mannerly_core::request::{PageFetchOptions, RequestKind, SessionUse};
use mannerly_core::response::Response;
use mannerly_core::settings::{Nofollow, RenderMode, Settings};
use mannerly_core::text_fingerprints::TextFingerprints;
use mannerly_core::{PageUrl, media_type};
use mannerly_robots::{Robots, State};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::app_shell::is_app_shell;
use crate::decompress::{Completeness, DecompressedBody, decompress_body, may_be_compressed};
use crate::extract;
use crate::extractor::{CollectedPage, Extractor};
use crate::file_converter::convert_file;
use crate::html::{HtmlParser, parse_refresh_url};
use crate::link_header::find_header_canonical;
use crate::login_markers::{LoginMarkers, find_login_markers};
use crate::page_references::{is_only_refresh, list_feeds, resolve_href};
use crate::signals::{add_meta_signals, add_tdmrep_signal, get_header_directives, get_header_signals};
use crate::sitemap::{Sitemap, parse_sitemap};
use crate::static_file::is_static_file;

/// Parsing a body of this size takes less time than waking another thread.
const MAX_CHEAP_BODY_BYTES: usize = 4 << 10;

/// The result of parsing one response.
#[derive(Debug)]
pub enum ParseResult {
    /// The status is not 2xx, or the request was only a link check.
    Empty,
    Page(Box<ParsedPage>),
    Robots {
        robots: Robots,
        /// The decompressed file.
        body: Vec<u8>,
    },
    /// The rendered page navigated to this URL.
    ScriptRedirect(PageUrl),
    /// The body cannot be decompressed or parsed, for this reason.
    Failed(FetchError),
}

impl ParseResult {
    /// Estimates the size of the parts that grow with the decompressed body.
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Page(page) => {
                // Each URL is also in `encoded_outlinks`.
                let url_bytes: usize = page.outlinks.iter().map(|outlink| outlink.to.as_str().len()).sum();
                2 * url_bytes + size_of_val(&*page.outlinks) + page.encoded_extract.len()
            }
            Self::Robots { robots, body } => robots.heap_bytes() + body.len(),
            _ => 0,
        }
    }

    /// Converts the result for a robots.txt request.
    pub fn into_robots(self) -> mannerly_core::robots::ParsedRobotsFile {
        match self {
            Self::Robots { robots, body } => Ok((robots, body)),
            Self::Failed(error) => Err(error),
            Self::Empty | Self::Page(_) | Self::ScriptRedirect(_) => Ok(Default::default()),
        }
    }
}

/// A parsed 2xx response to a page request: HTML, a sitemap or any other file.
#[derive(Debug)]
pub struct ParsedPage {
    pub content: Content,
    pub outlinks: Vec<Outlink>,
    /// `outlinks` in their stored form.
    pub encoded_outlinks: EncodedOutlinks,
    /// See [`crate::html::Document::fingerprints`].
    pub fingerprints: Option<TextFingerprints>,
    /// The decompressed size, or `None` if the body was not downloaded.
    pub body_bytes: Option<u64>,
    /// The output of [`extract::encode`]. Empty if nothing was extracted.
    pub encoded_extract: Vec<u8>,
    /// Empty unless the crawl has credentials.
    pub login_markers: LoginMarkers,
    /// Its robots directives include `nofollow`.
    pub is_nofollow: bool,
    /// It is HTML that `--render` selects, and is not reserved against the crawl's purpose.
    pub needs_rendering: bool,
}

impl ParsedPage {
    /// Replaces the outlinks of the page at `url` with `outlinks`, less any duplicates and links to `url` itself.
    pub fn replace_outlinks(&mut self, url: &PageUrl, mut outlinks: Vec<Outlink>) {
        if outlinks == self.outlinks {
            return;
        }
        let mut seen = foldhash::HashSet::default();
        outlinks.retain(|outlink| outlink.to != *url && seen.insert((outlink.to.clone(), outlink.kind as u8)));
        let hash_without_outlinks = self.content.hash.wrapping_sub(hash_outlinks(&self.outlinks));
        self.content.hash = hash_without_outlinks.wrapping_add(hash_outlinks(&outlinks));
        self.encoded_outlinks = EncodedOutlinks::encode(url, &outlinks);
        self.outlinks = outlinks;
    }
}

/// Parses responses. Use one per thread: it reuses buffers and caches resolved URLs.
pub struct ResponseParser {
    html_parser: HtmlParser,
    has_trap_guard: bool,
    agent_token: String,
    content_options: ContentOptions,
    purpose: Option<Use>,
    nofollow: Nofollow,
    render_mode: RenderMode,
    reads_feeds: bool,
    extractor: Option<Extractor>,
}

impl ResponseParser {
    /// `settings` should have passed [`crate::validate_settings`]: a field with an invalid selector is omitted.
    pub fn new(settings: &Settings) -> Self {
        let agent_token = settings.user_agent.token();
        Self {
            html_parser: HtmlParser::new(agent_token),
            has_trap_guard: TrapGuard::is_needed(&settings.scope.allow_traps),
            agent_token: agent_token.to_owned(),
            content_options: settings.get_content_options(),
            purpose: settings.content.purpose,
            nofollow: settings.scope.nofollow,
            render_mode: settings.render.mode.unwrap_or_default(),
            reads_feeds: settings.scope.sitemaps,
            extractor: Extractor::from_settings(settings),
        }
    }

    /// Parses the response to a request for `url`. A panic in a parser fails this URL only.
    pub fn parse(&mut self, url: &PageUrl, kind: &RequestKind, response: &Response) -> ParseResult {
        catch_unwind(AssertUnwindSafe(|| self.parse_response(url, kind, response))).unwrap_or_else(|_| {
            self.html_parser = HtmlParser::new(&self.agent_token);
            ParseResult::Failed(FetchError::ParserPanic)
        })
    }

    /// Whether `response` parses so quickly that it can be parsed on the fetcher's thread.
    pub fn is_cheap(&self, response: &Response) -> bool {
        let is_small = response.body.as_ref().is_none_or(|body| body.byte_count() <= MAX_CHEAP_BODY_BYTES);
        is_small && !may_be_compressed(response) && !self.has_extractor()
    }

    /// Whether the settings enable Markdown, fields, metadata or assets, which can take seconds for one page.
    pub fn has_extractor(&self) -> bool {
        self.extractor.is_some()
    }

    /// Whether the response is reserved against the crawl's `purpose`, and so must not be archived.
    pub fn is_reserved(&self, tdm_reservation: Option<bool>, response: &Response, result: &ParseResult) -> bool {
        match result {
            ParseResult::Robots { .. } => false,
            ParseResult::Page(page) => self.has_reservation(&page.content.usage),
            ParseResult::Empty | ParseResult::ScriptRedirect(_) | ParseResult::Failed(_) => {
                let mut signals = get_header_signals(response, get_header_directives(response, &self.agent_token));
                add_tdmrep_signal(&mut signals, tdm_reservation);
                self.has_reservation(&signals)
            }
        }
    }

    fn has_reservation(&self, signals: &[Signal]) -> bool {
        self.purpose.is_some_and(|purpose| BlockReason::find_reservation(purpose, signals).is_some())
    }

    fn parse_response(&mut self, url: &PageUrl, kind: &RequestKind, response: &Response) -> ParseResult {
        if matches!(kind, RequestKind::Robots(_))
            && response.status == http::StatusCode::FORBIDDEN
            && let Some(Ok(body)) = decompress_body(response)
            && State::of(response.status.as_u16(), &body.bytes) == State::Missing
        {
            // The body is stored as the evidence that the file is missing.
            return ParseResult::Robots { robots: Robots::default(), body: body.bytes.to_vec() };
        }
        if !response.status.is_success() || kind.is_check() || matches!(kind, RequestKind::Subresource(_)) {
            return ParseResult::Empty;
        }
        let body = match decompress_body(response).transpose() {
            Ok(body) => body,
            Err(error) => return ParseResult::Failed(FetchError::Decompression(error.to_string())),
        };
        match kind {
            RequestKind::Page(options) => {
                ParseResult::Page(Box::new(self.parse_page(url, response, body.as_ref(), options)))
            }
            RequestKind::Robots(_) | RequestKind::TdmRep(_) => self.parse_robots(body.as_ref()),
            RequestKind::Subresource(_) => ParseResult::Empty,
        }
    }

    fn parse_robots(&self, body: Option<&DecompressedBody<'_>>) -> ParseResult {
        // A gzip file served without Content-Encoding would otherwise appear to have no rules.
        let gzip_content = body.and_then(|body| body.decompress_gzip_file(mannerly_robots::MAX_BYTES as u64 + 1));
        match gzip_content.as_ref().or(body).filter(|body| body.completeness != Completeness::Corrupt) {
            Some(body) => {
                ParseResult::Robots { robots: Robots::parse(&body.bytes, &self.agent_token), body: body.bytes.to_vec() }
            }
            None => ParseResult::Failed(FetchError::TruncatedCompressedBody),
        }
    }

    fn parse_page(
        &mut self,
        url: &PageUrl,
        response: &Response,
        body: Option<&DecompressedBody<'_>>,
        options: &PageFetchOptions,
    ) -> ParsedPage {
        let (content_type, is_in_scope) = (response.content_type(), options.role == Role::InScope);
        let mut directives = get_header_directives(response, &self.agent_token);
        let mut content = Content {
            validators: response.validators(),
            truncated: body.is_some_and(|body| !body.is_complete()),
            usage: get_header_signals(response, directives),
            content_options: self.content_options,
            is_body_skipped: !options.parses_body(content_type),
            ..Content::default()
        };
        let (mut outlinks, mut fingerprints, mut html_page) = (Vec::new(), None, None);

        let (mut file_extract, mut is_html_page) = (None, false);
        let (mut login_markers, mut meta_refresh_url, mut feeds) = (LoginMarkers::default(), None, Vec::new());
        let in_scope_body = body.filter(|_| is_in_scope);
        let sitemap_body = in_scope_body.filter(|_| options.may_be_sitemap(content_type));
        if let Some(sitemap) = sitemap_body.and_then(|body| parse_sitemap_body(url, body)) {
            content.truncated |= sitemap.truncated;
            content.dropped_entry_count = sitemap.dropped_count;
            outlinks.extend(sitemap.sitemaps.into_iter().map(|to| Outlink { to, kind: OutlinkKind::Sitemap }));
            outlinks.extend(sitemap.pages.into_iter().map(|to| Outlink { to, kind: OutlinkKind::Link }));
        } else if let Some(body) = in_scope_body.filter(|body| media_type::is_html(content_type, &body.bytes)) {
            // A site has finitely many files, so they can be a trap only as exact copies, which one hash shows.
            let is_file = is_static_file(response, body.bytes.len());
            self.html_parser.set_computes_fingerprints(self.has_trap_guard && !is_file);
            let document_url = url.without_route();
            let (document, collected_page) = match &self.extractor {
                Some(extractor) => {
                    extractor.parse_html(&mut self.html_parser, &document_url, &body.bytes, content_type)
                }
                None => (self.html_parser.parse(&document_url, &body.bytes, content_type), None),
            };
            add_meta_signals(&mut content.usage, &document);
            meta_refresh_url = document.refresh_href.as_ref().and_then(|href| resolve_href(url, &document, href));
            if self.reads_feeds {
                feeds = list_feeds(url, &document);
            }
            outlinks.extend(document.links.into_iter().map(|link| Outlink {
                to: link.url,
                kind: if link.nofollow { OutlinkKind::Nofollow } else { OutlinkKind::Link },
            }));
            content.truncated |= document.has_dropped_links;
            if options.session_use != SessionUse::Anonymous {
                login_markers = find_login_markers(url, &document.encoding.decode(&body.bytes).0);
                content.has_logout_link = login_markers.has_logout_link;
            }
            content.title = document.title;
            content.canonical = document.canonical;
            content.scripted = document.has_script;
            content.hash = document.text_hash;
            content.text_hash = (document.has_text && !content.truncated).then_some(document.text_hash);
            let file_fingerprints = is_file.then(|| TextFingerprints::from_text_hash(document.text_hash));
            (fingerprints, html_page, is_html_page) =
                (document.fingerprints.or(file_fingerprints), collected_page, true);
            directives.noindex |= document.directives.noindex;
            directives.nofollow |= document.directives.nofollow;
        } else if let Some(file) =
            in_scope_body.filter(|_| options.converts_files).and_then(|body| convert_file(url, content_type, body))
        {
            outlinks.extend(file.links.into_iter().map(|to| Outlink { to, kind: OutlinkKind::Link }));
            content.title = file.title;
            content.hash = match &file.markdown {
                Some(markdown) => xxh3_64(markdown.as_bytes()),
                None => hash_headers(&content.validators, response),
            };
            file_extract = Some(Extract { markdown: file.markdown, error: file.error, ..Extract::default() });
        } else {
            content.hash = hash_headers(&content.validators, response);
            // Only an asset can be HTML here. Its links are not followed, but its meta tags can reserve it.
            if let Some(body) = body.filter(|body| media_type::is_html(content_type, &body.bytes)) {
                let document = self.html_parser.parse(url, &body.bytes, content_type);
                add_meta_signals(&mut content.usage, &document);
                directives.noindex |= document.directives.noindex;
            }
        }
        add_tdmrep_signal(&mut content.usage, options.tdm_reservation);
        if content.canonical.is_none() {
            content.canonical = find_header_canonical(url, response);
            content.is_canonical_from_header = content.canonical.is_some();
            let is_new_link = |to: &PageUrl| is_in_scope && to != url && outlinks.iter().all(|link| link.to != *to);
            let canonical_link = content.canonical.clone().filter(is_new_link);
            outlinks.extend(canonical_link.map(|to| Outlink { to, kind: OutlinkKind::Link }));
        }

        let refresh_url = response.header(REFRESH).filter(|_| is_in_scope).and_then(parse_refresh_url);
        let refresh_url = refresh_url.and_then(|reference| url.join(reference).ok());
        content.refresh_target =
            refresh_url.clone().or(meta_refresh_url).filter(|to| is_only_refresh(url, to, &outlinks));
        outlinks.extend(refresh_url.map(|to| Outlink { to, kind: OutlinkKind::Link }));
        if directives.nofollow {
            // A child sitemap that will be followed must keep its kind.
            let is_marked =
                |outlink: &&mut Outlink| outlink.kind == OutlinkKind::Link || self.nofollow == Nofollow::Obey;
            outlinks.iter_mut().filter(is_marked).for_each(|outlink| outlink.kind = OutlinkKind::Nofollow);
        }
        content.noindex = directives.noindex;
        content.hash = content.hash.wrapping_add(hash_outlinks(&outlinks));
        // After the hash, so that turning `--sitemaps` on changes no page.
        if !directives.nofollow || self.nofollow == Nofollow::Ignore {
            outlinks.extend(feeds.into_iter().map(|to| Outlink { to, kind: OutlinkKind::Sitemap }));
        }

        let encoded_extract = match (file_extract, body) {
            (Some(extract), _) if !self.has_reservation(&content.usage) => encode_extract(&extract, &mut content),
            (_, Some(body)) => {
                self.extract_content(url, &body.bytes, content_type, html_page, &mut content, &mut outlinks)
            }
            (_, None) => Vec::new(),
        };
        let needs_rendering = body.filter(|_| is_html_page).is_some_and(|body| match self.render_mode {
            RenderMode::Never => false,
            RenderMode::Auto => content.scripted && (!url.route().is_empty() || is_app_shell(&body.bytes)),
            RenderMode::Always => true,
        });
        ParsedPage {
            is_nofollow: directives.nofollow,
            needs_rendering: needs_rendering && !self.has_reservation(&content.usage),
            content,
            encoded_outlinks: EncodedOutlinks::encode(url, &outlinks),
            outlinks,
            fingerprints,
            body_bytes: body.map(|body| body.bytes.len() as u64),
            encoded_extract,
            login_markers,
        }
    }

    /// Runs the extractor unless the content is reserved. Appends assets to `outlinks` and returns the encoded extract.
    fn extract_content(
        &self,
        url: &PageUrl,
        body: &[u8],
        content_type: Option<&str>,
        html_page: Option<CollectedPage>,
        content: &mut Content,
        outlinks: &mut Vec<Outlink>,
    ) -> Vec<u8> {
        let Some(extractor) = self.extractor.as_ref().filter(|_| !self.has_reservation(&content.usage)) else {
            return Vec::new();
        };
        let result = extractor.extract_content(url, body, content_type, html_page);
        outlinks.extend(result.assets.into_iter().map(|to| Outlink { to, kind: OutlinkKind::Asset }));
        encode_extract(&result.extract, content)
    }
}

/// Encodes `extract`, and records in `content` whether there is one.
fn encode_extract(extract: &Extract, content: &mut Content) -> Vec<u8> {
    if extract.error.as_ref().is_some_and(|error| !error.is_permanent()) {
        // Different options make the next refresh unconditional, so that the extraction is retried.
        content.content_options = ContentOptions::default();
    }
    let encoded_extract = extract::encode(extract).unwrap_or_default();
    content.has_extract = !encoded_extract.is_empty();
    encoded_extract
}

/// The share of `outlinks`, without assets, in the content hash. It is a sum, so their order does not matter.
fn hash_outlinks(outlinks: &[Outlink]) -> u64 {
    let links = outlinks.iter().filter(|outlink| outlink.kind != OutlinkKind::Asset);
    links.fold(0, |sum, outlink| sum.wrapping_add(xxh3_64(outlink.to.as_str().as_bytes())))
}

/// The content hash of a body that is not parsed, whose changes only the headers can show.
fn hash_headers(validators: &Validators, response: &Response) -> u64 {
    let validator = validators.etag.as_deref().or(validators.last_modified.as_deref()).unwrap_or_default();
    xxh3_64_with_seed(validator.as_bytes(), response.content_length().unwrap_or(0))
}

fn parse_sitemap_body(url: &PageUrl, body: &DecompressedBody<'_>) -> Option<Sitemap> {
    let gzip_content = body.decompress_gzip_file(mannerly_core::sitemap::MAX_BYTES);
    let body = gzip_content.as_ref().unwrap_or(body);
    let mut sitemap = parse_sitemap(url, &body.bytes[..])?;
    sitemap.truncated |= !body.is_complete();
    Some(sitemap)
}

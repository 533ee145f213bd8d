//! A streaming HTML parser. It builds no tree, and yields links, title, robots directives and a hash of the text.

pub(crate) mod base_url;
mod dispatcher;
mod element;
mod fast_join;
mod fast_path;
mod foreign_content;
mod limits;
mod links;
mod page_state;
mod refresh;
mod search;
pub(crate) mod sink;
mod text_blocks;
mod tokenizer;

use encoding_rs::{Encoding, UTF_8};
use mannerly_core::model::directives::Directives;
use mannerly_core::text_fingerprints::TextFingerprints;
use mannerly_core::{PageUrl, media_type};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use foreign_content::is_breakout_tag;
pub use limits::{MAX_HREF_BYTES, MAX_LINK_BYTES, MAX_TITLE_BYTES};
pub use links::Link;
pub use refresh::parse_refresh_url;

use self::links::LinkResolver;
use self::page_state::{PageState, Syntax};
use self::sink::TokenSink;
use crate::charset;

/// After a page larger than this, the buffers are released instead of reused.
const LARGE_PAGE_BYTES: usize = 2 * 1024 * 1024;

/// The result of parsing an HTML page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Document {
    /// In document order, without duplicates or the page's own URL.
    pub links: Vec<Link>,
    /// Whether links beyond [`MAX_LINK_BYTES`] were dropped.
    pub has_dropped_links: bool,
    /// With whitespace collapsed; never empty.
    pub title: Option<String>,
    pub canonical: Option<PageUrl>,
    /// The unresolved target of the first meta refresh.
    pub refresh_href: Option<String>,
    /// The unresolved URLs of the first RSS and Atom feeds that it advertises.
    pub feed_hrefs: Vec<String>,
    /// From `<meta>`. The caller adds those of the headers.
    pub directives: Directives,
    /// From `<meta name=tdm-reservation>`: whether text and data mining rights are reserved.
    pub tdm_reservation: Option<bool>,
    /// Whether the page has a title or visible text.
    pub has_text: bool,
    /// A hash of the title and the visible text. It is stored, so it must be stable across platforms and versions.
    pub text_hash: u64,
    /// For the trap guard. `None` unless [`HtmlParser::set_computes_fingerprints`] enabled it.
    pub fingerprints: Option<TextFingerprints>,
    /// Whether the page has a script element.
    pub has_script: bool,
    pub encoding: &'static Encoding,
    /// The `href` of the `<base>` element that applies to the page.
    pub base_href: Option<String>,
}

/// Parses HTML. Use one per thread: it reuses buffers and caches resolved links.
#[derive(Debug)]
pub struct HtmlParser {
    page: PageState,
    resolver: LinkResolver,
    computes_fingerprints: bool,
}

impl HtmlParser {
    /// A parser that collects the directives for all robots and for the product token `agent_token`.
    pub fn new(agent_token: &str) -> Self {
        Self { page: PageState::new(agent_token), resolver: LinkResolver::new(), computes_fingerprints: false }
    }

    /// Sets whether it computes [`Document::fingerprints`].
    pub fn set_computes_fingerprints(&mut self, is_enabled: bool) {
        self.computes_fingerprints = is_enabled;
    }

    /// Parses a decompressed `body`. `content_type` is the value of the `Content-Type` header.
    pub fn parse(&mut self, url: &PageUrl, body: &[u8], content_type: Option<&str>) -> Document {
        self.parse_with_sink(url, body, content_type, &mut ())
    }

    /// Like [`Self::parse`], and passes every token to `sink`.
    pub(crate) fn parse_with_sink(
        &mut self,
        url: &PageUrl,
        body: &[u8],
        content_type: Option<&str>,
        sink: &mut impl TokenSink,
    ) -> Document {
        let syntax = if content_type.is_some_and(media_type::is_xhtml) { Syntax::Xml } else { Syntax::Html };
        let encoding = self.tokenize(body, charset::find_transport_encoding(body, content_type), syntax, sink);
        let base_href = self.page.hrefs.base().map(str::to_owned);
        let (links, canonical, has_dropped_links) = self.resolver.resolve(url, &self.page.hrefs, encoding);
        let (refresh_href, feed_hrefs) = (self.page.refresh_href.take(), std::mem::take(&mut self.page.feed_hrefs));
        let title = self.page.get_title();
        let fingerprints =
            self.computes_fingerprints.then(|| self.page.blocks.build_fingerprints(url, &self.page.text));
        let text = &self.page.text;
        let (text_hash, has_text) = (xxh3_64(text), !text.trim_ascii_start().is_empty());
        let PageState { directives, has_script, tdm_reservation, .. } = self.page;
        if body.len() > LARGE_PAGE_BYTES {
            self.page = PageState::new(&self.page.agent_token);
        }
        Document {
            links,
            has_dropped_links,
            title,
            canonical,
            refresh_href,
            feed_hrefs,
            directives,
            tdm_reservation,
            has_text,
            text_hash,
            fingerprints,
            has_script,
            encoding,
            base_href,
        }
    }

    /// Fills `self.page` and returns the encoding. As in a browser, a page of unknown encoding is parsed as UTF-8,
    /// and parsed again if it declares or is detected to have another.
    fn tokenize(
        &mut self,
        body: &[u8],
        known_encoding: Option<&'static Encoding>,
        syntax: Syntax,
        sink: &mut impl TokenSink,
    ) -> &'static Encoding {
        self.page.reset(known_encoding, syntax);
        match known_encoding.filter(|&encoding| encoding != UTF_8) {
            Some(encoding) => {
                tokenizer::tokenize_document(encoding.decode_with_bom_removal(body).0.as_bytes(), &mut self.page, sink)
            }
            // Markup is ASCII, so only the retained parts need UTF-8 validation.
            None => tokenizer::tokenize_document(
                body.strip_prefix(charset::UTF_8_BOM).unwrap_or(body),
                &mut self.page,
                sink,
            ),
        }
        let encoding = self.page.encoding.unwrap_or_else(|| charset::detect_encoding(body));
        if known_encoding.is_none() && encoding != UTF_8 {
            sink.reset();
            self.tokenize(body, Some(encoding), syntax, sink)
        } else {
            encoding
        }
    }
}

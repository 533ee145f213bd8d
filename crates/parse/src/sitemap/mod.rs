//! Parses lists of URLs: sitemaps in XML and plain text, RSS, Atom and llms.txt.

mod collector;
mod text;
mod xml;

use std::io::{BufRead, BufReader, Read};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use mannerly_core::PageUrl;
use mannerly_core::sitemap::{MAX_BYTES, is_llms_txt};
use url::Url;

pub use self::collector::Sitemap;
use self::collector::is_http_url;
use crate::charset;

const DECLARATION_BYTES: u64 = 128;

/// Parses the decompressed `body` of `url`. Returns `None` if it is not a sitemap.
pub fn parse_sitemap(url: &PageUrl, body: impl BufRead) -> Option<Sitemap> {
    let mut body = body.take(MAX_BYTES);
    let mut start = Vec::new();
    body.by_ref().take(DECLARATION_BYTES).read_to_end(&mut start).ok()?;
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(charset::find_xml_encoding(&start).or(Some(UTF_8)))
        .bom_override(true)
        .build(start.as_slice().chain(&mut body));
    let mut sitemap = parse_decoded(url, BufReader::new(decoder))?;
    sitemap.truncated |= body.into_inner().fill_buf().is_ok_and(|rest| !rest.is_empty());
    Some(sitemap)
}

fn parse_decoded(url: &PageUrl, mut text: impl BufRead) -> Option<Sitemap> {
    let base = Url::parse(url.to_requested().as_str()).ok()?;
    // XML forbids leading whitespace, but templates often leave it.
    while text.fill_buf().ok()?.first()?.is_ascii_whitespace() {
        text.consume(1);
    }
    let mut prefix = Vec::new();
    text.by_ref().take(xml::MAX_PREAMBLE_BYTES).read_to_end(&mut prefix).ok()?;
    let (prefix_text, text) = (String::from_utf8_lossy(&prefix), prefix.as_slice().chain(text));
    if is_llms_txt(url) && (!prefix_text.starts_with('<') || prefix_text.contains("\n# ")) {
        text::parse_markdown(text, &base)
    } else if prefix_text.starts_with('#') || is_http_url(&prefix_text) {
        text::parse_lines(text, &base)
    } else if prefix_text.contains('<') {
        xml::parse_xml(text, base)
    } else {
        None
    }
}

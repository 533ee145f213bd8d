//! Tests of the parsers, through their public interface.

mod base_url;
mod charset;
mod html;
mod html_differential;
mod response_parser;
mod sitemap;
mod url_resolution;
mod validation;

use fastrand::Rng;
use mannerly_core::PageUrl;
use mannerly_parse::html::{Document, HtmlParser};

const ORIGIN: &str = "http://shop.test";

fn parse_url(text: &str) -> PageUrl {
    PageUrl::parse(text).unwrap()
}

/// Returns `url` without [`ORIGIN`], if it has that origin.
fn strip_origin(url: &PageUrl) -> &str {
    url.as_str().strip_prefix(ORIGIN).unwrap_or(url.as_str())
}

fn parse_html(body: impl AsRef<[u8]>, content_type: &str) -> Document {
    HtmlParser::new("mannerly").parse(&parse_url("http://shop.test/dir/page"), body.as_ref(), Some(content_type))
}

/// A page's links, with `!` before those that are `nofollow`.
fn format_links(document: &Document) -> Vec<String> {
    document
        .links
        .iter()
        .map(|link| format!("{}{}", if link.nofollow { "!" } else { "" }, strip_origin(&link.url)))
        .collect()
}

fn choose_fragment<'a>(random: &mut Rng, fragments: &[&'a str]) -> &'a str {
    fragments[random.usize(..fragments.len())]
}

/// Concatenates up to `max_count` randomly chosen `fragments`.
fn join_random_fragments(random: &mut Rng, fragments: &[&str], max_count: usize) -> String {
    (0..random.usize(..=max_count)).map(|_| choose_fragment(random, fragments)).collect()
}

fn encode_utf_16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

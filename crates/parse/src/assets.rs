//! Finds the images, style sheets, scripts and fonts that a page or a style sheet references.

use encoding_rs::UTF_8;
use indexmap::IndexSet;
use mannerly_core::PageUrl;

use crate::css;
use crate::html::base_url::ReferenceResolver;
use crate::html::sink::{StartTag, TokenSink};
use crate::html::{MAX_HREF_BYTES, MAX_LINK_BYTES};

const ASSET_LINK_TYPES: [&str; 6] = ["stylesheet", "icon", "apple-touch-icon", "mask-icon", "preload", "modulepreload"];

/// Collects asset references from tokens. They are resolved afterwards, because `<base>` also applies to earlier ones.
#[derive(Default)]
pub(crate) struct AssetScanner {
    references: IndexSet<String, foldhash::fast::RandomState>,
    /// The text of the open `<style>` element.
    style_sheet: Option<Vec<u8>>,
}

impl TokenSink for AssetScanner {
    fn handle_start_tag(&mut self, tag: &StartTag) {
        self.end_style_sheet();
        for (name, value) in tag.attributes.iter() {
            let decode_value = || String::from_utf8_lossy(value);
            match (tag.name, name) {
                (b"img" | b"script" | b"input", b"src")
                | (b"img", b"data-src")
                | (b"video", b"poster")
                | (b"body" | b"table" | b"td", b"background")
                | (b"image" | b"use", b"href" | b"xlink:href") => self.add_reference(&decode_value()),
                (b"link", b"href") if is_asset_link(tag) => self.add_reference(&decode_value()),
                (b"img" | b"source", b"srcset" | b"data-srcset") | (b"link", b"imagesrcset") => {
                    parse_srcset_urls(&decode_value()).for_each(|reference| self.add_reference(reference));
                }
                (_, b"style") => self.add_css(&decode_value()),
                _ => {}
            }
        }
        self.style_sheet = (tag.name == b"style").then(Vec::new);
    }

    fn handle_end_tag(&mut self, _name: &[u8]) {
        self.end_style_sheet();
    }

    fn handle_text(&mut self, text: &[u8]) {
        if let Some(style_sheet) = &mut self.style_sheet {
            style_sheet.extend_from_slice(text);
        }
    }
}

impl AssetScanner {
    /// Returns the URLs in source order, without duplicates.
    pub fn resolve_urls(mut self, resolver: &ReferenceResolver) -> Vec<PageUrl> {
        self.end_style_sheet();
        let mut total_bytes = 0;
        let urls = self.references.iter().filter_map(|reference| PageUrl::from_url(resolver.resolve(reference)?).ok());
        let urls = urls.take_while(|url| {
            total_bytes += url.as_str().len();
            total_bytes <= MAX_LINK_BYTES
        });
        urls.collect::<IndexSet<_, foldhash::fast::RandomState>>().into_iter().collect()
    }

    fn end_style_sheet(&mut self) {
        if let Some(style_sheet) = self.style_sheet.take() {
            self.add_css(&String::from_utf8_lossy(&style_sheet));
        }
    }

    fn add_reference(&mut self, reference: &str) {
        let reference = reference.trim();
        let is_same_document = reference.is_empty() || reference.starts_with('#');
        if !is_same_document && reference.len() <= MAX_HREF_BYTES {
            self.references.insert(reference.to_owned());
        }
    }

    fn add_css(&mut self, css: &str) {
        css::visit_urls(css, |reference| self.add_reference(reference));
    }
}

pub(crate) fn find_style_sheet_assets(url: &PageUrl, css: &str) -> Vec<PageUrl> {
    let mut scanner = AssetScanner::default();
    scanner.add_css(css);
    scanner.resolve_urls(&ReferenceResolver::new(url, None, UTF_8))
}

fn is_asset_link(link: &StartTag) -> bool {
    let (_, relations) = link.attributes.iter().find(|(name, _)| name == b"rel").unwrap_or_default();
    relations
        .split(u8::is_ascii_whitespace)
        .any(|relation| ASSET_LINK_TYPES.iter().any(|known| relation.eq_ignore_ascii_case(known.as_bytes())))
}

/// In `srcset`, a URL ends at whitespace and may contain commas. Its descriptors end at the next comma.
pub(crate) fn parse_srcset_urls(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        let (url, after) = rest.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((rest, ""));
        rest = if url.ends_with(',') { after } else { after.split_once(',').unwrap_or_default().1 };
        (!url.is_empty()).then(|| url.trim_end_matches(','))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_assets(html: &str, expected: &str) {
        let (url, mut scanner) = (PageUrl::parse("http://a.example/d/").unwrap(), AssetScanner::default());
        let document = crate::html::HtmlParser::new("bot").parse_with_sink(&url, html.as_bytes(), None, &mut scanner);
        let urls = scanner.resolve_urls(&ReferenceResolver::new(&url, document.base_href.as_deref(), UTF_8));
        assert_eq!(urls.iter().map(PageUrl::path_and_query).collect::<Vec<_>>().join(" "), expected, "{html}");
    }

    #[test]
    fn finds_assets_in_markup() {
        assert_assets("<img src=a><img src=a#x><img src=''><img src='data:,x'><script src=/s></script>", "/d/a /s");
        assert_assets("<link rel='Alternate StyleSheet' href=s><link rel=next href=n><a href=p>", "/d/s");
        assert_assets("<base href=/b/><noscript><img src=a></noscript><svg><use href='i#x'/></svg>", "/b/a /b/i");
        assert_assets("<img srcset='a 1x,b,c 2x, d, e'><source srcset=' f 10w '>", "/d/a /d/b,c /d/d /d/e /d/f");
    }

    #[test]
    fn finds_assets_in_css() {
        assert_assets("<p style='background: URL( a )'>", "/d/a");
        assert_assets(
            "<style>@import 'a'; @import url(\"b\"); @media x { p { x: url(c\\)); content: 'no' } }",
            "/d/a /d/b /d/c)",
        );
        assert_assets(
            "<style>/* url(no) */ @namespace s url(no); p { x: image-set('a' 1x, url(b) type('no')) }",
            "/d/a /d/b",
        );
        assert_assets(&format!("<style>p {{ x: url(a) }} {}", "{(".repeat(100_000)), "/d/a");
    }
}

//! Divides a page's visible text into blocks, and selects those that are its own content.

use mannerly_core::PageUrl;
use mannerly_core::text_fingerprints::{FingerprintBuilder, TextFingerprints};

/// Bounds the memory for one page. The remaining text is one block.
const MAX_SPANS: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Region {
    Title,
    Main,
    /// Inside `nav`, `aside` or `footer`.
    Boilerplate,
    Other,
}

/// The text from the end of the previous span to the offset `end`.
#[derive(Debug)]
struct Span {
    end: u32,
    region: Region,
    /// A table cell ends a word, but the block is its row.
    ends_block: bool,
}

#[derive(Debug, Default)]
pub(super) struct TextBlocks {
    spans: Vec<Span>,
    last_offset: usize,
    open_boilerplate_count: u32,
    is_in_main: bool,
}

impl TextBlocks {
    pub fn clear(&mut self) {
        self.spans.clear();
        *self = Self { spans: std::mem::take(&mut self.spans), ..Self::default() };
    }

    /// Handles a start or end tag that follows `offset` bytes of visible text.
    #[inline(always)]
    pub fn handle_tag(&mut self, name: &[u8], is_start: bool, offset: usize) {
        match name {
            b"a" | b"p" | b"div" | b"li" | b"tr" | b"dt" | b"dd" | b"br" | b"h2" | b"h3" | b"h4" | b"h5" | b"h6"
            | b"ul" | b"ol" | b"pre" | b"table" | b"option" | b"label" | b"button" | b"section" | b"article"
            | b"header" | b"blockquote" | b"figcaption" => self.end_span(offset, self.get_region(), true),
            b"td" | b"th" => self.end_span(offset, self.get_region(), false),
            b"title" if !is_start => self.end_span(offset, Region::Title, true),
            b"nav" | b"aside" | b"footer" => {
                self.end_span(offset, self.get_region(), true);
                let delta = if is_start { 1 } else { -1 };
                self.open_boilerplate_count = self.open_boilerplate_count.saturating_add_signed(delta);
            }
            // These also end a `nav` whose end tag is missing, which would otherwise hide the whole page.
            b"main" | b"h1" | b"title" => {
                self.end_span(offset, self.get_region(), true);
                self.open_boilerplate_count *= u32::from(!is_start || name == b"title");
                self.is_in_main = if name == b"main" { is_start } else { self.is_in_main };
            }
            _ => {}
        }
    }

    /// Fingerprints the title, and the `main` element or else everything but boilerplate. `text` is the visible text.
    pub fn build_fingerprints(&mut self, url: &PageUrl, text: &[u8]) -> TextFingerprints {
        self.spans.push(Span { end: text.len() as u32, region: self.get_region(), ends_block: true });
        let spans = self.spans.iter().scan(0, |start, span| {
            let range = std::mem::replace(start, span.end as usize)..span.end as usize;
            Some((span, text.get(range)?))
        });
        let has_main = spans.clone().any(|(span, text)| span.region == Region::Main && !text.trim_ascii().is_empty());
        let content_region = if has_main { Region::Main } else { Region::Other };
        let mut builder = FingerprintBuilder::new(url);
        for (span, text) in spans.filter(|(span, _)| span.region == content_region || span.region == Region::Title) {
            builder.add_text(text);
            if span.ends_block {
                builder.end_block();
            }
        }
        builder.finish()
    }

    #[inline(always)]
    fn get_region(&self) -> Region {
        match (self.open_boilerplate_count, self.is_in_main) {
            (0, true) => Region::Main,
            (0, false) => Region::Other,
            _ => Region::Boilerplate,
        }
    }

    #[inline(always)]
    fn end_span(&mut self, offset: usize, region: Region, ends_block: bool) {
        if offset == self.last_offset {
            self.spans.last_mut().into_iter().for_each(|span| span.ends_block |= ends_block);
        } else if self.spans.len() < MAX_SPANS {
            self.last_offset = offset;
            self.spans.push(Span { end: offset as u32, region, ends_block });
        }
    }
}

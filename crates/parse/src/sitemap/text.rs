//! The formats without markup: a URL on each line, and the Markdown of llms.txt.

use std::io::{BufRead, Read};

use mannerly_core::sitemap::MAX_BYTES;
use pulldown_cmark::{Event, Parser, Tag, TagEnd, TextMergeStream};
use url::Url;

use super::collector::{EntryKind, Sitemap, UrlCollector, is_http_url, resolve_location};

/// Markdown is parsed in memory, which takes several times its size.
const MAX_MARKDOWN_BYTES: usize = 4 << 20;

/// Parses a text sitemap, which is recognised by an absolute URL on its first line that is not a comment.
pub(super) fn parse_lines(text: impl BufRead, base: &Url) -> Option<Sitemap> {
    let (mut collector, mut byte_count, mut has_urls) = (UrlCollector::default(), 0, false);
    for lines in text.lines() {
        byte_count += lines.as_ref().map_or(0, |lines| lines.len() as u64 + 1);
        // A line that reaches the size limit may be a truncated URL.
        let Some(lines) = lines.ok().filter(|_| byte_count <= MAX_BYTES) else {
            collector.sitemap.truncated = true;
            break;
        };
        for line in lines.split('\r').map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let url = resolve_location(base, line).filter(|_| is_http_url(line));
            has_urls |= url.is_some();
            if !has_urls {
                return None;
            }
            collector.add_entry(url, EntryKind::Undeclared);
        }
    }
    has_urls.then_some(collector.sitemap)
}

/// Returns the links and the bare URLs of a Markdown document, other than those in code.
pub(super) fn parse_markdown(text: impl Read, base: &Url) -> Option<Sitemap> {
    let (mut collector, mut bytes) = (UrlCollector::default(), Vec::new());
    text.take(MAX_MARKDOWN_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    if bytes.len() > MAX_MARKDOWN_BYTES {
        bytes.truncate(memchr::memrchr(b'\n', &bytes).unwrap_or(0));
        collector.sitemap.truncated = true;
    }
    let mut is_prose = true;
    for event in TextMergeStream::new(Parser::new(&String::from_utf8_lossy(&bytes))) {
        match event {
            Event::Start(Tag::Link { link_type, dest_url, .. }) => {
                is_prose = false;
                // Markdown links to addresses and to headings are no entries, so they are not counted as dropped.
                let is_page = link_type != pulldown_cmark::LinkType::Email && !dest_url.starts_with('#');
                if let Some(url) = resolve_location(base, &dest_url).filter(|_| is_page) {
                    collector.add_entry(Some(url), EntryKind::Undeclared);
                }
            }
            Event::Start(Tag::CodeBlock(_)) => is_prose = false,
            Event::End(TagEnd::Link | TagEnd::CodeBlock) => is_prose = true,
            Event::Text(text) if is_prose => {
                let words = text.split_whitespace().map(|word| word.trim_matches(['(', ')', '.', ',', ':', ';']));
                for word in words.filter(|word| is_http_url(word)) {
                    collector.add_entry(resolve_location(base, word), EntryKind::Undeclared);
                }
            }
            _ => {}
        }
    }
    Some(collector.sitemap)
}

//! URL sets, sitemap indexes, RSS and Atom. Templates write these, so they are often not well-formed XML.

use std::io::BufRead;
use std::rc::Rc;

use html5gum::{Token, Tokenizer};
use mannerly_core::PageUrl;
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use url::Url;

use super::collector::{EntryKind, Sitemap, UrlCollector, has_xml_extension, is_http_url, resolve_location};
use crate::html::MAX_HREF_BYTES;

/// Bounds the memory for open elements. No valid sitemap is nested this deeply.
const MAX_DEPTH: usize = 256;
/// The most that error messages of the server may take before the root element.
pub(super) const MAX_PREAMBLE_BYTES: u64 = 32 << 10;
/// Elements that show that a document is a web page, and not a sitemap after an error message.
const PAGE_ELEMENTS: [&str; 6] = ["html", "head", "body", "title", "code", "textarea"];
/// Elements that have no children, so that the next start tag implies their end tag.
const LEAF_ELEMENTS: [&str; 12] =
    ["loc", "lastmod", "changefreq", "priority", "link", "guid", "pubdate", "id", "updated", "published", "br", "img"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Sitemap,
    Rss,
    Atom,
}

/// Returns `None` if `text` has no root element of a known format.
pub(super) fn parse_xml(text: impl BufRead, base: Url) -> Option<Sitemap> {
    let mut reader = Reader::from_reader(text);
    let config = reader.config_mut();
    (config.allow_dangling_amp, config.expand_empty_elements) = (true, true);
    (config.check_end_names, config.allow_unmatched_ends) = (false, true);
    let mut buffer = Vec::new();
    let mut state = loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).ok()? {
            Event::Start(tag) => match tag.local_name().into_inner().to_ascii_lowercase().as_str() {
                "urlset" | "sitemapindex" => break XmlState::new(Format::Sitemap, &tag, base),
                "rss" | "rdf" => break XmlState::new(Format::Rss, &tag, base),
                "feed" => break XmlState::new(Format::Atom, &tag, base),
                name if PAGE_ELEMENTS.contains(&name) || reader.buffer_position() > MAX_PREAMBLE_BYTES => return None,
                _ => {}
            },
            Event::Text(text) if text.contains('`') => return None,
            Event::Eof => return None,
            _ => {}
        }
    };
    while !state.open_elements.is_empty() {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(tag)) if state.open_elements.len() < MAX_DEPTH => state.handle_start_tag(&tag),
            Ok(Event::Start(_) | Event::Eof) | Err(_) => return Some(state.finish_truncated()),
            Ok(Event::End(tag)) => state.close_element(&tag.name().into_inner().to_ascii_lowercase()),
            Ok(Event::GeneralRef(reference)) => state.append_text(|| decode_reference(&reference)),
            Ok(event @ (Event::Text(_) | Event::CData(_))) => state.append_text(|| Some(&*event)),
            Ok(_) => {}
        }
    }
    Some(state.finish())
}

struct OpenElement {
    /// The qualified name in lower case.
    name: String,
    base: Rc<Url>,
    role: Role,
}

enum Role {
    Entry {
        kind: EntryKind,
        link: Option<PageUrl>,
        permalink: Option<PageUrl>,
    },
    /// `text` is `None` after an entity that cannot be decoded.
    Location {
        is_guid: bool,
        text: Option<String>,
    },
    Other,
}

struct XmlState {
    format: Format,
    open_elements: Vec<OpenElement>,
    collector: UrlCollector,
}

impl XmlState {
    fn new(format: Format, root: &BytesStart, document_url: Url) -> Self {
        let (name, base) = (root.name().into_inner().to_ascii_lowercase(), get_base(root, &Rc::new(document_url)));
        Self {
            format,
            open_elements: vec![OpenElement { name, base, role: Role::Other }],
            collector: UrlCollector::default(),
        }
    }

    fn handle_start_tag(&mut self, tag: &BytesStart) {
        let name = tag.name().into_inner().to_ascii_lowercase();
        let (prefix, local_name) = split_name(&name);
        let entry_kind = match (self.format, local_name) {
            (Format::Sitemap, "url") => Some(EntryKind::Undeclared),
            (Format::Sitemap, "sitemap") => Some(EntryKind::Sitemap),
            (Format::Rss, "item") | (Format::Atom, "entry") => Some(EntryKind::Page),
            _ => None,
        };
        if entry_kind.is_some() {
            // Entries are never nested, so an open one lacks its end tag.
            self.close_element(&name);
        }
        if self.open_elements.last().is_some_and(|open| LEAF_ELEMENTS.contains(&split_name(&open.name).1)) {
            self.pop_element();
        }
        let is_in_entry = self.open_elements.iter().any(|open| matches!(open.role, Role::Entry { .. }));
        let Some(parent) = self.open_elements.last() else { return };
        let base = get_base(tag, &parent.base);
        // The same prefix leaves out `image:loc` and `atom:link`, even in files that do not declare their namespaces.
        let is_entry_child = matches!(parent.role, Role::Entry { .. }) && split_name(&parent.name).0 == prefix;
        let build_location = |is_guid, text| Role::Location { is_guid, text };
        let role = match (self.format, local_name, entry_kind) {
            (_, _, Some(kind)) if !is_in_entry => Role::Entry { kind, link: None, permalink: None },
            (Format::Sitemap, "loc", _) if !is_in_entry => {
                self.collector.add_entry(None, EntryKind::Page);
                Role::Other
            }
            _ if !is_entry_child => Role::Other,
            (Format::Sitemap, "loc", _) | (Format::Rss, "link", _) => build_location(false, Some(String::new())),
            (Format::Rss, "guid", _)
                if get_attribute(tag, "isPermaLink").is_none_or(|value| value.trim().eq_ignore_ascii_case("true")) =>
            {
                build_location(true, Some(String::new()))
            }
            // Other relations lead to an entry's replies, enclosure and editing interface.
            (Format::Atom, "link", _) if get_attribute(tag, "rel").is_none_or(|rel| rel == "alternate") => {
                build_location(false, get_attribute(tag, "href"))
            }
            _ => Role::Other,
        };
        self.open_elements.push(OpenElement { name, base, role });
    }

    /// Appends to the text of an open location. `get_text` returns `None` for text that cannot be decoded.
    fn append_text<T: AsRef<str>>(&mut self, get_text: impl FnOnce() -> Option<T>) {
        if let Some(OpenElement { role: Role::Location { text, .. }, .. }) = self.open_elements.last_mut()
            && self.format != Format::Atom
        {
            *text = text.take().and_then(|text| Some(text + get_text()?.as_ref()));
        }
    }

    /// Closes the innermost open element with this qualified `name`, and its descendants.
    fn close_element(&mut self, name: &str) {
        if let Some(index) = self.open_elements.iter().rposition(|open| open.name == name) {
            (index..self.open_elements.len()).for_each(|_| self.pop_element());
        }
    }

    fn pop_element(&mut self) {
        let Some(OpenElement { base, role, .. }) = self.open_elements.pop() else { return };
        match (role, self.open_elements.last_mut().map(|parent| &mut parent.role)) {
            (Role::Location { is_guid: true, text: Some(text) }, Some(Role::Entry { permalink, .. })) => {
                // Many feeds give an opaque ID without saying that it is no permalink.
                *permalink = resolve_location(&base, &text).filter(|_| is_http_url(text.trim()));
            }
            (Role::Location { text: Some(text), .. }, Some(Role::Entry { kind, link, .. })) => {
                if let Some(earlier_link) = resolve_location(&base, &text).and_then(|url| link.replace(url)) {
                    self.collector.add_entry(Some(earlier_link), *kind);
                }
            }
            (Role::Entry { kind, link, permalink }, _) => {
                // A link to another host is a click counter, or the subject of a link blog's post.
                let permalink =
                    permalink.filter(|permalink| link.as_ref().is_none_or(|link| link.host() != permalink.host()));
                if link.is_some() || permalink.is_none() {
                    self.collector.add_entry(link, kind);
                }
                permalink.into_iter().for_each(|permalink| self.collector.add_entry(Some(permalink), kind));
            }
            _ => {}
        }
    }

    /// An open location may hold only the start of its URL, so it is dropped.
    fn finish_truncated(mut self) -> Sitemap {
        self.open_elements.pop_if(|open| matches!(open.role, Role::Location { .. }));
        (0..self.open_elements.len()).for_each(|_| self.pop_element());
        Sitemap { truncated: true, ..self.finish() }
    }

    /// A URL set that lists nothing but XML files is an index with the wrong tags.
    fn finish(self) -> Sitemap {
        let mut sitemap = self.collector.sitemap;
        if self.format == Format::Sitemap && sitemap.pages.iter().all(has_xml_extension) {
            sitemap.sitemaps.append(&mut sitemap.pages);
        }
        sitemap
    }
}

fn split_name(qualified_name: &str) -> (&str, &str) {
    qualified_name.split_once(':').unwrap_or(("", qualified_name))
}

fn get_base(tag: &BytesStart, parent_base: &Rc<Url>) -> Rc<Url> {
    let base = get_attribute(tag, "xml:base").and_then(|reference| parent_base.join(reference.trim()).ok());
    base.filter(|base| base.as_str().len() <= MAX_HREF_BYTES).map_or_else(|| parent_base.clone(), Rc::new)
}

/// Returns the decoded value. Its `&` may be unescaped, as in element text.
fn get_attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let mut attributes = tag.html_attributes();
    let attribute =
        attributes.with_checks(false).flatten().find(|found| found.key.into_inner().eq_ignore_ascii_case(name))?;
    let mut parts = attribute.value.split('&');
    let first_part = parts.next()?.to_owned();
    parts.try_fold(first_part, |value, part| match part.split_once(';') {
        Some((reference, rest)) => Some(value + &decode_reference(reference)? + rest),
        None => Some(value + "&" + part),
    })
}

/// Decodes the character reference or the XML or HTML entity `&name;`. A DTD's own entities are never expanded.
fn decode_reference(name: &str) -> Option<String> {
    if let Some(text) = resolve_xml_entity(name) {
        return Some(text.to_owned());
    }
    let reference = format!("&{name};");
    if name.contains('=') {
        // A query whose `&` was left unescaped: `?a=1&b=2;c`.
        return Some(reference);
    }
    let Some(Ok(Token::String(text))) = Tokenizer::new(reference.as_str()).next() else { return None };
    // The tokenizer leaves the semicolon unless the whole name is an entity.
    String::from_utf8(text.to_vec()).ok().filter(|text| text == ";" || !text.ends_with(';'))
}

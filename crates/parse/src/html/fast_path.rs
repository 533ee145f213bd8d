//! The tokenizer's fast path, for text and well-formed lowercase tags, which are nearly all markup.
//!
//! It has no error recovery. It stops at any other input, and html5gum continues to the end of the next tag.

use super::dispatcher::TokenDispatcher;
use super::element::{Attribute, Element, Tag};
use super::search::{byte_table, split_at_any};
use super::sink::{AttributeList, TokenSink};

/// The most frequent character references.
const COMMON_CHARACTER_REFERENCES: [(&str, &str); 11] = [
    ("&nbsp;", "\u{a0}"),
    ("&lt;", "<"),
    ("&gt;", ">"),
    ("&amp;", "&"),
    ("&quot;", "\""),
    ("&#39;", "'"),
    ("&#x27;", "'"),
    ("&#038;", "&"),
    ("&#039;", "'"),
    ("&#8217;", "\u{2019}"),
    ("&#8203;", "\u{200b}"),
];

/// Tokenizes from the data state until the fast path no longer applies. Returns the remaining input.
pub(super) fn tokenize<'a>(mut html: &'a [u8], output: &mut TokenDispatcher<impl TokenSink>) -> &'a [u8] {
    loop {
        html = consume_text(html, output);
        let rest = match html {
            [b'<', b'/', tag @ ..] => consume_end_tag(tag, output),
            [b'<', b'!', tag @ ..] => consume_comment(tag, output.sink),
            [b'<', tag @ ..] => consume_start_tag(tag, output),
            [b'\r', b'\n', ..] => html.get(1..),
            _ => consume_character_reference(html, output),
        };
        let Some(rest) = rest else { return html };
        html = rest;
    }
}

#[inline(always)]
fn consume_text<'a>(html: &'a [u8], output: &mut TokenDispatcher<impl TokenSink>) -> &'a [u8] {
    // Most tags follow another tag directly or after one newline.
    match html {
        [b'<', ..] => html,
        [b'\n', rest @ ..] if rest.starts_with(b"<") => {
            output.dispatch_text(b"\n");
            rest
        }
        _ => {
            let (text, rest) = split_at_any(html, *b"<&\r");
            output.dispatch_text(text);
            rest
        }
    }
}

fn consume_comment<'a>(html: &'a [u8], sink: &mut impl TokenSink) -> Option<&'a [u8]> {
    let (content, rest) = split_at_any(html, *b">\r\0");
    let rest = rest.strip_prefix(b">")?;
    sink.handle_comment(content.strip_prefix(b"--")?.strip_suffix(b"--")?);
    Some(rest)
}

fn consume_character_reference<'a>(html: &'a [u8], output: &mut TokenDispatcher<impl TokenSink>) -> Option<&'a [u8]> {
    let (text, rest) = split_character_reference(html)?;
    output.dispatch_text(text);
    Some(rest)
}

/// Decodes a common character reference at the start of `html`. Returns its text and the remaining input.
fn split_character_reference(html: &[u8]) -> Option<(&'static [u8], &[u8])> {
    COMMON_CHARACTER_REFERENCES
        .iter()
        .find_map(|(name, text)| Some((text.as_bytes(), html.strip_prefix(name.as_bytes())?)))
}

/// Appends an attribute with its value decoded. Returns `None` if `value` needs the full tokenizer.
#[inline(always)]
fn collect_attribute(attributes: &mut AttributeList, name: &[u8], mut value: &[u8]) -> Option<()> {
    attributes.push_name(name);
    loop {
        let (literal, rest) = split_at_any(value, *b"&\r\0");
        attributes.push_value(literal);
        let Some((first, after)) = rest.split_first() else { return Some(()) };
        // In an attribute, `&name=` is never a character reference.
        let is_literal = *first == b'&' && after.iter().find(|byte| !byte.is_ascii_alphanumeric()) == Some(&b'=');
        let (text, rest) = if is_literal { (&b"&"[..], after) } else { split_character_reference(rest)? };
        attributes.push_value(text);
        value = rest;
    }
}

/// Splits `html` into the content of the raw text element `name`, and the input after its end tag.
fn split_raw_text<'a>(html: &'a [u8], name: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    for index in memchr::memchr3_iter(b'<', b'\r', 0, html) {
        match &html[index..] {
            [b'<', b'/', rest @ ..] if rest.get(..name.len())?.eq_ignore_ascii_case(name) => {
                return Some((&html[..index], rest[name.len()..].strip_prefix(b">")?));
            }
            // `<!--` changes how a script ends.
            [b'<', b'!', b'-', ..] | [b'\r' | 0, ..] => return None,
            _ => {}
        }
    }
    None
}

fn consume_end_tag<'a>(html: &'a [u8], output: &mut TokenDispatcher<impl TokenSink>) -> Option<&'a [u8]> {
    let (name, rest) = split_name(html)?;
    let rest = rest.strip_prefix(b">")?;
    output.dispatch_end_tag(name);
    Some(rest)
}

fn consume_start_tag<'a, S: TokenSink>(html: &'a [u8], output: &mut TokenDispatcher<S>) -> Option<&'a [u8]> {
    let (name, html) = split_name(html)?;
    let element = Element::from_name(name);
    let (page, attributes) = (&mut *output.page, &mut output.attributes);
    attributes.clear();
    let mut collect = |name, value| if S::IS_ENABLED { collect_attribute(attributes, name, value) } else { Some(()) };
    if element == Element::Other && !page.is_in_foreign_content() {
        let (self_closing, rest) = consume_attributes(html, collect)?;
        page.handle_other_start_tag(name);
        output.send_start_tag_to_sink(name, self_closing);
        return Some(rest);
    }
    let is_raw_text = matches!(element, Element::Script | Element::HiddenRawText) && !page.is_in_foreign_content();
    if element.has_text_content() && !is_raw_text {
        return None;
    }
    let mut tag = Tag { name, element, self_closing: false, values: Default::default() };
    let (self_closing, rest) = consume_attributes(html, |name, value| {
        collect(name, value)?;
        let Some(attribute) = Attribute::from_name(name).filter(|_| element.needs_attributes()) else {
            return Some(());
        };
        tag.values[attribute as usize].get_or_insert(value);
        memchr::memchr3(b'&', b'\r', 0, value).is_none().then_some(())
    })?;
    tag.self_closing = self_closing;
    if is_raw_text {
        let (text, rest) = split_raw_text(rest, name).filter(|_| !self_closing)?;
        output.dispatch_start_tag(&tag);
        output.dispatch_text(text);
        output.dispatch_end_tag(name);
        return Some(rest);
    }
    output.dispatch_start_tag(&tag);
    Some(if output.page.needs_restart { &[] } else { rest })
}

/// Calls `visit_attribute` with each name and value. Returns the self-closing flag and the input after the tag.
#[inline(always)]
fn consume_attributes<'a>(
    mut html: &'a [u8],
    mut visit_attribute: impl FnMut(&'a [u8], &'a [u8]) -> Option<()>,
) -> Option<(bool, &'a [u8])> {
    loop {
        html = match html {
            [b'>', rest @ ..] => return Some((false, rest)),
            [b'/', b'>', rest @ ..] => return Some((true, rest)),
            [space, rest @ ..] if space.is_ascii_whitespace() => match split_name(rest) {
                Some((name, rest)) => {
                    let (value, rest) = split_value(rest)?;
                    visit_attribute(name, value)?;
                    rest
                }
                None => rest,
            },
            _ => return None,
        };
    }
}

/// Splits off a name that starts with a letter. The caller must check that the next byte is a valid delimiter.
#[inline(always)]
fn split_name(html: &[u8]) -> Option<(&[u8], &[u8])> {
    html.first().filter(|first| first.is_ascii_lowercase())?;
    html.split_at_checked(html.iter().position(|&byte| !IS_IN_NAME[usize::from(byte)])?)
}

/// Splits off the optional value that follows an attribute name.
#[inline(always)]
fn split_value(html: &[u8]) -> Option<(&[u8], &[u8])> {
    match html {
        [b'=', quote @ (b'"' | b'\''), rest @ ..] => {
            let (value, rest) = split_at_any(rest, [*quote]);
            Some((value, rest.get(1..)?))
        }
        [b'=', rest @ ..] => Some(split_at_any(rest, *b"> \t\n\r\x0C")).filter(|(value, _)| !value.is_empty()),
        _ => Some((&[], html)),
    }
}

static IS_IN_NAME: [bool; 256] = byte_table!(b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b':');

//! Recognizes an application shell: HTML that has scripts, and lacks the content that they build.
//!
//! This runs on every page under `--render auto`, so it only scans for tags, and stops once it has seen enough text.

use memchr::{memchr, memmem};

/// All three count the bytes of visible text other than whitespace. A page with less than this has no content.
const MIN_PAGE_TEXT: usize = 150;
/// The same for the element into which a framework renders, if the page has one.
const MIN_CONTAINER_TEXT: usize = 40;
/// A page with this much text has content, whatever else its scripts add.
const SUFFICIENT_TEXT: usize = 1500;

const CONTAINER_IDS: [&str; 9] =
    ["root", "app", "__next", "__nuxt", "___gatsby", "q-app", "react-root", "swagger-ui", "svelte"];
const CONTAINER_ELEMENTS: [&str; 4] = ["main", "app-root", "router-outlet", "redoc"];
/// Elements whose content is not visible text.
const HIDDEN_ELEMENTS: [&str; 5] = ["script", "style", "noscript", "title", "svg"];
/// Next.js writes this in place of a component that only the browser renders.
const CLIENT_RENDERING_MARKER: &[u8] = b"BAILOUT_TO_CLIENT_SIDE_RENDERING";

/// An open element into which a framework may render.
struct Container<'a> {
    name: &'a [u8],
    /// The number of open elements with that name, including itself.
    depth: usize,
    text_length_before: usize,
}

#[derive(Default)]
struct Scan<'a> {
    text_length: usize,
    has_script: bool,
    has_empty_container: bool,
    container: Option<Container<'a>>,
}

/// Whether rendering is likely to give the page `html` its content.
pub(crate) fn is_app_shell(html: &[u8]) -> bool {
    let (mut scan, mut rest) = (Scan::default(), html);
    while let Some(tag_start) = memchr(b'<', rest) {
        let (text, markup) = rest.split_at(tag_start);
        scan.text_length += text.iter().filter(|byte| !byte.is_ascii_whitespace()).count();
        if scan.text_length >= SUFFICIENT_TEXT {
            return false;
        }
        let (tag, after_tag) =
            split_at_delimiter(&markup[1..], if markup.starts_with(b"<!--") { b"-->" } else { b">" });
        rest = after_tag;
        let name = tag.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        if is_one_of(name, &HIDDEN_ELEMENTS) {
            // JSON-LD and other data blocks do not run.
            scan.has_script |= name.eq_ignore_ascii_case(b"script") && memmem::find(tag, b"ld+json").is_none();
            rest = if tag.ends_with(b"/") { rest } else { split_at_delimiter(rest, &[b"</", name].concat()).1 };
        } else {
            scan.handle_tag(name, tag);
        }
    }
    scan.has_script && (scan.has_empty_container || scan.text_length + rest.trim_ascii().len() < MIN_PAGE_TEXT)
}

impl<'a> Scan<'a> {
    fn handle_tag(&mut self, name: &'a [u8], tag: &[u8]) {
        if is_one_of(name, &CONTAINER_ELEMENTS) || (name == b"div" && is_one_of(find_id(tag), &CONTAINER_IDS)) {
            self.container = Some(Container { name, depth: 0, text_length_before: self.text_length });
        }
        self.has_empty_container |= name == b"template" && memmem::find(tag, CLIENT_RENDERING_MARKER).is_some();
        let Some(container) = &mut self.container else { return };
        container.depth += usize::from(name == container.name);
        container.depth -= usize::from(name.strip_prefix(b"/") == Some(container.name));
        if container.depth == 0 {
            self.has_empty_container |= self.text_length - container.text_length_before < MIN_CONTAINER_TEXT;
            self.container = None;
        }
    }
}

/// Returns what precedes and what follows the first `delimiter`. Without one, nothing follows.
fn split_at_delimiter<'a>(bytes: &'a [u8], delimiter: &[u8]) -> (&'a [u8], &'a [u8]) {
    let index = if let [byte] = delimiter { memchr(*byte, bytes) } else { memmem::find(bytes, delimiter) };
    index.map_or((bytes, &[]), |index| (&bytes[..index], &bytes[index + delimiter.len()..]))
}

fn find_id(tag: &[u8]) -> &[u8] {
    let value = tag.split(u8::is_ascii_whitespace).find_map(|attribute| attribute.strip_prefix(b"id="));
    value.and_then(|value| value.split(|byte| b"\"'".contains(byte)).find(|part| !part.is_empty())).unwrap_or_default()
}

fn is_one_of(name: &[u8], names: &[&str]) -> bool {
    names.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_has_scripts_and_lacks_its_content() {
        let cases = [
            ("<title>TEXT</title><noscript>TEXT</noscript><!-- a > TEXT --><p>Loading SCRIPT", true),
            ("<nav>TEXT</nav><div class=a id='root'><div>Loading</div></div><footer>TEXT</footer>SCRIPT", true),
            ("<div id=\"__next\"><nav>TEXT</nav><main><p>Loading</p></main></div>SCRIPT", true),
            ("TEXT<template data-dgst=\"BAILOUT_TO_CLIENT_SIDE_RENDERING\"></template>SCRIPT", true),
            ("<div id=root><div></div><p>TEXT</p></div>SCRIPT", false),
            ("<div id=app></div>TEXT TEXT TEXT TEXT TEXT TEXT TEXT TEXT SCRIPT", false),
            ("<div id=root></div>", false),
            ("<p>Short<script type=\"application/ld+json\">{}</script>", false),
            ("SCRIPT TEXT", false),
            ("<", false),
        ];
        for (template, expected) in cases {
            let html = template.replace("TEXT", &"word ".repeat(50)).replace("SCRIPT", "<script src=a.js></script>");
            assert_eq!(is_app_shell(html.as_bytes()), expected, "{template}");
        }
    }
}

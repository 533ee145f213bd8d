//! Classifies responses by media type, sniffing the body if the type is unknown.

use encoding_rs::UTF_8;

const XHTML: &str = "application/xhtml+xml";
/// The types that the MIME Sniffing standard treats as absent.
const UNKNOWN_TYPES: [&str; 3] = ["unknown/unknown", "application/unknown", "*/*"];
/// The tags that identify HTML in that standard, plus others that real pages start with.
const OPENING_TAGS: &str = "html head script iframe h1 div font table a style title b body br p \
    meta link base frameset ul h2 span center main nav header";
const SNIFFED_BYTES: usize = 1445;
const PDF_SIGNATURE: &[u8] = b"%PDF-";
/// The types that servers send for any download.
const BINARY_TYPES: [&str; 4] =
    ["application/octet-stream", "binary/octet-stream", "application/download", "application/force-download"];

/// A format other than HTML that `--markdown` converts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    Pdf,
    PlainText,
    Markdown,
}

impl FileFormat {
    /// Whether a body of `content_type` may be in one of these formats.
    pub fn is_possible(content_type: Option<&str>) -> bool {
        Self::detect(content_type, PDF_SIGNATURE).is_some()
    }

    /// Sniffs `body_start` for a PDF if `content_type` is unknown, generic or plain text.
    pub fn detect(content_type: Option<&str>, body_start: &[u8]) -> Option<Self> {
        let sniffed = body_start.trim_ascii_start().starts_with(PDF_SIGNATURE).then_some(Self::Pdf);
        let Some(essence) = get_essence(content_type) else { return sniffed };
        match &*essence.to_ascii_lowercase() {
            "application/pdf" | "application/x-pdf" => Some(Self::Pdf),
            "text/markdown" | "text/x-markdown" => Some(Self::Markdown),
            "text/plain" => sniffed.or(Some(Self::PlainText)),
            essence => sniffed.filter(|_| BINARY_TYPES.contains(&essence)),
        }
    }
}

/// Whether `content_type` is HTML or unknown, so that the body should be downloaded and parsed for links.
pub fn may_be_html(content_type: Option<&str>) -> bool {
    get_essence(content_type).is_none_or(is_html_type)
}

/// Whether a response is HTML, by `content_type` or, if that is unknown, by sniffing `body_start`.
pub fn is_html(content_type: Option<&str>, body_start: &[u8]) -> bool {
    get_essence(content_type).map_or_else(|| sniff_html(body_start), is_html_type)
}

/// Whether `content_type` is CSS.
pub fn is_css(content_type: Option<&str>) -> bool {
    get_essence(content_type).is_some_and(|essence| essence.eq_ignore_ascii_case("text/css"))
}

pub fn is_xhtml(content_type: &str) -> bool {
    get_essence(Some(content_type)).is_some_and(|essence| essence.eq_ignore_ascii_case(XHTML))
}

/// Returns the type without its parameters, unless it is absent, malformed or in `UNKNOWN_TYPES`.
fn get_essence(content_type: Option<&str>) -> Option<&str> {
    let essence = content_type?.trim_start().split([';', ',', ' ', '\t']).next()?;
    let is_known = essence.contains('/') && !UNKNOWN_TYPES.iter().any(|unknown| essence.eq_ignore_ascii_case(unknown));
    is_known.then_some(essence)
}

fn is_html_type(essence: &str) -> bool {
    essence.eq_ignore_ascii_case("text/html") || essence.eq_ignore_ascii_case(XHTML)
}

fn sniff_html(body: &[u8]) -> bool {
    let start = UTF_8.decode(body.get(..SNIFFED_BYTES).unwrap_or(body)).0.to_ascii_lowercase();
    let Some(tag) = start.trim_ascii_start().strip_prefix('<') else { return false };
    match tag.split(['>', '/', ' ', '\t', '\r', '\n']).next().unwrap_or_default() {
        "?xml" | "!doctype" => tag.contains("<html") || start.contains("<!doctype html"),
        name => name.starts_with("!--") || OPENING_TAGS.split(' ').any(|known| known == name),
    }
}

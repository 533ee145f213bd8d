//! URL resolution as the HTML standard defines it. The streaming parser and the DOM both use these functions.

use std::borrow::Cow;

use encoding_rs::{EncoderResult, Encoding, UTF_8};
use mannerly_core::PageUrl;
use url::Url;

use super::limits::MAX_HREF_BYTES;

/// Resolves the references of one page.
pub(crate) struct ReferenceResolver {
    base_url: Option<Url>,
    encoding: &'static Encoding,
}

impl ReferenceResolver {
    pub fn new(page_url: &PageUrl, base_href: Option<&str>, encoding: &'static Encoding) -> Self {
        let declared_base = base_href.and_then(|href| resolve_base_href(page_url, href, encoding));
        Self { base_url: declared_base.or_else(|| Url::parse(page_url.as_str()).ok()), encoding }
    }

    pub fn resolve(&self, reference: &str) -> Option<Url> {
        resolve_reference(self.base_url.as_ref(), reference, self.encoding)
    }
}

/// The base URL set by `href`, which comes from the first HTML `<base href>` in the document tree.
///
/// Returns `None` if `page_url` remains the base: `href` is invalid or too long, or is a `data:` or `javascript:` URL.
/// Later `<base>` elements have no effect even then.
pub(crate) fn resolve_base_href(page_url: &PageUrl, href: &str, encoding: &'static Encoding) -> Option<Url> {
    if href.len() > MAX_HREF_BYTES {
        return None;
    }
    let base_url = resolve_reference(Url::parse(page_url.as_str()).ok().as_ref(), href, encoding)?;
    (!matches!(base_url.scheme(), "data" | "javascript")).then_some(base_url)
}

/// Resolves `reference` against `base_url`, encoding its query in the document's `encoding`.
pub(crate) fn resolve_reference(base_url: Option<&Url>, reference: &str, encoding: &'static Encoding) -> Option<Url> {
    let encode: &dyn Fn(&str) -> Cow<[u8]> = &|query| encode_query(query, encoding);
    let encoding_override = depends_on_encoding(reference, encoding).then_some(encode);
    Url::options().base_url(base_url).encoding_override(encoding_override).parse(reference).ok()
}

/// Whether `reference` may resolve differently in `encoding` than in UTF-8.
pub(super) fn depends_on_encoding(reference: &str, encoding: &'static Encoding) -> bool {
    encoding != UTF_8 && !reference.is_ascii()
}

/// Encodes `query`. An unmappable character becomes a percent-encoded `&#233;`, as the URL standard requires.
fn encode_query<'a>(mut query: &str, encoding: &'static Encoding) -> Cow<'a, [u8]> {
    let mut encoder = encoding.new_encoder();
    let mut bytes = Vec::new();
    loop {
        let mut chunk = [0; 64];
        let (result, read, written) = encoder.encode_from_utf8_without_replacement(query, &mut chunk, true);
        bytes.extend(chunk.iter().take(written));
        query = query.get(read..).unwrap_or_default();
        match result {
            EncoderResult::InputEmpty => return bytes.into(),
            EncoderResult::OutputFull => {}
            EncoderResult::Unmappable(character) => bytes.extend(format!("%26%23{}%3B", u32::from(character)).bytes()),
        }
    }
}

//! Determines a document's character encoding, with the precedence that the HTML standard defines.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252, X_USER_DEFINED};
use memchr::memmem;

pub(super) const UTF_8_BOM: &[u8] = b"\xEF\xBB\xBF";
/// Detection is slow, and this many bytes after the first non-ASCII byte are enough.
const DETECTION_BYTES: usize = 16 * 1024;

/// The encoding from the byte order mark, or else from the `Content-Type` header.
pub(super) fn find_transport_encoding(body: &[u8], content_type: Option<&str>) -> Option<&'static Encoding> {
    Encoding::for_bom(body)
        .map(|(encoding, _)| encoding)
        .or_else(|| find_encoding_parameter(content_type?.as_bytes(), b"charset"))
}

/// The encoding of a `<meta charset>`, or of the `content` of a `<meta http-equiv=content-type>`.
pub(super) fn find_meta_encoding(charset: Option<&[u8]>, content_type: Option<&[u8]>) -> Option<&'static Encoding> {
    charset
        .and_then(Encoding::for_label)
        .or_else(|| find_encoding_parameter(content_type?, b"charset"))
        .map(to_ascii_compatible)
}

pub(crate) fn find_xml_encoding(body: &[u8]) -> Option<&'static Encoding> {
    let declaration = body.strip_prefix(b"<?xml")?.split(|&byte| byte == b'>').next()?;
    find_encoding_parameter(declaration, b"encoding").map(to_ascii_compatible)
}

/// The encoding of a document that has no byte order mark, `charset` parameter or `<meta>` declaration.
pub(super) fn detect_encoding(body: &[u8]) -> &'static Encoding {
    find_xml_encoding(body).unwrap_or_else(|| match str::from_utf8(body) {
        // A body truncated inside its last character is still UTF-8.
        Err(error) if error.error_len().is_some() => {
            let sample = body.get(..Encoding::ascii_valid_up_to(body) + DETECTION_BYTES).unwrap_or(body);
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(sample, sample.len() == body.len());
            detector.guess(None, Utf8Detection::Allow)
        }
        _ => UTF_8,
    })
}

/// A declaration that was parsed as ASCII cannot be in UTF-16, so that label means UTF-8.
fn to_ascii_compatible(declared: &'static Encoding) -> &'static Encoding {
    if declared == X_USER_DEFINED { WINDOWS_1252 } else { declared.output_encoding() }
}

/// The encoding after `name=`, quoted or not.
fn find_encoding_parameter(text: &[u8], name: &[u8]) -> Option<&'static Encoding> {
    let text = text.to_ascii_lowercase();
    let value = memmem::find_iter(&text, name)
        .find_map(|index| text.get(index + name.len()..)?.trim_ascii_start().strip_prefix(b"="))?;
    let label = value.split(|byte| byte.is_ascii_whitespace() || b"\"';,".contains(byte)).find(|word| !word.is_empty());
    Encoding::for_label(label?)
}

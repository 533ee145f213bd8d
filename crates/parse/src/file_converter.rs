//! Converts a PDF, plain text or Markdown file to Markdown.

use mannerly_core::PageUrl;
use mannerly_core::media_type::FileFormat;
use mannerly_core::model::content::{ExtractionError, ExtractionLimitError, MAX_OUTPUT_BYTES, PdfError};

use crate::charset;
use crate::converted_file::ConvertedFile;
use crate::decompress::DecompressedBody;
use crate::plain_text::convert_plain_text;

/// Returns `None` if `body` is in no [`FileFormat`].
pub(crate) fn convert_file(
    url: &PageUrl,
    content_type: Option<&str>,
    body: &DecompressedBody<'_>,
) -> Option<ConvertedFile> {
    let format = FileFormat::detect(content_type, &body.bytes)?;
    let markdown = match format {
        FileFormat::Pdf if !body.is_complete() => {
            return Some(ConvertedFile::from_error(ExtractionError::Pdf(PdfError::Truncated)));
        }
        #[cfg(feature = "pdf")]
        FileFormat::Pdf => return Some(crate::pdf::convert_pdf(url, &body.bytes)),
        #[cfg(not(feature = "pdf"))]
        FileFormat::Pdf => return Some(ConvertedFile::from_error(ExtractionError::Pdf(PdfError::Unsupported))),
        _ if body.bytes.len() > MAX_OUTPUT_BYTES => {
            return Some(ConvertedFile::from_error(ExtractionError::Limit(ExtractionLimitError::Output)));
        }
        FileFormat::PlainText if !has_markdown_extension(url) => {
            convert_plain_text(&decode_text(content_type, &body.bytes)?)
        }
        FileFormat::PlainText | FileFormat::Markdown => decode_text(content_type, &body.bytes)?,
    };
    Some(ConvertedFile { markdown: Some(markdown), ..ConvertedFile::default() })
}

/// Many servers have no media type for Markdown.
fn has_markdown_extension(url: &PageUrl) -> bool {
    let extension = url.path().rsplit_once('.').unwrap_or_default().1;
    ["md", "markdown"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Returns the text with LF line endings, or `None` for binary data, which some servers label as text.
fn decode_text(content_type: Option<&str>, body: &[u8]) -> Option<String> {
    let encoding =
        charset::find_transport_encoding(body, content_type).unwrap_or_else(|| charset::detect_encoding(body));
    let text = encoding.decode(body).0;
    (!text.contains('\0')).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

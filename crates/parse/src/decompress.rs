//! Decodes `Content-Encoding`, with a limit on the output size.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use http::header::CONTENT_ENCODING;
use mannerly_core::response::{BodyContent, Response};

/// The maximum number of stacked content codings to decode. Only decompression bombs have more.
const MAX_CODINGS: usize = 3;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A response body without its content codings.
#[derive(Debug)]
pub struct DecompressedBody<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub completeness: Completeness,
}

/// Whether a [`DecompressedBody`] is the entire body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Completeness {
    Complete,
    /// The body exceeded its size limit, before or after decompression.
    TruncatedAtLimit,
    /// The compressed stream is corrupt or ends early. As in a browser, the output up to that point is kept.
    Corrupt,
}

/// Decompresses the body of `response`, up to the body's size limit. Returns `None` if it was not downloaded.
pub fn decompress_body(response: &Response) -> Option<io::Result<DecompressedBody<'_>>> {
    let body = response.body.as_ref()?;
    let completeness = if body.is_truncated { Completeness::TruncatedAtLimit } else { Completeness::Complete };
    let values = response.headers.get_all(CONTENT_ENCODING).iter();
    let mut codings = values.flat_map(|value| value.as_bytes().split(|byte| *byte == b',')).rev().take(MAX_CODINGS);
    Some(body.read_bytes().and_then(|bytes| {
        let raw_body = DecompressedBody { bytes, completeness };
        codings.try_fold(raw_body, |compressed, coding| compressed.decode_coding(coding, body.limit))
    }))
}

/// Whether the body of `response` may be compressed, and so much larger than its transfer size.
pub(crate) fn may_be_compressed(response: &Response) -> bool {
    response.headers.contains_key(CONTENT_ENCODING)
        || response.body.as_ref().is_some_and(
            |body| !matches!(&body.content, BodyContent::InMemory(bytes) if !bytes.starts_with(&GZIP_MAGIC)),
        )
}

/// RFC 1950, section 2.2: the method is 8, and the first two bytes are a multiple of 31.
fn has_zlib_header(bytes: &[u8]) -> bool {
    bytes
        .first_chunk()
        .is_some_and(|header: &[u8; 2]| header[0] & 0x8f == 8 && u16::from_be_bytes(*header).is_multiple_of(31))
}

impl DecompressedBody<'_> {
    pub(crate) fn is_complete(&self) -> bool {
        self.completeness == Completeness::Complete
    }

    /// Decompresses a `.gz` file, such as a sitemap, that was served without `Content-Encoding`.
    pub(crate) fn decompress_gzip_file(&self, max_bytes: u64) -> Option<DecompressedBody<'_>> {
        let file = DecompressedBody { bytes: Cow::Borrowed(&self.bytes), completeness: self.completeness };
        self.bytes.starts_with(&GZIP_MAGIC).then(|| file.decode_coding(b"gzip", max_bytes).ok())?
    }

    fn decode_coding(self, coding: &[u8], max_bytes: u64) -> io::Result<Self> {
        let (mut compressed, mut completeness) = (&self.bytes[..], self.completeness);
        let mut bytes = Vec::with_capacity(compressed.len().saturating_mul(6).min(1 << 20));
        let mut read_stream = |stream: &mut dyn Read| {
            stream.take(max_bytes.saturating_add(1).saturating_sub(bytes.len() as u64)).read_to_end(&mut bytes)
        };
        let result = match &coding.trim_ascii().to_ascii_lowercase()[..] {
            _ if compressed.is_empty() => return Ok(self),
            // A gzip stream may have several members. Trailing bytes are ignored, as in browsers.
            b"gzip" | b"x-gzip" => loop {
                match read_stream(&mut GzDecoder::new(&mut compressed)) {
                    Ok(1..) if compressed.starts_with(&GZIP_MAGIC) => {}
                    result => break result,
                }
            },
            b"deflate" if has_zlib_header(compressed) => read_stream(&mut ZlibDecoder::new(compressed)),
            // IIS and PHP omit the zlib wrapper, which browsers accept.
            b"deflate" => read_stream(&mut DeflateDecoder::new(compressed)),
            b"br" => read_stream(&mut brotli_decompressor::Decompressor::new(compressed, 32 << 10)),
            b"zstd" => read_stream(&mut zstd::Decoder::with_buffer(compressed)?),
            // Servers send charsets and other invalid codings, which browsers ignore.
            _ => return Ok(self),
        };
        match result {
            Err(error) if bytes.is_empty() => return Err(error),
            _ if bytes.len() as u64 > max_bytes => (completeness, _) = (Completeness::TruncatedAtLimit, bytes.pop()),
            Err(_) if completeness == Completeness::Complete => completeness = Completeness::Corrupt,
            _ => {}
        }
        Ok(Self { bytes: bytes.into(), completeness })
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::bufread::{DeflateEncoder, ZlibEncoder};

    use super::*;

    #[test]
    fn deflate_is_decoded_with_and_without_the_zlib_wrapper() {
        let (text, level) = (&b"<p>green tea"[..], Compression::default());
        for encoder in [&mut ZlibEncoder::new(text, level) as &mut dyn Read, &mut DeflateEncoder::new(text, level)] {
            let mut compressed = Vec::new();
            encoder.read_to_end(&mut compressed).unwrap();
            let body = DecompressedBody { bytes: compressed.into(), completeness: Completeness::Complete };
            let body = body.decode_coding(b"deflate", 100).unwrap();
            assert_eq!((&*body.bytes, body.completeness), (text, Completeness::Complete));
        }
    }
}

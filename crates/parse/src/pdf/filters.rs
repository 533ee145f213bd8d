//! Decodes a stream within a size limit.

use std::borrow::Cow;
use std::io::Read;

use flate2::read::DeflateDecoder;
use hayro_syntax::Filter;
use hayro_syntax::object::Stream;
use hayro_syntax::reader::{Reader, ReaderContext, ReaderExt};

use super::budget::{Budget, Result, TOO_LARGE};

const ZLIB_HEADER_BYTES: usize = 2;

/// A corrupt stream gives the data before the error, and a stream with an image filter gives none.
pub(super) fn decode_stream<'a>(stream: &Stream<'a>, max_bytes: usize, budget: &Budget) -> Result<Cow<'a, [u8]>> {
    let mut data = stream.raw_data();
    for filter in stream.filters() {
        budget.check_deadline()?;
        data = Cow::Owned(match filter {
            Filter::FlateDecode => inflate_prefix(&data, max_bytes + 1),
            Filter::AsciiHexDecode => apply_filter("ASCIIHexDecode", 1, &data, max_bytes)?,
            Filter::Ascii85Decode => apply_filter("ASCII85Decode", 4, &data, max_bytes)?,
            Filter::RunLengthDecode => apply_filter("RunLengthDecode", 64, &data, max_bytes)?,
            // A code of 12 bits stands for fewer than 4096 bytes.
            Filter::LzwDecode => apply_filter("LZWDecode", 4096 * 8 / 12, &data, max_bytes)?,
            _ => Vec::new(),
        });
        if data.len() > max_bytes {
            return Err(TOO_LARGE);
        }
    }
    Ok(data)
}

fn inflate_prefix(data: &[u8], max_bytes: usize) -> Vec<u8> {
    // The checksum is not verified, since some writers omit it.
    let (decoder, mut output) = (DeflateDecoder::new(data.get(ZLIB_HEADER_BYTES..).unwrap_or_default()), Vec::new());
    drop(decoder.take(max_bytes as u64).read_to_end(&mut output));
    output
}

/// hayro's filters have no output limit, so one runs only if `data` fits in `max_bytes` at `max_expansion`.
fn apply_filter(name: &str, max_expansion: usize, data: &[u8], max_bytes: usize) -> Result<Vec<u8>> {
    if data.len().saturating_mul(max_expansion) > max_bytes {
        return Err(TOO_LARGE);
    }
    let source =
        [format!("<</Filter/{name}/Length {}>>stream\n", data.len()).as_bytes(), data, b"\nendstream"].concat();
    let stream = Reader::new(&source).read_indirect::<Stream<'_>>(&ReaderContext::dummy());
    Ok(stream.and_then(|stream| stream.decoded_data().ok()).unwrap_or_default().into_owned())
}

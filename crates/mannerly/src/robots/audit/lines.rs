//! Decompresses a log and splits it into lines, in constant memory.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// Longer lines are truncated. Servers reject requests far below this size.
const MAX_LINE_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// Calls `visit` with the number and text of every non-blank line.
pub(super) fn for_each_line(log: impl Read, mut visit: impl FnMut(u64, &str)) -> io::Result<()> {
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(decompress_log(log)?);
    let (mut text, mut line) = (BufReader::with_capacity(BUFFER_BYTES, text), Vec::new());
    for number in 1.. {
        line.clear();
        if text.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.ends_with(b"\n") {
            text.skip_until(b'\n')?;
        }
        match line.trim_ascii() {
            [] => {}
            line => visit(number, &str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Into::into)),
        }
    }
    Ok(())
}

/// Detects gzip and zstd by their magic bytes, since a pipe has no file extension.
fn decompress_log<'a>(mut log: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    log.by_ref().take(4).read_to_end(&mut magic)?;
    let input = io::Cursor::new(magic.clone()).chain(log);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(input)),
        [0x28, 0xb5, 0x2f, 0xfd] => Box::new(zstd::Decoder::new(input)?),
        _ => Box::new(input),
    })
}

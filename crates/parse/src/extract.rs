//! The stored form of an [`Extract`]: JSON compressed with zstd.

use std::io;

use mannerly_core::model::content::{Extract, ExtractionError};
use mannerly_core::model::record::UrlRecord;

const ZSTD_LEVEL: i32 = 1;

/// Encodes `extract` for the store. An empty extract is encoded as zero bytes.
pub fn encode(extract: &Extract) -> io::Result<Vec<u8>> {
    if *extract == Extract::default() {
        return Ok(Vec::new());
    }
    zstd::bulk::compress(&serde_json::to_vec(extract)?, ZSTD_LEVEL)
}

/// Decodes a stored, non-empty extract. Corrupt or missing bytes give an extract that holds only an error.
pub fn decode(encoded: &[u8]) -> Extract {
    let extract = zstd::decode_all(encoded).ok().and_then(|json| serde_json::from_slice(&json).ok());
    extract.unwrap_or_else(|| Extract { error: Some(ExtractionError::Corrupt), ..Extract::default() })
}

/// The extract of `record`. `read_encoded` reads it from the store, and is called only if the record has one.
pub fn load<E>(record: &UrlRecord, read_encoded: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Extract, E> {
    let has_extract = record.content().is_some_and(|content| content.has_extract);
    Ok(if has_extract { decode(&read_encoded()?) } else { Extract::default() })
}

//! Content digests.

use sha2::{Digest, Sha256};

/// Returns the SHA-256 of the concatenation of `parts`, in lowercase hexadecimal.
pub(crate) fn compute_sha256_hex(parts: &[&[u8]]) -> String {
    let hash = parts.iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    hash.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

//! Inlined byte search for short distances. `memchr` is faster over long ones, but its call overhead exceeds
//! the cost of a short search.

use wide::u8x16;

/// Builds a lookup table of the bytes that match the pattern.
macro_rules! byte_table {
    ($pattern:pat) => {{
        let mut table = [false; 256];
        let mut byte = 0;
        while byte < table.len() {
            table[byte] = matches!(byte as u8, $pattern);
            byte += 1;
        }
        table
    }};
}
pub(super) use byte_table;

/// Splits `bytes` before the first of `needles`, or at the end.
#[inline(always)]
pub(super) fn split_at_any<const N: usize>(bytes: &[u8], needles: [u8; N]) -> (&[u8], &[u8]) {
    let mut rest = bytes;
    while let Some((block, after_block)) = rest.split_first_chunk() {
        let block = u8x16::from_array(*block);
        let found = needles.iter().fold(u8x16::ZERO, |found, &needle| found | block.simd_eq(u8x16::splat(needle)));
        match found.to_bitmask() {
            0 => rest = after_block,
            mask => return bytes.split_at(bytes.len() - rest.len() + mask.trailing_zeros() as usize),
        }
    }
    let prefix_length = rest.iter().take_while(|byte| !needles.contains(byte)).count();
    bytes.split_at(bytes.len() - rest.len() + prefix_length)
}

//! The input is a seed list.
#![no_main]

use mannerly_core::seeds;

libfuzzer_sys::fuzz_target!(|list: &[u8]| {
    if let Err(error) = seeds::read_list(list, drop) {
        assert!((1..=list.len()).contains(&error.line), "{error}");
        assert!(!error.message.contains(char::is_control), "{error:?}");
    }
});

//! Recognizes a response that a server read from a file.

use http::header::{ETAG, LAST_MODIFIED};
use mannerly_core::response::Response;

/// Whether the `ETag` consists of hexadecimal numbers, one of which is `body_bytes`. nginx, Apache and others build it so
/// from a file's size and modification time.
pub(crate) fn is_static_file(response: &Response, body_bytes: usize) -> bool {
    let Some(etag) = response.header(ETAG).filter(|_| response.header(LAST_MODIFIED).is_some()) else { return false };
    let etag = etag.trim_start_matches("W/").trim_matches('"').trim_end_matches("-gzip").trim_end_matches("-br");
    let mut numbers = etag.split('-').map(|part| u64::from_str_radix(part, 16).ok());
    numbers.clone().all(|number| number.is_some()) && numbers.any(|number| number == Some(body_bytes as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn etag_must_hold_the_size_among_hexadecimal_numbers() {
        for (etag, expected) in [
            (r#""65a1b2c3-1f4""#, true),
            (r#"W/"1f4-60e7a1b2c3d40-gzip""#, true),
            (r#""65a1b2c3-1f5""#, false),
            (r#"W/"1f4-Lve95gjOVATpfV8EL5X4nxwjKHE""#, false),
        ] {
            let mut response = Response::default();
            response.headers.insert(ETAG, etag.parse().unwrap());
            assert!(!is_static_file(&response, 500));
            response.headers.insert(LAST_MODIFIED, "Fri, 08 Jan 2027 12:00:00 GMT".parse().unwrap());
            assert_eq!(is_static_file(&response, 500), expected, "{etag}");
        }
    }
}

//! Reads a cookie file in the Netscape format, as curl, wget and browser extensions write it.
//!
//! No error contains text from the file, since any line may hold a credential.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use mannerly_core::Timestamp;
use reqwest::header::HeaderValue;
use url::Url;

use super::cookie::{Cookie, convert_unix_time};
use crate::error::SetupError;

const MAX_FILE_BYTES: u64 = 16 << 20;
const HTTP_ONLY_PREFIX: &[u8] = b"#HttpOnly_";
const FIELD_COUNT_MESSAGE: &str = "expected 7 fields separated by tabs (domain, subdomains, path, secure, expiry, name \
                                   and value); export the cookies in the Netscape format";

/// Returns the unexpired cookies in the file at `path`. A file with none is an error.
pub(super) fn read_cookie_file(path: &Path, now: Timestamp) -> Result<Vec<Cookie>, SetupError> {
    let mut bytes = Vec::new();
    File::open(path)
        .map(|file| DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
        .and_then(|reader| reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| SetupError::Read { file: path.into(), cause })?;
    let create_error = |message| Err(SetupError::Setting(format!("the cookie file {} {message}", path.display())));
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return create_error("is larger than 16 MiB; export only the cookies of the site to crawl");
    }
    let mut cookies = parse_cookie_file(&bytes).map_err(|(line, message)| SetupError::Line {
        file: path.into(),
        line,
        message: message.into(),
    })?;
    cookies.retain(|cookie| !cookie.is_expired(now));
    if cookies.is_empty() {
        return create_error("has no unexpired cookie; log in and export the cookies again");
    }
    Ok(cookies)
}

/// The error is a line number and its message.
fn parse_cookie_file(bytes: &[u8]) -> Result<Vec<Cookie>, (usize, &'static str)> {
    let lines = bytes.split(|byte| *byte == b'\n').flat_map(|line| line.trim_ascii().split(|byte| *byte == b'\r'));
    lines
        .map(|line| match line.trim_ascii().split_at_checked(HTTP_ONLY_PREFIX.len()) {
            Some((prefix, fields)) if prefix.eq_ignore_ascii_case(HTTP_ONLY_PREFIX) => fields,
            _ => line.trim_ascii(),
        })
        .zip(1..)
        .filter(|(line, _)| !line.is_empty() && !line.starts_with(b"#"))
        .map(|(line, number)| parse_line(line).map_err(|message| (number, message)))
        .collect()
}

fn parse_line(line: &[u8]) -> Result<Cookie, &'static str> {
    // Copying from a terminal replaces tabs with spaces. The value is the rest of the line, and may be empty.
    let separator = if line.contains(&b'\t') { b'\t' } else { b' ' };
    let mut remaining = Some(line);
    let [Some(domain), Some(subdomains), Some(path), Some(secure), Some(expiry), Some(name)] = [(); 6].map(|()| {
        let text = remaining?;
        let padding_length = text.iter().take_while(|byte| **byte == b' ').count();
        let mut parts = text[padding_length..].splitn(2, |byte| *byte == separator);
        let field = parts.next();
        remaining = parts.next();
        field.map(<[u8]>::trim_ascii)
    }) else {
        return Err(FIELD_COUNT_MESSAGE);
    };
    let value = remaining.unwrap_or_default().trim_ascii();
    if value.contains(&b'\t') {
        return Err(FIELD_COUNT_MESSAGE);
    }
    let (has_subdomains, is_secure) = parse_boolean(subdomains)
        .zip(parse_boolean(secure))
        .ok_or("fields 2 and 4 must be TRUE or FALSE; export the cookies in the Netscape format")?;
    // wget appends the port, which cookies ignore.
    let url = Url::parse(&format!("http://{}", String::from_utf8_lossy(domain).trim_start_matches('.'))).ok();
    let url = url.filter(|_| !domain.contains(&b'/'));
    let domain = url.as_ref().and_then(Url::host_str).ok_or("field 1 must be a domain, such as .example.org")?;
    let seconds = if expiry.is_empty() { Some(0.0) } else { String::from_utf8_lossy(expiry).parse::<f64>().ok() };
    let seconds = seconds.ok_or("field 5 must be the expiry in seconds since 1970, or 0 for a session cookie")?;
    if [name, value].iter().any(|text| HeaderValue::from_bytes(text).is_err()) {
        return Err("the name or the value contains a control character; export the cookies again");
    }
    Ok(Cookie {
        name: name.into(),
        value: value.into(),
        domain: domain.to_owned(),
        is_host_only: !has_subdomains,
        path: if path.starts_with(b"/") { String::from_utf8_lossy(path).into_owned() } else { "/".to_owned() },
        is_secure,
        // Exporters write a session cookie's expiry as 0, -1 or nothing.
        expires_at: (seconds > 0.0).then(|| convert_unix_time(seconds as i64)),
    })
}

fn parse_boolean(field: &[u8]) -> Option<bool> {
    String::from_utf8_lossy(field).to_ascii_lowercase().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_parsed(text: &str, expected: &str) {
        let cookies = parse_cookie_file(text.as_bytes()).unwrap();
        let [Cookie { name, value, domain, is_host_only, path, is_secure, expires_at }] = &cookies[..] else {
            panic!("expected 1 cookie, got {}", cookies.len())
        };
        let (name, value) = (name.escape_ascii(), value.escape_ascii());
        let seconds = expires_at.map(|time| time.as_micros() / 1_000_000);
        assert_eq!(format!("{name}={value} {domain} {is_host_only} {path} {is_secure} {seconds:?}"), expected);
    }

    #[test]
    fn lines_of_curl_wget_and_browser_extensions_are_parsed() {
        assert_parsed("# Netscape\n\n.a.test\tTRUE\t/x\tTRUE\t9\tid\t1\n", "id=1 a.test false /x true Some(9)");
        assert_parsed("#HttpOnly_A.test\tFALSE\t/\tFALSE\t0\tid\t1 2\r\n", "id=1 2 a.test true / false None");
        assert_parsed("a.test:8080\tfalse\t/\tfalse\t9.5\tid\t\n", "id= a.test true / false Some(9)");
        assert_parsed("a.test\tFALSE\t/\tFALSE\t\tid\t1", "id=1 a.test true / false None");
        assert_parsed("#\ra.test   FALSE /  FALSE   -1   id   1\r", "id=1 a.test true / false None");
    }

    #[test]
    fn errors_have_the_line_number() {
        let get_error = |text: &str| parse_cookie_file(text.as_bytes()).err().unwrap();
        assert_eq!(get_error("# JSON\r\n[{\"name\":\"id\"}]"), (2, FIELD_COUNT_MESSAGE));
        assert!(get_error("a.test\tyes\t/\tFALSE\t0\tid\t1").1.starts_with("fields 2 and 4"));
        assert!(get_error("a.test\tTRUE\t/\tFALSE\tMonday\tid\t1").1.starts_with("field 5"));
    }
}

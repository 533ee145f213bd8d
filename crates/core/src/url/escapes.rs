//! Percent-encoding normalization (RFC 3986, section 6.2.2).

use std::borrow::Cow;

/// Decodes the escapes of unreserved characters and puts the others in upper case.
pub(super) fn normalise(path: &str) -> Cow<'_, str> {
    let Some((start, rest)) = path.split_once('%') else { return Cow::Borrowed(path) };
    let mut normalized = String::with_capacity(path.len());
    normalized.push_str(start);
    for part in rest.split('%') {
        match split_escape(part) {
            Some((byte, _, tail)) if is_unreserved(byte) && !completes_escape(&normalized, byte) => {
                normalized.push(char::from(byte));
                normalized.push_str(tail);
            }
            Some((_, digits, tail)) => {
                normalized.push('%');
                normalized.extend(digits.chars().map(|digit| digit.to_ascii_uppercase()));
                normalized.push_str(tail);
            }
            None => normalized.extend(["%", part]),
        }
    }
    Cow::Owned(normalized)
}

/// Splits what follows a `%` into the escaped byte, its two digits and the rest.
fn split_escape(part: &str) -> Option<(u8, &str, &str)> {
    let (digits, tail) = part.split_at_checked(2).filter(|(digits, _)| !digits.starts_with('+'))?;
    Some((u8::from_str_radix(digits, 16).ok()?, digits, tail))
}

fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-._~".contains(&byte)
}

/// Whether `byte` could form a new escape with an earlier lone `%`, as in `%%34%31`.
fn completes_escape(before: &str, byte: u8) -> bool {
    byte.is_ascii_hexdigit() && matches!(before.as_bytes(), [.., b'%'] | [.., b'%', _])
}

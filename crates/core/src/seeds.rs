//! Parsing of seed URLs and seed lists from user input.

mod lines;
mod list;
mod table;

use std::fmt;
use std::net::Ipv4Addr;

use percent_encoding::percent_decode_str;
use url::{Position, Url};

pub use lines::ListError;
pub use list::read_list;

use crate::PageUrl;

const OTHER_SCHEMES: [&str; 10] = ["ftp", "ftps", "sftp", "file", "mailto", "tel", "javascript", "data", "ws", "wss"];
/// File extensions that indicate a file name instead of a URL. None is a top-level domain.
const FILE_EXTENSIONS: [&str; 10] = ["txt", "csv", "tsv", "json", "jsonl", "toml", "xlsx", "xml", "html", "php"];
const MAX_DISPLAYED_CHARS: usize = 120;

/// A URL to start from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seed {
    pub url: PageUrl,
    pub credentials: Option<Credentials>,
    /// The path and query as given, including any session ID that normalization removed from `url`.
    pub written_path: String,
}

/// The user and password written in a seed, percent-decoded. `Debug` shows neither.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

/// Why some text is not a valid seed, and how to correct it. It never contains a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{sanitized_text}\" {kind}")]
pub struct SeedError {
    sanitized_text: String,
    kind: SeedErrorKind,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum SeedErrorKind {
    #[error("is not a URL; write one like https://example.org/")]
    NoUrl,
    #[error("is not a URL; if it is a host on your network, write https://{0}")]
    Word(String),
    #[error("is not a URL; did you mean {0}?")]
    Mistyped(String),
    #[error("is not a URL: it has a space; give each URL by itself, and write a space inside one as %20")]
    Space,
    #[error("has bytes that are not UTF-8 text; save it as UTF-8")]
    Encoding,
    #[error("cannot be crawled; give a URL that begins with http:// or https://")]
    Scheme,
    #[error("looks like a file, not a URL; give a list of URLs with --seeds, or a page as https://example.org/page")]
    File,
    #[error("is not a URL; to give a user and password, write https://user:password@example.org/")]
    BareCredentials,
    #[error("is not a URL: {0}; write one like https://example.org/")]
    Malformed(String),
    #[error("is not a URL: {0}; in a password, write / as %2F, ? as %3F and # as %23")]
    MalformedCredentials(url::ParseError),
}

impl Seed {
    /// Parses a seed. A host without a scheme, with or without a port and a path, implies https.
    pub fn parse(text: &str) -> Result<Self, SeedError> {
        let text = text.trim_matches(is_blank);
        parse(text).map_err(|kind| SeedError { sanitized_text: sanitize_for_display(text), kind })
    }
}

/// Whether `c` is whitespace, or one of the zero-width characters that pasted URLs often contain.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{200e}' | '\u{200f}')
}

fn parse(text: &str) -> Result<Seed, SeedErrorKind> {
    if text.contains(|c: char| c.is_whitespace() || c.is_control() || c == char::REPLACEMENT_CHARACTER) {
        return Err(if text.contains(char::is_whitespace) { SeedErrorKind::Space } else { SeedErrorKind::Encoding });
    }
    let parsed = match strip_scheme(text) {
        Some(rest) => match correct_scheme(rest) {
            Some(suggestion) if rest.starts_with(['h', 'H']) && rest.contains("//") => {
                return Err(SeedErrorKind::Mistyped(suggestion));
            }
            _ => Url::parse(text),
        },
        None => {
            validate_schemeless(text)?;
            Url::parse(&format!("https://{text}"))
        }
    };
    let url = parsed.map_err(|error| {
        if text.contains('@') {
            SeedErrorKind::MalformedCredentials(error)
        } else {
            SeedErrorKind::Malformed(error.to_string())
        }
    })?;
    if url.domain().is_some_and(|domain| !is_host_name(domain)) {
        return Err(SeedErrorKind::Malformed("the host name is invalid".to_owned()));
    }
    let decode = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let credentials = (!url.username().is_empty() || url.password().is_some())
        .then(|| Credentials { user: decode(url.username()), password: decode(url.password().unwrap_or_default()) });
    let written_path = url[Position::BeforePath..Position::AfterQuery].to_owned();
    let url = PageUrl::from_url(url).map_err(|error| SeedErrorKind::Malformed(error.to_string()))?;
    Ok(Seed { url, credentials, written_path })
}

/// Returns the text after `http://` or `https://`.
fn strip_scheme(text: &str) -> Option<&str> {
    ["https://", "http://"].into_iter().find_map(|scheme| {
        text.split_at_checked(scheme.len())
            .filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
            .map(|(_, rest)| rest)
    })
}

fn is_host_name(domain: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    domain.strip_suffix('.').unwrap_or(domain).split('.').all(is_label)
}

/// Accepts text without a scheme only if it unambiguously begins with a host.
fn validate_schemeless(text: &str) -> Result<(), SeedErrorKind> {
    let authority = text.split(['/', '?', '#']).next().unwrap_or(text);
    let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
    let has_port = port.parse::<u16>().is_ok();
    let extension = host.trim_end_matches('.').rsplit_once('.').map(|(_, extension)| extension);
    let is_among = |word: &str, words: &[&str]| words.iter().any(|known| known.eq_ignore_ascii_case(word));
    if !has_port && authority.contains(':') && is_among(host, &OTHER_SCHEMES) {
        Err(SeedErrorKind::Scheme)
    } else if let Some(suggestion) = correct_scheme(text) {
        Err(SeedErrorKind::Mistyped(suggestion))
    } else if authority.ends_with(':') {
        Err(SeedErrorKind::Scheme)
    } else if authority.contains('@') || (text.contains('@') && !port.is_empty() && !has_port) {
        Err(SeedErrorKind::BareCredentials)
    } else if text.starts_with(['/', '.', '~'])
        || text.contains('\\')
        || extension.is_some_and(|e| is_among(e, &FILE_EXTENSIONS))
    {
        Err(SeedErrorKind::File)
    } else if text.starts_with('[') || host.parse::<Ipv4Addr>().is_ok() || host.eq_ignore_ascii_case("localhost") {
        Ok(())
    } else if !extension.unwrap_or(host).starts_with(char::is_alphabetic) {
        // The URL standard would parse `42` or `3.14` as an IPv4 address.
        Err(SeedErrorKind::NoUrl)
    } else if extension.is_none() && !has_port {
        Err(if is_host_name(authority) {
            SeedErrorKind::Word(sanitize_for_display(text))
        } else {
            SeedErrorKind::NoUrl
        })
    } else {
        Ok(())
    }
}

/// Returns the intended URL for a mistyped scheme: `htp://x`, `http//x`, `https:/x`, `://x`.
fn correct_scheme(text: &str) -> Option<String> {
    const PUNCTUATION: [char; 4] = [':', ';', '/', '\\'];
    let (word, after) = text.split_at_checked(text.find(|c: char| !c.is_ascii_alphabetic())?)?;
    let rest = after.trim_start_matches(PUNCTUATION);
    let punctuation_length = after.len() - rest.len();
    if punctuation_length == 0 {
        return None;
    }
    let word = word.to_ascii_lowercase();
    let is_mistyped = match word.as_str() {
        "http" | "https" => rest.parse::<u16>().is_err(),
        "" => punctuation_length > 1,
        _ => {
            punctuation_length > 1
                && ["http", "https"].iter().any(|scheme| strsim::damerau_levenshtein(&word, scheme) <= 2)
        }
    };
    let scheme = if word.is_empty() || word.contains('s') { "https" } else { "http" };
    is_mistyped.then(|| format!("{scheme}://{}", sanitize_for_display(rest)))
}

/// Makes `text` safe to print: truncates it, and removes control characters and anything that may be a password.
fn sanitize_for_display(text: &str) -> String {
    let public = match text.rsplit_once('@') {
        Some((secret, rest)) => {
            let scheme = strip_scheme(secret).and_then(|after| secret.strip_suffix(after)).unwrap_or_default();
            format!("{scheme}***@{rest}")
        }
        None => text.to_owned(),
    };
    let mut chars = public.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = chars.by_ref().take(MAX_DISPLAYED_CHARS).collect();
    if chars.next().is_some() { start + "…" } else { start }
}

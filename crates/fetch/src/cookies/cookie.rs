//! One cookie: how `Set-Cookie` is parsed, and which requests it matches (RFC 6265, sections 5.1 to 5.4).

use std::time::Duration;

use mannerly_core::{PageUrl, Timestamp, address};

/// The limit of browsers for a name and its value.
const MAX_PAIR_BYTES: usize = 4096;
/// The limit of browsers for an attribute's value.
const MAX_PATH_BYTES: usize = 1024;

/// `name` and `value` are bytes, because servers send them in any encoding and expect them back unchanged.
#[derive(Clone)]
pub(super) struct Cookie {
    pub name: Box<[u8]>,
    pub value: Box<[u8]>,
    pub domain: String,
    pub is_host_only: bool,
    pub path: String,
    pub is_secure: bool,
    /// `None` for a cookie that lasts until the run ends.
    pub expires_at: Option<Timestamp>,
}

impl Cookie {
    /// Returns `None` for a `header` that browsers ignore: malformed, too long, or for a domain that `url` is not in.
    pub fn parse_header(header: &[u8], url: &PageUrl, now: Timestamp) -> Option<Self> {
        let (pair, attributes) = header.split_at(header.iter().position(|byte| *byte == b';').unwrap_or(header.len()));
        let (name, value) = split_pair(pair).filter(|(name, value)| name.len() + value.len() <= MAX_PAIR_BYTES)?;
        // The library parses only text, so it receives the attributes with a placeholder for the pair.
        let attributes = ::cookie::Cookie::parse(format!("_={}", String::from_utf8_lossy(attributes))).ok()?;
        let host = url.host();
        let domain = attributes.domain().filter(|domain| !domain.is_empty()).map(str::to_ascii_lowercase);
        let is_host_only = match &domain {
            Some(domain) if list_cookie_domains(host).any(|parent| parent == domain) => !has_subdomains(domain),
            Some(_) => return None,
            None => true,
        };
        let path = attributes.path().filter(|path| path.starts_with('/')).unwrap_or_else(|| get_default_path(url));
        let expires_at = match attributes.max_age() {
            Some(max_age) => Some(now + Duration::try_from(max_age).unwrap_or_default()),
            None => attributes.expires_datetime().map(|time| convert_unix_time(time.unix_timestamp())),
        };
        (path.len() <= MAX_PATH_BYTES).then(|| Self {
            name: name.into(),
            value: value.into(),
            domain: domain.unwrap_or_else(|| host.to_owned()),
            is_host_only,
            path: path.to_owned(),
            is_secure: attributes.secure().unwrap_or(false),
            expires_at,
        })
    }

    /// Whether the cookie applies to `url`, whose host must be `self.domain` or a subdomain of it.
    pub fn matches_url(&self, url: &PageUrl) -> bool {
        let suffix = url.path().strip_prefix(&self.path);
        suffix.is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('/') || self.path.ends_with('/'))
            && (!self.is_host_only || self.domain == url.host())
            && (!self.is_secure || is_secure_origin(url))
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.expires_at.is_some_and(|expires_at| expires_at <= now)
    }

    /// The size of `name=value; ` in a `Cookie` header.
    pub fn header_bytes(&self) -> usize {
        self.name.len() + self.value.len() + 3
    }
}

/// Splits `name=value`. Returns `None` if there is no name.
pub(super) fn split_pair(pair: &[u8]) -> Option<(&[u8], &[u8])> {
    let index = pair.iter().position(|byte| *byte == b'=')?;
    Some((pair[..index].trim_ascii(), pair[index + 1..].trim_ascii())).filter(|(name, _)| !name.is_empty())
}

/// Lists `host` and its parent domains, up to its registrable domain.
pub(super) fn list_cookie_domains(host: &str) -> impl Iterator<Item = &str> {
    let min_length = address::get_registrable_domain(host).len();
    std::iter::successors(Some(host), |domain| Some(domain.split_once('.')?.1))
        .take_while(move |domain| domain.len() >= min_length)
}

pub(super) fn convert_unix_time(seconds: i64) -> Timestamp {
    Timestamp::from_micros(seconds.saturating_mul(1_000_000))
}

/// Whether a cookie for `domain` can reach other hosts. One for an IP address or a public suffix cannot.
fn has_subdomains(domain: &str) -> bool {
    list_cookie_domains(&format!("_.{domain}")).count() > 1 && address::parse_ip_literal(domain).is_none()
}

fn get_default_path(url: &PageUrl) -> &str {
    url.path().rsplit_once('/').map(|(directory, _)| directory).filter(|path| !path.is_empty()).unwrap_or("/")
}

/// As in browsers, loopback counts as secure.
fn is_secure_origin(url: &PageUrl) -> bool {
    url.is_https()
        || url.host() == "localhost"
        || address::parse_ip_literal(url.host()).is_some_and(|ip| ip.is_loopback())
}

mod escapes;
mod parameters;
mod session;
mod written_target;

use std::borrow::{Borrow, Cow};
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

pub use self::parameters::ParameterName;
pub use self::written_target::{TargetUsage, WrittenTarget};

/// A normalized http or https URL, without credentials. It has a fragment only if that is a rendered page's route.
///
/// The normal form is the URL's identity: it alone is compared, displayed and serialized. If normalization changed the
/// path or the query, the value also carries them as written, because the server may need that form.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PageUrl {
    text: Arc<str>,
    #[serde(skip)]
    written_target: Option<Arc<WrittenTarget>>,
}

/// Why some text is not a [`PageUrl`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UrlError {
    #[error("{0}")]
    Malformed(#[from] url::ParseError),
    #[error("only http and https can be crawled, not {0}")]
    Scheme(String),
}

impl PageUrl {
    /// Parses an absolute URL.
    pub fn parse(text: &str) -> Result<Self, UrlError> {
        Self::from_url(Url::parse(text)?)
    }

    /// Normalizes a parsed URL: percent-encoding in the path is made canonical, and session IDs and tracking
    /// parameters are removed.
    ///
    /// The query keeps its order and encoding, because only the server defines their meaning.
    pub fn from_url(mut url: Url) -> Result<Self, UrlError> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(UrlError::Scheme(url.scheme().to_owned()));
        }
        // The URL standard allows these characters in a host name, but an HTTP request cannot contain them there.
        if url.host_str().is_some_and(|host| host.contains(['"', '`', '{', '}'])) {
            return Err(url::ParseError::InvalidDomainCharacter.into());
        }
        url.set_fragment(None);
        // These fail only on URLs without a host.
        let _ = (url.set_username(""), url.set_password(None));
        let mut normalized = Cow::Borrowed(&url);
        normalize_path_and_session(&mut normalized);
        if let Some(query) =
            normalized.query().and_then(|query| parameters::remove_parameters(query, parameters::is_tracking))
        {
            set_query(normalized.to_mut(), &query);
        }
        let written_target = (*normalized != url).then(|| Arc::new(WrittenTarget::new(&url[Position::BeforePath..])));
        Ok(Self { text: normalized.as_str().into(), written_target })
    }

    /// Whether normalization leaves a `query` that the URL parser has produced unchanged.
    #[doc(hidden)]
    pub fn is_normal_query(query: &str) -> bool {
        !session::is_in_query(query) && !parameters::list_names(query).any(parameters::is_tracking)
    }

    /// Wraps text that [`Self::as_str`] returned, without parsing it again.
    #[doc(hidden)]
    pub fn from_normalised(text: &str) -> Self {
        Self { text: text.into(), written_target: None }
    }

    /// Resolves a reference, such as a `Location` header, against this URL as it is requested.
    pub fn join(&self, reference: &str) -> Result<Self, UrlError> {
        Self::from_url(Url::parse(self.to_requested().as_str())?.join(reference)?)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Scheme, host and port, without a final slash: `https://shop.example:8443`.
    pub fn origin(&self) -> &str {
        self.split().0
    }

    /// Everything after the origin: `/list?page=2`.
    pub fn path_and_query(&self) -> &str {
        self.split().1
    }

    pub fn path(&self) -> &str {
        let rest = self.path_and_query();
        rest.split_once('?').map_or(rest, |(path, _)| path)
    }

    pub fn query(&self) -> Option<&str> {
        self.text.split_once('?').map(|(_, query)| query)
    }

    /// The host name without a trailing dot, or the IP address (IPv6 in brackets).
    pub fn host(&self) -> &str {
        self.split_authority().0.trim_end_matches('.')
    }

    /// The host without `www.`. Hosts with the same key share their politeness limits, statistics and worker.
    pub fn host_key(&self) -> &str {
        get_host_key(self.host())
    }

    /// The port, unless it is the scheme's default.
    pub fn port(&self) -> Option<u16> {
        self.split_authority().1?.parse().ok()
    }

    pub fn is_https(&self) -> bool {
        self.text.starts_with("https")
    }

    /// The URL of the robots.txt that governs this URL.
    pub fn robots_txt(&self) -> Self {
        Self::from_normalised(&format!("{}/robots.txt", self.origin()))
    }

    fn split(&self) -> (&str, &str) {
        // A host has at least one character, so the path begins after the slashes of either scheme.
        const AFTER_SLASHES: usize = "https://".len();
        let slash = memchr::memchr(b'/', self.text.as_bytes().get(AFTER_SLASHES..).unwrap_or_default());
        self.text.split_at(slash.map_or(self.text.len(), |index| index + AFTER_SLASHES))
    }

    fn split_authority(&self) -> (&str, Option<&str>) {
        let authority = self.origin().get(if self.is_https() { 8 } else { 7 }..).unwrap_or_default();
        let digit_count = authority.bytes().rev().take_while(u8::is_ascii_digit).count();
        let (rest, digits) = authority.split_at(authority.len() - digit_count);
        match rest.strip_suffix(':') {
            Some(host) => (host, Some(digits)),
            None => (authority, None),
        }
    }
}

/// The written form, and identities other than the normal form.
#[doc(hidden)]
impl PageUrl {
    pub fn written_target(&self) -> Option<&Arc<WrittenTarget>> {
        self.written_target.as_ref()
    }

    pub fn with_written_target(&self, written_target: Option<Arc<WrittenTarget>>) -> Self {
        Self { text: self.text.clone(), written_target }
    }

    /// Returns this URL such that it is requested exactly as written.
    pub fn require_written_target(&self) -> Self {
        let mut url = self.clone();
        if let Some(target) = url.written_target.as_mut().filter(|target| !target.is_requested()) {
            Arc::make_mut(target).usage = TargetUsage::Always;
        }
        url
    }

    /// Whether the request is for the written form.
    pub fn is_requested_as_written(&self) -> bool {
        self.written_target.as_ref().is_some_and(|target| target.is_requested())
    }

    /// The path and query to send.
    pub fn request_target(&self) -> &str {
        match &self.written_target {
            Some(target) if target.is_requested() => &target.path_and_query,
            _ => self.path_and_query(),
        }
    }

    /// The URL to send. It may not be in normal form, so it must not be used as a record's key.
    pub fn to_requested(&self) -> Cow<'_, Self> {
        if self.is_requested_as_written() {
            Cow::Owned(Self::from_normalised(&[self.origin(), self.request_target()].concat()))
        } else {
            self.without_route()
        }
    }

    /// Like [`Self::parse`], but keeps a fragment of the form `#/route` or `#!route`, which names a page of its own.
    pub fn parse_with_route(text: &str) -> Result<Self, UrlError> {
        let url = Url::parse(text)?;
        let is_route = |fragment: &&str| fragment.starts_with(['/', '!']) && !matches!(*fragment, "/" | "!" | "!/");
        let route = url.fragment().filter(is_route).map(|route| format!("#{route}")).unwrap_or_default();
        let document = Self::from_url(url)?;
        Ok(Self { text: [document.as_str(), &route].concat().into(), ..document })
    }

    /// The fragment with its `#`, or an empty string.
    pub fn route(&self) -> &str {
        memchr::memchr(b'#', self.text.as_bytes()).map_or("", |index| &self.text[index..])
    }

    /// The URL of the document, which is the same for all of its routes.
    pub fn without_route(&self) -> Cow<'_, Self> {
        match self.route().len() {
            0 => Cow::Borrowed(self),
            length => Cow::Owned(Self::from_normalised(&self.text[..self.text.len() - length])),
        }
    }

    /// Returns the first of `names` that matches a parameter of the query.
    pub fn find_parameter<'a>(&self, names: &'a [ParameterName]) -> Option<&'a ParameterName> {
        names
            .iter()
            .find(|known| self.query().into_iter().flat_map(parameters::list_names).any(|name| known.matches(name)))
    }

    /// Returns this URL without the parameters in `names`, or `None` if it has none of them.
    pub fn remove_parameters(&self, names: &[ParameterName]) -> Option<Self> {
        let (start, query) = names.first().and_then(|_| self.text.split_once('?'))?;
        let query = parameters::remove_parameters(query, |name| names.iter().any(|known| known.matches(name)))?;
        let text = if query.is_empty() { start.into() } else { format!("{start}?{query}").into() };
        let target = self.written_target.clone().unwrap_or_else(|| Arc::new(WrittenTarget::new(self.path_and_query())));
        Some(Self { text, written_target: Some(target) })
    }

    /// Returns the normal form of store format 1, which keeps tracking parameters, or `None` if it is the same.
    pub fn to_format1(&self) -> Option<Self> {
        let target = self.written_target.as_ref()?;
        let mut url = Cow::Owned(Url::parse(&[self.origin(), &target.path_and_query].concat()).ok()?);
        normalize_path_and_session(&mut url);
        (url.as_str() != self.as_str())
            .then(|| Self { text: url.as_str().into(), written_target: Some(target.clone()) })
    }
}

fn normalize_path_and_session(url: &mut Cow<'_, Url>) {
    if let Cow::Owned(path) = escapes::normalise(url.path()) {
        url.to_mut().set_path(&path);
    }
    if let Some(path) = session::strip_from_path(url.path()) {
        url.to_mut().set_path(&path);
    }
    if let Some(query) = url.query().filter(|query| session::is_in_query(query)).map(session::strip_from_query) {
        set_query(url.to_mut(), &query);
    }
}

fn set_query(url: &mut Url, query: &str) {
    url.set_query(Some(query).filter(|query| !query.is_empty()));
}

impl PartialEq for PageUrl {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for PageUrl {}

impl PartialOrd for PageUrl {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for PageUrl {
    fn cmp(&self, other: &Self) -> Ordering {
        self.text.cmp(&other.text)
    }
}

impl Hash for PageUrl {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

/// The prefix that [`get_host_key`] removes.
pub const WWW_PREFIX: &str = "www.";

/// Returns the [`PageUrl::host_key`] of the host `name`. It is idempotent, so `name` may be a key already.
pub fn get_host_key(mut name: &str) -> &str {
    while let Some(rest) = name.strip_prefix(WWW_PREFIX) {
        name = rest;
    }
    name
}

impl Borrow<str> for PageUrl {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for PageUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for PageUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

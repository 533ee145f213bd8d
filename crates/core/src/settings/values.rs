//! The value types of the settings. Each is parsed identically from a flag and from TOML.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use regex::Regex;
use serde::de::{Deserialize, Deserializer, Error, Visitor};
use url::Url;

use super::variables::{ParseWithVariables, VariableLookup, expand_url_variables, expand_variables, parse_literal};
use crate::seeds::Seed;

/// A duration with its unit, such as `400ms` or `2m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const TEN_YEARS: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
        // Lower case, so that `5M` is minutes and not months.
        match humantime::parse_duration(&text.trim().to_lowercase()) {
            Ok(duration) if duration <= TEN_YEARS => Ok(Self(duration)),
            Ok(_) => Err(format!("{text:?} is over ten years; give a shorter duration")),
            Err(_) => Err(format!("{text:?} is not a duration; give a number and a unit, such as \"400ms\" or \"2s\"")),
        }
    }
}

impl Span {
    #[cfg(feature = "clap")]
    pub(super) fn parse_positive(text: &str) -> Result<Self, String> {
        text.parse().and_then(Self::require_positive)
    }

    fn require_positive(self) -> Result<Self, String> {
        if self.0.is_zero() {
            Err("the duration must be greater than 0; give one such as \"30s\"".into())
        } else {
            Ok(self)
        }
    }
}

pub(super) fn deserialize_positive_span<'de, D: Deserializer<'de>>(input: D) -> Result<Span, D::Error> {
    Span::deserialize(input)?.require_positive().map_err(D::Error::custom)
}

pub(super) fn deserialize_some_positive_span<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Span>, D::Error> {
    deserialize_positive_span(input).map(Some)
}

#[cfg(feature = "clap")]
pub(super) fn parse_nonzero<N: FromStr>(text: &str) -> Result<N, String> {
    text.parse().map_err(|_| format!("{text:?} is invalid; give a whole number, at least 1"))
}

/// A number of bytes, such as `16MiB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<bytesize::ByteSize>().map(|size| size.as_u64()) {
            Ok(bytes @ 1..=0x8000_0000) => Ok(Self(bytes)),
            _ => Err(format!("{text:?} is not a size up to 2GiB; give one such as \"500kB\" or \"16MiB\"")),
        }
    }
}

/// Requests per second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rate(f64);

impl Rate {
    pub fn per_second(self) -> f64 {
        self.0
    }
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().trim_end_matches("/s").parse() {
            Ok(rate) if (1e-4..=1e6).contains(&rate) => Ok(Self(rate)),
            _ => Err(format!("{text:?} is not a rate; give requests per second from 0.0001 to 1000000, such as 20")),
        }
    }
}

/// A regular expression, searched for in the whole URL.
#[derive(Debug, Clone)]
pub struct Pattern(pub Regex);

impl Pattern {
    /// Whether the expression matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Regex::new(text).map(Self).map_err(|error| {
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("{text:?} is not a regular expression ({cause}); write .* for any text, and \\ before ? ( [ or .")
        })
    }
}

/// The `User-Agent` header.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UserAgent(String);

impl UserAgent {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The product token, which selects the robots.txt group.
    pub fn token(&self) -> &str {
        mannerly_robots::product_token(&self.0)
    }
}

impl Default for UserAgent {
    fn default() -> Self {
        Self(concat!("mannerly/", env!("CARGO_PKG_VERSION")).into())
    }
}

impl FromStr for UserAgent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let agent = Self(text.trim().into());
        if agent.token().is_empty() || agent.0.contains(char::is_control) {
            return Err(format!(
                "{text:?} has no product token or has a control character; give one line such as \"my-bot/1.0 (+https://example.org)\""
            ));
        }
        Ok(agent)
    }
}

/// A seed from the settings, in which `${NAME}` may precede the path.
#[derive(Debug, Clone)]
pub struct SeedSetting(pub Seed);

impl ParseWithVariables for SeedSetting {
    fn parse_with_variables(text: &str, lookup: VariableLookup<'_>) -> Result<Self, String> {
        let after_scheme = text.split_once("://").map_or(text, |(_, rest)| rest);
        if after_scheme.split_once(['/', '?']).is_some_and(|(_, path)| path.contains("${")) {
            return Err("a seed's path and query are stored and exported, so they cannot hold ${NAME}; \
                        send a secret with --header, or write the URL out"
                .into());
        }
        Seed::parse(&expand_url_variables(text, lookup)?).map(Self).map_err(|error| error.to_string())
    }
}

/// A request header. Its value is a secret, and is never shown.
#[derive(Clone)]
pub struct Header {
    name: String,
    value: String,
}

impl Header {
    /// In lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// With `${NAME}` expanded.
    pub fn value(&self) -> &str {
        &self.value
    }
}

impl ParseWithVariables for Header {
    fn parse_with_variables(text: &str, lookup: VariableLookup<'_>) -> Result<Self, String> {
        let is_name =
            |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b));
        let Some((name, value)) = text.trim().split_once(':').filter(|(name, _)| is_name(name)) else {
            return Err("a header has no name; write it as \"Name: value\"".into());
        };
        let (name, value) = (name.to_ascii_lowercase(), expand_variables(value, lookup)?.trim().to_owned());
        match name.as_str() {
            "user-agent" => Err("set the agent with --user-agent, so that robots.txt is read for the same name".into()),
            "content-length" | "transfer-encoding" => {
                Err(format!("requests have no body; leave the {name} header out"))
            }
            _ if value.contains(char::is_control) => Err(format!("the {name} header must be one line of text")),
            _ => Ok(Self { name, value }),
        }
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: (hidden)", self.name)
    }
}

/// A proxy's URL. Its password is never shown.
#[derive(Clone)]
pub struct Proxy(pub Url);

impl ParseWithVariables for Proxy {
    fn parse_with_variables(text: &str, lookup: VariableLookup<'_>) -> Result<Self, String> {
        let text = expand_variables(text.trim(), lookup)?;
        let url = Url::parse(&if text.contains("://") { text } else { format!("http://{text}") });
        match url {
            Ok(url) if url.has_host() && matches!(url.scheme(), "http" | "https" | "socks5" | "socks5h") => {
                Ok(Self(url))
            }
            _ => Err("the proxy is not a URL such as http://proxy.example:3128 or socks5://proxy.example:1080".into()),
        }
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.0.scheme(), self.0.host_str().unwrap_or_default())
    }
}

/// A PostgreSQL database's URL. It may hold a password, and is never shown.
#[derive(Clone)]
pub struct Database(pub String);

impl ParseWithVariables for Database {
    fn parse_with_variables(text: &str, lookup: VariableLookup<'_>) -> Result<Self, String> {
        let url = expand_variables(text.trim(), lookup)?;
        match url.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Ok(Self(url)),
            _ => Err("the store is not a URL such as postgres://user@host/database; for a directory, use --dir".into()),
        }
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://(hidden)")
    }
}

/// The name of a crawl within a database.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CrawlName(String);

impl CrawlName {
    /// With its prefix, it must fit the name of a PostgreSQL schema.
    pub const LONGEST: usize = 54;
}

impl Default for CrawlName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for CrawlName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let has_valid_characters = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if has_valid_characters && (1..=Self::LONGEST).contains(&text.len()) {
            return Ok(Self(text.into()));
        }
        Err(format!("{text:?} cannot name a crawl; use up to {} letters, digits, -, _ and .", Self::LONGEST))
    }
}

impl fmt::Display for CrawlName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

macro_rules! impl_from_str_without_variables {
    ($($value:ty),*) => {$(
        impl FromStr for $value {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                parse_literal(text)
            }
        }
    )*};
}
impl_from_str_without_variables!(SeedSetting, Header, Proxy, Database);

/// Deserializes a TOML string or number with the parser of the flag's text.
struct FromStrVisitor<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> Visitor<'_> for FromStrVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text in quotes")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

macro_rules! impl_deserialize_from_str {
    ($($value:ty),*) => {$(
        impl<'de> Deserialize<'de> for $value {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_any(FromStrVisitor(PhantomData))
            }
        }
    )*};
}
impl_deserialize_from_str!(Span, Size, Rate, Pattern, UserAgent, SeedSetting, Header, Proxy, Database, CrawlName);

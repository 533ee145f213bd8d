//! The reasons for which a request yields no usable response.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::politeness::SuspensionReason;

/// Why a request for a page or for robots.txt failed. The serde form is the store's format.
///
/// A `String` holds the message of the library that reported the error. It is for display only.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum FetchError {
    #[error("DNS found no such host")]
    NoSuchHost,
    #[error("the DNS lookup failed: {0}")]
    Dns(String),
    #[error("{0} is a private address (--allow-private permits it)")]
    Private(IpAddr),
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("timed out after {} (--timeout)", humantime::format_duration(*.0))]
    Timeout(Duration),
    #[error("the response is truncated or is not HTTP: {0}")]
    InvalidResponse(String),
    #[error("the request is invalid: {0}")]
    InvalidRequest(String),
    /// The status code is neither a success nor a redirect.
    #[error("{}", StatusLine(*.0))]
    Status(u16),
    #[error("{} without a Location", StatusLine(*status))]
    MissingLocation { status: u16 },
    #[error("{} with a Location that cannot be followed: {cause}", StatusLine(*status))]
    InvalidRedirect { status: u16, cause: String },
    #[error("more than {limit} redirects")]
    TooManyRedirects { limit: u8 },
    #[error("the body cannot be decompressed: {0}")]
    Decompression(String),
    #[error(
        "the body cannot be written to a temporary file: {0}; check the free space of the crawl directory or TMPDIR"
    )]
    TemporaryFile(String),
    #[error("the compressed body is truncated")]
    TruncatedCompressedBody,
    #[error("parsing the response triggered a bug in mannerly; please report this URL")]
    ParserPanic,
    #[error("{host} responded with a bot challenge")]
    Challenge { host: String },
    /// Not sent, because `host` is on the opt-out list.
    #[error("{host} is on the opt-out list")]
    OptedOut { host: String },
    /// Not sent, because `host` is suspended.
    #[error("{host} {}", describe_suspension(reason))]
    HostSuspended { host: String, reason: SuspensionReason },
    /// Not sent, because robots.txt redirects to `host`, which is suspended or on the opt-out list.
    #[error("it redirects to {host}, which is suspended or on the opt-out list")]
    RedirectTargetUnavailable { host: String },
    /// An error from store format 1 whose text no other variant reproduces.
    #[error("{text}")]
    Format1 { kind: FaultKind, status: Option<u16>, text: String },
}

/// The class of a failed request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FaultKind {
    /// The host name does not resolve.
    Dns,
    /// The IP filter rejected a private address.
    Private,
    /// The connection could not be established.
    Connect,
    /// The TLS handshake failed or the certificate is invalid.
    Tls,
    /// The request exceeded the timeout.
    Timeout,
    /// The response is truncated, is not HTTP or cannot be decompressed.
    Broken,
    /// A redirect has no valid target, or the chain is too long.
    Redirect,
    /// The response has an error status: for robots.txt, 407, 408, 421, 425, 429 or 5xx.
    Status,
    /// The response is a bot challenge.
    Challenge,
    /// The request was not sent: the host opted out or is suspended.
    NotAsked,
}

impl FetchError {
    /// The error of a request that was not sent, or not retried, because `host` was suspended for `reason`.
    pub fn from_suspension(host: &str, reason: SuspensionReason) -> Self {
        match reason {
            SuspensionReason::Challenge => Self::Challenge { host: host.to_owned() },
            _ => Self::HostSuspended { host: host.to_owned(), reason },
        }
    }

    pub fn kind(&self) -> FaultKind {
        match self {
            Self::NoSuchHost | Self::Dns(_) => FaultKind::Dns,
            Self::Private(_) => FaultKind::Private,
            Self::Connect(_) => FaultKind::Connect,
            Self::Tls(_) => FaultKind::Tls,
            Self::Timeout(_) => FaultKind::Timeout,
            Self::InvalidResponse(_)
            | Self::TemporaryFile(_)
            | Self::Decompression(_)
            | Self::TruncatedCompressedBody
            | Self::ParserPanic => FaultKind::Broken,
            Self::MissingLocation { .. } | Self::InvalidRedirect { .. } | Self::TooManyRedirects { .. } => {
                FaultKind::Redirect
            }
            Self::Status(_) => FaultKind::Status,
            Self::Challenge { .. } => FaultKind::Challenge,
            Self::InvalidRequest(_)
            | Self::OptedOut { .. }
            | Self::HostSuspended { .. }
            | Self::RedirectTargetUnavailable { .. } => FaultKind::NotAsked,
            Self::Format1 { kind, .. } => *kind,
        }
    }

    /// The status code of the response, if the error is its status or its `Location`.
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Status(status) | Self::MissingLocation { status } | Self::InvalidRedirect { status, .. } => {
                Some(*status)
            }
            Self::Format1 { status, .. } => *status,
            _ => None,
        }
    }
}

fn describe_suspension(reason: &SuspensionReason) -> String {
    match reason {
        SuspensionReason::Challenge => "responded with a bot challenge".into(),
        SuspensionReason::CrawlDelay { until, .. } => format!("has a Crawl-delay that lasts until {until}"),
        SuspensionReason::RetryAfter { until } => format!("requested a pause until {until}"),
        SuspensionReason::Down | SuspensionReason::GroupDown | SuspensionReason::Forbidden => {
            "is suspended after consecutive failures or 403 responses".into()
        }
    }
}

/// Displays a status code with its reason phrase, if it has one: `HTTP 404 Not Found`.
struct StatusLine(u16);

impl fmt::Display for StatusLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {}", self.0)?;
        let phrase = http::StatusCode::from_u16(self.0).ok().and_then(|status| status.canonical_reason());
        phrase.map_or(Ok(()), |phrase| write!(f, " {phrase}"))
    }
}

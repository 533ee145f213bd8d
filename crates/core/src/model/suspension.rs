//! The stored state of a host or an origin that receives no requests for a while.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::fetch_error::FetchError;
use crate::model::login::SessionSymptom;
use crate::model::politeness::SuspensionReason;
use crate::{PageUrl, Timestamp};

/// Why the URLs of a host or an origin stay queued, and until when. The serde form is the store's format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Suspension {
    pub reason: SuspensionCause,
    /// The run in which it began. The next run retries immediately, unless the host sent `Retry-After`.
    pub run: u32,
    /// When this run may retry. `None` means never.
    pub retry_at: Option<Timestamp>,
    /// The number of consecutive suspensions in this run, this one included.
    #[serde(rename = "strikes")]
    pub consecutive_count: u32,
}

impl Suspension {
    /// Returns when `run` may next send a request, or `None` if it may not.
    pub fn get_resume_time(suspension: Option<&Self>, run: u32) -> Option<Timestamp> {
        suspension
            .filter(|suspension| suspension.run == run)
            .map_or(Some(Timestamp::default()), |suspension| suspension.retry_at)
    }
}

/// What caused a [`Suspension`], with its evidence.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SuspensionCause {
    /// The scheduler suspended the host. `last_error` is that of its most recent failed request.
    Host { reason: SuspensionReason, last_error: Option<FetchError> },
    /// The origin's robots.txt could not be fetched, and no earlier copy is stored.
    RobotsUnreachable { robots_url: PageUrl, cause: FetchError },
    /// The origin no longer accepts the credentials, as the `symptom` of `url` shows.
    SessionLost { url: PageUrl, symptom: SessionSymptom },
    /// A cause from store format 1 whose `text` no other variant reproduces. `parsed` is `None` for unknown text.
    Format1 { parsed: Option<Box<Self>>, text: String },
}

impl fmt::Display for SuspensionCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ADVICE: &str = "so it is suspended; ask the site's owner to allow this crawler";
        match self {
            Self::Host { reason: SuspensionReason::CrawlDelay { delay, until }, .. } => {
                let delay = humantime::format_duration(*delay);
                write!(
                    f,
                    "robots.txt sets a Crawl-delay of {delay}, which is too long to wait for; run again after {until}"
                )
            }
            Self::Host { reason: SuspensionReason::RetryAfter { until }, .. } => {
                write!(f, "the host requested a pause with Retry-After; run again after {until}")
            }
            Self::Host { reason: SuspensionReason::Down, last_error } => {
                let last_error = last_error.as_ref().map_or_else(|| "no response".to_owned(), FetchError::to_string);
                write!(
                    f,
                    "the host is suspended after consecutive failures (last error: {last_error}); run again later"
                )
            }
            Self::Host { reason: SuspensionReason::GroupDown, .. } => f.write_str(
                "the host is suspended because the hosts with its domain and address respond only with 429 or 503; \
                 raise --delay, or run again later",
            ),
            Self::Host { reason: SuspensionReason::Challenge, .. } => {
                write!(f, "the host responded with a bot challenge, {ADVICE}")
            }
            Self::Host { reason: SuspensionReason::Forbidden, .. } => {
                write!(f, "the host responded with 403 to 20 consecutive requests, {ADVICE}")
            }
            Self::RobotsUnreachable { robots_url, cause } => write!(
                f,
                "{robots_url} is unreachable ({cause}), so no URL of that origin may be fetched; run again when it responds"
            ),
            Self::SessionLost { url, symptom } => write!(
                f,
                "the login session is lost ({url} {symptom}), so the stored pages are kept; renew the cookies or \
                 credentials and run again, or use --lost-session ignore if the site has really changed"
            ),
            Self::Format1 { text, .. } => f.write_str(text),
        }
    }
}

//! The result of fetching one origin's robots.txt.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs::UTF_8;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::{PageUrl, Timestamp};
use mannerly_robots::{Access, MAX_BYTES, Robots, Rule, State};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::agent::Agent;
use super::policy::Policy;

/// An origin's response to a request for robots.txt. It serializes as the record of `inspect --json`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Inspection {
    /// The first URL requested. The rules apply to its origin, even after a redirect.
    pub url: PageUrl,
    /// Each 3xx response, in order.
    pub redirects: Vec<RedirectHop>,
    /// The last URL of the redirect chain.
    pub final_url: PageUrl,
    /// The status code at `final_url`, if there was a response.
    pub status: Option<u16>,
    /// The classification of the response.
    pub state: State,
    /// The error, if the state is [`State::Unreachable`].
    pub error: Option<FetchError>,
    /// When the last request ended.
    pub checked_at: Timestamp,
    /// The agent for which the file was parsed.
    pub agent: Agent,
    /// The `User-Agent` header that was sent.
    pub user_agent: String,
    /// The `Content-Type` of the last response.
    pub content_type: Option<String>,
    /// The decompressed body of a 2xx response, up to one byte past [`MAX_BYTES`].
    pub body: Option<Vec<u8>>,
    /// The policy for `agent` on this origin.
    pub policy: Policy,
    /// The requested origin, if this is one of its http/https or www twins.
    pub twin_of: Option<String>,
    /// How this twin differs from that site.
    pub differences: Vec<Difference>,
}

/// One difference between a twin's robots.txt and that of the requested site.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// `state`, `rule`, `crawl_delay`, `sitemap`, or `sha256` if the files differ only elsewhere.
    pub field: &'static str,
    /// The value that only the requested site has.
    pub site: Option<String>,
    /// The value that only the twin has.
    pub twin: Option<String>,
}

/// One 3xx response.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RedirectHop {
    /// The URL that was requested.
    pub url: PageUrl,
    /// The status code, such as 301.
    pub status: u16,
    /// The redirect target, if it is valid.
    pub location: Option<PageUrl>,
}

impl Inspection {
    /// The origin to which the file applies.
    pub fn origin(&self) -> &str {
        self.url.origin()
    }

    /// The origin of `final_url`, if it differs from the requested origin.
    pub fn answered_by(&self) -> Option<&str> {
        Some(self.final_url.origin()).filter(|origin| *origin != self.origin())
    }

    /// The SHA-256 digest of [`body`](Self::body), in hexadecimal.
    pub fn sha256(&self) -> Option<String> {
        Some(crate::hash::compute_sha256_hex(&[self.body.as_ref()?]))
    }

    /// Whether the file is longer than [`MAX_BYTES`].
    pub fn is_truncated(&self) -> bool {
        self.body.as_ref().is_some_and(|body| body.len() > MAX_BYTES)
    }

    /// Describes what the crawler may fetch from this origin.
    pub fn describe_effect(&self) -> String {
        let agent = match self.agent.as_str() {
            "*" => "a crawler that the file does not name",
            name => name,
        };
        let robots = match self.policy.rules() {
            Ok(robots) => robots,
            Err(reason) => return format!("Mannerly fetches nothing here: {reason}."),
        };
        let file_description = match self.state {
            State::Missing if self.status == Some(403) => {
                "The response is 403 AccessDenied, which an object store gives for any missing file"
            }
            State::Missing => "There is no file",
            State::Empty => "The file is empty",
            State::Denied => "Access to the file is denied, which --robots-denied allow treats as no file",
            State::Html if robots.group().is_none() => "This is a web page, not a robots.txt file",
            State::Html => "This is a web page, but it contains rules",
            State::Rules | State::Unreachable if robots.group().is_none() => "No group in the file applies",
            State::Rules | State::Unreachable => "The site has a file",
        };
        let delay_suffix = robots.crawl_delay().filter(|delay| !delay.is_zero());
        let delay_suffix =
            delay_suffix.map(|delay| format!(", with {} between requests", humantime::format_duration(delay)));
        format!("{file_description}, so {agent} {}{}.", describe_access(robots), delay_suffix.unwrap_or_default())
    }

    /// Describes the redirect to another origin, if there was one.
    pub fn describe_redirect(&self) -> Option<String> {
        let (origin, other) = (self.origin(), self.answered_by()?);
        Some(match self.state {
            State::Rules => {
                format!(
                    "The rules came from another origin, {other}. {origin} redirects there, so they apply to it too."
                )
            }
            _ => format!("{origin} has no file of its own: it redirects to another origin, {other}."),
        })
    }
}

fn describe_access(robots: &Robots) -> String {
    let (allow_rules, disallow_rules): (Vec<_>, Vec<_>) =
        robots.rules().partition(|rule| rule.access() == Access::Allow);
    match (disallow_rules.iter().any(Rule::matches_everything), allow_rules.is_empty(), disallow_rules.len()) {
        (_, _, 0) => "may fetch anything".into(),
        (true, true, _) => "may fetch nothing".into(),
        (true, false, _) => "may fetch only what an Allow rule permits".into(),
        (false, _, 1) => "may fetch all but what 1 Disallow rule forbids".into(),
        (false, _, count) => format!("may fetch all but what {count} Disallow rules forbid"),
    }
}

impl Serialize for Inspection {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;

        let robots = self.policy.robots();
        let group = robots.and_then(|robots| {
            let rules = robots.rules().map(|rule| json!({ "line": rule.line(), "rule": rule.to_string() }));
            let group = robots.group()?;
            Some(json!({ "agent": group.agent(), "lines": group.lines(), "rules": rules.collect::<Vec<_>>() }))
        });
        // Valid UTF-8 is written unchanged, so that the digest can be verified against it.
        let body =
            self.body.as_deref().map(|body| str::from_utf8(body).map_or_else(|_| UTF_8.decode(body).0, Cow::from));
        let non_utf8_body = self.body.as_ref().filter(|body| str::from_utf8(body).is_err());

        let mut record = serializer.serialize_map(None)?;
        record.serialize_entry("origin", self.origin())?;
        record.serialize_entry("url", &self.url)?;
        record.serialize_entry("redirects", &self.redirects)?;
        record.serialize_entry("final_url", &self.final_url)?;
        record.serialize_entry("answered_by", &self.answered_by())?;
        record.serialize_entry("status", &self.status)?;
        record.serialize_entry("state", self.state.as_str())?;
        record.serialize_entry("error", &self.error.as_ref().map(FetchError::to_string))?;
        record.serialize_entry("error_kind", &self.error.as_ref().map(FetchError::kind))?;
        record.serialize_entry("effect", &self.describe_effect())?;
        record.serialize_entry("checked_at", &self.checked_at.to_string())?;
        record.serialize_entry("agent", &self.agent)?;
        record.serialize_entry("user_agent", &self.user_agent)?;
        record.serialize_entry("content_type", &self.content_type)?;
        record.serialize_entry("sha256", &self.sha256())?;
        record.serialize_entry("truncated", &self.is_truncated())?;
        record.serialize_entry("group", &group)?;
        record
            .serialize_entry("crawl_delay", &robots.and_then(Robots::crawl_delay).map(|delay| delay.as_secs_f64()))?;
        record.serialize_entry("sitemaps", robots.map_or(&[][..], Robots::sitemaps))?;
        record.serialize_entry("twin_of", &self.twin_of)?;
        record.serialize_entry("differences", &self.differences)?;
        record.serialize_entry("body", &body)?;
        record.serialize_entry("body_base64", &non_utf8_body.map(|body| BASE64_STANDARD.encode(body)))?;
        record.end()
    }
}

#[cfg(test)]
mod tests {
    use mannerly_core::model::fetch_error::FaultKind;

    use super::*;

    /// The end-to-end tests cover the other values of `error_kind`; these would need a DNS server.
    #[test]
    fn both_lookup_errors_have_the_dns_kind() {
        for error in [FetchError::NoSuchHost, FetchError::Dns("timed out".into())] {
            assert!(error.kind() == FaultKind::Dns && error.to_string().contains("DNS"), "{error:?}");
        }
    }
}

//! The rules for a crawl that has credentials: which URLs it must not request, and when its session is lost.

mod account_action;
mod session_monitor;
mod vocabulary;

pub use self::account_action::{classify_link_text, classify_url, is_login_redirect};
pub use self::session_monitor::{Decision, Observation, ProbeStep, SessionMonitor};
use crate::SeedBuffer;
use crate::settings::Settings;

/// Substrings of the names of request headers that identify an account.
const CREDENTIAL_HEADER_PARTS: [&str; 7] = ["auth", "cookie", "token", "key", "session", "jwt", "secret"];

/// Whether requests carry a password, a cookie or a header that identifies an account.
pub fn has_credentials(settings: &Settings, seeds: &SeedBuffer) -> bool {
    let is_credential = |name: &str| CREDENTIAL_HEADER_PARTS.iter().any(|part| name.contains(part));
    settings.http.cookies.is_some()
        || !seeds.credentials_by_origin().is_empty()
        || settings.http.headers.iter().any(|header| is_credential(header.name()))
}

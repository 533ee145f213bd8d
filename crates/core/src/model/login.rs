//! The stored evidence of the rules for logged-in crawls. The serde forms are the store's format.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a request for a URL might change the session or the account.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountAction {
    Logout,
    /// It names a verb such as `delete`.
    Command,
    /// It has a token against cross-site request forgery, which only requests with an effect need.
    CsrfToken,
    /// It is in an administration area whose pages write to the database when they are displayed.
    Administration,
}

impl fmt::Display for AccountAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Logout => "it may end the session (a logout link)",
            Self::Command => "it may act on the account (a command such as delete)",
            Self::CsrfToken => "it may act on the account (it has a CSRF token)",
            Self::Administration => "it may act on the account (an administration page)",
        })
    }
}

/// A response that a lost session could explain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionSymptom {
    LoginRedirect,
    /// A redirect to another path that is not recognisable as a login page.
    Redirect,
    /// 401, 403, 404 or 410.
    Status(u16),
    LoginForm,
    /// The stored page has a logout link, and this response has none.
    NoLogoutLink,
}

impl SessionSymptom {
    /// Whether ordinary changes to a site rarely cause it.
    pub fn is_specific(self) -> bool {
        !matches!(self, Self::Redirect | Self::Status(403..))
    }
}

impl fmt::Display for SessionSymptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LoginRedirect => f.write_str("redirects to a login page"),
            Self::Redirect => f.write_str("now redirects"),
            Self::Status(status) => write!(f, "now returns HTTP {status}"),
            Self::LoginForm => f.write_str("now shows a login form"),
            Self::NoLogoutLink => f.write_str("no longer has a logout link"),
        }
    }
}

//! The requests that a page makes while it is rendered. They have no record, and their results go to the browser.

use std::time::Duration;

use http::HeaderMap;
use http::header::USER_AGENT;

use crate::PageUrl;
use crate::address::get_registrable_domain;
use crate::model::fetch_error::FetchError;
use crate::response::Response;

#[derive(Debug, Clone)]
pub struct SubresourceOptions {
    /// Identifies the request in its [`SubresourceResult`].
    pub id: u64,
    /// Those that the browser or a script set.
    pub headers: HeaderMap,
    /// The page or the frame that made the request belongs to another site.
    pub is_cross_site: bool,
}

impl SubresourceOptions {
    /// Adds the browser's headers to the fetcher's `headers`, whose credentials and cookies are marked sensitive.
    ///
    /// A cross-site request loses those, or any page could act with the user's credentials for another site.
    pub fn adjust_headers(&self, headers: &mut HeaderMap) {
        if self.is_cross_site {
            let public_headers = headers.iter().filter(|(name, value)| !value.is_sensitive() || *name == USER_AGENT);
            *headers = public_headers.map(|(name, value)| (name.clone(), value.clone())).collect();
        }
        for (name, value) in &self.headers {
            if !headers.get(name).is_some_and(|configured| configured.is_sensitive()) {
                headers.insert(name, value.clone());
            }
        }
    }
}

/// The end of a subresource request.
#[derive(Debug)]
pub struct SubresourceResult {
    pub id: u64,
    pub result: Result<Response, SubresourceError>,
    /// The duration of its last attempt.
    pub elapsed: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SubresourceError {
    /// robots.txt forbids it.
    Blocked,
    /// The crawl has credentials, and its URL is a logout or a command.
    Action,
    Failed(FetchError),
}

/// Whether two URLs have the same registrable domain or IP address.
pub fn is_same_site(first: &PageUrl, second: &PageUrl) -> bool {
    get_registrable_domain(first.host()) == get_registrable_domain(second.host())
}

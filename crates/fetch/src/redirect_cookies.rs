//! The cookies that each unfinished redirect chain has set, in case another request replaces them in the jar.

use std::time::Duration;

use foldhash::HashMap;
use mannerly_core::response::Response;
use mannerly_core::{PageUrl, Timestamp};
use reqwest::header::{HeaderMap, SET_COOKIE};

use crate::cookies::CookieJar;

/// A target that has not been requested by then is no longer the continuation of its chain.
const CHAIN_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_CHAINS: usize = 1024;
const MAX_HOPS_PER_CHAIN: usize = 10;

/// The URL and the `Set-Cookie` headers of each hop that has any.
type Hops = Vec<(PageUrl, HeaderMap)>;

/// Keyed by the URL that continues the chain.
#[derive(Default)]
pub(crate) struct RedirectCookies(HashMap<PageUrl, (Timestamp, Hops)>);

impl RedirectCookies {
    /// Sets the cookies of the chain that leads to `url` again. Call it before each request.
    pub fn restore_cookies(&self, jar: &mut CookieJar, url: &PageUrl, now: Timestamp) {
        if let Some((_, hops)) = self.0.get(url).filter(|(expires_at, _)| *expires_at > now) {
            hops.iter().for_each(|(hop_url, headers)| jar.store_cookies(headers, hop_url, now));
        }
    }

    /// Returns whether `response` to `url` is a redirect in a chain that has set a cookie.
    pub fn record_response(&mut self, url: &PageUrl, response: &Response, now: Timestamp) -> bool {
        let earlier_hops = self.0.remove(url).filter(|(expires_at, _)| *expires_at > now);
        let mut hops = earlier_hops.map(|(_, hops)| hops).unwrap_or_default();
        if !response.is_redirect() {
            return false;
        }
        let cookies: HeaderMap =
            response.headers.get_all(SET_COOKIE).iter().map(|value| (SET_COOKIE, value.clone())).collect();
        if !cookies.is_empty() {
            hops.push((url.clone(), cookies));
        }
        if !(1..=MAX_HOPS_PER_CHAIN).contains(&hops.len()) {
            return false;
        }
        let Ok(target) = response.redirect_target(url) else { return false };
        if self.0.len() >= MAX_CHAINS {
            self.0.clear();
        }
        self.0.insert(target, (now + CHAIN_TIMEOUT, hops));
        true
    }

    /// Forgets the chain to `url`, which will not be continued.
    pub fn discard_chain(&mut self, url: &PageUrl) {
        self.0.remove(url);
    }
}

//! Selects the proxy for an origin, from `--proxy` or from the environment.

use std::ffi::OsString;

use hyper_util::client::proxy::matcher::Matcher;
use mannerly_core::PageUrl;
use mannerly_core::settings::Http;
use url::Url;

use crate::error::SetupError;

const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

pub(crate) struct ProxyRules {
    http: Option<Url>,
    https: Option<Url>,
    /// Intercepts the origins that `NO_PROXY` does not list. `None` with `--proxy`, which has no exceptions.
    environment_matcher: Option<Matcher>,
}

impl ProxyRules {
    /// An invalid variable is an error, because ignoring it would send requests that were meant for a proxy directly.
    pub fn new(http: &Http, get_variable: impl Fn(&str) -> Option<OsString>) -> Result<Self, SetupError> {
        if let Some(proxy) = &http.proxy {
            return Ok(Self { http: Some(proxy.0.clone()), https: Some(proxy.0.clone()), environment_matcher: None });
        }
        let find_variable = |names: &[&'static str]| {
            let mut variables = names.iter().filter_map(|name| Some((*name, get_variable(name)?)));
            variables.find_map(|(name, value)| {
                Some((name, value.to_string_lossy().trim().to_owned())).filter(|(_, value)| !value.is_empty())
            })
        };
        let parse_first = |names| find_variable(names).map(|(name, value)| parse_variable(name, &value)).transpose();
        // Under CGI, a client's `Proxy` header sets `HTTP_PROXY`.
        let is_cgi = get_variable("REQUEST_METHOD").is_some();
        let http = parse_first(&["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"][usize::from(is_cgi)..])?;
        let https = parse_first(&["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"])?;
        let (_, exceptions) = find_variable(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
        // The matcher only applies the exceptions, so its proxy is a placeholder.
        let environment_matcher = Some(Matcher::builder().all("proxy.invalid").no(exceptions).build_lossy());
        Ok(Self { http, https, environment_matcher })
    }

    /// A proxy from the environment is never used for a host whose address `is_loopback`.
    pub fn select_proxy(&self, url: &PageUrl, is_loopback: bool) -> Option<&Url> {
        let proxy = if url.is_https() { self.https.as_ref() } else { self.http.as_ref() }?;
        let is_intercepted = |matcher: &Matcher| {
            !is_loopback && !url.origin().parse().is_ok_and(|origin| matcher.intercept(&origin).is_none())
        };
        self.environment_matcher.as_ref().is_none_or(is_intercepted).then_some(proxy)
    }

    /// Whether any proxy resolves names itself.
    pub fn has_remote_resolution(&self) -> bool {
        self.http.iter().chain(&self.https).any(resolves_remotely)
    }

    /// Whether the host of `url` must not be revealed to the local name servers.
    pub fn is_resolved_remotely(&self, url: &PageUrl) -> bool {
        self.select_proxy(url, false).is_some_and(resolves_remotely)
    }
}

fn resolves_remotely(proxy: &Url) -> bool {
    matches!(proxy.scheme(), "socks4a" | "socks5h")
}

/// The error omits `value`, which may contain a password.
fn parse_variable(name: &str, value: &str) -> Result<Url, SetupError> {
    let url = Url::parse(&if value.contains("://") { value.to_owned() } else { format!("http://{value}") }).ok();
    url.filter(|url| SCHEMES.contains(&url.scheme()) && is_usable_proxy(url)).ok_or_else(|| {
        SetupError::Setting(format!(
            "the variable {name} is not a proxy URL such as http://proxy.example:3128 or socks5h://proxy.example:1080; \
             correct it or unset it"
        ))
    })
}

/// reqwest connects directly if its matcher cannot parse the proxy's URL.
pub(crate) fn is_usable_proxy(url: &Url) -> bool {
    url.has_host() && Matcher::builder().all(url.as_str()).build_strict().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_rules(variables: &[(&str, &str)]) -> Result<ProxyRules, SetupError> {
        let get_variable = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        ProxyRules::new(&Http::default(), get_variable)
    }

    #[track_caller]
    fn assert_proxy_host(variables: &[(&str, &str)], url: &str, expected: Option<&str>) {
        let (rules, url) = (create_rules(variables).unwrap(), PageUrl::parse(url).unwrap());
        assert_eq!(rules.select_proxy(&url, false).and_then(Url::host_str), expected);
    }

    #[test]
    fn first_non_empty_variable_for_the_scheme_applies() {
        assert_proxy_host(&[("HTTP_PROXY", ""), ("http_proxy", " p:3128 ")], "http://a.test/", Some("p"));
        assert_proxy_host(&[("http_proxy", "p"), ("all_proxy", "socks5://q")], "https://a.test/", Some("q"));
        assert_proxy_host(&[("http_proxy", "p")], "https://a.test/", None);
        assert_proxy_host(&[("http_proxy", "p"), ("NO_PROXY", ""), ("no_proxy", "a.test")], "http://x.a.test/", None);
        assert_proxy_host(
            &[("HTTP_PROXY", "p"), ("http_proxy", "q"), ("REQUEST_METHOD", "GET")],
            "http://a/",
            Some("q"),
        );
    }

    #[test]
    fn invalid_variable_is_an_error_without_its_value() {
        for value in ["gopher://user:secret@p", "http://user:secret@p:port", "http://", "p q", "socks5://"] {
            let message = create_rules(&[("https_proxy", value)]).err().unwrap().to_string();
            assert!(message.contains("https_proxy") && !message.contains("secret"), "{message}");
        }
    }

    #[test]
    fn only_socks5h_hosts_are_resolved_remotely() {
        let rules = create_rules(&[("https_proxy", "socks5h://p"), ("http_proxy", "socks5://p"), ("no_proxy", "b")]);
        let is_remote = |url| rules.as_ref().unwrap().is_resolved_remotely(&PageUrl::parse(url).unwrap());
        assert_eq!(["https://a/", "http://a/", "https://b/"].map(is_remote), [true, false, false]);
    }
}

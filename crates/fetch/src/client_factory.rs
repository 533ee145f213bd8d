//! Builds the HTTP client for one origin: its addresses or proxy, its credentials and its TLS configuration.

use std::cell::OnceCell;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::{HashMap, HashSet};
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::seeds::Credentials;
use mannerly_core::settings::Settings;
use mannerly_core::{PageUrl, SeedBuffer};
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use reqwest::{ClientBuilder, Proxy, redirect, retry};
use rustls::{ClientConfig, RootCertStore};

use crate::error::{SetupError, convert_client_error};
use crate::proxy::{ProxyRules, is_usable_proxy};

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct ClientFactory {
    headers: HeaderMap,
    seed_headers: HeaderMap,
    seed_origins: HashSet<String>,
    credentials: HashMap<String, Credentials>,
    proxy_rules: ProxyRules,
    /// It covers TCP and TLS. The addresses of one family are tried in turn, each for an equal part of it.
    connect_timeout: Duration,
    /// Initialised for the first https origin, since loading the root certificates takes longer than a small crawl.
    tls: OnceCell<ClientConfig>,
    rootless_tls: ClientConfig,
}

impl ClientFactory {
    pub fn new(settings: &Settings, seeds: &SeedBuffer) -> Result<Self, SetupError> {
        let create_error = |setting: &str| {
            SetupError::Setting(format!("{setting} is not valid in an HTTP request; use one line of plain text"))
        };
        // pywb and warcio cannot replay zstd.
        let encodings = if settings.content.warc { "gzip, br" } else { "gzip, br, zstd" };
        let agent = HeaderValue::from_str(settings.user_agent.as_str()).map_err(|_| create_error("the user agent"))?;
        let headers = HeaderMap::from_iter([
            (USER_AGENT, agent),
            (ACCEPT, HeaderValue::from_static("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8")),
            (ACCEPT_ENCODING, HeaderValue::from_static(encodings)),
        ]);
        let mut seed_headers = HeaderMap::new();
        for header in &settings.http.headers {
            let name = HeaderName::try_from(header.name()).ok();
            let (name, value) = name
                .zip(create_sensitive_value(header.value()))
                .ok_or_else(|| create_error(&format!("the {} header", header.name())))?;
            seed_headers.append(name, value);
        }
        let origins = seeds.iter().take_while(|_| !seed_headers.is_empty()).map(|seed| seed.origin().to_owned());
        if settings.http.proxy.as_ref().is_some_and(|proxy| !is_usable_proxy(&proxy.0)) {
            return Err(create_error("the proxy"));
        }
        Ok(Self {
            headers,
            seed_origins: origins.collect(),
            seed_headers,
            credentials: seeds.credentials_by_origin().clone(),
            proxy_rules: ProxyRules::new(&settings.http, |name| std::env::var_os(name))?,
            connect_timeout: settings.limits.timeout.0 / 2,
            tls: OnceCell::new(),
            rootless_tls: create_tls_config(RootCertStore::empty())?,
        })
    }

    pub fn proxy_rules(&self) -> &ProxyRules {
        &self.proxy_rules
    }

    pub fn add_seed_origin(&mut self, origin: &str) {
        self.seed_origins.extend((!self.seed_headers.is_empty()).then(|| origin.to_owned()));
    }

    pub fn build_headers(&self, origin: &str) -> HeaderMap {
        let mut headers = self.headers.clone();
        if self.seed_origins.contains(origin) {
            headers.extend(self.seed_headers.clone());
        }
        let encode_basic_auth = |Credentials { user, password }: &Credentials| {
            create_sensitive_value(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
        };
        headers.extend(self.credentials.get(origin).and_then(encode_basic_auth).map(|value| (AUTHORIZATION, value)));
        headers
    }

    /// Disables reqwest's redirects and retries, because every request must pass through the scheduler.
    pub fn create_builder(
        &self,
        url: &PageUrl,
        addresses: &[IpAddr],
        requires_http1: bool,
    ) -> Result<ClientBuilder, FetchError> {
        let is_loopback = addresses.iter().any(|address| address.to_canonical().is_loopback());
        let proxy = self.proxy_rules.select_proxy(url, is_loopback);
        let needs_roots = url.is_https() || proxy.is_some_and(|proxy| proxy.scheme() == "https");
        let mut tls = if needs_roots { self.get_tls_config()? } else { &self.rootless_tls }.clone();
        if requires_http1 {
            tls.alpn_protocols.retain(|protocol| protocol != b"h2");
        }
        let name = url.origin().split(['/', ':']).nth(3).unwrap_or_default();
        let pinned_addresses: Vec<_> = addresses.iter().map(|address| SocketAddr::new(*address, 0)).collect();
        let mut builder = ClientBuilder::new()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .referer(false)
            .no_decompression()
            .tls_backend_preconfigured(tls)
            .connect_timeout(self.connect_timeout)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .http2_max_header_list_size(256 << 10)
            .http1_max_headers(400);
        if !pinned_addresses.is_empty() {
            builder = builder.resolve_to_addrs(name, &pinned_addresses);
        }
        Ok(match proxy {
            Some(proxy) => builder.proxy(Proxy::all(proxy.clone()).map_err(convert_client_error)?),
            None => builder.no_proxy(),
        })
    }

    fn get_tls_config(&self) -> Result<&ClientConfig, FetchError> {
        if let Some(tls) = self.tls.get() {
            return Ok(tls);
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if roots.is_empty() {
            return Err(FetchError::Tls(
                "no root certificates were found; install ca-certificates, or set SSL_CERT_FILE".into(),
            ));
        }
        let tls = create_tls_config(roots).map_err(|error| FetchError::Tls(error.to_string()))?;
        Ok(self.tls.get_or_init(|| tls))
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds and starts faster than aws-lc")]
fn create_tls_config(roots: RootCertStore) -> Result<ClientConfig, SetupError> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let mut config = builder
        .with_safe_default_protocol_versions()
        .map_err(SetupError::from_system)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
}

/// Creates a header value that is omitted from debug output and from HTTP/2's compression tables.
fn create_sensitive_value(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}

//! The responses that a test site sends.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

type Script = dyn Fn(&mut dyn Write) -> io::Result<()> + Send + Sync;

/// One HTTP response. The server adds `Content-Length`.
#[derive(Clone)]
pub struct Response {
    pub(crate) status: u16,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
    pub(crate) delay: Duration,
    pub(crate) script: Option<Arc<Script>>,
}

impl Response {
    /// A response with no headers and no body.
    pub fn status(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new(), delay: Duration::ZERO, script: None }
    }

    /// A 200 with this type and body.
    pub fn ok(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..Self::status(200) }.header("Content-Type", content_type)
    }

    /// A 200 of type `text/html`, with no charset named.
    pub fn html(body: impl Into<Vec<u8>>) -> Self {
        Self::ok("text/html", body)
    }

    /// A 200 of type `text/plain`.
    pub fn text(body: impl Into<Vec<u8>>) -> Self {
        Self::ok("text/plain", body)
    }

    /// A 302.
    pub fn redirect(location: &str) -> Self {
        Self::status(302).header("Location", location)
    }

    /// Lets `script` write to the socket, status line and all, and then closes it. For HTTP/1.1 sites.
    pub fn raw(script: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self { script: Some(Arc::new(script)), ..Self::status(0) }
    }

    /// Closes the connection without sending a response.
    pub fn close_connection() -> Self {
        Self::raw(|_| Ok(()))
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Delays the response by `delay`.
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

/// Builds an HTML page with `links`, and with `title` as both its title and its text.
pub fn build_page(title: &str, links: &[impl Display]) -> Response {
    let links: String = links.iter().map(|link| format!("<a href=\"{link}\">more</a>\n")).collect();
    Response::html(format!("<!doctype html><meta charset=utf-8><title>{title}</title><p>{title}</p>\n{links}"))
}

/// Generates random words from `seed`. Pages that differ only in a few digits would look like a trap.
pub fn generate_words(seed: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut word = || (0..random.usize(3..9)).map(|_| random.lowercase()).collect::<String>();
    [word(), word(), word(), word(), word(), word()].join(" ")
}

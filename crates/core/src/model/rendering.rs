//! What is stored of a page that was passed to the browser. The serde forms are the store's format.

use std::time::Duration;

use humantime::format_duration;
use serde::{Deserialize, Serialize};

use crate::model::fetch_error::FetchError;
use crate::{PageUrl, is_default};

/// The limits for one page.
pub const MAX_BLOCKED_URLS: usize = 20;
pub const MAX_DIALOGS: usize = 3;
pub const MAX_SUBRESOURCE_REQUESTS: usize = 500;

/// Which pages are rendered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum RenderMode {
    /// No page
    #[default]
    Never,
    /// Pages whose HTML has scripts and lacks its content
    Auto,
    /// Every HTML page
    Always,
}

impl std::str::FromStr for RenderMode {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rendering {
    /// The content comes from the DOM. Otherwise it comes from the raw HTML, and `error` says why.
    #[serde(skip_serializing_if = "is_default")]
    pub is_rendered: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<RenderError>,
    /// The first subresources that robots.txt blocked.
    #[serde(skip_serializing_if = "is_default")]
    pub blocked_urls: Vec<PageUrl>,
    /// The path of the screenshot, relative to the crawl directory.
    #[serde(skip_serializing_if = "is_default")]
    pub screenshot: Option<String>,
}

impl Rendering {
    /// The text of the row's `reason`.
    pub fn format_reason(&self) -> Option<String> {
        let prefix = if self.is_rendered { "rendering may be incomplete" } else { "not rendered" };
        self.error.as_ref().map(|error| format!("{prefix}: {error}"))
    }
}

/// Why a page was not rendered, or may lack content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum RenderError {
    #[error("its scripts did not yield within {} (--render-timeout)", format_duration(*.0))]
    Timeout(Duration),
    #[error("it crashed the browser's tab")]
    Crash,
    #[error("it opened more than {MAX_DIALOGS} dialogs")]
    Dialogs,
    #[error("a script replaced the document")]
    DocumentReplaced,
    /// With the browser's message, which is for display only.
    #[error("the browser cannot load it: {0}")]
    Navigation(String),
    #[error("it was still loading after {} (--render-timeout)", format_duration(*.0))]
    StillLoading(Duration),
    #[error("the selector of --wait-for did not match within {}", format_duration(*.0))]
    SelectorMissing(Duration),
    #[error("it made more than {MAX_SUBRESOURCE_REQUESTS} requests")]
    TooManyRequests,
    #[error("its subresource {url} failed: {cause}")]
    Subresource { url: PageUrl, cause: FetchError },
    #[error("the browser returned no screenshot")]
    Screenshot,
}

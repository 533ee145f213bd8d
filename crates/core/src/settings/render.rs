//! Whether and how pages are rendered in a browser.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::values::{self, Span};
use crate::model::rendering::RenderMode;

/// Whether and how pages are rendered in a browser.
#[derive(Debug, Clone, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RenderSettings {
    /// Run pages' JavaScript in Chromium. Its requests obey robots.txt and the delay [default: never]
    #[cfg_attr(feature = "clap", arg(long = "render", value_name = "MODE", ignore_case = true))]
    pub mode: Option<RenderMode>,
    /// The Chromium or Chrome to run [default: the first on the PATH, preferring the headless shell]
    #[cfg_attr(feature = "clap", arg(long, value_name = "PATH"))]
    pub browser: Option<PathBuf>,
    /// The timeout for rendering one page, not counting the delay before its requests [default: 15s]
    #[cfg_attr(feature = "clap", arg(id = "render_timeout", long = "render-timeout", value_name = "TIME", value_parser = Span::parse_positive))]
    #[serde(deserialize_with = "values::deserialize_positive_span")]
    pub timeout: Span,
    /// Pages rendered at once, each in a browser of its own [default: 3]
    #[cfg_attr(feature = "clap", arg(id = "render_concurrency", long = "render-concurrency", value_name = "N", value_parser = values::parse_nonzero::<NonZeroU32>))]
    pub concurrency: NonZeroU32,
    /// A page is ready when this CSS selector matches [default: when it is idle]
    #[cfg_attr(feature = "clap", arg(long, value_name = "SELECTOR"))]
    pub wait_for: Option<String>,
    /// Keep a picture of each rendered page in DIR/screenshots
    #[cfg_attr(feature = "clap", arg(long, action = clap::ArgAction::Set, num_args = 0, default_missing_value = "true"))]
    pub screenshot: bool,
}

impl RenderSettings {
    /// Whether any page may be rendered.
    pub fn is_enabled(&self) -> bool {
        self.mode.is_some_and(|mode| mode != RenderMode::Never)
    }
}

impl Default for RenderSettings {
    fn default() -> Self {
        Self {
            mode: None,
            browser: None,
            timeout: Span(Duration::from_secs(15)),
            concurrency: NonZeroU32::MIN.saturating_add(2),
            wait_for: None,
            screenshot: false,
        }
    }
}

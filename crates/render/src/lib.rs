//! Renders pages in Chromium. The browser has no network, and this crate sends no request: each one that a page makes
//! is paused, passed to the caller's [`Network`], and fulfilled with the caller's response.

#![cfg(unix)]

mod analytics;
mod browser;
mod connection;
mod fulfillment;
mod interceptor;
mod page_load;
mod process;
mod readiness;
mod render_clock;
mod renderer;
mod request_policy;
mod resource_loader;
mod tab;

pub use page_load::{RenderOutcome, RenderedPage};
pub use process::LaunchError;
pub use readiness::RouteLink;
pub use renderer::Renderer;
pub use resource_loader::Network;
pub use tab::Tab;

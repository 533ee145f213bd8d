//! The calls to `page.js`, which runs in each document before the page's own scripts.

use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) const PAGE_SCRIPT: &str = include_str!("page.js");

/// The result of `takeSnapshot`.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DomSnapshot {
    pub html: String,
    pub is_xml: bool,
    pub url: String,
    pub route_links: Vec<RouteLink>,
    pub height: u32,
}

/// A link whose fragment is a route.
#[derive(Debug, Deserialize)]
pub struct RouteLink {
    pub href: String,
    pub nofollow: bool,
    /// The start of its text.
    pub label: String,
}

/// The parameters of `Runtime.evaluate` that resolve to `true` when the page is ready, and to `false` after a scroll.
pub(crate) fn build_readiness_call(selector: Option<&str>) -> Value {
    build_call("checkReadiness", &json!(selector))
}

/// The parameters of `Runtime.evaluate` that resolve to a [`DomSnapshot`] with at most `max_length` UTF-16 code units.
pub(crate) fn build_snapshot_call(max_length: u64) -> Value {
    build_call("takeSnapshot", &json!(max_length))
}

fn build_call(function_name: &str, argument: &Value) -> Value {
    json!({"expression": format!("__mannerly.{function_name}({argument})"), "awaitPromise": true, "returnByValue": true})
}

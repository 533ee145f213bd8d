//! Parses a rendered DOM, and combines it with the page's raw HTML.

use foldhash::HashSet;
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use mannerly_core::PageUrl;
use mannerly_core::model::outlinks::{Outlink, OutlinkKind};
use mannerly_core::response::{Body, Response};

use crate::response_parser::ParsedPage;

/// Returns `raw` with the serialized DOM `html` as its body, for [`crate::ResponseParser::parse`].
pub fn build_rendered_response(raw: &Response, html: String, content_type: &'static str, max_bytes: u64) -> Response {
    let mut headers = raw.headers.clone();
    headers.remove(CONTENT_ENCODING);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    let mut bytes = html.into_bytes();
    let is_truncated = bytes.len() as u64 > max_bytes;
    bytes.truncate(max_bytes.try_into().unwrap_or(usize::MAX));
    let body = Body { is_truncated, ..Body::new(bytes, max_bytes) };
    Response { status: raw.status, headers, body: Some(body), ..Response::default() }
}

/// Adds to the `rendered` page at `url` the links and the restrictions of its `raw` HTML, and `extra_outlinks`.
///
/// A script can add a restriction, but cannot remove one.
pub fn merge_rendered_page(url: &PageUrl, rendered: &mut ParsedPage, raw: ParsedPage, extra_outlinks: Vec<Outlink>) {
    let content = &mut rendered.content;
    content.noindex |= raw.content.noindex;
    content.truncated |= raw.content.truncated;
    for signal in raw.content.usage {
        if !content.usage.contains(&signal) {
            content.usage.push(signal);
        }
    }
    rendered.body_bytes = raw.body_bytes;
    rendered.login_markers.action_links.extend(raw.login_markers.action_links);
    rendered.is_nofollow |= raw.is_nofollow;

    let get_key = |outlink: &Outlink| (outlink.to.clone(), outlink.kind == OutlinkKind::Asset);
    let mut keys: HashSet<_> = rendered.outlinks.iter().map(get_key).collect();
    let mut outlinks = rendered.outlinks.clone();
    outlinks.extend(raw.outlinks.into_iter().chain(extra_outlinks).filter(|outlink| keys.insert(get_key(outlink))));
    let links = outlinks.iter_mut().filter(|outlink| outlink.kind == OutlinkKind::Link);
    links.filter(|_| rendered.is_nofollow).for_each(|outlink| outlink.kind = OutlinkKind::Nofollow);
    rendered.replace_outlinks(url, outlinks);
}

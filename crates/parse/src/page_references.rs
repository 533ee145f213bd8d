//! The references of an HTML page that are more than links: a refresh that stands for a redirect, and feeds.

use mannerly_core::PageUrl;
use mannerly_core::model::outlinks::Outlink;

use crate::html::Document;
use crate::html::base_url::{resolve_base_href, resolve_reference};

pub(crate) fn resolve_href(page: &PageUrl, document: &Document, href: &str) -> Option<PageUrl> {
    let declared_base = document.base_href.as_deref().and_then(|base| resolve_base_href(page, base, document.encoding));
    let base = declared_base.or_else(|| page.to_requested().as_str().parse().ok());
    PageUrl::from_url(resolve_reference(base.as_ref(), href, document.encoding)?).ok()
}

/// Whether `page` is only a refresh to `target`: it links to nothing else, except other pages of a new host.
pub(crate) fn is_only_refresh(page: &PageUrl, target: &PageUrl, outlinks: &[Outlink]) -> bool {
    let is_on_new_host = |url: &PageUrl| url.host() == target.host() && url.host() != page.host();
    target != page && outlinks.iter().all(|outlink| outlink.to == *target || is_on_new_host(&outlink.to))
}

/// The feeds that `page` advertises. After the site's own feed, one below the page's path only has its comments, or
/// the posts that the page lists anyway.
pub(crate) fn list_feeds(page: &PageUrl, document: &Document) -> Vec<PageUrl> {
    let (mut feeds, mut has_site_feed) = (Vec::new(), false);
    for feed in document.feed_hrefs.iter().filter_map(|href| resolve_href(page, document, href)) {
        let is_below_page = feed.as_str().starts_with(page.as_str());
        if !(is_below_page && has_site_feed) && feed != *page && !feeds.contains(&feed) {
            has_site_feed |= !is_below_page;
            feeds.push(feed);
        }
    }
    feeds
}

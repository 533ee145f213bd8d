//! Collects the URLs of a sitemap, up to the protocol's limits.

use mannerly_core::PageUrl;
use mannerly_core::sitemap::{MAX_BYTES, MAX_URLS};
use url::Url;

use crate::html::MAX_HREF_BYTES;

/// The URLs that a sitemap lists, in its order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sitemap {
    pub pages: Vec<PageUrl>,
    /// The entries of a sitemap index, and other entries whose URL names a sitemap.
    pub sitemaps: Vec<PageUrl>,
    /// Whether it exceeds a limit, or ends early.
    pub truncated: bool,
    /// The entries that have no HTTP URL, or exceed a limit.
    pub dropped_count: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EntryKind {
    Page,
    Sitemap,
    /// The file does not say: it is a sitemap if its URL looks like one.
    Undeclared,
}

#[derive(Default)]
pub(super) struct UrlCollector {
    pub sitemap: Sitemap,
    url_bytes: u64,
}

impl UrlCollector {
    /// Adds the entry at `url`, or counts it as dropped if that is `None` or a limit is exceeded.
    pub fn add_entry(&mut self, url: Option<PageUrl>, kind: EntryKind) {
        let sitemap = &mut self.sitemap;
        if let Some(url) = url {
            let is_sitemap = kind == EntryKind::Sitemap || (kind == EntryKind::Undeclared && has_sitemap_name(&url));
            let urls = if is_sitemap { &mut sitemap.sitemaps } else { &mut sitemap.pages };
            // Relative locations could make the list far larger than the file.
            self.url_bytes += url.as_str().len() as u64;
            if urls.len() < MAX_URLS && self.url_bytes <= MAX_BYTES {
                return urls.push(url);
            }
            sitemap.truncated = true;
        }
        sitemap.dropped_count = sitemap.dropped_count.saturating_add(1);
    }
}

pub(super) fn resolve_location(base: &Url, location: &str) -> Option<PageUrl> {
    let location = Some(location.trim()).filter(|location| (1..=MAX_HREF_BYTES).contains(&location.len()))?;
    PageUrl::from_url(base.join(location).ok()?).ok()
}

pub(super) fn is_http_url(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].iter().any(|known| scheme.eq_ignore_ascii_case(known)))
}

pub(super) fn has_xml_extension(url: &PageUrl) -> bool {
    let path = url.path().to_ascii_lowercase();
    path.ends_with(".xml") || path.ends_with(".xml.gz")
}

/// `/sitemap.html` and `/what-is-a-sitemap` are pages.
fn has_sitemap_name(url: &PageUrl) -> bool {
    let target = url.path_and_query().to_ascii_lowercase();
    let is_file = || has_xml_extension(url) || [".txt", ".gz"].iter().any(|extension| target.ends_with(extension));
    let is_script =
        || target.contains("sitemap.php") || target.contains("sitemap.ashx") || target.contains("?sitemap=");
    mannerly_core::sitemap::is_llms_txt(url) || (target.contains("sitemap") && (is_file() || is_script()))
}

//! Collects a page's hrefs, then resolves and deduplicates them.

use std::borrow::Cow;
use std::cell::OnceCell;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use mannerly_core::{BoundedCache, PageUrl};
use url::Url;

use super::base_url::{depends_on_encoding, resolve_base_href, resolve_reference};
use super::fast_join::FastBaseUrl;
use super::limits::{MAX_HREF_BYTES, MAX_LINK_BYTES};

const JOIN_CACHE_BYTES: usize = 2 * 1024 * 1024;
/// The memory that a link uses in addition to its text.
const LINK_OVERHEAD_BYTES: usize = 64;
/// A larger table would be slow to clear for each small page.
const MAX_RETAINED_LINK_CAPACITY: usize = 1024;
/// Cloudflare's endpoints, such as email protection, which are not pages of the site.
const CLOUDFLARE_PATH_PREFIX: &str = "/cdn-cgi/";

/// A link from a page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub url: PageUrl,
    /// Whether every link to this URL on the page has `rel=nofollow`.
    pub nofollow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LinkRole {
    Follow,
    Nofollow,
    Canonical,
}

/// A page's unresolved hrefs. They are resolved after parsing, because `<base>` also applies to earlier links.
#[derive(Debug, Default)]
pub(super) struct HrefList {
    base: Option<String>,
    bytes: Vec<u8>,
    lengths: Vec<(u32, LinkRole)>,
}

impl HrefList {
    pub fn clear(&mut self) {
        self.base = None;
        self.bytes.clear();
        self.lengths.clear();
    }

    pub fn base(&self) -> Option<&str> {
        self.base.as_deref()
    }

    pub fn set_base(&mut self, href: Option<&[u8]>) {
        if self.base.is_none() {
            self.base = href.map(|href| String::from_utf8_lossy(href).into());
        }
    }

    pub fn add(&mut self, href: Option<&[u8]>, role: LinkRole) {
        let Some(href) = href.filter(|href| href.len() <= MAX_HREF_BYTES).map(trim_href) else { return };
        // Spaces before a fragment are part of the URL, so the `#` is kept to prevent trimming them.
        let href = memchr::memchr(b'#', href).and_then(|index| href.get(..=index)).unwrap_or(href);
        // Tables of contents link to one page many times in a row.
        if self.lengths.last() == Some(&(href.len() as u32, role)) && self.bytes.ends_with(href) {
            return;
        }
        self.bytes.extend_from_slice(href);
        self.lengths.push((href.len() as u32, role));
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], LinkRole)> {
        let mut rest = self.bytes.as_slice();
        self.lengths.iter().map_while(move |&(length, role)| Some((rest.split_off(..length as usize)?, role)))
    }
}

/// Removes the spaces and control characters that the URL standard ignores at either end.
fn trim_href(mut href: &[u8]) -> &[u8] {
    while let [..=b' ', rest @ ..] | [rest @ .., ..=b' '] = href {
        href = rest;
    }
    href
}

/// The document base URL.
struct BaseUrl<'a> {
    text: &'a str,
    /// `None` if the base URL is not HTTP or HTTPS, or is not in normal form.
    fast_base: Option<FastBaseUrl<'a>>,
    /// Parsed only if some href needs it.
    parsed: OnceCell<Option<Url>>,
    encoding: &'static Encoding,
}

impl<'a> BaseUrl<'a> {
    fn new(text: &'a str, is_normalised: bool, encoding: &'static Encoding) -> Self {
        Self { text, fast_base: FastBaseUrl::new(text).filter(|_| is_normalised), parsed: OnceCell::new(), encoding }
    }

    fn join(&self, href: &str) -> Option<Url> {
        let base = self.parsed.get_or_init(|| Url::parse(self.text).ok());
        resolve_reference(base.as_ref(), href, self.encoding)
    }

    /// The prefix of the base URL that can affect `href`, so that pages share cache entries.
    fn get_cache_key_prefix(&self, href: &str) -> &str {
        match (&self.fast_base, href.as_bytes().first()) {
            _ if href.starts_with("https://") || href.starts_with("http://") => "",
            (Some(fast_base), Some(b'/')) => fast_base.origin,
            (Some(fast_base), Some(first)) if !b"?#".contains(first) && !href.contains(':') => fast_base.directory,
            _ => self.text,
        }
    }
}

enum ResolvedHref {
    /// The fast path wrote it, and no [`PageUrl`] has been allocated.
    Concatenated,
    Parsed(PageUrl),
}

#[derive(Debug)]
pub(super) struct LinkResolver {
    /// URL parser results, keyed by a prefix of the base URL, a space and the href.
    cache: BoundedCache<Box<str>, Option<PageUrl>>,
    /// The current page's links, and whether each is `nofollow`.
    links_by_url: IndexMap<PageUrl, bool, foldhash::fast::RandomState>,
    scratch: String,
}

impl LinkResolver {
    pub fn new() -> Self {
        Self { cache: BoundedCache::new(JOIN_CACHE_BYTES), links_by_url: IndexMap::default(), scratch: String::new() }
    }

    /// Returns the page's links, its canonical URL, and whether links beyond [`MAX_LINK_BYTES`] were dropped.
    pub fn resolve(
        &mut self,
        page: &PageUrl,
        hrefs: &HrefList,
        encoding: &'static Encoding,
    ) -> (Vec<Link>, Option<PageUrl>, bool) {
        let declared_base = hrefs.base.as_deref().and_then(|href| resolve_base_href(page, href, encoding));
        let base_url = declared_base.map_or_else(|| Some(page.clone()), |url| PageUrl::from_url(url).ok());
        // Relative links inherit a session ID in the path of the URL that was requested.
        let requested_base = base_url.as_ref().map(PageUrl::to_requested);
        let is_normalised = !base_url.as_ref().is_some_and(PageUrl::is_requested_as_written);
        let base = BaseUrl::new(requested_base.as_deref().map_or("", PageUrl::as_str), is_normalised, encoding);
        let mut canonical = None;
        let mut total_bytes = 0;
        for (href, role) in hrefs.iter() {
            let url = self.resolve_href(&base, href);
            total_bytes += LINK_OVERHEAD_BYTES + self.scratch.len().max(base.text.len() + href.len());
            if total_bytes > MAX_LINK_BYTES {
                break;
            }
            let Some(resolved) = url else { continue };
            let build_url = || match &resolved {
                ResolvedHref::Concatenated => PageUrl::from_normalised(&self.scratch),
                ResolvedHref::Parsed(url) => url.clone(),
            };
            if role == LinkRole::Canonical && canonical.is_none() {
                canonical = Some(build_url());
            }
            if self.scratch == page.as_str() {
                continue;
            }
            match self.links_by_url.get_mut(self.scratch.as_str()) {
                Some(nofollow) => *nofollow &= role == LinkRole::Nofollow,
                None => _ = self.links_by_url.insert(build_url(), role == LinkRole::Nofollow),
            }
        }
        let mut links = Vec::with_capacity(self.links_by_url.len());
        let page_links = self.links_by_url.drain(..).map(|(url, nofollow)| Link { url, nofollow });
        links.extend(page_links.filter(|link| !link.url.path_and_query().starts_with(CLOUDFLARE_PATH_PREFIX)));
        self.links_by_url.shrink_to(MAX_RETAINED_LINK_CAPACITY);
        (links, canonical, total_bytes > MAX_LINK_BYTES)
    }

    /// Writes the normalised URL to `self.scratch`. Returns `None` if `href` is not an HTTP or HTTPS URL.
    fn resolve_href(&mut self, base: &BaseUrl, href: &[u8]) -> Option<ResolvedHref> {
        // The strict check is several times faster than the lossy one.
        let href = str::from_utf8(href).map_or_else(|_| String::from_utf8_lossy(href), Cow::Borrowed);
        self.scratch.clear();
        if base.fast_base.as_ref().and_then(|fast_base| fast_base.join(&href, &mut self.scratch)).is_some() {
            return Some(ResolvedHref::Concatenated);
        }
        let url = self.resolve_with_parser(base, &href);
        self.scratch.clear();
        self.scratch.push_str(url.as_ref()?.as_str());
        url.map(ResolvedHref::Parsed)
    }

    fn resolve_with_parser(&mut self, base: &BaseUrl, href: &str) -> Option<PageUrl> {
        let parse = || PageUrl::from_url(base.join(href)?).ok();
        if depends_on_encoding(href, base.encoding) {
            return parse();
        }
        let key = &mut self.scratch;
        key.clear();
        key.extend([base.get_cache_key_prefix(href), " ", href]);
        self.cache.get(key.as_str()).cloned().unwrap_or_else(|| {
            let url = parse();
            let bytes = key.len() + url.as_ref().map_or(0, |url| url.as_str().len());
            self.cache.insert(key.as_str().into(), url.clone(), bytes);
            url
        })
    }
}

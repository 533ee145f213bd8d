//! Limits and defaults of the sitemap protocol.

/// The maximum size of a sitemap after decompression. Bytes past it are not parsed.
pub const MAX_BYTES: u64 = 50 * 1024 * 1024;
/// The maximum number of URLs in one sitemap.
pub const MAX_URLS: usize = 50_000;
/// The path that is requested if robots.txt declares no sitemap.
pub const DEFAULT_PATH: &str = "/sitemap.xml";

/// Whether `url` names a list of links in Markdown, by the llms.txt convention.
pub fn is_llms_txt(url: &crate::PageUrl) -> bool {
    url.path().rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case("llms.txt"))
}

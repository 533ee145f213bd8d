//! Size limits on what is taken from one page.

/// An href longer than this is ignored.
pub const MAX_HREF_BYTES: usize = 64 * 1024;
/// A title longer than this is truncated.
pub const MAX_TITLE_BYTES: usize = 2 * 1024;
/// The maximum total size of one page's resolved links, including duplicates. Further links are ignored.
pub const MAX_LINK_BYTES: usize = 64 * 1024 * 1024;
/// Further feeds that one page advertises are ignored.
pub(super) const MAX_FEEDS: usize = 32;

//! The types and policies of a crawl. Nothing here accesses the network, the disk, the clock or the environment.

pub mod address;
mod bounded_cache;
pub mod filter;
pub mod login;
pub mod media_type;
pub mod model;
pub mod request;
pub mod response;
pub mod robots;
pub mod scheduler;
mod seed_buffer;
pub mod seeds;
pub mod settings;
pub mod sitemap;
pub mod subresource;
pub mod text_fingerprints;
mod timestamp;
mod url;

pub use self::url::{PageUrl, TargetUsage, UrlError, WWW_PREFIX, WrittenTarget, get_host_key};
pub use bounded_cache::BoundedCache;
pub use seed_buffer::SeedBuffer;
pub use timestamp::Timestamp;

/// For `skip_serializing_if`: a field that is omitted from stored JSON deserializes to its default.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

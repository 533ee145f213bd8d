//! Tests of the public interface.

mod format1;
mod seeds;
mod settings;
mod urls;

use fastrand::Rng;
use mannerly_core::PageUrl;

const ORIGIN: &str = "http://shop.test";

fn url(text: &str) -> PageUrl {
    PageUrl::parse(text).unwrap()
}

/// Removes the origin that most tests use.
fn strip_origin(url: &PageUrl) -> &str {
    url.as_str().strip_prefix(ORIGIN).unwrap_or(url.as_str())
}

fn choose<'a>(random: &mut Rng, pieces: &[&'a str]) -> &'a str {
    pieces[random.usize(..pieces.len())]
}

/// Concatenates up to `max_count` random pieces.
fn join_random(random: &mut Rng, pieces: &[&str], max_count: usize) -> String {
    (0..random.usize(..=max_count)).map(|_| choose(random, pieces)).collect()
}

fn encode_utf16_le(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

//! The link graph, as one compact blob for each page.

use crate::PageUrl;

/// One edge of the link graph.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outlink {
    pub to: PageUrl,
    pub kind: OutlinkKind,
}

/// The values are the store's format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutlinkKind {
    Link = 0,
    Nofollow = 1,
    Redirect = 2,
    /// From robots.txt or a sitemap index to a sitemap.
    Sitemap = 3,
    /// To an image, a style sheet or a script.
    Asset = 4,
}

impl OutlinkKind {
    pub const ALL: [Self; 5] = [Self::Link, Self::Nofollow, Self::Redirect, Self::Sitemap, Self::Asset];
}

/// A page's outlinks in order. Each is encoded as its kind, the length of the prefix that it shares with the previous
/// URL (at most 255), the rest of the URL, and a line feed. The first is compared with the page's own URL.
///
/// It holds URLs instead of row IDs, so a blob is valid in any store and is written without a lookup.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct EncodedOutlinks(pub Vec<u8>);

impl EncodedOutlinks {
    pub fn encode(page: &PageUrl, outlinks: &[Outlink]) -> Self {
        let mut encoded = Vec::with_capacity(outlinks.len() * 32);
        let mut previous_url = page.as_str().as_bytes();
        for outlink in outlinks {
            let url = outlink.to.as_str().as_bytes();
            let shared = previous_url.iter().zip(url).take(255).take_while(|(a, b)| a == b).count();
            encoded.extend([outlink.kind as u8, shared as u8]);
            encoded.extend_from_slice(&url[shared..]);
            encoded.push(b'\n');
            previous_url = url;
        }
        Self(encoded)
    }

    pub fn decode(&self, page: &PageUrl) -> Vec<Outlink> {
        let (mut outlinks, mut url, mut encoded) = (Vec::new(), page.as_str().as_bytes().to_vec(), self.0.as_slice());
        while let [kind, shared, rest @ ..] = encoded
            && let Some(end) = memchr::memchr(b'\n', rest)
            && let Some(&kind) = OutlinkKind::ALL.get(usize::from(*kind))
        {
            url.truncate(usize::from(*shared));
            url.extend_from_slice(&rest[..end]);
            let to = PageUrl::from_normalised(&String::from_utf8_lossy(&url));
            outlinks.push(Outlink { to, kind });
            encoded = &rest[end + 1..];
        }
        outlinks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoding_round_trips() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut url = || {
            let path = "a".repeat([0, 3, 300][random.usize(..3)]) + &"/b".repeat(random.usize(..3));
            PageUrl::parse(&format!("http://h{}.example/{path}", random.u8(..2))).unwrap()
        };
        let page = url();
        let outlinks: Vec<_> = (0..500).map(|n| Outlink { to: url(), kind: OutlinkKind::ALL[n % 5] }).collect();
        assert_eq!(EncodedOutlinks::encode(&page, &outlinks).decode(&page), outlinks);
    }
}

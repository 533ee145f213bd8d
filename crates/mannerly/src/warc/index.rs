//! CDXJ index lines, with pywb-compatible keys.

use mannerly_core::PageUrl;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

const KEY_ENCODE_SET: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%');
const MAX_DECODE_PASSES: usize = 8;

/// The indexed fields of a response record, except its file name and offset.
pub(super) struct IndexEntry {
    pub url: PageUrl,
    /// The source of the key.
    pub lookup_url: PageUrl,
    pub sent_at: jiff::Timestamp,
    pub status: u16,
    pub content_type: Option<String>,
    pub digest: String,
    pub length: usize,
}

impl IndexEntry {
    pub fn format_line(&self, file_name: &str, offset: u64) -> String {
        let mime =
            self.content_type.as_deref().and_then(|content_type| content_type.split(';').next()).unwrap_or("unk");
        let fields = serde_json::json!({
            "url": self.url,
            "mime": mime.trim(),
            "status": self.status.to_string(),
            "digest": self.digest,
            "length": self.length.to_string(),
            "offset": offset.to_string(),
            "filename": file_name,
        });
        format!("{} {} {fields}", build_surt_key(&self.lookup_url), self.sent_at.strftime("%Y%m%d%H%M%S"))
    }
}

/// Returns `url` in SURT form: `https://www.example.org/A/?b=1&a=2` is `org,example)/a?a=2&b=1`.
fn build_surt_key(url: &PageUrl) -> String {
    let mut labels: Vec<_> = url.host().trim_matches(['[', ']']).split('.').collect();
    if labels.len() > 1 && labels.first().is_some_and(|first| first.trim_end_matches(char::is_numeric) == "www") {
        labels.remove(0);
    }
    labels.reverse();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let path = normalize_escapes(url.path());
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let query = normalize_escapes(url.query().unwrap_or_default());
    let mut parameters: Vec<_> = query.split('&').collect();
    parameters.sort_by_key(|parameter| {
        parameter.split_once('=').map_or((*parameter, None), |(name, value)| (name, Some(value)))
    });
    let separator = if query.is_empty() { "" } else { "?" };
    format!("{}{port})/{}{separator}{}", labels.join(","), segments.join("/"), parameters.join("&"))
}

fn normalize_escapes(text: &str) -> String {
    let decode = |bytes: Vec<u8>, _| percent_decode(&bytes).collect();
    let bytes = (0..MAX_DECODE_PASSES).fold(text.as_bytes().to_vec(), decode);
    percent_encode(&bytes, KEY_ENCODE_SET).to_string().to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_key(url: &str, expected: &str) {
        assert_eq!(build_surt_key(&PageUrl::parse(url).unwrap()), expected);
    }

    #[test]
    fn surt_keys_match_pywb() {
        assert_key("https://www.example.org/", "org,example)/");
        assert_key("https://www2.example.org/A//b/?b=1&a-b=3&a=2", "org,example)/a/b?a=2&a-b=3&b=1");
        assert_key("http://127.0.0.1:8000/a b/é?", "1,0,0,127:8000)/a%20b/%c3%a9");
        assert_key("http://a.example/%2541?q=%7B%23", "example,a)/a?q={%23");
    }
}

//! Writes the indexable pages, in the sitemaps.org format 0.9.

use std::io::Write;
use std::path::Path;

use mannerly_core::PageUrl;
use mannerly_core::media_type::may_be_html;
use mannerly_core::model::record::UrlRecord;
use mannerly_core::sitemap::{MAX_BYTES, MAX_URLS};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use super::atomic::replace_file;
use super::duplicates::DuplicateIndex;
use super::filter::Filter;
use crate::error::{Error, Result, map_write_error};
use crate::query::CrawlSnapshot;

/// The protocol's limit on one URL.
const MAX_URL_BYTES: usize = 2047;
/// Bytes reserved for the XML declaration and the root element.
const ENVELOPE_BYTES: usize = 256;

/// Characters that are valid in a WHATWG URL's path and query, but not in an RFC 3986 URI's.
const URI_ENCODE_SET: &AsciiSet = &CONTROLS
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}')
    .add(b'[')
    .add(b']');
const FILE_NAME_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The entries of one file.
#[derive(Default)]
struct Part {
    entries: String,
    entry_count: usize,
}

impl Part {
    fn has_capacity_for(&self, entry: &str) -> bool {
        self.entry_count < MAX_URLS && self.entries.len() + entry.len() + ENVELOPE_BYTES <= MAX_BYTES as usize
    }
}

/// Writes the sitemap to `file`. Beyond the protocol's limits, `sitemap.xml` is an index of `sitemap-1.xml`,
/// `sitemap-2.xml` and so on.
pub(super) fn write_sitemap_files(snapshot: &mut CrawlSnapshot, file: &Path, filter: &Filter) -> Result<()> {
    let save_file =
        |file: &Path, root, entries: &str| replace_file(file, |output| write_xml(output, file, root, entries));
    let (mut index, mut part_number) = (String::new(), 0);
    let mut save_part = |part: Part, origin: &str| {
        part_number += 1;
        let name = format!("{}-{part_number}.xml", file.file_stem().unwrap_or_default().to_string_lossy());
        let url = format!("{origin}/{}", utf8_percent_encode(&name, FILE_NAME_ENCODE_SET));
        index += &format!("<sitemap><loc>{}</loc></sitemap>\n", escape_xml(&url));
        save_file(&file.with_file_name(name), "urlset", &part.entries)
    };
    let mut origin = None;
    let last_part =
        build_parts(snapshot, filter, |part, url| save_part(part, origin.get_or_insert(url.origin().to_owned())))?;
    let Some(origin) = origin else { return save_file(file, "urlset", &last_part.entries) };
    save_part(last_part, &origin)?;
    save_file(file, "sitemapindex", &index)
}

/// Writes the sitemap to `output`. Fails if it exceeds the protocol's limits for one file.
pub(super) fn write_single_sitemap(
    snapshot: &mut CrawlSnapshot,
    output: impl Write,
    name: &Path,
    filter: &Filter,
) -> Result<()> {
    let message = "this sitemap exceeds the limits of one file; name a file with -o, and it will be split";
    let part = build_parts(snapshot, filter, |_, _| Err(Error::Setting(message.into())))?;
    write_xml(output, name, "urlset", &part.entries)
}

/// Returns the last part. Passes each earlier part to `handle_full_part`, with the URL that did not fit in it.
fn build_parts(
    snapshot: &mut CrawlSnapshot,
    filter: &Filter,
    mut handle_full_part: impl FnMut(Part, &PageUrl) -> Result<()>,
) -> Result<Part> {
    // Only listed pages count as originals, so that omitting a `noindex` page does not omit its duplicate too.
    let (mut part, mut duplicates) = (Part::default(), DuplicateIndex::default());
    filter.for_each_match(snapshot, |_, url, record| {
        if let Some(entry) = format_entry(&url, &record)
            && duplicates.find_or_insert_original(&url, &record)?.is_none()
        {
            if !part.has_capacity_for(&entry) {
                handle_full_part(std::mem::take(&mut part), &url)?;
            }
            part.entries += &entry;
            part.entry_count += 1;
        }
        Ok(())
    })?;
    Ok(part)
}

/// Returns the `<url>` element for `url`, or `None` if it is not an indexable page.
fn format_entry(url: &PageUrl, record: &UrlRecord) -> Option<String> {
    let (content, response) = (record.current_content()?, record.response()?);
    let is_error = response.status >= 300;
    let content_type = if is_error { &content.saved_content_type } else { &response.content_type }.as_deref();
    // Format 1 saved no content type, so only its text shows that a page is HTML.
    let is_html =
        if is_error && content_type.is_none() { content.text_hash.is_some() } else { may_be_html(content_type) };
    let is_document = is_html || content_type.is_some_and(|name| name.starts_with("application/pdf"));
    let is_canonical = content.canonical.as_ref().is_none_or(|canonical| canonical == url);
    // Checks the body as well as the flag, since many sites redirect a missing sitemap or image to an HTML page.
    let is_sitemap_or_asset =
        (record.is_sitemap && content.text_hash.is_none()) || (record.is_asset && content.is_body_skipped);
    let is_page = is_document && !is_sitemap_or_asset;
    let uri = encode_uri(url);
    (is_page && is_canonical && !content.noindex && uri.len() <= MAX_URL_BYTES).then(|| {
        let modified =
            content.validators.last_modified.as_deref().and_then(|date| httpdate::parse_http_date(date).ok());
        let modified = modified.and_then(|time| jiff::Timestamp::try_from(time).ok());
        let modified = modified.map(|time| format!("<lastmod>{time}</lastmod>")).unwrap_or_default();
        format!("<url><loc>{}</loc>{modified}</url>\n", escape_xml(&uri))
    })
}

/// Escapes `&` and `'`. XML's other reserved characters cannot occur in `uri`.
fn escape_xml(uri: &str) -> String {
    uri.replace('&', "&amp;").replace('\'', "&apos;")
}

fn encode_uri(url: &PageUrl) -> String {
    let mut uri = url.origin().to_owned();
    for (index, segment) in url.path_and_query().split('%').enumerate() {
        let starts_with_hex_pair = segment.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        uri.extend((index > 0).then_some(if starts_with_hex_pair { "%" } else { "%25" }));
        uri.extend(utf8_percent_encode(segment, URI_ENCODE_SET));
    }
    uri
}

fn write_xml(mut output: impl Write, name: &Path, root: &str, entries: &str) -> Result<()> {
    let prologue = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root} xmlns=\"http://www.sitemaps.org/schemas/sitemap/0.9\">\n"
    );
    writeln!(output, "{prologue}{entries}</{root}>").and_then(|()| output.flush()).map_err(map_write_error(name))
}

#[cfg(test)]
mod tests {
    use mannerly_core::model::outcome::Outcome;
    use mannerly_core::model::record::{Content, ResponseMetadata};
    use mannerly_store::{SqliteStore, StoreWriter, WriteBatch};

    use super::*;

    /// `expected` is the entry count of `map.xml`, followed by that of each part.
    #[track_caller]
    fn assert_entry_counts(page_count: usize, url_bytes: usize, expected: &[usize]) {
        let mut record = UrlRecord::default();
        record.apply_result(0, Outcome::Fetched, Some(ResponseMetadata::default()), Some(Content::default()));
        let url = |number| PageUrl::from_normalised(&format!("http://a.example/{number:0>0$}", url_bytes - 17));
        let urls: Vec<_> = (0..page_count).map(url).collect();
        let mut store = SqliteStore::open_temporary().unwrap();
        store
            .commit(&WriteBatch { records: urls.iter().map(|url| (url, &record)).collect(), ..WriteBatch::default() })
            .unwrap();
        let directory = tempfile::tempdir().unwrap();
        let mut snapshot = CrawlSnapshot::new(Box::new(store)).unwrap();
        write_sitemap_files(&mut snapshot, &directory.path().join("map.xml"), &Filter::default()).unwrap();

        let names = ["map.xml", "map-1.xml", "map-2.xml", "map-3.xml"];
        let files: Vec<_> =
            names.iter().filter_map(|name| std::fs::read_to_string(directory.path().join(name)).ok()).collect();
        assert_eq!(files.iter().map(|xml| xml.matches("<loc>").count()).collect::<Vec<_>>(), expected);
        assert_eq!(files[0].contains("<sitemap><loc>http://a.example/map-2.xml</loc></sitemap>"), files.len() > 1);
    }

    #[test]
    fn a_sitemap_is_split_at_the_limits_of_the_protocol() {
        assert_entry_counts(50_001, 30, &[2, 50_000, 1]);
        assert_entry_counts(3, 2047, &[3]);
        assert_entry_counts(3, 2048, &[0]);
        let part = Part { entries: " ".repeat(MAX_BYTES as usize - 1000), entry_count: 1 };
        assert_eq!([100, 1000].map(|bytes| part.has_capacity_for(&" ".repeat(bytes))), [true, false]);
    }
}

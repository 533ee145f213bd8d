//! Writes one Markdown file for each fetched page.

use std::fs;
use std::path::Path;

use mannerly_core::PageUrl;
use serde_json::json;

use super::filter::Filter;
use crate::error::{Error, Result, map_write_error};
use crate::hash::compute_sha256_hex;
use crate::query::CrawlSnapshot;

const MAX_STEM_LENGTH: usize = 100;

/// Writes the Markdown of each fetched page to its own file in `directory`, and returns the file count.
pub(crate) fn export_markdown(snapshot: &mut CrawlSnapshot, directory: &Path, filter: &Filter) -> Result<u64> {
    if !snapshot.state().columns.markdown {
        return Err(Error::Setting("this crawl has no Markdown; run it again with --markdown first".into()));
    }
    fs::create_dir_all(directory).map_err(map_write_error(directory))?;
    let mut file_count = 0;
    filter.for_each_match(snapshot, |snapshot, url, record| {
        if record.current_content().is_some() {
            let page = snapshot.load_page(url, record)?;
            let Some(markdown) = page.markdown else { return Ok(()) };
            // A JSON string is a valid YAML scalar.
            let text = format!("---\nurl: {}\ntitle: {}\n---\n\n{markdown}", json!(page.url), json!(page.title));
            let file = directory.join(build_file_name(&page.url));
            fs::write(&file, text).map_err(map_write_error(&file))?;
            file_count += 1;
        }
        Ok(())
    })?;
    Ok(file_count)
}

/// The stem has only lowercase ASCII letters, digits and hyphens, so the name is portable and has no path separator.
/// The suffix is 128 bits of the SHA-256 of `url`, so a site cannot cause a name collision.
fn build_file_name(url: &PageUrl) -> String {
    let host_and_path = url.as_str().split_once("://").unwrap_or_default().1.to_ascii_lowercase();
    let words: Vec<_> =
        host_and_path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let stem: String = words.join("-").chars().take(MAX_STEM_LENGTH).collect();
    format!("{stem}_{:.32}.md", compute_sha256_hex(&[url.as_str().as_bytes()]))
}

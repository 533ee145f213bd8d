//! Exports the link graph.

use std::io::Write;
use std::path::Path;

use mannerly_core::PageUrl;
use mannerly_core::model::outlinks::{Outlink, OutlinkKind};
use mannerly_core::model::record::UrlRecord;

use super::filter::Filter;
use super::format::Format;
use super::table::TableWriter;
use super::value::{Cell, ColumnType};
use crate::error::{Result, map_write_error};
use crate::query::CrawlSnapshot;

const COLUMNS: [(&str, ColumnType); 3] =
    [("from", ColumnType::Text), ("to", ColumnType::Text), ("nofollow", ColumnType::Boolean)];

pub(super) fn write_links(
    snapshot: &mut CrawlSnapshot,
    output: impl Write,
    name: &Path,
    format: Format,
    filter: &Filter,
) -> Result<()> {
    let to_error = map_write_error(name);
    let mut table = TableWriter::new(output, format, &COLUMNS).map_err(to_error)?;
    filter.for_each_match(snapshot, |snapshot, url, record| {
        for Outlink { to, kind } in get_current_outlinks(snapshot, &url, &record)? {
            if matches!(kind, OutlinkKind::Link | OutlinkKind::Nofollow) {
                let is_nofollow = kind == OutlinkKind::Nofollow;
                let row = [Cell::Text(url.as_str()), Cell::Text(to.as_str()), Cell::Boolean(is_nofollow)];
                table.write(row.map(Some)).map_err(to_error)?;
            }
        }
        Ok(())
    })?;
    table.finish().map_err(to_error)
}

/// Returns no outlinks for a page that is gone or has moved, even if an earlier pass stored some.
pub(super) fn get_current_outlinks(
    snapshot: &mut CrawlSnapshot,
    url: &PageUrl,
    record: &UrlRecord,
) -> Result<Vec<Outlink>> {
    if record.is_known_page() { snapshot.get_outlinks(url) } else { Ok(Vec::new()) }
}

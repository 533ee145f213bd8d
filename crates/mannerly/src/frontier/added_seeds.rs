//! The seeds that a program added to a running crawl. Their records are marked, so that later runs treat them as seeds.

use mannerly_core::PageUrl;
use mannerly_core::model::counters;

use super::tables::Tables;
use crate::cursor::Cursor;
use crate::error::Result;

/// Scans the records, unless no seed was ever added.
pub(super) fn list_added_seeds(tables: &mut Tables) -> Result<Vec<PageUrl>> {
    let (mut cursor, mut seeds) = (Cursor::new(), Vec::new());
    while tables.counters().get(counters::ADDED_SEEDS) > 0
        && let Some(chunk) = cursor.next_records(&mut *tables.store)?
    {
        seeds.extend(chunk.into_iter().filter(|(_, record)| record.is_added_seed).map(|(url, _)| url));
    }
    Ok(seeds)
}

//! Copies a crawl from one store to another.

use mannerly_core::model::state::{CrawlState, Stage};
use mannerly_store::{HostStatus, JoinKind, JoinResponse, SharedSettings, StoreReader, StoreWriter, WriteBatch};

use crate::cursor::Cursor;
use crate::error::{Error, Result};
use crate::store_location::StoreLocation;

/// Extracts and robots.txt files can be large, so a commit ends once it holds this many bytes of them.
const MAX_BATCH_BYTES: usize = 8 << 20;
/// Reading an item may take a round trip to a remote database, and only a commit renews the target's lease.
const MAX_BATCH_ITEM_COUNT: usize = 200;

/// Copies all of `source` to `target`, and returns the number of URLs.
///
/// An existing crawl at `target` is an error, unless `fresh` discards it.
pub(crate) fn copy_crawl(source: &mut dyn StoreReader, target: &StoreLocation, fresh: bool) -> Result<u64> {
    let mut store = target.open_writer(fresh)?.store;
    let result = if acquire_empty_store(&mut *store)? {
        copy_rows(source, &mut *store)
    } else {
        Err(Error::Setting(format!("there is a crawl at {target} already; --fresh discards it")))
    };
    store.as_cluster().map(|cluster| cluster.close()).transpose()?;
    result
}

/// Returns whether `store` holds no crawl, and this process is its only writer.
fn acquire_empty_store(store: &mut dyn StoreWriter) -> Result<bool> {
    if let Some(cluster) = store.as_cluster()
        && !matches!(cluster.join_cluster(&SharedSettings::new(), JoinKind::New)?, JoinResponse::Leader(_))
    {
        return Ok(false);
    }
    let crawl_state = store.get_crawl_state()?;
    Ok(crawl_state.stage == Stage::NotStarted && !crawl_state.is_partial_copy)
}

/// The target is marked as a partial copy until the last commit.
fn copy_rows(source: &mut dyn StoreReader, target: &mut dyn StoreWriter) -> Result<u64> {
    let partial_state = CrawlState { is_partial_copy: true, ..CrawlState::default() };
    target.commit(&WriteBatch { crawl_state: Some(&partial_state), ..WriteBatch::default() })?;
    let url_count = copy_pages(source, target)?;
    copy_hosts(source, target)?;
    copy_messages(source, target)?;
    let (crawl_state, counters) = (source.get_crawl_state()?, source.get_counters()?);
    target.commit(&WriteBatch { crawl_state: Some(&crawl_state), counters, ..WriteBatch::default() })?;
    Ok(url_count)
}

fn copy_pages(source: &mut dyn StoreReader, target: &mut dyn StoreWriter) -> Result<u64> {
    let (mut cursor, mut url_count) = (Cursor::new(), 0);
    while let Some(chunk) = cursor.next_records(source)? {
        url_count += chunk.len() as u64;
        let records = chunk.iter().map(|(url, record)| (url, record)).collect();
        target.commit(&WriteBatch { records, ..WriteBatch::default() })?;
        let requested = chunk.iter().filter(|(_, record)| record.fetch_state.is_some());
        write_in_batches(
            requested.map(|(url, _)| Ok((url, source.get_outlinks(url)?, source.get_extract(url)?))),
            |(_, outlinks, extract)| outlinks.0.len() + extract.len(),
            |pages| {
                let outlinks = pages.iter().map(|(url, outlinks, _)| (*url, outlinks));
                let extracts = pages.iter().map(|(url, _, extract)| (*url, &extract[..]));
                target.commit(&WriteBatch {
                    outlinks: outlinks.filter(|(_, outlinks)| !outlinks.0.is_empty()).collect(),
                    extracts: extracts.filter(|(_, extract)| !extract.is_empty()).collect(),
                    ..WriteBatch::default()
                })
            },
        )?;
    }
    Ok(url_count)
}

fn copy_hosts(source: &mut dyn StoreReader, target: &mut dyn StoreWriter) -> Result<()> {
    let mut cursor = Cursor::new();
    while let Some(chunk) = cursor.next_hosts(source)? {
        let hosts = chunk.iter().map(|(name, host)| (&**name, host, HostStatus::between_runs(host))).collect();
        target.commit(&WriteBatch { hosts, ..WriteBatch::default() })?;
        let origins = chunk.iter().flat_map(|(_, host)| &host.origins).map(|state| &*state.origin);
        let files = origins.map(|origin| Ok(source.get_robots_file(origin)?.map(|file| (origin, file))));
        write_in_batches(
            files.filter_map(Result::transpose),
            |(_, file)| file.body.len(),
            |files| {
                let robots_files = files.iter().map(|(origin, file)| (*origin, file)).collect();
                target.commit(&WriteBatch { robots_files, ..WriteBatch::default() })
            },
        )?;
    }
    Ok(())
}

fn copy_messages(source: &mut dyn StoreReader, target: &mut dyn StoreWriter) -> Result<()> {
    let mut last_id = 0;
    loop {
        let batches = source.list_messages_after(last_id, MAX_BATCH_ITEM_COUNT)?;
        let Some(last_batch) = batches.last() else { return Ok(()) };
        last_id = last_batch.id;
        let messages = batches.iter().map(|batch| (batch.host.as_str(), &batch.messages[..])).collect();
        target.commit(&WriteBatch { messages, ..WriteBatch::default() })?;
    }
}

fn write_in_batches<T>(
    items: impl Iterator<Item = Result<T>>,
    get_size: impl Fn(&T) -> usize,
    mut write_batch: impl FnMut(&[T]) -> mannerly_store::Result<()>,
) -> Result<()> {
    let (mut batch, mut byte_count) = (Vec::new(), 0);
    for item in items {
        let item = item?;
        byte_count += get_size(&item);
        batch.push(item);
        if byte_count > MAX_BATCH_BYTES || batch.len() >= MAX_BATCH_ITEM_COUNT {
            write_batch(&std::mem::take(&mut batch))?;
            byte_count = 0;
        }
    }
    Ok(write_batch(&batch)?)
}

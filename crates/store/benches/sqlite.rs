//! Times the SQLite store: `cargo bench -p mannerly-store --bench sqlite`.

use std::time::Instant;

use mannerly_core::PageUrl;
use mannerly_core::model::record::{Rank, UrlRecord};
use mannerly_store::{Result, SqliteStore, StoreReader, StoreWriter, WriteBatch};

const ROW_COUNT: usize = 1_000_000;
const HOST_COUNT: usize = 100;
const BATCH_SIZE: usize = 1000;

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let mut store = SqliteStore::open(directory.path(), false)?;
    let mut random = fastrand::Rng::with_seed(1);
    // As in a crawl, each batch holds one page's links, which share a host and a path prefix.
    let mut generate_outlinks = |page| {
        let path_prefix = format!("https://shop{}.example/{:x}", page % HOST_COUNT, random.u64(..));
        (0..BATCH_SIZE).map(move |item| PageUrl::from_normalised(&format!("{path_prefix}/item-{item}.html")))
    };
    let mut urls: Vec<_> = (0..ROW_COUNT / BATCH_SIZE).flat_map(&mut generate_outlinks).collect();
    let queued = UrlRecord { rank: Some(Rank(1)), ..UrlRecord::default() };

    print_time_per_row("insert", || {
        urls.chunks(BATCH_SIZE).try_for_each(|chunk| {
            store.commit(&WriteBatch {
                records: chunk.iter().map(|url| (url, &queued)).collect(),
                ..WriteBatch::default()
            })
        })
    })?;
    print_time_per_row("read from the queue", || {
        urls.iter()
            .step_by(BATCH_SIZE)
            .try_for_each(|url| store.list_queued_records(url.origin(), BATCH_SIZE).map(drop))
    })?;
    print_time_per_row("read in order", || {
        let mut last = None;
        while let Some((url, _)) = store.list_records_after(last.as_ref(), BATCH_SIZE)?.pop() {
            last = Some(url);
        }
        Ok(())
    })?;
    fastrand::Rng::with_seed(2).shuffle(&mut urls);
    Ok(print_time_per_row("look up at random", || {
        urls.chunks(BATCH_SIZE).try_for_each(|chunk| store.get_records(chunk).map(drop))
    })?)
}

fn print_time_per_row(name: &str, operation: impl FnOnce() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    operation()?;
    println!("{name}: {} ns a row", start.elapsed().as_nanos() / ROW_COUNT as u128);
    Ok(())
}

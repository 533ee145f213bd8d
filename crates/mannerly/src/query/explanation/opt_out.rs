//! Reads the opt-out list that the crawl's last run used.

use std::path::Path;

use mannerly_core::filter::opt_out::OptOut;

use crate::query::snapshot::CrawlSnapshot;
use crate::seed_list::read_opt_out_file;

/// Returns the file's current hosts, which the next request would obey. An unreadable file gives a warning and none.
pub(super) fn load_opt_out(snapshot: &CrawlSnapshot) -> OptOut {
    let Some(file) = &snapshot.state().settings_snapshot.opt_out_file else { return OptOut::default() };
    read_opt_out_file(Path::new(file), OptOut::from_list).unwrap_or_else(|error| {
        tracing::warn!("this explanation ignores the crawl's opt-out list: {error}");
        OptOut::default()
    })
}

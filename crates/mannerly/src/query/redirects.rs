//! Redirect chains, reconstructed from the stored records.

use mannerly_core::PageUrl;
use mannerly_core::model::outcome::OutcomeKind;
use mannerly_core::model::record::UrlRecord;
use mannerly_core::model::trap::MAX_REDIRECTS;
use serde::Serialize;

use super::snapshot::CrawlSnapshot;
use crate::error::Result;

/// One redirect target in a redirect chain.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RedirectHop {
    /// The target URL.
    pub url: PageUrl,
    /// The outcome of `url`.
    pub outcome: OutcomeKind,
    /// The HTTP status of the last response for `url`.
    pub status: Option<u16>,
}

/// Returns the redirect targets that follow `url`, whose record is `record`. A loop ends at the first repeated URL.
pub(crate) fn get_redirect_chain(
    snapshot: &mut CrawlSnapshot,
    url: &PageUrl,
    record: &UrlRecord,
) -> Result<Vec<RedirectHop>> {
    let (mut hops, mut next) = (Vec::<RedirectHop>::new(), record.redirect_target().cloned());
    while let Some(target) = next.filter(|_| hops.len() <= usize::from(MAX_REDIRECTS)) {
        let Some(record) = snapshot.get_record(&target)? else { break };
        let is_repeated = target == *url || hops.iter().any(|hop| hop.url == target);
        next = record.redirect_target().filter(|_| !is_repeated).cloned();
        let page = snapshot.load_page_without_extract(target, record)?;
        hops.push(RedirectHop { url: page.url, outcome: page.outcome, status: page.status });
    }
    Ok(hops)
}

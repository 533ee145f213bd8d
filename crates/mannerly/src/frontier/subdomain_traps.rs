//! Ends the crawl of a domain whose every subdomain resolves and links to more of them.
//!
//! Its hosts can belong to different workers, so the evidence is in the crawl's counters, which they share. Domains are
//! hashed into a fixed number of counters.

use std::sync::Arc;

use mannerly_core::PageUrl;
use mannerly_core::address::get_registrable_domain;
use mannerly_core::filter::traps::{Verdict, is_sample_index};
use mannerly_core::model::record::UrlRecord;
use mannerly_core::model::trap::{PatternKind, Trap, TrapEvidence, UrlPattern};
use xxhash_rust::xxh3::xxh3_64;

use super::tables::Tables;

const MAX_UNPRODUCTIVE_PAGES: u32 = 50;
const COUNTER_BUCKETS: u64 = 1024;

pub(super) fn check_url(tables: &mut Tables, url: &PageUrl, record: &UrlRecord) -> Verdict {
    let Some(link) = SubdomainLink::find(url, record).filter(|_| !record.is_trap_sample) else {
        return Verdict::Accept;
    };
    if tables.counters().get(&link.get_counter_key("pages")) < MAX_UNPRODUCTIVE_PAGES.into() {
        return Verdict::Accept;
    }
    if record.get_trap_evidence().is_none() {
        let key = link.get_counter_key("matches");
        tables.add_to_counter(&key, 1);
        if is_sample_index(tables.counters().get(&key)) {
            return Verdict::Sample;
        }
    }
    Verdict::Skip(Arc::new(TrapEvidence {
        trap: Trap::Repeats,
        pattern: UrlPattern { kind: PatternKind::Subdomains, text: format!("*.{}", link.domain) },
        page_count: MAX_UNPRODUCTIVE_PAGES,
        example: link.referrer.clone(),
    }))
}

/// Counts a page after its first fetch.
pub(super) fn record_page(tables: &mut Tables, url: &PageUrl, record: &UrlRecord) {
    let Some((link, content)) = SubdomainLink::find(url, record).zip(record.content()) else { return };
    let key = link.get_counter_key("pages");
    let delta = if content.is_repeat { 1 } else { -(tables.counters().get(&key) as i64) };
    if delta != 0 {
        tables.add_to_counter(&key, delta);
    }
}

/// A link to a URL that only unproductive pages link to, from another host of its domain.
struct SubdomainLink<'a> {
    domain: &'a str,
    referrer: &'a PageUrl,
}

impl<'a> SubdomainLink<'a> {
    fn find(url: &'a PageUrl, record: &'a UrlRecord) -> Option<Self> {
        let referrer = record.discovery_path.referrer.as_ref();
        let referrer = referrer.filter(|referrer| record.is_low_value && referrer.host() != url.host())?;
        let domain = get_registrable_domain(url.host());
        (get_registrable_domain(referrer.host()) == domain).then_some(Self { domain, referrer })
    }

    fn get_counter_key(&self, name: &str) -> String {
        format!("subdomains.{name}.{}", xxh3_64(self.domain.as_bytes()) % COUNTER_BUCKETS)
    }
}

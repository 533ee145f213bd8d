//! Presents the host rows of format 1, one for each host name, as the current ones: one for each host key.

use std::collections::BTreeMap;
use std::sync::Arc;

use mannerly_core::model::state::HostState;
use mannerly_core::model::statistics::HostStatistics;
use mannerly_core::{WWW_PREFIX, get_host_key};

use crate::error::Result;

type HostRows = Vec<(Arc<str>, HostState)>;

/// The `host` table of format 1.
pub(crate) trait Format1HostTable {
    fn get_row(&mut self, name: &str) -> Result<Option<HostState>>;
    /// Up to `limit` rows that follow `after`, ordered by name.
    fn list_rows_after(&mut self, after: &str, limit: usize) -> Result<HostRows>;
}

pub(crate) fn get_merged_host(table: &mut impl Format1HostTable, key: &str) -> Result<Option<HostState>> {
    let mut states = Vec::new();
    for prefix in list_prefixes(table)? {
        states.extend(table.get_row(&format!("{prefix}{key}"))?);
    }
    Ok(states.into_iter().reduce(merge_hosts))
}

/// Up to `limit` hosts whose key follows `after`, ordered by key.
///
/// The names with the same prefix are in key order, so the first `limit` rows for each prefix contain the result.
pub(crate) fn list_merged_hosts(table: &mut impl Format1HostTable, after: &str, limit: usize) -> Result<HostRows> {
    let mut hosts = BTreeMap::<Arc<str>, HostState>::new();
    for prefix in list_prefixes(table)? {
        let longer_prefix = format!("{prefix}{WWW_PREFIX}");
        let mut rows = table.list_rows_after(&format!("{prefix}{after}"), limit)?;
        // The names with the longer prefix are a contiguous range, which is skipped.
        if let Some(index) = rows.iter().position(|(name, _)| name.starts_with(&longer_prefix)) {
            rows.truncate(index);
            rows.extend(table.list_rows_after(&format!("{longer_prefix}{}", char::MAX), limit)?);
        }
        for (name, state) in rows.into_iter().filter(|(name, _)| name.starts_with(&prefix)) {
            let key = get_host_key(&name);
            let merged = match hosts.remove(key) {
                Some(previous) => merge_hosts(previous, state),
                None => state,
            };
            hosts.insert(key.into(), merged);
        }
    }
    Ok(hosts.into_iter().take(limit).collect())
}

/// The prefixes that [`get_host_key`] removes from the stored names: "", then "www.", "www.www." and so on.
fn list_prefixes(table: &mut impl Format1HostTable) -> Result<Vec<String>> {
    let mut prefixes = vec![String::new()];
    loop {
        let prefix = WWW_PREFIX.repeat(prefixes.len());
        if !table.list_rows_after(&prefix, 1)?.iter().any(|(name, _)| name.starts_with(&prefix)) {
            return Ok(prefixes);
        }
        prefixes.push(prefix);
    }
}

fn merge_hosts(mut merged: HostState, mut other: HostState) -> HostState {
    move_suspension_to_origins(&mut merged);
    move_suspension_to_origins(&mut other);
    let pass = merged.pages.0.max(other.pages.0);
    merged.pages = (pass, merged.get_page_count(pass) + other.get_page_count(pass));
    let politeness_state = &mut merged.politeness_state;
    politeness_state.merge(other.politeness_state);
    politeness_state.crawl_delay = politeness_state.crawl_delay.max(other.politeness_state.crawl_delay);
    merged.origins.extend(other.origins);
    merged.robots_fetches.extend(other.robots_fetches);
    merged.format1_trap_counters.extend(other.format1_trap_counters);
    merge_statistics(&mut merged.statistics, other.statistics);
    merged
}

/// Each queued URL then keeps the reason why it is pending.
fn move_suspension_to_origins(host: &mut HostState) {
    let Some(suspension) = host.suspension.take() else { return };
    for origin in &mut host.origins {
        if origin.suspension.as_ref().is_none_or(|own| own.run <= suspension.run) {
            origin.suspension = Some(suspension.clone());
        }
    }
}

fn merge_statistics(merged: &mut HostStatistics, other: HostStatistics) {
    merged.requests += other.requests;
    merged.unsent += other.unsent;
    merged.bytes += other.bytes;
    merged.busy_us = merged.busy_us.saturating_add(other.busy_us);
    merged.min_gap_us = merged.min_gap_us.into_iter().chain(other.min_gap_us).min();
    merged.max_in_flight = merged.max_in_flight.max(other.max_in_flight);
    merged.pauses += other.pauses;
    merged.paused_us = merged.paused_us.saturating_add(other.paused_us);
    merged.blocked += other.blocked;
    merged.evicted_robots_version_count += other.evicted_robots_version_count;
    merged.robots.extend(other.robots);
    merged.robots.sort_by_key(|version| version.first);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use mannerly_core::Timestamp;
    use mannerly_core::model::politeness::SuspensionReason;
    use mannerly_core::model::state::OriginState;
    use mannerly_core::model::suspension::{Suspension, SuspensionCause};

    use super::*;

    impl Format1HostTable for BTreeMap<Arc<str>, HostState> {
        fn get_row(&mut self, name: &str) -> Result<Option<HostState>> {
            Ok(self.get(name).cloned())
        }

        fn list_rows_after(&mut self, after: &str, limit: usize) -> Result<HostRows> {
            Ok(self.clone().into_iter().filter(|(name, _)| **name > *after).take(limit).collect())
        }
    }

    fn build_host(name: &str) -> HostState {
        let origins = vec![OriginState { origin: format!("http://{name}").into(), queued: 1, ..Default::default() }];
        HostState { origins, ..HostState::default() }
    }

    #[test]
    fn every_row_is_listed_once_under_its_key_at_any_chunk_size() {
        let names = "a b www www.a www.c www.www.a www.www.y www.z wwwx z zz".split(' ');
        let mut table: BTreeMap<Arc<str>, _> = names.map(|name| (name.into(), build_host(name))).collect();
        for limit in 1..12 {
            let (mut listed, mut after) = (Vec::new(), String::new());
            while let chunk @ [.., (last_key, _)] = &list_merged_hosts(&mut table, &after, limit).unwrap()[..] {
                for (key, host) in chunk {
                    assert_eq!(get_merged_host(&mut table, key).unwrap().as_ref(), Some(host));
                    listed.push(format!("{key}={}", host.queued()));
                }
                after = last_key.to_string();
            }
            assert_eq!(listed.join(" "), "a=3 b=1 c=1 www=1 wwwx=1 y=1 z=2 zz=1", "limit {limit}");
        }
    }

    #[test]
    fn merging_keeps_pauses_counts_and_each_origins_suspension() {
        let (mut bare, mut www) = (build_host("a"), build_host("www.a"));
        let until = Timestamp::from_micros(99);
        let reason = SuspensionCause::Host { reason: SuspensionReason::RetryAfter { until }, last_error: None };
        www.suspension = Some(Suspension { reason, run: 1, retry_at: Some(until), consecutive_count: 1 });
        (www.politeness_state.paused_until, www.politeness_state.crawl_delay) = (until, Duration::from_secs(7));
        (bare.pages, bare.statistics.requests, bare.statistics.min_gap_us) = ((2, 3), 4, Some(900));
        (www.pages, www.statistics.requests, www.statistics.min_gap_us) = ((2, 5), 6, Some(800));

        let merged = merge_hosts(bare.clone(), www.clone());
        assert_eq!(merged.politeness_state, www.politeness_state);
        assert_eq!((merged.pages, merged.statistics.requests, merged.statistics.min_gap_us), ((2, 8), 10, Some(800)));
        assert_eq!(merged.find_suspension("http://www.a", 1), www.suspension.as_ref());
        assert_eq!(merged.find_suspension("http://a", 1), None);
        assert_eq!(merge_hosts(bare, HostState { pages: (1, 5), ..www }).pages, (2, 3));
    }
}

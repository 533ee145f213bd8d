//! Adds discovered URLs to the queue, and keeps each depth minimal whatever the order in which responses arrive.

use std::collections::VecDeque;

use mannerly_core::model::login::AccountAction;
use mannerly_core::model::message::{Discovery, HostMessage, ScopeChange};
use mannerly_core::model::outlinks::{Outlink, OutlinkKind};
use mannerly_core::model::record::{DiscoveryPath, UrlRecord};
use mannerly_core::settings::Nofollow;
use mannerly_core::{PageUrl, Timestamp};

use super::tables::OwnedHosts;
use super::trap_tracking::is_independent_link;
use super::url_identity::{get_record_key, merge_written_target};
use super::url_queue::UrlQueue;
use crate::error::Result;

/// With [`OwnedHosts::Claimed`] a commit can release a host, so the depth updates beyond this many become messages.
const MAX_DEPTH_UPDATES_PER_EVENT: usize = 500;
/// Fewer pending depth updates than this are finished without an intermediate commit.
const MIN_DEFERRED_DEPTH_UPDATES: usize = 1000;

#[derive(Default)]
pub(super) struct LinkGraph {
    /// Completed pages whose discovery path became shorter or that became productive, and whose outlinks must inherit that.
    shortened_pages: VecDeque<PageUrl>,
    /// The scope has widened since the skipped records were last filtered.
    pub has_scope_grown: bool,
}

impl LinkGraph {
    pub fn add_urls<'a>(
        &mut self,
        queue: &mut UrlQueue,
        now: Timestamp,
        discoveries: impl Iterator<Item = (&'a PageUrl, &'a Discovery)> + Clone,
    ) -> Result<()> {
        queue.tables.load_records(discoveries.clone().map(|(url, _)| url))?;
        for (url, discovery) in discoveries {
            self.add_discovered_url(queue, now, url, discovery)?;
        }
        Ok(())
    }

    /// Adds the `outlinks` of `page`. Returns the URLs that were new and are now queued.
    pub fn add_outlinks(
        &mut self,
        queue: &mut UrlQueue,
        now: Timestamp,
        page: &PageUrl,
        record: &UrlRecord,
        outlinks: &[Outlink],
    ) -> Result<Vec<PageUrl>> {
        if record.is_seed(queue.tables.crawl.pass)
            && let Some(to) = record.get_move_target().filter(|_| !outlinks.is_empty())
        {
            self.widen_scope(queue, ScopeChange::SeedRedirected { from: page.clone(), to: to.clone() });
            // The target of a refresh becomes a seed too, although its outlink is a link.
            self.add_urls(queue, now, [(to, &build_discovery(page, record, OutlinkKind::Redirect))].into_iter())?;
        }
        let ignores_nofollow = queue.policy.filter.settings.nofollow == Nofollow::Ignore;
        let kinds = OutlinkKind::ALL
            .map(|kind| if ignores_nofollow && kind == OutlinkKind::Nofollow { OutlinkKind::Link } else { kind });
        let discoveries = kinds.map(|kind| build_discovery(page, record, kind));
        let with_discovery = outlinks.iter().map(|outlink| (&outlink.to, &discoveries[outlink.kind as usize]));
        let candidates: Vec<_> = with_discovery
            .filter(|(url, discovery)| queue.tables.records.get(url).is_none_or(|known| improves(discovery, known)))
            .collect();
        queue.tables.load_records(candidates.iter().map(|(url, _)| *url))?;
        let mut queued_urls = Vec::new();
        for (url, discovery) in candidates {
            if self.add_discovered_url(queue, now, url, discovery)? {
                queued_urls.push(url.clone());
            }
        }
        Ok(queued_urls)
    }

    /// Adds the links of `page` that are labelled as actions. It must precede [`Self::add_outlinks`], which dispatches.
    pub fn add_action_links(
        &mut self,
        queue: &mut UrlQueue,
        now: Timestamp,
        page: &PageUrl,
        record: &UrlRecord,
        action_links: &[(PageUrl, AccountAction)],
    ) -> Result<()> {
        action_links.iter().try_for_each(|(url, action)| {
            // The weakest kind, so that the outlink's own kind replaces it.
            let discovery = build_discovery(page, record, OutlinkKind::Nofollow);
            let (url, discovery) =
                (get_record_key(queue, url)?, Discovery { labelled_action: Some(*action), ..discovery });
            self.add_urls(queue, now, [(&url, &discovery)].into_iter())
        })
    }

    /// Adds the sitemaps of the robots.txt files that were read since the last call.
    pub fn add_robots_sitemaps(&mut self, queue: &mut UrlQueue, now: Timestamp) -> Result<()> {
        for sitemaps in queue.take_robots_sitemaps() {
            let default_path = sitemaps.references.is_empty().then_some(mannerly_core::sitemap::DEFAULT_PATH);
            let references = sitemaps.references.iter().map(String::as_str).chain(default_path);
            let urls = references.filter_map(|reference| sitemaps.robots_url.join(reference).ok());
            let outlinks: Vec<_> = urls.map(|to| Outlink { to, kind: OutlinkKind::Sitemap }).collect();
            let discovery_path = DiscoveryPath { pass: queue.tables.crawl.pass, ..DiscoveryPath::default() };
            let record = UrlRecord { discovery_path, ..UrlRecord::default() };
            self.add_outlinks(queue, now, &sitemaps.robots_url, &record, &outlinks)?;
        }
        Ok(())
    }

    /// Adds each URL that was skipped for a parameter again, without that parameter.
    pub fn add_trap_replacements(&mut self, queue: &mut UrlQueue, now: Timestamp) -> Result<()> {
        while let replacements @ [_, ..] = &queue.traps.take_replacements()[..] {
            for (url, discovery) in replacements {
                let url = get_record_key(queue, url)?;
                self.add_urls(queue, now, std::iter::once((&url, discovery)))?;
            }
        }
        Ok(())
    }

    /// Applies `change`, and broadcasts it if the scope grew.
    pub fn widen_scope(&mut self, queue: &mut UrlQueue, change: ScopeChange) {
        if apply_scope_change(queue, &change) {
            self.has_scope_grown = true;
            queue.tables.outbox.broadcast_scope_change(change);
        }
    }

    pub fn mark_shortened(&mut self, page: PageUrl) {
        self.shortened_pages.push_back(page);
    }

    /// Propagates shortened paths. Returns `true` if it stopped early because the record cache needs a commit.
    pub fn propagate_depths(&mut self, queue: &mut UrlQueue, now: Timestamp) -> Result<bool> {
        let (owns_all_hosts, mut update_count) = (queue.tables.owned_hosts() == OwnedHosts::All, 0);
        while let Some(page) = self.shortened_pages.pop_front() {
            update_count += 1;
            if !owns_all_hosts && update_count > MAX_DEPTH_UPDATES_PER_EVENT {
                queue.tables.outbox.send_message(page.host(), HostMessage::PropagatePath(page.clone()));
                continue;
            }
            let record = queue.tables.load_record(&page)?.unwrap_or_default();
            let outlinks = queue.tables.get_outlinks(&page, &record)?;
            self.add_outlinks(queue, now, &page, &record, &outlinks)?;
            let is_long = self.shortened_pages.len() > MIN_DEFERRED_DEPTH_UPDATES;
            if owns_all_hosts && is_long && queue.tables.records.is_over_capacity() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether the URL was new and is now queued. Its record must have been loaded.
    fn add_discovered_url(
        &mut self,
        queue: &mut UrlQueue,
        now: Timestamp,
        url: &PageUrl,
        discovery: &Discovery,
    ) -> Result<bool> {
        let written_target = discovery.written_target.as_ref().or(url.written_target());
        if !queue.tables.owns_url(url) {
            queue
                .tables
                .outbox
                .send_discovery(url, Discovery { written_target: written_target.cloned(), ..discovery.clone() });
            return Ok(false);
        }
        let path = &discovery.discovery_path;
        let (mut record, is_new) = match queue.tables.records.get(url) {
            Some(known) if !improves(discovery, known) => return Ok(false),
            Some(known) => (known.clone(), false),
            None => (UrlRecord { discovery_path: path.clone(), is_low_value: true, ..UrlRecord::default() }, true),
        };
        let is_completed = record.is_completed_in(queue.tables.crawl.pass);
        let is_independent = is_independent_link(discovery, &record);
        let is_promoted = is_independent || (record.is_low_value && !discovery.is_low_value);
        record.has_other_referrers |= is_independent;
        if is_promoted && record.is_deferred() && !queue.tables.records.is_dispatched(url) {
            record.rank = None;
        }
        // A redirect passes on that a productive page links to it.
        if is_promoted && is_completed && record.redirect_target().is_some() {
            self.shortened_pages.push_back(url.clone());
        }
        if !is_new && path.is_shorter_than(&record.discovery_path) {
            if is_completed && path.get_length() != record.discovery_path.get_length() {
                self.shortened_pages.push_back(url.clone());
            }
            record.set_discovery_path(path.clone());
        }
        record.is_low_value &= discovery.is_low_value;
        if !is_completed {
            merge_written_target(&mut record, written_target);
        }
        record.labelled_action = record.labelled_action.or(discovery.labelled_action);
        record.is_sitemap |= discovery.is_sitemap;
        record.is_asset |= discovery.is_asset;
        record.is_added_seed |= discovery.is_added_seed;
        if record.rank.is_some() || (is_completed && !queue.policy.lacks_body(url, &record)) {
            queue.tables.put_record(url, record)?;
            return Ok(false);
        }
        Ok(queue.filter_and_enqueue(now, url, record)? && is_new)
    }
}

/// Returns whether the scope grew.
pub(super) fn apply_scope_change(queue: &mut UrlQueue, change: &ScopeChange) -> bool {
    let scope = &mut queue.policy.filter.scope;
    match change {
        ScopeChange::SeedRedirected { from, to } => scope.follow_seed_redirect(from, to),
        ScopeChange::SeedAdded(url) => {
            scope.add_seed(url);
            queue.dispatcher.add_seed_origin(url.clone());
            true
        }
    }
}

/// The discovery that `page` gives to each of its outlinks of this `kind`.
fn build_discovery(page: &PageUrl, record: &UrlRecord, kind: OutlinkKind) -> Discovery {
    let is_redirect = kind == OutlinkKind::Redirect;
    let is_repeat = record.content().is_some_and(|content| content.is_repeat);
    Discovery {
        discovery_path: record.discovery_path.extend_by(page, kind),
        is_low_value: is_repeat || kind == OutlinkKind::Nofollow || (is_redirect && record.is_low_value),
        is_sitemap: kind == OutlinkKind::Sitemap || (is_redirect && record.is_sitemap),
        is_asset: kind == OutlinkKind::Asset || (is_redirect && record.is_asset),
        ..Discovery::default()
    }
}

fn improves(discovery: &Discovery, record: &UrlRecord) -> bool {
    discovery.discovery_path.is_shorter_than(&record.discovery_path)
        || (record.is_low_value && !discovery.is_low_value)
        || is_independent_link(discovery, record)
        || (discovery.is_sitemap && !record.is_sitemap)
        || (discovery.is_asset && !record.is_asset)
        || (discovery.is_added_seed && !record.is_added_seed)
        || (discovery.labelled_action.is_some() && record.labelled_action.is_none())
}

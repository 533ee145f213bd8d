//! Maps a URL in normal form to the key of its record, and decides when its written form must be requested.

use std::sync::Arc;

use mannerly_core::model::message::Discovery;
use mannerly_core::model::outcome::Outcome;
use mannerly_core::model::outlinks::Outlink;
use mannerly_core::model::record::{Tier, UrlRecord};
use mannerly_core::{PageUrl, TargetUsage, Timestamp, WrittenTarget};

use super::result_handler::{ContentUpdate, PageUpdate};
use super::url_queue::UrlQueue;
use crate::error::Result;

/// Bounds the requests for one URL that keeps redirecting to other forms of itself.
const MAX_ATTEMPTS_WITH_OTHER_FORMS: u8 = 5;

/// Returns the key of `url`'s record. That is `url` without the parameters of `--ignore-param`, and with its tracking
/// parameters if format 1 stored it with them.
pub(super) fn get_record_key(queue: &mut UrlQueue, url: &PageUrl) -> Result<PageUrl> {
    if let Some(reduced) = url.remove_parameters(&queue.policy.filter.settings.ignore_params) {
        return Ok(reduced);
    }
    if !queue.tables.crawl.has_only_current_urls
        && let Some(stored_url) = url.to_format1()
        && queue.tables.store.get_records(std::slice::from_ref(&stored_url))?.iter().any(Option::is_some)
    {
        return Ok(stored_url);
    }
    Ok(url.clone())
}

/// Replaces the redirect target, the canonical URL and the outlinks of the page at `url` with their records' keys.
pub(super) fn apply_record_keys(queue: &mut UrlQueue, url: &PageUrl, update: &mut PageUpdate) -> Result<()> {
    if queue.tables.crawl.has_only_current_urls && queue.policy.filter.settings.ignore_params.is_empty() {
        return Ok(());
    }
    if let Some(target) = update.response.as_mut().and_then(|response| response.redirect_to.as_mut()) {
        *target = get_record_key(queue, target)?;
    }
    if let ContentUpdate::Replaced(page) = &mut update.content {
        for reference in page.content.canonical.iter_mut().chain(&mut page.content.refresh_target) {
            *reference = get_record_key(queue, reference)?;
        }
        let outlinks = page.outlinks.iter().map(|link| Ok(Outlink { to: get_record_key(queue, &link.to)?, ..*link }));
        page.replace_outlinks(url, outlinks.collect::<Result<_>>()?);
    }
    Ok(())
}

/// Returns a discovery of the URL that replaces each of `records` whose key has a parameter of `--ignore-param`.
pub(super) fn list_replacements(queue: &UrlQueue, records: &[(PageUrl, UrlRecord)]) -> Vec<(PageUrl, Discovery)> {
    let build_replacement = |(url, record): &(PageUrl, UrlRecord)| {
        let replacement = url.remove_parameters(&queue.policy.filter.settings.ignore_params)?;
        let UrlRecord { discovery_path, is_sitemap, is_asset, .. } = record.clone();
        Some((replacement, Discovery { discovery_path, is_sitemap, is_asset, ..Discovery::default() }))
    };
    records.iter().filter_map(build_replacement).collect()
}

/// Keeps the written form of a new discovery, unless that would replace a requested form with a fallback.
pub(super) fn merge_written_target(record: &mut UrlRecord, target: Option<&Arc<WrittenTarget>>) {
    let is_stored_requested = record.written_target.as_ref().is_some_and(|stored| stored.is_requested());
    if let Some(target) = target.filter(|target| target.is_requested() || !is_stored_requested) {
        record.written_target = Some(target.clone());
    }
}

/// Queues `record` again if the response to `url` calls for another form of it: the response redirects to that form,
/// or rejects the normal form. Returns whether it did. If robots.txt forbids a redirect's form, that is the outcome.
pub(super) fn requeue_in_other_form(
    queue: &UrlQueue,
    now: Timestamp,
    url: &PageUrl,
    record: &mut UrlRecord,
    update: &mut PageUpdate,
) -> bool {
    let other_form = update.response.as_ref().and_then(|response| match &response.redirect_to {
        Some(target) => (target == url).then(|| target.require_written_target()),
        None => (matches!(response.status, 400 | 401 | 403 | 404) && record.written_target.is_some())
            .then(|| url.with_written_target(record.written_target.clone()).require_written_target()),
    });
    let is_untried = |other_form: &PageUrl| other_form.request_target() != url.request_target();
    if let Some(other_form) = other_form.filter(is_untried)
        && record.attempt_count() < MAX_ATTEMPTS_WITH_OTHER_FORMS
    {
        match queue.robots.check_url(&other_form.to_requested(), now) {
            Some(blocked) if update.outcome == Outcome::Redirected => update.outcome = blocked,
            Some(_) => {}
            None => {
                record.written_target = other_form.written_target().cloned();
                record.enqueue(Tier::Overdue);
                return true;
            }
        }
    }
    record.written_target.take_if(|target| target.usage != TargetUsage::Always);
    false
}

//! The start of a run: it resumes the stored pass or begins the next, and refilters records under the new settings.

use std::sync::Arc;

use mannerly_core::model::message::ScopeChange;
use mannerly_core::model::outcome::{BlockReason, Outcome};
use mannerly_core::model::record::{CookieRedirect, Tier, UrlRecord};
use mannerly_core::model::settings_snapshot::SettingsSnapshot;
use mannerly_core::model::state::Stage;
use mannerly_core::model::trap::MAX_REDIRECTS;
use mannerly_core::model::{counters, timeline};
use mannerly_core::settings::Settings;
use mannerly_core::{PageUrl, Timestamp};
use mannerly_robots::product_token;

use super::completion::count_page;
use super::link_graph::LinkGraph;
use super::record_cache::RecordCache;
use super::tables::Tables;
use super::url_queue::UrlQueue;
use crate::error::Result;

/// Updates the crawl state for a new run, which begins a new pass if the stored one has nothing more to give.
pub(super) fn start_run(tables: &mut Tables, now: Timestamp, settings: &Settings, snapshot: SettingsSnapshot) {
    let (budget, content_options) = (settings.limits.budget(), settings.get_content_options());
    let (stage, crawl) = (tables.crawl.stage, &tables.crawl);
    let was_limited = tables.counters().queued() + tables.counters().get(counters::TOO_DEEP) > 0;
    let is_pass_finished = stage == Stage::Finished && !(was_limited && budget.exceeds(&crawl.budget));
    // The pages that this pass has completed lack content that is requested now.
    let needs_more_content = stage != Stage::NotStarted && !crawl.content_options.covers(&content_options);
    if is_pass_finished || needs_more_content {
        tables.crawl.pass += 1;
        reset_pass_counters(tables);
    }
    if stage == Stage::NotStarted {
        tables.records = RecordCache::for_empty_store();
    }
    let crawl = &mut tables.crawl;
    if is_pass_finished || needs_more_content || stage == Stage::NotStarted {
        crawl.pass_started_at = now;
    }
    if stage == Stage::Running {
        crawl.crash_detected_at = now;
    }
    if stage != Stage::NotStarted && product_token(&crawl.user_agent) != settings.user_agent.token() {
        crawl.agent_change_count += 1;
    }
    crawl.has_only_current_urls |= stage == Stage::NotStarted;
    crawl.run += 1;
    crawl.stage = Stage::Running;
    crawl.budget = budget;
    crawl.content_options = content_options;
    settings.store_remembered(crawl);
    crawl.user_agent = settings.user_agent.as_str().to_owned();
    crawl.settings_snapshot = Arc::new(snapshot);
}

fn reset_pass_counters(tables: &mut Tables) {
    let page_counts = [counters::PASS_PAGES, counters::PASS_FETCHED, counters::PASS_DROPPED_ENTRIES]
        .map(|key| (key, tables.counters().get(key) as i64));
    let counts = timeline::get_slots(tables.counters()).chain(page_counts);
    let counts: Vec<_> = counts.map(|(key, count)| (key.to_owned(), count)).collect();
    counts.iter().for_each(|(key, count)| tables.add_to_counter(key, -count));
}

/// Queues again the pages that an earlier run streamed, but whose consumer did not acknowledge them.
pub(super) fn requeue_unacknowledged_pages(queue: &mut UrlQueue) -> Result<()> {
    let urls = std::mem::take(&mut queue.tables.crawl.unacknowledged_urls);
    requeue_streamed_pages(queue, &urls)
}

/// Queues again those of `urls` that this pass has streamed.
pub(super) fn requeue_streamed_pages(queue: &mut UrlQueue, urls: &[PageUrl]) -> Result<()> {
    let pass = queue.tables.crawl.pass;
    queue.tables.load_records(urls)?;
    for url in urls {
        if let Some(mut record) = queue.tables.records.get(url).filter(|record| is_streamed(record, pass)).cloned() {
            count_page(queue, url, &record.outcome, -1)?;
            record.reset_for_refetch();
            queue.tables.put_record(url, record)?;
        }
    }
    Ok(())
}

/// Whether the record was streamed when it completed. A redirect may be requested again, so it is streamed at the end.
pub(crate) fn is_streamed(record: &UrlRecord, pass: u32) -> bool {
    record.is_completed_in(pass) && matches!(record.outcome, Outcome::Fetched | Outcome::Failed(_))
}

/// Widens the scope by the redirects that `seed` had in an earlier run.
pub(super) fn restore_seed_redirects(queue: &mut UrlQueue, graph: &mut LinkGraph, seed: &PageUrl) -> Result<()> {
    let mut from = seed.clone();
    for _ in 0..=MAX_REDIRECTS {
        let record = queue.tables.load_record(&from)?;
        let Some(to) = record.as_ref().and_then(UrlRecord::get_move_target).cloned() else { break };
        graph.widen_scope(queue, ScopeChange::SeedRedirected { from, to: to.clone() });
        from = to;
    }
    Ok(())
}

/// Filters one stored record again, unless this pass has completed it. No request may be dispatched for it.
pub(super) fn refilter_record(
    queue: &mut UrlQueue,
    now: Timestamp,
    url: &PageUrl,
    mut record: UrlRecord,
) -> Result<()> {
    let (pass, run) = (queue.tables.crawl.pass, queue.tables.crawl.run);
    if record.is_completed_in(pass) && !queue.policy.lacks_body(url, &record) {
        return Ok(());
    }
    queue.tables.records.insert_stored(url.clone(), record.clone());
    let is_new_pass = queue.tables.crawl.last_filter_fingerprint.is_none_or(|(filtered_pass, _)| filtered_pass != pass);
    if is_new_pass {
        record.cookie_redirect = CookieRedirect::None;
        record.reset_change();
    }
    // A page that is known to be reserved is blocked at once, even if this run never requests it.
    let stored_signals = queue.robots.purpose().zip(record.content()).filter(|_| record.is_known_page());
    if let Some(reason) =
        stored_signals.and_then(|(purpose, content)| BlockReason::find_reservation(purpose, &content.usage))
    {
        record.outcome = Outcome::Blocked(reason);
    }
    if record.rank.is_none() {
        // A 404 or a redirect is requested again only if a link still leads to it.
        let is_candidate = record.is_known_page()
            || matches!(record.outcome, Outcome::Skipped(_) | Outcome::Blocked(_))
            || record.fetch_state.is_none()
            || queue.policy.lacks_body(url, &record);
        if is_candidate {
            return queue.filter_and_enqueue(now, url, record).map(drop);
        }
    } else if let Some(reason) = queue.policy.find_skip_reason(pass, url, &record) {
        record.reject(Outcome::Skipped(reason));
    } else if is_new_pass && record.attempt_count() > 0 {
        record.enqueue_with_new_attempts(Tier::New);
    } else if is_new_pass && queue.tables.load_host(url.host())?.state.find_suspension(url.origin(), run - 1).is_some()
    {
        record.enqueue(Tier::Overdue);
    }
    queue.tables.put_record(url, record)
}

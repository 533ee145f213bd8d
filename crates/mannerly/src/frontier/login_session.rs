//! Connects each origin's [`SessionMonitor`] to the queue: it defers pages, sends probes, and suspends the origin.

use mannerly_core::filter::url_filter::Role;
use mannerly_core::login::{Decision, Observation, ProbeStep, SessionMonitor, is_login_redirect};
use mannerly_core::model::login::SessionSymptom;
use mannerly_core::model::outcome::Outcome;
use mannerly_core::model::record::{Content, Tier, UrlRecord};
use mannerly_core::model::suspension::{Suspension, SuspensionCause};
use mannerly_core::robots::Authorization;
use mannerly_core::{PageUrl, Timestamp};
use mannerly_parse::ParsedPage;

use super::result_handler::{ContentUpdate, PageUpdate};
use super::url_queue::UrlQueue;
use crate::error::Result;

/// A page with a password field and no more outlinks than this is a login page, whatever its title.
const MAX_LOGIN_PAGE_OUTLINKS: usize = 5;

/// Returns whether `update` must be discarded because the session may be lost. `record` is then queued again.
pub(super) fn defer_page(
    queue: &mut UrlQueue,
    now: Timestamp,
    url: &PageUrl,
    record: &mut UrlRecord,
    update: &PageUpdate,
) -> Result<bool> {
    if !queue.policy.monitors_session || queue.policy.filter.get_accepted_role(url, record) != Role::InScope {
        return Ok(false);
    }
    if !is_session_lost(queue, url)? {
        let observation = observe_response(queue, url, record, update)?;
        match get_monitor(queue, url)?.record_page(url, &observation) {
            Decision::Store => return send_probe(queue, now, url).map(|()| false),
            Decision::Defer => send_probe(queue, now, url)?,
            Decision::SessionLost(symptom) => suspend_origin(queue, url, symptom)?,
        }
    }
    record.enqueue(Tier::Failing);
    Ok(true)
}

/// Applies the response to a probe, which changes no record.
pub(super) fn handle_probe(
    queue: &mut UrlQueue,
    now: Timestamp,
    url: &PageUrl,
    record: &UrlRecord,
    update: &PageUpdate,
) -> Result<()> {
    let observation = observe_response(queue, url, record, update)?;
    match get_monitor(queue, url)?.record_probe(url, &observation) {
        _ if is_session_lost(queue, url)? => Ok(()),
        ProbeStep::Continue => send_probe(queue, now, url),
        ProbeStep::SessionLost(reference, symptom) => suspend_origin(queue, &reference, symptom),
    }
}

pub(super) fn get_monitor<'a>(queue: &'a mut UrlQueue, url: &PageUrl) -> Result<&'a mut SessionMonitor> {
    let active_origin = queue.tables.load_host(url.host())?.get_or_insert_origin(url.origin()).1;
    Ok(active_origin.session_monitor.get_or_insert_default())
}

fn is_session_lost(queue: &mut UrlQueue, url: &PageUrl) -> Result<bool> {
    let run = queue.tables.crawl.run;
    let suspension = &queue.tables.load_host(url.host())?.get_or_insert_origin(url.origin()).0.suspension;
    Ok(suspension.as_ref().is_some_and(|suspension| {
        suspension.run == run && matches!(suspension.reason, SuspensionCause::SessionLost { .. })
    }))
}

fn suspend_origin(queue: &mut UrlQueue, url: &PageUrl, symptom: SessionSymptom) -> Result<()> {
    let (run, reason) = (queue.tables.crawl.run, SuspensionCause::SessionLost { url: url.clone(), symptom });
    tracing::info!(origin = url.origin(), %reason, "origin suspended");
    let origin = queue.tables.load_host(url.host())?.get_or_insert_origin(url.origin()).0;
    origin.suspension = Some(Suspension { reason, run, retry_at: None, consecutive_count: 1 });
    queue.dispatcher.cancel_host(url.host());
    Ok(())
}

/// Dispatches the next probe for the origin of `url`, if its monitor has one.
fn send_probe(queue: &mut UrlQueue, now: Timestamp, url: &PageUrl) -> Result<()> {
    while let Some(probe_url) = get_monitor(queue, url)?.take_probe() {
        queue.robots_loader(now).ensure_policy(probe_url.host(), probe_url.origin())?;
        match queue.robots.authorize(queue.policy.build_probe(&probe_url), now) {
            Authorization::Granted(request) => return queue.dispatcher.send_request(&mut queue.tables, request),
            _ => _ = get_monitor(queue, url)?.record_probe(&probe_url, &Observation::default()),
        }
    }
    Ok(())
}

fn observe_response(
    queue: &mut UrlQueue,
    url: &PageUrl,
    record: &UrlRecord,
    update: &PageUpdate,
) -> Result<Observation> {
    let stored = record.content().filter(|_| record.is_known_page());
    let target = update.response.as_ref().and_then(|response| response.redirect_to.as_ref());
    let symptom = match (&update.content, target, update.response.as_ref().map(|response| response.status)) {
        (ContentUpdate::Replaced(page), ..) => find_page_symptom(page, stored),
        (_, Some(target), _) => find_redirect_symptom(url, target),
        (_, _, Some(status @ (401 | 403 | 404 | 410))) => Some(SessionSymptom::Status(status)),
        _ => None,
    };
    let has_logout_link = match &update.content {
        ContentUpdate::Replaced(page) => page.content.has_logout_link,
        ContentUpdate::Revalidated(content) => content.has_logout_link,
        ContentUpdate::Unchanged => false,
    };
    let mut redirect_target = None;
    if let Some(target) = target.filter(|target| target.origin() == url.origin()) {
        let discovery_path = record.discovery_path.clone();
        let target_record = queue.tables.load_record(target)?;
        let target_record = target_record.unwrap_or_else(|| UrlRecord { discovery_path, ..UrlRecord::default() });
        let skip_reason = queue.policy.find_skip_reason(queue.tables.crawl.pass, target, &target_record);
        redirect_target = skip_reason.is_none().then(|| target.clone());
    }
    Ok(Observation {
        symptom,
        is_success: update.outcome == Outcome::Fetched,
        has_logout_link,
        redirect_target,
        is_known_page: stored.is_some(),
        is_seed: record.is_seed(queue.tables.crawl.pass),
        is_repeat: record.attempt_count() > 1,
    })
}

fn find_page_symptom(page: &ParsedPage, stored: Option<&Content>) -> Option<SessionSymptom> {
    // Some sites have a login form beside the content of every page.
    let is_replaced = |stored: &Content| {
        stored.title != page.content.title
            || (stored.text_hash != page.content.text_hash && page.outlinks.len() <= MAX_LOGIN_PAGE_OUTLINKS)
    };
    if page.content.has_logout_link {
        None
    } else if page.login_markers.has_password_field && stored.is_none_or(is_replaced) {
        Some(SessionSymptom::LoginForm)
    } else {
        stored.is_some_and(|stored| stored.has_logout_link).then_some(SessionSymptom::NoLogoutLink)
    }
}

/// A redirect that changes only the origin or a final slash is a move.
fn find_redirect_symptom(url: &PageUrl, target: &PageUrl) -> Option<SessionSymptom> {
    if url.path().trim_end_matches('/') == target.path().trim_end_matches('/') && url.query() == target.query() {
        return None;
    }
    Some(if is_login_redirect(url, target) { SessionSymptom::LoginRedirect } else { SessionSymptom::Redirect })
}

//! Applies what the fetcher returns: a page's result and its outlinks, a robots.txt response, or cancelled requests.

use mannerly_core::filter::traps::FetchedPage;
use mannerly_core::filter::url_filter::Role;
use mannerly_core::model::counters;
use mannerly_core::model::message::HostMessage;
use mannerly_core::model::outcome::Outcome;
use mannerly_core::model::record::{CookieRedirect, Tier, UrlRecord};
use mannerly_core::request::RequestKind;
use mannerly_core::robots::interpret_response;
use mannerly_core::scheduler::RetryDecision;
use mannerly_core::{PageUrl, Timestamp};
use mannerly_fetch::{CancelledRequests, FetchResult};
use mannerly_parse::{ParseResult, ParsedPage};

use super::header_nofollow::apply_header_nofollow;
use super::link_graph::LinkGraph;
use super::login_session;
use super::result_handler::{ContentUpdate, PageUpdate, RequestContext, build_page_update};
use super::retained_fields::retain_fields;
use super::tdmrep_loader::TdmRepLoader;
use super::trap_tracking::has_known_child;
use super::url_identity;
use super::url_queue::UrlQueue;
use crate::error::Result;

/// One attempt, after parsing.
pub(crate) struct CompletedAttempt<'a> {
    pub result: &'a FetchResult<RequestKind>,
    pub parse_result: ParseResult,
    /// By the wall clock, which is what exports show.
    pub received_at: Timestamp,
}

/// Returns the page's record if this attempt gave it an outcome.
pub(super) fn handle_attempt(
    queue: &mut UrlQueue,
    graph: &mut LinkGraph,
    now: Timestamp,
    attempt: CompletedAttempt<'_>,
) -> Result<Option<UrlRecord>> {
    let CompletedAttempt { result, parse_result, received_at } = attempt;
    let (url, will_retry) = (&result.request.url, result.retry_decision == RetryDecision::Retry);
    // A suspended host is released as soon as its requests are returned, which can precede its last result.
    if !queue.tables.owns_url(url) {
        return Ok(None);
    }
    queue.dispatcher.record_attempt(&mut queue.tables, now, result)?;
    let options = match &result.request.payload {
        RequestKind::Page(options) => options,
        RequestKind::Subresource(_) => {
            queue.robots.mark_used(url.origin());
            return Ok(None);
        }
        RequestKind::Robots(_) | RequestKind::TdmRep(_) if will_retry => return Ok(None),
        RequestKind::TdmRep(fetch) => {
            let step = interpret_response(fetch, result.result.as_ref(), parse_result.into_robots(), received_at);
            return TdmRepLoader(queue.robots_loader(now)).handle_step(fetch, step).map(|()| None);
        }
        RequestKind::Robots(fetch) => {
            let step = interpret_response(fetch, result.result.as_ref(), parse_result.into_robots(), received_at);
            queue.robots_loader(now).handle_step(fetch, step)?;
            return Ok(None);
        }
    };
    let mut record = queue.tables.load_record(url)?.unwrap_or_default();
    record.record_attempt();
    let is_probe = result.request.payload.is_session_probe();
    if will_retry && is_probe {
        return Ok(None);
    }
    if will_retry {
        record.enqueue(Tier::Failing);
        return queue.tables.put_record(url, record).map(|()| None);
    }
    if options.role == Role::StatusCheck && queue.policy.filter.get_accepted_role(url, &record) != Role::StatusCheck {
        // Only its status was requested, but its body has become needed since.
        record.enqueue_with_new_attempts(Tier::New);
        return queue.tables.put_record(url, record).map(|()| None);
    }
    queue.robots.mark_used(url.origin());
    let context = RequestContext {
        url,
        agent_token: queue.robots.agent_token(),
        purpose: queue.robots.purpose(),
        robots_signals: queue.robots.get_signals(url),
        tdm_reservation: options.tdm_reservation,
        received_at,
        elapsed: result.elapsed,
    };
    let mut update = build_page_update(context, &record, result.result.as_ref(), parse_result);
    url_identity::apply_record_keys(queue, url, &mut update)?;
    if is_probe {
        return login_session::handle_probe(queue, now, url, &record, &update).map(|()| None);
    }
    if login_session::defer_page(queue, now, url, &mut record, &update)?
        || url_identity::requeue_in_other_form(queue, now, url, &mut record, &mut update)
    {
        return queue.tables.put_record(url, record).map(|()| None);
    }
    if let Ok(response) = &result.result
        && apply_header_nofollow(queue, url, &mut record, response, &mut update)?
    {
        return queue.tables.put_record(url, record).map(|()| None);
    }
    // A session ID in the target has the same role as a cookie.
    let target = update.response.as_ref().and_then(|response| response.redirect_to.as_ref());
    let has_session_target = target.is_some_and(|target| target != url && target.is_requested_as_written());
    if update.outcome == Outcome::Redirected
        && record.cookie_redirect == CookieRedirect::None
        && (has_session_target
            || result.result.as_ref().is_ok_and(|response| response.headers.contains_key("set-cookie")))
    {
        record.cookie_redirect = CookieRedirect::Set;
    }
    apply_page_update(queue, graph, now, url, record, update).map(Some)
}

/// Answers a `result` that holds its host, after it has been applied: the redirect's target becomes the next request.
pub(super) fn continue_redirect(queue: &mut UrlQueue, now: Timestamp, result: &FetchResult<RequestKind>) -> Result<()> {
    let url = &result.request.url;
    let target = result.result.as_ref().ok().and_then(|response| response.redirect_target(url).ok());
    let target = target.map(|target| url_identity::get_record_key(queue, &target)).transpose()?;
    if let Some(target) = target.as_ref().filter(|_| !result.request.payload.is_session_probe()) {
        queue.dispatch_immediately(now, target)?;
    }
    queue.dispatcher.resume_host(url.host(), target);
    Ok(())
}

fn apply_page_update(
    queue: &mut UrlQueue,
    graph: &mut LinkGraph,
    now: Timestamp,
    url: &PageUrl,
    mut record: UrlRecord,
    PageUpdate { outcome, response, content }: PageUpdate,
) -> Result<UrlRecord> {
    count_page(queue, url, &outcome, 1)?;
    let (pass, is_first_fetch) = (queue.tables.crawl.pass, record.content().is_none());
    let mut text_fingerprint = None;
    let outlinks = match content {
        ContentUpdate::Replaced(mut page) => {
            retain_fields(&mut queue.tables, url, &record, &mut page)?;
            graph.add_action_links(queue, now, url, &record, &page.login_markers.action_links)?;
            let ParsedPage { mut content, outlinks, encoded_outlinks, fingerprints, encoded_extract, .. } = *page;
            queue.tables.put_extract(url, &record, encoded_extract);
            content.agent_change_count = queue.tables.crawl.agent_change_count;
            if let Some(fingerprints) = fingerprints {
                queue.traps.classify_page(
                    &mut queue.tables,
                    (url, &record),
                    (&mut content, &outlinks),
                    &fingerprints,
                )?;
                text_fingerprint = Some(fingerprints.text);
            }
            if !(is_first_fetch && outlinks.is_empty()) {
                queue.tables.put_outlinks(url, encoded_outlinks);
            }
            record.apply_result(pass, outcome, response, Some(content));
            outlinks
        }
        unparsed => {
            if let (ContentUpdate::Revalidated(content), Some(stored)) = (unparsed, record.content_mut()) {
                *stored = *content;
            }
            record.apply_result(pass, outcome, response, None);
            queue.tables.get_outlinks(url, &record)?
        }
    };
    if let Some(content) =
        record.content().filter(|content| content.dropped_entry_count > 0 && record.outcome == Outcome::Fetched)
    {
        queue.tables.add_to_counter(counters::PASS_DROPPED_ENTRIES, content.dropped_entry_count.into());
    }
    queue.tables.put_record(url, record.clone())?;
    let queued_urls = graph.add_outlinks(queue, now, url, &record, &outlinks)?;
    if let Some(target) = record.redirect_target() {
        follow_cookie_redirect(queue, now, record.cookie_redirect, target)?;
        queue.traps.record_redirect(
            &mut queue.tables,
            &mut queue.dispatcher,
            (url, target),
            !queued_urls.is_empty(),
        )?;
    } else if let Some(text) = text_fingerprint.filter(|_| is_first_fetch) {
        let has_known_child = has_known_child(&queue.tables, url, &record, &outlinks);
        let page = FetchedPage { url, record: &record, text, queued_urls: &queued_urls, has_known_child };
        let credited_url = queue.traps.record_page(&mut queue.tables, &mut queue.dispatcher, page)?;
        credited_url.into_iter().for_each(|referrer| graph.mark_shortened(referrer));
    }
    Ok(record)
}

/// Adds `delta` to the page counts of the pass and the host, if `outcome` counts against the page limits.
pub(super) fn count_page(queue: &mut UrlQueue, url: &PageUrl, outcome: &Outcome, delta: i64) -> Result<()> {
    let tables = &mut queue.tables;
    if *outcome == Outcome::Fetched {
        tables.add_to_counter(counters::PASS_FETCHED, delta);
    }
    if matches!(outcome, Outcome::Fetched | Outcome::Failed(_)) || outcome.is_reserved() {
        tables.add_to_counter(counters::PASS_PAGES, delta);
        let pass = tables.crawl.pass;
        let state = &mut tables.load_host(url.host())?.state;
        state.pages = (pass, state.get_page_count(pass).saturating_add_signed(delta));
    }
    Ok(())
}

/// When a redirect chain sets a cookie and returns to a URL that redirected, requests that `target` once more.
pub(super) fn follow_cookie_redirect(
    queue: &mut UrlQueue,
    now: Timestamp,
    cookie: CookieRedirect,
    target: &PageUrl,
) -> Result<()> {
    if !queue.tables.owns_url(target) {
        queue.tables.outbox.send_message(target.host(), HostMessage::Redirect(target.clone(), cookie));
        return Ok(());
    }
    let Some(mut record) = queue.tables.load_record(target)? else { return Ok(()) };
    let has_redirected = record.outcome == Outcome::Redirected
        && record.rank.is_none()
        && record.is_completed_in(queue.tables.crawl.pass);
    match (cookie, record.cookie_redirect) {
        (_, CookieRedirect::Repeated) | (CookieRedirect::None, CookieRedirect::None) => Ok(()),
        _ if has_redirected => {
            record.cookie_redirect = CookieRedirect::Repeated;
            url_identity::merge_written_target(&mut record, target.written_target());
            queue.filter_and_enqueue(now, target, record).map(drop)
        }
        _ if record.rank.is_some() => {
            queue.tables.put_record(target, UrlRecord { cookie_redirect: CookieRedirect::Set, ..record })
        }
        _ => Ok(()),
    }
}

/// Releases requests that the fetcher did not send, and stores the host's suspension if that was the cause.
pub(super) fn handle_cancelled_requests(
    queue: &mut UrlQueue,
    now: Timestamp,
    cancelled: CancelledRequests<RequestKind>,
) -> Result<()> {
    let CancelledRequests { host: name, requests, suspension } = cancelled;
    if !queue.tables.owns_host(&name) {
        return Ok(());
    }
    if let Some(reason) = suspension {
        let run = queue.tables.crawl.run;
        queue.tables.load_host(&name)?.suspend(reason, run, now);
    }
    for request in requests {
        queue.dispatcher.release_request(&mut queue.tables, &request)?;
        if request.payload.is_session_probe() {
            login_session::get_monitor(queue, &request.url)?.cancel_verification();
        } else if let RequestKind::Robots(fetch) = request.payload {
            queue.robots_loader(now).dispatch_fetch(fetch)?;
        } else if let RequestKind::TdmRep(fetch) = request.payload {
            TdmRepLoader(queue.robots_loader(now)).handle_cancellation(fetch)?;
        }
    }
    queue.tables.hosts.mark_for_dispatch(&name);
    Ok(())
}

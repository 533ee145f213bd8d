//! The frontier's side of rendering: the pages that the browser has, and the subresources that they wait for.
//!
//! A page stays dispatched while it is rendered, so a crash or a stop leaves it queued. A subresource has no record. It
//! passes the opt-out list and robots.txt like a page, but no scope rule or page limit.

use std::time::Duration;

use mannerly_core::Timestamp;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::outcome::{Outcome, SkipReason};
use mannerly_core::model::politeness::SuspensionReason;
use mannerly_core::model::rendering::RenderError;
use mannerly_core::model::suspension::{Suspension, SuspensionCause};
use mannerly_core::request::{FetchRequest, RequestKind};
use mannerly_core::robots::Authorization;
use mannerly_core::subresource::{SubresourceError, SubresourceResult};
use mannerly_fetch::FetchResult;
use mannerly_parse::ParseResult;

use super::url_queue::UrlQueue;
use crate::error::Result;

/// While more pages than this wait for the browser, no page is requested until half of them are done.
const MAX_BACKLOG: usize = 32;
/// A page whose host was suspended while it was rendered is requested again, up to this many times in all.
const MAX_ATTEMPTS: u8 = 2;

#[derive(Default)]
pub(super) struct RenderQueue {
    page_count: usize,
    /// Subresources that are not dispatched, because they are new, were cancelled, or wait for robots.txt.
    waiting_subresources: Vec<FetchRequest<RequestKind>>,
    rejected_subresources: Vec<SubresourceResult>,
}

impl RenderQueue {
    /// Accounts for a page whose response was passed to the browser.
    pub fn add_page(&mut self, queue: &mut UrlQueue, result: &FetchResult<RequestKind>) -> Result<()> {
        let url = &result.request.url;
        let host = queue.tables.load_host(url.host())?;
        host.state.politeness_state.merge(result.politeness_state);
        host.get_or_insert_origin(url.origin()).1.rendering_page_count += 1;
        self.page_count += 1;
        if self.page_count > MAX_BACKLOG && !std::mem::replace(&mut queue.dispatcher.budget.is_paused, true) {
            let busy_hosts = queue.tables.hosts.iter().filter(|host| host.dispatched_request_count > 0);
            busy_hosts.for_each(|host| queue.dispatcher.cancel_host(&host.name));
        }
        Ok(())
    }

    /// Accounts for a page that the browser has finished. Returns `false` if it was queued again instead of completing.
    pub fn remove_page(
        &mut self,
        queue: &mut UrlQueue,
        now: Timestamp,
        request: &FetchRequest<RequestKind>,
        parse_result: &ParseResult,
    ) -> Result<bool> {
        let (url, run) = (&request.url, queue.tables.crawl.run);
        self.page_count = self.page_count.saturating_sub(1);
        queue.dispatcher.budget.is_paused &= self.page_count > MAX_BACKLOG / 2;
        let host = queue.tables.load_host(url.host())?;
        let origin = host.get_or_insert_origin(url.origin()).1;
        origin.rendering_page_count = origin.rendering_page_count.saturating_sub(1);
        if !(lacks_subresource(parse_result) && host.is_suspended(run, now)) || request.payload.is_session_probe() {
            return Ok(true);
        }
        let mut record = queue.tables.load_record(url)?.unwrap_or_default();
        record.record_attempt();
        if record.attempt_count() >= MAX_ATTEMPTS {
            return Ok(true);
        }
        queue.dispatcher.release_request(&mut queue.tables, request)?;
        queue.tables.put_record(url, record).map(|()| false)
    }

    pub fn add_subresources(&mut self, requests: impl IntoIterator<Item = FetchRequest<RequestKind>>) {
        self.waiting_subresources.extend(requests);
    }

    pub fn take_rejected_subresources(&mut self) -> Vec<SubresourceResult> {
        std::mem::take(&mut self.rejected_subresources)
    }

    pub fn dispatch_subresources(&mut self, queue: &mut UrlQueue, now: Timestamp) -> Result<()> {
        for request in std::mem::take(&mut self.waiting_subresources) {
            let RequestKind::Subresource(options) = &request.payload else { continue };
            let (id, url) = (options.id, request.url.clone());
            let error = if queue.policy.is_action_subresource(&url) {
                SubresourceError::Action
            } else if let Some(error) = find_host_error(queue, now, &request)? {
                SubresourceError::Failed(error)
            } else {
                queue.dispatcher.open_host(&mut queue.tables, url.host())?;
                let authorization = match queue.robots_loader(now).ensure_policy(url.host(), url.origin())? {
                    true => queue.robots.authorize(request, now),
                    false => Authorization::PolicyMissing(request),
                };
                match authorization {
                    Authorization::Granted(request) => {
                        queue.dispatcher.send_request(&mut queue.tables, request)?;
                        continue;
                    }
                    Authorization::PolicyMissing(request) => {
                        self.waiting_subresources.push(request);
                        continue;
                    }
                    Authorization::Rejected(outcome) => convert_rejection(outcome),
                }
            };
            self.rejected_subresources.push(SubresourceResult { id, result: Err(error), elapsed: Duration::ZERO });
        }
        Ok(())
    }
}

/// Returns why no request may be sent to the origin of `request` now. A page does not wait for a suspension to end.
fn find_host_error(
    queue: &mut UrlQueue,
    now: Timestamp,
    request: &FetchRequest<RequestKind>,
) -> Result<Option<FetchError>> {
    let (name, run) = (request.url.host(), queue.tables.crawl.run);
    if queue.policy.filter.opt_out.covers(name) {
        return Ok(Some(FetchError::OptedOut { host: name.into() }));
    }
    let state = &queue.tables.load_host(name)?.state;
    let origin = state.origins.iter().find(|origin| *origin.origin == *request.url.origin());
    let suspensions = state.suspension.iter().chain(origin.and_then(|origin| origin.suspension.as_ref()));
    let mut active_suspensions = suspensions
        .filter(|suspension| Suspension::get_resume_time(Some(suspension), run).is_none_or(|time| time > now));
    Ok(active_suspensions.next().map(|suspension| match &suspension.reason {
        SuspensionCause::RobotsUnreachable { cause, .. } => cause.clone(),
        SuspensionCause::Host { reason, .. } => FetchError::from_suspension(name, *reason),
        _ => FetchError::from_suspension(name, SuspensionReason::Down),
    }))
}

fn lacks_subresource(parse_result: &ParseResult) -> bool {
    let ParseResult::Page(page) = parse_result else { return false };
    page.content
        .rendering
        .as_ref()
        .is_some_and(|rendering| matches!(rendering.error, Some(RenderError::Subresource { .. })))
}

fn convert_rejection(outcome: Outcome) -> SubresourceError {
    match outcome {
        Outcome::Failed(error) => SubresourceError::Failed(error),
        Outcome::Skipped(SkipReason::Private(address)) => SubresourceError::Failed(FetchError::Private(address)),
        _ => SubresourceError::Blocked,
    }
}

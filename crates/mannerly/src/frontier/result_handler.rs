//! Interprets the last attempt for a page. A pure function of the record, the response and the parse result.

use std::time::Duration;

use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::outcome::{BlockReason, Outcome, SkipReason};
use mannerly_core::model::record::{Content, ResponseMetadata, UrlRecord, Validators};
use mannerly_core::model::usage::{Convention, Signal, Source, Use};
use mannerly_core::response::Response;
use mannerly_core::{PageUrl, Timestamp};
use mannerly_parse::{
    ParseResult, ParsedPage, add_tdmrep_signal, find_header_canonical, get_header_directives, get_header_signals,
    has_header_directives,
};

/// What the crawl knows about a request, beyond its response.
pub(super) struct RequestContext<'a> {
    pub url: &'a PageUrl,
    pub agent_token: &'a str,
    pub purpose: Option<Use>,
    /// The usage signals of the robots.txt policy that authorized the request.
    pub robots_signals: Vec<Signal>,
    /// What the origin's tdmrep.json declares for `url`.
    pub tdm_reservation: Option<bool>,
    pub received_at: Timestamp,
    pub elapsed: Duration,
}

/// The changes that one result makes to a record.
pub(super) struct PageUpdate {
    pub outcome: Outcome,
    pub response: Option<ResponseMetadata>,
    pub content: ContentUpdate,
}

pub(super) enum ContentUpdate {
    Unchanged,
    /// The stored content, with what the headers of a 304 changed.
    Revalidated(Box<Content>),
    Replaced(Box<ParsedPage>),
}

pub(super) fn build_page_update(
    context: RequestContext<'_>,
    record: &UrlRecord,
    result: Result<&Response, &FetchError>,
    parse_result: ParseResult,
) -> PageUpdate {
    let response = match result {
        Ok(response) => response,
        Err(error) => {
            let outcome = match error {
                FetchError::Private(address) => Outcome::Skipped(SkipReason::Private(*address)),
                error => Outcome::Failed(error.clone()),
            };
            return PageUpdate { outcome, response: None, content: ContentUpdate::Unchanged };
        }
    };
    let (mut outcome, redirect_to) = classify_response(context.url, record, response, &parse_result);
    let mut metadata = ResponseMetadata {
        status: response.status.as_u16(),
        content_type: response.content_type().map(str::to_owned),
        bytes: response.content_length(),
        at: context.received_at,
        elapsed_ms: context.elapsed.as_millis().try_into().unwrap_or(u64::MAX),
        redirect_to,
    };
    let mut content = match (parse_result, record.content()) {
        (ParseResult::Page(page), _) => {
            metadata.bytes = page.body_bytes.or(metadata.bytes);
            ContentUpdate::Replaced(page)
        }
        (_, Some(stored)) if outcome == Outcome::Fetched => {
            ContentUpdate::Revalidated(Box::new(revalidate_content(&context, stored, response)))
        }
        _ => ContentUpdate::Unchanged,
    };
    let signals = match &mut content {
        ContentUpdate::Replaced(page) => Some(&mut page.content.usage),
        ContentUpdate::Revalidated(content) => Some(&mut content.usage),
        ContentUpdate::Unchanged => None,
    };
    if let Some(signals) = signals {
        signals.splice(..0, context.robots_signals);
        outcome = context
            .purpose
            .and_then(|purpose| BlockReason::find_reservation(purpose, signals))
            .map_or(outcome, Outcome::Blocked);
    }
    PageUpdate { outcome, response: Some(metadata), content }
}

/// Returns the outcome, and the target if it is a redirect.
fn classify_response(
    url: &PageUrl,
    record: &UrlRecord,
    response: &Response,
    parse_result: &ParseResult,
) -> (Outcome, Option<PageUrl>) {
    let outcome = match (response.status.as_u16(), parse_result) {
        (_, ParseResult::Failed(error)) => Outcome::Failed(error.clone()),
        (_, ParseResult::ScriptRedirect(target)) => return (Outcome::Redirected, Some(target.clone())),
        (200..300, _) => Outcome::Fetched,
        (304, _) if record.validators() != Validators::default() => Outcome::Fetched,
        _ if response.is_redirect() => match response.redirect_target(url) {
            Ok(target) => return (Outcome::Redirected, Some(target)),
            Err(error) => Outcome::Failed(error),
        },
        (status, _) => Outcome::Failed(FetchError::Status(status)),
    };
    (outcome, None)
}

/// A 304 replaces the stored values of the headers that it repeats. The caller adds the signals of robots.txt.
fn revalidate_content(context: &RequestContext<'_>, stored: &Content, response: &Response) -> Content {
    let directives = get_header_directives(response, context.agent_token);
    let mut usage = get_header_signals(response, directives);
    // TDMRep gives the meta tag precedence over the header.
    if stored.usage.iter().any(|signal| (signal.source, signal.name) == (Source::Meta, Convention::TdmReservation)) {
        usage.retain(|signal| signal.name != Convention::TdmReservation);
    }
    let has_directives = has_header_directives(response);
    let is_replaced = |old: &Signal| match (old.source, old.name) {
        (Source::RobotsTxt | Source::TdmRepFile, _) => true,
        (Source::Header, Convention::Robots) => has_directives,
        key => usage.iter().any(|new| (new.source, new.name) == key),
    };
    let retained: Vec<_> = stored.usage.iter().filter(|old| !is_replaced(old)).cloned().collect();
    usage.extend(retained);
    add_tdmrep_signal(&mut usage, context.tdm_reservation);
    let noindex = usage.iter().any(|signal| signal.name == Convention::Robots && signal.value == "noindex");
    let mut content = Content { noindex, usage, ..stored.clone() };
    if (stored.canonical.is_none() || stored.is_canonical_from_header)
        && let Some(canonical) = find_header_canonical(context.url, response)
    {
        (content.canonical, content.is_canonical_from_header) = (Some(canonical), true);
    }
    content
}

//! Turns robots.txt URLs into fetcher commands, and fetcher events into [`Inspection`]s.
//!
//! It does no I/O and takes the time as an argument. Redirects, status codes and denial are interpreted by
//! `mannerly_core::robots`, as in a crawl.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use mannerly_core::filter::opt_out::OptOut;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::state::{RobotsFetch, StoredRobotsFile};
use mannerly_core::request::RequestKind;
use mannerly_core::robots::{RobotsFetchStep, RobotsManager, interpret_response};
use mannerly_core::scheduler::{PolitenessState, RetryDecision, SuspensionReason};
use mannerly_core::settings::Settings;
use mannerly_core::{PageUrl, Timestamp};
use mannerly_fetch::{CancelledRequests, FetchResult, FetcherCommand, FetcherEvent};
use mannerly_parse::{ParseResult, ResponseParser};
use mannerly_robots::State;

use super::agent::Agent;
use super::inspection::{Inspection, RedirectHop};
use super::policy::Policy;

/// A user is waiting for the result, so a request gets one retry instead of a crawl's three.
const MAX_ATTEMPTS: u8 = 2;

pub(super) struct InspectionQueue {
    agent: Agent,
    user_agent: String,
    opt_out: OptOut,
    /// Parses for the crawler's own token, whose `Crawl-delay` applies to these requests whatever `agent` is.
    parser: ResponseParser,
    /// Builds policies for `agent`.
    robots_manager: RobotsManager,
    /// By host key.
    hosts: HashMap<Arc<str>, HostEntry>,
    /// The hosts that may be able to start their next file.
    ready_hosts: VecDeque<Arc<str>>,
    /// The fetches in progress, by robots.txt URL.
    traces: HashMap<PageUrl, FetchTrace>,
    commands: Vec<FetcherCommand<RequestKind>>,
    inspections: VecDeque<Inspection>,
}

/// Outlives the host's state in the scheduler, so that the politeness delay also applies to later requests.
#[derive(Default)]
struct HostEntry {
    politeness_state: PolitenessState,
    suspension: Option<SuspensionReason>,
    /// The names whose requests only fail. The name with or without `www.` may still respond.
    down_names: Vec<String>,
    dispatched_request_count: usize,
    queued_urls: VecDeque<PageUrl>,
}

/// The redirects of one fetch, and the last attempt of its current hop.
#[derive(Default)]
struct FetchTrace {
    redirects: Vec<RedirectHop>,
    status: Option<u16>,
    content_type: Option<String>,
    /// The error of an attempt that is being retried. It becomes the result if the retry is cancelled.
    retried_error: Option<FetchError>,
}

impl InspectionQueue {
    pub fn new(settings: &Settings, agent: Agent, opt_out: OptOut) -> Self {
        Self {
            user_agent: settings.user_agent.as_str().into(),
            opt_out,
            parser: ResponseParser::new(settings),
            robots_manager: RobotsManager::new(agent.as_str(), settings.robots.denied, None),
            agent,
            hosts: HashMap::default(),
            ready_hosts: VecDeque::new(),
            traces: HashMap::default(),
            commands: Vec::new(),
            inspections: VecDeque::new(),
        }
    }

    /// Each `robots_url` may be added only once.
    pub fn add_url(&mut self, robots_url: PageUrl) {
        let host: Arc<str> = robots_url.host_key().into();
        self.hosts.entry(host.clone()).or_default().queued_urls.push_back(robots_url);
        self.ready_hosts.push_back(host);
    }

    /// Starts the next file of each idle host, and returns the commands that have accumulated.
    pub fn poll_commands(&mut self, now: Timestamp) -> Vec<FetcherCommand<RequestKind>> {
        while let Some(host) = self.ready_hosts.pop_front() {
            let queued_urls = &mut self.hosts.entry(host).or_default().queued_urls;
            if let Some(fetch) = queued_urls.front().and_then(|url| self.robots_manager.start_fetch(url.clone())) {
                queued_urls.pop_front();
                self.request_hop(fetch, Vec::new(), now);
            }
        }
        std::mem::take(&mut self.commands)
    }

    pub fn take_inspection(&mut self) -> Option<Inspection> {
        self.inspections.pop_front()
    }

    pub fn handle_event(&mut self, event: FetcherEvent<RequestKind>, now: Timestamp) {
        match event {
            FetcherEvent::Completed(attempt) => self.handle_attempt(&attempt, now),
            FetcherEvent::Cancelled(cancelled) => self.handle_cancelled_requests(cancelled, now),
        }
    }

    /// Requests `fetch.url`, to which `redirects` led, unless its host has opted out or is suspended.
    fn request_hop(&mut self, fetch: RobotsFetch, redirects: Vec<RedirectHop>, now: Timestamp) {
        self.traces.insert(fetch.robots_url.clone(), FetchTrace { redirects, ..FetchTrace::default() });
        let host = fetch.url.host();
        if self.opt_out.covers(host) {
            return self.finish_fetch(&fetch, Err(FetchError::OptedOut { host: host.into() }), now);
        }
        let entry = self.hosts.entry(fetch.url.host_key().into()).or_default();
        let is_down = entry.down_names.iter().any(|name| name == host);
        if let Some(reason) = entry.suspension.or(is_down.then_some(SuspensionReason::Down)) {
            return self.finish_fetch(&fetch, Err(FetchError::from_suspension(host, reason)), now);
        }
        entry.dispatched_request_count += 1;
        self.commands.push(FetcherCommand::OpenHost(host.into(), entry.politeness_state));
        self.commands.push(FetcherCommand::Fetch(self.robots_manager.authorize_robots_fetch(fetch, MAX_ATTEMPTS)));
    }

    fn handle_attempt(&mut self, attempt: &FetchResult<RequestKind>, now: Timestamp) {
        let (url, response) = (&attempt.request.url, attempt.result.as_ref().ok());
        let RequestKind::Robots(fetch) = &attempt.request.payload else { return };
        let Some(trace) = self.traces.get_mut(&fetch.robots_url) else { return };
        self.hosts.entry(url.host_key().into()).or_default().politeness_state.merge(attempt.politeness_state);
        trace.status = response.map(|response| response.status.as_u16());
        trace.content_type = response.and_then(|response| response.content_type()).map(str::to_owned);

        let parsed =
            response.map_or(ParseResult::Empty, |response| self.parser.parse(url, &attempt.request.payload, response));
        let step = interpret_response(fetch, attempt.result.as_ref(), parsed.into_robots(), now);
        if attempt.retry_decision == RetryDecision::Retry {
            if let RobotsFetchStep::Unreachable(error) = step {
                trace.retried_error = Some(error);
            }
            return;
        }
        if let Some(response) = response.filter(|response| response.status.is_redirection()) {
            let location = response.redirect_target(url).ok();
            trace.redirects.push(RedirectHop { url: url.clone(), status: response.status.as_u16(), location });
        }
        match step {
            RobotsFetchStep::Redirected(next_fetch) => {
                let redirects = std::mem::take(&mut trace.redirects);
                self.request_hop(next_fetch, redirects, now);
            }
            RobotsFetchStep::Received { file, robots, .. } => {
                self.apply_crawl_delay(fetch.robots_url.host_key(), robots.crawl_delay().unwrap_or_default());
                self.finish_fetch(fetch, Ok(file), now);
            }
            RobotsFetchStep::Unreachable(error) => self.finish_fetch(fetch, Err(error), now),
        }
        self.release_request(url.host_key());
    }

    /// This type sends no `CancelHost`, so a cancellation always means that the host is suspended.
    fn handle_cancelled_requests(&mut self, cancelled: CancelledRequests<RequestKind>, now: Timestamp) {
        let (host, reason) = (cancelled.host, cancelled.suspension.unwrap_or(SuspensionReason::Down));
        let entry = self.hosts.entry(host.clone()).or_default();
        if reason == SuspensionReason::Down {
            entry.down_names.extend(cancelled.requests.iter().map(|request| request.url.host().to_owned()));
        } else {
            entry.suspension = Some(reason);
        }
        for request in cancelled.requests {
            if let RequestKind::Robots(fetch) = &request.payload {
                let retried_error = self.traces.get_mut(&fetch.robots_url).and_then(|trace| trace.retried_error.take());
                let error = retried_error.filter(|_| reason != SuspensionReason::Challenge);
                self.finish_fetch(
                    fetch,
                    Err(error.unwrap_or_else(|| FetchError::from_suspension(fetch.url.host(), reason))),
                    now,
                );
            }
            self.release_request(&host);
        }
    }

    fn apply_crawl_delay(&mut self, host: &str, crawl_delay: Duration) {
        let entry = self.hosts.entry(host.into()).or_default();
        entry.politeness_state.crawl_delay = entry.politeness_state.crawl_delay.max(crawl_delay);
        if entry.dispatched_request_count > 0 {
            self.commands.push(FetcherCommand::OpenHost(host.into(), entry.politeness_state));
        }
    }

    /// Closes `host` if this was its last dispatched request.
    fn release_request(&mut self, host: &str) {
        let Some(entry) = self.hosts.get_mut(host) else { return };
        entry.dispatched_request_count = entry.dispatched_request_count.saturating_sub(1);
        if entry.dispatched_request_count == 0 {
            self.commands.push(FetcherCommand::CloseHost(host.into()));
        }
    }

    fn finish_fetch(&mut self, fetch: &RobotsFetch, result: Result<StoredRobotsFile, FetchError>, now: Timestamp) {
        let Some(trace) = self.traces.remove(&fetch.robots_url) else { return };
        let policy = result.as_ref().map(|file| self.robots_manager.build_policy(file, None));
        self.inspections.push_back(Inspection {
            url: fetch.robots_url.clone(),
            redirects: trace.redirects,
            final_url: fetch.url.clone(),
            status: trace.status,
            state: result.as_ref().map_or(State::Unreachable, |file| State::of(file.status, &file.body)),
            error: result.as_ref().err().cloned(),
            checked_at: now,
            agent: self.agent.clone(),
            user_agent: self.user_agent.clone(),
            content_type: trace.content_type,
            policy: Policy::new(policy.map_err(FetchError::clone)),
            body: result.ok().filter(|file| (200..300).contains(&file.status)).map(|file| file.body),
            twin_of: None,
            differences: Vec::new(),
        });
        self.robots_manager.finish_fetch(fetch.robots_url.host());
        self.ready_hosts.push_back(fetch.robots_url.host_key().into());
    }
}

#[cfg(test)]
mod tests {
    use mannerly_core::request::FetchRequest;
    use mannerly_core::response::{Body, Response};

    use super::*;

    const NOW: Timestamp = Timestamp::from_micros(1);

    fn build_queue(agent: &str, robots_urls: &[&str]) -> InspectionQueue {
        let mut queue = InspectionQueue::new(&Settings::default(), agent.parse().unwrap(), OptOut::default());
        robots_urls.iter().for_each(|url| queue.add_url(PageUrl::parse(url).unwrap()));
        queue
    }

    /// Returns the only pending request, and the `Crawl-delay` with which its host was opened.
    #[track_caller]
    fn take_request(queue: &mut InspectionQueue) -> (FetchRequest<RequestKind>, Duration) {
        let (mut requests, mut crawl_delay) = (Vec::new(), Duration::ZERO);
        for command in queue.poll_commands(NOW) {
            match command {
                FetcherCommand::OpenHost(_, state) => crawl_delay = state.crawl_delay,
                FetcherCommand::Fetch(request) => requests.push((FetchRequest::clone(&request), crawl_delay)),
                _ => {}
            }
        }
        assert_eq!(requests.len(), 1);
        requests.remove(0)
    }

    fn build_attempt(request: FetchRequest<RequestKind>, status: u16, body: &'static str) -> FetchResult<RequestKind> {
        let body = Some(Body::new(body, 1024));
        FetchResult::new(request, Ok(Response { status: status.try_into().unwrap(), body, ..Response::default() }))
    }

    #[test]
    fn crawlers_own_delay_applies_to_the_hosts_next_file() {
        let mut queue = build_queue("other", &["http://a.example/robots.txt", "https://a.example/robots.txt"]);
        let file = "User-agent: mannerly\nCrawl-delay: 7\nAllow: /\nUser-agent: other\nCrawl-delay: 1\nDisallow: /";
        let (request, _) = take_request(&mut queue);
        queue.handle_event(FetcherEvent::Completed(build_attempt(request, 200, file).into()), NOW);
        assert!(!queue.take_inspection().unwrap().policy.decide("/").allowed);

        let (request, crawl_delay) = take_request(&mut queue);
        assert_eq!((request.url.origin(), crawl_delay), ("https://a.example", Duration::from_secs(7)));
    }

    #[test]
    fn cancelled_retry_reports_the_last_error_and_suspends_the_hosts_other_files() {
        let mut queue = build_queue("*", &["http://a.example/robots.txt", "https://a.example/robots.txt"]);
        let (request, _) = take_request(&mut queue);
        let attempt = FetchResult { retry_decision: RetryDecision::Retry, ..build_attempt(request.clone(), 503, "") };
        queue.handle_event(FetcherEvent::Completed(attempt.into()), NOW);
        assert!(queue.take_inspection().is_none());

        let reason = SuspensionReason::Down;
        let cancelled =
            CancelledRequests { host: "a.example".into(), requests: vec![request], suspension: Some(reason) };
        queue.handle_event(FetcherEvent::Cancelled(cancelled), NOW);
        assert!(matches!(queue.poll_commands(NOW)[..], [FetcherCommand::CloseHost(_)]));
        let errors: Vec<_> = std::iter::from_fn(|| queue.take_inspection()?.error).collect();
        assert_eq!(errors, [FetchError::Status(503), FetchError::from_suspension("a.example", reason)]);
    }
}

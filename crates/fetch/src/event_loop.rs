//! Connects the scheduler to commands, timers, DNS lookups and requests.

use std::num::NonZeroU32;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use governor::clock::Clock as _;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use mannerly_core::Timestamp;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::request::Payload;
use mannerly_core::response::Response;
use mannerly_core::scheduler::{Feedback, Permit, PolitenessLimits, RetryDecision, Scheduler, Step};
use mannerly_core::settings::{Rate, Settings};
use tracing::Instrument;

use crate::client_pool::ClientPool;
use crate::clock::Clock;
use crate::concurrency_ramp::ConcurrencyRamp;
use crate::cookies::CookieJar;
use crate::dns::{DnsResolver, MAX_TTL};
use crate::lease::Lease;
use crate::memory_budget::{MemoryBudget, Reservation};
use crate::message::{FetchResult, FetcherCommand, FetcherEvent, FetcherExit, ReplySender};
use crate::redirect_cookies::RedirectCookies;
use crate::reply::{Envelope, route_cancellation, unwrap_envelope};
use crate::request::{ConnectionReport, RequestLimits, send_request};
use mannerly_core::robots::AuthorizedRequest;

const MAX_SLEEP: Duration = Duration::from_secs(3600);

/// A finished attempt that the scheduler has not seen yet.
struct Attempt<P> {
    permit: Permit<Envelope<P>>,
    result: Result<Response, FetchError>,
    reservation: Reservation,
    report: ConnectionReport,
}

pub(crate) struct EventLoop<P> {
    scheduler: Scheduler<Envelope<P>>,
    clock: Clock,
    resolver: DnsResolver,
    client_pool: ClientPool,
    cookie_jar: CookieJar,
    redirect_cookies: RedirectCookies,
    request_limits: Rc<RequestLimits>,
    lease: Lease,
    memory_budget: Arc<MemoryBudget>,
    /// The share of the requests with a reply channel. Pages that hold `memory_budget` may be waiting for them.
    reply_budget: Arc<MemoryBudget>,
    has_reply_requests: bool,
    /// Pages have their own ramp, so that a burst of small robots.txt responses does not admit a burst of large pages.
    page_ramp: ConcurrencyRamp,
    awaited_ramp: ConcurrencyRamp,
    /// The requests in flight that have `is_awaited` set.
    awaited_count: usize,
    rate_limiter: Option<DefaultDirectRateLimiter>,
    deadline: Option<Timestamp>,
}

impl<P: Payload> EventLoop<P> {
    pub fn new(
        settings: &Settings,
        limits: PolitenessLimits,
        clock: Clock,
        (resolver, client_pool, cookie_jar): (DnsResolver, ClientPool, CookieJar),
        lease: Lease,
        memory_budget: Arc<MemoryBudget>,
    ) -> Self {
        Self {
            scheduler: Scheduler::new(limits),
            clock,
            resolver,
            client_pool,
            cookie_jar,
            redirect_cookies: RedirectCookies::default(),
            request_limits: RequestLimits::new(settings),
            lease,
            memory_budget,
            reply_budget: Arc::default(),
            has_reply_requests: false,
            page_ramp: ConcurrencyRamp::default(),
            awaited_ramp: ConcurrencyRamp::default(),
            awaited_count: 0,
            rate_limiter: settings.politeness.max_rate.and_then(create_rate_limiter),
            deadline: settings.limits.max_time.map(|max_time| clock.started_at() + max_time.0),
        }
    }

    pub async fn run(
        mut self,
        commands: flume::Receiver<Vec<FetcherCommand<P>>>,
        mut on_event: impl FnMut(FetcherEvent<P>),
    ) -> FetcherExit {
        let (mut requests, mut lookups) = (FuturesUnordered::new(), FuturesUnordered::new());
        let mut commands = commands.into_stream();
        let mut connected_hosts = self.client_pool.connected_hosts().into_stream();
        let mut timer = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let (mut timer_deadline, mut exit) = (None, None);
        loop {
            let mut wake_at = None;
            if self.deadline.is_some_and(|deadline| self.clock.now() >= deadline) {
                exit.get_or_insert(FetcherExit::TimeLimit);
            }
            while exit.is_none() && self.apply_memory_budgets() {
                match self.poll_scheduler(requests.len()) {
                    Step::Fetch(permit) => requests.push(self.start_request(permit)),
                    Step::Resolve(host) => {
                        let (resolver, span) = (self.resolver.clone(), tracing::debug_span!("resolve", %host));
                        let may_query = self.client_pool.may_query_name(&host);
                        lookups.push(
                            async move { (resolver.resolve_host(&host, may_query).await, host) }.instrument(span),
                        );
                    }
                    Step::Cancel(cancelled) => route_cancellation(cancelled, &mut on_event),
                    Step::WaitUntil(time) => {
                        wake_at = Some(time);
                        break;
                    }
                    Step::Idle => break,
                }
            }
            match exit {
                Some(exit) => {
                    self.memory_budget.set_stop_deadline(self.request_limits.start_stop_timer().into_std());
                    if requests.is_empty() {
                        return exit;
                    }
                }
                None => wake_at = wake_at.into_iter().chain(self.deadline).min(),
            }
            if let Some(time) = wake_at.filter(|time| timer_deadline != Some(*time)) {
                timer.as_mut().reset(tokio::time::Instant::now() + time.since(self.clock.now()).min(MAX_SLEEP));
                timer_deadline = wake_at;
            }
            tokio::select! {
                biased;
                Some(host) = connected_hosts.next() => self.scheduler.record_connection(self.clock.now(), &host),
                batch = commands.next() => match batch {
                    Some(batch) => exit = exit.or(self.apply_commands(batch)),
                    None => return FetcherExit::Stopped,
                },
                Some(attempt) = requests.next() => self.complete_request(attempt, &mut on_event),
                Some((resolution, host)) = lookups.next() => {
                    let ttl = resolution.as_ref().map_or(MAX_TTL, |resolution| resolution.ttl);
                    let ip = self.client_pool.record_addresses(host.clone(), resolution.map(|found| found.addresses));
                    self.scheduler.record_address(self.clock.now(), &host, ip, ttl);
                }
                () = &mut timer, if wake_at.is_some() => timer_deadline = None,
                () = self.memory_budget.wait_for_capacity() => {}
                () = self.reply_budget.wait_for_capacity(), if self.has_reply_requests => {}
            }
        }
    }

    /// While the main budget is exhausted, admits only requests with a reply channel. Returns whether any may start.
    fn apply_memory_budgets(&mut self) -> bool {
        if !(self.memory_budget.has_download_capacity() && self.reply_budget.has_download_capacity()) {
            return false;
        }
        let is_exhausted = self.memory_budget.is_exhausted();
        if !self.has_reply_requests {
            return !is_exhausted;
        }
        self.scheduler.set_payload_filter(is_exhausted.then_some(|envelope| envelope.reply_sender.is_some()));
        !self.reply_budget.is_exhausted()
    }

    fn poll_scheduler(&mut self, in_flight_count: usize) -> Step<Envelope<P>> {
        let now = self.clock.now();
        self.scheduler.poll(now, || {
            self.page_ramp.admit_request(now, in_flight_count.saturating_sub(self.awaited_count))?;
            self.awaited_ramp.admit_request(now, self.awaited_count)?;
            let Some(limiter) = &self.rate_limiter else { return Ok(()) };
            limiter.check().map_err(|denial| now + denial.wait_time_from(limiter.clock().now()))
        })
    }

    fn apply_commands(&mut self, commands: Vec<FetcherCommand<P>>) -> Option<FetcherExit> {
        let mut exit = None;
        for command in commands {
            match command {
                FetcherCommand::OpenHost(host, state) => self.scheduler.open_host(self.clock.now(), &host, state),
                FetcherCommand::Fetch(request) => self.push_request(request, None),
                FetcherCommand::FetchWithReply(request, sender) => self.push_request(request, Some(sender)),
                FetcherCommand::AddSeed(seed) => {
                    self.client_pool.add_seed(&seed);
                    self.cookie_jar.add_seed(&seed, self.clock.now());
                }
                FetcherCommand::CancelHost(host) => self.scheduler.cancel_host(&host),
                FetcherCommand::ResumeHost { host, target } => {
                    // A target on another host may still be waiting for its robots.txt.
                    let abandoned = target.filter(|url| !self.scheduler.promote_request(url) && *url.host() == *host);
                    abandoned.iter().for_each(|url| self.redirect_cookies.discard_chain(url));
                    self.scheduler.resume_host(&host);
                }
                FetcherCommand::CloseHost(host) => {
                    self.scheduler.close_host(&host).iter().for_each(|name| self.client_pool.close_host(name));
                }
                FetcherCommand::SetWorkerCount(worker_count) => self.scheduler.set_worker_count(worker_count),
                FetcherCommand::Stop => exit = Some(FetcherExit::Stopped),
            }
        }
        exit
    }

    fn push_request(&mut self, request: AuthorizedRequest<P>, reply_sender: Option<ReplySender<P>>) {
        self.has_reply_requests |= reply_sender.is_some();
        if self.client_pool.register_url(&request.url) {
            self.scheduler.invalidate_address(request.url.host());
        }
        self.scheduler.push(request.map_payload(|payload| Envelope { payload, reply_sender }));
    }

    fn start_request(&mut self, permit: Permit<Envelope<P>>) -> impl Future<Output = Attempt<P>> + use<P> {
        self.awaited_count += usize::from(permit.request().is_awaited);
        let url = &permit.request().url;
        let span = tracing::debug_span!("fetch", host = url.host(), %url);
        self.redirect_cookies.restore_cookies(&mut self.cookie_jar, url, self.clock.now());
        let mut client = self.client_pool.get_client(url, permit.is_retry());
        match &mut client {
            Ok((_, headers)) => self.cookie_jar.add_cookie_header(headers, url, self.clock.now()),
            Err(_) => self.scheduler.invalidate_address(url.host()),
        }
        let (limits, lease) = (self.request_limits.clone(), self.lease.clone());
        let has_reply_channel = permit.request().payload.reply_sender.is_some();
        let budget = if has_reply_channel { &self.reply_budget } else { &self.memory_budget };
        let (mut reservation, mut report) = (budget.create_reservation(), ConnectionReport::default());
        async move {
            let request = permit.request();
            let result = match client {
                Ok((client, headers)) => {
                    let response = send_request(request, client, headers, &limits, &mut reservation, &mut report);
                    lease.poll_while_valid(std::pin::pin!(response)).await
                }
                Err(error) => Err(error),
            };
            match &result {
                Ok(response) => {
                    tracing::debug!(url = %request.url, status = response.status.as_u16(), "response received")
                }
                Err(error) => tracing::debug!(url = %request.url, %error, "request failed"),
            }
            Attempt { permit, result, reservation, report }
        }
        .instrument(span)
    }

    fn complete_request(&mut self, attempt: Attempt<P>, on_event: &mut impl FnMut(FetcherEvent<P>)) {
        let Attempt { permit, result, mut reservation, report } = attempt;
        self.awaited_count = self.awaited_count.saturating_sub(permit.request().is_awaited.into());
        let (request, reply_sender) = unwrap_envelope(permit.request().clone());
        let (dispatch, started_at, now) = (permit.dispatch(), permit.started_at(), self.clock.now());
        let (feedback, body_bytes) = match &result {
            Ok(response) => {
                self.cookie_jar.store_cookies(&response.headers, &request.url, now);
                (Feedback::from_response(response, now), response.body.as_ref().map_or(0, |body| body.byte_count()))
            }
            Err(error) => (Feedback::from(error), 0),
        };
        reservation.reserve_result(body_bytes);
        self.client_pool.record_attempt(request.url.host(), report, result.as_ref().err());
        let holds_host = reply_sender.is_none()
            && request.payload.continues_redirects()
            && result.as_ref().is_ok_and(|response| self.redirect_cookies.record_response(&request.url, response, now));
        if holds_host {
            self.scheduler.hold_host(request.url.host());
        }
        let (mut retry_decision, politeness_state) = self.scheduler.complete_request(now, permit, feedback);
        if result.is_err() && self.request_limits.is_past_stop_deadline() {
            // The stop ended the download, so the request is dropped like a queued one and does not fail.
            retry_decision = RetryDecision::Retry;
        }
        let event = FetcherEvent::Completed(Box::new(FetchResult {
            request,
            retry_decision,
            politeness_state,
            dispatch,
            elapsed: now.since(started_at),
            result,
            holds_host,
            reservation,
        }));
        match reply_sender {
            Some(reply_sender) => reply_sender.send(event),
            None => on_event(event),
        }
    }
}

/// Allows a burst of 10 ms of requests. With a smaller burst, timer latency would reduce a high `rate` by a tenth.
fn create_rate_limiter(rate: Rate) -> Option<DefaultDirectRateLimiter> {
    let burst = NonZeroU32::new((rate.per_second() / 100.0).ceil() as u32)?;
    Some(RateLimiter::direct(Quota::with_period(Duration::from_secs_f64(1.0 / rate.per_second()))?.allow_burst(burst)))
}

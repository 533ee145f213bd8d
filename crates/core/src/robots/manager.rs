//! The cache of robots.txt policies, and the only source of requests that the scheduler accepts.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use mannerly_robots::Robots;

use super::loaded_rules::LoadedRules;
use super::policy::RobotsPolicy;
use crate::model::outcome::Outcome;
use crate::model::state::{RobotsFetch, StoredRobotsFile};
use crate::model::usage::{Signal, Use};
use crate::request::{FetchRequest, RequestKind};
use crate::settings::Denied;
use crate::{BoundedCache, PageUrl, Timestamp, get_host_key};

/// How long the last stored file, or a permanent error, stands in for an unreachable robots.txt.
pub const FALLBACK_LIFETIME: Duration = Duration::from_secs(300);
const INACTIVE_CACHE_BYTES: usize = 16 << 20;

/// A request that robots.txt permits, or a request for robots.txt itself. Only [`RobotsManager`] creates one.
#[derive(Debug)]
pub struct AuthorizedRequest<P>(FetchRequest<P>);

impl<P> AuthorizedRequest<P> {
    pub fn into_inner(self) -> FetchRequest<P> {
        self.0
    }

    /// Converts the payload. The URL cannot be changed.
    pub fn map_payload<Q>(self, convert: impl FnOnce(P) -> Q) -> AuthorizedRequest<Q> {
        AuthorizedRequest(self.0.map_payload(convert))
    }

    #[cfg(test)]
    pub(crate) fn without_check(request: FetchRequest<P>) -> Self {
        Self(request)
    }
}

impl<P> Deref for AuthorizedRequest<P> {
    type Target = FetchRequest<P>;

    fn deref(&self) -> &FetchRequest<P> {
        &self.0
    }
}

/// The result of [`RobotsManager::authorize`].
#[derive(Debug)]
pub enum Authorization<P> {
    Granted(AuthorizedRequest<P>),
    Rejected(Outcome),
    /// The origin has no unexpired policy. The request can be submitted again once robots.txt is fetched.
    PolicyMissing(FetchRequest<P>),
}

#[derive(Debug)]
struct CachedPolicy {
    robots_url: PageUrl,
    policy: RobotsPolicy,
    /// If not, `policy` has only the usage signals, and counts as missing until it is inserted again.
    has_rules: bool,
    expires_at: Timestamp,
    is_used: AtomicBool,
    is_expiry_reported: AtomicBool,
}

impl CachedPolicy {
    fn rule_bytes(&self) -> usize {
        self.policy.rules().ok().filter(|_| self.has_rules).map_or(0, Robots::heap_bytes)
    }

    fn clone_without_rules(&self) -> Option<Self> {
        Some(Self {
            robots_url: self.robots_url.clone(),
            policy: self.policy.rules().ok()?.clone_preferences().into(),
            has_rules: false,
            expires_at: self.expires_at,
            is_used: self.is_used.load(Relaxed).into(),
            is_expiry_reported: self.is_expiry_reported.load(Relaxed).into(),
        })
    }

    /// A policy lasts for at least one URL. Otherwise a delay longer than its lifetime would permit no page at all.
    fn is_expired(&self, now: Timestamp) -> bool {
        now >= self.expires_at && self.is_used.load(Relaxed)
    }
}

/// Holds each origin's policy for one agent. It does no I/O, and takes the time as an argument.
#[derive(Debug)]
pub struct RobotsManager {
    agent_token: String,
    denied: Denied,
    purpose: Option<Use>,
    /// By origin. These stay until their host is deactivated, but `loaded_rules` may evict their rules.
    active_policies: HashMap<Arc<str>, Arc<CachedPolicy>>,
    loaded_rules: LoadedRules,
    inactive_policies: BoundedCache<Arc<str>, Arc<CachedPolicy>>,
    /// By host key. A host fetches one robots.txt at a time, so that each file's `Crawl-delay` applies to the request for the next.
    fetching_hosts: HashSet<Arc<str>>,
}

impl RobotsManager {
    /// With a `purpose`, URLs that robots.txt reserves against it are rejected too.
    pub fn new(agent_token: &str, denied: Denied, purpose: Option<Use>) -> Self {
        Self {
            agent_token: agent_token.to_owned(),
            denied,
            purpose,
            active_policies: HashMap::default(),
            loaded_rules: LoadedRules::default(),
            inactive_policies: BoundedCache::new(INACTIVE_CACHE_BYTES),
            fetching_hosts: HashSet::default(),
        }
    }

    pub fn agent_token(&self) -> &str {
        &self.agent_token
    }

    pub fn purpose(&self) -> Option<Use> {
        self.purpose
    }

    /// `robots` saves parsing `file` again, and must have been parsed for this manager's agent.
    pub fn build_policy(&self, file: &StoredRobotsFile, robots: Option<Robots>) -> RobotsPolicy {
        let robots = robots.unwrap_or_else(|| Robots::parse(&file.body, &self.agent_token));
        RobotsPolicy::from_file(file, robots, self.denied)
    }

    /// Replaces the policy for the origin of `robots_url`.
    pub fn insert_policy(&mut self, robots_url: &PageUrl, policy: RobotsPolicy, expires_at: Timestamp) {
        let (is_used, is_expiry_reported) = Default::default();
        let cached = CachedPolicy {
            robots_url: robots_url.clone(),
            policy,
            has_rules: true,
            expires_at,
            is_used,
            is_expiry_reported,
        };
        self.insert_active_policy(robots_url.origin().into(), Arc::new(cached));
    }

    /// Returns whether `origin` has an unexpired policy, which then stays cached at least until the next insertion.
    ///
    /// A policy that expires before `min_expiry` counts as missing, since a newer file is known to exist.
    pub fn activate_policy(&mut self, origin: &str, now: Timestamp, min_expiry: Option<Timestamp>) -> bool {
        if !self.active_policies.contains_key(origin)
            && let Some(cached) = self.inactive_policies.get(origin)
        {
            self.insert_active_policy(origin.into(), cached.clone());
        }
        self.get_unexpired(origin, now).is_some_and(|cached| Some(cached.expires_at) >= min_expiry)
    }

    /// Moves the policies for the `origins` of `host` to a bounded cache, and forgets any fetch in progress.
    pub fn deactivate_host<'a>(&mut self, host: &str, origins: impl IntoIterator<Item = &'a str>) {
        self.fetching_hosts.remove(get_host_key(host));
        for (origin, cached) in origins.into_iter().filter_map(|origin| self.active_policies.remove_entry(origin)) {
            if cached.has_rules {
                let rule_bytes = cached.rule_bytes();
                self.loaded_rules.remove_origin(&origin, rule_bytes);
                self.inactive_policies.insert(origin, cached, 400 + rule_bytes);
            }
        }
    }

    /// The robots.txt URLs of the active policies that expired since the last call. Requests that they authorized
    /// should be cancelled.
    pub fn take_newly_expired(&mut self, now: Timestamp) -> Vec<PageUrl> {
        let expired = self.active_policies.values().filter(|cached| cached.is_expired(now));
        let unreported = expired.filter(|cached| !cached.is_expiry_reported.swap(true, Relaxed));
        unreported.map(|cached| cached.robots_url.clone()).collect()
    }

    /// Returns the first hop of a fetch of `robots_url`, or `None` while its host has another fetch in progress.
    pub fn start_fetch(&mut self, robots_url: PageUrl) -> Option<RobotsFetch> {
        let is_started = self.fetching_hosts.insert(robots_url.host_key().into());
        is_started.then(|| RobotsFetch { url: robots_url.clone(), robots_url, redirect_count: 0 })
    }

    pub fn is_fetching(&self, host: &str) -> bool {
        self.fetching_hosts.contains(get_host_key(host))
    }

    pub fn finish_fetch(&mut self, host: &str) {
        self.fetching_hosts.remove(get_host_key(host));
    }

    /// The request for one hop of `fetch`, which no rule can forbid. It precedes the host's pages.
    pub fn authorize_robots_fetch(&self, fetch: RobotsFetch, max_attempts: u8) -> AuthorizedRequest<RequestKind> {
        let request = FetchRequest::new(fetch.url.clone(), RequestKind::Robots(fetch));
        AuthorizedRequest(FetchRequest { rank: i64::MIN, max_attempts, is_awaited: true, ..request })
    }

    /// Like [`Self::authorize`], but usage signals do not apply, since the file is not content.
    pub fn authorize_tdmrep_fetch<P>(&self, request: FetchRequest<P>, now: Timestamp) -> Authorization<P> {
        let Some(cached) = self.get_unexpired(request.url.origin(), now) else {
            return Authorization::PolicyMissing(request);
        };
        let rejection = cached.policy.check_url(&request.url.to_requested(), None);
        rejection.map_or(Authorization::Granted(AuthorizedRequest(request)), Authorization::Rejected)
    }

    pub fn authorize<P>(&self, mut request: FetchRequest<P>, now: Timestamp) -> Authorization<P> {
        let Some(cached) = self.get_unexpired(request.url.origin(), now) else {
            return Authorization::PolicyMissing(request);
        };
        // Sites disallow their session URLs so that crawlers request the normal form.
        if request.url.is_requested_as_written() && self.check_cached(cached, &request.url.to_requested()).is_some() {
            request.url = request.url.with_written_target(None);
        }
        match self.check_cached(cached, &request.url) {
            Some(outcome) => Authorization::Rejected(outcome),
            None => Authorization::Granted(AuthorizedRequest(request)),
        }
    }

    /// Returns the outcome of `url` if its origin has an unexpired policy that rejects it.
    pub fn check_url(&self, url: &PageUrl, now: Timestamp) -> Option<Outcome> {
        self.check_cached(self.get_unexpired(url.origin(), now)?, url)
    }

    /// Records that a request to `origin` completed, so that its policy may expire.
    pub fn mark_used(&self, origin: &str) {
        if let Some(cached) = self.active_policies.get(origin) {
            cached.is_used.store(true, Relaxed);
        }
    }

    /// The usage signals for `url`, from the policy that authorized it even if that has expired since.
    pub fn get_signals(&self, url: &PageUrl) -> Vec<Signal> {
        self.active_policies.get(url.origin()).map(|cached| cached.policy.get_signals(url)).unwrap_or_default()
    }

    /// Evicts the oldest large rule sets to make room. Their policies still expire, and still give usage signals.
    fn insert_active_policy(&mut self, origin: Arc<str>, cached: Arc<CachedPolicy>) {
        let rule_bytes = cached.rule_bytes();
        if let Some(previous) = self.active_policies.insert(origin.clone(), cached) {
            self.loaded_rules.remove_origin(&origin, previous.rule_bytes());
        }
        self.loaded_rules.insert_origin(&origin, rule_bytes);
        while let Some(origin) = self.loaded_rules.pop_excess_origin() {
            let evicted = self.active_policies.get(&origin).and_then(|cached| cached.clone_without_rules());
            self.active_policies.extend(evicted.map(|cached| (origin, Arc::new(cached))));
        }
    }

    fn get_unexpired(&self, origin: &str, now: Timestamp) -> Option<&CachedPolicy> {
        self.active_policies
            .get(origin)
            .map(|cached| &**cached)
            .filter(|cached| cached.has_rules && !cached.is_expired(now))
    }

    fn check_cached(&self, cached: &CachedPolicy, url: &PageUrl) -> Option<Outcome> {
        cached.policy.check_url(url, self.purpose).inspect(|_| cached.is_used.store(true, Relaxed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::outcome::BlockReason;

    const ORIGIN: &str = "http://a.example";

    fn at_second(second: i64) -> Timestamp {
        Timestamp::from_micros(second * 1_000_000)
    }

    fn build_url(path: &str) -> PageUrl {
        PageUrl::from_normalised(&format!("{ORIGIN}{path}"))
    }

    /// A manager with a policy for `ORIGIN` that expires at second 60.
    fn build_manager(status: u16, denied: Denied) -> RobotsManager {
        let mut manager = RobotsManager::new("bot", denied, None);
        let body = if status == 200 { b"User-agent: bot\nDisallow: /private".to_vec() } else { Vec::new() };
        let policy = manager.build_policy(&StoredRobotsFile { status, fetched_at: at_second(0), body }, None);
        manager.insert_policy(&build_url("/robots.txt"), policy, at_second(60));
        manager
    }

    fn authorize_path(manager: &RobotsManager, path: &str, second: i64) -> Option<Result<(), Outcome>> {
        match manager.authorize(FetchRequest::new(build_url(path), ()), at_second(second)) {
            Authorization::Granted(_) => Some(Ok(())),
            Authorization::Rejected(outcome) => Some(Err(outcome)),
            Authorization::PolicyMissing(_) => None,
        }
    }

    #[test]
    fn a_request_needs_a_policy_that_allows_it() {
        assert_eq!(authorize_path(&RobotsManager::new("bot", Denied::StayOut, None), "/", 0), None);
        let manager = build_manager(200, Denied::StayOut);
        let reason = BlockReason::RobotsRule { line: 2, rule: "Disallow: /private".into() };
        assert_eq!(authorize_path(&manager, "/public", 0), Some(Ok(())));
        assert_eq!(authorize_path(&manager, "/private/1", 0), Some(Err(Outcome::Blocked(reason))));
        let other_origin = FetchRequest::new(PageUrl::from_normalised("https://a.example/public"), ());
        assert!(matches!(manager.authorize(other_origin, at_second(0)), Authorization::PolicyMissing(_)));
    }

    #[test]
    fn a_denied_file_blocks_the_origin_unless_the_setting_allows_it() {
        let blocked = Outcome::Blocked(BlockReason::RobotsDenied { status: 403 });
        assert_eq!(authorize_path(&build_manager(403, Denied::StayOut), "/", 0), Some(Err(blocked)));
        assert_eq!(authorize_path(&build_manager(403, Denied::Allow), "/", 0), Some(Ok(())));
        assert_eq!(authorize_path(&build_manager(404, Denied::StayOut), "/", 0), Some(Ok(())));
    }

    #[test]
    fn a_policy_expires_only_after_its_first_use_and_is_reported_once() {
        let mut manager = build_manager(200, Denied::StayOut);
        assert_eq!(authorize_path(&manager, "/", 600), Some(Ok(())));
        assert_eq!(manager.take_newly_expired(at_second(600)), []);
        manager.mark_used(ORIGIN);
        assert_eq!(authorize_path(&manager, "/", 59), Some(Ok(())));
        assert_eq!(authorize_path(&manager, "/", 60), None);
        assert_eq!(manager.take_newly_expired(at_second(60)), [build_url("/robots.txt")]);
        assert_eq!(manager.take_newly_expired(at_second(61)), []);
    }

    #[test]
    fn a_deactivated_policy_is_restored_unless_a_newer_file_exists() {
        let mut manager = build_manager(200, Denied::StayOut);
        manager.deactivate_host("a.example", [ORIGIN]);
        assert_eq!(authorize_path(&manager, "/", 1), None);
        assert!(manager.activate_policy(ORIGIN, at_second(1), Some(at_second(60))));
        assert_eq!(authorize_path(&manager, "/", 1), Some(Ok(())));
        assert!(!manager.activate_policy(ORIGIN, at_second(1), Some(at_second(61))));
    }

    #[test]
    fn an_evicted_policy_authorizes_nothing_but_keeps_its_signals_and_expiry() {
        let mut manager = RobotsManager::new("bot", Denied::StayOut, None);
        let rules: String = (0..500).map(|index| format!("Disallow: /{index:0>1000}\n")).collect();
        let robots = Robots::parse(format!("User-agent: *\nContent-Signal: search=no\n{rules}").as_bytes(), "bot");
        manager.insert_policy(&build_url("/robots.txt"), robots.clone().into(), at_second(60));
        manager.mark_used(ORIGIN);
        for index in 0..100 {
            let robots_url = PageUrl::from_normalised(&format!("http://b{index}.example/robots.txt"));
            manager.insert_policy(&robots_url, robots.clone().into(), at_second(60));
            assert!(manager.activate_policy(robots_url.origin(), at_second(0), None));
        }
        assert!(!manager.activate_policy(ORIGIN, at_second(0), None));
        assert_eq!(authorize_path(&manager, "/", 0), None);
        assert_eq!(manager.get_signals(&build_url("/")).len(), 1);
        assert_eq!(manager.take_newly_expired(at_second(60)), [build_url("/robots.txt")]);
    }

    #[test]
    fn a_host_fetches_one_file_at_a_time() {
        let mut manager = RobotsManager::new("bot", Denied::StayOut, None);
        let https_url = PageUrl::from_normalised("https://a.example/robots.txt");
        assert!(manager.start_fetch(build_url("/robots.txt")).is_some());
        assert_eq!(manager.start_fetch(https_url.clone()), None);
        manager.finish_fetch("a.example");
        assert_eq!(manager.start_fetch(https_url.clone()).map(|fetch| fetch.url), Some(https_url));
    }
}

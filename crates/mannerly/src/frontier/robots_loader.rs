//! Connects the [`RobotsManager`] to the crawl: it dispatches the manager's fetches, stores their results, and
//! delegates a redirect to the worker that owns its target host.

use mannerly_core::filter::url_filter::UrlFilter;
use mannerly_core::model::fetch_error::FetchError;
use mannerly_core::model::message::HostMessage;
use mannerly_core::model::state::RobotsFetch;
use mannerly_core::model::state::StoredRobotsFile;
use mannerly_core::model::statistics::RobotsVersion;
use mannerly_core::model::suspension::SuspensionCause;
use mannerly_core::robots::{FALLBACK_LIFETIME, RobotsFetchStep, RobotsManager, RobotsPolicy};
use mannerly_core::{PageUrl, Timestamp};
use mannerly_robots::Robots;

use super::dispatcher::Dispatcher;
use super::host::build_suspension;
use super::tables::Tables;
use crate::error::Result;

const MAX_ATTEMPTS: u8 = 4;
/// With a stored file to fall back on, pages need not wait for as many retries.
const MAX_ATTEMPTS_WITH_FALLBACK: u8 = 2;

/// The `Sitemap` lines of a robots.txt file that was just read.
pub(super) struct RobotsSitemaps {
    pub robots_url: PageUrl,
    pub references: Vec<String>,
}

/// Borrows the components that one robots.txt operation changes.
pub(super) struct RobotsLoader<'a> {
    pub manager: &'a mut RobotsManager,
    pub tables: &'a mut Tables,
    pub dispatcher: &'a mut Dispatcher,
    pub filter: &'a UrlFilter,
    /// Output, for the caller to add to the frontier.
    pub sitemaps: &'a mut Vec<RobotsSitemaps>,
    pub now: Timestamp,
}

impl RobotsLoader<'_> {
    /// Returns whether `origin` has an unexpired policy. On a cache miss, requests the file and returns `false`; the
    /// host is marked for dispatch when that fetch ends.
    pub fn ensure_policy(&mut self, host_name: &str, origin: &str) -> Result<bool> {
        let (run, now) = (self.tables.crawl.run, self.now);
        let (state, active_origin) = self.tables.load_host(host_name)?.get_or_insert_origin(origin);
        let has_dispatched_pages = active_origin.dispatched_page_count > active_origin.rendering_page_count;
        // Present if this run has read the file before, on this worker or another.
        let stored_expiry = state.robots_expiry.filter(|(read_in, expires)| *read_in == run && *expires > now);
        let stored_expiry = stored_expiry.map(|(_, expires)| expires);
        if self.manager.activate_policy(origin, now, stored_expiry) {
            return Ok(true);
        }
        let robots_url = PageUrl::from_normalised(&format!("{origin}/robots.txt"));
        if let Some(expires) = stored_expiry
            && let Some(file) = self.tables.get_robots_file(origin)?
        {
            self.manager.insert_policy(&robots_url, self.manager.build_policy(&file, None), expires);
            return Ok(true);
        }
        if has_dispatched_pages {
            // They were authorized under the expired policy.
            self.dispatcher.cancel_host(host_name);
        } else if let Some(fetch) = self.manager.start_fetch(robots_url) {
            self.dispatch_fetch(fetch)?;
        }
        Ok(false)
    }

    /// Sends one hop of a fetch, unless its host is opted out, suspended, or owned by another worker.
    pub fn dispatch_fetch(&mut self, fetch: RobotsFetch) -> Result<()> {
        if !self.tables.owns_url(&fetch.url) {
            return self.delegate_fetch(fetch);
        }
        let (run, host_name) = (self.tables.crawl.run, fetch.url.host());
        let host = self.tables.load_host(host_name)?;
        if self.filter.opt_out.covers(host_name) || host.is_suspended(run, self.now) {
            return match fetch.url.host_key() == fetch.robots_url.host_key() {
                true => self.finish_fetch(&fetch.robots_url),
                false => self.handle_unreachable(
                    &fetch.robots_url,
                    FetchError::RedirectTargetUnavailable { host: host_name.into() },
                ),
            };
        }
        let has_fallback = self.tables.get_robots_file(fetch.robots_url.origin())?.is_some();
        let max_attempts = if has_fallback { MAX_ATTEMPTS_WITH_FALLBACK } else { MAX_ATTEMPTS };
        self.dispatcher.send_request(self.tables, self.manager.authorize_robots_fetch(fetch, max_attempts))
    }

    /// Sends the hops that other workers delegated to this host.
    pub fn dispatch_delegated_fetches(&mut self, host_name: &str) -> Result<()> {
        for fetch in std::mem::take(&mut self.tables.load_host(host_name)?.pending_robots_fetches) {
            let host = self.tables.load_host(host_name)?;
            host.state.robots_fetches.retain(|stored| *stored != fetch);
            if fetch.robots_url.host_key() == &*host.name {
                // The redirects have led back to the first host, so the fetch is local again.
                host.get_or_insert_origin(fetch.robots_url.origin()).0.robots_delegated_in_run = None;
                self.manager.start_fetch(fetch.robots_url.clone());
            }
            self.dispatch_fetch(fetch)?;
        }
        self.tables.hosts.mark_for_dispatch(host_name);
        Ok(())
    }

    /// Continues `fetch` after its last attempt.
    pub fn handle_step(&mut self, fetch: &RobotsFetch, step: RobotsFetchStep) -> Result<()> {
        match step {
            RobotsFetchStep::Redirected(next_fetch) => self.dispatch_fetch(next_fetch),
            RobotsFetchStep::Received { file, robots, lifetime } => {
                self.handle_file(&fetch.robots_url, file, Some(robots), self.now + lifetime)
            }
            RobotsFetchStep::Unreachable(error) => match RobotsPolicy::from_error(fetch, &error) {
                Some(policy) => self.apply_policy(&fetch.robots_url, policy, self.now + FALLBACK_LIFETIME),
                None => self.handle_unreachable(&fetch.robots_url, error),
            },
        }
    }

    /// Stores and applies a received `file`. `robots` is its parsed form, if that is at hand.
    pub fn handle_file(
        &mut self,
        robots_url: &PageUrl,
        file: StoredRobotsFile,
        robots: Option<Robots>,
        expires: Timestamp,
    ) -> Result<()> {
        if !self.tables.owns_url(robots_url) {
            let message =
                HostMessage::RobotsFetched { robots_url: robots_url.clone(), robots_file: file, expires_at: expires };
            self.tables.outbox.send_message(robots_url.host(), message);
            return Ok(());
        }
        self.tables.load_host(robots_url.host())?.state.statistics.record_robots_version(RobotsVersion {
            origin: robots_url.origin().into(),
            status: file.status,
            sha256: (200..300).contains(&file.status).then(|| crate::hash::compute_sha256_hex(&[&file.body])),
            first: file.fetched_at,
            last: file.fetched_at,
        });
        self.apply_file(robots_url, &file, robots, expires)?;
        self.tables.put_robots_file(robots_url.origin(), file);
        Ok(())
    }

    /// Falls back on the stored file. Without one, suspends the origin, whose URLs stay queued.
    pub fn handle_unreachable(&mut self, robots_url: &PageUrl, error: FetchError) -> Result<()> {
        if !self.tables.owns_url(robots_url) {
            let message = HostMessage::RobotsUnreachable { robots_url: robots_url.clone(), cause: error };
            self.tables.outbox.send_message(robots_url.host(), message);
            return Ok(());
        }
        tracing::info!(url = %robots_url, %error, "robots.txt is unreachable");
        if let Some(file) = self.tables.get_robots_file(robots_url.origin())? {
            return self.apply_file(robots_url, &file, None, self.now + FALLBACK_LIFETIME);
        }
        let (run, reason) = (
            self.tables.crawl.run,
            SuspensionCause::RobotsUnreachable { robots_url: robots_url.clone(), cause: error },
        );
        let origin = self.tables.load_host(robots_url.host())?.get_or_insert_origin(robots_url.origin()).0;
        origin.suspension = Some(build_suspension(origin.suspension.as_ref(), reason, run, self.now));
        self.finish_fetch(robots_url)
    }

    pub fn finish_fetch(&mut self, robots_url: &PageUrl) -> Result<()> {
        self.manager.finish_fetch(robots_url.host());
        let host = self.tables.load_host(robots_url.host())?;
        host.get_or_insert_origin(robots_url.origin()).0.robots_delegated_in_run = None;
        self.tables.hosts.mark_for_dispatch(robots_url.host());
        Ok(())
    }

    /// The owner of the target host sends the request, within that host's delay, and sends the result back.
    fn delegate_fetch(&mut self, fetch: RobotsFetch) -> Result<()> {
        if self.tables.owns_url(&fetch.robots_url) {
            self.finish_fetch(&fetch.robots_url)?;
            let run = self.tables.crawl.run;
            let origin =
                self.tables.load_host(fetch.robots_url.host())?.get_or_insert_origin(fetch.robots_url.origin()).0;
            origin.robots_delegated_in_run = Some(run);
        }
        self.tables.outbox.send_message(fetch.url.clone().host(), HostMessage::RobotsFetch(fetch));
        Ok(())
    }

    fn apply_file(
        &mut self,
        robots_url: &PageUrl,
        file: &StoredRobotsFile,
        robots: Option<Robots>,
        expires: Timestamp,
    ) -> Result<()> {
        let expiry = Some((self.tables.crawl.run, expires));
        self.tables.load_host(robots_url.host())?.get_or_insert_origin(robots_url.origin()).0.robots_expiry = expiry;
        self.apply_policy(robots_url, self.manager.build_policy(file, robots), expires)
    }

    fn apply_policy(&mut self, robots_url: &PageUrl, policy: RobotsPolicy, expires: Timestamp) -> Result<()> {
        let host = self.tables.load_host(robots_url.host())?;
        let origin = host.get_or_insert_origin(robots_url.origin()).0;
        origin.crawl_delay = policy.crawl_delay();
        // Only a page can show that an origin whose requests failed has recovered.
        origin.suspension.take_if(|suspension| !matches!(suspension.reason, SuspensionCause::Host { .. }));
        let max_crawl_delay = host.state.origins.iter().map(|origin| origin.crawl_delay).max().unwrap_or_default();
        if std::mem::replace(&mut host.state.politeness_state.crawl_delay, max_crawl_delay) != max_crawl_delay {
            self.dispatcher.send_crawl_delay(host.name.clone(), host.state.politeness_state);
        }
        if let Ok(robots) = policy.rules()
            && self.filter.settings.sitemaps
            && self.filter.scope.is_seed_host(robots_url)
        {
            self.sitemaps
                .push(RobotsSitemaps { robots_url: robots_url.clone(), references: robots.sitemaps().to_vec() });
        }
        self.manager.insert_policy(robots_url, policy, expires);
        self.finish_fetch(robots_url)
    }
}

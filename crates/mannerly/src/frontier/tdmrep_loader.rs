//! With `--purpose`, fetches each origin's `/.well-known/tdmrep.json` before its pages.
//!
//! Each hop is a request like any other: robots.txt must allow it, and the scheduler delays it.

use std::time::Duration;

use mannerly_core::PageUrl;
use mannerly_core::model::state::{RobotsFetch, StoredRobotsFile};
use mannerly_core::request::{FetchRequest, RequestKind};
use mannerly_core::robots::tdmrep::{self, TdmRules};
use mannerly_core::robots::{Authorization, RobotsFetchStep};

use super::host::TdmRepState;
use super::robots_loader::RobotsLoader;
use super::tables::OwnedHosts;
use crate::error::Result;

const LIFETIME: Duration = Duration::from_secs(24 * 3600);
const MAX_ATTEMPTS: u8 = 3;

/// Whether an origin's pages can be dispatched.
pub(super) enum Readiness {
    Ready,
    /// The host is marked for dispatch when the request ends.
    AwaitingResponse,
    /// A redirect leads to an origin whose robots.txt is being fetched. The caller must try again.
    AwaitingPolicy,
}

pub(super) struct TdmRepLoader<'a>(pub RobotsLoader<'a>);

impl TdmRepLoader<'_> {
    /// Loads the rules of `origin`, or takes the next step towards that.
    pub fn ensure_rules(&mut self, origin: &str) -> Result<Readiness> {
        if self.0.manager.purpose().is_none() {
            return Ok(Readiness::Ready);
        }
        let file_url = PageUrl::from_normalised(&format!("{origin}{}", tdmrep::PATH));
        let (run, now) = (self.0.tables.crawl.run, self.0.now);
        let (state, active_origin) = self.0.tables.load_host(file_url.host())?.get_or_insert_origin(origin);
        let is_current = state.tdmrep_expiry.is_some_and(|(read_in, expires_at)| read_in == run && expires_at > now);
        match &active_origin.tdmrep {
            TdmRepState::Loaded(_) if is_current => Ok(Readiness::Ready),
            TdmRepState::Fetching => Ok(Readiness::AwaitingResponse),
            TdmRepState::Redirected(fetch) => {
                let fetch = fetch.clone();
                self.dispatch_hop(fetch)
            }
            // This run has read the file before, on this worker or another.
            TdmRepState::Unknown if is_current => self.load_stored_rules(&file_url),
            _ => self.dispatch_hop(RobotsFetch { url: file_url.clone(), robots_url: file_url, redirect_count: 0 }),
        }
    }

    /// Continues `fetch` after its last attempt.
    pub fn handle_step(&mut self, fetch: &RobotsFetch, step: RobotsFetchStep) -> Result<()> {
        let file_url = &fetch.robots_url;
        match step {
            RobotsFetchStep::Redirected(next_fetch) => self.set_state(file_url, TdmRepState::Redirected(next_fetch))?,
            RobotsFetchStep::Received { file, .. } => _ = self.finish_fetch(file_url, Some(file))?,
            RobotsFetchStep::Unreachable(error) => {
                tracing::info!(url = %file_url, %error, "tdmrep.json is unreachable");
                self.finish_fetch(file_url, None)?;
            }
        }
        self.0.tables.hosts.mark_for_dispatch(file_url.host());
        Ok(())
    }

    /// Lets the next dispatch repeat a hop that the fetcher did not send.
    pub fn handle_cancellation(&mut self, fetch: RobotsFetch) -> Result<()> {
        self.handle_step(&fetch.clone(), RobotsFetchStep::Redirected(fetch))
    }

    fn dispatch_hop(&mut self, fetch: RobotsFetch) -> Result<Readiness> {
        let (url, file_url) = (fetch.url.clone(), fetch.robots_url.clone());
        if url.origin() != file_url.origin() {
            if !self.can_follow_redirect(&fetch)? {
                tracing::warn!("{file_url} is not read: it redirects to a host that this worker cannot request now");
                return self.finish_fetch(&file_url, None);
            }
            if !self.0.ensure_policy(url.host(), url.origin())? {
                return Ok(Readiness::AwaitingPolicy);
            }
        }
        let request = FetchRequest::new(url, RequestKind::TdmRep(fetch));
        let request = FetchRequest { rank: i64::MIN + 1, max_attempts: MAX_ATTEMPTS, is_awaited: true, ..request };
        match self.0.manager.authorize_tdmrep_fetch(request, self.0.now) {
            Authorization::Granted(request) => {
                self.0.dispatcher.send_request(self.0.tables, request)?;
                self.set_state(&file_url, TdmRepState::Fetching).map(|()| Readiness::AwaitingResponse)
            }
            Authorization::Rejected(_) => self.finish_fetch(&file_url, None),
            Authorization::PolicyMissing(_) => Ok(Readiness::AwaitingPolicy),
        }
    }

    /// In a cluster, another host may belong to another worker at any time.
    fn can_follow_redirect(&mut self, RobotsFetch { url, robots_url: file_url, .. }: &RobotsFetch) -> Result<bool> {
        let (run, now, tables) = (self.0.tables.crawl.run, self.0.now, &mut *self.0.tables);
        let is_owned = tables.owned_hosts() == OwnedHosts::All || url.host_key() == file_url.host_key();
        if !is_owned || self.0.filter.opt_out.covers(url.host()) {
            return Ok(false);
        }
        let host = tables.load_host(url.host())?;
        Ok(!host.is_suspended(run, now) && host.state.find_suspension(url.origin(), run).is_none())
    }

    /// Without a `file`, the one that an earlier run stored stays in effect.
    fn finish_fetch(&mut self, file_url: &PageUrl, file: Option<StoredRobotsFile>) -> Result<Readiness> {
        file.into_iter().for_each(|file| self.0.tables.put_robots_file(file_url.as_str(), file));
        let expiry = (self.0.tables.crawl.run, self.0.now + LIFETIME);
        self.0.tables.load_host(file_url.host())?.get_or_insert_origin(file_url.origin()).0.tdmrep_expiry =
            Some(expiry);
        self.load_stored_rules(file_url)
    }

    /// The file is stored beside the robots.txt files, with its whole URL as the key.
    fn load_stored_rules(&mut self, file_url: &PageUrl) -> Result<Readiness> {
        let body = self.0.tables.get_robots_file(file_url.as_str())?.map(|file| file.body).unwrap_or_default();
        self.set_state(file_url, TdmRepState::Loaded(Box::new(TdmRules::parse(&body)))).map(|()| Readiness::Ready)
    }

    fn set_state(&mut self, file_url: &PageUrl, state: TdmRepState) -> Result<()> {
        self.0.tables.load_host(file_url.host())?.get_or_insert_origin(file_url.origin()).1.tdmrep = state;
        Ok(())
    }
}

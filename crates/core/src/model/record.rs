//! The stored state of one URL. A record is the queue entry, the deduplication entry and the result.

use std::cmp::Reverse;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::content::ContentOptions;
use crate::model::fetch_error::FetchError;
use crate::model::login::AccountAction;
use crate::model::outcome::{Change, Outcome, SkipReason};
use crate::model::outlinks::OutlinkKind;
use crate::model::rendering::Rendering;
use crate::model::state::CrawlState;
use crate::model::trap::{MAX_REDIRECTS, TrapEvidence};
use crate::model::usage::Signal;
use crate::{PageUrl, Timestamp, WrittenTarget, is_default};

/// One URL's stored state. The serde form is the store's format: add fields with defaults, and never rename one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UrlRecord {
    /// Its position in the queue, lowest first. `None` if it is not queued.
    #[serde(skip)]
    pub rank: Option<Rank>,
    #[serde(rename = "route")]
    pub discovery_path: DiscoveryPath,
    /// The latest outcome. A requeued record keeps it until the next response.
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Outcome,
    /// Every discovery of it was low-value: only unproductive pages link to it.
    #[serde(rename = "only_from_repeats", skip_serializing_if = "is_default")]
    pub is_low_value: bool,
    /// The trap guard accepted it as a sample of a pattern that is cut.
    #[serde(skip_serializing_if = "is_default")]
    pub is_trap_sample: bool,
    /// A second productive page linked to it while the trap guard held it back, so it is not a view of its referrer.
    #[serde(skip_serializing_if = "is_default")]
    pub has_other_referrers: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_sitemap: bool,
    /// It is a subresource of a page.
    #[serde(skip_serializing_if = "is_default")]
    pub is_asset: bool,
    /// A program added it as a seed while the crawl ran.
    #[serde(skip_serializing_if = "is_default")]
    pub is_added_seed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub priority: i16,
    #[serde(rename = "cookie", skip_serializing_if = "is_default")]
    pub cookie_redirect: CookieRedirect,
    /// What the label of a link to it says that it does. Set only in a crawl with credentials.
    #[serde(skip_serializing_if = "is_default")]
    pub labelled_action: Option<AccountAction>,
    /// The form in which it was discovered, while a request may need that.
    #[serde(skip_serializing_if = "is_default")]
    pub written_target: Option<Arc<WrittenTarget>>,
    #[serde(rename = "visit", skip_serializing_if = "is_default")]
    pub fetch_state: Option<Box<FetchState>>,
}

/// The shortest known path from a seed to a URL.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct DiscoveryPath {
    /// The last pass in which this path was traversed.
    #[serde(skip_serializing_if = "is_default")]
    pub pass: u32,
    pub depth: u32,
    /// The number of redirects, sitemap entries and asset references since the last link.
    #[serde(skip_serializing_if = "is_default")]
    pub hops: u16,
    #[serde(skip_serializing_if = "is_default")]
    pub nofollow: bool,
    #[serde(rename = "from", skip_serializing_if = "is_default")]
    pub referrer: Option<PageUrl>,
}

impl DiscoveryPath {
    /// Returns the path to an outlink of `kind` on `page`, where `self` is the path to `page`.
    pub fn extend_by(&self, page: &PageUrl, kind: OutlinkKind) -> Self {
        let (depth, hops) = match kind {
            OutlinkKind::Link | OutlinkKind::Nofollow => (self.depth.saturating_add(1), 0),
            // Also counts as a hop, so that the redirect limit ends an infinite chain of style sheets.
            OutlinkKind::Asset => (self.depth.saturating_add(1), self.hops.saturating_add(1)),
            OutlinkKind::Redirect | OutlinkKind::Sitemap => (self.depth, self.hops.saturating_add(1)),
        };
        Self { pass: self.pass, depth, hops, nofollow: kind == OutlinkKind::Nofollow, referrer: Some(page.clone()) }
    }

    /// The order is total, so the shortest path does not depend on the order in which responses arrive.
    pub fn is_shorter_than(&self, other: &Self) -> bool {
        (self.get_length(), &self.referrer) < (other.get_length(), &other.referrer)
    }

    /// Returns a sort key of every field that the paths to the URL's outlinks depend on.
    pub fn get_length(&self) -> impl Ord + use<> {
        (self.nofollow, self.hops > MAX_REDIRECTS, Reverse(self.pass), self.depth, self.hops)
    }
}

/// Tracks whether a URL in a redirect loop may be requested once more because the loop set a cookie.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CookieRedirect {
    #[default]
    None,
    /// This URL's redirect, or an earlier one in the chain, set a cookie.
    Set,
    #[serde(rename = "asked_again")]
    Repeated,
}

/// A position in the queue, ordered by tier, then priority, then the pass of the last fetch, then depth.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(pub i64);

#[derive(Debug, Clone, Copy)]
pub enum Tier {
    /// A suspension kept it queued through the previous pass.
    Overdue = -2,
    FetchedBefore = -1,
    New = 0,
    /// Its last attempt failed, so it must not delay other URLs.
    Failing = 1,
    /// The trap guard suspects its pattern.
    Deferred = 2,
}

/// The results of the requests for a URL.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FetchState {
    /// The last pass in which a request determined the outcome.
    #[serde(rename = "settled_in", skip_serializing_if = "is_default")]
    pub completed_in_pass: Option<u32>,
    /// The number of requests since it was last enqueued.
    #[serde(rename = "tries")]
    pub attempt_count: u8,
    #[serde(rename = "answer", skip_serializing_if = "is_default")]
    pub response: Option<ResponseMetadata>,
    /// From the last successful response. Later failures do not clear it.
    #[serde(skip_serializing_if = "is_default")]
    pub content: Option<Content>,
    #[serde(skip_serializing_if = "is_default")]
    pub change: Option<Change>,
    /// A 404, a 410 or a redirect has been received since the last successful response. Later errors do not clear this.
    #[serde(rename = "is_away", skip_serializing_if = "is_default")]
    pub is_gone_or_moved: bool,
    /// An earlier pass had already reported it as gone.
    #[serde(rename = "is_long_gone", skip_serializing_if = "is_default")]
    pub was_already_gone: bool,
}

/// The last response other than a 304.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ResponseMetadata {
    pub status: u16,
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub content_type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: Option<u64>,
    pub at: Timestamp,
    #[serde(rename = "ms")]
    pub elapsed_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub redirect_to: Option<PageUrl>,
}

/// What was parsed from a successful response.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    #[serde(skip_serializing_if = "is_default")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub canonical: Option<PageUrl>,
    /// `canonical` is from a `Link` header, so a 304 can replace it.
    #[serde(skip_serializing_if = "is_default")]
    pub is_canonical_from_header: bool,
    /// All its links are known to be `nofollow` by its markup, whatever the headers say.
    #[serde(skip_serializing_if = "is_default")]
    pub is_nofollow_in_body: bool,
    /// Its `Content-Type`, once an error response has replaced its own in the record.
    #[serde(skip_serializing_if = "is_default")]
    pub saved_content_type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub noindex: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub scripted: bool,
    /// Set only in a crawl with credentials.
    #[serde(skip_serializing_if = "is_default")]
    pub has_logout_link: bool,
    /// Set if the page is nothing but a meta refresh or a `Refresh` header.
    #[serde(skip_serializing_if = "is_default")]
    pub refresh_target: Option<PageUrl>,
    /// The entries of a sitemap or a feed that gave no URL.
    #[serde(skip_serializing_if = "is_default")]
    pub dropped_entry_count: u32,
    /// It is unproductive: it had no new indexable text, and has not led to a page that had.
    #[serde(skip_serializing_if = "is_default")]
    pub is_repeat: bool,
    /// It is unproductive, and has the relative link by which it was reached, which leads to a subdirectory.
    #[serde(skip_serializing_if = "is_default")]
    pub is_recursive: bool,
    /// A hash of its text and outlinks.
    pub hash: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub validators: Validators,
    /// A hash of its title and text only, used to detect duplicates.
    #[serde(rename = "text", skip_serializing_if = "is_default")]
    pub text_hash: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub usage: Vec<Signal>,
    /// The options under which it was parsed.
    #[serde(rename = "recipe", skip_serializing_if = "is_default")]
    pub content_options: ContentOptions,
    /// Its body was not downloaded, so it has no title or outlinks.
    #[serde(rename = "is_unread", skip_serializing_if = "is_default")]
    pub is_body_skipped: bool,
    /// [`CrawlState::agent_change_count`] when it was parsed, since meta tags can address a specific user agent.
    #[serde(rename = "agent_changes", skip_serializing_if = "is_default")]
    pub agent_change_count: u32,
    /// The store holds an extract of it.
    #[serde(skip_serializing_if = "is_default")]
    pub has_extract: bool,
    /// Present if it was passed to the browser.
    #[serde(skip_serializing_if = "is_default")]
    pub rendering: Option<Box<Rendering>>,
}

impl Content {
    /// Falls back to the validators if only one of the two bodies was downloaded, since the hashes are then
    /// incomparable.
    fn differs_from(&self, earlier: &Self) -> bool {
        if self.is_body_skipped == earlier.is_body_skipped {
            self.hash != earlier.hash
        } else {
            self.validators != earlier.validators
        }
    }

    /// Clears the parsed content, and the validators so that a 304 cannot confirm it.
    pub fn withhold(&mut self) {
        let Self { noindex, is_repeat, hash, usage, .. } = std::mem::take(self);
        *self = Self { noindex, is_repeat, hash, usage, ..Self::default() };
    }
}

/// The validators for a conditional request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Validators {
    #[serde(skip_serializing_if = "is_default")]
    pub etag: Option<String>,
    #[serde(rename = "modified", skip_serializing_if = "is_default")]
    pub last_modified: Option<String>,
}

impl UrlRecord {
    pub fn response(&self) -> Option<&ResponseMetadata> {
        self.fetch_state.as_ref()?.response.as_ref()
    }

    pub fn content(&self) -> Option<&Content> {
        self.fetch_state.as_ref()?.content.as_ref()
    }

    /// The redirect's target, if the outcome is a redirect.
    pub fn redirect_target(&self) -> Option<&PageUrl> {
        self.response()?.redirect_to.as_ref().filter(|_| self.outcome == Outcome::Redirected)
    }

    /// Where its last response moves the scope if it is a seed: the target of a redirect, or of a page's only refresh.
    pub fn get_move_target(&self) -> Option<&PageUrl> {
        let refresh_target = || self.content().filter(|_| self.is_known_page())?.refresh_target.as_ref();
        self.response()?.redirect_to.as_ref().or_else(refresh_target)
    }

    pub fn attempt_count(&self) -> u8 {
        self.fetch_state.as_ref().map_or(0, |fetch_state| fetch_state.attempt_count)
    }

    pub fn is_completed_in(&self, pass: u32) -> bool {
        self.fetch_state.as_ref().is_some_and(|fetch_state| fetch_state.completed_in_pass == Some(pass))
    }

    /// Whether it is a seed of `pass`, or the target of a seed's redirect.
    pub fn is_seed(&self, pass: u32) -> bool {
        self.discovery_path.depth == 0
            && self.discovery_path.pass == pass
            && (self.discovery_path.referrer.is_none() || !self.is_sitemap)
    }

    /// Whether it has been fetched, and has not since been reported as gone or moved.
    pub fn is_known_page(&self) -> bool {
        self.fetch_state
            .as_ref()
            .is_some_and(|fetch_state| fetch_state.content.is_some() && !fetch_state.is_gone_or_moved)
    }

    /// The content of a page that is fetched, or whose last attempt failed in a way that says nothing about the page.
    pub fn current_content(&self) -> Option<&Content> {
        let is_current = match &self.outcome {
            Outcome::Failed(error) => {
                let is_client_error =
                    |status| (400..500).contains(&status) && ![407, 408, 421, 425, 429].contains(&status);
                self.is_known_page() && !matches!(error, FetchError::Status(status) if is_client_error(*status))
            }
            outcome => *outcome == Outcome::Fetched,
        };
        self.content().filter(|_| is_current)
    }

    /// The validators, or empty ones unless the stored response is a complete 2xx that a 304 could confirm.
    pub fn validators(&self) -> Validators {
        let is_success = self.response().is_some_and(|response| (200..300).contains(&response.status));
        let complete_content = self.content().filter(|content| is_success && !content.truncated);
        complete_content.map(|content| content.validators.clone()).unwrap_or_default()
    }

    /// Returns [`Self::validators`] if the stored content was parsed for the current user agent, under options that
    /// cover the current ones. Otherwise returns empty validators.
    pub fn get_reusable_validators(&self, crawl: &CrawlState) -> Validators {
        let covers = |content: &Content| {
            content.content_options.covers(&crawl.content_options)
                && content.agent_change_count == crawl.agent_change_count
        };
        let is_covered = self.content().is_some_and(covers);
        if is_covered { self.validators() } else { Validators::default() }
    }

    pub fn content_mut(&mut self) -> Option<&mut Content> {
        self.fetch_state.as_mut()?.content.as_mut()
    }

    pub fn enqueue(&mut self, tier: Tier) {
        let rank = ((tier as i64) << 52) - (i64::from(self.priority) << 32) + i64::from(self.discovery_path.depth);
        // The stalest page goes first, so that refreshes under a page limit reach every page in turn.
        let last_pass = self.fetch_state.as_ref().and_then(|fetch_state| fetch_state.completed_in_pass);
        let last_pass = last_pass.filter(|_| matches!(tier, Tier::FetchedBefore)).unwrap_or(0);
        self.rank = Some(Rank(rank + (i64::from(last_pass.min(1 << 19)) << 12)));
    }

    /// Whether it is queued in [`Tier::Deferred`].
    pub fn is_deferred(&self) -> bool {
        self.rank.is_some_and(|rank| (rank.0 + (1 << 51)) >> 52 == Tier::Deferred as i64)
    }

    /// The evidence against its pattern, if it is skipped for that.
    pub fn get_trap_evidence(&self) -> Option<&Arc<TrapEvidence>> {
        match (&self.outcome, self.rank) {
            (Outcome::Skipped(SkipReason::TrapPattern(evidence)), None) => Some(evidence),
            _ => None,
        }
    }

    /// Enqueues it and resets its attempt count.
    pub fn enqueue_with_new_attempts(&mut self, tier: Tier) {
        match &mut self.fetch_state {
            Some(fetch_state) => fetch_state.attempt_count = 0,
            None => self.outcome = Outcome::Pending,
        }
        self.enqueue(tier);
    }

    /// Enqueues a completed record so that the next request reproduces the row and the body of the last one.
    pub fn reset_for_refetch(&mut self) {
        self.fetch_state.take_if(|fetch_state| fetch_state.change == Some(Change::New));
        if let Some(fetch_state) = &mut self.fetch_state {
            fetch_state.completed_in_pass = None;
            if let (Some(content), Some(Change::Changed)) = (&mut fetch_state.content, fetch_state.change) {
                (content.validators, content.hash) = (Validators::default(), !content.hash);
            }
        }
        self.enqueue_with_new_attempts(Tier::Overdue);
    }

    /// Resets the change that the previous pass found. Called at the start of a pass.
    pub fn reset_change(&mut self) {
        if let Some(fetch_state) = &mut self.fetch_state {
            fetch_state.was_already_gone = fetch_state.change == Some(Change::Gone);
            fetch_state.change =
                fetch_state.change.map(|_| if fetch_state.was_already_gone { Change::Gone } else { Change::Unchanged });
        }
    }

    /// Returns how it differs from the previous pass, or `None` if it does not.
    pub fn get_reportable_change(&self) -> Option<Change> {
        let fetch_state = self.fetch_state.as_ref()?;
        fetch_state
            .change
            .filter(|change| *change != Change::Unchanged && !(*change == Change::Gone && fetch_state.was_already_gone))
    }

    pub fn record_attempt(&mut self) {
        let fetch_state = self.fetch_state.get_or_insert_default();
        fetch_state.attempt_count = fetch_state.attempt_count.saturating_add(1);
    }

    /// Dequeues it with `outcome`, without a request. A page that was fetched before never becomes skipped.
    pub fn reject(&mut self, outcome: Outcome) {
        self.rank = None;
        if !(self.is_known_page() && matches!(outcome, Outcome::Skipped(_))) {
            self.outcome = outcome;
        }
    }

    /// Replaces the discovery path, and adjusts the rank to the new depth.
    pub fn set_discovery_path(&mut self, discovery_path: DiscoveryPath) {
        let depth_difference = i64::from(discovery_path.depth) - i64::from(self.discovery_path.depth);
        self.rank = self.rank.map(|rank| Rank(rank.0 + depth_difference));
        self.discovery_path = discovery_path;
    }

    /// The key of the counter that counts this record.
    pub fn counter_key(&self) -> &'static str {
        match (&self.outcome, self.rank) {
            (Outcome::Fetched, Some(_)) => crate::model::counters::QUEUED_AGAIN,
            (_, Some(_)) => crate::model::counters::QUEUED,
            (outcome, None) => outcome.counter_key(),
        }
    }

    /// Applies the result of the final attempt for this URL in `pass`, and dequeues it.
    pub fn apply_result(
        &mut self,
        pass: u32,
        outcome: Outcome,
        response: Option<ResponseMetadata>,
        content: Option<Content>,
    ) {
        // A redirect that only set a cookie does not count as a move.
        let was_known = self.is_known_page() || (self.cookie_redirect == CookieRedirect::Repeated && content.is_some());
        let fetch_state = self.fetch_state.get_or_insert_default();
        let status = response.as_ref().map(|response| response.status);
        let earlier_target = fetch_state.response.as_ref().and_then(|response| response.redirect_to.as_ref());
        let target = response.as_ref().and_then(|response| response.redirect_to.as_ref());
        let is_gone = matches!(status, Some(404 | 410));
        let is_new_move = was_known
            || fetch_state.change == Some(Change::Gone)
            || earlier_target.is_some_and(|earlier| Some(earlier) != target);
        fetch_state.change = match (&fetch_state.content, &content) {
            (None, Some(_)) => Some(Change::New),
            (Some(_), Some(_)) if !was_known => Some(Change::New),
            // It was requested again in this pass only to download its body.
            (Some(earlier), Some(_)) if earlier.is_body_skipped && fetch_state.completed_in_pass == Some(pass) => {
                fetch_state.change
            }
            (Some(earlier), Some(now)) if now.differs_from(earlier) => Some(Change::Changed),
            (Some(_), None) if is_gone => Some(Change::Gone),
            (Some(_), None) if target.is_some() && is_new_move => Some(Change::Changed),
            (Some(_), _) if was_known => Some(Change::Unchanged),
            _ => fetch_state.change,
        };
        if response.is_some() && !(status == Some(304) && outcome == Outcome::Fetched) {
            fetch_state.is_gone_or_moved |= fetch_state.content.is_some() && (target.is_some() || is_gone);
            let previous = std::mem::replace(&mut fetch_state.response, response);
            if let (Some(stored), Some(previous)) = (&mut fetch_state.content, previous)
                && (200..300).contains(&previous.status)
            {
                stored.saved_content_type = previous.content_type;
            }
        }
        if content.is_some() {
            (fetch_state.content, fetch_state.is_gone_or_moved) = (content, false);
        }
        fetch_state.completed_in_pass = Some(pass);
        self.outcome = outcome;
        self.rank = None;
    }
}

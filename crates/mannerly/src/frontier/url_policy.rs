//! What the settings and hooks of this run decide about one URL: whether, in which order and how it is requested.

use std::sync::Arc;

use mannerly_core::filter::url_filter::{Role, UrlFilter};
use mannerly_core::login;
use mannerly_core::model::login::AccountAction;
use mannerly_core::model::outcome::{Outcome, SkipReason};
use mannerly_core::model::record::{UrlRecord, Validators};
use mannerly_core::model::state::CrawlState;
use mannerly_core::request::{FetchRequest, PageFetchOptions, RequestKind, SessionUse, SitemapDetection};
use mannerly_core::settings::{LostSession, Pattern, Settings};
use mannerly_core::sitemap::is_llms_txt;
use mannerly_core::{PageUrl, SeedBuffer};

const MAX_PAGE_ATTEMPTS: u8 = 3;

type Hook<T> = Option<Arc<dyn Fn(&PageUrl) -> T + Send + Sync>>;

/// The callbacks of the program that runs the crawl.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub link_filter: Hook<bool>,
    pub priority: Hook<i16>,
}

pub(super) struct UrlPolicy {
    pub filter: UrlFilter,
    pub hooks: Hooks,
    pub has_credentials: bool,
    pub monitors_session: bool,
    allowed_actions: Vec<Pattern>,
    /// See [`PageFetchOptions::converts_files`].
    converts_files: bool,
}

impl UrlPolicy {
    pub fn new(filter: UrlFilter, hooks: Hooks, settings: &Settings, seeds: &SeedBuffer) -> Self {
        let has_credentials = login::has_credentials(settings, seeds);
        let monitors_session = has_credentials && settings.http.lost_session == LostSession::Stop;
        Self {
            filter,
            hooks,
            converts_files: settings.content.markdown,
            has_credentials,
            monitors_session,
            allowed_actions: settings.http.allow_actions.clone(),
        }
    }

    /// Checks every rule except robots.txt and the trap guard.
    pub fn find_skip_reason(&self, pass: u32, url: &PageUrl, record: &UrlRecord) -> Option<SkipReason> {
        let reason = self.filter.get_skip_reason(url, record, pass);
        // Action links are often nofollow too, and that reason would advise the user to give them as seeds.
        let may_be_action = self.has_credentials && matches!(reason, None | Some(SkipReason::Nofollow));
        let action = may_be_action.then(|| self.find_action(url, record)).flatten();
        let is_rejected =
            || record.discovery_path.depth > 0 && self.hooks.link_filter.as_ref().is_some_and(|accepts| !accepts(url));
        action.map(SkipReason::Action).or(reason).or_else(|| is_rejected().then_some(SkipReason::Filtered))
    }

    /// Scripts also send CSRF tokens with requests that only read, so a token does not count here.
    pub fn is_action_subresource(&self, url: &PageUrl) -> bool {
        self.has_credentials
            && matches!(
                self.find_action(url, &UrlRecord::default()),
                Some(AccountAction::Logout | AccountAction::Command)
            )
    }

    fn find_action(&self, url: &PageUrl, record: &UrlRecord) -> Option<AccountAction> {
        let labelled_action = record.labelled_action.filter(|_| record.discovery_path.referrer.is_some());
        let action = login::classify_url(url).or(labelled_action);
        action.filter(|_| !self.allowed_actions.iter().any(|pattern| pattern.0.is_match(url.as_str())))
    }

    /// Builds an unconditional request that precedes the queued pages, and whose result only tests the session.
    pub fn build_probe(&self, url: &PageUrl) -> FetchRequest<RequestKind> {
        let (validators, sitemap) = (Validators::default(), SitemapDetection::Never);
        let options = PageFetchOptions {
            converts_files: false,
            validators,
            sitemap,
            role: Role::InScope,
            tdm_reservation: None,
            session_use: SessionUse::Probe,
        };
        FetchRequest { rank: i64::MIN / 2, ..FetchRequest::new(url.clone(), RequestKind::Page(options)) }
    }

    pub fn get_priority(&self, url: &PageUrl) -> i16 {
        self.hooks.priority.as_ref().map_or(0, |get_priority| get_priority(url))
    }

    /// Builds the request for a queued URL.
    pub fn build_request(&self, crawl: &CrawlState, url: &PageUrl, record: &UrlRecord) -> FetchRequest<RequestKind> {
        let mut options = self.get_fetch_options(url, record);
        if !needs_skipped_body(record, &options) {
            options.validators = record.get_reusable_validators(crawl);
        }
        FetchRequest {
            rank: record.rank.map_or(0, |rank| rank.0),
            max_attempts: MAX_PAGE_ATTEMPTS.saturating_sub(record.attempt_count()).max(1),
            ..FetchRequest::new(url.with_written_target(record.written_target.clone()), RequestKind::Page(options))
        }
    }

    /// Whether the URL was fetched without a body that is now needed, as when an external link comes into scope.
    pub fn lacks_body(&self, url: &PageUrl, record: &UrlRecord) -> bool {
        record.outcome == Outcome::Fetched
            && record.content().is_none_or(|content| content.is_body_skipped)
            && self.filter.get_role(url, record).is_some_and(|role| role != Role::StatusCheck)
            && (record.content().is_none() || needs_skipped_body(record, &self.get_fetch_options(url, record)))
    }

    /// The options of an unconditional request.
    fn get_fetch_options(&self, url: &PageUrl, record: &UrlRecord) -> PageFetchOptions {
        let reads_sitemaps = self.filter.settings.sitemaps;
        let sitemap = if record.is_sitemap || (record.discovery_path.depth == 0 && is_llms_txt(url)) {
            SitemapDetection::Named
        } else if record.discovery_path.depth == 0 || (reads_sitemaps && url.path().contains("sitemap")) {
            SitemapDetection::AnyFormat
        } else if reads_sitemaps {
            SitemapDetection::IfXml
        } else {
            SitemapDetection::Never
        };
        PageFetchOptions {
            validators: Validators::default(),
            sitemap,
            converts_files: self.converts_files,
            role: self.filter.get_accepted_role(url, record),
            tdm_reservation: None,
            session_use: if self.has_credentials { SessionUse::LoggedIn } else { SessionUse::Anonymous },
        }
    }
}

fn needs_skipped_body(record: &UrlRecord, options: &PageFetchOptions) -> bool {
    let content_type = record.response().and_then(|response| response.content_type.as_deref());
    record.content().is_some_and(|content| content.is_body_skipped) && options.parses_body(content_type)
}

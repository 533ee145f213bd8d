//! Applies the scope, the limits, the opt-out list and the fixed trap checks to one URL.

use crate::PageUrl;
use crate::filter::opt_out::OptOut;
use crate::filter::scope::Scope;
use crate::filter::traps;
use crate::model::outcome::SkipReason;
use crate::model::record::UrlRecord;
use crate::model::trap::{MAX_REDIRECTS, Trap};
use crate::settings::{Nofollow, ScopeSettings};

/// The depth that assets may add: a style sheet, one that it imports, and a font of that one.
const MAX_ASSET_DEPTH: u32 = 3;

/// The purpose for which a URL is requested.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is in scope.
    InScope,
    /// It is out of scope, but is a subresource of a page. Its links are not followed.
    Asset,
    /// It is out of scope, and only its status code is needed.
    StatusCheck,
}

/// The settings of one run that apply to individual URLs.
#[derive(Debug)]
pub struct UrlFilter {
    pub scope: Scope,
    pub settings: ScopeSettings,
    pub max_depth: Option<u32>,
    pub opt_out: OptOut,
}

impl UrlFilter {
    /// Returns the reason to skip `url`, if the URL or its discovery path gives one.
    pub fn get_skip_reason(&self, url: &PageUrl, record: &UrlRecord, pass: u32) -> Option<SkipReason> {
        let matches = |pattern: &&crate::settings::Pattern| pattern.0.is_match(url.as_str());
        let Some(role) = self.get_role(url, record) else { return Some(SkipReason::Scope) };
        // Assets and status checks belong to an accepted page, so `--include` and its depth do not exclude them.
        let extra_depth = if self.is_asset(record) { MAX_ASSET_DEPTH } else { u32::from(role == Role::StatusCheck) };
        let needs_include =
            !self.settings.include.is_empty() && !record.is_seed(pass) && !record.is_sitemap && extra_depth == 0;
        if self.opt_out.covers(url.host()) {
            Some(SkipReason::OptOut)
        } else if let Some(pattern) = self.settings.exclude.iter().find(matches) {
            Some(SkipReason::Excluded(pattern.0.to_string()))
        } else if needs_include && !self.settings.include.iter().any(|pattern| matches(&pattern)) {
            Some(SkipReason::NotIncluded)
        } else if let Some(name) = url.find_parameter(&self.settings.ignore_params) {
            Some(SkipReason::IgnoredParameter(name.to_string()))
        } else if record.discovery_path.nofollow && self.settings.nofollow == Nofollow::Obey {
            Some(SkipReason::Nofollow)
        } else if let Some(limit) =
            self.max_depth.filter(|limit| record.discovery_path.depth > limit.saturating_add(extra_depth))
        {
            Some(SkipReason::Depth(limit))
        } else {
            self.check_trap(Trap::Length, || traps::is_too_long(url))
                .or_else(|| self.check_trap(Trap::Redirects, || record.discovery_path.hops > MAX_REDIRECTS))
                .or_else(|| {
                    self.check_trap(Trap::Segments, || {
                        record.discovery_path.referrer.is_some() && traps::has_repeated_segment(url)
                    })
                })
        }
    }

    /// Returns `None` if the URL is out of scope, and is needed neither as an asset nor for a status check.
    pub fn get_role(&self, url: &PageUrl, record: &UrlRecord) -> Option<Role> {
        if self.is_in_scope(url, record) {
            Some(Role::InScope)
        } else if self.is_asset(record) {
            Some(Role::Asset)
        } else {
            self.settings.check_external.then_some(Role::StatusCheck)
        }
    }

    /// Returns the role of a URL that has passed the filter.
    pub fn get_accepted_role(&self, url: &PageUrl, record: &UrlRecord) -> Role {
        let may_leave_scope = self.settings.assets || self.settings.check_external;
        may_leave_scope.then(|| self.get_role(url, record)).flatten().unwrap_or(Role::InScope)
    }

    fn is_asset(&self, record: &UrlRecord) -> bool {
        record.is_asset && self.settings.assets
    }

    fn check_trap(&self, trap: Trap, is_detected: impl FnOnce() -> bool) -> Option<SkipReason> {
        (!self.settings.allow_traps.contains(&trap) && is_detected()).then_some(SkipReason::Trap(trap))
    }

    /// A sitemap may be outside the prefix, and robots.txt may declare one on another host, such as a CDN.
    fn is_in_scope(&self, url: &PageUrl, record: &UrlRecord) -> bool {
        let is_trusted_referrer = |referrer: &PageUrl| {
            (referrer.path() == "/robots.txt" && self.scope.is_seed_host(referrer)) || referrer.origin() == url.origin()
        };
        self.scope.contains(url)
            || record.is_sitemap
                && (self.scope.is_seed_host(url)
                    || self.settings.sitemaps
                        && record.discovery_path.referrer.as_ref().is_some_and(is_trusted_referrer))
    }
}

//! Messages between the workers of a shared crawl. Only a host's owner may change its rows, so other workers send it
//! messages.
//!
//! The serde forms are the store's format: add fields with defaults, and never rename one.

use std::sync::Arc;

use crate::model::fetch_error::FetchError;
use serde::{Deserialize, Serialize};

use crate::model::login::AccountAction;
use crate::model::politeness::PolitenessState;
use crate::model::record::{CookieRedirect, DiscoveryPath};
use crate::model::state::{RobotsFetch, StoredRobotsFile};
use crate::{PageUrl, Timestamp, WrittenTarget, is_default};

/// A message for the worker that owns a host.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HostMessage {
    /// A link to one of the host's URLs.
    #[serde(rename = "offer")]
    DiscoveredUrl(PageUrl, Discovery),
    /// A redirect to one of its URLs, which may be requested again if the redirect set a cookie.
    Redirect(PageUrl, CookieRedirect),
    /// One of its pages has a shorter discovery path, which must be propagated to the page's outlinks.
    #[serde(rename = "pass_on")]
    PropagatePath(PageUrl),
    /// Another host's robots.txt redirects to this host.
    #[serde(rename = "errand")]
    RobotsFetch(RobotsFetch),
    /// Another worker fetched the robots.txt of one of its origins, at the end of a redirect chain.
    #[serde(rename = "robots_read")]
    RobotsFetched {
        #[serde(rename = "file")]
        robots_url: PageUrl,
        #[serde(rename = "copy")]
        robots_file: StoredRobotsFile,
        #[serde(rename = "expires")]
        expires_at: Timestamp,
    },
    /// Another worker failed to fetch the robots.txt of one of its origins.
    RobotsUnreachable {
        #[serde(rename = "file")]
        robots_url: PageUrl,
        cause: FetchError,
    },
    /// The politeness state of a previous owner that lost its lease before it could commit.
    #[serde(rename = "pace")]
    PolitenessState(PolitenessState),
    /// A worker left before its consumer acknowledged this page, so the page must be fetched and streamed again.
    Unacknowledged(PageUrl),
}

/// One discovery of a URL.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Discovery {
    #[serde(rename = "route")]
    pub discovery_path: DiscoveryPath,
    /// The referrer is unproductive or the link is `nofollow`, so it does not exempt the URL from the trap guard.
    #[serde(rename = "is_weak", skip_serializing_if = "is_default")]
    pub is_low_value: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_sitemap: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_asset: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_added_seed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub labelled_action: Option<AccountAction>,
    /// Set only in a message, because a serialized URL does not carry it.
    #[serde(skip_serializing_if = "is_default")]
    pub written_target: Option<Arc<WrittenTarget>>,
}

impl Discovery {
    /// Keeps the shorter path and the stronger flags of both. Returns whether `self` changed.
    pub fn merge(&mut self, other: &Self) -> bool {
        let is_shorter = other.discovery_path.is_shorter_than(&self.discovery_path);
        let get_flags = |discovery: &Self| {
            (
                discovery.is_low_value,
                discovery.is_sitemap,
                discovery.is_asset,
                discovery.is_added_seed,
                discovery.labelled_action,
            )
        };
        let before = get_flags(self);
        if is_shorter {
            self.discovery_path = other.discovery_path.clone();
        }
        self.is_low_value &= other.is_low_value;
        self.is_sitemap |= other.is_sitemap;
        self.is_asset |= other.is_asset;
        self.is_added_seed |= other.is_added_seed;
        self.labelled_action = self.labelled_action.or(other.labelled_action);
        is_shorter || get_flags(self) != before
    }
}

/// An extension of the scope, which every worker must apply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScopeChange {
    /// A seed was added while the crawl ran.
    #[serde(rename = "seed")]
    SeedAdded(PageUrl),
    /// A seed redirected.
    #[serde(rename = "moved")]
    SeedRedirected { from: PageUrl, to: PageUrl },
}

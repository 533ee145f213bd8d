//! The path and query of a URL as a page wrote them, which a server may need in place of the normal form.

use serde::{Deserialize, Serialize};

use super::{parameters, session};

/// A path and query that normalization changed. The serde form is the store's format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrittenTarget {
    pub(super) path_and_query: Box<str>,
    pub usage: TargetUsage,
}

/// When a [`WrittenTarget`] is requested.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetUsage {
    /// Only after the server has rejected the normal form.
    Fallback,
    /// In this pass. It holds a session ID, which will have expired by the next.
    Session,
    /// In every pass. It is signed, or the server has shown that it needs this form.
    Always,
}

impl WrittenTarget {
    pub(super) fn new(path_and_query: &str) -> Self {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let has_session_id = session::is_in_query(query) || session::strip_from_path(path).is_some();
        // A long random `s` is vBulletin's session ID, and also the signature of several image services.
        let is_signature = |name| parameters::is_signature(name) || (name == "s" && has_session_id);
        let usage = if parameters::list_names(query).any(is_signature) {
            TargetUsage::Always
        } else if has_session_id {
            TargetUsage::Session
        } else {
            TargetUsage::Fallback
        };
        Self { path_and_query: path_and_query.into(), usage }
    }

    pub fn is_requested(&self) -> bool {
        self.usage != TargetUsage::Fallback
    }
}

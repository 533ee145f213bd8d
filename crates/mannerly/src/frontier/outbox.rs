//! Uncommitted messages for hosts that other workers own.
//!
//! A message is inserted in the commit of the page that caused it, and deleted in the commit of what it changed.

use std::sync::Arc;

use foldhash::HashMap;
use mannerly_core::model::message::{Discovery, HostMessage, ScopeChange};
use mannerly_core::{BoundedCache, PageUrl, get_host_key};
use mannerly_store::WriteBatch;

const MESSAGES_PER_BATCH: usize = 500;
const SENT_CACHE_BYTES: usize = 16 << 20;

pub(super) struct Outbox {
    messages: HashMap<Arc<str>, Vec<HostMessage>>,
    delivered_ids: Vec<i64>,
    scope_changes: Vec<ScopeChange>,
    /// The best discovery that was recently sent for each URL.
    sent_discoveries: BoundedCache<PageUrl, Discovery>,
}

impl Outbox {
    pub fn new() -> Self {
        let (messages, delivered_ids, scope_changes) = Default::default();
        Self { messages, delivered_ids, scope_changes, sent_discoveries: BoundedCache::new(SENT_CACHE_BYTES) }
    }

    pub fn send_message(&mut self, host: &str, message: HostMessage) {
        self.messages.entry(get_host_key(host).into()).or_default().push(message);
    }

    /// Most links to other hosts repeat, so `discovery` is sent only if it improves on those already sent.
    pub fn send_discovery(&mut self, url: &PageUrl, discovery: Discovery) {
        let mut best = self.sent_discoveries.get(url).cloned();
        if best.as_mut().is_none_or(|best| best.merge(&discovery)) {
            let referrer_bytes = discovery.discovery_path.referrer.as_ref().map_or(0, |page| page.as_str().len());
            let best = best.unwrap_or_else(|| discovery.clone());
            self.sent_discoveries.insert(url.clone(), best, url.as_str().len() + referrer_bytes);
            self.send_message(url.host(), HostMessage::DiscoveredUrl(url.clone(), discovery));
        }
    }

    pub fn broadcast_scope_change(&mut self, change: ScopeChange) {
        self.scope_changes.push(change);
    }

    pub fn mark_delivered(&mut self, batch_id: i64) {
        self.delivered_ids.push(batch_id);
    }

    /// A write batch with only the outbox's changes.
    pub fn build_write_batch(&self) -> WriteBatch<'_> {
        let batches = self
            .messages
            .iter()
            .flat_map(|(host, messages)| messages.chunks(MESSAGES_PER_BATCH).map(|batch| (&**host, batch)));
        WriteBatch {
            messages: batches.collect(),
            acknowledged_message_ids: &self.delivered_ids,
            scope_changes: &self.scope_changes,
            ..WriteBatch::default()
        }
    }

    pub fn acknowledge_commit(&mut self) {
        (self.messages, self.delivered_ids, self.scope_changes) = Default::default();
    }
}

#[cfg(test)]
mod tests {
    use mannerly_core::model::record::DiscoveryPath;

    use super::*;

    #[test]
    fn a_discovery_is_sent_again_only_with_a_shorter_path() {
        let (mut outbox, url) = (Outbox::new(), PageUrl::from_normalised("http://a.example/"));
        let at_depth = |depth| Discovery {
            discovery_path: DiscoveryPath { depth, ..DiscoveryPath::default() },
            ..Discovery::default()
        };
        [3, 3, 4, 2].into_iter().for_each(|depth| outbox.send_discovery(&url, at_depth(depth)));
        assert_eq!(
            outbox.messages["a.example"],
            [3, 2].map(|depth| HostMessage::DiscoveredUrl(url.clone(), at_depth(depth)))
        );
    }
}

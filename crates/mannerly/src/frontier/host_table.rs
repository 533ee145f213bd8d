//! The hosts in memory: the open ones, and others that changed since the last commit. The rest are only in the store.
//!
//! Hosts are stored by host key, and every method accepts any name with that key.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mannerly_core::model::state::HostState;
use mannerly_core::{Timestamp, get_host_key};

use super::host::Host;

#[derive(Default)]
pub(super) struct HostTable {
    hosts: HashMap<Arc<str>, Host>,
    dirty_names: Vec<Arc<str>>,
    open_count: usize,
    /// Hosts that may have requests to dispatch, or may have become idle.
    marked_names: HashSet<Arc<str>>,
    /// The [`Host::retry_cutoff`] of every host.
    retry_cutoff: Option<Timestamp>,
}

impl HostTable {
    pub fn get(&self, name: &str) -> Option<&Host> {
        self.hosts.get(get_host_key(name))
    }

    /// The next commit writes the returned host.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Host> {
        let host = self.hosts.get_mut(get_host_key(name))?;
        if !std::mem::replace(&mut host.is_dirty, true) {
            self.dirty_names.push(host.name.clone());
        }
        Some(host)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.hosts.contains_key(get_host_key(name))
    }

    /// Adds a closed host, unless a newer version is in memory. The next commit releases it if it is still closed.
    pub fn insert_stored(&mut self, name: &str, state: HostState) {
        let key = Arc::<str>::from(get_host_key(name));
        self.hosts.entry(key.clone()).or_insert_with(|| Host::new(key, state, self.retry_cutoff));
        self.get_mut(name);
    }

    pub fn are_retries_enabled(&self) -> bool {
        self.retry_cutoff.is_none()
    }

    /// While retries are disabled, no suspension ends. A retry that was due before `now` may complete.
    pub fn set_retries_enabled(&mut self, now: Timestamp, is_enabled: bool) {
        if is_enabled != self.are_retries_enabled() {
            self.retry_cutoff = (!is_enabled).then_some(now);
            self.hosts.values_mut().for_each(|host| host.retry_cutoff = self.retry_cutoff);
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Host> {
        self.hosts.values()
    }

    pub fn iter_dirty(&self) -> impl Iterator<Item = &Host> {
        self.dirty_names.iter().filter_map(|name| self.hosts.get(name))
    }

    pub fn open_count(&self) -> usize {
        self.open_count
    }

    /// Returns the host if this call changed whether it is open.
    pub fn set_open(&mut self, name: &str, is_open: bool) -> Option<&mut Host> {
        self.get(name).filter(|host| host.is_open != is_open)?;
        self.open_count = if is_open { self.open_count + 1 } else { self.open_count - 1 };
        let host = self.get_mut(name)?;
        host.is_open = is_open;
        Some(host)
    }

    pub fn mark_for_dispatch(&mut self, name: &str) {
        let name = get_host_key(name);
        if !self.marked_names.contains(name) {
            self.marked_names.insert(self.hosts.get(name).map_or_else(|| name.into(), |host| host.name.clone()));
        }
    }

    pub fn has_marked(&self) -> bool {
        !self.marked_names.is_empty()
    }

    pub fn take_marked(&mut self) -> HashSet<Arc<str>> {
        std::mem::take(&mut self.marked_names)
    }

    /// Marks every host clean, and evicts the closed ones.
    pub fn acknowledge_commit(&mut self, mut on_evict: impl FnMut(Host)) {
        for name in std::mem::take(&mut self.dirty_names) {
            match self.hosts.get_mut(&name) {
                Some(host) if host.is_open => host.acknowledge_commit(),
                _ => self.hosts.remove(&name).into_iter().for_each(&mut on_evict),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_evicts_exactly_the_closed_hosts() {
        let (mut table, mut evicted_names) = (HostTable::default(), Vec::new());
        ["open", "closed"].into_iter().for_each(|name| table.insert_stored(name, HostState::default()));
        assert!(table.set_open("open", true).is_some() && table.set_open("open", true).is_none());
        table.acknowledge_commit(|host| evicted_names.push(host.name.to_string()));
        assert_eq!((table.open_count(), table.iter_dirty().count()), (1, 0));

        table.set_open("open", false);
        table.acknowledge_commit(|host| evicted_names.push(host.name.to_string()));
        assert_eq!(evicted_names, ["closed", "open"]);
        assert_eq!((table.open_count(), table.iter().len()), (0, 0));
    }
}

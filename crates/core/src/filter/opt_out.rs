//! The list of hosts whose owners opted out of being crawled.

use std::collections::BTreeSet;

use crate::get_host_key;
use crate::seeds::{self, ListError};

/// A set of hosts, each with its subdomains.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct OptOut(BTreeSet<String>);

impl OptOut {
    /// Parses a list in any format that a seed list may have.
    pub fn from_list(bytes: &[u8]) -> Result<Self, ListError> {
        let mut hosts = BTreeSet::new();
        seeds::read_list(bytes, |seed| {
            hosts.insert(get_host_key(seed.url.host().trim_start_matches(['*', '.'])).to_owned());
        })?;
        Ok(Self(hosts))
    }

    /// Adds those lines of an invalid list that are valid on their own.
    pub fn add_valid_lines(&mut self, bytes: &[u8]) {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        self.0.extend(text.lines().flat_map(|line| Self::from_list(line.as_bytes())).flat_map(|list| list.0));
    }

    pub fn covers(&self, host: &str) -> bool {
        let mut parents = std::iter::successors(Some(host), |name| Some(name.split_once('.')?.1));
        !self.0.is_empty() && parents.any(|name| self.0.contains(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entry_covers_its_subdomains_and_ignores_www() {
        let list = OptOut::from_list(b"# asked by mail\r\nWWW.Shop.example\r\nhttp://blog.example/x\r\n").unwrap();
        assert!(["shop.example", "a.b.shop.example", "blog.example"].iter().all(|host| list.covers(host)));
        assert!(!list.covers("workshop.example") && !list.covers("example"));
    }
}

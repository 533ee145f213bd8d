//! The hosts and paths that the seeds put in scope.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::quality::RandomState;

use crate::PageUrl;
use crate::address::get_registrable_domain;
use crate::settings::ScopeKind;

/// The URLs that a crawl may request. It stores only hashes, so a million seeds take a few megabytes.
#[derive(Debug)]
pub struct Scope {
    kind: ScopeKind,
    hasher: RandomState,
    /// The sites of the seeds, and those that a seed redirected to as a whole.
    sites: HashSet<u64>,
    /// Paths and path prefixes that are in scope on sites that are not in scope as a whole.
    paths: HashSet<u64>,
}

impl Scope {
    pub fn new(kind: ScopeKind) -> Self {
        Self { kind, hasher: RandomState::default(), sites: HashSet::default(), paths: HashSet::default() }
    }

    pub fn add_seed(&mut self, seed: &PageUrl) {
        if self.kind == ScopeKind::Any {
            return;
        }
        self.sites.extend([self.hash_site(seed, seed.port()), self.hash_site(seed, None)]);
        if self.kind == ScopeKind::Prefix {
            self.add_path(seed, get_directory(seed.path()));
        }
    }

    /// Extends the scope to the target of a seed's redirect. Returns whether the scope grew.
    pub fn follow_seed_redirect(&mut self, from: &PageUrl, to: &PageUrl) -> bool {
        if self.contains(to) {
            return false;
        }
        let has_same_owner =
            self.is_seed_host(from) && get_registrable_domain(from.host()) == get_registrable_domain(to.host());
        // A seed that redirects to a parent directory, such as /login, must not put the whole host in scope.
        let leaves_prefix =
            self.kind == ScopeKind::Prefix && get_directory(from.path()).len() > get_directory(to.path()).len();
        if (has_same_owner && !leaves_prefix) || (!has_same_owner && to.path() == "/") {
            self.add_seed(to);
        } else if to.path() != "/" {
            self.add_path(to, to.path());
            self.add_path(to, &format!("{}/", to.path().trim_end_matches('/')));
        } else {
            return false;
        }
        true
    }

    pub fn contains(&self, url: &PageUrl) -> bool {
        if self.kind != ScopeKind::Prefix && self.is_seed_host(url) {
            return true;
        }
        let path = url.path();
        let directories = path.match_indices('/').filter_map(|(index, _)| path.get(..=index));
        !self.paths.is_empty()
            && directories.chain([path]).any(|prefix| self.paths.contains(&self.hash_path(url, url.port(), prefix)))
    }

    /// Whether the URL is on a seed's site, regardless of its path.
    pub fn is_seed_host(&self, url: &PageUrl) -> bool {
        self.kind == ScopeKind::Any || self.sites.contains(&self.hash_site(url, url.port()))
    }

    fn add_path(&mut self, url: &PageUrl, path: &str) {
        self.paths.extend([self.hash_path(url, url.port(), path), self.hash_path(url, None, path)]);
    }

    fn hash_site(&self, url: &PageUrl, port: Option<u16>) -> u64 {
        match self.kind {
            ScopeKind::Domain => self.hasher.hash_one(get_registrable_domain(url.host())),
            _ => self.hash_path(url, port, ""),
        }
    }

    fn hash_path(&self, url: &PageUrl, port: Option<u16>, path: &str) -> u64 {
        self.hasher.hash_one((url.host_key(), port, path))
    }
}

fn get_directory(path: &str) -> &str {
    path.trim_end_matches(|character| character != '/')
}

#[cfg(test)]
mod tests {
    use super::*;
    use ScopeKind::*;

    /// `chain` is a seed followed by its redirect targets.
    #[track_caller]
    fn assert_scope(kind: ScopeKind, chain: &[&str], inside: &[&str], outside: &[&str]) {
        let url = |text: &str| PageUrl::parse(&format!("http://{text}")).unwrap();
        let mut scope = Scope::new(kind);
        scope.add_seed(&url(chain[0]));
        for hop in chain.windows(2) {
            scope.follow_seed_redirect(&url(hop[0]), &url(hop[1]));
        }
        inside.iter().for_each(|text| assert!(scope.contains(&url(text)), "{text} should be inside"));
        outside.iter().for_each(|text| assert!(!scope.contains(&url(text)), "{text} should be outside"));
    }

    #[test]
    fn each_kind_contains_the_expected_urls() {
        assert_scope(Host, &["a.com:81/x/"], &["a.com:81/", "www.a.com/", "a.com./y"], &["a.com:82/", "b.a.com/"]);
        assert_scope(
            Prefix,
            &["a.com/docs/x"],
            &["a.com/docs/", "www.a.com/docs/y/z"],
            &["a.com/docs", "a.com/docs-1/"],
        );
        assert_scope(Domain, &["a.co.uk"], &["help.a.co.uk/"], &["b.co.uk/"]);
        assert_scope(Domain, &["ann.github.io"], &["ann.github.io/x"], &["bob.github.io/"]);
        assert_scope(Domain, &["10.1.0.1"], &["10.1.0.1/x"], &["10.2.0.1/"]);
    }

    #[test]
    fn seed_redirect_adds_only_its_target() {
        assert_scope(Host, &["a.com", "shop.a.com/en/"], &["shop.a.com/de/"], &["blog.a.com/"]);
        assert_scope(Host, &["a.com", "b.com/"], &["b.com/x"], &[]);
        assert_scope(Host, &["a.com", "mall.com/a"], &["mall.com/a", "mall.com/a/1"], &["mall.com/", "mall.com/ab"]);
        assert_scope(Host, &["a.com", "mall.com/a", "mall.com/en/a"], &["mall.com/en/a/1"], &["mall.com/b"]);
        assert_scope(Prefix, &["a.com/docs/", "a.com/manual/v2/index"], &["a.com/manual/v2/x"], &["a.com/blog"]);
        assert_scope(Prefix, &["a.com/docs/", "a.com/login"], &["a.com/login"], &["a.com/blog"]);
        assert_scope(Prefix, &["a.com/docs/", "a.com/"], &[], &["a.com/blog"]);
    }
}

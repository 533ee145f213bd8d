//! Compares the effect of two robots.txt files on a list of URLs.

use std::collections::BTreeSet;

use serde::{Serialize, Serializer};

use super::agent::Agent;
use super::check::RuleFields;
use super::file::RobotsFile;
use super::policy::{Decision, Policy};
use super::target::Target;
use crate::api::StoredCrawl;
use crate::error::Result;
use mannerly_core::model::outcome::OutcomeKind as Outcome;

/// The old and the new policy for each of a list of agents.
#[derive(Debug)]
pub struct Diff(Vec<(Agent, Policy, Policy)>);

/// A URL that exactly one of the files allows for an agent. It serializes as a row of `diff --json`.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct AccessChange<'a> {
    /// The URL as it was passed in.
    pub url: &'a str,
    /// The agent whose access changes.
    pub agent: &'a Agent,
    /// The decision under the old file.
    pub before: Decision<'a>,
    /// The decision under the new file.
    pub after: Decision<'a>,
}

impl Diff {
    /// Fails if either file is unreachable, or the old one is denied.
    pub fn new(old: &RobotsFile, new: &RobotsFile, agents: &[Agent]) -> Result<Self> {
        // A denied old file disallows everything, so the diff could never report a newly blocked URL.
        old.require_bytes()?;
        let parse_policies = |agent: &Agent| Ok((agent.clone(), old.policy(agent)?, new.policy(agent)?));
        agents.iter().map(parse_policies).collect::<Result<_>>().map(Self)
    }

    /// Returns a change for each agent whose access to `target` differs between the files.
    pub fn compare<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = AccessChange<'a>> {
        self.0.iter().filter_map(|(agent, old, new)| {
            let (before, after) = (old.decide(target.path()), new.decide(target.path()));
            (before.allowed != after.allowed).then_some(AccessChange { url: target.as_str(), agent, before, after })
        })
    }
}

/// Calls `visit` with each URL of `crawl`, including blocked ones, on the origins that `files` apply to. Returns those
/// origins.
///
/// The origins are those from which `files` were fetched. If the crawl requested none of them, they are all the origins
/// that it did request; an origin that was only linked to has its own robots.txt.
pub fn for_each_crawled_url(
    crawl: &mut StoredCrawl,
    files: &[&RobotsFile],
    mut visit: impl FnMut(Target),
) -> Result<BTreeSet<String>> {
    let mut origins = BTreeSet::new();
    for page in crawl.pages() {
        let page = page?;
        if page.outcome != Outcome::Skipped && !origins.contains(page.url.origin()) {
            origins.insert(page.url.origin().to_owned());
        }
    }
    let inspections = files.iter().filter_map(|file| file.inspection());
    let file_origins: BTreeSet<_> = inspections.flat_map(|site| [site.origin(), site.final_url.origin()]).collect();
    if file_origins.iter().any(|origin| origins.contains(*origin)) {
        origins.retain(|origin| file_origins.contains(origin.as_str()));
    }
    for page in crawl.pages() {
        let url = page?.url;
        if origins.contains(url.origin()) {
            visit(url.into());
        }
    }
    Ok(origins)
}

impl Serialize for AccessChange<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Row<'a> {
            url: &'a str,
            agent: &'a Agent,
            before: bool,
            after: bool,
            #[serde(flatten)]
            new: RuleFields,
            old_rule: Option<String>,
            old_line: Option<u32>,
        }
        let Self { url, agent, before, after } = *self;
        let (RuleFields { rule: old_rule, line: old_line }, new) =
            (RuleFields::from_rule(before.rule), RuleFields::from_rule(after.rule));
        Row { url, agent, before: before.allowed, after: after.allowed, new, old_rule, old_line }.serialize(serializer)
    }
}

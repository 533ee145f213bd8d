//! Checks whether agents may fetch URLs.

use foldhash::HashMap;
use mannerly_robots::{Rule, State};
use serde::{Serialize, Serializer};

use super::agent::Agent;
use super::file::RobotsFile;
use super::inspector::Inspector;
use super::policy::{Decision, Policy};
use super::target::Target;
use crate::error::{Error, Result};
use crate::seed_list::SeedList;

/// Checks URLs for a list of agents, against one file or against the file of each URL's origin.
#[derive(Debug)]
pub struct Checker {
    agents: Vec<Agent>,
    files: PolicySource,
}

#[derive(Debug)]
enum PolicySource {
    SingleFile(AgentPolicies),
    ByOrigin(HashMap<String, AgentPolicies>),
}

#[derive(Debug)]
struct AgentPolicies {
    state: State,
    /// One policy per agent, in the order of `Checker::agents`.
    policies: Vec<Policy>,
}

/// The result for one URL and one agent. It serializes as a row of `check --json`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CheckResult<'a> {
    /// The URL as it was passed in.
    pub url: &'a str,
    /// The agent that was checked.
    pub agent: &'a Agent,
    /// The state of the file. If it is unreachable, the URL is disallowed only until the rules are known.
    pub state: State,
    /// The agent of the group that applies: its own name, or `*`.
    pub group: Option<&'a str>,
    /// Whether it may be fetched, and by which rule.
    pub decision: Decision<'a>,
    /// The other matching rules, in descending precedence.
    pub beaten: Vec<Rule<'a>>,
}

impl Checker {
    /// Creates a checker that applies `file` to every URL, regardless of its origin.
    pub fn from_file(file: &RobotsFile, agents: Vec<Agent>) -> Result<Self> {
        let policies = agents.iter().map(|agent| file.policy(agent)).collect::<Result<_>>()?;
        Ok(Self { files: PolicySource::SingleFile(AgentPolicies { state: file.state(), policies }), agents })
    }

    /// Creates a checker by fetching the file of each origin in `targets`.
    pub fn fetch_for_targets(inspector: &Inspector, targets: &[Target], agents: Vec<Agent>) -> Result<Self> {
        let mut sites = SeedList::default();
        for target in targets {
            sites.push(target.site.clone().ok_or_else(|| missing_file_error(target))?);
        }
        let mut files = HashMap::default();
        for inspection in inspector.fetch_urls(sites.iter().map(|site| site.robots_txt()).collect(), sites)? {
            let inspection = inspection?;
            let (origin, file) = (inspection.origin().to_owned(), RobotsFile::from(inspection));
            let policies = agents.iter().map(|agent| file.policy_or_disallow_all(agent)).collect();
            files.insert(origin, AgentPolicies { state: file.state(), policies });
        }
        Ok(Self { agents, files: PolicySource::ByOrigin(files) })
    }

    /// Returns one result per agent. Fails if the origin of `target` was not fetched.
    pub fn check<'a>(&'a self, target: &'a Target) -> Result<impl Iterator<Item = CheckResult<'a>>> {
        let file = match &self.files {
            PolicySource::SingleFile(file) => file,
            PolicySource::ByOrigin(files) => {
                target.origin().and_then(|origin| files.get(origin)).ok_or_else(|| missing_file_error(target))?
            }
        };
        Ok(self.agents.iter().zip(&file.policies).map(|(agent, policy)| CheckResult {
            url: target.as_str(),
            agent,
            state: file.state,
            group: policy.robots().and_then(|robots| Some(robots.group()?.agent())),
            decision: policy.decide(target.path()),
            beaten: policy.robots().map(|robots| robots.beaten(target.path())).unwrap_or_default(),
        }))
    }
}

fn missing_file_error(target: &Target) -> Error {
    Error::Setting(format!(
        "no robots.txt is known for {}; pass an absolute URL, or a file with --file",
        target.as_str()
    ))
}

impl CheckResult<'_> {
    /// Describes the reason for the decision.
    pub fn reason(&self) -> String {
        match (self.decision, self.state) {
            (Decision { rule: None, origin_block: None, .. }, State::Missing | State::Denied) => {
                "there is no robots.txt".into()
            }
            (Decision { rule: None, .. }, State::Html) => "robots.txt is a web page".into(),
            (decision, _) => decision.reason(),
        }
    }
}

impl Serialize for CheckResult<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Row<'a> {
            url: &'a str,
            agent: &'a Agent,
            allowed: bool,
            #[serde(flatten)]
            best_match: RuleFields,
            beaten: Vec<RuleFields>,
            group: Option<&'a str>,
            state: &'a str,
            reason: String,
        }
        let Self { url, agent, group, decision, .. } = *self;
        let beaten = self.beaten.iter().map(|rule| RuleFields::from_rule(Some(*rule))).collect();
        let (best_match, state) = (RuleFields::from_rule(decision.rule), self.state.as_str());
        Row { url, agent, allowed: decision.allowed, best_match, beaten, group, state, reason: self.reason() }
            .serialize(serializer)
    }
}

#[derive(Serialize)]
pub(super) struct RuleFields {
    pub rule: Option<String>,
    pub line: Option<u32>,
}

impl RuleFields {
    pub fn from_rule(rule: Option<Rule<'_>>) -> Self {
        Self { rule: rule.map(|rule| rule.to_string()), line: rule.map(|rule| rule.line()) }
    }
}

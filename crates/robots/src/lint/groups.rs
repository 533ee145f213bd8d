//! Checks on the interactions between lines and groups.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{
    finding::Code,
    report::{Report, format_excerpt},
};
use crate::{
    agent::AgentPattern,
    rules::{Access, Entry, Rule, Rules},
    syntax::{Directive, Key, Source},
};

const WILDCARD_AGENT: &str = "*";
/// Each named group is compared with at most this many `*` rules, which keeps the time linear in the file size.
const MAX_COMPARED_RULES: usize = 100;
const MAX_COMPARED_PATH_BYTES: usize = 256;
/// Google's advertising crawlers always ignore the `*` group, so their own group drops no rules.
const AGENTS_IGNORING_WILDCARD: [&str; 2] = ["adsbot-google", "mediapartners-google"];

/// Product tokens in lower case.
type Agents = BTreeSet<String>;

struct Group<'a> {
    line: u32,
    agents: Agents,
    rules: Vec<Directive<'a>>,
}

pub(super) fn check_groups(source: &Source<'_>, report: &mut Report) {
    let groups = merge_groups(parse_groups(source, report));
    let wildcard_rules: Vec<_> = groups
        .iter()
        .filter(|group| group.agents.contains(WILDCARD_AGENT))
        .flat_map(|group| &group.rules)
        .copied()
        .collect();
    let wildcard_rules = Rules::new(&wildcard_rules);
    let disallow_all_line = find_disallow_all_line(&wildcard_rules);
    if let Some(line) = disallow_all_line {
        let message = "this disallows the whole site for every crawler without its own group, including search engines";
        report.add(Code::BlocksEverything, line, message, "if the site should be indexed, disallow only parts of it");
    }

    // If the `*` group disallows the home page, the named groups are an allowlist and are less restrictive by design.
    let is_allowlist = disallow_all_line.is_some() || is_disallowed(&wildcard_rules, b"/");
    let disallow_rules = if is_allowlist { Vec::new() } else { sample_disallow_rules(&wildcard_rules) };
    let mut group_counts = HashMap::<&str, usize>::new();
    for agent in groups.iter().flat_map(|group| &group.agents) {
        *group_counts.entry(agent).or_default() += 1;
    }
    for group in &groups {
        let rules = Rules::new(&group.rules);
        check_shadowed_rules(&rules, report);
        // An agent that is in several groups may get the missing rules from another one.
        let mut exclusive_agents = group.agents.iter().filter(|agent| group_counts.get(agent.as_str()) == Some(&1));
        if let Some(agent) =
            exclusive_agents.find(|agent| !AGENTS_IGNORING_WILDCARD.iter().any(|name| agent.starts_with(name)))
            && !group.agents.contains(WILDCARD_AGENT)
            && !group.rules.iter().any(allows_everything)
            && let Some((disallow_rule, _)) =
                disallow_rules.iter().find(|(_, path)| rules.find_best_match(path).is_none())
        {
            let (agent, disallow_rule) = (format_excerpt(agent), wildcard_rules.get_rule(disallow_rule));
            let message = format!(
                "`{agent}` obeys only its own group, so `{}` on line {} does not apply to it",
                format_excerpt(disallow_rule.to_string()),
                disallow_rule.line()
            );
            let fix = "repeat here the `*` rules that should apply, or add `Allow: /` to show that none should";
            report.add(Code::DropsGeneralRules, group.line, message, fix);
        }
    }
}

fn parse_groups<'a>(source: &'a Source<'_>, report: &mut Report) -> Vec<Group<'a>> {
    let mut groups: Vec<Group<'a>> = Vec::new();
    // The last delay line of the current group, and that line again once a `User-agent` line has followed it.
    let (mut delay_line, mut apparent_group_end) = (None, None);
    for directive in source.directives() {
        match (directive.key, groups.last_mut()) {
            (Key::Sitemap, _) => {}
            (Key::UserAgent, Some(group)) if group.rules.is_empty() => {
                group.agents.extend(parse_agent_token(&directive));
                apparent_group_end = apparent_group_end.or(delay_line);
            }
            (Key::UserAgent, _) => {
                groups.push(Group {
                    line: directive.line,
                    agents: parse_agent_token(&directive).into_iter().collect(),
                    rules: vec![],
                });
                (delay_line, apparent_group_end) = (None, None);
            }
            (_, None) => {
                let message = "no `User-agent` line comes before this, so it applies to no crawler";
                report.add(Code::OutsideGroup, directive.line, message, "put `User-agent: *` above it");
            }
            (Key::CrawlDelay | Key::RequestRate, Some(group)) => {
                delay_line = Some(directive.line);
                // Only for Googlebot's own group: under `*`, the delay still applies to other crawlers.
                if group.agents.contains("googlebot") {
                    let message = format!("Mannerly obeys `{}`, but Googlebot ignores it", directive.key.name());
                    report.add(
                        Code::GoogleDiffers,
                        delay_line,
                        message,
                        "to slow Googlebot down, respond with 429 or 503",
                    );
                }
            }
            (Key::Allow | Key::Disallow, Some(group)) => {
                if let Some(line) = apparent_group_end.take() {
                    let message = format!(
                        "a delay does not end a group, so the agents above it also get the rules from line {} on",
                        directive.line
                    );
                    let fix = "add these agents' own rules after the delay, or `Allow: /` if they have none";
                    report.add(Code::JoinedGroups, line, message, fix);
                }
                group.rules.push(directive);
            }
        }
    }
    groups
}

fn parse_agent_token(directive: &Directive<'_>) -> Option<String> {
    match AgentPattern::parse(directive.value) {
        AgentPattern::Wildcard => Some(WILDCARD_AGENT.into()),
        AgentPattern::Named(name) => Some(name.to_ascii_lowercase()),
        AgentPattern::Invalid => None,
    }
}

/// Merges the groups that name the same agents, as crawlers do.
fn merge_groups(groups: Vec<Group<'_>>) -> Vec<Group<'_>> {
    let mut merged = BTreeMap::new();
    for Group { line, agents, rules } in groups.into_iter().filter(|group| !group.agents.is_empty()) {
        merged.entry(agents).or_insert((line, Vec::new())).1.extend(rules);
    }
    let mut groups: Vec<_> = merged.into_iter().map(|(agents, (line, rules))| Group { line, agents, rules }).collect();
    groups.sort_by_key(|group| group.line);
    groups
}

fn is_disallowed(rules: &Rules, path: &[u8]) -> bool {
    rules.find_best_match(path).is_some_and(|rule| rule.access() == Access::Disallow)
}

/// Returns the line of a rule that disallows everything, if there is no `Allow` rule.
fn find_disallow_all_line(rules: &Rules) -> Option<u32> {
    let mut all = rules.entries().iter().map(|entry| rules.get_rule(entry));
    let disallow_rule = all.clone().find(Rule::matches_everything)?;
    all.all(|rule| rule.access() == Access::Disallow).then_some(disallow_rule.line())
}

/// Returns a sample of the effective `Disallow` rules, each with a path that it disallows.
fn sample_disallow_rules(rules: &Rules) -> Vec<(&Entry, Vec<u8>)> {
    let disallow_rules = rules.entries().iter().filter(|entry| rules.get_rule(entry).access() == Access::Disallow);
    disallow_rules
        .map(|entry| (entry, rules.get_pattern(entry).example_path()))
        .filter(|(_, path)| path.len() <= MAX_COMPARED_PATH_BYTES)
        .take(MAX_COMPARED_RULES)
        .filter(|(_, path)| is_disallowed(rules, path))
        .collect()
}

/// `Allow: /` or an empty `Disallow:` shows that the group is unrestricted by design.
fn allows_everything(rule: &Directive<'_>) -> bool {
    matches!((rule.key, rule.value), (Key::Disallow, b"") | (Key::Allow, b"/" | b"/*" | b"*"))
}

fn check_shadowed_rules(rules: &Rules, report: &mut Report) {
    let mut best_by_key = HashMap::new();
    for entry in rules.entries() {
        let best = best_by_key.entry(rules.get_pattern(entry).equivalence_key()).or_insert(entry);
        if entry.precedence() > best.precedence() {
            *best = entry;
        }
    }
    for entry in rules.entries() {
        let Some(winner) = best_by_key.get(&rules.get_pattern(entry).equivalence_key()) else { continue };
        let (rule, winner) = (rules.get_rule(entry), rules.get_rule(winner));
        if rule.access() != winner.access() {
            let message = format!(
                "`{}` on line {} matches the same URLs and always takes precedence: the longer rule wins, and `Allow` wins a tie",
                format_excerpt(winner.to_string()),
                winner.line()
            );
            report.add(Code::NeverWins, rule.line(), message, "remove the unintended rule");
        }
    }
}

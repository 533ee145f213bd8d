//! A robots.txt file, parsed for one crawler.

use std::{borrow::Cow, time::Duration};

use crate::{
    agent::{AgentPattern, product_token},
    delay,
    pattern::normalize_path,
    rules::{Access, Rule, Rules},
    syntax::{Directive, Key, Source, to_printable},
    usage::{Preference, Preferences, Statement},
};

/// The path of the file on every origin.
pub(crate) const ROBOTS_PATH: &str = "/robots.txt";

/// The rules of a robots.txt file for one crawler. The default allows everything.
#[derive(Clone, Debug, Default)]
pub struct Robots {
    group: Option<Group>,
    rules: Rules,
    crawl_delay: Option<Duration>,
    sitemaps: Box<[String]>,
    preferences: Box<[Preferences]>,
}

impl Robots {
    /// Parses the first [`MAX_BYTES`](crate::MAX_BYTES) of a file for the crawler with this [`product_token`].
    ///
    /// Any bytes are a valid file. If there are `MAX_BYTES` or more, an unterminated last line is ignored.
    pub fn parse(bytes: &[u8], token: &str) -> Self {
        let token = product_token(token);
        let source = Source::new(bytes);
        let (mut named, mut wildcard) = (GroupBuilder::default(), GroupBuilder::default());
        let mut sitemaps = Vec::new();
        let mut has_agents = false;
        for line in source.lines() {
            let Some(directive) = line.parse_directive() else {
                if let Some(statement) = Statement::parse(&line) {
                    [&mut named, &mut wildcard]
                        .into_iter()
                        .for_each(|builder| builder.add_statement(&statement, has_agents));
                }
                continue;
            };
            match directive.key {
                Key::Sitemap if directive.value.is_empty() => {}
                Key::Sitemap => sitemaps.push(to_printable(directive.value)),
                Key::UserAgent => {
                    has_agents = true;
                    let agent_pattern = AgentPattern::parse(directive.value);
                    let is_named =
                        matches!(agent_pattern, AgentPattern::Named(name) if name.eq_ignore_ascii_case(token));
                    named.add_agent(directive.line, is_named);
                    wildcard.add_agent(directive.line, agent_pattern == AgentPattern::Wildcard);
                }
                Key::Allow | Key::Disallow => {
                    [&mut named, &mut wildcard].into_iter().for_each(|builder| builder.add_rule(directive))
                }
                Key::CrawlDelay | Key::RequestRate => {
                    let delay = delay::parse_delay(&directive);
                    named.add_delay(delay);
                    wildcard.add_delay(delay);
                }
            }
        }
        let (agent, builder) = if named.agent_lines.is_empty() { ("*", wildcard) } else { (token, named) };
        let lines = builder.agent_lines;
        Self {
            group: (!lines.is_empty()).then(|| Group { agent: agent.into(), lines: lines.into() }),
            rules: Rules::new(&builder.rules),
            crawl_delay: builder.delay,
            sitemaps: sitemaps.into(),
            preferences: Preferences::by_key(&builder.statements),
        }
    }

    /// Matches a URL's path and query, such as `/search?q=1`, percent-encoded or not.
    pub fn verdict(&self, path_and_query: &str) -> Verdict<'_> {
        Verdict {
            rule: self
                .normalize_if_restricted(path_and_query)
                .and_then(|path| self.rules.find_best_match(path.as_bytes())),
        }
    }

    /// Returns the matching rules other than the one in the [`verdict`](Self::verdict), in descending precedence.
    pub fn beaten(&self, path_and_query: &str) -> Vec<Rule<'_>> {
        let matches = self.normalize_if_restricted(path_and_query).map(|path| self.rules.rank_matches(path.as_bytes()));
        matches.into_iter().flatten().skip(1).collect()
    }

    /// Returns the normalized path, or `None` if no rule can apply to it.
    fn normalize_if_restricted<'p>(&self, path_and_query: &'p str) -> Option<Cow<'p, str>> {
        if self.rules.entries().is_empty() {
            return None;
        }
        Some(normalize_path(path_and_query)).filter(|path| path != ROBOTS_PATH)
    }

    /// The group that applies, or `None` if the file has neither one for this crawler nor one for `*`.
    pub fn group(&self) -> Option<&Group> {
        self.group.as_ref()
    }

    /// The rules of that group in the file's order, without those that can match nothing, such as `Disallow:`.
    pub fn rules(&self) -> impl ExactSizeIterator<Item = Rule<'_>> {
        self.rules.entries().iter().map(|entry| self.rules.get_rule(entry))
    }

    /// The longest delay that a `Crawl-delay` or `Request-rate` sets for this crawler; at most a year.
    pub fn crawl_delay(&self) -> Option<Duration> {
        self.crawl_delay
    }

    /// The value of each `Sitemap` line, in any group or none. A value may be a relative or invalid URL.
    pub fn sitemaps(&self) -> &[String] {
        &self.sitemaps
    }

    /// The `Content-Signal` and `Content-Usage` lines that apply to a URL: of each kind, those with the longest path.
    pub fn preferences(&self, path_and_query: &str) -> Vec<&Preference> {
        self.preferences
            .iter()
            .flat_map(|lines| lines.find_matches(normalize_path(path_and_query).as_bytes()))
            .collect()
    }

    /// Returns a copy of which only [`Self::preferences`] is meaningful, for a cache that evicts the rules.
    #[doc(hidden)]
    pub fn clone_preferences(&self) -> Self {
        let (group, rules, crawl_delay, sitemaps) = Default::default();
        Self { group, rules, crawl_delay, sitemaps, preferences: self.preferences.clone() }
    }

    /// The bytes allocated beyond `size_of::<Robots>()`, for sizing a cache entry.
    pub fn heap_bytes(&self) -> usize {
        let group = self.group.as_ref().map_or(0, |group| group.agent.len() + size_of_val(&*group.lines));
        let sitemaps = size_of_val(&*self.sitemaps) + self.sitemaps.iter().map(String::capacity).sum::<usize>();
        group + sitemaps + self.rules.heap_bytes() + self.preferences.iter().map(Preferences::heap_bytes).sum::<usize>()
    }
}

/// The group that applies to a crawler. Groups for the same agent are merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    agent: Box<str>,
    lines: Box<[u32]>,
}

impl Group {
    /// The crawler's own token if the file names it, otherwise `*`.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// The numbers of the `User-agent` lines that name that agent.
    pub fn lines(&self) -> &[u32] {
        &self.lines
    }
}

/// Whether a URL may be fetched, and by which rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict<'a> {
    rule: Option<Rule<'a>>,
}

impl<'a> Verdict<'a> {
    /// Whether the URL may be fetched.
    pub fn allowed(&self) -> bool {
        self.rule.is_none_or(|rule| rule.access() == Access::Allow)
    }

    /// The rule with the highest precedence. Without one, the URL is allowed.
    pub fn rule(&self) -> Option<Rule<'a>> {
        self.rule
    }
}

/// Collects the lines that apply to one agent.
#[derive(Default)]
struct GroupBuilder<'a> {
    agent_lines: Vec<u32>,
    rules: Vec<Directive<'a>>,
    delay: Option<Duration>,
    statements: Vec<Statement<'a>>,
    rule_header: GroupHeader,
    /// Tracked separately, because a delay does not end a group but applies only to the agents directly above it.
    delay_header: GroupHeader,
}

impl<'a> GroupBuilder<'a> {
    fn add_agent(&mut self, line: u32, matches_agent: bool) {
        self.rule_header.extend(matches_agent);
        self.delay_header.extend(matches_agent);
        if matches_agent {
            self.agent_lines.push(line);
        }
    }

    fn add_rule(&mut self, rule: Directive<'a>) {
        self.rule_header.is_closed = true;
        self.delay_header.is_closed = true;
        if self.rule_header.matches_agent {
            self.rules.push(rule);
        }
    }

    /// Like a delay, a statement applies to the agents directly above it. Before the first `User-agent` line, it
    /// applies to all.
    fn add_statement(&mut self, statement: &Statement<'a>, has_agents: bool) {
        self.delay_header.is_closed = true;
        if self.delay_header.matches_agent || !has_agents {
            self.statements.push(statement.clone());
        }
    }

    fn add_delay(&mut self, delay: Option<Duration>) {
        self.delay_header.is_closed = true;
        if self.delay_header.matches_agent {
            self.delay = self.delay.max(delay);
        }
    }
}

/// The most recent sequence of consecutive `User-agent` lines.
#[derive(Default)]
struct GroupHeader {
    matches_agent: bool,
    is_closed: bool,
}

impl GroupHeader {
    fn extend(&mut self, matches_agent: bool) {
        *self = Self { matches_agent: matches_agent || (self.matches_agent && !self.is_closed), is_closed: false };
    }
}

//! Checks access logs against a robots.txt file.

mod entry;
mod excerpt;
mod identity;
mod lines;
mod statistics;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use mannerly_robots::Robots;

use self::entry::{Entry, EntryParser, Line};
use self::excerpt::excerpt;
pub use self::identity::AgentKind;
use self::identity::Identity;
use self::statistics::AgentCounter;
pub use self::statistics::AgentStatistics;
use super::agent::Agent;
use super::file::RobotsFile;
use crate::error::{Error, Result};
use crate::input::open_input;

/// Bounds memory, since clients choose their own names. Further bots share one row.
const MAX_BOT_ROWS: usize = 5000;
const MAX_LISTED_HOSTS: usize = 10;

/// Checks access logs against a robots.txt file. Logs, and the lines in them, may be in any order.
#[derive(Debug)]
pub struct Audit {
    file: Vec<u8>,
    /// The tokens that the file names, in lower case.
    named_tokens: HashSet<String>,
    /// The rules of the `*` group, which apply to every other bot.
    wildcard_rules: Arc<Robots>,
    host_filter: Option<String>,
    /// Keyed by lower-case name.
    agents: HashMap<String, AgentCounter>,
    /// A reused buffer, which avoids an allocation per line.
    key: String,
    report: AuditReport,
}

/// The result of an audit.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct AuditReport {
    /// Bots in descending order of violations and then requests, followed by the shared rows.
    pub agents: Vec<AgentStatistics>,
    /// The number of requests in `agents`.
    pub request_count: u64,
    /// The number of requests excluded by the host filter.
    pub other_host_request_count: u64,
    /// The first ten hosts in the logs. Most log formats have no host field.
    pub hosts: BTreeSet<String>,
    /// The number of lines in no known format.
    pub unreadable_line_count: u64,
    /// The first such line.
    pub first_unreadable: Option<UnreadableLine>,
}

/// A line in no known format.
#[derive(Debug)]
#[non_exhaustive]
pub struct UnreadableLine {
    /// The log's name.
    pub log: String,
    /// The line number, counted from 1.
    pub line: u64,
    /// The start of the line, which may contain control characters.
    pub text: String,
}

impl Audit {
    /// Fails if `file` is unreachable or denied.
    pub fn new(file: &RobotsFile) -> Result<Self> {
        let bytes = file.require_bytes()?;
        Ok(Self {
            named_tokens: file.agents().iter().map(|agent| agent.as_str().to_ascii_lowercase()).collect(),
            wildcard_rules: Arc::new(Robots::parse(bytes, Agent::wildcard().as_str())),
            file: bytes.into(),
            host_filter: None,
            agents: HashMap::default(),
            key: String::new(),
            report: AuditReport::default(),
        })
    }

    /// Excludes requests whose logged host differs from `host`.
    pub fn set_host_filter(&mut self, host: &str) {
        self.host_filter = Some(entry::strip_port(host).into());
    }

    /// Reads a log file. `-` is stdin.
    pub fn read_file(&mut self, path: &Path) -> Result<()> {
        let result = open_input(path).and_then(|log| self.read(&path.to_string_lossy(), log));
        result.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => Error::Unavailable(format!(
                "cannot decompress {}: {cause}; the file is corrupt or truncated, so copy it again",
                path.display()
            )),
            _ => Error::Read { file: path.into(), cause },
        })
    }

    /// Streams a log in the common or combined format or in Caddy's JSON, plain or compressed with gzip or zstd.
    pub fn read(&mut self, name: &str, log: impl Read) -> io::Result<()> {
        let mut parser = EntryParser::default();
        lines::for_each_line(log, |line, text| match parser.parse_line(text) {
            Line::Request(entry) => self.record_request(&entry),
            Line::Other => {}
            Line::Unreadable => {
                self.report.unreadable_line_count += 1;
                self.report.first_unreadable.get_or_insert_with(|| UnreadableLine {
                    log: name.into(),
                    line,
                    text: excerpt(text).into(),
                });
            }
        })
    }

    /// Returns the report for all logs that were read.
    pub fn finish(self) -> AuditReport {
        let mut agents: Vec<_> = self.agents.into_values().map(AgentCounter::finish).collect();
        agents.sort_by_cached_key(|row| (row.kind, Reverse((row.violations, row.requests)), row.agent.clone()));
        AuditReport { agents, ..self.report }
    }

    fn record_request(&mut self, entry: &Entry<'_>) {
        if let Some(host) = entry.host.as_deref().map(entry::strip_port) {
            if self.report.hosts.len() < MAX_LISTED_HOSTS && !self.report.hosts.contains(host) {
                self.report.hosts.insert(excerpt(host).to_ascii_lowercase());
            }
            if self.host_filter.as_ref().is_some_and(|expected| !expected.eq_ignore_ascii_case(host)) {
                self.report.other_host_request_count += 1;
                return;
            }
        }
        self.report.request_count += 1;
        let mut identity = Identity::from_header(&entry.user_agent);
        loop {
            self.key.clear();
            self.key.push_str(identity.name);
            self.key.make_ascii_lowercase();
            if let Some(counter) = self.agents.get_mut(&self.key) {
                return counter.record_request(entry);
            }
            let is_named = self.named_tokens.contains(&self.key);
            if identity.kind == AgentKind::Bot && !is_named && self.agents.len() >= MAX_BOT_ROWS {
                identity = Identity::OTHER_BOTS;
                continue;
            }
            let robots =
                if is_named { Arc::new(Robots::parse(&self.file, identity.name)) } else { self.wildcard_rules.clone() };
            self.agents.insert(self.key.clone(), AgentCounter::new(identity, robots));
        }
    }
}

//! A robots.txt from a local file, stdin or a site.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use mannerly_core::model::fetch_error::FaultKind;
use mannerly_core::seeds::Seed;
use mannerly_robots::{Finding, MAX_BYTES, Provenance, Robots, State, lint, named_agents};

use super::agent::Agent;
use super::inspection::Inspection;
use super::policy::Policy;
use crate::error::{Error, Result};
use crate::input::open_input;

/// Likely misspellings of `robots.txt`. Any other name is treated as a draft or a page.
const ROBOTS_LIKE_NAMES: [&str; 4] = ["robots.txt", "robot.txt", "robots.txt.txt", "robots.text"];

/// The location of a robots.txt.
#[derive(Debug, Clone)]
pub enum Source {
    /// A file; `-` is stdin.
    File(PathBuf),
    /// Any URL of a site.
    Site(Seed),
}

impl Source {
    /// Parses a file name, a URL or a bare host name. An existing file takes precedence over a host of the same name.
    pub fn parse(name: impl AsRef<Path>) -> Result<Self> {
        let (path, text) = (name.as_ref(), name.as_ref().to_string_lossy());
        if path == Path::new("-") || (path.exists() && !path.is_dir()) {
            return Ok(Self::File(path.into()));
        }
        match Seed::parse(&text) {
            Ok(seed) => Ok(Self::Site(seed)),
            Err(error) if text.contains(":/") || text.contains('@') => Err(Error::Setting(error.to_string())),
            Err(_) if path.is_dir() => Err(Error::Setting(format!("{text} is a directory; pass a file in it"))),
            Err(_) => Err(Error::Setting(format!(
                "there is no file {text}, and that is not a site either; check the name, or write a URL like \
                 https://example.org/"
            ))),
        }
    }

    /// Whether it is stdin, which can be read only once.
    pub fn is_stdin(&self) -> bool {
        matches!(self, Self::File(path) if path == Path::new("-"))
    }
}

/// A loaded robots.txt, or the response that a site sent instead. It displays as its path or URL.
#[derive(Debug, Clone)]
pub struct RobotsFile(Content);

#[derive(Debug, Clone)]
enum Content {
    Local { path: PathBuf, bytes: Vec<u8> },
    Fetched(Box<Inspection>),
}

impl From<Inspection> for RobotsFile {
    fn from(inspection: Inspection) -> Self {
        Self(Content::Fetched(Box::new(inspection)))
    }
}

impl RobotsFile {
    /// Reads the part of a local file that a crawler would parse. `-` is stdin.
    pub fn open(path: impl Into<PathBuf>) -> Result<Self> {
        let (path, mut bytes) = (path.into(), Vec::new());
        // One extra byte lets the parser detect a truncated last line.
        match open_input(&path).and_then(|input| input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)) {
            Ok(_) => Ok(Self(Content::Local { path, bytes })),
            Err(cause) => Err(Error::Read { file: path, cause }),
        }
    }

    /// The response details, if the file was fetched from a site.
    pub fn inspection(&self) -> Option<&Inspection> {
        match &self.0 {
            Content::Local { .. } => None,
            Content::Fetched(inspection) => Some(inspection),
        }
    }

    /// The file's state. Only a fetched file can be missing, denied or unreachable.
    pub fn state(&self) -> State {
        self.inspection().map_or_else(|| State::of(200, self.bytes()), |inspection| inspection.state)
    }

    /// The crawlers that the file names.
    pub fn agents(&self) -> Vec<Agent> {
        named_agents(self.bytes()).into_iter().map(Agent).collect()
    }

    /// Returns the policy for `agent`. Fails if the file is unreachable, since its rules are unknown.
    pub fn policy(&self, agent: &Agent) -> Result<Policy> {
        match self.inspection().filter(|inspection| inspection.state == State::Unreachable) {
            Some(inspection) => Err(unavailable_error(inspection)),
            None => Ok(self.policy_or_disallow_all(agent)),
        }
    }

    /// Lints the file. A missing file has no findings; a denied or unreachable one is an error.
    pub fn lint(&self) -> Result<Vec<Finding>> {
        let provenance = match &self.0 {
            Content::Local { path, .. } => {
                let file_name =
                    path.file_name().and_then(|name| name.to_str()).filter(|name| is_robots_like_name(name));
                Provenance { file_name, ..Provenance::default() }
            }
            Content::Fetched(inspection) => Provenance {
                url_path: Some(inspection.url.path()),
                content_type: inspection.body.as_ref().map(|_| inspection.content_type.as_deref().unwrap_or_default()),
                ..Provenance::default()
            },
        };
        Ok(lint(self.require_bytes()?, provenance))
    }

    pub(super) fn policy_or_disallow_all(&self, agent: &Agent) -> Policy {
        match self.inspection().map(|inspection| &inspection.policy) {
            Some(policy) if policy.robots().is_none() => policy.clone(),
            _ => Policy::new(Ok(Robots::parse(self.bytes(), agent.as_str()).into())),
        }
    }

    /// Returns the file's bytes. Fails if the file is unreachable, or is denied and disallows the whole origin.
    pub(super) fn require_bytes(&self) -> Result<&[u8]> {
        match self.inspection().filter(|inspection| inspection.policy.robots().is_none()) {
            Some(inspection) => Err(unavailable_error(inspection)),
            None => Ok(self.bytes()),
        }
    }

    fn bytes(&self) -> &[u8] {
        match &self.0 {
            Content::Local { bytes, .. } => bytes,
            Content::Fetched(inspection) => inspection.body.as_deref().unwrap_or_default(),
        }
    }
}

impl fmt::Display for RobotsFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Content::Local { path, .. } => path.display().fmt(f),
            Content::Fetched(inspection) => inspection.url.fmt(f),
        }
    }
}

pub(super) fn is_robots_like_name(path: &str) -> bool {
    let name = path.rsplit_once('/').map_or(path, |(_, name)| name);
    ROBOTS_LIKE_NAMES.iter().any(|candidate| candidate.eq_ignore_ascii_case(name))
}

fn unavailable_error(inspection: &Inspection) -> Error {
    let url = &inspection.url;
    Error::Unavailable(match &inspection.error {
        Some(error) if error.kind() == FaultKind::Dns => {
            format!("{url} is unreachable ({error}); check the host name, or the file name if a file was meant")
        }
        Some(error) => format!("{url} is unreachable ({error}); retry later, or pass a copy of the file"),
        None => format!(
            "{url} returned HTTP {}, so its rules cannot be read; pass credentials in the URL or with --header, or a copy of the file",
            inspection.status.unwrap_or_default()
        ),
    })
}

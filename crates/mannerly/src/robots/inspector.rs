//! Fetches the robots.txt of many sites concurrently, and yields the results in input order.

use std::collections::BTreeMap;
use std::{fmt, iter, vec};

use foldhash::{HashMap, HashSet};
use mannerly_core::PageUrl;
use mannerly_robots::Robots;

use super::agent::Agent;
use super::file::{RobotsFile, Source, is_robots_like_name};
use super::inspection::Inspection;
use super::related_origins;
use super::session::InspectionSession;
use crate::api::Crawler;
use crate::error::{Error, Result};
use crate::seed_list::SeedList;

/// An unreachable site spends most of its time waiting for a retry, which uses no connection.
const SITES_PER_CONNECTION: usize = 8;
/// If the results buffered behind a slow site exceed this size, they are yielded out of order.
const MAX_BUFFERED_BYTES: usize = 32 << 20;

/// Fetches robots.txt files with the user agent, politeness limits, headers, proxy and IP filter of a [`Crawler`].
///
/// Politeness limits apply within one call, so pass all sites to a single call.
#[derive(Debug, Clone)]
pub struct Inspector {
    crawler: Crawler,
    agent: Agent,
    with_related_origins: bool,
}

impl Inspector {
    /// Creates an inspector that parses files for the crawler's own product token.
    pub fn new(crawler: Crawler) -> Self {
        Self { agent: Agent::from(&crawler.settings.user_agent), crawler, with_related_origins: false }
    }

    /// Parses files for `agent` instead. Requests are still sent with the crawler's `User-Agent`.
    #[must_use]
    pub fn for_agent(self, agent: Agent) -> Self {
        Self { agent, ..self }
    }

    /// Makes [`inspect`](Self::inspect) follow each site with its http/https and www twins.
    #[must_use]
    pub fn with_related_origins(self, with_related_origins: bool) -> Self {
        Self { with_related_origins, ..self }
    }

    /// The agent for which files are parsed.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// Fetches the robots.txt of each distinct origin in `sites`, concurrently.
    ///
    /// Results are in input order, unless more than 32 MiB of them are buffered behind a slow site.
    pub fn inspect(&self, sites: SeedList) -> Result<Inspections> {
        let files = sites.iter().map(|site| site.robots_txt()).collect();
        self.fetch_groups(
            files,
            sites,
            if self.with_related_origins { related_origins::list_twin_urls } else { |_| Vec::new() },
        )
    }

    /// Reads a local file, or fetches the `/robots.txt` of a site.
    pub fn read(&self, source: Source) -> Result<RobotsFile> {
        let mut files = self.read_all(vec![source], PageUrl::robots_txt)?;
        files.pop().ok_or_else(|| Error::system("a robots.txt request produced no result"))
    }

    /// Reads two files under shared politeness limits, which matters if both are on one host.
    pub fn read_pair(&self, first: Source, second: Source) -> Result<[RobotsFile; 2]> {
        let files = self.read_all(vec![first, second], PageUrl::robots_txt)?;
        files.try_into().map_err(|_| Error::system("a robots.txt request produced no result"))
    }

    /// Reads files for linting: a URL such as `/blog/Robots.txt` is fetched as given, so that its location is checked.
    pub fn read_as_published(&self, sources: Vec<Source>) -> Result<Vec<RobotsFile>> {
        self.read_all(sources, |url| if is_robots_like_name(url.path()) { url.clone() } else { url.robots_txt() })
    }

    fn read_all(&self, sources: Vec<Source>, get_file_url: fn(&PageUrl) -> PageUrl) -> Result<Vec<RobotsFile>> {
        if sources.iter().filter(|source| source.is_stdin()).count() > 1 {
            return Err(Error::Setting("stdin can be read only once; put the other text in a file".into()));
        }
        let mut sites = SeedList::default();
        for source in &sources {
            if let Source::Site(seed) = source {
                sites.push(seed.clone());
            }
        }
        let urls: Vec<_> = sites.iter().map(|site| get_file_url(&site)).collect();
        let inspections: Vec<_> =
            if urls.is_empty() { Vec::new() } else { self.fetch_urls(urls, sites)?.collect::<Result<_>>()? };
        let read = |source| match source {
            Source::File(path) => RobotsFile::open(path),
            Source::Site(seed) => {
                let url = get_file_url(&seed.url);
                let record = inspections.iter().find(|record| record.url == url);
                record
                    .cloned()
                    .map(RobotsFile::from)
                    .ok_or_else(|| Error::system("a robots.txt request produced no result"))
            }
        };
        sources.into_iter().map(read).collect()
    }

    /// Fetches exactly the URLs in `files`, without twins.
    pub(super) fn fetch_urls(&self, files: Vec<PageUrl>, sites: SeedList) -> Result<Inspections> {
        self.fetch_groups(files, sites, |_| Vec::new())
    }

    fn fetch_groups(
        &self,
        files: Vec<PageUrl>,
        sites: SeedList,
        list_twins: fn(&PageUrl) -> Vec<PageUrl>,
    ) -> Result<Inspections> {
        let mut seen = HashSet::default();
        let groups = files.into_iter().map(|file| {
            let twin_urls = list_twins(&file);
            iter::once(file).chain(twin_urls).filter(|file| seen.insert(file.clone())).collect::<Vec<_>>()
        });
        let groups: Vec<_> = groups.filter(|group| !group.is_empty()).collect();
        let concurrency = self.crawler.settings.politeness.concurrency.get() as usize;
        Ok(Inspections {
            remaining_count: groups.iter().map(Vec::len).sum(),
            pending_groups: groups.into_iter().enumerate(),
            session: InspectionSession::start(&self.crawler, self.agent.clone(), sites)?,
            max_active_groups: concurrency.saturating_mul(SITES_PER_CONNECTION),
            positions: HashMap::default(),
            active_groups: BTreeMap::new(),
            completed_groups: BTreeMap::new(),
            buffered_bytes: 0,
            ready: Vec::new().into_iter(),
        })
    }
}

/// An iterator over the results of [`Inspector::inspect`]. Dropping it cancels the requests.
pub struct Inspections {
    session: InspectionSession,
    /// The groups not yet started, with their indices. A group is a site's file followed by those of its twins.
    pending_groups: iter::Enumerate<vec::IntoIter<Vec<PageUrl>>>,
    /// The maximum length of `active_groups`.
    max_active_groups: usize,
    /// For each file in flight, its group index and its index within the group.
    positions: HashMap<PageUrl, (usize, usize)>,
    active_groups: BTreeMap<usize, Vec<Option<Inspection>>>,
    completed_groups: BTreeMap<usize, Vec<Inspection>>,
    buffered_bytes: usize,
    ready: vec::IntoIter<Inspection>,
    remaining_count: usize,
}

impl Inspections {
    fn wait_for_next_group(&mut self) -> Result<Vec<Inspection>> {
        loop {
            let first_active_index =
                self.active_groups.first_key_value().map_or(usize::MAX, |(group_index, _)| *group_index);
            let is_full = self.buffered_bytes > MAX_BUFFERED_BYTES;
            if let Some(first) =
                self.completed_groups.first_entry().filter(|first| *first.key() < first_active_index || is_full)
            {
                self.buffered_bytes -= estimate_size(first.get());
                return Ok(first.remove());
            }
            for (group_index, group) in
                self.pending_groups.by_ref().take(self.max_active_groups - self.active_groups.len())
            {
                self.active_groups.insert(group_index, vec![None; group.len()]);
                for (file_index, file) in group.into_iter().enumerate() {
                    self.positions.insert(file.clone(), (group_index, file_index));
                    self.session.add_url(file);
                }
            }
            let inspection = self.session.wait_for_inspection()?;
            self.record_inspection(inspection);
        }
    }

    fn record_inspection(&mut self, inspection: Inspection) -> Option<()> {
        let (group_index, file_index) = self.positions.remove(&inspection.url)?;
        let group = self.active_groups.get_mut(&group_index)?;
        *group.get_mut(file_index)? = Some(inspection);
        if group.iter().all(Option::is_some) {
            let mut group: Vec<_> = self.active_groups.remove(&group_index)?.into_iter().flatten().collect();
            let (site, twins) = group.split_first_mut()?;
            for twin in twins {
                (twin.twin_of, twin.differences) =
                    (Some(site.origin().into()), related_origins::find_differences(site, twin));
            }
            self.buffered_bytes += estimate_size(&group);
            self.completed_groups.insert(group_index, group);
        }
        Some(())
    }
}

fn estimate_size(group: &[Inspection]) -> usize {
    let heap_bytes = |record: &Inspection| {
        record.body.as_ref().map_or(0, Vec::capacity) + record.policy.robots().map_or(0, Robots::heap_bytes)
    };
    size_of_val(group) + group.iter().map(heap_bytes).sum::<usize>()
}

impl Iterator for Inspections {
    type Item = Result<Inspection>;

    fn next(&mut self) -> Option<Self::Item> {
        self.remaining_count = self.remaining_count.checked_sub(1)?;
        if self.ready.len() == 0 {
            match self.wait_for_next_group() {
                Ok(group) => self.ready = group.into_iter(),
                Err(error) => {
                    self.remaining_count = 0;
                    return Some(Err(error));
                }
            }
        }
        self.ready.next().map(Ok)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining_count.min(1), Some(self.remaining_count))
    }
}

impl fmt::Debug for Inspections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspections").field("remaining_count", &self.remaining_count).finish_non_exhaustive()
    }
}

use std::fmt;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mannerly_core::PageUrl;
use mannerly_core::settings::{Database, ParseWithVariables, RenderMode, ScopeKind, Settings, Span};

use super::crawl::Crawl;
use crate::engine::RunConfig;
use crate::error::{Error, Result};
use crate::frontier::Hooks;
use crate::seed_list::SeedList;

/// A crawler's settings and hooks, ready to start.
#[derive(Clone, Default)]
pub struct Crawler {
    pub(crate) settings: Settings,
    fresh: bool,
    no_refresh: bool,
    pub(crate) trusts_private_seeds: bool,
    hooks: Hooks,
}

impl Crawler {
    /// Starts with polite defaults. `user_agent` should name your crawler and a page about it.
    pub fn builder(user_agent: &str) -> Builder {
        Builder::from(Settings::default())
            .apply_parsed(user_agent.parse(), |settings, agent| settings.user_agent = agent)
    }

    /// Crawls from these seeds and those of the settings. With a directory, it resumes or refreshes the crawl there.
    pub async fn start(&self, seeds: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Crawl> {
        let mut list = SeedList::from_settings(&self.settings)?;
        seeds.into_iter().try_for_each(|seed| list.add(seed.as_ref()))?;
        self.start_from(list).await
    }

    /// Crawls from exactly these seeds.
    pub async fn start_from(&self, seeds: SeedList) -> Result<Crawl> {
        if seeds.iter().next().is_none() {
            return Err(Error::Setting(
                "there is no seed; give a URL, a list with --seeds, or `seeds` in the settings".into(),
            ));
        }
        let Self { settings, fresh, no_refresh, trusts_private_seeds, hooks } = self.clone();
        Crawl::start(RunConfig { settings, fresh, no_refresh, trusts_private_seeds, hooks }, seeds).await
    }
}

impl fmt::Debug for Crawler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crawler").field("settings", &self.settings).finish_non_exhaustive()
    }
}

/// Sets up a [`Crawler`]. It has a method for each common setting; [`Builder::from`] takes all the [`Settings`].
#[derive(Debug)]
#[must_use]
pub struct Builder {
    crawler: Crawler,
    first_error: Option<String>,
}

impl From<Settings> for Builder {
    fn from(mut settings: Settings) -> Self {
        let first_error = settings.apply_negated_flags().err();
        Self { crawler: Crawler { settings, ..Crawler::default() }, first_error }
    }
}

impl Builder {
    /// Stores the crawl in this directory. Without one, the crawl leaves no file behind.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        self.configure(|settings| settings.dir = Some(dir.into()))
    }

    /// Stores the crawl in PostgreSQL under this name, where other processes can share it. Needs the `postgres` feature.
    pub fn store(self, url: &str, name: &str) -> Self {
        self.apply_parsed(
            Database::parse_with_variables(url, &|name| std::env::var(name).ok()),
            |settings, database| settings.store = Some(database),
        )
        .apply_parsed(name.parse(), |settings, name| settings.name = Some(name))
    }

    /// Discards the stored crawl first.
    pub fn fresh(mut self, fresh: bool) -> Self {
        self.crawler.fresh = fresh;
        self
    }

    /// Resumes the stored pass even if it has finished, instead of beginning a refresh.
    pub fn no_refresh(mut self, no_refresh: bool) -> Self {
        self.crawler.no_refresh = no_refresh;
        self
    }

    /// The minimum time between requests to one host. The default is a second.
    pub fn delay(self, delay: Duration) -> Self {
        self.configure(|settings| settings.politeness.delay = Span(delay))
    }

    /// Connections to one host. The default is one.
    pub fn per_host(self, connections: u32) -> Self {
        let connections = NonZeroU32::new(connections).ok_or_else(|| "per_host must be at least 1".into());
        self.apply_parsed(connections, |settings, connections| settings.politeness.per_host = connections)
    }

    /// Ends the crawl after this many pages.
    pub fn max_pages(self, pages: u64) -> Self {
        let pages = NonZeroU64::new(pages).ok_or_else(|| "max_pages must be at least 1".into());
        self.apply_parsed(pages, |settings, pages| settings.limits.max_pages = Some(pages))
    }

    /// Follows links at most this many clicks from a seed.
    pub fn max_depth(self, depth: u32) -> Self {
        self.configure(|settings| settings.limits.max_depth = Some(depth))
    }

    /// How far links may lead. The default is the seeds' hosts.
    pub fn scope(self, kind: ScopeKind) -> Self {
        self.configure(|settings| settings.scope.kind = kind)
    }

    /// Skips URLs that match this regular expression.
    pub fn exclude(self, pattern: &str) -> Self {
        self.apply_parsed(pattern.parse(), |settings, pattern| settings.scope.exclude.push(pattern))
    }

    /// Extracts a field from each page: `price=.price`, `image=img.main@src`, or `tags[]=.tag` for every match.
    pub fn extract(self, field: &str) -> Self {
        self.apply_parsed(field.parse(), |settings, field| settings.extract.push(field))
    }

    /// Turns off a content setting that the stored crawl remembers. `name` is its flag without dashes, as `markdown`.
    pub fn disable(mut self, name: &str) -> Self {
        let result = self.crawler.settings.disable(name);
        self.apply_parsed(result, |_, ()| {})
    }

    /// Runs pages' JavaScript in Chromium. The default is never. Needs the `render` feature.
    pub fn render(self, mode: RenderMode) -> Self {
        self.configure(|settings| settings.render.mode = Some(mode))
    }

    /// Connects to loopback, link-local and private addresses too.
    pub fn allow_private(self, allow: bool) -> Self {
        self.configure(|settings| settings.scope.allow_private = allow)
    }

    /// Allows private seeds, as the command does: `localhost` and private IP addresses for their own origin,
    /// and all private addresses if every seed that resolves is private. Never use it on untrusted seeds.
    pub fn trust_private_seeds(mut self) -> Self {
        self.crawler.trusts_private_seeds = true;
        self
    }

    /// Skips the links for which `keep` is false. It can only narrow the crawl: scope and robots.txt still apply.
    pub fn filter_links(mut self, keep: impl Fn(&PageUrl) -> bool + Send + Sync + 'static) -> Self {
        self.crawler.hooks.link_filter = Some(Arc::new(keep));
        self
    }

    /// Fetches a host's URLs of higher priority first. The default is zero, and then the shallowest go first.
    pub fn prioritise(mut self, priority: impl Fn(&PageUrl) -> i16 + Send + Sync + 'static) -> Self {
        self.crawler.hooks.priority = Some(Arc::new(priority));
        self
    }

    /// Changes any other setting.
    pub fn configure(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.crawler.settings);
        self
    }

    /// The crawler, or the first invalid setting.
    pub fn build(self) -> Result<Crawler> {
        let validate = || Some(mannerly_parse::validate_settings(&self.crawler.settings).err()?.to_string());
        self.first_error.or_else(validate).map_or(Ok(self.crawler), |message| Err(Error::Setting(message)))
    }

    fn apply_parsed<T>(mut self, value: std::result::Result<T, String>, apply: impl FnOnce(&mut Settings, T)) -> Self {
        match value {
            Ok(value) => apply(&mut self.crawler.settings, value),
            Err(message) => drop(self.first_error.get_or_insert(message)),
        }
        self
    }
}

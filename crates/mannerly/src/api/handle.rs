//! Control of a running crawl from any thread.

use std::sync::Arc;

use mannerly_core::seeds::Seed;

use crate::engine::{Activity, CrawlControl};
use crate::error::{Error, Result};
use crate::query::Counts;

/// Controls a [`Crawl`](crate::Crawl). It does not keep the crawl alive.
#[derive(Clone)]
pub struct CrawlHandle {
    control: Arc<CrawlControl>,
}

impl CrawlHandle {
    pub(super) fn new(control: Arc<CrawlControl>) -> Self {
        Self { control }
    }

    /// Completes and stores the requests in flight, and ends the run. The next run in the same directory resumes.
    pub fn stop(&self) {
        self.control.request_stop();
    }

    /// Adds a seed. Returns `false` if the crawl has ended, as it does once the consumer has taken its last page.
    pub fn add(&self, url: &str) -> Result<bool> {
        let seed = Seed::parse(url).map_err(|error| Error::Setting(error.to_string()))?;
        if seed.credentials.is_some() {
            return Err(Error::Setting("a URL with credentials must be among the first seeds".into()));
        }
        Ok(self.control.add_seed(seed.url))
    }

    /// The requests so far, the estimated remaining time, and what limits the busiest hosts.
    pub fn activity(&self) -> Activity {
        self.control.activity().clone()
    }

    /// The totals at the last commit.
    pub fn progress(&self) -> Counts {
        self.control.counts().clone()
    }
}

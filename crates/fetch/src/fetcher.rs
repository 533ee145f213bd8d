//! Sets up the event loop and its runtime.

use std::sync::Arc;

use mannerly_core::SeedBuffer;
use mannerly_core::request::Payload;
use mannerly_core::scheduler::PolitenessLimits;
use mannerly_core::settings::Settings;
use tokio::runtime::Runtime;

use crate::client_pool::ClientPool;
use crate::clock::Clock;
use crate::cookies::CookieJar;
use crate::dns::DnsResolver;
use crate::error::SetupError;
use crate::event_loop::EventLoop;
use crate::lease::Lease;
use crate::memory_budget::MemoryBudget;
use crate::message::{FetcherCommand, FetcherEvent, FetcherExit};

/// File descriptors reserved for the store, the logs and the runtime.
const RESERVED_FILE_DESCRIPTORS: usize = 48;
/// An idle connection holds about 35 KB.
const MAX_IDLE_CONNECTIONS: usize = 2560;

/// An HTTP fetcher with a single-threaded runtime of its own. It must not be run or dropped inside another runtime.
pub struct Fetcher {
    /// The time source for all politeness delays. It may be replaced before [`Self::run`].
    pub clock: Clock,
    /// The configured limits, with `concurrency` capped by the process's file descriptor limit.
    pub limits: PolitenessLimits,
    pub lease: Lease,
    pub memory_budget: Arc<MemoryBudget>,
    settings: Settings,
    resolver: DnsResolver,
    client_pool: ClientPool,
    cookie_jar: CookieJar,
    runtime: Runtime,
}

impl Fetcher {
    /// The origins of `seeds` are the only ones that receive the configured headers and their own credentials.
    pub fn new(settings: &Settings, seeds: &impl AsRef<SeedBuffer>) -> Result<Self, SetupError> {
        let descriptor_count = get_file_descriptor_limit().saturating_sub(RESERVED_FILE_DESCRIPTORS);
        let politeness = &settings.politeness;
        // Half are for requests, a quarter for idle connections, and the rest for connections that are closing.
        let concurrency = (politeness.concurrency.get() as usize).min(descriptor_count / 2).max(1);
        let limits =
            PolitenessLimits { delay: politeness.delay.0, per_host: politeness.per_host.get() as usize, concurrency };
        let client_pool = ClientPool::new(settings, seeds.as_ref(), (descriptor_count / 4).min(MAX_IDLE_CONNECTIONS))?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(SetupError::from_system)?;
        let clock = Clock::new();
        Ok(Self {
            cookie_jar: CookieJar::new(&settings.http, seeds.as_ref(), clock.now())?,
            clock,
            limits,
            lease: Lease::default(),
            memory_budget: Arc::default(),
            settings: settings.clone(),
            resolver: DnsResolver::default(),
            client_pool,
            runtime,
        })
    }

    /// Allows private addresses if all `seeds` resolve to them, or else the origins of seeds that are literally private.
    ///
    /// `cached_decision` holds the seeds' fingerprint and whether all were private. The caller stores it with the crawl.
    pub fn trust_private_seeds(&mut self, seeds: &impl AsRef<SeedBuffer>, cached_decision: &mut Option<(u64, bool)>) {
        self.runtime.block_on(self.client_pool.trust_seeds(seeds.as_ref(), &self.resolver, cached_decision));
    }

    /// Blocks until `Stop` arrives, `commands` disconnects, `max_time` elapses or the lease expires.
    pub fn run<P: Payload>(
        self,
        commands: flume::Receiver<Vec<FetcherCommand<P>>>,
        on_event: impl FnMut(FetcherEvent<P>),
    ) -> FetcherExit {
        let event_loop = EventLoop::new(
            &self.settings,
            self.limits,
            self.clock,
            (self.resolver, self.client_pool, self.cookie_jar),
            self.lease.clone(),
            self.memory_budget,
        );
        let exit = self.runtime.block_on(self.lease.run_until_expiry(event_loop.run(commands, on_event)));
        self.runtime.shutdown_background();
        exit.unwrap_or(FetcherExit::Stopped)
    }
}

fn get_file_descriptor_limit() -> usize {
    #[cfg(unix)]
    if let Ok((soft_limit, _)) = rlimit::Resource::NOFILE.get() {
        return soft_limit.try_into().unwrap_or(usize::MAX);
    }
    16_384
}

//! Runs an [`InspectionQueue`] against a fetcher on its own thread.

use std::time::SystemTime;

use mannerly_core::PageUrl;
use mannerly_core::filter::opt_out::OptOut;
use mannerly_core::request::RequestKind;
use mannerly_fetch::{Fetcher, FetcherCommand, FetcherEvent};

use super::agent::Agent;
use super::inspection::Inspection;
use super::inspection_queue::InspectionQueue;
use crate::api::Crawler;
use crate::error::{Error, Result};
use crate::seed_list::{SeedList, read_opt_out_file};

pub(super) struct InspectionSession {
    queue: InspectionQueue,
    /// Dropping it stops the fetcher.
    commands: flume::Sender<Vec<FetcherCommand<RequestKind>>>,
    events: flume::Receiver<FetcherEvent<RequestKind>>,
}

impl InspectionSession {
    /// `sites` act as a crawl's seeds: only they receive headers and credentials, and may have private addresses.
    pub fn start(crawler: &Crawler, agent: Agent, sites: SeedList) -> Result<Self> {
        let (mut settings, trusts_private_seeds) = (crawler.settings.clone(), crawler.trusts_private_seeds);
        // `max_time` limits a crawl. Here it would leave files without a result.
        settings.limits.max_time = None;
        let opt_out = settings.politeness.opt_out.as_deref().map(|file| read_opt_out_file(file, OptOut::from_list));
        let queue = InspectionQueue::new(&settings, agent, opt_out.transpose()?.unwrap_or_default());

        let (commands, command_receiver) = flume::unbounded();
        let (event_sender, events) = flume::unbounded();
        let (setup_sender, setup_result) = flume::bounded(1);
        // The fetcher is created on its thread, because its runtime must not block or be dropped inside the caller's.
        let run_fetcher = move || match Fetcher::new(&settings, &sites) {
            Ok(mut fetcher) => {
                drop(setup_sender.send(Ok(())));
                if trusts_private_seeds {
                    fetcher.trust_private_seeds(&sites, &mut None);
                }
                fetcher.run(command_receiver, |event| drop(event_sender.send(event)));
            }
            Err(error) => drop(setup_sender.send(Err(error))),
        };
        crate::thread::spawn_thread("fetcher", run_fetcher)?;
        setup_result.recv().map_err(Error::system)??;
        Ok(Self { queue, commands, events })
    }

    /// Each `robots_url` may be added only once.
    pub fn add_url(&mut self, robots_url: PageUrl) {
        self.queue.add_url(robots_url);
    }

    /// Blocks until a file has its result. At least one added URL must still be without one.
    pub fn wait_for_inspection(&mut self) -> Result<Inspection> {
        loop {
            let commands = self.queue.poll_commands(SystemTime::now().into());
            if !commands.is_empty() {
                // If the fetcher has exited, `recv` reports it.
                drop(self.commands.send(commands));
            }
            if let Some(inspection) = self.queue.take_inspection() {
                return Ok(inspection);
            }
            let event = self.events.recv().map_err(|_| Error::system("the fetcher thread exited unexpectedly"))?;
            self.queue.handle_event(event, SystemTime::now().into());
        }
    }
}

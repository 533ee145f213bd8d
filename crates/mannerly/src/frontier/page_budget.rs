//! Enforces `--max-pages` exactly: no more pages are ever dispatched than the limit has left.

use mannerly_core::model::counters;

use super::tables::Tables;

/// The dispatch windows of all origins share this many pages while there are few hosts.
const SHARED_WINDOW_PAGES: u64 = 8192;
/// The same bound for thousands of hosts.
const MAX_DISPATCHED_PAGES: u64 = 80_000;
const DEFAULT_WINDOW_PAGES: u64 = 32;

#[derive(Default)]
pub(super) struct PageBudget {
    dispatched_page_count: u64,
    /// In a cluster, the value up to which this worker may raise the pass's page count.
    worker_ceiling: Option<u64>,
    /// No page is available, because too many wait for the browser.
    pub is_paused: bool,
}

impl PageBudget {
    pub fn dispatched_page_count(&self) -> u64 {
        self.dispatched_page_count
    }

    pub fn add_dispatched_pages(&mut self, delta: i64) {
        self.dispatched_page_count = self.dispatched_page_count.saturating_add_signed(delta);
    }

    /// Limits this worker to `page_count` more pages, including those that are dispatched.
    pub fn set_grant(&mut self, tables: &Tables, page_count: u64) {
        self.worker_ceiling = Some(tables.counters().get(counters::PASS_PAGES) + page_count);
    }

    /// How many more pages may be dispatched, assuming that every dispatched page counts against the limit.
    pub fn get_available_pages(&self, tables: &Tables) -> u64 {
        let remaining_pages = match self.worker_ceiling {
            _ if self.is_paused => 0,
            Some(ceiling) => ceiling.saturating_sub(tables.counters().get(counters::PASS_PAGES)),
            None => tables.get_remaining_pages(),
        };
        remaining_pages.saturating_sub(self.dispatched_page_count)
    }

    /// How many pages one origin may have dispatched. Near `--max-pages` it shrinks to twice `per_host`, so that a
    /// slow host cannot hold the rest of the budget.
    pub fn get_window(&self, tables: &Tables, per_host: usize) -> u64 {
        let host_count = tables.hosts.open_count().max(1) as u64;
        let capacity = MAX_DISPATCHED_PAGES.saturating_sub(self.dispatched_page_count);
        let max_share = capacity.min(MAX_DISPATCHED_PAGES / host_count).max(8);
        let share = (SHARED_WINDOW_PAGES / host_count).max(DEFAULT_WINDOW_PAGES).min(max_share);
        share.min(self.get_available_pages(tables) / host_count / 8).max(2 * per_host as u64)
    }
}

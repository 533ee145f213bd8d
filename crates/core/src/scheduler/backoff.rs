//! Tracks a host's failures to determine its backoff delay and when to suspend it.

use std::time::Duration;

use super::feedback::ResponseClass;
use crate::{PageUrl, Timestamp};

/// The longest failure streak before suspension. Including the last request, the crawl can still end within 30 s.
pub(super) const HOST_FAILURE_TIMEOUT: Duration = Duration::from_secs(20);
const INITIAL_BACKOFF: Duration = Duration::from_millis(250);
pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// This many consecutive transient errors or 403 responses are attributed to the host instead of the URLs.
const HOST_ERROR_THRESHOLD: u32 = 20;
/// The 403 responses must span this many top-level directories.
const MIN_FORBIDDEN_DIRECTORIES: usize = 3;

#[derive(Debug, Default)]
pub(super) struct BackoffState {
    /// Added to the politeness delay.
    pub extra_delay: Duration,
    increased_at: Timestamp,
    consecutive_error_count: u32,
    failure_streak: Option<FailureStreak>,
    consecutive_forbidden_count: u32,
    forbidden_directories: Vec<String>,
}

/// Consecutive failures that increase the backoff.
#[derive(Debug)]
struct FailureStreak {
    started_at: Timestamp,
    first_url: PageUrl,
    /// A streak on a single URL never suspends the host.
    has_multiple_urls: bool,
    failure_count: u32,
}

pub(super) struct CompletedAttempt<'a> {
    pub url: &'a PageUrl,
    pub is_first_attempt: bool,
    pub started_at: Timestamp,
    pub now: Timestamp,
}

pub(super) fn increase_backoff(backoff: Duration, delay: Duration) -> Duration {
    (backoff * 2).max(INITIAL_BACKOFF).max(delay).min(MAX_BACKOFF)
}

impl BackoffState {
    pub fn record_attempt(&mut self, attempt: &CompletedAttempt<'_>, class: ResponseClass, delay: Duration) {
        if class == ResponseClass::Forbidden {
            self.record_forbidden(attempt.url);
        } else {
            self.consecutive_forbidden_count = 0;
            self.forbidden_directories.clear();
        }
        match class {
            ResponseClass::Normal | ResponseClass::Forbidden => self.record_success(),
            ResponseClass::Overloaded | ResponseClass::Throttled => self.record_failure(attempt, delay),
            ResponseClass::TransientError => {
                self.consecutive_error_count += u32::from(attempt.is_first_attempt);
                if self.consecutive_error_count > HOST_ERROR_THRESHOLD {
                    self.record_failure(attempt, delay);
                }
            }
            ResponseClass::PermanentError | ResponseClass::Challenge => {}
        }
    }

    pub fn is_failing(&self) -> bool {
        self.failure_streak.is_some()
    }

    /// Whether to test the host with a URL from the other end of its queue, which starts after 3 consecutive failures.
    pub fn needs_probe(&self) -> bool {
        self.failure_streak.as_ref().is_some_and(|failure_streak| failure_streak.failure_count >= 3)
    }

    /// Whether to suspend the host, given that its next request could start at `next_attempt_time`.
    pub fn is_down(&self, next_attempt_time: Timestamp) -> bool {
        self.needs_probe()
            && self.failure_streak.as_ref().is_some_and(|failure_streak| {
                failure_streak.has_multiple_urls && next_attempt_time > failure_streak.started_at + HOST_FAILURE_TIMEOUT
            })
    }

    pub fn is_access_denied(&self) -> bool {
        self.consecutive_forbidden_count >= HOST_ERROR_THRESHOLD
            && self.forbidden_directories.len() >= MIN_FORBIDDEN_DIRECTORIES
    }

    fn record_success(&mut self) {
        self.failure_streak = None;
        self.consecutive_error_count = 0;
        // The decrease slows below 1 s, to converge on a rate limit instead of repeatedly exceeding it.
        self.extra_delay = match self.extra_delay.as_millis() {
            0..5 => Duration::ZERO,
            5..1000 => self.extra_delay * 7 / 8,
            _ => self.extra_delay / 2,
        };
    }

    fn record_failure(&mut self, attempt: &CompletedAttempt<'_>, delay: Duration) {
        let create_streak = || FailureStreak {
            started_at: attempt.now,
            first_url: attempt.url.clone(),
            has_multiple_urls: false,
            failure_count: 0,
        };
        let failure_streak = self.failure_streak.get_or_insert_with(create_streak);
        failure_streak.has_multiple_urls |= failure_streak.first_url != *attempt.url;
        failure_streak.failure_count += 1;
        // A request that started before the last increase is no evidence about the current backoff.
        if attempt.started_at >= self.increased_at {
            self.extra_delay = increase_backoff(self.extra_delay, delay);
            self.increased_at = attempt.now;
        }
    }

    fn record_forbidden(&mut self, url: &PageUrl) {
        self.consecutive_forbidden_count += 1;
        let directory = url.path().trim_start_matches('/').split_once('/').map_or("", |(directory, _)| directory);
        if self.forbidden_directories.len() < MIN_FORBIDDEN_DIRECTORIES
            && !self.forbidden_directories.iter().any(|known| known == directory)
        {
            self.forbidden_directories.push(directory.to_owned());
        }
    }
}

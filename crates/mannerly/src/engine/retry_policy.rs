//! Decides whether a worker tries the database again after an error, and logs what it waits for.

use std::time::{Duration, Instant};

use mannerly_store::StoreError;

/// Until the database has responded, its address may be wrong. The worker then gives up after both of these limits.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_FIRST_CONTACT_ATTEMPTS: usize = 4;

pub(super) struct RetryPolicy {
    created_at: Instant,
    failure_count: usize,
    has_database_responded: bool,
    last_message: String,
}

impl RetryPolicy {
    pub fn new(now: Instant) -> Self {
        Self { created_at: now, failure_count: 0, has_database_responded: false, last_message: String::new() }
    }

    pub fn record_connection(&mut self) {
        self.has_database_responded = true;
    }

    /// The next error is logged even if it repeats the last one.
    pub fn record_join(&mut self) {
        self.last_message.clear();
    }

    pub fn should_retry(&mut self, now: Instant, error: &StoreError) -> bool {
        self.failure_count += 1;
        self.has_database_responded |= !matches!(error, StoreError::Unreachable { .. });
        let may_be_restarting =
            now < self.created_at + FIRST_CONTACT_TIMEOUT || self.failure_count < MIN_FIRST_CONTACT_ATTEMPTS;
        let should_retry = error.is_transient() && (self.has_database_responded || may_be_restarting);
        if should_retry {
            self.log_once(self.describe_wait(error));
        }
        should_retry
    }

    pub fn log_once(&mut self, message: String) {
        if message != self.last_message {
            tracing::warn!("{message}");
            self.last_message = message;
        }
    }

    fn describe_wait(&self, error: &StoreError) -> String {
        match error {
            StoreError::Unreachable { database, cause } if !self.has_database_responded => {
                format!("cannot connect to {database} ({cause}); retrying in case it is restarting")
            }
            StoreError::Unreachable { database, cause } | StoreError::Interrupted { database, cause } => {
                format!("lost the connection to {database} ({cause}); paused until it is reachable")
            }
            StoreError::LeaseLost => {
                "this worker's lease expired, so it has stopped sending requests and joins again".into()
            }
            error => format!("waiting for a lock: {error}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_are_limited_only_until_the_database_has_responded() {
        let (start, refused) =
            (Instant::now(), StoreError::Unreachable { database: "db".into(), cause: "refused".into() });
        let run_attempts = |policy: &mut RetryPolicy, seconds: [u64; 5]| {
            seconds.map(|second| policy.should_retry(start + Duration::from_secs(second), &refused))
        };
        assert_eq!(run_attempts(&mut RetryPolicy::new(start), [0, 1, 2, 9, 10]), [true, true, true, true, false]);
        let mut policy = RetryPolicy::new(start);
        assert_eq!(run_attempts(&mut policy, [35; 5]), [true, true, true, false, false]);
        policy.record_connection();
        assert_eq!(run_attempts(&mut policy, [9000; 5]), [true; 5]);
        assert!(!policy.should_retry(start, &StoreError::Address(String::new())));
    }
}

//! The scheduler's view of a completed attempt.

use std::time::Duration;

use crate::Timestamp;
use crate::model::fetch_error::FetchError;
use crate::response::Response;

/// The parts of a response or an error that affect the host's politeness delay.
#[derive(Debug, Clone, Copy)]
pub struct Feedback {
    pub class: ResponseClass,
    pub time_to_first_byte: Duration,
    pub retry_after: Option<Duration>,
}

impl Feedback {
    pub fn from_response(response: &Response, now: Timestamp) -> Self {
        let class = match response.status.as_u16() {
            _ if response.is_challenge() => ResponseClass::Challenge,
            429 | 503 => ResponseClass::Throttled,
            502 | 504 => ResponseClass::Overloaded,
            407 | 408 | 421 | 425 | 500..600 => ResponseClass::TransientError,
            403 => ResponseClass::Forbidden,
            _ => ResponseClass::Normal,
        };
        Self {
            class,
            time_to_first_byte: response.time_to_first_byte,
            retry_after: response.retry_after(now).filter(|_| !response.status.is_success()),
        }
    }
}

impl From<&FetchError> for Feedback {
    fn from(error: &FetchError) -> Self {
        let class = match error {
            FetchError::Dns(_) | FetchError::Connect(_) | FetchError::Timeout(_) => ResponseClass::Overloaded,
            FetchError::InvalidResponse(_) => ResponseClass::TransientError,
            _ => ResponseClass::PermanentError,
        };
        Self { class, time_to_first_byte: Duration::ZERO, retry_after: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResponseClass {
    /// Any response that is in no other class.
    Normal,
    /// 403.
    Forbidden,
    /// An error that is specific to the URL. A retry may succeed.
    TransientError,
    /// The host is overloaded or unreachable.
    Overloaded,
    /// 429 or 503: like `Overloaded`, and evidence about the other hosts on the same server too.
    Throttled,
    /// An error that a retry would repeat.
    PermanentError,
    /// A challenge page from a bot protection service.
    Challenge,
}

impl ResponseClass {
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::TransientError | Self::Overloaded | Self::Throttled)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RetryDecision {
    /// This was the request's final attempt.
    Done,
    /// The request is queued again, and will be retried or cancelled.
    Retry,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_temporary_statuses_are_retried() {
        let is_retryable = |status: &u16| {
            let response = Response { status: (*status).try_into().unwrap(), ..Response::default() };
            Feedback::from_response(&response, Timestamp::default()).class.is_retryable()
        };
        let expected: Vec<_> = [407, 408, 421, 425, 429].into_iter().chain(500..600).collect();
        assert_eq!((200..600).filter(is_retryable).collect::<Vec<_>>(), expected);
    }
}

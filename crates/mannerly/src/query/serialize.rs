//! The JSON representation of timestamps and durations in query results.

use std::time::Duration;

use mannerly_core::Timestamp;
use serde::Serializer;

pub(super) fn serialize_rfc3339<S: Serializer>(timestamp: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(timestamp)
}

pub(super) fn serialize_millis<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(duration.as_millis().try_into().unwrap_or(u64::MAX))
}

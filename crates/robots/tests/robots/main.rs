//! Tests of the crate's public API.

mod differential;
mod lint;
mod matching;
mod parsing;
mod response;

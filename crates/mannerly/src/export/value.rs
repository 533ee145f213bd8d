//! The column types and cell values of tabular exports.

use mannerly_core::Timestamp;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ColumnType {
    Text,
    Integer,
    Boolean,
    Time,
    Json,
    /// A list of strings.
    List,
}

/// A value of the [`ColumnType`] with the same name.
pub(super) enum Cell<'a> {
    Text(&'a str),
    Integer(i64),
    Boolean(bool),
    Time(Timestamp),
    Json(String),
    List(&'a [String]),
}

//! The report's tables, each limited in row count and in HTML size.

use askama::Template;
use mannerly_core::PageUrl;

use super::format::{format_count, truncate_text};

/// More rows than this make a browser slow.
pub(super) const MAX_ROWS: usize = 2000;
/// Keeps 8 tables and the rest of the page under 10 MB.
const MAX_TABLE_BYTES: usize = 1_200_000;
const MAX_HREF_BYTES: usize = 2000;

pub(super) struct Table {
    pub id: &'static str,
    pub title: &'static str,
    pub description: String,
    /// Shown instead of a table without rows.
    pub empty_message: &'static str,
    /// The command that lists all rows.
    pub export_command: &'static str,
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
    /// The row count, including omitted rows.
    pub total_count: u64,
}

#[derive(Template)]
#[template(path = "row.html")]
pub(super) struct Row {
    pub cells: Vec<Cell>,
}

pub(super) enum Cell {
    Text(String),
    /// The sort key and the displayed text.
    Number(u64, String),
    /// The displayed items and the number of omitted items.
    List(Vec<ListItem>, u64),
}

pub(super) struct ListItem {
    pub text: String,
    /// Always http or https.
    pub link: Option<PageUrl>,
    pub note: String,
}

impl Table {
    /// Keeps the longest prefix of `rows` within [`MAX_ROWS`] and [`MAX_TABLE_BYTES`] of HTML.
    pub fn with_rows(mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        let mut bytes = 0;
        let fits = |row: &Row| {
            bytes += row.to_string().len();
            bytes <= MAX_TABLE_BYTES
        };
        self.rows = rows.into_iter().map(|cells| Row { cells }).take(MAX_ROWS).take_while(fits).collect();
        self
    }

    pub fn count_omitted_rows(&self) -> u64 {
        self.total_count.saturating_sub(self.rows.len() as u64)
    }

    pub fn is_numeric(&self, column: &usize) -> bool {
        matches!(self.rows.first().and_then(|row| row.cells.get(*column)), Some(Cell::Number(..)))
    }
}

impl Cell {
    pub fn from_text(text: &str) -> Self {
        Self::Text(truncate_text(text))
    }

    pub fn from_count(count: u64) -> Self {
        Self::Number(count, format_count(count))
    }

    /// `items` are the first of `total_count` items.
    pub fn from_sample(items: impl IntoIterator<Item = ListItem>, total_count: u64) -> Self {
        let items: Vec<_> = items.into_iter().collect();
        let omitted_count = total_count.saturating_sub(items.len() as u64);
        Self::List(items, omitted_count)
    }

    pub fn from_items(items: impl IntoIterator<Item = ListItem>) -> Self {
        Self::from_sample(items, 0)
    }
}

impl ListItem {
    pub fn with_note(self, note: &str) -> Self {
        Self { note: truncate_text(note), ..self }
    }
}

/// Formats URLs, abbreviating those on the first seed's origin to their path and query.
pub(super) struct UrlFormatter {
    pub first_seed: Option<PageUrl>,
}

impl UrlFormatter {
    pub fn format_url<'a>(&self, url: &'a PageUrl) -> &'a str {
        let is_seed_origin = self.first_seed.as_ref().is_some_and(|seed| seed.origin() == url.origin());
        if is_seed_origin { url.path_and_query() } else { url.as_str() }
    }

    pub fn format_link(&self, url: &PageUrl) -> ListItem {
        let link = (url.as_str().len() <= MAX_HREF_BYTES).then(|| url.clone());
        ListItem { text: truncate_text(self.format_url(url)), link, note: String::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_limit_applies_to_escaped_html() {
        let (id, title, empty_message, export_command, description, rows) = Default::default();
        let table =
            Table { id, title, description, empty_message, export_command, columns: &[], rows, total_count: 1_000_000 };
        let table = table.with_rows(std::iter::repeat_with(|| vec![Cell::from_text(&"\"".repeat(100_000))]));
        let bytes: usize = table.rows.iter().map(|row| row.to_string().len()).sum();
        assert!((MAX_TABLE_BYTES * 9 / 10..=MAX_TABLE_BYTES).contains(&bytes), "{bytes}");
        assert_eq!(table.count_omitted_rows(), 1_000_000 - table.rows.len() as u64);
    }
}

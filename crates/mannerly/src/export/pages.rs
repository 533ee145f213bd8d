//! The columns of the pages list, and its writer.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use mannerly_core::PageUrl;
use mannerly_core::model::content::{ExtraColumns, FieldValue, Matches};
use mannerly_core::model::outcome::{Outcome, OutcomeKind};
use mannerly_core::model::page::Page;
use mannerly_core::settings::Settings;

use super::duplicates::DuplicateIndex;
use super::filter::Filter;
use super::format::Format;
use super::table::{BUFFER_BYTES, TableWriter};
use super::value::{Cell, ColumnType};
use crate::error::{Result, map_write_error};
use crate::query::CrawlSnapshot;

type Column = (&'static str, ColumnType, fn(&Page) -> Option<Cell<'_>>);

const STANDARD_COLUMNS: [Column; 18] = [
    ("url", ColumnType::Text, |page| Some(Cell::Text(page.url.as_str()))),
    ("outcome", ColumnType::Text, |page| Some(Cell::Text(page.outcome.as_str()))),
    ("reason", ColumnType::Text, |page| page.reason.as_deref().map(Cell::Text)),
    ("status", ColumnType::Integer, |page| to_integer_cell(page.status)),
    ("content_type", ColumnType::Text, |page| page.content_type.as_deref().map(Cell::Text)),
    ("bytes", ColumnType::Integer, |page| to_integer_cell(page.bytes)),
    ("fetched_at", ColumnType::Time, |page| page.fetched_at.map(Cell::Time)),
    ("elapsed_ms", ColumnType::Integer, |page| to_integer_cell(page.elapsed_ms)),
    ("redirect_to", ColumnType::Text, |page| to_url_cell(&page.redirect_to)),
    ("depth", ColumnType::Integer, |page| to_integer_cell(Some(page.depth))),
    ("referrer", ColumnType::Text, |page| to_url_cell(&page.referrer)),
    ("title", ColumnType::Text, |page| page.title.as_deref().map(Cell::Text)),
    ("canonical", ColumnType::Text, |page| to_url_cell(&page.canonical)),
    ("noindex", ColumnType::Boolean, |page| page.noindex.map(Cell::Boolean)),
    ("change", ColumnType::Text, |page| page.change.map(|change| Cell::Text(change.as_str()))),
    ("truncated", ColumnType::Boolean, |page| page.truncated.map(Cell::Boolean)),
    ("duplicate_of", ColumnType::Text, |page| to_url_cell(&page.duplicate_of)),
    ("usage", ColumnType::Json, |page| to_json_cell(&page.usage)),
];
const RENDERED_COLUMN: Column = ("rendered", ColumnType::Boolean, |page| page.rendered.map(Cell::Boolean));
const SCREENSHOT_COLUMN: Column = ("screenshot", ColumnType::Text, |page| page.screenshot.as_deref().map(Cell::Text));
const FIELDS_COLUMN: Column = ("fields", ColumnType::Json, |page| to_json_cell(&page.fields));
const METADATA_COLUMN: Column = ("metadata", ColumnType::Json, |page| to_json_cell(&page.metadata));
const MARKDOWN_COLUMN: Column = ("markdown", ColumnType::Text, |page| page.markdown.as_deref().map(Cell::Text));

fn to_integer_cell(number: Option<impl TryInto<i64>>) -> Option<Cell<'static>> {
    number?.try_into().ok().map(Cell::Integer)
}

fn to_url_cell(url: &Option<PageUrl>) -> Option<Cell<'_>> {
    url.as_ref().map(|url| Cell::Text(url.as_str()))
}

fn to_json_cell(value: &Option<impl serde::Serialize>) -> Option<Cell<'static>> {
    serde_json::to_string(value.as_ref()?).ok().map(Cell::Json)
}

fn to_field_cell<'a>(page: &'a Page, name: &str, matches: Matches) -> Option<Cell<'a>> {
    match (page.fields.as_ref()?.get(name)?, matches) {
        (FieldValue::First(text), Matches::First) => text.as_deref().map(Cell::Text),
        (FieldValue::All(texts), Matches::All) => Some(Cell::List(texts)),
        // An earlier run extracted the field with the other `Matches` mode.
        _ => None,
    }
}

/// Writes pages one at a time, in any format except [`Format::Sitemap`].
pub struct RowWriter<W: Write>(Sink<W>);

enum Sink<W: Write> {
    Urls(BufWriter<W>),
    Table { table: TableWriter<W>, columns: Vec<Column>, fields: Vec<(String, Matches)> },
}

impl<W: Write> RowWriter<W> {
    /// Creates a writer with the columns that a crawl with `settings` produces.
    pub fn new(output: W, format: Format, settings: &Settings) -> io::Result<Self> {
        Self::with_columns(output, format, settings.get_extra_columns())
    }

    fn with_columns(output: W, format: Format, mut extra_columns: ExtraColumns) -> io::Result<Self> {
        if format == Format::Urls {
            return Ok(Self(Sink::Urls(BufWriter::with_capacity(BUFFER_BYTES, output))));
        }
        let has_nested_fields = format == Format::JsonLines && !std::mem::take(&mut extra_columns.fields).is_empty();
        let optional = [
            (RENDERED_COLUMN, extra_columns.rendered),
            (SCREENSHOT_COLUMN, extra_columns.screenshot),
            (FIELDS_COLUMN, has_nested_fields),
            (METADATA_COLUMN, extra_columns.metadata),
            (MARKDOWN_COLUMN, extra_columns.markdown),
        ];
        let columns: Vec<_> = STANDARD_COLUMNS
            .into_iter()
            .chain(optional.into_iter().filter_map(|(column, is_enabled)| is_enabled.then_some(column)))
            .collect();
        let to_header = |(name, matches): &(String, Matches)| {
            let has_name_conflict = columns.iter().any(|(column_name, ..)| name.eq_ignore_ascii_case(column_name));
            let column_type = if *matches == Matches::All { ColumnType::List } else { ColumnType::Text };
            (if has_name_conflict { format!("fields.{name}") } else { name.clone() }, column_type)
        };
        let field_headers: Vec<_> = extra_columns.fields.iter().map(to_header).collect();
        let column_headers = columns.iter().map(|(name, column_type, _)| (*name, *column_type));
        let headers: Vec<_> = column_headers
            .chain(field_headers.iter().map(|(name, column_type)| (name.as_str(), *column_type)))
            .collect();
        Ok(Self(Sink::Table {
            table: TableWriter::new(output, format, &headers)?,
            columns,
            fields: extra_columns.fields,
        }))
    }

    /// Writes the row of `page`.
    pub fn write(&mut self, page: &Page) -> io::Result<()> {
        match &mut self.0 {
            Sink::Urls(output) if page.outcome == OutcomeKind::Fetched => writeln!(output, "{}", page.url),
            Sink::Urls(_) => Ok(()),
            Sink::Table { table, columns, fields } => {
                let fields = fields.iter().map(|(name, matches)| to_field_cell(page, name, *matches));
                table.write(columns.iter().map(|(.., get_cell)| get_cell(page)).chain(fields))
            }
        }
    }

    /// Flushes the buffered rows. Has no effect for Parquet.
    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Sink::Urls(output) => output.flush(),
            Sink::Table { table, .. } => table.flush(),
        }
    }

    /// Flushes the buffered rows and writes the format's footer, if any.
    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            Sink::Urls(mut output) => output.flush(),
            Sink::Table { table, .. } => table.finish(),
        }
    }
}

impl<W: Write> fmt::Debug for RowWriter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowWriter").finish_non_exhaustive()
    }
}

pub(super) fn write_pages(
    snapshot: &mut CrawlSnapshot,
    output: impl Write,
    name: &Path,
    format: Format,
    filter: &Filter,
) -> Result<()> {
    let to_error = map_write_error(name);
    let mut writer = RowWriter::with_columns(output, format, snapshot.state().columns.clone()).map_err(to_error)?;
    let mut duplicates = DuplicateIndex::default();
    snapshot.for_each_record(|snapshot, url, record| {
        // Runs before the filter, which may exclude the original.
        let duplicate_of = duplicates.find_or_insert_original(&url, &record)?;
        if (format != Format::Urls || record.outcome == Outcome::Fetched)
            && filter.matches(snapshot, &url, &record, duplicate_of.is_some())?
        {
            let mut page = snapshot.load_page(url, record)?;
            page.duplicate_of = duplicate_of;
            writer.write(&page).map_err(to_error)?;
        }
        Ok(())
    })?;
    writer.finish().map_err(to_error)
}

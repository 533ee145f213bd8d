//! Writes rows of typed cells as JSON Lines, CSV or Parquet.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use super::format::Format;
use super::value::{Cell, ColumnType};

pub(super) const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct TableWriter<W: Write>(Sink<W>);

enum Sink<W: Write> {
    /// The output, and each column name encoded as a JSON key with its colon.
    JsonLines(BufWriter<W>, Vec<String>),
    Csv(Box<csv::Writer<W>>),
    #[cfg(feature = "parquet")]
    Parquet(Box<super::parquet::ParquetWriter<W>>),
}

impl<W: Write> TableWriter<W> {
    pub fn new(output: W, format: Format, columns: &[(&str, ColumnType)]) -> io::Result<Self> {
        let names = columns.iter().map(|(name, _)| *name);
        Ok(Self(match format {
            Format::JsonLines => {
                let keys = names.map(|name| format!("{}:", serde_json::Value::from(name)));
                Sink::JsonLines(BufWriter::with_capacity(BUFFER_BYTES, output), keys.collect())
            }
            Format::Csv => {
                let mut csv = csv::WriterBuilder::new().buffer_capacity(BUFFER_BYTES).from_writer(output);
                csv.write_record(names).map_err(to_io_error)?;
                Sink::Csv(Box::new(csv))
            }
            #[cfg(feature = "parquet")]
            Format::Parquet => Sink::Parquet(Box::new(super::parquet::ParquetWriter::new(output, columns)?)),
            Format::Urls | Format::Sitemap => {
                return Err(io::Error::other(format!("format {format:?} is not tabular; use jsonl or csv")));
            }
        }))
    }

    /// `row` has one cell for each column; `None` is null.
    pub fn write<'a>(&mut self, row: impl IntoIterator<Item = Option<Cell<'a>>>) -> io::Result<()> {
        match &mut self.0 {
            Sink::JsonLines(output, keys) => {
                for (index, (key, cell)) in keys.iter().zip(row).enumerate() {
                    output.write_all(if index == 0 { b"{" } else { b"," })?;
                    output.write_all(key.as_bytes())?;
                    write_json(output, cell)?;
                }
                output.write_all(b"}\n")
            }
            Sink::Csv(output) => {
                for cell in row {
                    output.write_field(&*cell.map(format_csv_cell).unwrap_or_default()).map_err(to_io_error)?;
                }
                output.write_record(None::<&str>).map_err(to_io_error)
            }
            #[cfg(feature = "parquet")]
            Sink::Parquet(output) => output.write(row),
        }
    }

    /// Has no effect for Parquet, which is written one row group at a time.
    pub fn flush(&mut self) -> io::Result<()> {
        match &mut self.0 {
            Sink::JsonLines(output, _) => output.flush(),
            Sink::Csv(output) => output.flush(),
            #[cfg(feature = "parquet")]
            Sink::Parquet(_) => Ok(()),
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        #[cfg(feature = "parquet")]
        if let Sink::Parquet(output) = self.0 {
            return output.finish();
        }
        self.flush()
    }
}

fn write_json(output: &mut impl Write, cell: Option<Cell<'_>>) -> io::Result<()> {
    match cell {
        None => output.write_all(b"null"),
        Some(Cell::Text(text)) => Ok(serde_json::to_writer(output, text)?),
        Some(Cell::Integer(number)) => Ok(serde_json::to_writer(output, &number)?),
        Some(Cell::Boolean(boolean)) => Ok(serde_json::to_writer(output, &boolean)?),
        Some(Cell::Time(timestamp)) => write!(output, "\"{timestamp}\""),
        Some(Cell::Json(json)) => output.write_all(json.as_bytes()),
        Some(Cell::List(texts)) => Ok(serde_json::to_writer(output, texts)?),
    }
}

fn format_csv_cell(cell: Cell<'_>) -> Cow<'_, str> {
    match cell {
        Cell::Text(text) => sanitize_csv_text(text),
        Cell::Integer(number) => number.to_string().into(),
        Cell::Boolean(boolean) => if boolean { "true" } else { "false" }.into(),
        Cell::Time(timestamp) => timestamp.to_string().into(),
        Cell::Json(json) => json.into(),
        Cell::List(texts) => serde_json::Value::from(texts).to_string().into(),
    }
}

/// Prevents formula injection in spreadsheets and control sequence injection in terminals.
fn sanitize_csv_text(text: &str) -> Cow<'_, str> {
    let is_unsafe_control = |character: char| character.is_control() && character != '\n' && character != '\t';
    let text: Cow<'_, str> =
        if text.contains(is_unsafe_control) { text.replace(is_unsafe_control, "").into() } else { text.into() };
    if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\n']) {
        format!("'{text}").into()
    } else {
        text
    }
}

/// Preserves the `io::ErrorKind`, by which callers distinguish a closed pipe from a full disk.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}

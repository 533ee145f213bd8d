//! Writes a table as Parquet, one row group at a time.

use std::io::{self, Write};
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::value::{Cell, ColumnType};

/// A row group is written once its estimated memory use reaches this size.
const MAX_ROW_GROUP_BYTES: usize = 32 << 20;

pub(super) struct ParquetWriter<W> {
    /// Requires a `Send` output, so each row group is buffered and then copied to `output`.
    file: SerializedFileWriter<Vec<u8>>,
    output: W,
    columns: Vec<ColumnValues>,
    buffered_bytes: usize,
}

/// One column of a row group. Its type determines which of `texts`, `integers` and `booleans` is used.
#[derive(Default)]
struct ColumnValues {
    texts: Vec<ByteArray>,
    integers: Vec<i64>,
    booleans: Vec<bool>,
    /// Definition levels: 0 for null, 1 for a value or an empty list, 2 for an item of a list.
    definitions: Vec<i16>,
    /// Repetition levels: 0 starts a row, 1 continues its list.
    repetitions: Vec<i16>,
}

impl<W: Write> ParquetWriter<W> {
    pub fn new(output: W, columns: &[(&str, ColumnType)]) -> io::Result<Self> {
        let fields =
            columns.iter().map(|(name, column_type)| build_field(name, *column_type)).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
        let file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties))?;
        Ok(Self { file, output, columns: columns.iter().map(|_| ColumnValues::default()).collect(), buffered_bytes: 0 })
    }

    pub fn write<'a>(&mut self, row: impl IntoIterator<Item = Option<Cell<'a>>>) -> io::Result<()> {
        self.buffered_bytes += self.columns.iter_mut().zip(row).map(|(values, cell)| values.push(cell)).sum::<usize>();
        if self.buffered_bytes >= MAX_ROW_GROUP_BYTES { self.write_row_group() } else { Ok(()) }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.buffered_bytes > 0 {
            self.write_row_group()?;
        }
        self.output.write_all(&self.file.into_inner()?)?;
        self.output.flush()
    }

    fn write_row_group(&mut self) -> io::Result<()> {
        let mut group = self.file.next_row_group()?;
        for values in self.columns.iter_mut().map(std::mem::take) {
            let Some(mut column) = group.next_column()? else { break };
            let (definitions, repetitions) = (Some(&values.definitions[..]), Some(&values.repetitions[..]));
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(column) => column.write_batch(&values.booleans, definitions, None)?,
                ColumnWriter::Int64ColumnWriter(column) => column.write_batch(&values.integers, definitions, None)?,
                ColumnWriter::ByteArrayColumnWriter(column) => {
                    column.write_batch(&values.texts, definitions, repetitions)?
                }
                _ => {
                    return Err(io::Error::other(
                        "unsupported Parquet column type; expected BOOLEAN, INT64 or BYTE_ARRAY",
                    ));
                }
            };
            column.close()?;
        }
        group.close()?;
        self.buffered_bytes = 0;
        self.output.write_all(&std::mem::take(self.file.inner_mut()))
    }
}

impl ColumnValues {
    /// Appends `cell`, and returns its estimated memory use in bytes.
    fn push(&mut self, cell: Option<Cell<'_>>) -> usize {
        let (previous_text_count, mut definition) = (self.texts.len(), 1);
        match cell {
            None => definition = 0,
            Some(Cell::Text(text)) => self.texts.push(text.into()),
            Some(Cell::Json(json)) => self.texts.push(json.into_bytes().into()),
            Some(Cell::Integer(number)) => self.integers.push(number),
            Some(Cell::Time(timestamp)) => self.integers.push(timestamp.as_micros().div_euclid(1000)),
            Some(Cell::Boolean(boolean)) => self.booleans.push(boolean),
            Some(Cell::List([])) => {}
            Some(Cell::List(texts)) => {
                self.texts.extend(texts.iter().map(|text| text.as_str().into()));
                definition = 2;
            }
        }
        let added = self.texts.get(previous_text_count..).unwrap_or_default();
        for index in 0..added.len().max(1) {
            self.definitions.push(definition);
            self.repetitions.push(i16::from(index > 0));
        }
        size_of::<(i64, i16, i16)>() + added.iter().map(|text| 2 * size_of::<ByteArray>() + text.len()).sum::<usize>()
    }
}

fn build_field(name: &str, column_type: ColumnType) -> Result<TypePtr> {
    let (physical, logical) = match column_type {
        ColumnType::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        ColumnType::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json)),
        ColumnType::Integer => (Physical::INT64, None),
        ColumnType::Time => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
        ColumnType::Boolean => (Physical::BOOLEAN, None),
        ColumnType::List => return build_list_field(name),
    };
    let field = Type::primitive_type_builder(name, physical).with_logical_type(logical);
    field.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
}

/// Builds Parquet's standard three-level `LIST` structure.
fn build_list_field(name: &str) -> Result<TypePtr> {
    let element = Type::primitive_type_builder("element", Physical::BYTE_ARRAY)
        .with_logical_type(Some(LogicalType::String))
        .with_repetition(Repetition::REQUIRED);
    let build_group = |name, repetition, inner: Type| {
        Type::group_type_builder(name).with_repetition(repetition).with_fields(vec![Arc::new(inner)])
    };
    let items = build_group("list", Repetition::REPEATED, element.build()?).build()?;
    build_group(name, Repetition::OPTIONAL, items).with_logical_type(Some(LogicalType::List)).build().map(Arc::new)
}

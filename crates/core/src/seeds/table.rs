//! Finds the column of URLs in a spreadsheet's CSV.

use csv::StringRecord;

use super::lines::{ListError, split_lines, strip_comment_and_quotes};
use super::{Seed, strip_scheme};

const DELIMITERS: [u8; 3] = *b"\t;,";
/// The number of rows that are sampled to detect the layout.
const SAMPLE_ROWS: usize = 20;
/// Header words that indicate a column of URLs.
const HEADINGS: [&str; 13] = [
    "url", "uri", "address", "link", "website", "site", "homepage", "domain", "host", "hostname", "seed", "page", "loc",
];

/// A row and the offset at which it begins.
type Row = (usize, StringRecord);

pub(super) struct Table<'a> {
    text: &'a str,
    delimiter: u8,
    column: usize,
    /// The offset and width of the header. Rows above it are titles.
    header: Option<(usize, usize)>,
}

impl<'a> Table<'a> {
    /// Detects the layout of `text`. Returns `None` if it has just one URL per line.
    pub fn find(text: &'a str) -> Result<Option<Self>, ListError> {
        let first =
            split_lines(text).next().map(|(_, line)| line.trim_matches('"').to_ascii_lowercase()).unwrap_or_default();
        if let [b's', b'e', b'p', b'=', declared @ ..] = first.as_bytes() {
            return Self::with_delimiter(text, declared.first().copied().unwrap_or(b'\t'));
        }
        // A URL may contain commas and semicolons, so a list whose lines all parse as URLs is not a table, unless a
        // delimiter directly follows a slash.
        let is_one_url =
            |line: &str| is_seed(strip_comment_and_quotes(line)) && !line.contains("/,") && !line.contains("/;");
        if split_lines(text).take(SAMPLE_ROWS).all(|(_, line)| is_one_url(line)) {
            return Ok(None);
        }
        let mut layouts: Vec<_> = DELIMITERS
            .into_iter()
            .filter_map(|delimiter| Self::with_delimiter(text, delimiter).transpose())
            .filter(|layout| layout.as_ref().map_or(true, Self::has_columns))
            .collect();
        layouts.sort_by_cached_key(|layout| layout.as_ref().map_or(usize::MAX, Self::count_mismatched_rows));
        layouts.into_iter().next().transpose()
    }

    /// Counts the sampled rows that lack a URL in the column, or differ in width from the previous row.
    fn count_mismatched_rows(&self) -> usize {
        let mut width = self.header.map(|(_, width)| width);
        let is_mismatched = |(_, row): &Row| {
            width.replace(row.len()).is_some_and(|before| before != row.len())
                || !row.get(self.column).is_some_and(is_seed)
        };
        self.read_data_rows().take(SAMPLE_ROWS).filter(is_mismatched).count()
    }

    fn read_data_rows(&self) -> impl Iterator<Item = Row> {
        read_rows(self.text, self.delimiter)
            .filter(|&(offset, _)| self.header.is_none_or(|(header, _)| offset > header))
    }

    fn with_delimiter(text: &'a str, delimiter: u8) -> Result<Option<Self>, ListError> {
        let sample: Vec<Row> = read_rows(text, delimiter).take(SAMPLE_ROWS).collect();
        let first_seed = sample.iter().position(|(_, row)| row.iter().any(is_seed));
        let (above, data) = sample.split_at(first_seed.unwrap_or(sample.len()));
        let table = |column, header: Option<&Row>| {
            Some(Self { text, delimiter, column, header: header.map(|(offset, row)| (*offset, row.len())) })
        };
        for header in above.iter().rev() {
            if let Some(column) = header.1.iter().position(|cell| cell.trim().eq_ignore_ascii_case("url")) {
                return Ok(table(column, Some(header)));
            }
        }
        let Some((offset, first)) = data.first() else { return Ok(None) };
        let named_header = |column| above.iter().rfind(|(_, row)| row.get(column).is_some_and(is_heading));
        let rank = |column| {
            let cell = first.get(column).filter(|cell| is_seed(cell))?;
            Some((named_header(column).is_some(), strip_scheme(cell.trim()).is_some()))
        };
        let best = (0..first.len()).map(rank).max().flatten();
        let mut columns = (0..first.len()).filter(|&column| rank(column) == best);
        let (Some(column), None) = (columns.next(), columns.next()) else {
            let message = "this row has several URLs; put one on each line, or head the column to crawl with \"url\"";
            return Err(ListError::at(text, *offset, message));
        };
        // A header with another name must not contain `.` or `/`, which indicate a mistyped URL.
        let is_words = |(_, row): &&Row| !row.get(column).unwrap_or_default().contains(['.', '/']);
        let other_header =
            || above.iter().find(|(_, row)| row.len() >= first.len() && first.len() > 1).filter(is_words);
        Ok(table(column, named_header(column).or_else(other_header)))
    }

    /// Whether the header, or failing that every sampled row, has more than one cell.
    fn has_columns(&self) -> bool {
        match self.header {
            Some((_, width)) => width > 1,
            None => read_rows(self.text, self.delimiter).take(SAMPLE_ROWS).all(|(_, row)| row.len() > 1),
        }
    }

    pub fn read(&self, mut on_seed: impl FnMut(Seed)) -> Result<(), ListError> {
        let width = self.header.map_or(usize::MAX, |(_, width)| width);
        let mut last_offset = 0;
        for (offset, row) in self.read_data_rows() {
            last_offset = offset;
            let fail = |message: &str| Err(ListError::at(self.text, offset, message));
            if row.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
                return fail(
                    "this row has more cells than the header; put quotes around a cell that holds the separator",
                );
            }
            match row.get(self.column).filter(|cell| !cell.trim().is_empty()).map(Seed::parse) {
                Some(Ok(seed)) => on_seed(seed),
                Some(Err(error)) => return fail(&error.to_string()),
                None if row.iter().any(|cell| cell.contains("://") || (row.len() <= self.column && is_seed(cell))) => {
                    return fail(&format!(
                        "the URL is not in column {}, where the others are; move it",
                        self.column + 1
                    ));
                }
                None => {}
            }
        }
        // The CSV reader parses everything after an unclosed quote as one cell.
        let last = self.text.get(last_offset..).unwrap_or_default();
        if last.matches('"').count() % 2 == 1 && split_lines(last).nth(1).is_some() {
            return Err(ListError::at(self.text, last_offset, "a quote is never closed; close it or remove it"));
        }
        Ok(())
    }
}

/// Returns the offset of the header of a single column, if one precedes the first URL.
pub(super) fn find_single_column_header(text: &str) -> Option<usize> {
    let above = split_lines(text).take(SAMPLE_ROWS).map(|(offset, line)| (offset, strip_comment_and_quotes(line)));
    let above = above.take_while(|(_, line)| !is_seed(line) && (line.contains(' ') || !line.contains('/')));
    above.filter(|(_, line)| is_heading(line)).last().map(|(offset, _)| offset)
}

/// Returns the rows that are neither blank, nor comments, nor Excel's `sep=` line.
fn read_rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // The reader cannot fail: it accepts rows of any width, and its input is valid UTF-8 in memory.
    reader.into_records().map_while(Result::ok).filter_map(|row| {
        let first = row.get(0).unwrap_or_default().trim();
        // `#` and `#1` number the rows.
        let is_comment = first.strip_prefix('#').is_some_and(|rest| !rest.bytes().all(|byte| byte.is_ascii_digit()));
        let is_separator = first.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("sep="));
        let is_blank = row.iter().all(|cell| cell.trim().is_empty());
        let offset = usize::try_from(row.position()?.byte()).ok()?;
        (!is_comment && !is_separator && !is_blank).then_some((offset, row))
    })
}

fn is_seed(cell: &str) -> bool {
    Seed::parse(cell).is_ok()
}

/// Whether a cell is a heading such as `URL`, `Websites` or `start_url`.
fn is_heading(cell: &str) -> bool {
    !cell.contains(['.', '/', ','])
        && cell.to_ascii_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| {
            HEADINGS.contains(&word) || word.strip_suffix('s').is_some_and(|singular| HEADINGS.contains(&singular))
        })
}

//! Seed lists: one URL per line, JSON Lines, or a table.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use serde::Deserialize;

use super::Seed;
use super::lines::{ListError, split_lines, strip_comment_and_quotes};
use super::table::{self, Table};

/// Calls `on_seed` with every seed of a list, in order, up to the first invalid line.
///
/// The list is UTF-8, or UTF-16 with a byte order mark. It has one URL per line, or is JSON Lines with a `url` field,
/// or is a table with a column of URLs. Blank lines and those that begin with `#` are skipped.
pub fn read_list(bytes: &[u8], mut on_seed: impl FnMut(Seed)) -> Result<(), ListError> {
    let text = &*UTF_8.decode(bytes).0;
    if let Some(offset) = text.find('\0') {
        return Err(ListError::at(
            text,
            offset,
            "this is not UTF-8 text; save the list as \"CSV UTF-8\" or plain text",
        ));
    }
    let Some((offset, first)) = split_lines(text).next() else { return Ok(()) };
    if first.strip_prefix('[').is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with(['{', '"'])) {
        return Err(ListError::at(text, offset, "this is a JSON array; write one URL or one JSON object on each line"));
    }
    let is_json = first.starts_with('{');
    if !is_json && let Some(table) = Table::find(text)? {
        return table.read(on_seed);
    }
    let header = if is_json { None } else { table::find_single_column_header(text) };
    for (offset, line) in split_lines(text).filter(|&(offset, _)| Some(offset) > header) {
        let url = if is_json { parse_json_url(line) } else { Ok(strip_comment_and_quotes(line).into()) };
        let hint =
            if is_json || line.contains('/') { "" } else { " (if the line is a title or a note, begin it with #)" };
        let seed = url.and_then(|url| Seed::parse(&url).map_err(|error| format!("{error}{hint}")));
        on_seed(seed.map_err(|message| ListError::at(text, offset, message))?);
    }
    Ok(())
}

fn parse_json_url(line: &str) -> Result<Cow<'_, str>, String> {
    #[derive(Deserialize)]
    struct Row<'a> {
        #[serde(borrow, alias = "URL", alias = "Url")]
        url: Cow<'a, str>,
    }
    // The message of serde_json may quote the line, including a password.
    serde_json::from_str(line).map(|row: Row| row.url).map_err(|_| {
        r#"this is not a JSON object with a URL; write each on one line, like {"url": "https://example.org/"}"#
            .to_owned()
    })
}

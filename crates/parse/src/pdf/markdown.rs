//! Formats lines as Markdown paragraphs, list items and headings.

use std::collections::BTreeMap;

use super::layout::Line;
use crate::plain_text::escape_line;

/// The smallest ratio to the body's font size for a heading of level 1, 2 and 3.
const HEADING_RATIOS: [f64; 3] = [1.8, 1.4, 1.15];
const MAX_HEADING_BYTES: usize = 300;
const BULLETS: [char; 6] = ['•', '▶', '◦', '▪', '●', '\u{f0b7}'];

/// Consecutive lines that form a paragraph, a list item or a heading.
struct Block<'a> {
    lines: &'a [Line],
    heading_level: Option<usize>,
}

pub(super) fn format_lines(lines: &[Line]) -> String {
    let mut markdown = String::new();
    for block in split_blocks(lines) {
        let text = join_lines(block.lines);
        if let Some(level) = block.heading_level {
            markdown.extend(std::iter::repeat_n('#', level).chain([' ']));
            // A final "#" would close the heading.
            markdown += &escape_line(&text.replace('\n', " ")).replace(" #", " \\#");
            markdown.push('\n');
        } else {
            let item_text = text.strip_prefix(BULLETS).map(str::trim_start).filter(|text| !text.is_empty());
            markdown += if item_text.is_some() { "- " } else { "" };
            item_text.unwrap_or(&text).lines().for_each(|line| markdown.extend([&*escape_line(line), "\n"]));
        }
        markdown.push('\n');
    }
    markdown.pop();
    markdown
}

/// The first of the highest-level headings on the first page.
pub(super) fn find_first_heading(lines: &[Line]) -> Option<String> {
    let first_page = split_blocks(lines).take_while(|block| block.lines.iter().all(|line| line.is_on_first_page));
    let headings = first_page.filter(|block| block.heading_level.is_some());
    headings.min_by_key(|block| block.heading_level).map(|block| join_lines(block.lines))
}

fn split_blocks(lines: &[Line]) -> impl Iterator<Item = Block<'_>> {
    let body_size = find_body_size(lines);
    let get_level = move |line: &Line| HEADING_RATIOS.iter().position(|ratio| line.size > ratio * body_size);
    let is_continuation = move |previous: &Line, line: &Line| {
        let is_separate = line.starts_paragraph && !is_hyphenated(&previous.text, &line.text);
        !is_separate && !line.text.starts_with(BULLETS) && get_level(previous) == get_level(line)
    };
    lines.chunk_by(is_continuation).map(move |lines| {
        let is_short = lines.iter().map(|line| line.text.len()).sum::<usize>() <= MAX_HEADING_BYTES;
        Block { lines, heading_level: lines.first().filter(|_| is_short).and_then(get_level).map(|index| index + 1) }
    })
}

/// The font size of the most text, to a tenth of a point.
fn find_body_size(lines: &[Line]) -> f64 {
    let mut byte_counts = BTreeMap::<u32, usize>::new();
    lines.iter().for_each(|line| *byte_counts.entry((line.size * 10.0).round() as u32).or_default() += line.text.len());
    byte_counts.into_iter().max_by_key(|(_, byte_count)| *byte_count).map_or(0.0, |(size, _)| f64::from(size) / 10.0)
}

fn is_hyphenated(line: &str, next_line: &str) -> bool {
    line.strip_suffix(['-', '\u{2010}', '\u{ad}']).is_some_and(|start| start.ends_with(char::is_alphabetic))
        && next_line.starts_with(char::is_lowercase)
}

/// Keeps the line breaks, except within a hyphenated word.
fn join_lines(lines: &[Line]) -> String {
    let mut text = String::new();
    for line in lines {
        if is_hyphenated(&text, &line.text) {
            text.pop();
        } else if !text.is_empty() {
            text.push('\n');
        }
        text += &line.text;
    }
    text
}

//! Formats tables in GitHub Flavored Markdown.

use crate::dom::tag::NodeTag;
use crate::dom::tree::Node;

/// The HTML standard's maximum.
const MAX_COLSPAN: usize = 1000;

/// Builds the lines of a table from its converted cells, expanding `colspan` and `rowspan` into empty cells.
#[derive(Default)]
pub(super) struct TableBuilder {
    rows: Vec<String>,
    completed_bytes: usize,
    /// The current row, without its leading `|`.
    current_row: String,
    column_index: usize,
    /// For each column, the number of rows that the last cell in it still spans.
    remaining_rowspans: Vec<usize>,
}

impl TableBuilder {
    pub fn output_bytes(&self) -> usize {
        self.completed_bytes + self.current_row.len()
    }

    /// Appends `cell`, whose content has been converted to `markdown`, to the current row.
    pub fn add_cell(&mut self, cell: Node, markdown: &str) {
        while self.remaining_rowspans.get(self.column_index).is_some_and(|row_count| *row_count > 0) {
            self.current_row.push_str("  |");
            self.column_index += 1;
        }
        let get_span =
            |name| cell.get_attribute(name).and_then(|span| span.trim().parse().ok()).unwrap_or(1_usize).max(1);
        let colspan = get_span("colspan").min(MAX_COLSPAN);
        self.current_row.extend([" ", &markdown.replace('|', "\\|"), " |", &"  |".repeat(colspan - 1)]);
        let columns = self.column_index..self.column_index + colspan;
        self.column_index = columns.end;
        self.remaining_rowspans.resize(self.remaining_rowspans.len().max(columns.end), 0);
        self.remaining_rowspans[columns].fill(get_span("rowspan"));
    }

    pub fn end_row(&mut self) {
        self.remaining_rowspans.iter_mut().for_each(|row_count| *row_count = row_count.saturating_sub(1));
        let row = ["|", &self.current_row].concat();
        self.completed_bytes += row.len();
        self.rows.push(row);
        self.current_row.clear();
        self.column_index = 0;
    }

    /// Returns the table's lines. Markdown requires a header as wide as the widest row, so one is added or padded.
    pub fn into_lines(mut self, has_header: bool) -> Vec<String> {
        let column_count = self.remaining_rowspans.len();
        let header = if has_header && !self.rows.is_empty() { self.rows.remove(0) } else { "|".to_owned() };
        let padding = "  |".repeat(column_count.saturating_sub(header.matches(" |").count()));
        [header + &padding, format!("|{}", " --- |".repeat(column_count))].into_iter().chain(self.rows).collect()
    }
}

/// Whether `table` is used for layout, or contains blocks that a Markdown cell cannot represent.
pub(super) fn is_layout_table(table: Node, rows: &[Vec<Node>]) -> bool {
    let is_unsupported_block =
        |node: Node| matches!(node.tag(), NodeTag::Table | NodeTag::Pre | NodeTag::H1 | NodeTag::H2 | NodeTag::H3);
    table.get_attribute("role") == Some("presentation")
        || rows.iter().all(|cells| cells.len() < 2)
        || table.descendants().any(is_unsupported_block)
}

pub(super) fn is_header_cell(cell: Node) -> bool {
    cell.tag() == NodeTag::Th
        || cell.ancestors().nth(1).map(Node::tag) == Some(NodeTag::Thead)
        || cell.classes().any(|class| class == "table-header")
}

//! Collects findings, up to a limit per code.

use std::{collections::BTreeMap, iter};

use super::finding::{Code, Finding};
use crate::syntax::{Source, to_printable};

const MAX_FINDINGS_PER_CODE: usize = 100;
const MAX_EXCERPT_CHARS: usize = 200;

#[derive(Default)]
pub(super) struct Report {
    by_code: BTreeMap<Code, CodeFindings>,
}

#[derive(Default)]
struct CodeFindings {
    reported: Vec<Finding>,
    omitted_count: usize,
}

impl Report {
    pub(super) fn add(
        &mut self,
        code: Code,
        line: impl Into<Option<u32>>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let entry = self.by_code.entry(code).or_default();
        // Files often have dozens of `Noindex` lines, all with the same fix.
        if entry.reported.len() < if code == Code::Noindex { 1 } else { MAX_FINDINGS_PER_CODE } {
            entry.reported.push(Finding {
                code,
                line: line.into(),
                source: None,
                message: message.into(),
                fix: fix.into(),
            });
        } else {
            entry.omitted_count += 1;
        }
    }

    pub(super) fn finish(self, source: &Source<'_>) -> Vec<Finding> {
        let mut findings = Vec::new();
        for CodeFindings { mut reported, omitted_count } in self.by_code.into_values() {
            if let (Some(last), 1..) = (reported.last_mut(), omitted_count) {
                last.message += &format!(" (and {omitted_count} more like this)");
            }
            findings.append(&mut reported);
        }
        findings.sort_by_key(|finding| finding.line);
        let mut lines = iter::zip(1.., source.raw_lines()).peekable();
        for finding in &mut findings {
            let Some(line_number) = finding.line else { continue };
            while lines.next_if(|&(number, _)| number < line_number).is_some() {}
            finding.source = lines.peek().map(|(_, text)| format_excerpt(text));
        }
        findings
    }
}

/// Escapes and truncates `text` for use in a message.
pub(super) fn format_excerpt(text: impl AsRef<[u8]>) -> String {
    // A UTF-8 character has at most four bytes.
    let prefix = text.as_ref().iter().take(4 * MAX_EXCERPT_CHARS + 4);
    let mut excerpt_text =
        to_printable(&prefix.map(|&byte| if byte == b'\t' { b' ' } else { byte }).collect::<Vec<_>>());
    if let Some((end, _)) = excerpt_text.char_indices().nth(MAX_EXCERPT_CHARS) {
        excerpt_text.replace_range(end.., "…");
    }
    excerpt_text
}

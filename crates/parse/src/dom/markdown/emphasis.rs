//! Replaces emphasis delimiters with HTML tags where CommonMark would not parse them.
//!
//! A delimiter with punctuation on its inner side needs whitespace or punctuation on its outer side, so `a**(b)**` and
//! `**注意：**内容` would show their asterisks.

/// A span that was written with `delimiter` on both sides.
pub(super) struct Emphasis {
    pub delimiter: &'static str,
    /// The offset of the opening delimiter.
    pub start: usize,
    /// The offset of the closing delimiter.
    pub end: usize,
    /// Whether the opening delimiter could be parsed as part of another span's closing delimiter.
    pub is_ambiguous: bool,
}

pub(super) fn repair_emphasis(markdown: String, spans: &[Emphasis]) -> String {
    let mut replacements = Vec::new();
    for span in spans.iter().filter(|span| span.is_ambiguous || !is_parsed_as_emphasis(&markdown, span)) {
        let (opener, closer) = match span.delimiter {
            "*" => ("<em>", "</em>"),
            "**" => ("<strong>", "</strong>"),
            _ => ("<del>", "</del>"),
        };
        replacements.extend([(span.start, span.delimiter.len(), opener), (span.end, span.delimiter.len(), closer)]);
    }
    if replacements.is_empty() {
        return markdown;
    }
    replacements.sort_unstable();
    let (mut repaired, mut copied_length) = (String::with_capacity(markdown.len()), 0);
    for (offset, length, tag) in replacements {
        repaired.extend([&markdown[copied_length..offset], tag]);
        copied_length = offset + length;
    }
    repaired + &markdown[copied_length..]
}

fn is_parsed_as_emphasis(markdown: &str, span: &Emphasis) -> bool {
    let length = span.delimiter.len();
    let content = &markdown[span.start + length..span.end];
    is_flanking(content.chars().next(), markdown[..span.start].chars().next_back())
        && is_flanking(content.chars().next_back(), markdown[span.end + length..].chars().next())
}

/// A conservative form of CommonMark's rule: it holds for every version's definition of punctuation.
fn is_flanking(inner: Option<char>, outer: Option<char>) -> bool {
    let is_boundary = |character: char| {
        character.is_ascii_punctuation()
            || matches!(character, ' ' | '\n' | '«' | '»' | '\u{2010}'..='\u{2027}' | '、' | '。' | '〈'..='】')
            || matches!(character, '！' | '（' | '）' | '，' | '：' | '；' | '？')
    };
    inner.is_some_and(|inner| inner.is_alphanumeric() || (!inner.is_whitespace() && outer.is_none_or(is_boundary)))
}

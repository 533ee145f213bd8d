//! Represents plain text in Markdown, so that none of it is rendered as markup.

/// Returns `text` itself if it has no markup or layout, and otherwise a code block with it.
pub(crate) fn convert_plain_text(text: &str) -> String {
    let is_prose = |line: &str| !line.starts_with(' ') && !line.contains("  ") && !line.contains('\t');
    if text.lines().all(|line| is_prose(line) && escape_line(line) == line) {
        return text.to_owned();
    }
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

/// Escapes the characters of `line` that would be markup at the start of a line of Markdown.
pub(crate) fn escape_line(line: &str) -> String {
    let digit_count = line.bytes().take_while(u8::is_ascii_digit).count();
    let (mut escaped, mut previous) = (String::with_capacity(line.len()), ' ');
    for (index, character) in line.char_indices() {
        let rest = &line[index + character.len_utf8()..];
        let is_markup = match character {
            '\\' | '`' | '*' | '[' | '<' | '~' | '|' => true,
            '_' => !(previous.is_alphanumeric() && rest.starts_with(char::is_alphanumeric)),
            '&' => rest.starts_with(|next: char| next.is_ascii_alphabetic() || next == '#'),
            '#' | '>' | '-' | '+' | '=' | ':' => index == 0,
            '.' | ')' => index > 0 && index == digit_count && (rest.is_empty() || rest.starts_with(' ')),
            _ => false,
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([character]));
        previous = character;
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_markup_is_escaped() {
        let cases = [
            ("max_count - 1.5 & more", "max_count - 1.5 & more"),
            ("# <b>*a*</b> _b_ [c](d) &amp;", r"\# \<b>\*a\*\</b> \_b\_ \[c](d) \&amp;"),
            ("12. Item", r"12\. Item"),
            ("1.2 Section", "1.2 Section"),
        ];
        cases.into_iter().for_each(|(line, expected)| assert_eq!(escape_line(line), expected));
    }

    #[test]
    fn text_with_markup_or_layout_becomes_a_code_block() {
        assert_eq!(convert_plain_text("Use water.\n\nBoil it.\n"), "Use water.\n\nBoil it.\n");
        assert_eq!(convert_plain_text("a  b\n"), "```\na  b\n```\n");
        assert_eq!(convert_plain_text("```\n<script>"), "````\n```\n<script>\n````\n");
    }
}

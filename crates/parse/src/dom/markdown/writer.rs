//! Writes Markdown syntax: line prefixes, separators, inline spans and escapes.
//!
//! Syntax is deferred until text follows it, so empty elements and redundant whitespace produce no output.

use super::emphasis::{Emphasis, repair_emphasis};

const WHITESPACE: [char; 6] = [' ', '\n', '\t', '\r', '\x0c', '\u{a0}'];

/// The whitespace required before the next text. If two are requested, the greater is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Separator {
    #[default]
    None,
    Space,
    /// `<br>`.
    Break,
    Line,
    Block,
}

/// The enclosing block, which determines how line breaks are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum BlockContext {
    #[default]
    Blocks,
    Heading,
    Cell,
}

/// A list item, a quote or a heading.
struct Container {
    /// The prefix of its first line. `None` once written.
    marker: Option<String>,
    indent: String,
}

/// Emphasis or a link. It is closed at the end of each block and reopened in the next.
struct InlineSpan {
    opener: &'static str,
    closer: String,
    /// The offset at which the opener was last written.
    start: usize,
    /// See [`Emphasis::is_ambiguous`].
    is_ambiguous: bool,
}

impl InlineSpan {
    fn is_emphasis(&self) -> bool {
        self.opener == self.closer
    }
}

#[derive(Default)]
pub(super) struct MarkdownWriter {
    pub context: BlockContext,
    output: String,
    separator: Separator,
    containers: Vec<Container>,
    spans: Vec<InlineSpan>,
    /// The number of `spans` whose opener has been written.
    open_span_count: usize,
    /// In the order in which they were closed.
    emphases: Vec<Emphasis>,
    /// Buffered inline code. Adjacent code spans are merged, or they would parse as one span containing backticks.
    code: String,
    /// A task marker or an icon that precedes the next text.
    item_prefix: Option<&'static str>,
    is_at_line_start: bool,
}

impl MarkdownWriter {
    pub fn for_cell() -> Self {
        Self { context: BlockContext::Cell, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.output.len()
    }

    pub fn finish(mut self) -> String {
        self.close_spans(0);
        repair_emphasis(self.output, &self.emphases)
    }

    pub fn request_separator(&mut self, separator: Separator) {
        let is_container_empty = self.containers.last().is_some_and(|container| container.marker.is_some());
        self.separator = match (separator, self.separator) {
            _ if is_container_empty => self.separator,
            _ if self.context == BlockContext::Heading => self.separator.max(separator.min(Separator::Space)),
            (Separator::Break, Separator::Break) => Separator::Block,
            _ => self.separator.max(separator),
        };
    }

    pub fn push_container(&mut self, marker: String, indent: String) {
        self.containers.push(Container { marker: Some(marker), indent });
    }

    /// `separator` replaces the one that the container's last block requested.
    pub fn pop_container(&mut self, separator: Separator) {
        self.item_prefix = None;
        if self.containers.pop().is_some_and(|container| container.marker.is_none()) {
            self.separator = separator;
        }
    }

    /// Returns `false`, and does nothing, inside a span of the same kind.
    pub fn begin_span(&mut self, opener: &'static str, closer: String) -> bool {
        let is_new = self.spans.iter().all(|span| span.opener != opener);
        self.spans.extend(is_new.then_some(InlineSpan { opener, closer, start: 0, is_ambiguous: false }));
        is_new
    }

    pub fn end_span(&mut self) {
        if self.open_span_count == self.spans.len() {
            self.close_spans(self.spans.len().saturating_sub(1));
        }
        self.spans.pop();
    }

    pub fn write_text(&mut self, mut text: &str) {
        while !text.is_empty() {
            // Most text needs no escaping or whitespace collapsing, so it is copied up to the first word that might.
            let plain_length = if self.is_at_line_start || self.separator > Separator::Space || self.output.is_empty() {
                0
            } else {
                measure_plain_words(text)
            };
            if plain_length > 0 {
                self.flush_pending();
                self.push(&text[..plain_length]);
                text = &text[plain_length..];
            }
            let (word, rest) = text.split_once(WHITESPACE).map_or((text, None), |(word, rest)| (word, Some(rest)));
            if !word.is_empty() {
                self.flush_pending();
                self.write_escaped(word);
            }
            if rest.is_some() {
                self.request_separator(Separator::Space);
            }
            text = rest.unwrap_or_default().trim_ascii_start();
        }
    }

    pub fn write_code(&mut self, text: &str) {
        for (index, word) in text.split(WHITESPACE).enumerate() {
            if index > 0 {
                self.request_separator(Separator::Space);
            }
            if word.is_empty() {
                continue;
            }
            if self.code.is_empty() || self.separator > Separator::Space || self.open_span_count < self.spans.len() {
                self.flush_pending();
            } else if std::mem::take(&mut self.separator) == Separator::Space {
                self.code.push(' ');
            }
            self.code.push_str(word);
        }
    }

    /// Writes inline Markdown without escaping it.
    pub fn write_markup(&mut self, markup: &str) {
        self.flush_pending();
        self.push(markup);
    }

    /// Whether the current container is a list item that is still empty.
    pub fn is_at_item_start(&self) -> bool {
        let marker = self.containers.last().and_then(|container| container.marker.as_ref());
        marker.is_some_and(|marker| marker.ends_with("- ") || marker.ends_with(". "))
    }

    /// `prefix` is written before the item's first text.
    pub fn set_item_prefix(&mut self, prefix: &'static str) {
        self.item_prefix = Some(prefix);
    }

    pub fn write_image(&mut self, alt_text: &str, destination: &str) {
        self.flush_pending();
        self.push("![");
        self.write_escaped(alt_text);
        ["](", destination, ")"].iter().for_each(|part| self.push(part));
    }

    /// Writes a block of preformatted Markdown lines. Calls `check_length` with the output length after each.
    pub fn write_lines<'a, E>(
        &mut self,
        lines: impl Iterator<Item = &'a str>,
        check_length: impl Fn(usize) -> Result<(), E>,
    ) -> Result<(), E> {
        self.request_separator(Separator::Block);
        self.close_spans(0);
        for line in lines {
            self.begin_line();
            self.push(line);
            self.separator = Separator::Line;
            check_length(self.output.len())?;
        }
        self.separator = Separator::Block;
        Ok(())
    }

    /// Writes the pending code, separator and span openers that precede the next text.
    fn flush_pending(&mut self) {
        self.flush_code();
        if self.separator > Separator::Space || self.output.is_empty() {
            self.close_spans(0);
            self.begin_line();
            self.output.extend(self.item_prefix.take());
        } else if std::mem::take(&mut self.separator) == Separator::Space {
            self.push(" ");
        }
        while self.open_span_count < self.spans.len() {
            self.open_next_span();
        }
    }

    fn open_next_span(&mut self) {
        let (outer_spans, [span, ..]) = self.spans.split_at_mut(self.open_span_count) else { return };
        self.open_span_count += 1;
        let (opener, length) = (span.opener, self.output.len());
        let is_adjacent = |previous: &Emphasis| previous.end + previous.delimiter.len() == length;
        // `*a*` and `*b*` are merged into `*ab*`.
        if let Some(previous) = self.emphases.pop_if(|previous| is_adjacent(previous) && previous.delimiter == opener) {
            (span.start, span.is_ambiguous) = (previous.start, previous.is_ambiguous);
            return self.output.truncate(previous.end);
        }
        let is_inside_word = |outer: &InlineSpan| {
            outer.is_emphasis() && outer.start + outer.opener.len() < length && !self.output.ends_with([' ', '['])
        };
        span.start = length;
        span.is_ambiguous = self.emphases.last().is_some_and(is_adjacent) || outer_spans.iter().any(is_inside_word);
        if opener == "[" && self.output.ends_with('!') {
            self.output.insert(length - 1, '\\');
        }
        self.push(opener);
    }

    fn begin_line(&mut self) {
        let line_break = match (std::mem::take(&mut self.separator), self.context) {
            _ if self.output.is_empty() => "",
            (_, BlockContext::Cell) => "<br>",
            (Separator::Break, _) => "  \n",
            (Separator::Block, _) => {
                let started_containers = self.containers.iter().filter(|container| container.marker.is_none());
                let indent: String = started_containers.map(|container| container.indent.as_str()).collect();
                self.output.extend(["\n", indent.trim_end()]);
                "\n"
            }
            _ => "\n",
        };
        self.push(line_break);
        for container in &mut self.containers {
            self.output.push_str(container.marker.take().as_deref().unwrap_or(&container.indent));
        }
        self.is_at_line_start = self.context == BlockContext::Blocks;
    }

    fn close_spans(&mut self, remaining_count: usize) {
        self.flush_code();
        for span in self.spans.iter().take(self.open_span_count).skip(remaining_count).rev() {
            let (start, end, is_ambiguous) = (span.start, self.output.len(), span.is_ambiguous);
            self.emphases.extend(span.is_emphasis().then_some(Emphasis {
                delimiter: span.opener,
                start,
                end,
                is_ambiguous,
            }));
            self.output.push_str(&span.closer);
        }
        self.open_span_count = self.open_span_count.min(remaining_count);
    }

    fn flush_code(&mut self) {
        if !self.code.is_empty() {
            let code = std::mem::take(&mut self.code);
            let (fence, padding) =
                (build_fence(&code, 1), if code.starts_with('`') || code.ends_with('`') { " " } else { "" });
            [&fence, padding, &code, padding, &fence].iter().for_each(|part| self.push(part));
        }
    }

    fn push(&mut self, text: &str) {
        self.output.push_str(text);
        self.is_at_line_start = false;
    }

    /// Writes `word`, escaping the characters that Markdown would interpret.
    fn write_escaped(&mut self, word: &str) {
        let digits = word.bytes().take_while(u8::is_ascii_digit).count();
        let (mut written, opens_line) = (0, self.is_at_line_start);
        for (index, byte) in word.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_punctuation()) {
            let (before, after) = (&word[..index], &word[index + 1..]);
            let needs_escape = match byte {
                b'\\' | b'*' | b'`' | b'[' | b']' | b'<' | b'~' => true,
                b'_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
                b'&' => after.bytes().take(32).any(|byte| byte == b';'),
                b'#' => index == 0 && (opens_line || self.context == BlockContext::Heading),
                b'>' | b'-' | b'+' | b'=' | b'|' => index == 0 && opens_line,
                b'.' | b')' => opens_line && index == digits && index > 0 && after.is_empty(),
                _ => false,
            };
            if needs_escape {
                self.output.extend([&word[written..index], "\\"]);
                written = index;
            }
        }
        self.push(&word[written..]);
    }
}

/// The length of the leading words of `text` that single spaces separate, and that need no escapes inside a line.
fn measure_plain_words(text: &str) -> usize {
    let (mut length, mut word_start) = (0, 0);
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b' ' if index > word_start => (length, word_start) = (index, index + 1),
            // 0xC2 is the first byte of a no-break space.
            ..=b' ' | b'\\' | b'*' | b'`' | b'[' | b']' | b'<' | b'~' | b'_' | b'&' | b'#' | 0xC2 => break,
            _ => {}
        }
    }
    length
}

/// A run of at least `min_length` backticks that is longer than any run in `code`.
pub(super) fn build_fence(code: &str, min_length: usize) -> String {
    "`".repeat(code.split(|character| character != '`').map(|run| run.len() + 1).fold(min_length, usize::max))
}

//! Groups glyphs into words and lines by their positions. The order of the content stream is the reading order.

use hayro_font::kurbo::{Point, Vec2};
use icu_normalizer::ComposingNormalizerBorrowed;
use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};

use super::budget::{Budget, Result};

/// Distances as multiples of the font size.
const MIN_WORD_GAP: f64 = 0.12;
const MIN_LINE_OFFSET: f64 = 0.6;
const MIN_PARAGRAPH_OFFSET: f64 = 1.5;
/// The cosine of the largest angle between two glyphs of a line.
const MIN_DIRECTION_COSINE: f64 = 0.9;
/// Longer lines are not reordered, since the bidirectional algorithm needs many times their size in memory.
const MAX_REORDERED_BYTES: usize = 4096;

/// A glyph's baseline in page space.
#[derive(Clone, Copy)]
pub(super) struct PlacedGlyph {
    pub start: Point,
    pub end: Point,
    /// The unit vector of the writing direction.
    pub direction: Vec2,
    pub size: f64,
}

pub(super) struct Line {
    /// Never empty, and without leading, trailing or repeated spaces.
    pub text: String,
    /// The smallest font size of its letters and digits that are on the baseline.
    pub size: f64,
    pub starts_paragraph: bool,
    pub is_on_first_page: bool,
}

#[derive(Default)]
pub(super) struct Layout {
    lines: Vec<Line>,
    previous_glyph: Option<PlacedGlyph>,
    has_pending_space: bool,
    page_count: usize,
    /// Glyphs with text, minus glyphs without.
    decoded_glyph_balance: i64,
}

impl Layout {
    pub fn start_page(&mut self) {
        self.previous_glyph = None;
        self.page_count += 1;
    }

    pub fn add_glyph(&mut self, text: &str, glyph: PlacedGlyph, budget: &Budget) -> Result<()> {
        self.decoded_glyph_balance += if text.is_empty() { -1 } else { 1 };
        if text.chars().all(|character| character.is_whitespace() || character.is_control()) {
            self.has_pending_space |= !text.is_empty();
            return Ok(());
        }
        let previous = self.previous_glyph.replace(glyph);
        // The offset from the previous glyph, along and across its direction, in multiples of the font size.
        let offset = previous.filter(|previous| previous.direction.dot(glyph.direction) > MIN_DIRECTION_COSINE).map(
            |previous| {
                let offset = (glyph.start - previous.end) / previous.size.max(glyph.size);
                (offset.dot(previous.direction), offset.cross(previous.direction))
            },
        );
        let has_pending_space = std::mem::take(&mut self.has_pending_space);
        match (self.lines.last_mut(), offset) {
            (Some(line), Some((gap, drop))) if drop.abs() < MIN_LINE_OFFSET => {
                if has_pending_space || !(-2.0..MIN_WORD_GAP).contains(&gap) {
                    line.text.push(' ');
                }
                if drop.abs() < f64::from(f32::EPSILON) && text.starts_with(char::is_alphanumeric) {
                    line.size = line.size.min(glyph.size);
                }
                append_text(&mut line.text, text);
            }
            _ => {
                budget.charge_output(size_of::<Line>())?;
                let mut line = Line {
                    text: String::new(),
                    size: glyph.size,
                    starts_paragraph: offset.is_none_or(|(_, drop)| !(0.0..MIN_PARAGRAPH_OFFSET).contains(&drop)),
                    is_on_first_page: self.page_count == 1,
                };
                append_text(&mut line.text, text);
                self.lines.push(line);
            }
        }
        // A glyph may also add a space, or a backslash in the Markdown.
        budget.charge_output(text.len() + 1)
    }

    /// Returns no line if most glyphs have no known text, since the remainder would be misleading.
    pub fn into_lines(mut self) -> Vec<Line> {
        if self.decoded_glyph_balance <= 0 {
            return Vec::new();
        }
        self.lines
            .iter_mut()
            .filter(|line| !line.text.is_ascii())
            .for_each(|line| restore_logical_text(&mut line.text));
        self.lines
    }
}

fn append_text(line: &mut String, text: &str) {
    line.extend(text.chars().filter(|character| !character.is_control() && !character.is_whitespace()));
}

/// A file has right-to-left text in visual order, and may have ligatures and contextual forms in place of letters.
fn restore_logical_text(text: &mut String) {
    let count_class =
        |classes: &[_]| text.chars().filter(|character| classes.contains(&bidi_class(*character))).count();
    let right_to_left_count = count_class(&[BidiClass::R, BidiClass::AL]);
    if right_to_left_count > 0 && text.len() <= MAX_REORDERED_BYTES {
        let level = if right_to_left_count > count_class(&[BidiClass::L]) { Level::rtl() } else { Level::ltr() };
        *text = ParagraphBidiInfo::new(text, Some(level)).reorder_line(0..text.len()).into_owned();
    }
    // The ranges omit the ligatures of whole words, which would multiply the size of the text.
    let is_presentation_form = |character| matches!(character, '\u{fb00}'..='\u{fdef}' | '\u{fe70}'..='\u{fefc}');
    if text.contains(is_presentation_form) {
        let mut expanded = String::new();
        for character in text.chars() {
            match is_presentation_form(character) {
                true => {
                    expanded.extend(ComposingNormalizerBorrowed::new_nfkc().normalize_iter([character].into_iter()))
                }
                false => expanded.push(character),
            }
        }
        *text = expanded;
    }
}

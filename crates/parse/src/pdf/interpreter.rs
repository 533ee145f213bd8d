//! Runs the text operators of content streams (ISO 32000-1, section 9.4), and passes each glyph to the layout.

use std::borrow::Cow;

use hayro_font::kurbo::{Affine, Point, Vec2};
use hayro_font::{Font, UNITS_PER_EM};
use hayro_syntax::content::Operator;
use hayro_syntax::object::{Dict, Name, ObjRef, Object, Stream};
use hayro_syntax::reader::{Reader, ReaderExt};
use memchr::memmem;

use super::budget::{Budget, Result};
use super::fonts::{FontLoader, decode_glyph};
use super::layout::{Layout, Line, PlacedGlyph};

const MAX_OPERAND_COUNT: usize = 32;
const MAX_SAVED_STATES: usize = 1024;
const MAX_FORM_DEPTH: usize = 16;

#[derive(Clone, Default)]
struct GraphicsState<'a> {
    transform: Affine,
    font: Option<Font<'a>>,
    font_size: f64,
    character_spacing: f64,
    word_spacing: f64,
    /// `None` is 100%.
    horizontal_scale: Option<f64>,
    leading: f64,
}

pub(super) struct Interpreter<'a, 'b> {
    state: GraphicsState<'a>,
    saved_states: Vec<GraphicsState<'a>>,
    text_matrix: Affine,
    line_matrix: Affine,
    /// The form XObjects that are being run, outermost first.
    active_forms: Vec<Option<ObjRef>>,
    fonts: FontLoader<'a>,
    layout: Layout,
    glyph_text: String,
    budget: &'b Budget,
}

impl<'a, 'b> Interpreter<'a, 'b> {
    pub fn new(budget: &'b Budget) -> Self {
        Self {
            state: GraphicsState::default(),
            saved_states: Vec::new(),
            text_matrix: Affine::IDENTITY,
            line_matrix: Affine::IDENTITY,
            active_forms: Vec::new(),
            fonts: FontLoader::new(),
            layout: Layout::default(),
            glyph_text: String::new(),
            budget,
        }
    }

    pub fn into_lines(self) -> Vec<Line> {
        self.layout.into_lines()
    }

    pub fn run_page(&mut self, page: &Dict<'a>, resources: &Dict<'a>) -> Result<()> {
        (self.state, self.saved_states) = Default::default();
        self.layout.start_page();
        match page.get::<Object<'a>>("Contents") {
            Some(Object::Array(parts)) => self.run_streams(parts.filter_iter::<Object<'a>>(), resources),
            contents => self.run_streams(contents.into_iter(), resources),
        }
    }

    /// An operator's operands may be in the previous stream.
    fn run_streams(&mut self, streams: impl Iterator<Item = Object<'a>>, resources: &Dict<'a>) -> Result<()> {
        let mut operands = Vec::new();
        for stream in streams {
            self.budget.check_deadline()?;
            // Only an encrypted stream is not borrowed from the file.
            let Some(Cow::Borrowed(data)) = stream.into_stream().map(|stream| stream.raw_data()) else { continue };
            let mut reader = Reader::new(data);
            reader.skip_white_spaces_and_comments();
            while let Some(byte) = reader.peek_byte() {
                self.budget.check_deadline()?;
                let is_operator = byte.is_ascii_alphabetic() || b"'\"".contains(&byte);
                if is_operator && let Some(operator) = reader.read_without_context::<Operator<'a>>() {
                    match &*operator {
                        b"ID" => skip_inline_image(&mut reader),
                        operator => self.run_operator(operator, &operands, resources)?,
                    }
                    operands.clear();
                } else if let Some(operand) = reader.read_without_context::<Object<'a>>() {
                    operands.truncate(MAX_OPERAND_COUNT);
                    operands.push(operand);
                } else {
                    reader.read_byte();
                }
                reader.skip_white_spaces_and_comments();
            }
        }
        Ok(())
    }

    fn run_operator(&mut self, operator: &[u8], operands: &[Object<'a>], resources: &Dict<'a>) -> Result<()> {
        let get_number = |index: usize| match operands.get(index) {
            Some(Object::Number(number)) => number.as_f64(),
            _ => 0.0,
        };
        let state = &mut self.state;
        match (operator, operands) {
            (b"q", _) if self.saved_states.len() < MAX_SAVED_STATES => self.saved_states.push(state.clone()),
            (b"Q", _) => *state = self.saved_states.pop().unwrap_or_else(|| state.clone()),
            (b"cm", [_, _, _, _, _, _]) => state.transform *= Affine::new(std::array::from_fn(get_number)),
            (b"Tc", _) => state.character_spacing = get_number(0),
            (b"Tw", _) => state.word_spacing = get_number(0),
            (b"Tz", _) => state.horizontal_scale = Some(get_number(0) / 100.0),
            (b"TL", _) => state.leading = get_number(0),
            (b"Tf", [Object::Name(name), _]) => {
                let dictionary = resources.get::<Dict<'a>>("Font").and_then(|fonts| fonts.get(&**name));
                state.font = self.fonts.load_font(&dictionary.unwrap_or_default(), self.budget)?;
                state.font_size = get_number(1);
            }
            (b"BT", _) => self.set_line_matrix(Affine::IDENTITY),
            (b"Tm", _) => self.set_line_matrix(Affine::new(std::array::from_fn(get_number))),
            (b"Td", _) => self.move_line(get_number(0), get_number(1)),
            (b"TD", _) => {
                state.leading = -get_number(1);
                self.move_line(get_number(0), get_number(1));
            }
            (b"T*" | b"'" | b"\"", _) => {
                if operator == b"\"" {
                    (state.word_spacing, state.character_spacing) = (get_number(0), get_number(1));
                }
                self.move_line(0.0, -self.state.leading);
                operands.last().map_or(Ok(()), |text| self.show_element(text))?;
            }
            (b"Tj", [.., text]) => self.show_element(text)?,
            (b"TJ", [.., Object::Array(elements)]) => {
                elements.filter_iter::<Object<'a>>().try_for_each(|element| self.show_element(&element))?;
            }
            (b"Do", [Object::Name(name)]) => self.run_form(name, resources)?,
            _ => {}
        }
        Ok(())
    }

    fn run_form(&mut self, name: &Name<'a>, resources: &Dict<'a>) -> Result<()> {
        let objects = resources.get::<Dict<'a>>("XObject").unwrap_or_default();
        let reference = objects.get_ref(&**name);
        if self.active_forms.len() >= MAX_FORM_DEPTH || self.active_forms.contains(&reference) {
            return Ok(());
        }
        let Some(form) = objects.get::<Stream<'a>>(&**name) else { return Ok(()) };
        let (outer_state, saved_count) = (self.state.clone(), self.saved_states.len());
        self.state.transform *= form.dict().get("Matrix").map_or(Affine::IDENTITY, Affine::new);
        let form_resources = form.dict().get("Resources").unwrap_or_else(|| resources.clone());
        self.active_forms.push(reference);
        self.run_streams(std::iter::once(Object::Stream(form)), &form_resources)?;
        self.active_forms.pop();
        self.saved_states.truncate(saved_count);
        self.state = outer_state;
        Ok(())
    }

    fn set_line_matrix(&mut self, matrix: Affine) {
        (self.text_matrix, self.line_matrix) = (matrix, matrix);
    }

    fn move_line(&mut self, x: f64, y: f64) {
        self.set_line_matrix(self.line_matrix.pre_translate(Vec2::new(x, y)));
    }

    /// `element` is a string, or a position adjustment in thousandths of the font size.
    fn show_element(&mut self, element: &Object<'a>) -> Result<()> {
        let GraphicsState { transform, font: Some(font), font_size, character_spacing, word_spacing, .. } = &self.state
        else {
            return Ok(());
        };
        let unit = font_size / f64::from(UNITS_PER_EM);
        let horizontal_axis = Vec2::new(self.state.horizontal_scale.unwrap_or(1.0), 0.0);
        let axis = if font.is_horizontal() { horizontal_axis } else { Vec2::new(0.0, 1.0) };
        let bytes = match element {
            Object::String(string) => string.as_bytes(),
            Object::Number(adjustment) => {
                self.text_matrix = self.text_matrix.pre_translate(axis * -adjustment.as_f64() * unit);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let matrix = *transform * self.text_matrix;
        let to_page_space = |vector: Vec2| matrix * vector.to_point() - matrix * Point::ZERO;
        let forward = if font.is_horizontal() { axis } else { -axis };
        let direction = to_page_space(forward * *font_size).normalize();
        let size = to_page_space(Vec2::new(0.0, *font_size)).length();
        let (mut offset, mut position) = (0, 0.0);
        while offset < bytes.len() {
            self.budget.check_deadline()?;
            let code = font.read_code(bytes, offset);
            offset += usize::from(code.len).max(1);
            let advance = font.code_advance(code);
            let width = unit * if font.is_horizontal() { advance.x } else { advance.y };
            let [start, end] = [position, position + width].map(|distance| matrix * (axis * distance).to_point());
            decode_glyph(font, code, &mut self.glyph_text);
            self.layout.add_glyph(&self.glyph_text, PlacedGlyph { start, end, direction, size }, self.budget)?;
            let is_space = (code.value, code.len) == (u32::from(b' '), 1);
            position += width + character_spacing + if is_space { *word_spacing } else { 0.0 };
        }
        self.text_matrix = self.text_matrix.pre_translate(axis * position);
        Ok(())
    }
}

/// Moves `reader` to the `EI` operator that ends an inline image's data.
fn skip_inline_image(reader: &mut Reader<'_>) {
    let data = reader.tail().unwrap_or_default();
    let is_operator = |index: &usize| {
        let following = data.get(index + 2..).unwrap_or_default();
        following.first().is_none_or(u8::is_ascii_whitespace) && following.iter().take(8).all(u8::is_ascii)
    };
    reader.read_bytes(memmem::find_iter(data, b"EI").find(is_operator).unwrap_or(data.len()));
}

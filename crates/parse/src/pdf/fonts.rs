//! Loads and caches the fonts of one file, within a memory limit.

use std::sync::Arc;

use foldhash::HashMap;
use hayro_cmap::{BfString, load_embedded};
use hayro_font::{CMapResolverFn, CharCode, Font, FontCache, FontGlyph, FontQuery, FontResolverFn};
use hayro_syntax::object::{Dict, Name, Object};

use super::budget::{Budget, Result, TOO_LARGE};

/// The limit of the estimated memory of all fonts.
const MAX_FONT_BYTES: usize = 128 << 20;
/// Estimates of the memory that hayro uses for a font, an object in its dictionary, and a byte of a CMap.
const SIMPLE_FONT_BYTES: usize = 4 << 10;
const COMPOSITE_FONT_BYTES: usize = 128 << 10;
const OBJECT_BYTES: usize = 32;
const STREAM_EXPANSION: usize = 8;
const MAX_OBJECT_DEPTH: usize = 12;
/// hayro does not read a Type 3 font's resources, and keeps one copy of each font program.
const UNMEASURED_KEYS: [&[u8]; 4] = [b"Resources", b"FontFile", b"FontFile2", b"FontFile3"];

pub(super) struct FontLoader<'a> {
    /// By the address of the font's dictionary in the file. `None` for an invalid font.
    fonts: HashMap<*const u8, Option<Font<'a>>>,
    cache: FontCache<'a>,
    font_resolver: FontResolverFn,
    cmap_resolver: CMapResolverFn,
    used_bytes: usize,
}

impl<'a> FontLoader<'a> {
    pub fn new() -> Self {
        Self {
            fonts: HashMap::default(),
            cache: FontCache::new(),
            font_resolver: Arc::new(|query| match query {
                FontQuery::Standard(font) => Some(font.get_font_data()),
                FontQuery::Fallback(query) => Some(query.pick_standard_font().get_font_data()),
            }),
            cmap_resolver: Arc::new(load_embedded),
            used_bytes: 0,
        }
    }

    pub fn load_font(&mut self, dictionary: &Dict<'a>, budget: &Budget) -> Result<Option<Font<'a>>> {
        let key = dictionary.data().as_ptr();
        if let Some(font) = self.fonts.get(&key) {
            return Ok(font.clone());
        }
        let is_composite = dictionary.get::<Name<'_>>("Subtype").as_deref() == Some(b"Type0");
        self.used_bytes += if is_composite { COMPOSITE_FONT_BYTES } else { SIMPLE_FONT_BYTES };
        self.charge_object(&Object::Dict(dictionary.clone()), 0, budget)?;
        let font = self.cache.font(dictionary, &self.font_resolver, &self.cmap_resolver);
        self.fonts.insert(key, font.clone());
        Ok(font)
    }

    /// Counts an object once for each reference to it, since hayro copies it for each.
    fn charge_object(&mut self, object: &Object<'a>, depth: usize, budget: &Budget) -> Result<()> {
        self.used_bytes += OBJECT_BYTES;
        if self.used_bytes > MAX_FONT_BYTES || depth > MAX_OBJECT_DEPTH {
            return Err(TOO_LARGE);
        }
        budget.check_deadline()?;
        match object {
            Object::Array(array) => {
                array.filter_iter::<Object<'a>>().try_for_each(|item| self.charge_object(&item, depth + 1, budget))
            }
            Object::Dict(dictionary) => {
                let keys = dictionary.keys().filter(|key| !UNMEASURED_KEYS.contains(&&**key));
                let mut values = keys.filter_map(|key| dictionary.get::<Object<'a>>(&*key));
                values.try_for_each(|value| self.charge_object(&value, depth + 1, budget))
            }
            Object::Stream(stream) => {
                self.used_bytes += stream.raw_data().len() * STREAM_EXPANSION;
                self.charge_object(&Object::Dict(stream.dict().clone()), depth, budget)
            }
            Object::Name(name) => {
                self.used_bytes += name.len();
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// Replaces `text` with the characters that `code` stands for, which are none if `font` does not say.
pub(super) fn decode_glyph(font: &Font<'_>, code: CharCode, text: &mut String) {
    text.clear();
    let unicode = match font.glyph(font.map_code(code), code) {
        FontGlyph::Outline(glyph) => glyph.as_unicode(),
        // TeX's bitmap fonts have arbitrary glyph names, and ASCII codes.
        FontGlyph::Type3(glyph) => {
            glyph.as_unicode().or(char::from_u32(code.value).filter(char::is_ascii_graphic).map(BfString::Char))
        }
    };
    match unicode {
        Some(BfString::Char(character)) => text.push(character),
        Some(BfString::String(characters)) => text.push_str(&characters),
        None => {}
    }
}

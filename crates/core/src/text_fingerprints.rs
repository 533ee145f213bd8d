//! Hashes of a page's text blocks, by which the trap guard recognizes text that a site has served before.
//!
//! Some of them are stored, so the hash functions must be the same on every platform.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::PageUrl;

/// A path segment or query value of this many words is a slug, which the site derived from the page's title.
const MIN_SLUG_WORDS: usize = 3;
/// Longer words that start with a digit are identifiers, not measurements.
const MAX_NUMBER_BYTES: usize = 8;
/// Further blocks are hashed as one.
const MAX_BLOCKS: usize = 20_000;
/// Masked like the words of the URL, since a page that differs from another only in its date is not new.
const CALENDAR_WORDS: &str = "january february march april may june july august september october november december";
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The hashes of one block of text, such as a paragraph, a link or a table row. Case and punctuation are ignored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct BlockFingerprint {
    /// Of the words that have no digit.
    pub words: u32,
    /// Of those among them that are neither in the page's URL nor the name of a month.
    pub non_url_words: u32,
    /// Of all words but years, so that a calendar's dates are a finite set.
    pub words_and_numbers: u32,
    pub number_count: u32,
}

/// The fingerprints of a page's title and main text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TextFingerprints {
    pub blocks: Vec<BlockFingerprint>,
    /// A hash of every word, in order.
    pub text: u64,
}

impl TextFingerprints {
    /// Treats the whole text as one block, in which nothing is masked.
    pub fn from_text_hash(text: u64) -> Self {
        let block = BlockFingerprint { words: shorten(text), non_url_words: shorten(text), ..Default::default() };
        Self { blocks: vec![block], text }
    }
}

/// Computes the [`TextFingerprints`] of one page.
pub struct FingerprintBuilder {
    /// The sorted hashes of the URL's words, and whether each is in a slug and has not yet occurred in the text.
    url_words: Vec<(u64, bool)>,
    /// One bit for each of `url_words`, which rules out most words without a search.
    url_word_bits: [u64; 4],
    block: BlockState,
    result: TextFingerprints,
}

#[derive(Clone, Copy, Default)]
struct BlockState {
    words: u64,
    non_url_words: u64,
    numbers: u64,
    number_count: u32,
}

impl FingerprintBuilder {
    pub fn new(url: &PageUrl) -> Self {
        let mut url_words = Vec::new();
        for text in [url.host(), CALENDAR_WORDS] {
            for_each_word(text.as_bytes(), |word| url_words.push((word.hash, false)));
        }
        for component in url.path_and_query().split(['/', '?', '&', '=', ';']) {
            let (start, mut word_count) = (url_words.len(), 0);
            let bytes = Cow::from(percent_decode_str(component));
            for_each_word(&bytes, |word| {
                url_words.push((word.hash, false));
                // Text in a script without spaces has a word in about every two characters.
                word_count +=
                    if word.has_digit { 0 } else { 1 + word.bytes.iter().filter(|b| **b >= 0xe0).count() / 2 };
            });
            url_words[start..].iter_mut().for_each(|(_, is_slug)| *is_slug = word_count >= MIN_SLUG_WORDS);
        }
        url_words.sort_unstable_by_key(|(hash, is_slug)| (*hash, !is_slug));
        url_words.dedup_by_key(|(hash, _)| *hash);
        let mut url_word_bits = [0; 4];
        url_words.iter().for_each(|(hash, _)| url_word_bits[(hash >> 62) as usize] |= get_bit(*hash));
        Self { url_words, url_word_bits, block: BlockState::default(), result: TextFingerprints::default() }
    }

    /// Adds `text` to the current block. A word does not continue across calls.
    #[inline]
    pub fn add_text(&mut self, text: &[u8]) {
        for_each_word(text, |word| {
            self.result.text = combine(self.result.text, word.hash);
            if word.has_digit {
                self.add_number(text, &word);
                return;
            }
            self.block.words = combine(self.block.words, word.hash);
            let may_be_in_url = self.url_word_bits[(word.hash >> 62) as usize] & get_bit(word.hash) != 0;
            if !(may_be_in_url && self.match_url_word(word.hash)) {
                self.block.non_url_words = combine(self.block.non_url_words, word.hash);
            }
        });
    }

    #[inline]
    pub fn end_block(&mut self) {
        if self.result.blocks.len() < MAX_BLOCKS {
            self.push_block();
        }
    }

    pub fn finish(mut self) -> TextFingerprints {
        self.push_block();
        self.result
    }

    #[inline]
    fn push_block(&mut self) {
        let BlockState { words, non_url_words, numbers, number_count } = std::mem::take(&mut self.block);
        if words | numbers != 0 {
            self.result.blocks.push(BlockFingerprint {
                words: shorten(words),
                non_url_words: shorten(non_url_words),
                words_and_numbers: shorten(combine(non_url_words, numbers)),
                number_count,
            });
        }
    }

    /// A decimal, a date or a time counts as one number.
    fn add_number(&mut self, text: &[u8], word: &Word<'_>) {
        let is_year = matches!(word.bytes, [b'1', b'6'..=b'9', _, _] | [b'2', b'0'..=b'3', _, _]);
        if is_year || word.bytes.len() > MAX_NUMBER_BYTES || !word.bytes.first().is_some_and(u8::is_ascii_digit) {
            return;
        }
        let is_continuation = matches!(text[..word.offset], [.., b'0'..=b'9', b'.' | b',' | b':' | b'-' | b'/']);
        self.block.numbers = combine(self.block.numbers, word.hash);
        self.block.number_count += u32::from(!is_continuation);
    }

    /// Returns whether the URL has the word. A word of its slug becomes a block of its own: it is the only text of some
    /// real pages, whereas an echoed path or search term is short or consists of known words.
    fn match_url_word(&mut self, hash: u64) -> bool {
        let Ok(index) = self.url_words.binary_search_by_key(&hash, |(hash, _)| *hash) else { return false };
        if std::mem::take(&mut self.url_words[index].1) {
            let words = shorten(combine(MULTIPLIER, hash));
            self.result.blocks.push(BlockFingerprint { words, non_url_words: words, ..BlockFingerprint::default() });
        }
        true
    }
}

/// A run of ASCII letters and digits, or a run of other characters than ASCII.
struct Word<'a> {
    bytes: &'a [u8],
    offset: usize,
    hash: u64,
    has_digit: bool,
}

#[inline(always)]
fn for_each_word(text: &[u8], mut visit: impl FnMut(Word<'_>)) {
    let mut index = 0;
    while let Some(first) = text.get(index) {
        let offset = index;
        if first.is_ascii() && !first.is_ascii_alphanumeric() {
            index += 1;
            continue;
        }
        let (mut hash, mut digits) = (0, 0);
        loop {
            let chunk = load_chunk(&text[index..]);
            let (members, chunk_digits) = if first.is_ascii() { classify_ascii(chunk) } else { (chunk & HIGH_BITS, 0) };
            let length = (!members & HIGH_BITS).trailing_zeros() / 8;
            let mask = u64::MAX.checked_shr(64 - 8 * length).unwrap_or(0);
            let lowercase_bits = (!chunk & HIGH_BITS) >> 2;
            hash = combine(hash, (chunk | lowercase_bits) & mask);
            digits |= chunk_digits & mask;
            index += length as usize;
            if length < 8 {
                break;
            }
        }
        visit(Word { bytes: &text[offset..index], offset, hash, has_digit: digits != 0 });
    }
}

const LOW_BITS: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x80 * LOW_BITS;

/// The first 8 bytes, padded with zeros.
#[inline(always)]
fn load_chunk(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => bytes.iter().rev().fold(0, |chunk, byte| chunk << 8 | u64::from(*byte)),
    }
}

/// Returns the high bit of each byte of `chunk` that is an ASCII letter or digit, and of each that is a digit.
#[inline(always)]
fn classify_ascii(chunk: u64) -> (u64, u64) {
    let select_range = |bytes: u64, first: u8, last: u8| {
        let is_at_least = |bound: u8| (bytes & !HIGH_BITS) + u64::from(0x80 - bound) * LOW_BITS;
        is_at_least(first) & !is_at_least(last + 1) & !chunk & HIGH_BITS
    };
    let digits = select_range(chunk, b'0', b'9');
    (digits | select_range(chunk | (0x20 * LOW_BITS), b'a', b'z'), digits)
}

#[inline(always)]
fn combine(hash: u64, value: u64) -> u64 {
    (hash.rotate_left(26) ^ value).wrapping_mul(MULTIPLIER)
}

fn shorten(hash: u64) -> u32 {
    (hash >> 32) as u32
}

fn get_bit(hash: u64) -> u64 {
    1 << (hash >> 56 & 63)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hash_blocks(path: &str, text: &str) -> Vec<BlockFingerprint> {
        let mut builder = FingerprintBuilder::new(&PageUrl::parse(&format!("http://shop.example{path}")).unwrap());
        builder.add_text(text.as_bytes());
        builder.finish().blocks
    }

    #[test]
    fn words_are_the_runs_of_one_character_class() {
        let get_class = |byte: &u8| (!byte.is_ascii(), byte.is_ascii_alphanumeric());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut generate_byte = |_| if random.u8(..4) == 0 { random.u8(..) } else { random.alphanumeric() as u8 };
            let (text, mut actual): (Vec<u8>, _) = ((0..40).map(&mut generate_byte).collect(), Vec::new());
            for_each_word(&text, |word| actual.push((word.bytes.to_vec(), word.has_digit)));
            let runs = text.chunk_by(|a, b| get_class(a) == get_class(b));
            let words = runs.filter(|run| get_class(&run[0]) != (false, false));
            assert_eq!(actual, words.map(|run| (run.to_vec(), run.iter().any(u8::is_ascii_digit))).collect::<Vec<_>>());
        }
    }

    #[test]
    fn case_digits_and_url_words_are_masked() {
        let [red, blue] = [("/?q=red", "12 results for Red."), ("/caf%C3%A9", "a7f3 Results for café")]
            .map(|(path, text)| hash_blocks(path, text)[0]);
        assert_eq!(red.non_url_words, blue.non_url_words);
        assert_ne!(red.words, blue.words);
    }

    #[test]
    fn dates_and_decimals_count_once_and_years_not_at_all() {
        assert_eq!(hash_blocks("/", "12:30 1,013.25 hPa 2027 5kg x9")[0].number_count, 3);
        assert_eq!(hash_blocks("/", "4 March 2027"), hash_blocks("/", "4 March 1999"));
    }

    #[test]
    fn each_slug_word_in_the_text_is_a_block() {
        assert_eq!(hash_blocks("/sunset-over-water", "Sunset over water, over").len(), 4);
        assert_eq!(hash_blocks("/sunset/over/water", "Sunset over water").len(), 1);
    }
}

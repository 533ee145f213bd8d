//! Counts and hashes the words of a block.

/// Only this many words of a block are hashed for the lexicon and for comparison with other blocks.
const MAX_HASHED_WORDS: u32 = 40;
const FNV_OFFSET: u32 = 0x811c_9dc5;
const FNV_PRIME: u32 = 0x0100_0193;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TextStatistics {
    pub word_count: u32,
    pub letter_count: u32,
    pub capitalised_count: u32,
    pub number_count: u32,
    pub comma_count: u32,
    pub sentence_count: u32,
    pub currency_count: u32,
    pub separator_count: u32,
    pub last_character: char,
    /// A hash of the text, ignoring ASCII case and whitespace.
    pub hash: u32,
}

/// A word's hash and length so far.
#[derive(Clone, Copy)]
pub(super) struct WordHasher {
    hash: u32,
    pub length: u32,
}

impl WordHasher {
    pub fn new(seed: u32) -> Self {
        Self { hash: FNV_OFFSET ^ seed.wrapping_mul(0x9e37_79b9), length: 0 }
    }

    #[inline]
    pub fn add(&mut self, code_point: u32) {
        self.hash = (self.hash ^ code_point).wrapping_mul(FNV_PRIME);
        self.length += 1;
    }

    #[inline]
    pub fn finish(self) -> u16 {
        (self.hash >> 16) as u16 ^ self.hash as u16
    }
}

impl TextStatistics {
    /// Adds `text`, and appends the hashes of its words to `word_hashes`. All digits hash alike.
    pub fn add_text(&mut self, text: &str, word_hashes: &mut Vec<u16>) {
        let mut word = WordHasher::new(0);
        for character in text.trim_ascii().chars() {
            if character.is_ascii_lowercase() {
                word.add(character as u32);
            } else if character <= ' ' {
                self.end_word(&mut word, word_hashes);
            } else if character.is_alphanumeric() {
                self.capitalised_count += u32::from(word.length == 0 && character.is_uppercase());
                if character.is_ascii_digit() {
                    self.number_count += u32::from(word.length == 0);
                    self.hash = self.hash.rotate_left(3) ^ character as u32;
                }
                word.add(if character.is_ascii_digit() { '0' } else { character.to_ascii_lowercase() } as u32);
                // Scripts without spaces: two ideographs or kana, or five Thai letters, count as one word.
                if (word.length >= 2 && matches!(character, '\u{3040}'..='\u{9fff}'))
                    || (word.length >= 5 && matches!(character, '\u{e00}'..='\u{eff}'))
                {
                    self.end_word(&mut word, word_hashes);
                }
            } else {
                self.end_word(&mut word, word_hashes);
                self.hash = self.hash.rotate_left(3) ^ character as u32;
                match character {
                    ',' | ';' | '、' | '，' | '،' => self.comma_count += 1,
                    '.' | '!' | '?' | '。' | '！' | '？' | '।' => self.sentence_count += 1,
                    '$' | '€' | '£' | '¥' | '₹' => self.currency_count += 1,
                    '|' | '·' | '•' | '»' | '›' | '>' | '/' | '©' | '→' => self.separator_count += 1,
                    _ => {}
                }
            }
        }
        self.end_word(&mut word, word_hashes);
        self.last_character = text.trim_ascii_end().chars().next_back().unwrap_or(self.last_character);
    }

    #[inline]
    fn end_word(&mut self, word: &mut WordHasher, word_hashes: &mut Vec<u16>) {
        if word.length > 0 {
            if self.word_count < MAX_HASHED_WORDS {
                word_hashes.push(word.finish());
            }
            self.word_count += 1;
            self.letter_count += word.length;
            self.hash = (self.hash ^ word.hash).wrapping_mul(FNV_PRIME);
            *word = WordHasher::new(0);
        }
    }
}

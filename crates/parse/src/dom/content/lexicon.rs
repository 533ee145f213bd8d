//! Hashes the words in an element's name and attributes into slots of the model's lexicon.

use super::layout::Region;
use super::text_statistics::WordHasher;

/// Bounds the work for one attribute.
const MAX_LABEL_BYTES: usize = 120;
/// An element that wraps this share of the page says nothing about any one block.
const MAX_WORD_SHARE: f32 = 0.95;
const TAG_SEED: u32 = 1;
const LABEL_SEED: u32 = 2;
const PAIR_SEED: u32 = 3;

/// Replaces `slots` with the distinct slots of `region`. `page_word_count` is the number of words on the page.
pub(super) fn collect_label_slots(region: &Region, page_word_count: f32, slots: &mut Vec<u16>) {
    slots.clear();
    if region.totals.blocks == 0.0 || region.totals.words > page_word_count * MAX_WORD_SHARE {
        return;
    }
    let name = region.element.name();
    let mut hasher = WordHasher::new(TAG_SEED);
    name.bytes().take(MAX_LABEL_BYTES).for_each(|byte| hasher.add(byte.into()));
    slots.push(hasher.finish());
    if name.contains('-') {
        add_label(name, slots);
    }
    for (name, value) in region.element.attributes() {
        if matches!(
            name,
            "class" | "id" | "role" | "itemprop" | "rel" | "data-testid" | "data-component" | "data-widget_type"
        ) || (name == "aria-label" && region.element.tag().is_block())
        {
            add_label(value, slots);
        }
    }
}

/// Adds each word of `label`, and each pair of adjacent words in one name: `relatedPosts` has three slots.
fn add_label(label: &str, slots: &mut Vec<u16>) {
    let mut add_slot = |slot| {
        if !slots.contains(&slot) {
            slots.push(slot);
        }
    };
    let (mut word, mut previous_slot, mut is_after_lowercase) = (WordHasher::new(LABEL_SEED), None, false);
    for byte in label.bytes().take(MAX_LABEL_BYTES).chain([b' ']) {
        if !byte.is_ascii_lowercase() && (is_after_lowercase || !byte.is_ascii_uppercase()) {
            if word.length >= 2 {
                let slot = word.finish();
                add_slot(slot);
                if let Some(previous_slot) = previous_slot.replace(slot) {
                    let mut pair = WordHasher::new(PAIR_SEED);
                    [previous_slot, slot].into_iter().for_each(|part: u16| pair.add(part.into()));
                    add_slot(pair.finish());
                }
            }
            word = WordHasher::new(LABEL_SEED);
            previous_slot = previous_slot.filter(|_| byte != b' ');
        }
        if byte.is_ascii_alphabetic() {
            word.add(byte.to_ascii_lowercase().into());
        }
        is_after_lowercase = byte.is_ascii_lowercase();
    }
}

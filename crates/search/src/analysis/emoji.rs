//! Emoji, each of which is a word.

use icu_properties::props::{
    BinaryProperty, EmojiModifier, ExtendedPictographic, RegionalIndicator,
};

const JOINER: char = '\u{200d}';
pub(super) const KEYCAP: char = '\u{20e3}';

pub(super) fn starts_one(c: char) -> bool {
    !c.is_ascii()
        && (ExtendedPictographic::for_char(c)
            || RegionalIndicator::for_char(c)
            || EmojiModifier::for_char(c))
}

/// Sets `word` to the emoji that `text` starts with, without skin tones and presentation, and returns its length there.
pub(super) fn read(text: &str, word: &mut String) -> usize {
    word.clear();
    let mut previous = None;
    for (at, c) in text.char_indices() {
        let is_part = match previous.replace(c) {
            None => true,
            Some(_)
                if matches!(c, JOINER | '\u{fe0e}' | '\u{fe0f}') || EmojiModifier::for_char(c) =>
            {
                continue;
            }
            Some(JOINER) => ExtendedPictographic::for_char(c),
            // A country's flag is two letters, and a region's has tags.
            Some(first) if RegionalIndicator::for_char(first) => {
                RegionalIndicator::for_char(c) && word.chars().count() == 1
            }
            Some(_) => matches!(c, '\u{e0020}'..='\u{e007f}'),
        };
        if !is_part {
            return at;
        }
        word.push(c);
    }
    text.len()
}

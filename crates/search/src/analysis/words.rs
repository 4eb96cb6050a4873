//! Splitting text into words, in any script, without a dictionary.
//!
//! A word is a run of letters, digits and marks. Where a script doesn't show where words end, each
//! character is a word, so any substring of a run is a phrase. A [`BREAK`] stands between two such
//! runs, so that the end of one sentence and the start of the next don't spell a word.

use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};
use unicode_script::{Script, UnicodeScript};

use super::{Sink, fold};
use crate::Result;

const BREAK: &str = " ";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Separator,
    Spaced,
    Unspaced,
    /// Belongs to the character before it.
    Mark,
}

/// Passes on each word, normalized and in lower case but with its accents.
pub(super) fn split(text: &str, sink: &mut Sink<'_>) -> Result<()> {
    if text.is_ascii() {
        return split_ascii(text, sink);
    }
    let mut word = String::new();
    let mut position = 0u32;
    let mut emit = |word: &str, range| -> Result<()> {
        sink(word, position, range)?;
        position = position.saturating_add(1);
        Ok(())
    };
    // Where the last word ended, if it was a single character of a run.
    let mut run_end = None;
    let mut chars = text.char_indices().map(|(at, c)| (at, c, class(c))).peekable();
    while let Some((start, first, class)) = chars.next() {
        let spaced = match class {
            Class::Spaced => true,
            Class::Unspaced => false,
            // A substring of Thai may start with a vowel sign.
            Class::Mark if is_unspaced(first) => false,
            Class::Mark | Class::Separator => continue,
        };
        let continues = |next| next == Class::Mark || (spaced && next == Class::Spaced);
        while chars.next_if(|&(_, _, next)| continues(next)).is_some() {}
        let end = chars.peek().map_or(text.len(), |&(at, ..)| at);
        fold::lower_case(&text[start..end], &mut word);
        if spaced {
            run_end = None;
            emit(&word, start..end)?;
            continue;
        }
        if let Some(previous) = run_end.replace(end).filter(|&previous| previous < start) {
            emit(BREAK, previous..start)?;
        }
        word.chars().try_for_each(|c| emit(c.encode_utf8(&mut [0; 4]), start..end))?;
    }
    Ok(())
}

/// Gives the same words as the general case, without decoding and copying each.
fn split_ascii(text: &str, sink: &mut Sink<'_>) -> Result<()> {
    let text = text.to_ascii_lowercase();
    let mut start = 0;
    let mut position = 0u32;
    for word in text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()) {
        let range = start..start + word.len();
        start = range.end + 1;
        if !word.is_empty() {
            sink(&text[range.clone()], position, range)?;
            position = position.saturating_add(1);
        }
    }
    Ok(())
}

#[inline]
fn class(c: char) -> Class {
    match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' => Class::Spaced,
        '\0'..='\x7f' => Class::Separator,
        _ => class_beyond_ascii(c),
    }
}

fn class_beyond_ascii(c: char) -> Class {
    use GeneralCategoryGroup::{Letter, Mark, Number};
    // Hangul vowels and finals, and half-width voicing signs, are letters that compose like marks.
    if matches!(c, '\u{1160}'..='\u{11ff}' | '\u{ff9e}' | '\u{ff9f}') {
        return Class::Mark;
    }
    match c.general_category_group() {
        Mark => Class::Mark,
        Letter | Number if is_unspaced(c) => Class::Unspaced,
        Letter | Number => Class::Spaced,
        _ if c.general_category() == GeneralCategory::PrivateUse => Class::Spaced,
        _ => Class::Separator,
    }
}

/// Korean has spaces, but writes particles and compounds without them.
fn is_unspaced(c: char) -> bool {
    use Script::*;
    // Kana length and repeat marks belong to no one script.
    matches!(c, 'ー' | 'ｰ' | '〆' | '〱'..='〵')
        || matches!(
            c.script(),
            Han | Hiragana
                | Katakana
                | Bopomofo
                | Hangul
                | Yi
                | Thai
                | Lao
                | Khmer
                | Myanmar
                | Tibetan
                | Tai_Le
                | New_Tai_Lue
                | Tai_Tham
                | Tai_Viet
                | Javanese
                | Balinese
        )
}

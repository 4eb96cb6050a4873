//! Splitting text into words, in any script, without a dictionary.
//!
//! A word is a run of letters, digits and marks. Where a script doesn't show where words end, each
//! character is a word, so any substring of a run is a phrase. A [`BREAK`] stands between two such
//! runs, so that the end of one sentence and the start of the next don't spell a word.
//!
//! ASCII words and phrases must find what they do in FTS5. So two kinds of term take no position of their own:
//! an emoji shares that of the next word, and `C++` that of `C`.

use std::ops::Range;

use unicode_normalization::char::decompose_canonical;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};
use unicode_script::{Script, UnicodeScript};

use super::fold::{self, Casing};
use super::{Purpose, Sink, emoji, hangul};
use crate::Result;

const BREAK: &str = " ";

/// Begins the term of a word with a sign, so that a prefix doesn't count that word twice.
const SIGNED: char = '+';

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Separator,
    Spaced,
    Unspaced,
    Emoji,
    /// Belongs to the character before it.
    Mark,
}

struct Splitter<'a, 's> {
    text: &'a str,
    purpose: Purpose,
    sink: &'a mut Sink<'s>,
    position: u32,
    /// Where the last word ended, if it was a single character of a run.
    run_end: Option<usize>,
    is_after_emoji: bool,
}

/// Passes on each word, normalized and in lower case but with its accents.
pub(super) fn split(
    text: &str,
    purpose: Purpose,
    casing: Casing,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let mut splitter =
        Splitter { text, purpose, sink, position: 0, run_end: None, is_after_emoji: false };
    if text.is_ascii() && casing == Casing::Usual { splitter.ascii() } else { splitter.any(casing) }
}

/// Returns whether a term is of letters or digits, so that it can have a stem or a typo.
pub(crate) fn is_plain(term: &str) -> bool {
    term.starts_with(|first| class(first) == Class::Spaced)
}

pub(super) fn is_emoji(term: &str) -> bool {
    term.starts_with(|first| first == emoji::KEYCAP || class(first) == Class::Emoji)
}

impl Splitter<'_, '_> {
    fn any(&mut self, casing: Casing) -> Result<()> {
        let text = self.text;
        let mut word = String::new();
        let mut chars = text.char_indices().map(|(at, c)| (at, c, class(c))).peekable();
        while let Some((start, first, class)) = chars.next() {
            let class = match class {
                // A substring of Thai may start with a vowel sign.
                Class::Mark if is_unspaced(first) && !fold::is_invisible(first) => Class::Unspaced,
                Class::Mark if first == emoji::KEYCAP => Class::Emoji,
                Class::Mark | Class::Separator => continue,
                class => class,
            };
            if class == Class::Emoji {
                let end = start + emoji::read(&text[start..], &mut word);
                while chars.next_if(|&(at, ..)| at < end).is_some() {}
                (self.sink)(&word, self.position, start..end)?;
                self.is_after_emoji = true;
                continue;
            }
            let continues = |next| next == Class::Mark || (class == Class::Spaced && next == class);
            while chars.next_if(|&(_, _, next)| continues(next)).is_some() {}
            let range = start..chars.peek().map_or(text.len(), |&(at, ..)| at);
            if class == Class::Spaced && self.purpose == Purpose::Document {
                self.parts(range.clone(), casing)?;
            }
            fold::lower_case(&text[range.clone()], casing, &mut word);
            if class == Class::Spaced {
                self.spaced(&word, range)
            } else {
                self.unspaced(&word, range)
            }?;
        }
        Ok(())
    }

    /// Some invisible characters stand both inside words and between them, so each part is another term for the whole.
    fn parts(&mut self, range: Range<usize>, casing: Casing) -> Result<()> {
        const GAPS: [char; 2] = ['\u{200b}', '\u{200c}'];
        let whole = &self.text[range.clone()];
        if !whole.trim_end_matches(GAPS).contains(GAPS) {
            return Ok(());
        }
        let (mut word, mut start) = (String::new(), range.start);
        for part in whole.split_inclusive(GAPS) {
            fold::lower_case(part, casing, &mut word);
            if !word.is_empty() {
                (self.sink)(&word, self.position, start..start + part.len())?;
            }
            start += part.len();
        }
        Ok(())
    }

    /// Gives the same words as the general case, without decoding and copying each.
    fn ascii(&mut self) -> Result<()> {
        let text = self.text.to_ascii_lowercase();
        let mut start = 0;
        for word in text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric()) {
            let range = start..start + word.len();
            start = range.end + 1;
            if !word.is_empty() {
                self.spaced(&text[range.clone()], range)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn spaced(&mut self, word: &str, range: Range<usize>) -> Result<()> {
        (self.run_end, self.is_after_emoji) = (None, false);
        let Some((sign, rest)) = sign_at(&self.text[range.end..]) else {
            return self.emit(word, range);
        };
        if self.purpose == Purpose::Document {
            (self.sink)(word, self.position, range.clone())?;
        } else if sign.len() == 1 && rest.starts_with(char::is_alphanumeric) {
            // It only stands between two words, as in `issue#12`.
            return self.emit(word, range);
        }
        self.emit(&format!("{SIGNED}{word}{sign}"), range.start..self.text.len() - rest.len())
    }

    fn unspaced(&mut self, chars: &str, range: Range<usize>) -> Result<()> {
        let gap = self.run_end.replace(range.end).filter(|&previous| previous < range.start);
        match (gap, std::mem::take(&mut self.is_after_emoji)) {
            (Some(previous), _) => self.emit(BREAK, previous..range.start)?,
            // The emoji is then as far from it as if a run had come before.
            (None, true) => self.position = self.position.saturating_add(1),
            (None, false) => {}
        }
        let mut term = String::new();
        chars.chars().try_for_each(|c| {
            term.clear();
            decompose_canonical(c, |part| hangul::push_keys(part, &mut term));
            self.emit(&term, range.clone())
        })
    }

    #[inline]
    fn emit(&mut self, term: &str, range: Range<usize>) -> Result<()> {
        (self.sink)(term, self.position, range)?;
        self.position = self.position.saturating_add(1);
        Ok(())
    }
}

/// Returns the sign that makes another word of the one before `text`, and what follows that.
#[inline]
fn sign_at(text: &str) -> Option<(&'static str, &str)> {
    const PLUS: [char; 2] = ['+', '＋'];
    match text.strip_prefix(PLUS) {
        Some(rest) => Some(rest.strip_prefix(PLUS).map_or(("+", rest), |rest| ("++", rest))),
        None => text.strip_prefix(['#', '＃', '♯']).map(|rest| ("#", rest)),
    }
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
    if matches!(c, '\u{1160}'..='\u{11ff}' | '\u{ff9e}' | '\u{ff9f}') || fold::is_invisible(c) {
        return Class::Mark;
    }
    // These letters look like an apostrophe, and are typed as one.
    if matches!(
        c,
        '\u{2b9}'
            ..='\u{2bf}'
                | '\u{2c8}'
                | '\u{2ca}'
                | '\u{2cb}'
                | '\u{2ee}'
                | '\u{374}'
                | '\u{a78b}'
                | '\u{a78c}'
    ) {
        return Class::Separator;
    }
    if emoji::starts_one(c) {
        return Class::Emoji;
    }
    match c.general_category_group() {
        Mark => Class::Mark,
        Number if c.general_category() == GeneralCategory::DecimalNumber => Class::Spaced,
        Letter | Number if is_unspaced(c) => Class::Unspaced,
        Letter | Number => Class::Spaced,
        _ if c.general_category() == GeneralCategory::PrivateUse => Class::Spaced,
        _ => Class::Separator,
    }
}

/// Korean has spaces, but writes particles and compounds without them.
pub(super) fn is_unspaced(c: char) -> bool {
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

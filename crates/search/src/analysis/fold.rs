//! Making the spellings of a word equal. It takes two steps, because stemmers need the accents.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_script::{Script, UnicodeScript};

/// Stretches an Arabic word for the sake of layout.
const TATWEEL: char = '\u{640}';

/// Sets `out` to the composed form of Unicode's compatibility caseless match.
pub(super) fn lower_case(word: &str, out: &mut String) {
    out.clear();
    if word.is_ascii() {
        out.push_str(word);
        out.make_ascii_lowercase();
        return;
    }
    let folded = word.nfd().default_case_fold().nfkd().default_case_fold().nfkd();
    let mut previous = '\0';
    let meaningful = folded.filter(|&c| {
        // Folding gives the Turkish İ a second dot.
        let second_dot = (std::mem::replace(&mut previous, c), c) == ('i', '\u{307}');
        !second_dot && !is_variation_selector(c)
    });
    out.extend(meaningful.nfc());
}

/// Returns a lower-case word without the marks that its writers often leave out.
pub(super) fn without_accents<'a>(word: &'a str, buffer: &'a mut String) -> &'a str {
    if word.is_ascii() {
        return word;
    }
    let mut base = '\0';
    let kept = word.nfd().filter(|&c| {
        if is_combining_mark(c) {
            return !is_optional(base, c);
        }
        base = if c == TATWEEL { base } else { c };
        c != TATWEEL
    });
    buffer.clear();
    buffer.extend(kept.nfc());
    if buffer.is_empty() { word } else { buffer }
}

fn is_optional(base: char, mark: char) -> bool {
    match base.script() {
        Script::Latin | Script::Greek | Script::Arabic | Script::Hebrew => true,
        // Stress marks and the dots of ё are optional, but й and ї are letters of their own.
        Script::Cyrillic => {
            (base, mark) == ('е', '\u{308}') || (mark == '\u{301}' && !matches!(base, 'г' | 'к'))
        }
        _ => base.is_ascii_digit(),
    }
}

fn is_variation_selector(c: char) -> bool {
    matches!(c, '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

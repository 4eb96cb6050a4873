//! Making the spellings of a word equal. It takes two steps, because stemmers need the accents.

use any_ascii::any_ascii_char;
use caseless::Caseless;
use icu_properties::props::{BinaryProperty, DefaultIgnorableCodePoint};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};
use unicode_script::{Script, UnicodeScript};

use super::words::is_unspaced;

/// Stretches an Arabic word for the sake of layout.
const TATWEEL: char = '\u{640}';

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Casing {
    Usual,
    /// `I` is the capital of `ı`.
    Turkish,
}

pub(super) fn is_invisible(c: char) -> bool {
    DefaultIgnorableCodePoint::for_char(c)
}

/// Sets `out` to the composed form of Unicode's compatibility caseless match, with one form of each digit and letter.
pub(super) fn lower_case(word: &str, casing: Casing, out: &mut String) {
    out.clear();
    if word.is_ascii() && casing == Casing::Usual {
        out.push_str(word);
        out.make_ascii_lowercase();
        return;
    }
    let visible = word.chars().filter(|&c| !is_invisible(c)).nfc();
    let cased = visible.map(|c| if c == 'I' && casing == Casing::Turkish { 'ı' } else { c });
    let folded = cased.nfd().default_case_fold().nfkd().default_case_fold().nfkd();
    let mut previous = '\0';
    // Folding gives the Turkish İ a second dot.
    let dotted_once =
        folded.filter(|&c| (std::mem::replace(&mut previous, c), c) != ('i', '\u{307}'));
    out.extend(dotted_once.map(usual_form).nfc());
}

/// Keyboards for Arabic, Persian, Urdu and Pashto give other characters for the same letters, and each script has its digits.
fn usual_form(c: char) -> char {
    match c {
        'ی' | 'ې' | 'ۍ' => 'ي',
        'ک' | 'ڪ' => 'ك',
        'ہ' | 'ھ' | 'ە' => 'ه',
        'ۃ' => 'ة',
        'ٱ' => 'ا',
        _ if c.is_ascii() || c.general_category() != GeneralCategory::DecimalNumber => c,
        _ => any_ascii_char(c).parse().unwrap_or(c),
    }
}

/// Returns a lower-case word without the marks, strokes and ligatures that its writers often leave out.
pub(super) fn without_accents<'a>(word: &'a str, buffer: &'a mut String) -> &'a str {
    if word.is_ascii() || word.starts_with(is_unspaced) {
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
    kept.nfc().for_each(|c| push_plain(c, buffer));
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

/// Spells a letter that Unicode doesn't decompose, such as `ł` or `œ`, as those who lack it do.
fn push_plain(c: char, out: &mut String) {
    let spelling = if c.script() == Script::Latin { any_ascii_char(c) } else { "" };
    match c {
        'ى' => out.push('ي'),
        'ة' => out.push('ه'),
        _ if spelling.is_empty() || !spelling.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
            out.push(c)
        }
        _ => out.extend(spelling.chars().map(|c| c.to_ascii_lowercase())),
    }
}

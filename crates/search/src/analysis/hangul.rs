//! Korean as a keyboard builds it up.
//!
//! A syllable's term is the keys that type it, so each stage on the way is a prefix of that.

/// The vowels and final consonants that take two keys.
const COMPOUNDS: [(char, &str); 18] = [
    ('ᅪ', "ᅩᅡ"),
    ('ᅫ', "ᅩᅢ"),
    ('ᅬ', "ᅩᅵ"),
    ('ᅯ', "ᅮᅥ"),
    ('ᅰ', "ᅮᅦ"),
    ('ᅱ', "ᅮᅵ"),
    ('ᅴ', "ᅳᅵ"),
    ('ᆪ', "ᆨᆺ"),
    ('ᆬ', "ᆫᆽ"),
    ('ᆭ', "ᆫᇂ"),
    ('ᆰ', "ᆯᆨ"),
    ('ᆱ', "ᆯᆷ"),
    ('ᆲ', "ᆯᆸ"),
    ('ᆳ', "ᆯᆺ"),
    ('ᆴ', "ᆯᇀ"),
    ('ᆵ', "ᆯᇁ"),
    ('ᆶ', "ᆯᇂ"),
    ('ᆹ', "ᆸᆺ"),
];

/// The same consonants, at the end of a syllable and at its start.
const FINALS: &str = "ᆨᆩᆫᆮᆯᆷᆸᆺᆻᆼᆽᆾᆿᇀᇁᇂ";
const INITIALS: &str = "ᄀᄁᄂᄃᄅᄆᄇᄉᄊᄋᄌᄎᄏᄐᄑᄒ";

/// Appends a part of a decomposed character.
pub(super) fn push_keys(part: char, term: &mut String) {
    match COMPOUNDS.iter().find(|(compound, _)| *compound == part) {
        Some((_, keys)) => term.push_str(keys),
        None => term.push(part),
    }
}

/// Moves a final consonant to the start of another syllable, as the next vowel would: 갑 is on the way to 가방.
pub(crate) fn carry(term: &str) -> Option<(&str, char)> {
    let (at, last) = term.char_indices().next_back().filter(|&(at, _)| at > 0)?;
    let (_, initial) = FINALS.chars().zip(INITIALS.chars()).find(|&(it, _)| it == last)?;
    Some((&term[..at], initial))
}

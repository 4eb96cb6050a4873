//! Which names are valid, and which are the same.

use caseless::Caseless;
use lodger::Result;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_security::{GeneralSecurityProfile, skeleton};

use crate::invalid;

const MOST_CHARACTERS: usize = 64;
const MOST_BYTES: usize = 1024;
const SEPARATORS: [char; 3] = ['.', '_', '-'];

/// Why a name is invalid.
pub(super) enum Fault {
    Empty,
    TooLong,
    Character(char),
    Start(char),
}

/// Puts what all spellings of a name have in common into `key`.
pub(super) fn key_into(name: &str, joins_look_alikes: bool, key: &mut String) -> Result<(), Fault> {
    key.clear();
    if name.len() > MOST_BYTES {
        return Err(Fault::TooLong);
    }
    fold_into(name, key);
    let is_plain = key.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'));
    if !is_plain && let Some(wrong) = key.chars().find(|&it| !is_allowed(it)) {
        return Err(Fault::Character(wrong));
    }
    match key.chars().next() {
        None => return Err(Fault::Empty),
        Some(first)
            if SEPARATORS.contains(&first) || (!first.is_ascii() && is_combining_mark(first)) =>
        {
            return Err(Fault::Start(first));
        }
        _ if key.len() > MOST_CHARACTERS && key.chars().count() > MOST_CHARACTERS => {
            return Err(Fault::TooLong);
        }
        _ => {}
    }
    if joins_look_alikes {
        *key = look(key);
    }
    Ok(())
}

/// Returns what a folded name looks like, whichever of its letters are capitals.
fn look(key: &str) -> String {
    let bones = |text: &str| String::from_iter(skeleton(text));
    let letter = |letter: char| {
        let [small, capital] =
            [letter.to_string(), letter.to_uppercase().to_string()].map(|it| bones(&it));
        if !small.is_ascii() && capital.is_ascii() { capital } else { small }
    };
    let latin = String::from_iter(key.nfd().map(letter));
    // A capital i passes for l, and a dot above i or j doesn't show.
    bones(&String::from_iter(latin.chars().default_case_fold()))
        .replace('i', "l")
        .replace("l\u{307}", "l")
        .replace("j\u{307}", "j")
}

pub(super) fn key(name: &str, joins_look_alikes: bool) -> Result<String> {
    let mut key = String::with_capacity(name.len().min(MOST_BYTES));
    let reason = match key_into(name, joins_look_alikes, &mut key) {
        Ok(()) => return Ok(key),
        Err(Fault::Empty) => "it is empty".to_owned(),
        Err(Fault::TooLong) => format!("it has more than {MOST_CHARACTERS} characters"),
        Err(Fault::Start(first)) => {
            format!("it starts with {first:?}, and not with a letter or digit")
        }
        Err(Fault::Character(wrong)) => {
            format!(
                "it has {wrong:?} (U+{:04X}); a name has letters and digits in present use, and . _ -",
                u32::from(wrong)
            )
        }
    };
    Err(invalid(format!(
        "{:?} is no valid name: {reason}",
        String::from_iter(name.chars().take(MOST_CHARACTERS))
    )))
}

/// Appends text without its differences of case, normalization and width.
pub(super) fn fold_into(text: &str, out: &mut String) {
    if text.is_ascii() {
        let start = out.len();
        out.push_str(text);
        out[start..].make_ascii_lowercase();
    } else {
        // Unicode's compatibility caseless match, since each step can undo the other.
        out.extend(text.nfd().default_case_fold().nfkd().default_case_fold().nfkc());
    }
}

pub(super) fn is_allowed(character: char) -> bool {
    if character.is_ascii() {
        character.is_ascii_alphanumeric() || SEPARATORS.contains(&character)
    } else {
        character.identifier_allowed()
            && (character.is_alphanumeric() || is_combining_mark(character))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_one(names: &[&str], joins_look_alikes: bool) -> bool {
        names.windows(2).all(|pair| {
            key(pair[0], joins_look_alikes).unwrap() == key(pair[1], joins_look_alikes).unwrap()
        })
    }

    #[test]
    fn case_normalization_and_width_make_no_difference() {
        let groups: [&[&str]; 6] = [
            &["ada", "ADA", "Ａｄａ", "𝐚𝐝𝐚"],
            &["zoë", "ZOE\u{308}"],
            &["straße", "STRASSE", "STRAẞE"],
            &["οδός", "ΟΔΌΣ"],
            &["ガス", "ｶﾞｽ"],
            &["한글", "\u{1112}\u{1161}\u{11ab}글"],
        ];
        assert!(groups.iter().all(|group| are_one(group, false) && are_one(group, true)));
        assert!(!are_one(&["zoe", "zoë"], false) && !are_one(&["a.b", "ab"], false));
    }

    #[test]
    fn look_alikes_are_one_only_on_request() {
        for pair in [
            ["paypal", "p\u{430}ypal"],
            ["paypal", "paypa1"],
            ["bob", "b0b"],
            ["modern", "modem"],
            ["paypal", "paypaI"],
            ["Mark", "\u{41c}ark"],
            ["BOB", "\u{412}\u{41e}\u{412}"],
            ["admin", "admi\u{307}n"],
        ] {
            assert!(are_one(&pair, true) && !are_one(&pair, false), "{pair:?}");
        }
    }

    #[test]
    fn an_invalid_name_gets_the_reason() {
        let long = "é".repeat(65);
        for (name, reason) in [
            ("", "empty"),
            ("a b", "U+0020"),
            ("a\u{200b}b", "U+200B"),
            ("-a", "starts"),
            ("a😀", "U+1F600"),
            (&long, "64"),
        ] {
            assert!(key(name, false).unwrap_err().to_string().contains(reason), "{name:?}");
        }
        assert!(["李雷", "नमस्ते", "محمد", &long[2..]].iter().all(|name| key(name, false).is_ok()));
    }
}

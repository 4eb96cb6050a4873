//! Free names that resemble one that is taken.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

use lodger::Result;

use super::{Names, spelling};

const MOST_SUGGESTIONS: usize = 100;
const LONGEST_WORD: usize = 24;

impl Names {
    /// Returns up to `count` free names that are made from a person's, the plainest first, from the
    /// cache alone. It gives 100 at most, and none while [turned off](Self::allow_suggestions).
    pub fn suggest(&self, person: &str, count: usize) -> Result<Vec<String>> {
        let stems = stems(person);
        let count = count.min(MOST_SUGGESTIONS);
        let mut free = Vec::new();
        let mut keys = HashSet::new();
        let Some(stem) = stems.first().filter(|_| self.registry.suggests.load(Relaxed)) else {
            return Ok(free);
        };
        // Random numbers keep two people of one name from being offered the same.
        let numbered = |digits| {
            Vec::from_iter(
                (0..2 * count + 8)
                    .map(|_| format!("{stem}{}", fastrand::u32(1..10u32.pow(digits)))),
            )
        };
        for mut batch in
            std::iter::once(stems.clone()).chain([2, 3, 5, 8].into_iter().map(numbered))
        {
            if free.len() >= count {
                break;
            }
            batch.retain(|name| self.registry.key(name).is_ok_and(|key| keys.insert(key)));
            let answers = self.check(&batch)?;
            free.extend(
                batch
                    .into_iter()
                    .zip(answers)
                    .filter(|(_, is_free)| *is_free)
                    .map(|(name, _)| name),
            );
        }
        free.truncate(count);
        Ok(free)
    }
}

fn stems(person: &str) -> Vec<String> {
    let mut folded = String::new();
    spelling::fold_into(&String::from_iter(person.chars().take(256)), &mut folded);
    let clean = |word: &str| {
        String::from_iter(
            word.chars()
                .filter(|&it| !it.is_ascii_punctuation() && spelling::is_allowed(it))
                .take(LONGEST_WORD),
        )
    };
    let words =
        Vec::from_iter(folded.split_whitespace().map(clean).filter(|word| !word.is_empty()));
    let [first, .., last] = &words[..] else { return words };
    let [f, l] = [first, last].map(|word| String::from_iter(word.chars().take(1)));
    let pairs = [(first, last), (&f, last), (first, &l), (last, first)];
    let joined = pairs
        .into_iter()
        .flat_map(|(a, b)| ["", ".", "_"].map(|between| format!("{a}{between}{b}")));
    joined.chain([first.clone(), last.clone()]).collect()
}

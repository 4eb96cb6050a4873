//! Made-up packages, of about the size and the skew of Debian's.

use fastrand::Rng;

use crate::schema::Package;

const STEMS: usize = 10_000;

/// Words come in families, so that a prefix finds several.
const ENDINGS: [&str; 5] = ["", "s", "ed", "ing", "er"];

const CONSONANTS: &[u8] = b"bcdfghjklmnpqrstvwxz";
const VOWELS: &[u8] = b"aeiou";
const SECTIONS: usize = 58;
const MAINTAINERS: usize = 2248;

pub(super) struct Generator {
    /// The most frequent first.
    words: Vec<String>,
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let stem = |_| {
            let letters = [CONSONANTS, VOWELS].into_iter().cycle().take(rng.usize(4..9));
            letters.map(|letters| char::from(letters[rng.usize(..letters.len())])).collect()
        };
        let stems: Vec<String> = (0..STEMS).map(stem).collect();
        let family = |ending| stems.iter().map(move |stem| format!("{stem}{ending}"));
        Self { words: ENDINGS.into_iter().flat_map(family).collect() }
    }

    pub(super) fn package(&self, number: usize, mut rng: Rng) -> Package {
        let rng = &mut rng;
        let size = 10f64.powf(3.0 + 2.5 * (rng.f64() + rng.f64())) as u64;
        let mut list = |most, separator: &str| -> Vec<String> {
            let length = rng.usize(..=most);
            (0..length).map(|_| [self.word(rng), self.word(rng)].join(separator)).collect()
        };
        let depends = list(9, "-");
        let tags = list(4, "::");
        Package {
            name: format!("{}-{number:x}", self.words[rng.usize(..STEMS)]),
            version: format!("{}.{}.{}-{}", rng.u8(..9), rng.u8(..30), rng.u8(..20), rng.u8(1..6)),
            section: self.words[zipf(rng, SECTIONS)].clone(),
            maintainer: zipf(rng, MAINTAINERS) as u32,
            size,
            installed_size: Some(size / rng.u64(100..500)),
            description: self.sentence(rng),
            depends,
            tags,
        }
    }

    pub(super) fn sentence(&self, rng: &mut Rng) -> String {
        (0..rng.usize(3..12)).map(|_| self.word(rng)).collect::<Vec<_>>().join(" ")
    }

    fn word(&self, rng: &mut Rng) -> &str {
        &self.words[zipf(rng, self.words.len())]
    }
}

/// Draws a number below `count`, each with a chance that is about inverse to its rank.
fn zipf(rng: &mut Rng, count: usize) -> usize {
    (((count + 1) as f64).powf(rng.f64()) as usize - 1).min(count - 1)
}

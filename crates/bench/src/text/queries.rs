//! Random queries, each in Lodger's syntax and in FTS5's.

use fastrand::Rng;

pub(super) struct Pair {
    pub(super) ours: String,
    pub(super) fts5: String,
}

impl Pair {
    fn same(text: String) -> Self {
        Self { ours: text.clone(), fts5: text }
    }
}

/// Takes its words from the texts, mostly all from one, so that most queries find something.
pub(super) struct Generator<'a> {
    rng: Rng,
    texts: Vec<Vec<&'a str>>,
    current: usize,
}

impl<'a> Generator<'a> {
    /// Returns nothing if there are no words in `texts`.
    pub(super) fn new(rng: Rng, texts: &'a [String]) -> Option<Self> {
        let words = |text: &'a String| -> Vec<&str> {
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect()
        };
        let texts: Vec<_> = texts.iter().map(words).filter(|words| !words.is_empty()).collect();
        (!texts.is_empty()).then_some(Self { rng, texts, current: 0 })
    }

    pub(super) fn query(&mut self) -> Pair {
        self.choose_text();
        self.nested(2)
    }

    fn choose_text(&mut self) {
        self.current = self.rng.usize(..self.texts.len());
    }

    fn nested(&mut self, depth: u32) -> Pair {
        match self.rng.u8(..if depth == 0 { 4 } else { 8 }) {
            0..3 => Pair::same(self.phrase()),
            3 => {
                let phrases: Vec<_> = (0..self.rng.u8(2..4)).map(|_| self.phrase()).collect();
                Pair::same(format!("NEAR({}, {})", phrases.join(" "), self.rng.u8(..6)))
            }
            operator => {
                let left = self.nested(depth - 1);
                if operator >= 6 {
                    self.choose_text();
                }
                let right = self.nested(depth - 1);
                let (ours, fts5) = match operator {
                    4 | 5 => (" ", "AND"),
                    6 => (" OR ", "OR"),
                    _ => (" -", "NOT"),
                };
                Pair {
                    ours: format!("({}{ours}{})", left.ours, right.ours),
                    fts5: format!("({} {fts5} {})", left.fts5, right.fts5),
                }
            }
        }
    }

    fn phrase(&mut self) -> String {
        let words = &self.texts[self.current];
        let words = &words[self.rng.usize(..words.len())..];
        let words = &words[..words.len().min([1, 1, 1, 2, 2, 3][self.rng.usize(..6)])];
        let mut phrase = words.join(" ");
        if self.rng.u8(..4) > 0 {
            return format!("\"{phrase}\"");
        }
        for _ in 0..self.rng.usize(..words[words.len() - 1].chars().count()) {
            phrase.pop();
        }
        format!("\"{phrase}\"*")
    }
}

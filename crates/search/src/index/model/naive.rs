//! What a query means, by trying every position of every text. It shares no code with the index.

use std::collections::BTreeMap;

use crate::query::{Node, Phrase};

pub(super) const FIELDS: [(&str, f32); 3] = [("title", 3.0), ("body", 1.0), ("tags", 0.5)];

/// Texts with their fields. The words are plain, so that splitting at spaces analyzes them.
pub(super) type Texts = Vec<(usize, String)>;

pub(super) struct Naive<'a>(pub(super) &'a BTreeMap<Vec<u8>, Texts>);

impl Naive<'_> {
    /// Returns the matching keys in order, with their scores.
    pub(super) fn search(&self, node: &Node) -> Vec<(Vec<u8>, f64)> {
        let mut scorer = Scorer { docs: self.0, idfs: BTreeMap::new(), average: 0.0 };
        scorer.average = self.0.values().map(length).sum::<f64>() / self.0.len() as f64;
        let hit =
            |(key, texts): (&Vec<u8>, _)| Some((key.clone(), scorer.score(node, texts, None)?));
        self.0.iter().filter_map(hit).collect()
    }
}

struct Scorer<'a> {
    docs: &'a BTreeMap<Vec<u8>, Texts>,
    idfs: BTreeMap<(String, bool), f64>,
    average: f64,
}

impl Scorer<'_> {
    fn score(&mut self, node: &Node, texts: &Texts, only: Option<&str>) -> Option<f64> {
        match node {
            Node::Empty | Node::Refused(..) => None,
            Node::Phrase(phrase) => self.group(std::slice::from_ref(phrase), 0, false, texts, only),
            Node::Near { phrases, distance, ordered } => {
                self.group(phrases, *distance as usize, *ordered, texts, only)
            }
            Node::All(parts) => parts.iter().map(|part| self.score(part, texts, only)).sum(),
            Node::Any(parts) => {
                parts.iter().filter_map(|part| self.score(part, texts, only)).reduce(|a, b| a + b)
            }
            Node::Not(inner) => self.score(inner, texts, only).is_none().then_some(0.0),
            Node::Field(name, _) if only.is_some_and(|outer| outer != name) => None,
            Node::Field(name, inner) => self.score(inner, texts, Some(name)),
            Node::Typos(_) | Node::Typed(_) => unreachable!("these have tests of their own"),
        }
    }

    fn group(
        &mut self,
        phrases: &[Phrase],
        distance: usize,
        ordered: bool,
        texts: &Texts,
        only: Option<&str>,
    ) -> Option<f64> {
        let mut counts = vec![0.0; phrases.len()];
        for (field, text) in texts {
            let (name, weight) = FIELDS[*field];
            if only.is_none_or(|only| only == name) {
                let groups = groups(phrases, distance, ordered, text);
                for (at, count) in counts.iter_mut().enumerate() {
                    let mut used: Vec<_> = groups.iter().map(|group| group[at]).collect();
                    used.sort();
                    used.dedup();
                    *count += f64::from(weight) * used.len() as f64;
                }
            }
        }
        let penalty = 1.2 * (0.25 + 0.75 * length(texts) / self.average);
        let scores = phrases.iter().zip(&counts);
        (counts[0] > 0.0)
            .then(|| scores.map(|(it, n)| self.idf(it) * 2.2 * n / (n + penalty)).sum())
    }

    fn idf(&mut self, phrase: &Phrase) -> f64 {
        let words: Vec<_> = phrase.text.split_whitespace().collect();
        let docs = self.docs;
        let idf = |(at, word): (usize, &&str)| {
            let word =
                Phrase { text: word.to_string(), prefix: phrase.prefix && at + 1 == words.len() };
            *self.idfs.entry((word.text.clone(), word.prefix)).or_insert_with(|| {
                let has = |texts: &&Texts| texts.iter().any(|it| !starts(&word, &it.1).is_empty());
                let with = docs.values().filter(has).count() as f64;
                (1.0 + (docs.len() as f64 - with + 0.5) / (with + 0.5)).ln()
            })
        };
        words.iter().enumerate().map(idf).sum()
    }
}

fn length(texts: &Texts) -> f64 {
    texts.iter().map(|(_, text)| text.split_whitespace().count() as f64).sum()
}

fn starts(phrase: &Phrase, text: &str) -> Vec<usize> {
    let words: Vec<_> = text.split_whitespace().collect();
    let fits = |window: &[&str]| match window.join(" ").strip_prefix(&phrase.text) {
        Some(rest) => rest.is_empty() || (phrase.prefix && !rest.contains(' ')),
        None => false,
    };
    let windows = words.windows(phrase.text.split_whitespace().count());
    windows.enumerate().filter(|(_, window)| fits(window)).map(|(at, _)| at).collect()
}

/// Returns each choice of one start for each phrase that is close enough.
fn groups(phrases: &[Phrase], distance: usize, ordered: bool, text: &str) -> Vec<Vec<usize>> {
    let mut groups = vec![Vec::new()];
    for phrase in phrases {
        let starts = starts(phrase, text);
        let extend = |group: &Vec<usize>| {
            starts.iter().map(|&it| [group, &[it][..]].concat()).collect::<Vec<_>>()
        };
        groups = groups.iter().flat_map(extend).collect();
    }
    let end = |group: &[usize], at: usize| group[at] + phrases[at].text.split_whitespace().count();
    groups.retain(|group| {
        let last = group.iter().max().unwrap();
        let follows = (1..group.len()).all(|at| group[at] >= end(group, at - 1));
        (0..group.len()).all(|at| end(group, at) + distance >= *last) && (follows || !ordered)
    });
    if ordered {
        // Only the earliest chain from each first phrase is counted.
        groups.dedup_by_key(|group| group[0]);
    }
    groups
}

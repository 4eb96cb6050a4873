//! Random documents, edits, upkeep and queries, checked against a [`naive`] scan.
//!
//! Upkeep is given tiny steps, so that searches and edits meet merges in every state.

mod naive;

use std::collections::BTreeMap;

use fastrand::Rng;
use lodger_kv::{Database, Subspace, Transaction};
use quickcheck::{Arbitrary, Gen, QuickCheck};

use self::naive::{FIELDS, Naive, Texts};
use super::log::{Extent, Log};
use super::manifest::Manifest;
use super::policy::Policy;
use crate::{Analyzer, Config, Document, Field, Hit, Index, Order, Phrase, Query};

/// A smaller seed isn't a simpler case, so it doesn't shrink.
#[derive(Clone, Debug)]
struct Seed(u64);

impl Arbitrary for Seed {
    fn arbitrary(source: &mut Gen) -> Self {
        Self(u64::arbitrary(source))
    }
}

struct World<'a> {
    db: Database,
    index: Index<'a>,
    docs: BTreeMap<Vec<u8>, Texts>,
    rng: Rng,
    keys: u32,
}

fn config() -> Config {
    let fields = FIELDS.map(|(name, weight)| Field { name: name.into(), weight });
    Config::new(Analyzer::default(), fields.into())
}

fn borrowed(texts: &Texts) -> impl Iterator<Item = (usize, &str)> {
    texts.iter().map(|(field, text)| (*field, text.as_str()))
}

/// Short words are common, and start many longer ones.
fn words(rng: &mut Rng, count: std::ops::RangeInclusive<usize>) -> String {
    let count = rng.usize(count);
    let word =
        |_| (0..[1, 1, 1, 2, 2, 3, 6][rng.usize(..7)]).map(|_| rng.char('a'..='c')).collect();
    (0..count).map(word).collect::<Vec<String>>().join(" ")
}

fn phrase(rng: &mut Rng) -> Phrase {
    let most = rng.usize(1..=3);
    Phrase { text: words(rng, 1..=most), prefix: rng.u8(..4) == 0 }
}

fn query(rng: &mut Rng, depth: u32) -> Query {
    let count = rng.usize(1..=3);
    let distance = rng.u32(..5);
    match rng.u8(..if depth == 0 { 5 } else { 11 }) {
        0 | 1 => Query::phrase(phrase(rng).text),
        2 => Query::prefix(phrase(rng).text),
        3 => Query::near((0..count).map(|_| phrase(rng)), distance),
        4 => Query::near_in_order((0..count).map(|_| phrase(rng)), distance),
        5 | 6 => Query::all((0..=count).map(|_| query(rng, depth - 1))),
        7 | 8 => Query::any((0..=count).map(|_| query(rng, depth - 1))),
        9 => !query(rng, depth - 1),
        _ => query(rng, depth - 1).in_field(FIELDS[rng.usize(..3)].0),
    }
}

impl<'a> World<'a> {
    fn new(config: &'a Config, seed: u64, keys: u32) -> Self {
        let index = Index::new(config, Subspace::new("text"), 0);
        let db =
            lodger_servers::chosen_url().map_or_else(Database::temporary, Database::open).unwrap();
        Self { db, index, docs: BTreeMap::new(), rng: Rng::with_seed(seed), keys }
    }

    fn analyze(&self, texts: &Texts) -> Document {
        self.index.config.analyze(borrowed(texts)).unwrap()
    }

    fn edit(&mut self, tx: &mut Transaction) {
        // Keys of every length from none up, with zero bytes, that start one another.
        let number = self.rng.u32(..self.keys);
        let key: Vec<u8> = format!("{:o}", number + 1)
            .bytes()
            .skip(usize::from(number == 0))
            .map(|it| it - b'0')
            .collect();
        let old = self.docs.remove(&key);
        if old.is_some() && self.rng.u8(..3) == 0 {
            self.index.remove(tx, &key).unwrap();
            return;
        }
        let count = self.rng.usize(..4);
        let texts =
            (0..count).map(|_| (self.rng.usize(..3), words(&mut self.rng, 0..=9))).collect();
        self.index.put(tx, &key, old.is_some(), &self.analyze(&texts)).unwrap();
        self.docs.insert(key, texts);
    }

    /// Commits some edits, and sometimes searches before it does.
    fn write(&mut self, edits: usize) {
        let mut tx = self.db.begin().unwrap();
        (0..edits).for_each(|_| self.edit(&mut tx));
        if self.rng.u8(..4) == 0 {
            self.check_query(&tx);
        }
        tx.commit().unwrap();
    }

    fn upkeep(&self, step_bytes: usize) -> bool {
        let policy = Policy { shortest_log: 1, step_bytes, ..Policy::DEFAULT };
        self.db.try_transact(|tx| self.index.upkeep_with(tx, policy)).unwrap()
    }

    fn manifest(&self) -> Manifest {
        self.db.try_read(|tx| Manifest::read(&self.index, tx.reader())).unwrap()
    }

    fn check_query(&mut self, tx: &Transaction) -> (Query, Vec<Hit>) {
        let query = query(&mut self.rng, 2);
        assert_eq!(Query::parse(&query.to_string()), query);
        let expected = Naive(&self.docs).search(query.root().unwrap());
        let search = |order| self.index.search(tx, &query, order, None, usize::MAX).unwrap().hits;
        let by_key: Vec<_> = search(Order::Key).into_iter().map(|hit| hit.key).collect();
        assert_eq!(by_key, expected.iter().map(|it| it.0.clone()).collect::<Vec<_>>(), "{query}");
        assert_eq!(self.index.count(tx, &query).unwrap(), expected.len() as u64, "{query}");

        let ranked = search(Order::Relevance);
        assert!(ranked.is_sorted_by(|a, b| (b.score, &a.key) < (a.score, &b.key)), "{query}");
        assert_eq!(ranked.len(), expected.len());
        for hit in &ranked {
            let score = expected[by_key.binary_search(&hit.key).unwrap()].1;
            assert!(
                (f64::from(hit.score) - score).abs() <= score * 1e-6,
                "{query}: {hit:?} {score}"
            );
        }
        for (key, texts) in self.docs.iter().take(20) {
            let matches = self.index.config.matches(&query, &self.analyze(texts)).unwrap();
            assert_eq!(matches, by_key.contains(key), "{query}: {texts:?}");
        }
        (query, ranked)
    }

    /// Pages through a query's hits, with a step of upkeep after each page.
    fn check_paging(&mut self, step_bytes: usize) {
        let (query, mut expected) = self.check_query(&self.db.begin().unwrap());
        let order = if self.rng.bool() { Order::Relevance } else { Order::Key };
        if order == Order::Key {
            expected.iter_mut().for_each(|hit| hit.score = 0.0);
            expected.sort_by(|a, b| a.key.cmp(&b.key));
        }
        let limit = expected.len() / 3 + 1;
        let mut seen = Vec::new();
        loop {
            let after = seen.last().map(|hit| crate::After { hit, statistics: None });
            let page = self.db.try_read(|tx| self.index.search(tx, &query, order, after, limit));
            let page = page.unwrap();
            seen.extend(page.hits);
            assert_eq!(page.more, seen.len() < expected.len(), "{query}");
            if !page.more {
                break assert_eq!(seen, expected, "{query}");
            }
            self.upkeep(step_bytes);
        }
    }

    /// A short page needn't score every match, but must have the very hits and scores of the search that does.
    fn check_best(&mut self) {
        let Phrase { text, prefix } = phrase(&mut self.rng);
        let query = if prefix { Query::prefix(text) } else { Query::phrase(text) };
        let query = if self.rng.u8(..4) == 0 { query.in_field("body") } else { query };
        let mut tx = self.db.begin().unwrap();
        (0..3).for_each(|_| self.edit(&mut tx));
        let search =
            |after, limit| self.index.search(&tx, &query, Order::Relevance, after, limit).unwrap();
        let all = search(None, usize::MAX).hits;
        let with = self.index.count(&tx, &query).unwrap();
        if query == Query::prefix("a") {
            assert_eq!(search(None, 1).statistics.0.last(), Some(&with));
        }
        for start in [0, self.rng.usize(..=all.len().min(40)), self.rng.usize(..=all.len())] {
            let limit = [0, 1, 2, 5, 9, 24][self.rng.usize(..6)];
            let after = all[..start].last().map(|hit| crate::After { hit, statistics: None });
            let page = search(after, limit);
            assert_eq!(page.hits, all[start..all.len().min(start + limit)], "{query}");
            assert_eq!(page.more, start + limit < all.len(), "{query}");
        }
        tx.commit().unwrap();
    }

    /// Afterwards the index has no document but its present ones.
    fn check_erasure(&self) {
        let mut erasure = Some(crate::Erasure::default());
        while let Some(place) = erasure {
            erasure = self.db.try_transact(|tx| self.index.erase(tx, place)).unwrap();
        }
        let manifest = self.manifest();
        let read =
            |tx: &Transaction| Log::read(&self.index, tx.reader(), manifest.folded, Extent::Whole);
        let log = self.db.try_read(read).unwrap();
        let in_segments: usize =
            manifest.segments.iter().map(|segment| segment.docs as usize).sum();
        assert_eq!((in_segments + log.changes.len(), log.replaces_any), (self.docs.len(), false));
    }

    fn check_storage(&self) {
        let digest = |texts| self.index.config.digest(&self.analyze(texts)).unwrap();
        let expected: Vec<_> =
            self.docs.iter().map(|(key, it)| (key.clone(), digest(it))).collect();
        let mut stored = Vec::new();
        let audit =
            |tx: &_| self.index.audit(tx, |key, digest| stored.push((key.to_vec(), digest)));
        self.db.try_read(audit).unwrap();
        stored.sort();
        assert_eq!(stored, expected);
    }
}

#[test]
fn random_edits_and_queries_match_a_naive_scan() {
    fn property(Seed(seed): Seed) {
        let config = config();
        let mut world = World::new(&config, seed, [5, 60, 300][seed as usize % 3]);
        for _ in 0..40 {
            let edits = world.rng.usize(..25);
            let step_bytes = 1 << world.rng.u32(8..18);
            world.write(edits);
            for _ in 0..world.rng.u8(..4) {
                world.upkeep(step_bytes);
            }
            if world.rng.u8(..8) == 0 {
                world.check_erasure();
            }
            world.check_paging(step_bytes);
            world.check_storage();
        }
    }
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(100, 6))
        .tests(25)
        .quickcheck(property as fn(Seed));
}

#[test]
fn a_merge_of_many_steps_keeps_up_with_edits_between_them() {
    let config = config();
    let mut world = World::new(&config, 1, 30_000);
    while world.docs.len() < 6000 {
        world.write(1300);
        let mut manifest = world.manifest();
        let mut tx = world.db.begin().unwrap();
        world.index.fold(&mut tx, &mut manifest, Policy::DEFAULT).unwrap();
        manifest.write(&world.index, &mut tx).unwrap();
        tx.commit().unwrap();
    }
    let mut progress = Vec::new();
    for step in 0.. {
        assert!(step < 100, "the merge is starved");
        if !world.upkeep(30_000) {
            break;
        }
        let outputs = world.manifest().merges.into_iter().map(|merge| merge.output);
        progress.extend(outputs.filter(|it| it.docs >= 2048).map(|it| (it.docs, it.blocks)));
        world.check_query(&world.db.begin().unwrap());
        world.check_storage();
        world.write(7);
    }
    progress.dedup();
    assert!(progress.iter().filter(|(_, blocks)| *blocks == 0).count() >= 2, "{progress:?}");
    assert!(progress.iter().filter(|(_, blocks)| *blocks > 0).count() >= 2, "{progress:?}");
    (0..10).for_each(|_| world.check_paging(30_000));
    (0..150).for_each(|_| world.check_best());
    world.check_storage();
}

//! The skip list against a sorted set. In unit tests runs are short, so lists grow several levels.

use std::collections::BTreeSet;

use quickcheck::{Gen, QuickCheck};

use super::SkipList;
use crate::kv;
use crate::kv::Subspace;
use crate::kv::tuple::{Packed, pack};

fn list() -> SkipList {
    SkipList::new(&Subspace::new(1), 0, Packed(&pack("group")))
}

/// Inserts the item if it is absent, and else removes it.
fn toggle(tx: &mut kv::Transaction, item: &[u8]) {
    match tx.get(list().key(item)).unwrap() {
        None => list().insert(tx, item).unwrap(),
        Some(_) => list().remove(tx, item).unwrap(),
    }
}

fn toggle_in(model: &mut BTreeSet<Vec<u8>>, item: Vec<u8>) {
    if !model.remove(&item) {
        model.insert(item);
    }
}

fn assert_agrees(tx: &kv::Transaction, model: &BTreeSet<Vec<u8>>) {
    assert!(list().is_sound(tx).unwrap());
    assert_eq!(list().len(tx).unwrap(), model.len() as u64);
    for (position, item) in model.iter().enumerate() {
        assert_eq!(list().count_before(tx, item).unwrap(), position as u64);
        assert_eq!(*list().select(tx, position as u64).unwrap().unwrap(), *list().key(item));
    }
    assert_eq!(list().select(tx, model.len() as u64).unwrap(), None);
}

/// Afterwards every run starts with a part of an item that is there.
fn erase(db: &kv::Database, model: &BTreeSet<Vec<u8>>) {
    let mut place = Some(Vec::new());
    while let Some(from) = place {
        place = db.try_transact(|tx| super::erase::step(tx, &Subspace::new(1), 1, &from)).unwrap();
    }
    for (_, stored) in db.read(|tx| tx.range(&list().nodes).rows()).unwrap() {
        let node = super::node::Node::decode(&stored).unwrap();
        for start in (0..node.runs.len()).filter_map(|run| node.start(run)) {
            assert!(model.range(start.to_vec()..).next().unwrap().starts_with(start));
        }
    }
}

#[test]
fn ranks_and_positions_are_those_of_a_sorted_set() {
    fn holds(seed: u64, commits: Vec<Vec<u8>>) {
        fastrand::seed(seed);
        let db = kv::Database::temporary().unwrap();
        let mut model = BTreeSet::new();
        for items in commits {
            let mut tx = db.begin().unwrap();
            for item in items.into_iter().map(|item| pack(u32::from(item))) {
                toggle(&mut tx, &item);
                toggle_in(&mut model, item);
            }
            assert_agrees(&tx, &model);
            tx.commit().unwrap();
        }
    }
    QuickCheck::new().rng(Gen::from_size_and_seed(40, 1)).tests(20).quickcheck(holds as fn(_, _));
}

/// Transactions overlap and commit in any order, so splits and prunes meet writers with stale paths.
#[test]
fn whatever_commits_among_overlapping_writers_keeps_the_counts_exact() {
    let mut commits = 0;
    let mut conflicts = 0;
    for seed in 0..12 {
        fastrand::seed(seed);
        let db = kv::Database::temporary().unwrap();
        let mut model = BTreeSet::new();
        let mut open: Vec<(kv::Transaction, Vec<u8>)> = Vec::new();
        for step in 0..2400 {
            // The list fills up and drains by turns.
            let item = match (step / 400 % 2, model.iter().nth(fastrand::usize(..=model.len()))) {
                (1, Some(present)) => Vec::clone(present),
                _ => pack(fastrand::u32(..1000)),
            };
            let mut tx = db.begin().unwrap();
            toggle(&mut tx, &item);
            open.push((tx, item));
            if open.len() == 5 {
                let (tx, item) = open.swap_remove(fastrand::usize(..5));
                match tx.commit() {
                    Ok(_) => (toggle_in(&mut model, item), commits += 1).0,
                    Err(_) => conflicts += 1,
                }
            }
            if step % 100 == 0 {
                assert_agrees(&db.begin().unwrap(), &model);
            }
            if step % 37 == 0 {
                erase(&db, &model);
            }
        }
    }
    assert!(conflicts > 0 && commits > 3 * conflicts, "{commits} commits, {conflicts} conflicts");
}

#[test]
fn an_emptied_list_leaves_no_keys() {
    let db = kv::Database::temporary().unwrap();
    let mut tx = db.begin().unwrap();
    (0..500).for_each(|item| toggle(&mut tx, &pack(item)));
    assert!(list().root(&tx).unwrap().level >= 3);
    (0..500).for_each(|item| toggle(&mut tx, &pack(item * 7 % 500)));
    assert_eq!(tx.range(..).count(), 0);
}

//! Random operations against a `BTreeMap`.
//!
//! Keys come from a tiny alphabet, so that operations often meet, and each case starts from what
//! the one before it left.

use std::collections::BTreeMap;

use lodger_kv::{Atomic, Bytes, KeyRange, Result, Transaction};
use quickcheck::{Arbitrary, Gen};

use super::Fixture;

type Model = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Clone, Debug)]
enum Step {
    Set(Vec<u8>, i64),
    Clear(Vec<u8>),
    ClearRange(Vec<u8>, Vec<u8>),
    Atomic(Vec<u8>, Operator, i64),
    GetMany(Vec<Vec<u8>>),
    Get(Vec<u8>),
    Scan { start: Vec<u8>, end: Vec<u8>, reverse: bool, limit: usize, batch: usize },
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Add,
    Min,
    Max,
    ByteMin,
    ByteMax,
    And,
    Or,
    Xor,
    CompareAndClear,
}

fn pick<T: Copy>(g: &mut Gen, choices: &[T]) -> T {
    *g.choose(choices).unwrap()
}

fn bound(g: &mut Gen) -> Vec<u8> {
    (0..pick(g, &[0, 1, 2, 2, 3])).map(|_| pick(g, &[0, 1, 0xfe, 0xff])).collect()
}

fn key(g: &mut Gen) -> Vec<u8> {
    let mut key = bound(g);
    key.truncate(2);
    key.insert(0, pick(g, &[0, 1, 0xfe]));
    key
}

impl Arbitrary for Step {
    fn arbitrary(g: &mut Gen) -> Self {
        use Operator::*;
        let number = pick(g, &[-2, -1, 0, 1, 2, 256]);
        let operator = pick(g, &[Add, Min, Max, ByteMin, ByteMax, And, Or, Xor, CompareAndClear]);
        match u8::arbitrary(g) % 17 {
            0..=4 => Self::Set(key(g), number),
            5 => Self::Clear(key(g)),
            6 => Self::ClearRange(bound(g), bound(g)),
            7..=10 => Self::Atomic(key(g), operator, number),
            11 => Self::GetMany((0..pick(g, &[0, 2, 6])).map(|_| key(g)).collect()),
            12 => Self::Get(key(g)),
            _ => Self::Scan {
                start: bound(g),
                end: bound(g),
                reverse: bool::arbitrary(g),
                limit: pick(g, &[0, 1, 3, usize::MAX]),
                batch: pick(g, &[1, 2, 100]),
            },
        }
    }
}

impl Operator {
    fn with(self, number: i64) -> Atomic {
        let bytes = Bytes::from(&number.to_le_bytes());
        match self {
            Self::Add => Atomic::Add(number),
            Self::Min => Atomic::Min(number),
            Self::Max => Atomic::Max(number),
            Self::ByteMin => Atomic::ByteMin(bytes),
            Self::ByteMax => Atomic::ByteMax(bytes),
            Self::And => Atomic::And(bytes),
            Self::Or => Atomic::Or(bytes),
            Self::Xor => Atomic::Xor(bytes),
            Self::CompareAndClear => Atomic::CompareAndClear(bytes),
        }
    }

    fn expected(self, stored: Option<i64>, operand: i64) -> Option<i64> {
        match (self, stored) {
            (Self::CompareAndClear, _) => stored.filter(|&stored| stored != operand),
            (_, None) => Some(operand),
            (Self::Add, Some(stored)) => Some(stored + operand),
            (Self::Min, Some(stored)) => Some(stored.min(operand)),
            (Self::Max, Some(stored)) => Some(stored.max(operand)),
            (Self::ByteMin, Some(n)) => [n, operand].into_iter().min_by_key(|n| n.to_le_bytes()),
            (Self::ByteMax, Some(n)) => [n, operand].into_iter().max_by_key(|n| n.to_le_bytes()),
            (Self::And, Some(stored)) => Some(stored & operand),
            (Self::Or, Some(stored)) => Some(stored | operand),
            (Self::Xor, Some(stored)) => Some(stored ^ operand),
        }
    }
}

impl Step {
    /// Returns the keys and values that the step read.
    fn run(&self, tx: &mut Transaction) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut rows = Vec::new();
        match self {
            Self::Set(key, number) => tx.set(key, number.to_le_bytes())?,
            Self::Clear(key) => tx.clear(key)?,
            Self::ClearRange(start, end) => tx.clear_range(start..end)?,
            Self::Atomic(key, operator, number) => tx.atomic(key, operator.with(*number))?,
            Self::Get(key) => rows.extend(tx.get(key)?.map(|value| (key.clone(), value.to_vec()))),
            Self::GetMany(keys) => {
                let found = keys.iter().zip(tx.get_many(keys)?);
                rows.extend(found.filter_map(|(key, value)| Some((key.clone(), value?.to_vec()))));
            }
            Self::Scan { start, end, reverse, limit, batch } => {
                let scan = tx.range(start..end).limit(*limit).expecting(*batch);
                for row in if *reverse { scan.reverse() } else { scan } {
                    rows.push(row.map(|(key, value)| (key.to_vec(), value.to_vec()))?);
                }
            }
        }
        Ok(rows)
    }

    fn run_on_model(&self, model: &mut Model) -> Vec<(Vec<u8>, Vec<u8>)> {
        let row = |key: &Vec<u8>| Some((key.clone(), model.get(key)?.clone()));
        match self {
            Self::Set(key, number) => drop(model.insert(key.clone(), number.to_le_bytes().into())),
            Self::Clear(key) => drop(model.remove(key)),
            Self::ClearRange(start, end) => model.retain(|key, _| !(start..end).contains(&key)),
            Self::Atomic(key, operator, number) => {
                let stored = model.remove(key).map(|n| i64::from_le_bytes(n.try_into().unwrap()));
                let result = operator.expected(stored, *number);
                model.extend(result.map(|n| (key.clone(), n.to_le_bytes().into())));
            }
            Self::Get(key) => return row(key).into_iter().collect(),
            Self::GetMany(keys) => return keys.iter().filter_map(row).collect(),
            Self::Scan { start, end, reverse, limit, .. } => {
                let keys = model.keys().filter(|key| (start..end).contains(key));
                let mut rows: Vec<_> = keys.filter_map(row).collect();
                if *reverse {
                    rows.reverse();
                }
                rows.truncate(*limit);
                return rows;
            }
        }
        Vec::new()
    }
}

fn contents(db: &Fixture) -> Model {
    let tx = db.begin().unwrap();
    let rows = tx.range(KeyRange::from(..)).map(Result::unwrap);
    rows.map(|(key, value)| (key.to_vec(), value.to_vec())).collect()
}

fn steps(g: &mut Gen, most: u8) -> Vec<Step> {
    (0..=u8::arbitrary(g) % most).map(|_| Step::arbitrary(g)).collect()
}

/// Runs `steps` on both, and compares what they read.
fn run_both(steps: &[Step], tx: &mut Transaction, model: &mut Model) {
    for (done, step) in steps.iter().enumerate() {
        assert_eq!(step.run(tx).unwrap(), step.run_on_model(model), "{:?}", &steps[..=done]);
    }
}

#[test]
fn a_transaction_reads_and_commits_what_a_map_would() {
    let mut g = Gen::from_size_and_seed(64, 1);
    let (mut db, mut committed) = (Fixture::new(), Model::new());
    for case in 1..=1500 {
        let steps = steps(&mut g, 60);
        let (mut tx, mut model) = (db.begin().unwrap(), committed.clone());
        run_both(&steps, &mut tx, &mut model);
        if case % 5 == 0 {
            drop(tx);
        } else {
            tx.commit().unwrap();
            committed = model;
        }
        if case % 500 == 0 {
            db = db.reopen();
        }
        assert_eq!(contents(&db), committed, "{steps:?}");
    }
}

#[test]
fn overlapping_transactions_that_commit_could_have_run_in_commit_order() {
    let mut g = Gen::from_size_and_seed(64, 2);
    let (db, mut model) = (Fixture::new(), Model::new());
    for _ in 0..1000 {
        let mut open = Vec::new();
        for _ in 0..4 {
            let (mut tx, steps) = (db.begin().unwrap(), steps(&mut g, 8));
            let seen: Vec<_> = steps.iter().map(|step| step.run(&mut tx).unwrap()).collect();
            open.push((tx, steps, seen));
        }
        for (tx, steps, seen) in open {
            if let Ok(Some(_)) = tx.commit() {
                let serial: Vec<_> = steps.iter().map(|s| s.run_on_model(&mut model)).collect();
                assert_eq!(seen, serial, "{steps:?}");
            }
        }
        assert_eq!(contents(&db), model);
    }
    let stats = db.stats();
    assert!(stats.conflicts > 100 && stats.commits > 2000, "{stats:?}");
}

//! Random schemas, records and questions. Each field has few values, so that conditions hit.

use fastrand::Rng;
use lodger::prost_types::Timestamp;
use lodger::{Schema, Value};
use lodger_build::{IndexDef, Kind, RecordDef};
use lodger_tests::things::{Part, Thing};

use super::Question;
use super::naive::{Condition, Test};

const SINGLE: [&str; 14] = [
    "zone",
    "id",
    "text",
    "fold(text)",
    "label",
    "blob",
    "signed",
    "unsigned",
    "real",
    "flag",
    "colour",
    "time",
    "main.name",
    "main.size",
];
const IN_PARTS: [&str; 3] = ["parts.name", "parts.size", "parts.codes"];
const LISTS: [&str; 3] = ["tags", "numbers", "main.codes"];
const WORDS: [&str; 3] = ["ash", "birch", "cedar"];

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn several<T>(
    rng: &mut Rng,
    count: std::ops::Range<usize>,
    mut one: impl FnMut(&mut Rng) -> T,
) -> Vec<T> {
    (0..rng.usize(count)).map(|_| one(rng)).collect()
}

fn maybe<T>(rng: &mut Rng, one: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    (rng.u8(..4) > 0).then(|| one(rng))
}

fn text(rng: &mut Rng) -> String {
    pick(rng, &["", "a", "A", "a\0", "a\0b", "ab", "\u{10ffff}"]).into()
}

fn blob(rng: &mut Rng) -> Vec<u8> {
    pick::<&[u8]>(rng, &[b"", b"\0", b"\0\xff", b"\xff", b"\xff\xff", b"\x01"]).into()
}

fn signed(rng: &mut Rng) -> i64 {
    pick(rng, &[i64::MIN, -256, -1, 0, 255, i64::MAX])
}

fn unsigned(rng: &mut Rng) -> u64 {
    pick(rng, &[0, 1, 255, 1 << 63, u64::MAX])
}

fn small(rng: &mut Rng) -> i32 {
    pick(rng, &[i32::MIN, -1, 0, 255, i32::MAX])
}

fn real(rng: &mut Rng) -> f64 {
    pick(
        rng,
        &[f64::NEG_INFINITY, -1.5, -0.0, 0.0, f64::MIN_POSITIVE, f64::MAX, f64::NAN, -f64::NAN],
    )
}

fn time(rng: &mut Rng) -> Timestamp {
    Timestamp { seconds: pick(rng, &[-1, 0, 253_402_300_799]), nanos: pick(rng, &[0, 999_999_999]) }
}

fn part(rng: &mut Rng) -> Part {
    Part { name: text(rng), size: maybe(rng, small), codes: several(rng, 0..3, |rng| rng.u32(..4)) }
}

pub(crate) fn thing(rng: &mut Rng) -> Thing {
    Thing {
        zone: text(rng),
        id: rng.u32(250..262),
        text: text(rng),
        label: maybe(rng, text),
        blob: blob(rng),
        signed: signed(rng),
        unsigned: maybe(rng, unsigned),
        real: maybe(rng, real),
        flag: rng.bool(),
        colour: rng.i32(-1..3),
        time: maybe(rng, time),
        main: maybe(rng, part),
        parts: several(rng, 0..4, part),
        tags: several(rng, 0..4, text),
        numbers: several(rng, 0..4, small),
        prose: several(rng, 0..3, |rng| pick(rng, &WORDS)).join(" "),
    }
}

fn any_path(rng: &mut Rng) -> &'static str {
    pick(rng, &[&SINGLE[..], &IN_PARTS, &LISTS, &["tags", "parts.name"]].concat())
}

fn field(rng: &mut Rng) -> &'static str {
    Some(any_path(rng)).filter(|path| !path.contains('(')).unwrap_or("text")
}

/// What questions should mostly be about, so that the indexes get used.
pub(crate) struct Indexed {
    columns: Vec<(&'static str, bool)>,
    covering: Vec<&'static str>,
    only: Option<Condition>,
}

pub(crate) fn schema(rng: &mut Rng) -> (Schema, Vec<&'static str>, Vec<Indexed>) {
    let key = pick::<&[&str]>(
        rng,
        &[&["zone", "id"], &["id", "text"], &["signed", "blob"], &["colour", "flag", "id"]],
    )
    .to_vec();
    let mut record = RecordDef::new("things.Thing")
        .primary_key(key.clone())
        .index(IndexDef::new("words", Kind::Text).key(["prose"]));
    let mut indexed = vec![Indexed {
        columns: key.iter().map(|path| (*path, false)).collect(),
        covering: Vec::new(),
        only: None,
    }];
    for number in 0..rng.usize(3..8) {
        let mut columns: Vec<(&str, bool)> = Vec::new();
        for _ in 0..pick(rng, &[1, 1, 2, 2, 3]) {
            let path = if columns.last().is_some_and(|(path, _)| IN_PARTS.contains(path)) {
                pick(rng, &IN_PARTS)
            } else {
                any_path(rng)
            };
            if columns.iter().all(|(earlier, _)| *earlier != path) {
                columns.push((path, rng.bool()));
            }
        }
        let kind = match pick(
            rng,
            &[Kind::Value, Kind::Value, Kind::Value, Kind::Rank, Kind::Unique, Kind::Unique],
        ) {
            Kind::Unique if columns.len() == 1 => Kind::Value,
            kind => kind,
        };
        let covering = several(rng, 0..if kind == Kind::Rank { 1 } else { 3 }, field);
        let conditions = [
            ("flag = true", Condition::Test("flag", Test::Compare("=", true.into()))),
            ("unsigned > 0", Condition::Test("unsigned", Test::Compare(">", 0.into()))),
            ("label is null", Condition::Test("label", Test::IsNull)),
        ];
        let only = (rng.u8(..5) == 0).then(|| pick(rng, &conditions));
        let names = columns
            .iter()
            .map(|(path, descending)| format!("{path}{}", if *descending { " desc" } else { "" }));
        let index = IndexDef::new(format!("i{number}"), kind).key(names).covering(covering.clone());
        let index = index.only(only.iter().map(|(text, _)| *text));
        record = record.index(if kind != Kind::Rank && rng.u8(..8) == 0 {
            index.shared()
        } else {
            index
        });
        indexed.push(Indexed { columns, covering, only: only.map(|(_, condition)| condition) });
    }
    (crate::things_as(record), key, indexed)
}

fn operand(rng: &mut Rng, path: &str) -> Value {
    match path.rsplit('.').next().unwrap() {
        _ if rng.u8(..40) == 0 => Value::Null,
        "id" => rng.u32(250..262).into(),
        "blob" => blob(rng).into(),
        "signed" => signed(rng).into(),
        "unsigned" if rng.u8(..9) == 0 => (-1).into(),
        "unsigned" => unsigned(rng).into(),
        "real" => real(rng).into(),
        "flag" => rng.bool().into(),
        "colour" => rng.i32(-1..3).into(),
        "time" => time(rng).into(),
        "size" | "numbers" => small(rng).into(),
        "codes" => rng.u32(..4).into(),
        _ => text(rng).into(),
    }
}

fn test(rng: &mut Rng, path: &'static str, is_equality: bool) -> Condition {
    let value = operand(rng, path);
    let test = match rng.u8(..if is_equality { 5 } else { 11 }) {
        0..=2 => Test::Compare("=", value),
        3 => Test::In(several(rng, 1..5, |rng| operand(rng, path))),
        4 if rng.bool() => Test::IsNull,
        4 => Test::In(vec![value, operand(rng, path)]),
        5 => Test::Between(value, operand(rng, path)),
        6 | 7 if matches!(value, Value::String(_) | Value::Bytes(_)) => Test::StartsWith(value),
        _ => Test::Compare(pick(rng, &["<", "<=", ">", ">=", "<>"]), value),
    };
    Condition::Test(path, test)
}

/// Conditions on the first columns of an index. Returns how many those are, too.
fn aimed_at(rng: &mut Rng, index: &Indexed) -> (Condition, usize) {
    let count = if rng.bool() { index.columns.len() } else { rng.usize(..=index.columns.len()) };
    let mut tests = Vec::new();
    for (place, (path, _)) in index.columns[..count].iter().enumerate() {
        let is_equality = place + 1 < count || rng.u8(..3) > 0;
        tests.push(test(rng, path, is_equality));
    }
    if rng.bool() {
        let on_parts: Vec<_> = tests
            .extract_if(
                ..,
                |test| matches!(test, Condition::Test(path, _) if IN_PARTS.contains(path)),
            )
            .collect();
        tests.extend(
            (!on_parts.is_empty()).then(|| Condition::SomePart(Box::new(Condition::And(on_parts)))),
        );
    }
    tests.extend(index.only.clone().filter(|_| rng.u8(..4) > 0));
    (Condition::And(tests), count)
}

fn condition(rng: &mut Rng, indexed: &[Indexed], depth: u8) -> Condition {
    match rng.u8(if depth == 0 { 6..13 } else { 0..13 }) {
        0..=1 => Condition::And(several(rng, 2..4, |rng| condition(rng, indexed, depth - 1))),
        2..=4 => Condition::Or(several(rng, 2..4, |rng| condition(rng, indexed, depth - 1))),
        5 => Condition::Not(Box::new(condition(rng, indexed, depth - 1))),
        6 => Condition::Word(pick(rng, &WORDS)),
        7 if rng.bool() => {
            let tests = several(rng, 1..3, |rng| {
                let path = pick(rng, &IN_PARTS);
                test(rng, path, false)
            });
            Condition::SomePart(Box::new(if rng.bool() {
                Condition::Not(Box::new(Condition::And(tests)))
            } else {
                Condition::Or(tests)
            }))
        }
        7 => {
            let path = any_path(rng);
            test(rng, path, false)
        }
        _ => {
            let index = &indexed[rng.usize(..indexed.len())];
            aimed_at(rng, index).0
        }
    }
}

pub(crate) fn question(rng: &mut Rng, indexed: &[Indexed]) -> Question {
    let index = &indexed[rng.usize(..indexed.len())];
    let (condition, used) = match rng.u8(..3) {
        0 => aimed_at(rng, index),
        1 => (
            Condition::And(several(rng, 2..4, |rng| condition(rng, indexed, 1))),
            index.columns.len(),
        ),
        _ => (condition(rng, indexed, 2), index.columns.len()),
    };
    let reverse = rng.bool();
    let rest = index.columns[rng.usize(..=used)..]
        .iter()
        .chain(&indexed[0].columns)
        .filter(|(path, _)| SINGLE.contains(path));
    let order = match rng.u8(..5) {
        0 | 1 => rest
            .take(rng.usize(1..4))
            .map(|&(path, descending)| (path, descending != reverse))
            .collect(),
        2 => several(rng, 1..3, |rng| (pick(rng, &SINGLE), rng.bool())),
        _ => Vec::new(),
    };
    let in_index = index
        .columns
        .iter()
        .map(|(path, _)| *path)
        .filter(|path| !path.contains('('))
        .chain(index.covering.clone());
    let select = match rng.u8(..5) {
        0 | 1 => Some(in_index.filter(|_| rng.bool()).collect()),
        2 => Some(several(rng, 0..3, field)),
        _ => None,
    };
    Question { condition, order, select }
}

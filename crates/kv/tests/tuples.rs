//! The tuple codec against FoundationDB's, and the order of bytes against the order of values.
#![cfg(test)]

use std::cmp::Ordering;

use foundationdb_tuple as fdb;
use lodger_kv::tuple::{Desc, Element, MAX_DEPTH, pack, unpack};
use lodger_kv::{Counters, Subspace, Versionstamp};
use quickcheck::{Arbitrary, Gen, QuickCheck, Testable};

fn check(property: impl Testable) {
    QuickCheck::new().rng(Gen::from_size_and_seed(24, 1)).tests(20_000).quickcheck(property);
}

/// Values are short and drawn from few bytes, so that two tuples often share a prefix.
#[derive(Clone, Debug)]
struct Tuple(Vec<Element<'static>>);

impl Arbitrary for Tuple {
    fn arbitrary(g: &mut Gen) -> Self {
        let family = u8::arbitrary(g);
        Self(several(g, |g| element(g, family, 3)))
    }
}

fn several<T, C: FromIterator<T>>(g: &mut Gen, mut one: impl FnMut(&mut Gen) -> T) -> C {
    (0..u8::arbitrary(g) % 4).map(|_| one(g)).collect()
}

/// Half of the families have only the types whose length varies, where ordering is hardest.
fn element(g: &mut Gen, family: u8, depth: u8) -> Element<'static> {
    match u8::arbitrary(g) % if family.is_multiple_of(2) { 5 } else { 12 } {
        1 => Element::Bytes(several(g, |g| *g.choose(&[0, 1, 0xff]).unwrap())),
        2 => Element::String(several(g, |g| *g.choose(&['\0', 'a', '\u{10ffff}']).unwrap())),
        3 if depth > 0 => Element::Tuple(several(g, |g| element(g, family, depth - 1))),
        4 if depth > 0 => Element::Desc(Box::new(element(g, family, depth - 1))),
        5 => Element::Int(i128::arbitrary(g) >> (u8::arbitrary(g) % 128)),
        6 => Element::Int((i64::arbitrary(g) >> (u8::arbitrary(g) % 64)).into()),
        7 => Element::Float(f32::from_bits(u32::arbitrary(g))),
        8 => Element::Double(f64::arbitrary(g)),
        9 => Element::Bool(bool::arbitrary(g)),
        10 => Element::Uuid(u128::arbitrary(g).to_be_bytes()),
        11 => Element::Versionstamp(Versionstamp::new(u64::arbitrary(g), u32::arbitrary(g))),
        _ => Element::Null,
    }
}

/// Returns the same value as FoundationDB's crate has it, if it does.
fn theirs<'a>(element: &'a Element<'_>) -> Option<fdb::Element<'a>> {
    Some(match element {
        Element::Null => fdb::Element::Nil,
        Element::Bytes(bytes) => fdb::Element::Bytes((**bytes).into()),
        Element::String(text) => fdb::Element::String((**text).into()),
        Element::Tuple(inner) => {
            fdb::Element::Tuple(inner.iter().map(theirs).collect::<Option<_>>()?)
        }
        Element::Int(value) => fdb::Element::Int((*value).try_into().ok()?),
        Element::Float(value) => fdb::Element::Float(*value),
        Element::Double(value) => fdb::Element::Double(*value),
        Element::Bool(value) => fdb::Element::Bool(*value),
        Element::Versionstamp(stamp) => fdb::Element::Versionstamp(stamp.to_bytes().into()),
        _ => return None,
    })
}

fn compare(a: &[Element<'_>], b: &[Element<'_>]) -> Ordering {
    let mut orders = a.iter().zip(b).map(|pair| match pair {
        (Element::Bytes(a), Element::Bytes(b)) => a.cmp(b),
        (Element::String(a), Element::String(b)) => a.chars().cmp(b.chars()),
        (Element::Tuple(a), Element::Tuple(b)) => compare(a, b),
        (Element::Int(a), Element::Int(b)) => a.cmp(b),
        (Element::Float(a), Element::Float(b)) => a.total_cmp(b),
        (Element::Double(a), Element::Double(b)) => a.total_cmp(b),
        (Element::Bool(a), Element::Bool(b)) => a.cmp(b),
        (Element::Uuid(a), Element::Uuid(b)) => a.cmp(b),
        (Element::Versionstamp(a), Element::Versionstamp(b)) => a.cmp(b),
        (Element::Desc(a), Element::Desc(b)) => compare(&[(**b).clone()], &[(**a).clone()]),
        (a, b) => rank(a).cmp(&rank(b)),
    });
    orders.find(|order| order.is_ne()).unwrap_or(a.len().cmp(&b.len()))
}

fn rank(element: &Element<'_>) -> u8 {
    match element {
        Element::Null => 0,
        Element::Bytes(_) => 1,
        Element::String(_) => 2,
        Element::Tuple(_) => 3,
        Element::Int(_) => 4,
        Element::Float(_) => 5,
        Element::Double(_) => 6,
        Element::Bool(_) => 7,
        Element::Uuid(_) => 8,
        Element::Versionstamp(_) => 9,
        _ => 10,
    }
}

#[test]
fn it_packs_the_bytes_that_foundationdb_does() {
    fn same(Tuple(mut elements): Tuple, unsigned: u64, wide: i128) {
        elements.retain(|element| theirs(element).is_some());
        let expected: Vec<_> = elements.iter().filter_map(theirs).collect();
        assert_eq!(pack(&elements), fdb::pack(&expected));
        assert_eq!(pack((unsigned, wide)), fdb::pack(&(unsigned, wide)));
    }
    check(same as fn(_, _, _));
}

#[test]
fn what_is_packed_unpacks_to_the_same_values() {
    fn round_trip(Tuple(elements): Tuple) -> bool {
        compare(&unpack::<Vec<Element<'_>>>(&pack(&elements)).unwrap(), &elements).is_eq()
    }
    check(round_trip as fn(_) -> _);
}

#[test]
fn bytes_sort_as_their_values_do() {
    fn ordered(tuples: Vec<Tuple>) {
        let packed: Vec<_> =
            tuples.iter().map(|Tuple(elements)| (pack(elements), elements)).collect();
        for (a, b) in packed.iter().flat_map(|a| packed.iter().map(move |b| (a, b))) {
            assert_eq!(a.0.cmp(&b.0), compare(a.1, b.1), "{a:?} and {b:?}");
        }
    }
    check(ordered as fn(_));
}

#[test]
fn integers_sort_across_every_change_of_length() {
    let powers = (0..127).flat_map(|bits| [1i128 << bits, -1 << bits]);
    let mut values: Vec<i128> = powers.flat_map(|n| [n - 1, n, n + 1]).collect();
    values.extend([i128::MIN, i128::MAX]);
    values.sort_unstable();
    values.dedup();
    assert!(values.is_sorted_by(|a, b| pack(a) < pack(b) && pack(Desc(a)) > pack(Desc(b))));
    assert!(values.iter().all(|&value| unpack::<i128>(&pack(value)).unwrap() == value));
}

#[test]
fn a_subspace_holds_exactly_the_tuples_that_extend_it() {
    fn holds(Tuple(prefix): Tuple, Tuple(key): Tuple) {
        let extends = key.get(..prefix.len()).is_some_and(|start| compare(start, &prefix).is_eq());
        let (space, key) = (Subspace::new(&prefix), pack(&key));
        assert_eq!([space.range().contains(&key), space.strip(&key).is_ok()], [extends; 2]);
    }
    check(holds as fn(_, _));
}

#[test]
fn damaged_bytes_never_cause_a_panic() {
    fn survives(Tuple(elements): Tuple, at: usize, noise: Vec<u8>) {
        let mut bytes = pack(&elements);
        bytes.truncate(at % (bytes.len() + 1));
        bytes.extend(noise);
        let _ = unpack::<Vec<Element<'_>>>(&bytes);
        let _ = unpack::<(Option<String>, Desc<u32>)>(&bytes);
        let _ = Counters::decode(Some(&bytes));
    }
    check(survives as fn(_, _, _));
}

#[test]
fn nesting_past_the_limit_is_an_error() {
    let nested = |depth| [vec![0x05; depth], vec![0x00; depth]].concat();
    assert!(unpack::<Element<'_>>(&nested(MAX_DEPTH)).is_ok());
    assert!(unpack::<Element<'_>>(&nested(1_000_000)).is_err());
}

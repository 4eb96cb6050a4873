//! Seeded random schemas, data and queries against a naive full scan, at several page sizes.

mod generate;
mod naive;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use lodger::prost::Message;
use lodger::{AnyRecord, Budget, ErrorKind, Field, Query, RecordStore, Stop};
use lodger_tests::things::Thing;
use naive::{Condition, Key};

struct Question {
    condition: Condition,
    order: Vec<(&'static str, bool)>,
    select: Option<Vec<&'static str>>,
}

impl Question {
    fn query(&self) -> Query {
        let query = self.order.iter().fold(
            Query::of(["Thing"]).filter(self.condition.filter()),
            |query, &(path, descending)| match descending {
                true => query.order_by_desc(Field::named(path)),
                false => query.order_by(Field::named(path)),
            },
        );
        self.select.iter().fold(query, |query, paths| query.select(paths.iter().copied()))
    }
}

fn decode(record: AnyRecord) -> Thing {
    Thing::decode(record.encoded()).unwrap()
}

/// Every page is read in a transaction of its own, from the continuation's text.
fn all_pages(store: &RecordStore, query: &Query) -> lodger::Result<Vec<Thing>> {
    let (mut rows, mut after, mut seen) = (Vec::new(), None::<String>, BTreeSet::new());
    loop {
        let page = store.read(|tx| tx.query(query.clone().after(after.map(Into::into))))?;
        assert_eq!(page.next.is_none(), page.stop == Stop::End);
        rows.extend(page.items.into_iter().map(decode));
        let Some(next) = page.next else { return Ok(rows) };
        assert!(seen.insert(next.to_string()), "a page didn't advance");
        after = Some(next.to_string());
    }
}

fn check(
    rng: &mut Rng,
    store: &RecordStore,
    key: &[&str],
    things: &BTreeMap<Vec<Key>, Thing>,
    question: &Question,
) {
    let query = question.query();
    let rows: Vec<Thing> =
        store.read(|tx| tx.query(query.clone())).unwrap().into_iter().map(decode).collect();
    let whole: Vec<&Thing> = rows.iter().map(|row| &things[&naive::keys(row, key)]).collect();

    let mut found: Vec<Vec<Key>> = rows.iter().map(|row| naive::keys(row, key)).collect();
    found.sort();
    let expected = things
        .iter()
        .filter(|(_, thing)| question.condition.holds_for(thing))
        .map(|(key, _)| key.clone());
    assert_eq!(found, expected.collect::<Vec<_>>());
    assert!(
        whole.is_sorted_by(|a, b| naive::compare(a, b, &question.order).is_le()),
        "the rows are out of order"
    );
    for (row, thing) in rows.iter().zip(&whole) {
        let expected = question
            .select
            .as_ref()
            .map_or((*thing).clone(), |paths| naive::project(thing, &[key, paths].concat()));
        assert_eq!(row.encode_to_vec(), expected.encode_to_vec());
    }

    let encoded = |rows: &[Thing]| rows.iter().map(Thing::encode_to_vec).collect::<Vec<_>>();
    for size in [1, 2] {
        assert_eq!(
            encoded(&all_pages(store, &query.clone().limit(size)).unwrap()),
            encoded(&rows),
            "pages of {size}"
        );
    }
    let skip = rng.usize(..4);
    let budget =
        [Budget::new().keys(rng.u64(..4)), Budget::new().bytes(rng.u64(..200))][rng.usize(..2)];
    match all_pages(store, &query.clone().skip(skip as u64).limit(rng.usize(1..9)).budget(budget)) {
        Err(error) if error.kind() == ErrorKind::IndexNeeded => assert!(!question.order.is_empty()),
        paged => assert_eq!(
            encoded(&paged.unwrap()),
            encoded(&rows[skip.min(rows.len())..]),
            "{budget:?}, skip {skip}"
        ),
    }
    assert_eq!(store.read(|tx| tx.count(query.clone())).unwrap(), rows.len() as u64);
    assert_eq!(
        encoded(&store.iter(query).map(|row| decode(row.unwrap())).collect::<Vec<_>>()),
        encoded(&rows)
    );
}

#[test]
fn queries_give_the_rows_of_a_full_scan() {
    let mut plans = String::new();
    for seed in crate::seeds(40) {
        let mut rng = Rng::with_seed(seed);
        let (schema, key, indexed) = generate::schema(&mut rng);
        let store = RecordStore::open(&crate::database(), ["a"], schema.clone()).unwrap();
        let mut things = BTreeMap::new();
        let fill = |tx: &mut lodger::Writer<'_>| {
            for _ in 0..70 {
                let thing = generate::thing(&mut rng);
                match tx.save(&AnyRecord::from_protobuf(&schema, "Thing", &thing.encode_to_vec())?)
                {
                    Err(error) if error.kind() == ErrorKind::UniqueViolation => continue,
                    outcome => outcome?,
                }
                things.insert(naive::keys(&thing, &key), thing);
            }
            Ok(())
        };
        store.write(fill).unwrap();
        assert_eq!(store.verify().unwrap(), []);

        for _ in 0..60 {
            let question = generate::question(&mut rng, &indexed);
            let plan = store.read(|tx| tx.explain(question.query())).unwrap();
            let checked =
                std::panic::AssertUnwindSafe(|| check(&mut rng, &store, &key, &things, &question));
            assert!(
                std::panic::catch_unwind(checked).is_ok(),
                "seed {seed}\n{:?}\n{:?}\n{plan}",
                question.condition,
                question.order
            );
            plans += &plan;
        }
    }
    let steps = [
        "intersection",
        "union\n",
        "one after another",
        "merging",
        "each record once",
        "covering",
        "in reverse",
        "look up index",
        "search",
        "sort",
    ];
    for step in steps {
        assert!(plans.matches(step).count() >= 5, "too few plans have {step:?}");
    }
}

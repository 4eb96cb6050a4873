//! `verify` against damage that is planted in the key-value store underneath.

use std::collections::BTreeMap;

use lodger::kv::{self, Bytes, Subspace, tuple::Unpacker};
use lodger::{Database, Durability, RecordStore};
use lodger_tests::games::{self, Player};

fn player(id: u32) -> Player {
    let (nick, badges, bio) =
        (Some(format!("n{id}")), vec![format!("b{}", id % 3)], format!("word{} common", id % 7));
    Player {
        league: "north".into(),
        id,
        nick,
        badges,
        score: Some(id.into()),
        level: id,
        laps: vec![id.into()],
        bio,
    }
}

#[test]
fn a_missing_or_changed_key_is_found_in_every_part_of_a_store() {
    fastrand::seed(1);
    let folder = tempfile::tempdir().unwrap();
    let open = || {
        RecordStore::open(
            &Database::options().durability(Durability::Relaxed).open(folder.path()).unwrap(),
            ["a"],
            games::schema(),
        )
        .unwrap()
    };
    let raw =
        || kv::Database::options().durability(Durability::Relaxed).open(folder.path()).unwrap();
    open()
        .write(|tx| {
            (0..200).try_for_each(|id| tx.save(&player(id))).and(tx.delete::<Player>(("north", 50)))
        })
        .unwrap();
    assert_eq!(open().verify().unwrap(), []);

    // The last key of each record type, index and area. Rank indexes have areas of their own.
    let mut samples: BTreeMap<(i32, Option<i32>), (Bytes, Bytes)> = BTreeMap::new();
    for (key, value) in
        raw().read(|tx| tx.range(&Subspace::new(1)).collect::<kv::Result<Vec<_>>>()).unwrap()
    {
        let mut elements = Unpacker::new(&key);
        let (_, part): (u64, i32) = elements.read().unwrap();
        let area = elements.read().ok().filter(|_| part >= 2);
        samples.insert((part, area), (key.clone(), value));
    }
    let header = samples.remove(&(-1, None));
    assert!(header.is_some() && samples.len() > 25, "{:?}", samples.keys());

    let mut blamed = Vec::new();
    for (part, (key, value)) in samples {
        for damaged in [None, Some([&[1], &value[..value.len() / 2]].concat())] {
            raw()
                .transact(|tx| {
                    damaged
                        .as_ref()
                        .map_or(Ok(()), |value| tx.set(&key, value))
                        .and(if damaged.is_none() { tx.clear(&key) } else { Ok(()) })
                })
                .unwrap();
            let problems = open().verify().unwrap();
            // An extreme that went further than any record is history, for all that anyone can tell.
            let could_be_history = damaged.is_some() && value.len() < 4 && problems.is_empty();
            assert!(!problems.is_empty() || could_be_history, "{part:?} {key:?} {damaged:?}");
            blamed.extend(
                problems.into_iter().filter(|_| part.0 >= 2).filter_map(|problem| problem.index),
            );
        }
        raw().transact(|tx| tx.set(&key, &value)).unwrap();
    }
    blamed.dedup();
    assert_eq!(blamed.len(), 16, "{blamed:?}");
    assert_eq!(open().verify().unwrap(), []);
}

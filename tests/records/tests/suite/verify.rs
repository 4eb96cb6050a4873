//! `verify` and `repair` against damage that is planted in the key-value store underneath.

use std::collections::BTreeMap;

use lodger::kv::{self, Bytes, Subspace, tuple::Unpacker};
use lodger::{Database, Durability, ErrorKind, IndexState, RecordStore};
use lodger_tests::games::{self, Player};
use tempfile::TempDir;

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

const DUE: i32 = -14;

#[test]
fn a_missing_or_changed_key_is_found_and_mended_in_every_part_of_a_store() {
    fastrand::seed(1);
    let sound = tempfile::tempdir().unwrap();
    let store = open(&sound);
    store
        .write(|tx| {
            (0..200).try_for_each(|id| tx.save(&player(id))).and(tx.delete::<Player>(("north", 50)))
        })
        .unwrap();
    let token = store.changes(None).unwrap().token;

    assert_eq!(store.repair().unwrap().found, []);
    let (records, board) = store
        .read(|tx| Ok((tx.query(Player::query())?.items, tx.rank(Player::BOARD, 100)?)))
        .unwrap();
    drop(store);

    // The last key of each record type, index and area. Rank indexes have areas of their own.
    let mut samples: BTreeMap<(i32, Option<i32>), (Bytes, Bytes)> = BTreeMap::new();
    let raw = |folder: &TempDir| kv::Database::open(folder.path()).unwrap();
    for (key, value) in
        raw(&sound).read(|tx| tx.range(&Subspace::new(1)).collect::<kv::Result<Vec<_>>>()).unwrap()
    {
        let mut elements = Unpacker::new(&key);
        let (_, part): (u64, i32) = elements.read().unwrap();
        let area = elements.read().ok().filter(|_| part >= 2);
        // That a store has something to erase follows from none of its other keys.
        if part != DUE || !samples.contains_key(&(DUE, None)) {
            samples.insert((part, area), (key.clone(), value));
        }
    }
    let header = samples.remove(&(-1, None));
    assert!(header.is_some() && samples.len() > 25, "{:?}", samples.keys());

    let mut blamed = Vec::new();
    for ((part, _), (key, value)) in samples {
        for damaged in [None, Some([&[1], &value[..value.len() / 2]].concat())] {
            let folder = tempfile::tempdir().unwrap();
            lodger_tests::copy_folder(sound.path(), folder.path()).unwrap();
            let plant = |tx: &mut kv::Transaction| match &damaged {
                Some(value) => tx.set(&key, value),
                None => tx.clear(&key),
            };
            raw(&folder).transact(plant).unwrap();
            let (store, case) = (open(&folder), format!("{key:?} {damaged:?}"));
            let found = store.verify().unwrap();
            let repair = store.repair().unwrap();
            assert!(!found.is_empty() && repair.found == found, "{case}");
            blamed.extend(
                found.into_iter().filter(|_| part >= 2).filter_map(|problem| problem.index),
            );

            // Nothing can bring back a record, but all else then agrees with those that are left.
            let is_record = part == 0;
            assert_eq!(
                repair.remaining.len(),
                usize::from(is_record && damaged.is_some()),
                "{case}: {repair:?}"
            );
            assert!(
                store
                    .read(|tx| tx.indexes())
                    .unwrap()
                    .iter()
                    .all(|index| index.state == IndexState::Readable)
            );
            let has_expired = store
                .changes(Some(&token))
                .is_err_and(|error| error.kind() == ErrorKind::TokenExpired);
            assert_eq!(has_expired, is_record || (-4..=-2).contains(&part), "{case}");
            if !is_record {
                let now = store
                    .read(|tx| Ok((tx.query(Player::query())?.items, tx.rank(Player::BOARD, 100)?)))
                    .unwrap();
                assert!(
                    now == (records.clone(), board)
                        && store.changes(None).unwrap().changes.len() == 199,
                    "{case}"
                );
            }
        }
    }
    blamed.dedup();
    assert_eq!(blamed.len(), 16, "{blamed:?}");
}

fn open(folder: &TempDir) -> RecordStore {
    let db = Database::options()
        .maintain_in_background(false)
        .durability(Durability::Relaxed)
        .open(folder.path())
        .unwrap();
    RecordStore::open(&db, ["a"], games::schema()).unwrap()
}

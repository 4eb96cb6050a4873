//! Files in a store. The [model](crate::references) has their lives among random records.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use lodger::{AnyRecord, Asset, Error, ErrorKind, RecordKey, RecordStore, Schema};
use lodger_notes::albums::{self, Photo, photo};
use serde_json::json;

use crate::damage::{assert_fails, garble, plant};
use crate::evolution::{save, schema};
use crate::references::open;
use crate::{Clock, database_with};

const MIB: usize = 1 << 20;

/// Areas of a store.
const LOOSE: i32 = -23;
const ASSET_LOG: i32 = -26;
const ASSETS: i32 = -27;
const CHUNKS: i32 = -28;

pub(crate) fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut content = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut content);
    content
}

pub(crate) fn content_of(store: &RecordStore, asset: &Asset) -> lodger::Result<Vec<u8>> {
    let mut content = Vec::new();
    store
        .open_asset(asset)?
        .read_to_end(&mut content)
        .map_err(|error| error.downcast::<Error>().unwrap())?;
    Ok(content)
}

pub(crate) fn attach(store: &RecordStore, id: i32, content: &[u8]) -> Asset {
    let asset = store.put_asset(content).unwrap();
    store.save(&Photo { file: Some(asset.clone()), ..photo("x", id, 0) }).unwrap();
    asset
}

fn held(store: &RecordStore) -> (u64, usize) {
    store.read(|tx| tx.size_of_assets()).map(|size| (size.records, size.bytes as usize)).unwrap()
}

#[test]
fn any_range_of_any_size_reads_as_it_does_from_memory() {
    let store = open(&crate::database());
    let mut rng = fastrand::Rng::with_seed(1);
    for size in [0, 1, MIB / 4 - 1, MIB / 4, MIB, MIB + 1, 5 * MIB / 2] {
        let content = noise(1, size);
        let asset = store.put_asset(&content[..]).unwrap();
        assert!(asset.size == size as u64 && content_of(&store, &asset).unwrap() == content);
        let (mut ours, mut model) = (store.open_asset(&asset).unwrap(), Cursor::new(&content));
        for _ in 0..20 {
            let distance = rng.i64(-(size as i64) - 2..size as i64 + 2);
            let to = rng
                .choice([
                    SeekFrom::Start(distance.unsigned_abs()),
                    SeekFrom::End(distance),
                    SeekFrom::Current(distance),
                ])
                .unwrap();
            assert_eq!(ours.seek(to).ok(), model.seek(to).ok());
            let [mut read, mut expected] = [Vec::new(), Vec::new()];
            let most = rng.u64(..400_000);
            ours.by_ref().take(most).read_to_end(&mut read).unwrap();
            model.by_ref().take(most).read_to_end(&mut expected).unwrap();
            assert!(read == expected);
        }
    }
    let abc = store.put_asset(&b"abc"[..]).unwrap();
    assert_eq!(
        json!(abc),
        json!({"sha256": "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0=", "size": "3"})
    );
}

#[test]
fn it_is_stored_once_in_its_own_tenant_and_goes_with_its_last_record() {
    let clock = Clock::default();
    let db = database_with(clock.options());
    let store = open(&db);
    let content = noise(1, MIB + 5);
    let [asset, same] = [1, 2].map(|id| attach(&store, id, &content));
    let unused = store.put_asset(&b"never used"[..]).unwrap();
    assert_eq!((&asset, held(&store)), (&same, (2, MIB + 15)));

    let other = RecordStore::open(&db, ["b"], albums::schema()).unwrap();
    for (store, file) in [
        (&other, asset.clone()),
        (&store, Asset { size: 1, ..asset.clone() }),
        (&store, Asset::default()),
    ] {
        assert_fails(store.open_asset(&file), ErrorKind::NotFound, &[]);
        assert_fails(
            store.save(&Photo { file: Some(file), ..photo("x", 3, 0) }),
            ErrorKind::ReferenceViolation,
            &["asset"],
        );
    }

    let removed_after_deleting = |id| {
        store.write(|tx| tx.delete::<Photo>(("x", id))).and(db.maintain()).unwrap().assets_removed
    };
    assert_eq!([removed_after_deleting(1), removed_after_deleting(2)], [0, 1]);
    clock.skip_hours(23);
    assert_eq!(
        (db.maintain().unwrap().assets_removed, content_of(&store, &unused).unwrap().len()),
        (0, 10)
    );
    clock.skip_hours(2);
    assert_eq!((db.maintain().unwrap().assets_removed, held(&store)), (1, (0, 0)));
    assert_eq!(store.verify().unwrap(), []);
}

#[test]
fn a_save_that_races_with_the_removal_of_its_asset_is_refused() {
    let db = crate::database();
    let store = open(&db);
    let file = Some(attach(&store, 1, b"jpeg"));
    store.write(|tx| tx.delete::<Photo>(("x", 1))).unwrap();
    let outcome = std::thread::scope(|scope| {
        store.write(|tx| {
            tx.save(&Photo { file: file.clone(), ..photo("x", 2, 0) })?;
            // Its erasure waits for this very transaction, so it needs a thread.
            scope.spawn(|| db.maintain().unwrap());
            crate::eventually(|| held(&store) == (0, 0));
            Ok(())
        })
    });
    assert_fails(outcome, ErrorKind::ReferenceViolation, &[]);
}

#[test]
fn it_counts_towards_the_quota_and_one_that_fails_leaves_nothing() {
    let store = open(&crate::database());
    store.write(|tx| tx.set_quota(Some(3 * MIB as u64))).unwrap();
    assert_fails(store.put_asset(&noise(1, 4 * MIB)[..]), ErrorKind::QuotaExceeded, &[]);
    let broken = io::repeat(1).take(2 * MIB as u64).chain(std::fs::File::open(".").unwrap());
    assert_fails(store.put_asset(broken), ErrorKind::Storage, &["can't read"]);
    assert_eq!(held(&store), (0, 0));

    attach(&store, 1, &noise(1, 3 * MIB - 100));
    assert_fails(
        store.save(&Photo { title: "x".repeat(100), ..photo("x", 2, 0) }),
        ErrorKind::QuotaExceeded,
        &[],
    );
    assert_eq!(store.verify().unwrap(), []);
}

#[test]
fn it_goes_with_backups_and_with_a_move_that_is_cut_off_and_written_to() {
    let [first, second, third] = [(); 3].map(|()| crate::database());
    let store = open(&first);
    let contents = [noise(1, 3 * MIB + 1), Vec::new(), noise(2, 2 * MIB), noise(3, 9)];
    let mut assets =
        Vec::from_iter((0..).zip(&contents[..3]).map(|(id, content)| attach(&store, id, content)));

    // The first asset goes and comes back while it is halfway through.
    let mut steps = 0;
    let outcome = first.move_tenant_with(["a"], &second, || {
        steps += 1;
        if steps < 4 { Ok(()) } else { Err(Error::new(ErrorKind::Cancelled, "crash")) }
    });
    assert_fails(outcome, ErrorKind::Cancelled, &[]);
    store.write(|tx| tx.delete::<Photo>(("x", 0))).and(first.maintain()).unwrap();
    attach(&store, 0, &contents[0]);
    assets.push(store.put_asset(&contents[3][..]).unwrap());
    first.move_tenant(["a"], &second).unwrap();

    let mut backup = Vec::new();
    second.backup(&mut backup).and_then(|_| third.restore(Cursor::new(backup))).unwrap();
    for db in [second, third] {
        let store = open(&db);
        assert_eq!((db.maintain().unwrap().assets_removed, held(&store)), (0, (4, 5 * MIB + 10)));
        assert!(
            assets
                .iter()
                .zip(&contents)
                .all(|(asset, content)| content_of(&store, asset).unwrap() == *content)
        );
        assert_eq!(store.verify().unwrap(), []);
    }
}

#[test]
fn damage_is_never_read_or_backed_up_and_can_be_mended() {
    let db = crate::database();
    let store = open(&db);
    let content = noise(1, MIB);
    let asset = attach(&store, 1, &content);
    let finds = |phrase: &str| {
        assert!(store.verify().unwrap().iter().any(|it| it.message.contains(phrase)), "{phrase}")
    };

    plant(&db, "a", CHUNKS, |chunk| Some([&chunk[..100], &[!chunk[100]], &chunk[101..]].concat()));
    assert_fails(content_of(&store, &asset), ErrorKind::Corrupt, &["after byte 786432"]);
    assert_fails(store.backup(Vec::new()), ErrorKind::Corrupt, &["asset"]);
    finds("is damaged");
    store.put_asset(&content[..]).unwrap();
    assert_eq!(store.verify().unwrap(), []);

    plant(&db, "a", ASSET_LOG, |_| None);
    assert_fails(store.backup(Vec::new()), ErrorKind::Corrupt, &["assets"]);
    finds("isn't listed");
    assert_eq!(store.repair().unwrap().remaining, []);
    db.maintain().and(store.write(|tx| tx.delete::<Photo>(("x", 1)))).unwrap();
    plant(&db, "a", LOOSE, |_| None);
    finds("no record refers");
    assert_eq!(store.repair().unwrap().remaining, []);

    attach(&store, 1, &content);
    plant(&db, "a", ASSETS, garble);
    finds("damaged");
    plant(&db, "a", ASSETS, |_| None);
    finds("which this store doesn't have");
}

#[test]
fn assets_in_lists_and_maps_outlast_a_dropped_field_for_a_revert() {
    let mails = |field: &str| -> Schema {
        schema(&format!(
            "message Part {{ lodger.Asset body = 1; }} message Mail {{ int32 id = 1 KEY; map<string, Part> parts = 2; {field} }}"
        ))
    };
    let [old, new, newest] = ["", "repeated lodger.Asset scans = 3;", "reserved 3;"].map(mails);
    let clock = Clock::default();
    let db = database_with(clock.options());
    let open = |schema: &Schema| RecordStore::open(&db, ["a"], schema.clone()).unwrap();
    let [part, scan] =
        [b"part", b"scan"].map(|content| open(&old).put_asset(&content[..]).unwrap());
    let store = open(&new);
    save(
        &store,
        "Mail",
        [json!({"id": 1, "parts": {"a": {"body": part}, "b": {}}, "scans": [scan, part]})],
    )
    .unwrap();
    let removed_after_days = |days: u64| {
        db.maintain().unwrap();
        clock.skip_hours(24 * days);
        db.maintain().unwrap().assets_removed
    };
    assert_eq!(removed_after_days(2), 0);

    open(&old).revert().unwrap();
    assert_eq!(removed_after_days(200), 0);
    open(&new);
    assert_eq!(removed_after_days(200), 0);
    let store = open(&newest);
    assert_eq!([removed_after_days(80), removed_after_days(20)], [0, 1]);
    assert_eq!(
        (content_of(&store, &part).unwrap(), store.verify().unwrap()),
        (b"part".to_vec(), vec![])
    );
    store.write(|tx| tx.delete::<AnyRecord>(RecordKey::new("Mail", [1]))).unwrap();
    assert_eq!(db.maintain().unwrap().assets_removed, 1);
}

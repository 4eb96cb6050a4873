//! Keys that differ only after a kilobyte, large values, and keys in many kinds of partition.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::Fixture;

fn key(rng: &mut Rng) -> Vec<u8> {
    let start: &[u8] =
        [&b"\x02a\0"[..], b"\x02a\0\xff\0", b"\x02", b"\x15\x07", b"z"][rng.usize(..5)];
    let mut key = start.to_vec();
    key.resize([4, 127, 1022, 1024, 5000][rng.usize(..5)], [7, 0xff][rng.usize(..2)]);
    key.extend((0..rng.usize(..4)).map(|_| [0, 7, 0xff][rng.usize(..3)]));
    key
}

#[test]
fn scans_keep_their_order_and_their_bounds() {
    let (db, mut rng, mut model) = (Fixture::new(), Rng::with_seed(1), BTreeMap::new());
    let mut tx = db.begin().unwrap();
    for number in 0..1500u32 {
        let (key, value) =
            (key(&mut rng), number.to_be_bytes().repeat(if number % 50 == 0 { 9000 } else { 1 }));
        tx.set(&key, &value).unwrap();
        model.insert(key, value);
    }
    tx.commit().unwrap();

    let tx = db.begin().unwrap();
    for _ in 0..400 {
        let mut bounds = [key(&mut rng), key(&mut rng)];
        bounds.sort();
        let ([low, high], rows, reverse) = (&bounds, rng.usize(1..30), rng.bool());
        assert_eq!(tx.get(low).unwrap().map(|value| value.to_vec()).as_ref(), model.get(low));

        let mut expected = Vec::from_iter(model.range::<Vec<u8>, _>(low..high));
        let mut scan = tx.range(low..high);
        if reverse {
            expected.reverse();
            scan = scan.reverse();
        }
        expected.truncate(rows);
        let found = scan.limit(rows).expecting(rng.usize(1..8)).rows().unwrap();
        let found = found.iter().map(|(key, value)| (&key[..], &value[..]));
        assert!(found.eq(expected.iter().map(|(key, value)| (&key[..], &value[..]))));
    }
}

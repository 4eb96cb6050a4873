//! The server has the last word on references and on time.

use std::time::{Duration, SystemTime};

use lodger::{ConflictReason, Stored};
use lodger_notes::albums::{Album, Photo, album, order, photo};
use serde_json::json;

use super::{content_of, site, synced, with_file};
use crate::{all, conflicts};

#[test]
fn a_deletion_cascades_offline_and_on_the_server_over_what_the_device_lacked() {
    let site = site();
    site.store.write(|tx| tx.save(&album("x", 1)).and(tx.save(&photo("x", 1, 1)))).unwrap();
    let [phone, laptop] = [synced(&site), synced(&site)];
    site.store.save(&photo("x", 2, 1)).unwrap();
    phone.write(|tx| tx.delete::<Album>(("x", 1))).unwrap();
    laptop.save(&photo("x", 3, 1)).unwrap();
    assert_eq!(all(&phone), []);

    let status = site.sync(&phone);
    assert_eq!((status.pushed, status.conflicts, status.unsent), (1, 0, 0));
    site.sync(&laptop);
    assert_eq!([&site.store, &phone, &laptop].map(all), [[], [], []]);
    assert_eq!(conflicts(&laptop, "id"), [(ConflictReason::Reference, json!(3))]);
}

#[test]
fn a_deletion_that_the_server_refuses_is_undone_with_all_that_it_did() {
    let site = site();
    let albums = [
        album("x", 1),
        Album { parent: Some(1), ..album("x", 2) },
        Album { cover: Some(1), ..album("x", 3) },
    ];
    site.store
        .write(|tx| tx.save_all(&albums).and(tx.save_all(&[photo("x", 1, 2), photo("x", 2, 2)])))
        .unwrap();
    let phone = synced(&site);
    site.store.save(&order("x", 1, 2)).unwrap();
    let edits = [Photo { title: "mine".into(), ..photo("x", 2, 2) }, photo("x", 3, 2)];
    phone.write(|tx| tx.save_all(&edits)).unwrap();
    phone.write(|tx| tx.delete::<Album>(("x", 1))).unwrap();
    site.sync(&phone);
    assert_eq!((site.sync(&phone).unsent, all(&phone).len()), (0, 7));
    assert_eq!(all(&site.store), all(&phone));
    assert_eq!(site.store.load(("x", 2)).unwrap().as_ref(), edits.first());
    assert_eq!(site.store.load(("x", 3)).unwrap().as_ref(), albums.last());
    assert_eq!(conflicts(&phone, "id"), [(ConflictReason::Reference, json!(null))]);
}

#[test]
fn records_that_are_taken_out_of_an_album_survive_its_deletion_over_many_pushes() {
    let site = site();
    let photos = |album| Vec::from_iter((0..1100).map(|id| photo("x", id, album)));
    site.store.write(|tx| tx.save(&album("x", 1)).and(tx.save_all(&photos(1)))).unwrap();
    let phone = synced(&site);
    let cover = Album { cover: Some(2000), ..album("x", 2) };
    phone
        .write(|tx| tx.save(&cover).and(tx.save_all(&photos(2))).and(tx.save(&photo("x", 2000, 2))))
        .unwrap();
    with_file(&phone, photo("x", 5, 2), b"jpeg");
    phone.write(|tx| tx.delete::<Album>(("x", 1))).unwrap();
    assert_eq!(site.sync(&phone).conflicts, 0);
    assert_eq!((all(&site.store).len(), all(&site.store) == all(&phone)), (1102, true));
}

#[test]
fn a_record_that_moves_on_a_device_keeps_its_time_and_an_asset_that_is_not_there() {
    let site = site();
    let asset =
        with_file(&site.store, Photo { slug: Some("sea".into()), ..photo("x", 1, 0) }, b"jpeg");
    let created = |zone| site.store.load::<Stored<Photo>>((zone, 1)).unwrap().map(|it| it.created);
    let before = created("x");
    let phone = synced(&site);
    phone.write(|tx| tx.move_to_zone::<Photo>(("x", 1), "y")).unwrap();
    assert_eq!(site.sync(&phone).conflicts, 0);
    site.db.maintain().unwrap();
    assert_eq!([created("x"), created("y")], [None, before]);
    assert_eq!(content_of(&site.store, &asset).unwrap(), b"jpeg");
}

#[test]
fn only_the_server_lets_a_record_expire() {
    let site = site();
    let phone = synced(&site);
    let past = SystemTime::now() - Duration::from_secs(1);
    phone.save(&Album { purge_at: Some(past.into()), ..album("x", 1) }).unwrap();
    assert_eq!(phone.database().maintain().unwrap().records_expired, 0);
    site.sync(&phone);
    assert_eq!(site.db.maintain().unwrap().records_expired, 1);
    assert_eq!((site.sync(&phone).pulled, all(&phone)), (1, vec![]));
}

#[test]
fn a_chain_of_new_records_arrives_from_its_end() {
    let site = site();
    let phone = synced(&site);
    let chain =
        (1..=2500).map(|id| Album { parent: (id < 2500).then_some(id + 1), ..album("x", id) });
    phone.write(|tx| tx.save_all(&Vec::from_iter(chain.clone()))).unwrap();
    let status = site.sync(&phone);
    assert_eq!((status.pushed, status.conflicts, status.unsent), (2500, 0, 0));
}

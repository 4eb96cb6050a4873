//! Shares and their listing, against a map. What they let devices do is tested with the sync server.

use std::collections::BTreeMap;
use std::io::Cursor;

use lodger::{Access, Database, RecordStore, Share};
use lodger_notes::albums::{self, album};

use crate::seeds;

/// By tenant, zone and user.
type Model = BTreeMap<[String; 3], Access>;

fn model_of(shares: Vec<Share>) -> Model {
    shares.into_iter().map(|it| ([it.tenant.to_string(), it.zone, it.subject], it.access)).collect()
}

fn pointers(db: &Database) -> usize {
    lodger::unstable::keys_of(db)
        .read(|tx| Ok(tx.range(&lodger::kv::Subspace::new((0, 12))).count()))
        .unwrap()
}

#[test]
fn a_listing_follows_shares_deletions_moves_and_restores() {
    for seed in seeds(3) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut dbs = [crate::database(), crate::database()];
        let mut model = Model::new();
        let mut backups: BTreeMap<String, (Vec<u8>, Model)> = BTreeMap::new();
        for _ in 0..120 {
            let key = [["a", "b/c"], ["", "x"], ["ada", "ada\0"]]
                .map(|names| rng.choice(names).unwrap().to_owned());
            let [tenant, zone, subject] = &key;
            let path = tenant.split('/');
            let store = RecordStore::open(&dbs[0], path.clone(), albums::schema()).unwrap();
            let exists = store.read(|tx| Ok(tx.exists())).unwrap();
            match rng.u8(..16) {
                0 => {
                    store.save(&album(zone, 1)).and(store.delete_zone(zone)).unwrap();
                    model.retain(|other, _| other[..2] != key[..2]);
                }
                1 => {
                    dbs[0].delete_tenant(path).unwrap();
                    model.retain(|other, _| other[0] != *tenant);
                }
                2 => {
                    dbs[0].tenants().for_each(|path| {
                        dbs[0].move_tenant(&path.unwrap(), &dbs[1]).unwrap();
                    });
                    assert_eq!(dbs[0].shared_with(subject).unwrap(), []);
                    dbs = [dbs[1].clone(), crate::database()];
                }
                3 if exists => {
                    let mut file = Vec::new();
                    store.backup(&mut file).unwrap();
                    backups.insert(
                        tenant.clone(),
                        (file, model_of(store.read(|tx| tx.shares()).unwrap())),
                    );
                }
                4 | 5 if backups.contains_key(tenant) => {
                    let (file, shares) = &backups[tenant];
                    dbs[0].restore_overwriting(Cursor::new(file)).unwrap();
                    model.extend(shares.clone().into_iter().filter(|_| !exists));
                }
                _ => {
                    let access = rng.choice([Access::None, Access::Read, Access::Write]).unwrap();
                    store.share(zone, subject, access).unwrap();
                    model.insert(key.clone(), access);
                    model.retain(|_, access| *access != Access::None);
                }
            }
            let listed = ["ada", "ada\0"].map(|subject| dbs[0].shared_with(subject).unwrap());
            assert_eq!(model_of(listed.concat()), model, "seed {seed}");
        }
    }
}

#[test]
fn a_long_list_is_whole_and_no_pointer_is_missed_or_left() {
    let db = crate::database();
    let store = crate::references::open(&db);
    (0..201).for_each(|zone| store.share(&zone.to_string(), "ada", Access::Read).unwrap());
    assert_eq!(db.shared_with("ada").unwrap().len(), 201);

    let pointer = lodger::kv::tuple::pack((0, 12, "ada", "a", "7"));
    lodger::unstable::keys_of(&db).transact(|tx| tx.clear(&pointer)).unwrap();
    assert!(store.verify().unwrap()[0].message.contains(r#""7" is shared with "ada""#));
    assert_eq!((store.repair().unwrap().found.len(), pointers(&db)), (1, 201));
    store.share("7", "ada", Access::None).unwrap();
    assert_eq!(pointers(&db), 200);
    db.delete_tenant(["a"]).unwrap();
    assert_eq!(pointers(&db), 0);
}

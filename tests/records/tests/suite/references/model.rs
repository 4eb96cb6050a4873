//! References, expiry and assets against a model that has no indexes, and goes over all records until nothing changes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use lodger::{Asset, ErrorKind, RecordStore, Result, Writer};
use lodger_notes::albums::{self, Album, Order, Photo};

use crate::{Clock, database_with, seeds};

type Key = (String, i32);

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    albums: BTreeMap<Key, Album>,
    photos: BTreeMap<Key, Photo>,
    orders: BTreeMap<Key, Order>,
}

#[derive(Debug)]
enum Edit {
    Album(Key, Option<Album>),
    Photo(Key, Option<Photo>),
    Order(Key, Option<Order>),
}

/// Returns whether it has deleted a record.
fn put<R: Clone>(records: &mut BTreeMap<Key, R>, key: &Key, record: &Option<R>) -> bool {
    match record {
        Some(record) => {
            records.insert(key.clone(), record.clone());
            false
        }
        None => records.remove(key).is_some(),
    }
}

impl Model {
    fn of(store: &RecordStore) -> Self {
        Self {
            albums: store
                .iter(Album::query())
                .map(|it| it.map(|it| ((it.space.clone(), it.id), it)).unwrap())
                .collect(),
            photos: store
                .iter(Photo::query())
                .map(|it| it.map(|it| ((it.space.clone(), it.id), it)).unwrap())
                .collect(),
            orders: store
                .iter(Order::query())
                .map(|it| it.map(|it| ((it.space.clone(), it.id), it)).unwrap())
                .collect(),
        }
    }

    /// Returns `None` if the transaction is refused.
    fn after(&self, edits: &[Edit]) -> Option<Self> {
        let mut next = self.clone();
        let [mut albums, mut photos] = [BTreeSet::new(), BTreeSet::new()];
        for edit in edits {
            match edit {
                Edit::Album(key, album) => {
                    albums.extend(put(&mut next.albums, key, album).then(|| key.clone()))
                }
                Edit::Photo(key, photo) => {
                    photos.extend(put(&mut next.photos, key, photo).then(|| key.clone()))
                }
                Edit::Order(key, order) => drop(put(&mut next.orders, key, order)),
            }
        }
        albums.retain(|key| !next.albums.contains_key(key));
        photos.retain(|key| !next.photos.contains_key(key));

        let among = |keys: &BTreeSet<Key>, space: &str, id: Option<i32>| {
            id.is_some_and(|id| keys.contains(&(space.to_owned(), id)))
        };
        for _ in 0..self.albums.len() + edits.len() {
            let gone = albums.clone();
            albums.extend(
                next.albums
                    .extract_if(.., |_, it| among(&gone, &it.space, it.parent))
                    .map(|it| it.0),
            );
        }
        let album_of = |photo: &Photo| Some(photo.album).filter(|&id| id != 0);
        photos.extend(
            next.photos
                .extract_if(.., |_, it| among(&albums, &it.space, album_of(it)))
                .map(|it| it.0),
        );
        next.orders.retain(|_, it| !among(&albums, &it.space, it.album));
        for ((space, _), album) in &mut next.albums {
            album.cover.take_if(|id| among(&photos, space, Some(*id)));
        }
        for ((space, _), photo) in &mut next.photos {
            photo.similar.retain(|id| !among(&photos, space, Some(*id)));
        }

        let [albums, photos] =
            [next.albums.keys().cloned().collect(), next.photos.keys().cloned().collect()];
        let holds = |keys, space: &str, id: Option<i32>| id.is_none() || among(keys, space, id);
        let is_sound =
            next.albums.values().all(|it| {
                holds(&albums, &it.space, it.parent) && holds(&photos, &it.space, it.cover)
            }) && next.orders.values().all(|it| {
                holds(&albums, &it.space, it.album) && holds(&photos, &it.space, it.photo)
            }) && next.photos.values().all(|it| {
                holds(&albums, &it.space, album_of(it))
                    && it.similar.iter().all(|id| holds(&photos, &it.space, Some(*id)))
            });
        is_sound.then_some(next)
    }

    /// Deletes as many of the albums that are due as can go together.
    fn expire(&mut self, now: SystemTime) {
        let is_due = |album: &Album| {
            album.purge_at.is_some_and(|time| SystemTime::try_from(time).unwrap() <= now)
        };
        let due =
            Vec::from_iter(self.albums.iter().filter(|it| is_due(it.1)).map(|it| it.0.clone()));
        let choice = |mask: usize| {
            Vec::from_iter(
                (0..due.len())
                    .filter(|at| mask >> at & 1 == 1)
                    .map(|at| Edit::Album(due[at].clone(), None)),
            )
        };
        let outcomes = (0..1 << due.len()).filter_map(|mask| self.after(&choice(mask)));
        *self = outcomes.min_by_key(|it| it.albums.len()).unwrap();
    }
}

impl Edit {
    fn random(rng: &mut Rng, now: SystemTime, asset: impl FnOnce(u8) -> Asset) -> Self {
        let key @ (_, id) = (rng.choice(["a", "a", "a", "b"]).unwrap().to_owned(), rng.i32(0..3));
        let space = key.0.clone();
        let [one, other, third] = [(); 3].map(|()| (rng.u8(..3) == 0).then(|| rng.i32(0..3)));
        let saves = rng.u8(..4) > 0;
        match rng.u8(..7) {
            0..3 => {
                let purge_at =
                    third.map(|hours| (now + Duration::from_mins(30 + 60 * hours as u64)).into());
                Self::Album(
                    key,
                    saves.then(|| Album {
                        space,
                        id,
                        parent: one,
                        cover: other,
                        purge_at,
                        ..Album::default()
                    }),
                )
            }
            3..6 => {
                let similar = [other, third].into_iter().flatten().collect();
                let file = rng.bool().then(|| asset(rng.u8(..3)));
                Self::Photo(
                    key,
                    saves.then(|| Photo {
                        space,
                        id,
                        album: rng.i32(0..3),
                        similar,
                        file,
                        ..Photo::default()
                    }),
                )
            }
            _ => Self::Order(
                key,
                saves.then_some(Order { space, id, photo: Some(rng.i32(0..3)), album: one }),
            ),
        }
    }

    fn make(&self, tx: &mut Writer<'_>) -> Result<()> {
        match self {
            Self::Album(_, Some(album)) => tx.save(album),
            Self::Photo(_, Some(photo)) => tx.save(photo),
            Self::Order(_, Some(order)) => tx.save(order),
            Self::Album((space, id), None) => tx.delete::<Album>((&**space, *id)).map(drop),
            Self::Photo((space, id), None) => tx.delete::<Photo>((&**space, *id)).map(drop),
            Self::Order((space, id), None) => tx.delete::<Order>((&**space, *id)).map(drop),
        }
    }
}

#[test]
fn random_transactions_and_maintenance_agree_with_the_model() {
    let mut outcomes = [0; 2];
    for seed in seeds(if lodger_servers::chosen_url().is_some() { 3 } else { 12 }) {
        let mut rng = Rng::with_seed(seed);
        let clock = Clock::default();
        let mut now = SystemTime::now();
        let db = database_with(clock.options());
        let store = RecordStore::open(&db, ["a"], albums::schema()).unwrap();
        let mut model = Model::default();
        let mut contents = BTreeMap::new();
        for turn in 1..=150 {
            let mut asset = |number: u8| {
                let content = vec![number; usize::from(number) * 100];
                let asset = store.put_asset(&content[..]).unwrap();
                contents.insert(asset.clone(), content);
                asset
            };
            let edits =
                Vec::from_iter((0..rng.u8(1..4)).map(|_| Edit::random(&mut rng, now, &mut asset)));
            let outcome = store.write(|tx| edits.iter().try_for_each(|edit| edit.make(tx)));
            let expected = model.after(&edits);
            let refusal = expected.is_none().then_some(ErrorKind::ReferenceViolation);
            assert_eq!(
                outcome.err().map(|it| it.kind()),
                refusal,
                "seed {seed}: {edits:?} on {model:#?}"
            );
            outcomes[usize::from(expected.is_some())] += 1;
            model = expected.unwrap_or(model);

            if turn % 25 == 0 {
                let hours = rng.choice([1, 2, 25]).unwrap();
                clock.skip_hours(hours);
                now += Duration::from_hours(hours);
                db.maintain().unwrap();
                model.expire(now);
                for (asset, content) in &contents {
                    let mut read = Vec::new();
                    let is_there = store
                        .open_asset(asset)
                        .map(|mut it| it.read_to_end(&mut read).unwrap())
                        .is_ok();
                    let is_used =
                        model.photos.values().any(|photo| photo.file.as_ref() == Some(asset));
                    assert!(
                        if is_there {
                            read == *content && (is_used || hours < 24)
                        } else {
                            !is_used
                        },
                        "seed {seed}: {asset}"
                    );
                }
                assert_eq!(store.verify().unwrap(), [], "seed {seed}");
            }
            assert_eq!(Model::of(&store), model, "seed {seed}: after {edits:?}");
        }
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}

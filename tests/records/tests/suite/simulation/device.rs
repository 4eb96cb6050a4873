//! A client that keeps only what the store hands it, and beside that what the oracle needs.

use std::collections::BTreeMap;

use lodger::{Batch, Edit, ErrorKind, Feed, SyncToken, Value, Version};
use lodger_tests::games::Player;

use super::world::{Key, World};

#[derive(Default)]
pub(crate) struct Device {
    zone: Option<&'static str>,
    players: BTreeMap<Key, (Player, Version)>,
    token: Option<SyncToken>,
    /// For the oracle: the ids of the store's events when the token was issued.
    history: Vec<u64>,
    /// For the oracle: how many of those it has fully received, or had no need of.
    covered: usize,
}

impl Device {
    pub(crate) fn new(zone: Option<&'static str>) -> Self {
        Self { zone, ..Self::default() }
    }

    /// Asks for one batch, and says what happened.
    pub(crate) fn pull(&mut self, world: &mut World) -> &'static str {
        let feed = self
            .zone
            .iter()
            .fold(Feed::new().limit(world.rng.usize(1..25)), |feed, zone| feed.zone(*zone));
        let truth = &world.truth;
        let lost_history = !truth.ids().starts_with(&self.history);
        let lost_zone = !lost_history
            && self.token.is_some()
            && truth.events[self.history.len()..]
                .iter()
                .any(|event| event.deleted_zone.is_some() && event.deleted_zone == self.zone);
        let batch = match world.store().read(|tx| tx.changes(&feed, self.token.as_ref())) {
            Ok(batch) => batch,
            Err(error) => {
                let reason = match error.kind() {
                    ErrorKind::TokenExpired if lost_history => "history lost",
                    ErrorKind::TokenExpired | ErrorKind::ZoneDeleted if lost_zone => "zone deleted",
                    ErrorKind::TokenExpired if truth.purged > self.covered => "purged",
                    _ => panic!("refused for no reason: {error}"),
                };
                *self = Self::new(self.zone);
                return reason;
            }
        };
        assert!(!lost_zone, "the zone's deletion went unnoticed");
        if self.token.is_none() || !batch.more {
            self.covered = truth.events.len();
        }
        (self.history, self.token) = (truth.ids(), Some(batch.token));
        for change in batch.changes {
            let [Value::String(league), Value::Int(id)] = change.key.values() else {
                panic!("{}", change.key)
            };
            let key = (league.clone(), *id as u32);
            let replaced = match change.record {
                Some(record) => {
                    self.players.insert(key, (record.decode().unwrap(), change.version))
                }
                None => self.players.remove(&key),
            };
            assert!(
                replaced.is_none_or(|(_, version)| version < change.version),
                "a change came that the device had"
            );
        }
        if batch.more {
            return "more";
        }
        let expected = truth
            .players
            .iter()
            .filter(|((league, _), _)| self.zone.is_none_or(|zone| zone == league));
        assert!(
            self.players.iter().map(|(key, (player, _))| (key, player)).eq(expected),
            "the device differs from the store"
        );
        "caught up"
    }

    /// Edits a record under the tag that it came with, however long ago and from whichever database.
    pub(crate) fn push(&mut self, world: &mut World) -> &'static str {
        let Some((key, (held, tag))) =
            self.players.iter().nth(world.rng.usize(..=self.players.len()))
        else {
            return "nothing to push";
        };
        let edited = Player { bio: world.rng.u64(..).to_string(), ..held.clone() };
        // Every save writes another bio, so equal records are the same save.
        let current = world.truth.players.get(key).cloned();
        match world.store().apply(&Batch::new([Edit::save(&edited).if_unchanged(*tag)])) {
            Ok(_) => {
                assert_eq!(current.as_ref(), Some(held));
                world.truth.record(vec![(key.clone(), Some(edited))], None, world.now());
                "pushed"
            }
            Err(error) => {
                assert!(
                    error.kind() == ErrorKind::RecordChanged && current.as_ref() != Some(held),
                    "{error}"
                );
                assert_eq!(
                    error.current_record().map(|record| record.decode::<Player>().unwrap()),
                    current
                );
                "push refused"
            }
        }
    }
}

//! What a tenant and its devices should hold.

use std::collections::BTreeMap;

use fastrand::Rng;
use lodger::{Feed, Reader, SyncToken, Value, Version};
use lodger_tests::games::Player;

pub(crate) type Players = BTreeMap<(String, u32), Player>;

#[derive(Clone, Default)]
pub(crate) struct Tenant {
    pub(crate) players: Players,
    /// Each league and score that was ever saved.
    pub(crate) history: Vec<(String, i64)>,
}

impl Tenant {
    pub(crate) fn nick_is_taken(&self, new: &Player) -> bool {
        let is_other = |other: &Player| (&other.league, other.id) != (&new.league, new.id);
        new.nick.is_some()
            && self.players.values().any(|other| other.nick == new.nick && is_other(other))
    }

    pub(crate) fn save(&mut self, player: Player) {
        self.history.extend(player.score.map(|score| (player.league.clone(), score)));
        self.players.insert((player.league.clone(), player.id), player);
    }
}

#[derive(Clone)]
pub(crate) struct Device {
    zone: Option<&'static str>,
    players: Players,
    token: Option<SyncToken>,
    last: Option<Version>,
}

impl Device {
    pub(crate) fn new(zone: Option<&'static str>) -> Self {
        Self { zone, players: Players::new(), token: None, last: None }
    }

    /// Takes one batch, and returns whether there is more.
    pub(crate) fn pull(&mut self, rng: &mut Rng, tx: &Reader<'_>) -> bool {
        let limit = rng.usize(1..30);
        let feed = self.zone.iter().fold(Feed::new().limit(limit), |feed, zone| feed.zone(*zone));
        let batch = tx.changes(&feed, self.token.as_ref()).unwrap();
        assert!(batch.changes.len() == limit || (batch.changes.len() < limit && !batch.more));
        for change in batch.changes {
            assert!(
                self.last.replace(change.version) < Some(change.version),
                "a change came twice or out of order"
            );
            let [Value::String(league), Value::Int(id)] = change.key.values() else {
                panic!("{}", change.key)
            };
            let key = (league.clone(), *id as u32);
            match change.record {
                Some(record) => self.players.insert(key, record.decode().unwrap()),
                None => self.players.remove(&key),
            };
        }
        self.token = Some(batch.token);
        batch.more
    }

    pub(crate) fn catch_up(&mut self, rng: &mut Rng, tx: &Reader<'_>, tenant: &Tenant) {
        while self.pull(rng, tx) {}
        let mut expected = tenant.players.clone();
        expected.retain(|(league, _), _| self.zone.is_none_or(|zone| zone == league));
        assert_eq!(self.players, expected);
    }
}

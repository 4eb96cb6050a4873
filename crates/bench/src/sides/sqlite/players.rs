//! A leaderboard in SQLite, which counts along an index.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension};

use super::{open_only, transact};
use crate::schema::Player;
use crate::sides::{Board, Setup};

pub(crate) struct Players(Connection);

impl Players {
    pub(crate) fn open(setup: &Setup) -> Result<Self> {
        // A count that runs to the end of an index compares no keys, so the best scores lie last.
        let tables = "CREATE TABLE players(id INTEGER PRIMARY KEY, score INT NOT NULL);
            CREATE INDEX board ON players(score, id DESC);";
        Ok(Self(open_only(setup, tables)?))
    }
}

impl Board for Players {
    fn save(&mut self, players: &[Player]) -> Result<()> {
        let mut save = self.0.prepare_cached("REPLACE INTO players VALUES (?, ?)")?;
        transact(&self.0, || {
            Ok(players.iter().try_for_each(|it| save.execute((it.id, it.score)).map(drop))?)
        })
    }

    fn rank(&self, score: u32) -> Result<u64> {
        let mut count = self.0.prepare_cached("SELECT count(*) FROM players WHERE score > ?")?;
        Ok(count.query_row([score], |row| row.get::<_, i64>(0))?.try_into()?)
    }

    fn at_position(&self, position: u64) -> Result<Option<Player>> {
        let sql = "SELECT id, score FROM players ORDER BY score DESC, id LIMIT 1 OFFSET ?";
        let player = |row: &rusqlite::Row<'_>| Ok(Player { id: row.get(0)?, score: row.get(1)? });
        Ok(self.0.prepare_cached(sql)?.query_row([position as i64], player).optional()?)
    }
}

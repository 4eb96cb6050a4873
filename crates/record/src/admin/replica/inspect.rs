//! Asking a replica how far it has got, and whether it holds what another does.

use xxhash_rust::xxh3::Xxh3;

use super::lifecycle::Replica;
use super::log::Position;
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::Epoch;
use crate::kv::tuple::Packed;
use crate::kv::{Bytes, KeyRange};
use crate::steps::StepLimit;
use crate::store::Reader;
use crate::store::role::Part;
use crate::{kv, limits};

impl Replica {
    /// Returns the position of its last entry.
    pub fn position(&self) -> Result<Position> {
        self.db.0.kv.try_read(|tx| self.log().head(tx.reader()))
    }

    /// Returns its position now, or fails with `Moved` if it is no longer in `epoch`. That is quickest
    /// if it is at `expected` or just past it.
    pub fn position_in(&self, epoch: Epoch, expected: Position) -> Result<Position> {
        self.db.0.kv.try_read(|tx| {
            tx.prefetch([Part::State.key(&self.keys)]);
            let position = self.log().head_from(tx, expected)?;
            self.duty_in(tx, epoch)?;
            Ok(position)
        })
    }

    /// Returns its position in a snapshot of its store.
    pub fn position_for(&self, tx: &Reader<'_>) -> Result<Position> {
        self.log().head(tx.kv().reader())
    }

    /// Fails with `Corrupt` if a copy has `reached` an entry that this replica has had and lost, as when
    /// its server is restored. An epoch has one writer, so within one their logs can't differ otherwise.
    pub fn check_kept(&self, epoch: Epoch, reached: Position) -> Result<()> {
        self.db.0.kv.try_read(|tx| {
            tx.prefetch([Part::Floor.key(&self.keys), self.log().key(reached)]);
            self.duty_in(tx, epoch)?;
            if self.log().has_passed(tx.reader(), reached)?
                || self.log().head(tx.reader())?.epoch != reached.epoch
            {
                return Ok(());
            }
            Err(Error::new(ErrorKind::Corrupt, "the home has lost commits that a copy has"))
        })
    }

    /// For a home: returns whether its server still has a commit that it has made.
    pub fn still_has(&self, commit: Position) -> Result<bool> {
        Ok(self.db.0.kv.read(|tx| tx.includes_commit(self.keys.header(), commit.version.0))?)
    }

    /// Returns whether two replicas hold the same, or `None` if they aren't at the same position.
    pub fn equals(&self, other: &Self) -> Result<Option<bool>> {
        self.db.0.kv.try_read_for(limits::LONG_READ, |ours| {
            let position = self.log().head(ours.reader())?;
            other.db.0.kv.try_read_for(limits::LONG_READ, |theirs| {
                let is_level = other.log().head(theirs.reader())? == position;
                is_level.then(|| Ok(self.digest(ours)? == other.digest(theirs)?)).transpose()
            })
        })
    }

    /// Returns the rows from a key on that all replicas have in common, without their prefix.
    pub(super) fn rows<'t>(
        &self,
        tx: &'t kv::Transaction,
        from: &[u8],
    ) -> impl Iterator<Item = kv::Result<(Bytes, Bytes)>> + use<'t> {
        let store = self.keys.all();
        let prefix = store.prefix().len();
        let own = self.keys.area(StoreArea::Replica).range();
        let rest: KeyRange = store.range().intersect(store.pack(Packed(from))..);
        let parts = [rest.clone().before(own.start()), rest.intersect(own.end()..)];
        let rows =
            parts.into_iter().flat_map(|part| tx.range(part).expecting(StepLimit::USUAL.rows + 1));
        rows.map(move |row| row.map(|(key, value)| (key.tail(prefix), value)))
    }

    fn digest(&self, tx: &kv::Transaction) -> Result<u128> {
        let mut hasher = Xxh3::new();
        for row in self.rows(tx, &[]) {
            for part in <[Bytes; 2]>::from(row?) {
                hasher.update(&(part.len() as u64).to_le_bytes());
                hasher.update(&part);
            }
        }
        Ok(hasher.digest128())
    }
}

//! Reading a rank index: ranks, positions and pages of a leaderboard.

use std::borrow::Cow;
use std::marker::PhantomData;

use lodger_schema::Value;

use crate::error::{Error, OrCorrupt, Result};
use crate::indexing::CompiledIndex;
use crate::indexing::kinds::rank::{DISTINCT_SCORES, ENTRIES, Rank, SkipList};
use crate::kv::Bytes;
use crate::kv::tuple::{Packed, Unpacker, pack};
use crate::record::expr::IndexRef;
use crate::record::wire::{self, Fields};
use crate::schema::compiled::CompiledType;
use crate::store::Reader;
use crate::typed::page::{Meter, Page, Paging, Stop, paging_methods};
use crate::typed::{AnyRecord, Arg, Row, values_of};

/// A RANK index over records of type `R`, with groups of type `G` and scores of type `S`.
///
/// A *position* counts entries from zero, with equal scores in primary key order. A *rank* is the
/// number of entries with a better score; in a dense index, the number of better scores.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// store.read(|tx| {
///     assert_eq!(tx.rank(Note::TOP.group("work"), 2)?, 1);
///     let top_ten = tx.ranking(Note::TOP.group("work").limit(10))?;
///     assert_eq!((top_ten.items[0].rank, &top_ten.items[0].record), (0, &note));
///     Ok(())
/// })?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RankIndex<R = AnyRecord, G = Vec<Value>, S = Vec<Value>>(
    IndexRef,
    PhantomData<fn(G, S) -> R>,
);

/// A request for the entries of a [`RankIndex`] from some position on.
#[derive(Clone, Debug)]
#[must_use]
pub struct Ranking<R = AnyRecord> {
    index: IndexRef,
    start: u64,
    paging: Paging,
    rows: PhantomData<fn() -> R>,
}

/// One entry of a [`RankIndex`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranked<R> {
    /// Its record.
    pub record: R,
    /// Its position, from zero.
    pub position: u64,
    /// The rank of its score, from zero.
    pub rank: u64,
}

impl RankIndex {
    /// Names a rank index. Give it its [group](Self::group), even if that has no values.
    pub fn named(name: impl Into<Cow<'static, str>>) -> Self {
        Self(IndexRef::named(name), PhantomData)
    }
}

impl<R, G, S> RankIndex<R, G, S> {
    pub(crate) const fn declared(name: &'static str) -> Self {
        Self(IndexRef::declared(name), PhantomData)
    }

    /// Chooses one group.
    pub fn group(self, group: impl Arg<G>) -> RankIndex<R, (), S> {
        RankIndex(self.0.in_group(values_of(group)), PhantomData)
    }
}

impl<R, S> RankIndex<R, (), S> {
    /// Asks for the entries from `position` on.
    pub fn starting_at(self, position: u64) -> Ranking<R> {
        Ranking { index: self.0, start: position, paging: Paging::default(), rows: PhantomData }
    }

    /// Asks for the best entries, this many in a page.
    pub fn limit(self, rows: usize) -> Ranking<R> {
        self.starting_at(0).limit(rows)
    }
}

impl<R> Ranking<R> {
    paging_methods!(paging);
}

/// One group of a rank index.
struct Board<'t> {
    entries: SkipList,
    /// The list whose counts are ranks: the entries again, or the distinct scores.
    ranks: SkipList,
    record_type: &'t CompiledType,
    index: &'t CompiledIndex,
    group: Vec<u8>,
    is_dense: bool,
}

/// A record's best entry in a group.
struct Best<'t> {
    board: Board<'t>,
    score: Vec<u8>,
    key: Vec<u8>,
}

impl Reader<'_> {
    /// Returns the rank of `score`, or the rank that it would have.
    pub fn rank<R: Row, S>(&self, index: RankIndex<R, (), S>, score: impl Arg<S>) -> Result<u64> {
        let board = self.board::<R>(&index.0)?;
        let values = values_of(score);
        if values.contains(&Value::Null) {
            return Err(Error::invalid("null has no rank"));
        }
        let score = wire::pack_columns("score", board.index.def.key(), values)
            .map_err(|error| error.within(board.index))?;
        board.ranks.count_before(self.kv(), &score)
    }

    /// Returns the rank of a record's best score, or `None` if it has no entry in this group.
    pub fn rank_of<R: Row, S>(
        &self,
        index: RankIndex<R, (), S>,
        key: impl Arg<R::Key>,
    ) -> Result<Option<u64>> {
        let best = self.best_score::<R>(&index.0, values_of(key))?;
        best.map(|Best { board, score, .. }| board.ranks.count_before(self.kv(), &score))
            .transpose()
    }

    /// Returns the position of a record's best score, or `None` if it has no entry in this group.
    pub fn position_of<R: Row, S>(
        &self,
        index: RankIndex<R, (), S>,
        key: impl Arg<R::Key>,
    ) -> Result<Option<u64>> {
        let best = self.best_score::<R>(&index.0, values_of(key))?;
        best.map(|Best { board, score, key }| {
            board.entries.count_before(self.kv(), &[score, key].concat())
        })
        .transpose()
    }

    /// Returns the record at `position`, or `None` past the end.
    pub fn at_position<R: Row, S>(
        &self,
        index: RankIndex<R, (), S>,
        position: u64,
    ) -> Result<Option<R>> {
        let board = self.board::<R>(&index.0)?;
        let Some(entry) = board.entries.select(self.kv(), position)? else { return Ok(None) };
        let (_, key) = board.split(&entry)?;
        self.fetch_indexed([(board.record_type, key)].into_iter())?
            .pop()
            .map(|record| record.decode())
            .transpose()
    }

    /// Returns how many entries a group of a rank index has.
    pub fn count_ranked<R: Row, S>(&self, index: RankIndex<R, (), S>) -> Result<u64> {
        self.board::<R>(&index.0)?.entries.len(self.kv())
    }

    /// Returns a page of entries by position.
    ///
    /// The next page goes on after the last entry, wherever that stands by then.
    pub fn ranking<R: Row>(&self, ranking: Ranking<R>) -> Result<Page<Ranked<R>>> {
        let Ranking { index, start, paging, .. } = ranking;
        let board = self.board::<R>(&index)?;
        let tx = self.kv();
        let request = ("ranking", &index, board.index.id, start);
        let mut last: Option<Vec<u8>> = self.last_place(&paging, request)?.flatten();

        // Find where the page begins.

        let all = board.entries.items.range();
        let (unread, first_position) = match &last {
            Some(item) => (
                all.after(&board.entries.key(item)),
                board.entries.count_before(tx, &[item, &[0][..]].concat())?,
            ),
            None => match board.entries.select(tx, start)? {
                Some(first) => (all.intersect(first..), start),
                None => return Ok(Page::last(Vec::new())),
            },
        };

        // Load the records a batch at a time. Only the first rank has to be counted.
        let meter = Meter::new(paging.budget);
        let limit = paging.rows();
        let mut entries =
            tx.range(unread).expecting(meter.keys_to_fetch(limit.saturating_add(1))).peekable();
        let mut items: Vec<Ranked<R>> = Vec::new();
        let mut last_score = Vec::new();
        while entries.peek().is_some() {
            let stop = (items.len() == limit).then_some(Stop::Limit);
            if let Some(stop) = stop.or(meter.exhausted().filter(|_| !items.is_empty())) {
                return Ok(self.cut_page(items, stop, request, last));
            }
            let batch = entries.by_ref().take(meter.records_to_load(limit - items.len()));
            let batch: Vec<Bytes> = batch.map(|row| Ok(row?.0)).collect::<Result<_>>()?;
            let batch: Vec<(&[u8], &[u8])> =
                batch.iter().map(|entry| board.split(entry)).collect::<Result<_>>()?;
            let records =
                self.fetch_indexed(batch.iter().map(|&(_, key)| (board.record_type, key)))?;
            for (&(score, key), record) in batch.iter().zip(records) {
                meter.spend(1, score.len() + key.len());
                meter.loaded(record.body.len());
                let position = first_position + items.len() as u64;
                let rank = match items.last() {
                    None => board.ranks.count_before(tx, score)?,
                    Some(previous) if score == last_score => previous.rank,
                    Some(previous) if board.is_dense => previous.rank + 1,
                    Some(_) => position,
                };
                items.push(Ranked { record: record.decode()?, position, rank });
                last = Some(pack((Packed(score), Packed(key))));
                last_score = score.to_vec();
            }
        }
        Ok(Page::last(items))
    }

    fn board<R: Row>(&self, handle: &IndexRef) -> Result<Board<'_>> {
        let (record_type, index) = self.resolve_index::<R>(&handle.name)?;
        let &Rank { is_dense } = index.kind_as("RANK")?;
        let group = index.pack_group(handle.group.clone())?;
        let list = |area| SkipList::new(&self.state.keys.index(index.id), area, Packed(&group));
        let entries = list(ENTRIES);
        let ranks = list(if is_dense { DISTINCT_SCORES } else { ENTRIES });
        Ok(Board { entries, ranks, record_type, index, group, is_dense })
    }

    fn best_score<R: Row>(&self, handle: &IndexRef, key: Vec<Value>) -> Result<Option<Best<'_>>> {
        let (record_type, key) = self.resolve_key::<R>(key)?;
        let board = self.board::<R>(handle)?;
        if board.record_type.id != record_type.id {
            return Ok(None);
        }
        let Some(record) = self.fetch([(record_type, &key[..])].into_iter())?.pop().flatten()
        else {
            return Ok(None);
        };
        let entries = board.index.entries(Some(&Fields::parse(&record.body)?))?;
        let best = entries.iter().find(|entry| entry.group().0 == board.group && !entry.is_null());
        Ok(best.map(|entry| Best { board, score: entry.key().0.to_vec(), key }))
    }
}

impl Board<'_> {
    /// Returns the score and the primary key in an entry's key.
    fn split<'k>(&self, entry: &'k [u8]) -> Result<(&'k [u8], &'k [u8])> {
        let mut item = Unpacker::new(self.entries.items.strip(entry)?);
        Ok((item.skip(self.index.def.key().len()).or_corrupt("a rank index")?, item.rest()))
    }
}

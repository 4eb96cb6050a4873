//! Reading a rank index: ranks, positions and pages of a leaderboard.

use std::borrow::Cow;
use std::marker::PhantomData;

use lodger_schema::Value;

use crate::error::{Error, OrCorrupt, Result};
use crate::format::groups::groups;
use crate::indexing::CompiledIndex;
use crate::indexing::kinds::rank::{DISTINCT_SCORES, ENTRIES, Rank, SkipList};
use crate::kv::Bytes;
use crate::kv::tuple::{Packed, Unpacker, pack};
use crate::record::expr::IndexRef;
use crate::record::wire::{self, Fields};
use crate::schema::compiled::CompiledType;
use crate::store::Reader;
use crate::typed::page::{Budget, Meter, Page, Paging, Stop, paging_methods};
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
    reader: &'t Reader<'t>,
    entries: SkipList,
    /// The distinct scores, if the index keeps them.
    scores: Option<SkipList>,
    record_type: &'t CompiledType,
    index: &'t CompiledIndex,
    group: Vec<u8>,
    /// What the program's schema says. Another version's index may be answering for it.
    is_dense: bool,
}

/// A record's best entry in a group.
struct Best {
    score: Vec<u8>,
    key: Vec<u8>,
}

impl Reader<'_> {
    /// Returns the rank of `score`, or the rank that it would have.
    pub fn rank<R: Row, S>(&self, index: RankIndex<R, (), S>, score: impl Arg<S>) -> Result<u64> {
        self.on_board::<R, _>(&index.0, Budget::new(), |board| {
            let values = values_of(score);
            if values.contains(&Value::Null) {
                return Err(Error::invalid("null has no rank"));
            }
            let score = wire::pack_columns("score", board.index.def.key(), values);
            board.rank(&score.map_err(|error| error.within(board.index))?)
        })
    }

    /// Returns the rank of a record's best score, or `None` if it has no entry in this group.
    pub fn rank_of<R: Row, S>(
        &self,
        index: RankIndex<R, (), S>,
        key: impl Arg<R::Key>,
    ) -> Result<Option<u64>> {
        self.on_board::<R, _>(&index.0, Budget::new(), |board| {
            board.best::<R>(values_of(key))?.map(|best| board.rank(&best.score)).transpose()
        })
    }

    /// Returns the position of a record's best score, or `None` if it has no entry in this group.
    pub fn position_of<R: Row, S>(
        &self,
        index: RankIndex<R, (), S>,
        key: impl Arg<R::Key>,
    ) -> Result<Option<u64>> {
        self.on_board::<R, _>(&index.0, Budget::new(), |board| {
            let Some(Best { score, key }) = board.best::<R>(values_of(key))? else {
                return Ok(None);
            };
            board.entries.count_before(board.reader.kv(), &[score, key].concat()).map(Some)
        })
    }

    /// Returns the record at `position`, or `None` past the end.
    pub fn at_position<R: Row, S>(
        &self,
        index: RankIndex<R, (), S>,
        position: u64,
    ) -> Result<Option<R>> {
        self.on_board::<R, _>(&index.0, Budget::new(), |board| {
            let Some(entry) = board.entries.select(board.reader.kv(), position)? else {
                return Ok(None);
            };
            let (_, key) = board.split(&entry)?;
            let mut records = board.reader.fetch_indexed([(board.record_type, key)].into_iter())?;
            records.pop().map(|record| record.decode()).transpose()
        })
    }

    /// Returns how many entries a group of a rank index has.
    pub fn count_ranked<R: Row, S>(&self, index: RankIndex<R, (), S>) -> Result<u64> {
        self.on_board::<R, _>(&index.0, Budget::new(), |board| board.entries.len(board.reader.kv()))
    }

    /// Returns a page of entries by position.
    ///
    /// The next page goes on after the last entry, wherever that stands by then.
    pub fn ranking<R: Row>(&self, ranking: Ranking<R>) -> Result<Page<Ranked<R>>> {
        let budget = ranking.paging.budget;
        self.on_board::<R, _>(&ranking.index, budget, |board| board.reader.page_of(board, &ranking))
    }

    fn page_of<R: Row>(&self, board: &Board<'_>, ranking: &Ranking<R>) -> Result<Page<Ranked<R>>> {
        let &Ranking { ref index, start, ref paging, .. } = ranking;
        let tx = self.kv();
        let request = ("ranking", index, board.index.id, start);
        let mut last: Option<Vec<u8>> = self.last_place(paging, request)?.flatten();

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
                return self.cut_page(items, stop, request, last);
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
                    None => board.rank(score)?,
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

    fn on_board<R: Row, T>(
        &self,
        handle: &IndexRef,
        budget: Budget,
        read: impl FnOnce(&Board<'_>) -> Result<T>,
    ) -> Result<T> {
        self.with_index::<R, _>(&handle.name, budget, |reader| {
            let (record_type, index) = reader.resolve_index::<R>(&handle.name)?;
            let &Rank { is_dense: keeps_scores } = index.kind_as("RANK")?;
            let group = index.pack_group(handle.group.clone())?;
            let list =
                |area| SkipList::new(&reader.state.keys.index(index.id), area, Packed(&group));
            let entries = list(ENTRIES);
            let scores = keeps_scores.then(|| list(DISTINCT_SCORES));
            let is_dense =
                record_type.def().indexes.iter().any(|it| it.dense && it.name == handle.name);
            read(&Board { reader, entries, scores, record_type, index, group, is_dense })
        })
    }
}

impl Board<'_> {
    fn rank(&self, score: &[u8]) -> Result<u64> {
        let tx = self.reader.kv();
        match &self.scores {
            _ if !self.is_dense => self.entries.count_before(tx, score),
            Some(scores) => scores.count_before(tx, score),
            None => {
                let scores =
                    groups(tx, self.entries.items.clone(), self.index.def.key().len(), None);
                let mut better =
                    scores.take_while(|it| !matches!(it, Ok(it) if *it.packed >= *score));
                better.try_fold(0, |rank, it| it.map(|_| rank + 1))
            }
        }
    }

    fn best<R: Row>(&self, key: Vec<Value>) -> Result<Option<Best>> {
        let (record_type, key) = self.reader.resolve_key::<R>(key)?;
        if self.record_type.id != record_type.id {
            return Ok(None);
        }
        let mut found = self.reader.fetch([(record_type, &key[..])].into_iter())?;
        let Some(record) = found.pop().flatten() else { return Ok(None) };
        let entries = self.index.entries(Some(&Fields::parse(&record.body)?))?;
        let best = entries.iter().find(|entry| entry.group().0 == self.group && !entry.is_null());
        Ok(best.map(|entry| Best { score: entry.key().0.to_vec(), key }))
    }

    /// Returns the score and the primary key in an entry's key.
    fn split<'k>(&self, entry: &'k [u8]) -> Result<(&'k [u8], &'k [u8])> {
        let mut item = Unpacker::new(self.entries.items.strip(entry)?);
        Ok((item.skip(self.index.def.key().len()).or_corrupt("a rank index")?, item.rest()))
    }
}

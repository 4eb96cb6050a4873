//! Range reads, and keys that are too long for an index.
//!
//! A key of more than [`HEAD`] bytes is stored as those bytes and a SHA-256 of the rest, which is
//! kept beside it as its *tail*. So the index orders all keys but the long ones that share a head.
//! Those lie together, and are sorted here, or by the server if they fill a whole batch.

use tokio_postgres::Row;

use super::link::{Call, call, column};
use super::partition;
use super::session::Session;
use super::tables::Sql;
use crate::engine::{Batch, ScanRequest};
use crate::{Bytes, Error, ErrorKind, KeyRange, Result};

const HEAD: usize = 1024;
const DIGEST: usize = 32;

/// A batch ends once its values reach this size.
const BATCH_BYTES: usize = 16 << 20;

struct Found {
    key: Bytes,
    size: usize,
    /// `None` if it is large, and has been left on the server.
    value: Option<Bytes>,
}

pub(super) fn stored_key(key: &[u8]) -> Vec<u8> {
    match tail(key) {
        None => key.to_vec(),
        Some(tail) => {
            [&key[..HEAD], ring::digest::digest(&ring::digest::SHA256, tail).as_ref()].concat()
        }
    }
}

pub(super) fn tail(key: &[u8]) -> Option<&[u8]> {
    key.get(HEAD..).filter(|tail| !tail.is_empty())
}

/// Returns the stored keys that have the same head as a long key.
fn kin(key: &[u8]) -> Option<KeyRange> {
    let head = tail(key).map(|_| &key[..HEAD])?;
    Some(KeyRange { start: Bytes::after(head), end: Bytes::concat(head, &[0xff; DIGEST + 1]) })
}

impl ScanRequest {
    pub(super) fn call(&self) -> Call {
        let KeyRange { start, end } = &self.range;
        let reverse = self.reverse;
        let start = kin(start).map_or(start.to_vec(), |kin| kin.start.to_vec());
        let end =
            kin(end).filter(|kin| kin.start != *end).map_or(end.to_vec(), |kin| kin.end.to_vec());
        let first = partition::of(&start).to_vec();
        let last = partition::of(&end).to_vec();
        match partition::holding(&self.range.clone().into()) {
            Some(_) => call!(Sql::Scan { is_wide: false, reverse }, first, start, end, self.rows()),
            None => {
                call!(Sql::Scan { is_wide: true, reverse }, first, start, end, self.rows(), last)
            }
        }
    }

    /// Asks for the long keys in the range that have the same head as `key`.
    fn call_for_kin(&self, kin: &KeyRange) -> Call {
        let bound = |key: &Bytes| {
            tail(key).filter(|_| key.starts_with(&kin.start[..HEAD])).map(<[u8]>::to_vec)
        };
        call!(
            Sql::ScanTails { reverse: self.reverse },
            partition::of(&kin.start).to_vec(),
            kin.start.to_vec(),
            kin.end.to_vec(),
            self.rows(),
            bound(&self.range.start).unwrap_or_default(),
            bound(&self.range.end),
        )
    }

    fn rows(&self) -> i64 {
        self.limit.try_into().unwrap_or(i64::MAX)
    }
}

pub(super) fn scan(
    session: &mut Session,
    range: KeyRange,
    reverse: bool,
    limit: usize,
) -> Result<Batch> {
    let mut request = ScanRequest { range, reverse, limit };
    while !request.range.is_empty() {
        let mut rows = decode(&session.scan(&request)?)?;
        let complete = rows.len() < limit;
        // Some of the last key's kin may not have come, and may sort before it.
        let unfinished = rows.last().filter(|_| !complete).and_then(|last| kin(&last.key));
        rows.retain(|row| {
            request.range.contains(&row.key)
                && (unfinished.is_none() || kin(&row.key) != unfinished)
        });
        rows.sort_by(|a, b| if reverse { b.key.cmp(&a.key) } else { a.key.cmp(&b.key) });
        if let Some(kin) = unfinished.filter(|_| rows.is_empty()) {
            rows = decode(&session.trip(vec![request.call_for_kin(&kin)])?.concat())?;
            if rows.is_empty() {
                if reverse {
                    request.range.end = kin.start
                } else {
                    request.range.start = past(&kin.start[..HEAD])
                }
                continue;
            }
        }
        return fill_in(session, rows, complete);
    }
    Ok(Batch { rows: Vec::new(), complete: true })
}

/// Returns the first key that is above all those that start with `head`, reserved or not.
fn past(head: &[u8]) -> Bytes {
    let kept = head.iter().rposition(|&byte| byte != 0xff).unwrap_or(0);
    Bytes::concat(&head[..kept], &[head[kept].saturating_add(1)])
}

fn decode(rows: &[Row]) -> Result<Vec<Found>> {
    let decode = |row| {
        let stored: &[u8] = column(row, 0)?;
        let tail: Option<&[u8]> = column(row, 1)?;
        let key = Bytes::concat(&stored[..stored.len().min(HEAD)], tail.unwrap_or_default());
        let value = column::<Option<&[u8]>>(row, 3)?.map(Bytes::from);
        Ok(Found { key, size: column::<i32>(row, 2)? as usize, value })
    };
    rows.iter().map(decode).collect()
}

/// Fetches the large values of as many rows as fit in a batch.
fn fill_in(session: &mut Session, mut rows: Vec<Found>, complete: bool) -> Result<Batch> {
    let mut size = 0;
    let has_room = |row: &&Found| {
        size += row.size;
        size - row.size < BATCH_BYTES
    };
    let fitting = rows.iter().take_while(has_room).count();
    let complete = complete && fitting == rows.len();
    rows.truncate(fitting);
    let large = Vec::from_iter(rows.iter().filter(|row| row.value.is_none()).map(|row| &*row.key));
    let mut large = session.get_many(&large)?.into_iter().flatten();
    let missing =
        || Error::new(ErrorKind::Corrupt, "a row in PostgreSQL can't be found by its key");
    let rows = rows
        .into_iter()
        .map(|row| Ok((row.key, row.value.or_else(|| large.next()).ok_or_else(missing)?)));
    Ok(Batch { rows: rows.collect::<Result<_>>()?, complete })
}

//! Rows in key order, end to end in one buffer.

use std::ops::Range;

use super::ranges::RUN_BYTES;
use crate::Bytes;
use crate::engine::Row;

#[derive(Default)]
pub(super) struct PackedRows {
    bytes: Vec<u8>,
    bounds: Vec<Bounds>,
}

/// Where a row lies. It ends where the next begins.
#[derive(Clone, Copy)]
struct Bounds {
    key: u32,
    value: u32,
}

impl PackedRows {
    pub(super) fn len(&self) -> usize {
        self.bounds.len()
    }

    /// Returns the length of its keys and values.
    pub(super) fn size(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn allocated(&self) -> usize {
        self.bytes.capacity() + self.bounds.capacity() * size_of::<Bounds>()
    }

    pub(super) fn key(&self, row: usize) -> &[u8] {
        &self.bytes[self.bounds[row].key()]
    }

    /// Spares a search the wait for memory at each of its steps.
    pub(super) fn touch(&self) {
        std::hint::black_box(self.bounds.iter().step_by(8).fold(0, |sum, bounds| sum ^ bounds.key));
        super::touch(&self.bytes);
    }

    /// Returns how many rows lie below `key`.
    pub(super) fn place(&self, key: &[u8]) -> usize {
        self.bounds.partition_point(|bounds| self.bytes[bounds.key()] < *key)
    }

    /// Returns copies of some rows, which share one allocation. A large value shares it with no key.
    pub(super) fn copy(&self, rows: Range<usize>) -> impl DoubleEndedIterator<Item = Row> {
        let start = self.start_of(rows.start);
        let copied = Bytes::from(&self.bytes[start..self.start_of(rows.end)]);
        rows.map(move |row| {
            let key = self.bounds[row].key();
            let value = key.end..self.start_of(row + 1);
            let part =
                |part: Range<usize>| Bytes(copied.0.slice(part.start - start..part.end - start));
            let key = if value.len() > RUN_BYTES { self.bytes[key].into() } else { part(key) };
            (key, part(value))
        })
    }

    /// `key` must be above all others.
    pub(super) fn push(&mut self, key: &[u8], value: &[u8]) {
        self.bounds.push(Bounds::at(self.bytes.len(), key));
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
    }

    /// Puts a row in place of any with its key, or without a value removes that.
    pub(super) fn write(&mut self, key: &[u8], value: Option<&[u8]>) {
        let row = self.place(key);
        let old = row..row + usize::from(row < self.len() && self.key(row) == key);
        let start = self.start_of(old.start);
        let mut above = self.split_off(old.end);
        self.bytes.truncate(start);
        self.bounds.truncate(row);
        if let Some(value) = value {
            self.push(key, value);
        }
        self.append(&mut above);
    }

    /// The keys of `above` must be above all of these.
    pub(super) fn append(&mut self, above: &mut Self) {
        let shift = self.bytes.len() as u32;
        self.bounds.extend(above.bounds.drain(..).map(|bounds| bounds.shifted(shift)));
        self.bytes.append(&mut above.bytes);
    }

    pub(super) fn split_off(&mut self, row: usize) -> Self {
        let start = self.start_of(row);
        let shift = (start as u32).wrapping_neg();
        let bounds = self.bounds.drain(row..).map(|bounds| bounds.shifted(shift)).collect();
        Self { bytes: self.bytes.split_off(start), bounds }
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
        self.bounds.shrink_to_fit();
    }

    fn start_of(&self, row: usize) -> usize {
        self.bounds.get(row).map_or(self.bytes.len(), |bounds| bounds.key as usize)
    }
}

impl Bounds {
    fn at(start: usize, key: &[u8]) -> Self {
        Self { key: start as u32, value: (start + key.len()) as u32 }
    }

    fn key(self) -> Range<usize> {
        self.key as usize..self.value as usize
    }

    fn shifted(self, by: u32) -> Self {
        Self { key: self.key.wrapping_add(by), value: self.value.wrapping_add(by) }
    }
}

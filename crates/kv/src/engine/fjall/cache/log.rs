//! Entries that lie end to end in large buffers, so that each costs 14 bytes and no allocation.
//!
//! | Bytes | Field |
//! |---|---|
//! | 8 | the version since which it is right |
//! | 2 | the length of the key |
//! | 4 | the length of the value, or all ones if the key is absent |
//! | | the key and the value |

use std::collections::VecDeque;

const HEADER_BYTES: usize = 14;
const USUAL_ENTRY: usize = 320;
const ABSENT: u32 = u32::MAX;

/// So that an offset fits in a [`Place`].
pub(super) const LARGEST_SEGMENT: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) key: &'a [u8],
    pub(super) value: Option<&'a [u8]>,
    pub(super) since: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C, packed(2))]
pub(super) struct Place {
    segment: u32,
    offset: u16,
}

pub(super) struct Log {
    /// Oldest first. An entry that is larger than `segment_bytes` has one of its own.
    segments: VecDeque<Vec<u8>>,
    /// The number of the oldest. Numbers wrap.
    first: u32,
    segment_bytes: usize,
    allocated: usize,
}

/// One that has left the log.
pub(super) struct Segment {
    number: u32,
    bytes: Vec<u8>,
}

impl<'a> Entry<'a> {
    pub(super) fn size(self) -> usize {
        HEADER_BYTES + self.key.len() + self.value.map_or(0, <[u8]>::len)
    }

    fn decode(bytes: &'a [u8]) -> Self {
        let (header, rest) = bytes.split_at(HEADER_BYTES);
        let since = u64::from_le_bytes(std::array::from_fn(|at| header[at]));
        let key_len = u16::from_le_bytes([header[8], header[9]]);
        let value_len = u32::from_le_bytes(std::array::from_fn(|at| header[10 + at]));
        let (key, rest) = rest.split_at(key_len.into());
        let value = (value_len != ABSENT).then(|| &rest[..value_len as usize]);
        Self { key, value, since }
    }

    fn encode(self, mut put: impl FnMut(&[u8])) {
        put(&self.since.to_le_bytes());
        put(&(self.key.len() as u16).to_le_bytes());
        put(&self.value.map_or(ABSENT, |value| value.len() as u32).to_le_bytes());
        put(self.key);
        put(self.value.unwrap_or_default());
    }
}

impl Log {
    pub(super) fn new(segment_bytes: usize) -> Self {
        Self { segments: VecDeque::new(), first: 0, segment_bytes, allocated: 0 }
    }

    pub(super) fn allocated(&self) -> usize {
        self.allocated
    }

    pub(super) fn segment_bytes(&self) -> usize {
        self.segment_bytes
    }

    pub(super) fn get(&self, place: Place) -> Entry<'_> {
        Entry::decode(&self.segments[self.position(place)][place.offset.into()..])
    }

    /// Starts to bring the first bytes of an entry into the processor's cache.
    pub(super) fn touch(&self, place: Place) {
        let bytes = &self.segments[self.position(place)][place.offset.into()..];
        super::touch(&bytes[..bytes.len().min(USUAL_ENTRY)]);
    }

    /// `entry` must be as large as the one that is there.
    pub(super) fn overwrite(&mut self, place: Place, entry: Entry<'_>) {
        let position = self.position(place);
        let segment = &mut self.segments[position];
        let mut start = usize::from(place.offset);
        entry.encode(|part| {
            segment[start..start + part.len()].copy_from_slice(part);
            start += part.len();
        });
    }

    pub(super) fn append(&mut self, entry: Entry<'_>) -> Place {
        if self.segments.back().is_none_or(|last| last.len() + entry.size() > self.segment_bytes) {
            self.start_segment(entry.size().max(self.segment_bytes));
        }
        let position = self.segments.len() - 1;
        let segment = &mut self.segments[position];
        let offset = segment.len() as u16;
        entry.encode(|part| segment.extend_from_slice(part));
        Place { segment: self.first.wrapping_add(position as u32), offset }
    }

    pub(super) fn take_oldest(&mut self) -> Option<Segment> {
        let segment = Segment { number: self.first, bytes: self.segments.pop_front()? };
        self.first = self.first.wrapping_add(1);
        self.allocated -= segment.bytes.capacity();
        Some(segment)
    }

    fn start_segment(&mut self, bytes: usize) {
        // Large entries can leave much of a segment unused.
        if let Some(last) = self.segments.back_mut().filter(|it| it.len() < it.capacity() / 8 * 7) {
            self.allocated -= last.capacity();
            last.shrink_to_fit();
            self.allocated += last.capacity();
        }
        self.segments.push_back(Vec::with_capacity(bytes));
        self.allocated += bytes;
    }

    fn position(&self, place: Place) -> usize {
        place.segment.wrapping_sub(self.first) as usize
    }
}

impl Segment {
    pub(super) fn entries(&self) -> impl Iterator<Item = (Place, Entry<'_>)> {
        let mut offset = 0;
        std::iter::from_fn(move || {
            let place = Place { segment: self.number, offset: offset as u16 };
            let entry = Entry::decode(self.bytes.get(offset..).filter(|rest| !rest.is_empty())?);
            offset += entry.size();
            Some((place, entry))
        })
    }
}

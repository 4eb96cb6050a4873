//! A memtable with a Bloom filter of its keys. A miss in its skip list waits for memory some twenty times.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use lsm_tree::table::filter::standard_bloom::Builder;
use lsm_tree::{InternalValue, Memtable, MemtableId, SeqNo};

/// A row takes at least 64 bytes of a memtable, so this gives it 8 bits or more.
const MEMTABLE_BYTES_PER_WORD: u64 = 512;
const MOST_WORDS: u64 = 1 << 20;

pub(super) struct FilteredMemtable {
    memtable: Arc<Memtable>,
    /// All bits of one key lie in one word. Only the committer sets them, before it publishes the key.
    words: Box<[AtomicU64]>,
}

impl FilteredMemtable {
    pub(super) fn new(memtable: Arc<Memtable>, memtable_bytes: u64) -> Self {
        Self::with_words(
            memtable,
            (memtable_bytes / MEMTABLE_BYTES_PER_WORD).clamp(1, MOST_WORDS) as usize,
        )
    }

    /// Returns another of the same size.
    pub(super) fn next(&self, memtable: Arc<Memtable>) -> Self {
        Self::with_words(memtable, self.words.len())
    }

    fn with_words(memtable: Arc<Memtable>, words: usize) -> Self {
        Self { memtable, words: (0..words).map(|_| AtomicU64::new(0)).collect() }
    }

    pub(super) fn is(&self, memtable: &Arc<Memtable>) -> bool {
        Arc::ptr_eq(&self.memtable, memtable)
    }

    pub(super) fn id(&self) -> MemtableId {
        self.memtable.id()
    }

    pub(super) fn note(&self, hash: u64) {
        let (word, bits) = self.bits_of(hash);
        word.store(word.load(Relaxed) | bits, Relaxed);
    }

    /// Notes the keys that the memtable has already.
    pub(super) fn note_all(&self) {
        self.memtable.iter().for_each(|row| self.note(Builder::get_hash(&row.key.user_key)));
    }

    pub(super) fn get(&self, key: &[u8], hash: u64, seqno: SeqNo) -> Option<InternalValue> {
        let (word, bits) = self.bits_of(hash);
        (word.load(Relaxed) & bits == bits).then(|| self.memtable.get(key, seqno))?
    }

    fn bits_of(&self, hash: u64) -> (&AtomicU64, u64) {
        let word = ((hash >> 32) * self.words.len() as u64) >> 32;
        let bits = [0, 6, 12, 18].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63));
        (&self.words[word as usize], bits)
    }
}

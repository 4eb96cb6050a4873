//! Changing the settings of a keyspace, which fjall fixes when it creates one.
//!
//! They are rows of keyspace 0, an ordinary tree: `c`, the id of a keyspace (8 bytes, big-endian) and
//! a name. A table says itself how it is laid out, so those that are there stay readable.

use std::io;
use std::path::Path;

use lsm_tree::{AbstractTree, AnyTree, Config, Guard, SeqNo, SequenceNumberCounter};

use super::{Fault, KEYS, Result, SETTINGS, keyspace};

/// The one setting that is the user's choice.
const WRITE_BUFFER: &[u8] = b"max_memtable_size";

/// Gives `data` the settings of `model` in one step. Both must be closed.
pub(crate) fn copy(model: &Path, data: &Path) -> Result<()> {
    let copy = || {
        let seqno = SequenceNumberCounter::default();
        let tree = open(data, &seqno)?;
        seqno.set(tree.get_highest_seqno().unwrap_or_default() + 1);
        let prefix = [&b"c"[..], &KEYS.to_be_bytes()].concat();
        for row in open(model, &SequenceNumberCounter::default())?.prefix(prefix, SeqNo::MAX, None)
        {
            let (key, value) = row.into_inner()?;
            if !key.ends_with(WRITE_BUFFER) {
                tree.insert(key, value, seqno.next());
            }
        }
        tree.flush_active_memtable(0)
    };
    copy().map_err(|error| Fault::of(&keyspace(data, SETTINGS), io::Error::other(error)))
}

fn open(data: &Path, seqno: &SequenceNumberCounter) -> lsm_tree::Result<AnyTree> {
    Config::new(keyspace(data, SETTINGS), seqno.clone(), seqno.clone()).open()
}

//! Which indexes a plan may use.
//!
//! A continuation means something only in the plan that made it. So it carries what the planner could
//! choose from, and an index that has become readable since is left out until the paging ends.

use crate::format::ids::IndexId;

use crate::kv;
use crate::kv::tuple::{Pack, Unpack, Unpacker, pack, unpack};
use crate::store::Reader;
use crate::typed::page::Continuation;

#[derive(Clone, Default)]
pub(crate) struct Usable {
    next_id: u32,
    unreadable: Vec<IndexId>,
}

impl Usable {
    /// A continuation hasn't been checked yet, and can only narrow the choice.
    pub(crate) fn new(reader: &Reader<'_>, after: Option<&Continuation>) -> Self {
        let schema = &reader.state.header.schema;
        let mut usable =
            Self { next_id: schema.next_id, unreadable: schema.unreadable().collect() };
        usable.unreadable.extend(&reader.state.stale);
        if let Some(earlier) = after.and_then(|token| reader.peek_place::<Self>(token)) {
            usable.next_id = usable.next_id.min(earlier.next_id);
            usable.unreadable.extend(earlier.unreadable);
            usable.unreadable.sort_unstable();
            usable.unreadable.dedup();
        }
        usable
    }

    pub(crate) fn allows(&self, index: IndexId) -> bool {
        index.0 < self.next_id && !self.unreadable.contains(&index)
    }
}

impl Pack for Usable {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (self.next_id, pack(&self.unreadable)).pack_into(out);
    }
}

impl Unpack<'_> for Usable {
    fn unpack_from(input: &mut Unpacker<'_>) -> kv::Result<Self> {
        let (next_id, unreadable): (u32, Vec<u8>) = input.read()?;
        Ok(Self { next_id, unreadable: unpack(&unreadable)? })
    }
}

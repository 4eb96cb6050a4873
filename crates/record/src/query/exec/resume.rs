//! Where a page of a query has ended.

use crate::kv;
use crate::kv::tuple::{Pack, Unpack, Unpacker};
use crate::typed::page::Stop;

/// What a query's continuation holds.
#[derive(Default)]
pub(crate) struct Resume {
    pub(crate) branch: u32,
    /// `None` at the start of the branch.
    pub(crate) position: Option<Vec<u8>>,
    /// Whether the row at `position` has been read.
    pub(crate) is_past: bool,
    /// How many rows are still to be skipped.
    pub(crate) skip: u64,
}

/// The end of a page that isn't the last.
pub(crate) struct Cut {
    pub(crate) stop: Stop,
    pub(crate) resume: Resume,
}

impl Resume {
    /// Goes on after a row of the first branch.
    pub(crate) fn after(position: Vec<u8>) -> Self {
        Self { position: Some(position), is_past: true, ..Self::default() }
    }

    /// Whether it is the very start, or just [after](Self::after) a row.
    pub(crate) fn is_plain(&self) -> bool {
        self.branch == 0 && self.skip == 0 && self.is_past == self.position.is_some()
    }
}

impl Pack for Resume {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (self.branch, &self.position, self.is_past, self.skip).pack_into(out);
    }
}

impl Unpack<'_> for Resume {
    fn unpack_from(input: &mut Unpacker<'_>) -> kv::Result<Self> {
        let (branch, position, is_past, skip) = input.read()?;
        Ok(Self { branch, position, is_past, skip })
    }
}

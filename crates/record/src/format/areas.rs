//! The areas of a store beside its records and indexes, and what becomes of each.
//!
//! A new area is one entry in the table below. Moves, backups, sweeps, `verify` and salvage all read
//! it, so none of them can overlook the area. What its keys are is told in [`layout`](super::layout).

/// What the jobs that cover a whole store do with one area.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) export: Export,
    pub(crate) sweep: GoesWith,
    pub(crate) check: Option<Check>,
    /// What a salvage reports if the area is damaged. `None` if other keys can tell what it held.
    pub(crate) loss: Option<&'static str>,
}

/// How an area gets to another database, in a move or a backup.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Export {
    /// It is made again there, from the manifest and the replayed changes.
    Rebuilt,
    /// It is copied as it grows, beside the changes.
    Followed,
    /// It is copied whole at the end, while writers wait. So it must be small in a server's store.
    Copied,
    /// It means nothing in another database.
    Dropped,
}

/// When an area's keys go. All go with their store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum GoesWith {
    Store,
    /// They start with a type's id, and go when that is removed.
    Type,
    /// They start with an index's id, and go when that is dropped.
    Index,
}

/// The part of `verify` that compares an area with the records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    Feed,
    Usage,
    Due,
    References,
    Assets,
    Shares,
}

macro_rules! areas {
    ($($name:ident = $number:literal: $export:ident, $sweep:ident, $check:expr, $loss:expr;)*) => {
        /// The second element of a key. Types and indexes take the numbers from 0 up.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum StoreArea {
            $($name = $number,)*
        }

        impl StoreArea {
            /// In the order of the table, which is the reverse of that of their keys.
            pub(crate) const ALL: &[Self] = &[$(Self::$name),*];

            pub(crate) fn rules(self) -> Rules {
                match self {
                    $(Self::$name => Rules {
                        export: Export::$export,
                        sweep: GoesWith::$sweep,
                        check: $check,
                        loss: $loss,
                    },)*
                }
            }
        }
    };
}

const MOVES: &str = "the history of its moves and restores may be incomplete";
const ZONES: &str = "it may have forgotten that zones were deleted";
const REQUESTS: &str = "it may have forgotten request ids";
const DEVICE: &str = "it may have lost unsent edits or conflicts of this device";
const SHARES: &str = "its shares may be missing, or back after they were revoked";
const ASSETS: &str = "it may have lost assets";

areas! {
    //                 export    sweep      check                    loss
    Header       = -1:  Rebuilt,  Store,     None,                    None;
    Saves        = -2:  Rebuilt,  Store,     Some(Check::Feed),       None;
    Deletions    = -3:  Rebuilt,  Store,     Some(Check::Feed),       None;
    Deleted      = -4:  Rebuilt,  Type,      Some(Check::Feed),       None;
    Usage        = -5:  Rebuilt,  Type,      Some(Check::Usage),      None;
    History      = -6:  Copied,   Store,     None,                    Some(MOVES);
    DeletedZones = -7:  Copied,   Store,     None,                    Some(ZONES);
    Requests     = -8:  Followed, Store,     None,                    Some(REQUESTS);
    RequestLog   = -9:  Followed, Store,     None,                    Some(REQUESTS);
    Bookmark     = -10: Dropped,  Store,     None,                    None;
    Builds       = -11: Dropped,  Index,     None,                    None;
    Replica      = -12: Dropped,  Store,     None,                    None;
    Epochs       = -13: Dropped,  Store,     None,                    None;
    Due          = -14: Dropped,  Store,     Some(Check::Due),        None;
    LastPushes   = -15: Copied,   Store,     None,                    Some(REQUESTS);
    Returns      = -16: Copied,   Type,      None,                    None;
    Device       = -17: Copied,   Store,     None,                    Some(DEVICE);
    Outbox       = -18: Copied,   Type,      None,                    Some(DEVICE);
    Tags         = -19: Copied,   Type,      None,                    Some(DEVICE);
    Conflicts    = -20: Copied,   Type,      None,                    Some(DEVICE);
    Cascades     = -21: Copied,   Type,      Some(Check::References), None;
    Shares       = -22: Copied,   Store,     Some(Check::Shares),     Some(SHARES);
    Loose        = -23: Copied,   Store,     Some(Check::Assets),     None;
    Wanted       = -24: Rebuilt,  Store,     None,                    None;
    Uploads      = -25: Dropped,  Store,     None,                    None;
    AssetLog     = -26: Rebuilt,  Store,     Some(Check::Assets),     None;
    Assets       = -27: Rebuilt,  Store,     Some(Check::Assets),     Some(ASSETS);
    Chunks       = -28: Rebuilt,  Store,     Some(Check::Assets),     Some(ASSETS);
}

impl StoreArea {
    /// Returns the areas whose rules pass `test`, in key order.
    pub(crate) fn matching(test: impl Fn(Rules) -> bool) -> impl Iterator<Item = Self> {
        Self::ALL.iter().rev().copied().filter(move |area| test(area.rules()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn areas_come_in_key_order() {
        assert!(StoreArea::matching(|_| true).is_sorted_by_key(|area| area as i32));
    }
}

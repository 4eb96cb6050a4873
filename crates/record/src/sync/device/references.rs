//! Undoing what a deletion has done here through references, when the server keeps that record after all.

use std::collections::HashMap;
use std::sync::Arc;

use super::receive::Intake;
use crate::error::{OrCorrupt, Result};
use crate::format::areas::StoreArea;
use crate::format::ids::TypeId;
use crate::kv::tuple::{Packed, pack, unpack};
use crate::schema::compiled::CompiledType;
use crate::store::outbox::{Beside, Mark};

impl Intake<'_, '_> {
    pub(super) fn undo_effects(&mut self, record_type: &CompiledType, key: &[u8]) -> Result<()> {
        if !record_type.def().is_target {
            return Ok(());
        }
        let store = Arc::clone(&self.store);
        let outbox = store.keys.area(StoreArea::Outbox);
        let mut effects: HashMap<Vec<u8>, Vec<Vec<u8>>> = HashMap::new();
        for row in self.tx.kv().range(&outbox) {
            let (place, mark) = row?;
            if let Some(cause) = Mark::of(&mark)?.cause {
                effects.entry(cause).or_default().push(outbox.strip(&place)?.to_vec());
            }
        }

        let mut waiting = effects.remove(&pack((record_type.id, Packed(key)))).unwrap_or_default();
        while let Some(effect) = waiting.pop() {
            waiting.extend(effects.remove(&effect).unwrap_or_default());
            let (type_id, Packed(key)): (TypeId, _) =
                unpack(&effect).or_corrupt("a key of the device")?;
            let base =
                Mark::read(self.tx.kv(), &store.keys, (type_id, key))?.and_then(|mark| mark.base);
            if let (Some(base), Ok(record_type)) = (base, store.type_numbered(type_id)) {
                self.put(record_type, key, Some(&base), None)?;
                Mark::remove(self.tx.kv_mut()?, &store.keys, (type_id, key))?;
            }
        }
        Ok(())
    }
}

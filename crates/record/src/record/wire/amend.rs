//! Changing one field of an encoded record. All others stay as they are, known or not.

use lodger_schema::Term;
use prost_reflect::MessageDescriptor;

use super::fields::RECORD;
use super::{Datum, Fields, canonical};
use crate::error::{OrCorrupt, Result};
use crate::kv::tuple::pack;

/// Returns the record with `text` in a field that is no list.
pub(crate) fn with_text(
    message: &MessageDescriptor,
    record: &[u8],
    field: &Term,
    text: &str,
) -> Result<Vec<u8>> {
    let mut amended = record.to_vec();
    Datum::Text(text).write(field.as_path().or_corrupt(RECORD)?, &field.scalar, &mut amended);
    canonical(message, &amended)
}

/// Returns the record without one of its own fields, or if that is a list, without the elements that pack as `value`.
pub(crate) fn without(
    message: &MessageDescriptor,
    record: &[u8],
    field: &Term,
    value: &[u8],
) -> Result<Vec<u8>> {
    let path = field.as_path().or_corrupt(RECORD)?;
    let step = path.steps().first().or_corrupt(RECORD)?;
    let fields = Fields::parse(record)?;
    let others = fields.iter().filter(|other| other.number != step.number);
    let mut amended = Vec::from_iter(others.flat_map(|other| other.encoded).copied());
    if step.repeated {
        for element in fields.elements(step.number, Some(&field.scalar))? {
            let element = Datum::read(&field.scalar, element)?;
            if pack(element) != value {
                element.write(path, &field.scalar, &mut amended);
            }
        }
    }
    canonical(message, &amended)
}

//! Sorting a message's maps, so that equal records are equal bytes.

use prost_reflect::{Kind, MessageDescriptor};

use super::Fields;
use super::fields::put_bytes;
use crate::error::Result;

/// Encodes a message again with the entries of its maps in a fixed order, which a dynamic message
/// doesn't keep. Equal records then have equal bytes.
pub(crate) fn sort_maps(descriptor: &MessageDescriptor, encoded: &[u8]) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(encoded.len());
    for occurrences in Fields::parse(encoded)?.by_number() {
        let field = descriptor.get_field(occurrences[0].number).filter(|field| !field.is_group());
        let Some((Kind::Message(inner), field)) = field.map(|field| (field.kind(), field)) else {
            occurrences.iter().for_each(|occurrence| out.extend_from_slice(occurrence.encoded));
            continue;
        };
        let mut values: Vec<Vec<u8>> = occurrences
            .iter()
            .map(|one| sort_maps(&inner, one.value.bytes()?))
            .collect::<Result<_>>()?;
        if field.is_map() {
            values.sort_unstable();
        }
        values.iter().for_each(|value| put_bytes(field.number(), value, &mut out));
    }
    Ok(out)
}

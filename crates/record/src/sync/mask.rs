//! Saving only some fields. A dynamic message keeps oneofs right, and fields that it doesn't know.

use prost::Message;
use prost_reflect::{DynamicMessage, ReflectMessage, Value};

use crate::error::{Error, OrCorrupt, Result};
use crate::record::wire::Fields;
use crate::schema::compiled::CompiledType;

/// Returns `stored` with the fields at `paths` as they are in `given`.
pub(super) fn merge(
    record_type: &CompiledType,
    key: &[u8],
    stored: Option<&[u8]>,
    given: &[u8],
    paths: &[String],
) -> Result<Vec<u8>> {
    let descriptor = &record_type.def().message;
    let decode =
        |encoded| DynamicMessage::decode(descriptor.clone(), encoded).or_corrupt("a stored record");
    let mut merged = decode(stored.unwrap_or_default())?;
    let given = decode(given)?;
    for text in paths {
        let path = lodger_schema::Path::resolve(descriptor, text).map_err(Error::invalid)?;
        let steps = &path.steps()[..text.split('.').count()];
        if steps.iter().rev().skip(1).any(|step| step.repeated) {
            return Err(Error::invalid(format!(
                "a field mask can name a list, but {text:?} is inside one"
            )));
        }
        copy(&mut merged, Some(&given), &steps.iter().map(|step| step.number).collect::<Vec<_>>());
    }
    let merged = merged.encode_to_vec();
    if record_type.key_of(&Fields::parse(&merged)?)? != key {
        return Err(Error::invalid("the field mask would change the primary key"));
    }
    Ok(merged)
}

fn copy(into: &mut DynamicMessage, from: Option<&DynamicMessage>, numbers: &[u32]) {
    let Some(field) = numbers.first().and_then(|&number| into.descriptor().get_field(number))
    else {
        return;
    };
    let value = from.filter(|from| from.has_field(&field)).map(|from| from.get_field(&field));
    match (value, &numbers[1..]) {
        (Some(value), []) => into.set_field(&field, value.into_owned()),
        (None, []) => into.clear_field(&field),
        (None, _) if !into.has_field(&field) => {}
        (value, rest) => {
            if let Value::Message(inner) = into.get_field_mut(&field) {
                copy(inner, value.as_deref().and_then(Value::as_message), rest);
            }
        }
    }
}

//! Saving only some fields. The others keep their bytes, even those that the schema doesn't know.

use lodger_schema::{Path, Step};
use prost_reflect::{Kind, MessageDescriptor};

use crate::error::{Error, OrCorrupt, Result};
use crate::record::wire::message::{Member, Message};
use crate::record::wire::{Encoder, Fields, canonical};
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
    let given = Message::parse(descriptor, given)?;
    let mut merged = stored.unwrap_or_default().to_vec();
    for text in paths {
        let path = Path::resolve(descriptor, text).map_err(Error::invalid)?;
        let steps = &path.steps()[..text.split('.').count()];
        if steps.iter().rev().skip(1).any(|step| step.repeated) {
            return Err(Error::invalid(format!(
                "a field mask can name a list, but {text:?} is inside one"
            )));
        }
        let mut encoder = Encoder::default();
        replace(&mut encoder, descriptor, &Message::parse(descriptor, &merged)?, &given, steps)?;
        merged = encoder.out;
    }
    let merged = canonical(descriptor, &merged)?;
    if record_type.key_of(&Fields::parse(&merged)?)? != key {
        return Err(Error::invalid("the field mask would change the primary key"));
    }
    Ok(merged)
}

/// Writes `old` with what `new` has at the end of `steps`. That comes last, so it wins in a oneof.
fn replace(
    encoder: &mut Encoder,
    descriptor: &MessageDescriptor,
    old: &Message<'_>,
    new: &Message<'_>,
    steps: &[Step],
) -> Result<()> {
    let (&Step { number, .. }, rest) = steps.split_first().or_corrupt("a path")?;
    let others = old.numbers().filter(|&other| other != number);
    encoder.out.extend(others.flat_map(|other| old.encoded(other)).flatten());

    let member = Member::numbered(descriptor, number).or_corrupt("a path")?;
    match member.kind() {
        Kind::Message(inner) if !rest.is_empty() && (old.has(number) || new.has(number)) => {
            let old = old.message(&member, &inner)?;
            let new = new.message(&member, &inner)?;
            encoder.nested(&member, |encoder| replace(encoder, &inner, &old, &new, rest))
        }
        _ => {
            encoder.out.extend(new.encoded(number).flatten());
            Ok(())
        }
    }
}

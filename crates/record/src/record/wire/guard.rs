//! Standing between a program and the records that a newer version of its schema has written.
//!
//! Generated types drop the fields that they don't know and cut integers that are too wide, both in
//! silence. So a record is checked before the program sees it, and when the program saves one, the
//! newer fields of the record that it replaces are carried over.
//!
//! They go back into the message that they were in. That is found by its field, by its key in a map,
//! or in a list by the fields that the program does know. If it isn't there, the save is refused.

use std::collections::HashMap;

use prost::Message;
use prost_reflect::{
    DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, ReflectMessage, UnknownField, Value,
};

use super::fields::RECORD;
use super::{Fields, canonical};
use crate::error::{Error, ErrorKind, OrCorrupt, Result};

pub(crate) struct Guard {
    ours: MessageDescriptor,
    theirs: MessageDescriptor,
    is_widened: bool,
}

impl Guard {
    pub(crate) fn new(
        ours: &MessageDescriptor,
        theirs: &MessageDescriptor,
        is_widened: bool,
    ) -> Self {
        Self { ours: ours.clone(), theirs: theirs.clone(), is_widened }
    }

    /// Refuses a stored record that has an integer that our type can't hold.
    pub(crate) fn check_widths(&self, stored: &[u8]) -> Result<()> {
        if self.is_widened { check_widths(&self.ours, stored, 0) } else { Ok(()) }
    }

    /// Returns `given` with the newer fields of `stored`, or `None` if that has none.
    pub(crate) fn carry(&self, stored: &[u8], given: &[u8]) -> Result<Option<Vec<u8>>> {
        let decode =
            |encoded| DynamicMessage::decode(self.ours.clone(), encoded).or_corrupt(RECORD);
        let stored = decode(stored)?;
        if newer_field(&stored, &self.theirs).is_none() {
            return Ok(None);
        }
        let mut given = decode(given)?;
        carry(&stored, &mut given, &self.theirs)?;
        canonical(&self.theirs, &given.encode_to_vec()).map(Some)
    }
}

fn check_widths(ours: &MessageDescriptor, encoded: &[u8], depth: usize) -> Result<()> {
    let fields = Fields::parse(Some(encoded).filter(|_| depth <= 100).or_corrupt(RECORD)?)?;
    for field in ours.fields() {
        let fits: fn(u64) -> bool = match field.kind() {
            Kind::Int32 => |bits| i32::try_from(bits.cast_signed()).is_ok(),
            Kind::Uint32 | Kind::Sint32 => |bits| u32::try_from(bits).is_ok(),
            Kind::Message(inner) => {
                let mut values = fields.values(field.number());
                values.try_for_each(|value| check_widths(&inner, value.bytes()?, depth + 1))?;
                continue;
            }
            _ => continue,
        };
        for element in fields.elements(field.number(), Some(&lodger_schema::Scalar::Uint64))? {
            if !fits(element.number()?) {
                let name = field.full_name();
                let kind = field.kind();
                return Err(refusal(format!(
                    "a newer schema has stored a value in {name} that is too wide for {kind:?}"
                )));
            }
        }
    }
    Ok(())
}

fn carry(
    stored: &DynamicMessage,
    given: &mut DynamicMessage,
    theirs: &MessageDescriptor,
) -> Result<()> {
    let mut newer = Vec::new();
    let is_given = |number: u32| given.unknown_fields().any(|field| field.number() == number);
    newer_here(stored, theirs)
        .filter(|field| !is_given(field.number()))
        .for_each(|field| field.encode(&mut newer));
    given.merge(&newer[..]).or_corrupt(RECORD)?;
    check_oneofs(given, theirs)?;

    for (field, value) in stored.fields() {
        let Some(inner) = inner_message(&field, theirs) else { continue };
        let mut carry_into =
            |old: &Value, find: &mut dyn FnMut(&mut Value) -> Result<Option<&mut Value>>| {
                let Some((old, name)) =
                    old.as_message().and_then(|old| Some((old, newer_field(old, &inner)?)))
                else {
                    return Ok(());
                };
                let place = given
                    .has_field(&field)
                    .then(|| find(given.get_field_mut(&field)))
                    .transpose()?;
                match place.flatten().and_then(Value::as_message_mut) {
                    Some(new) => carry(old, new, &inner),
                    None => Err(refusal(format!(
                        "the save would lose the newer field {name}, because the part of {} that holds it is gone or changed",
                        field.full_name()
                    ))),
                }
            };
        match value {
            Value::Map(entries) => {
                for (key, old) in entries {
                    carry_into(old, &mut |map| {
                        Ok(map.as_map_mut().and_then(|map| map.get_mut(key)))
                    })?;
                }
            }
            Value::List(elements) => {
                let mut places = None;
                for (at, old) in elements.iter().enumerate() {
                    carry_into(old, &mut |list| {
                        let list = list.as_list_mut().or_corrupt(RECORD)?;
                        let known = places.take().map_or_else(|| pair_up(elements, list), Ok)?;
                        Ok(places.insert(known)[at].map(|place| &mut list[place]))
                    })?;
                }
            }
            old => carry_into(old, &mut |new| Ok(Some(new)))?,
        }
    }
    Ok(())
}

/// Returns the place in `new` of each element of `old`. Equal ones keep their order, and if some of
/// those are gone, nobody can say which.
fn pair_up(old: &[Value], new: &[Value]) -> Result<Vec<Option<usize>>> {
    let mut equal: HashMap<Vec<u8>, [Vec<usize>; 2]> = HashMap::new();
    for (side, list) in [old, new].into_iter().enumerate() {
        for (place, element) in list.iter().enumerate() {
            let mut known = element.clone();
            forget_unknown(&mut known);
            let known = known.as_message().or_corrupt(RECORD)?;
            equal.entry(canonical(&known.descriptor(), &known.encode_to_vec())?).or_default()[side]
                .push(place);
        }
    }
    let mut places = vec![None; old.len()];
    for [from, to] in equal.into_values().filter(|[from, to]| from.len() <= to.len()) {
        from.into_iter().zip(to).for_each(|(from, to)| places[from] = Some(to));
    }
    Ok(places)
}

fn forget_unknown(value: &mut Value) {
    match value {
        Value::Message(message) => {
            message.take_unknown_fields().for_each(drop);
            message.fields_mut().for_each(|(_, value)| forget_unknown(value));
        }
        Value::List(values) => values.iter_mut().for_each(forget_unknown),
        Value::Map(values) => values.values_mut().for_each(forget_unknown),
        _ => {}
    }
}

fn check_oneofs(merged: &DynamicMessage, theirs: &MessageDescriptor) -> Result<()> {
    for newer in newer_here(merged, theirs).filter_map(|field| theirs.get_field(field.number())) {
        let rivals =
            Vec::from_iter(newer.containing_oneof().iter().flat_map(|oneof| oneof.fields()));
        if let Some(rival) = rivals.iter().find(|rival| merged.has_field_by_number(rival.number()))
        {
            let rival = rival.name();
            let newer = newer.full_name();
            return Err(refusal(format!(
                "setting {rival} would erase the newer field {newer}, which is in the same oneof"
            )));
        }
    }
    Ok(())
}

/// A field that neither version has is one that was removed on purpose.
fn newer_here<'m>(
    message: &'m DynamicMessage,
    theirs: &'m MessageDescriptor,
) -> impl Iterator<Item = &'m UnknownField> {
    message.unknown_fields().filter(|field| theirs.get_field(field.number()).is_some())
}

/// Returns the name of some newer field in `message`, at any depth.
fn newer_field(message: &DynamicMessage, theirs: &MessageDescriptor) -> Option<String> {
    let own = newer_here(message, theirs).find_map(|field| theirs.get_field(field.number()));
    own.map(|field| field.full_name().to_owned()).or_else(|| {
        message.fields().find_map(|(field, value)| {
            let inner = inner_message(&field, theirs)?;
            let within = |value: &Value| newer_field(value.as_message()?, &inner);
            match value {
                Value::List(values) => values.iter().find_map(within),
                Value::Map(values) => values.values().find_map(within),
                value => within(value),
            }
        })
    })
}

/// Returns their definition of the messages in one of our fields.
fn inner_message(field: &FieldDescriptor, theirs: &MessageDescriptor) -> Option<MessageDescriptor> {
    let message = theirs.get_field(field.number())?.kind().as_message()?.clone();
    if field.is_map() {
        message.map_entry_value_field().kind().as_message().cloned()
    } else {
        Some(message)
    }
}

fn refusal(cause: String) -> Error {
    Error::new(
        ErrorKind::IncompatibleSchema,
        format!("{cause}; use a program with the newer schema"),
    )
}

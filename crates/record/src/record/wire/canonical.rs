//! Encoding a message as generated types do, so that equal records are equal bytes.
//!
//! Each field comes once, in order, and maps are sorted. A field with no presence is left out if all its
//! bits are zero. Unlike prost, this keeps `-0.0`.

use prost::encoding::{self, WireType};
use prost_reflect::{Cardinality, Kind, MessageDescriptor};

use super::fields::Wire;
use super::message::{Depth, Member, Message, bits_of, integer, invalid, text};
use crate::error::Result;

/// A message that is being written.
#[derive(Default)]
pub(crate) struct Encoder {
    pub(crate) out: Vec<u8>,
    pub(crate) drops_unknown_fields: bool,
}

/// Encodes a message again, and refuses one that generated types couldn't load.
pub(crate) fn canonical(descriptor: &MessageDescriptor, encoded: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = Encoder { out: Vec::with_capacity(encoded.len()), ..Encoder::default() };
    encoder.copy(descriptor, &Message::parse(descriptor, encoded)?, Depth::default())?;
    Ok(encoder.out)
}

pub(crate) fn check_required(
    descriptor: &MessageDescriptor,
    has: impl Fn(u32) -> bool,
) -> Result<()> {
    let mut required = descriptor.fields().filter(|it| it.cardinality() == Cardinality::Required);
    match required.find(|field| !has(field.number())) {
        Some(field) => {
            Err(invalid(format!("the required field {:?} is missing", field.full_name())))
        }
        None => Ok(()),
    }
}

impl Encoder {
    pub(crate) fn copy(
        &mut self,
        descriptor: &MessageDescriptor,
        message: &Message<'_>,
        depth: Depth,
    ) -> Result<()> {
        check_required(descriptor, |number| message.has(number))?;
        let mut members =
            Vec::from_iter(message.numbers().map(|it| (it, Member::numbered(descriptor, it))));
        members.sort_by_key(|(number, member)| member.as_ref().map_or(*number, Member::position));
        for (number, member) in members {
            match member {
                Some(member) => self.copy_field(&member, message, depth)?,
                None if self.drops_unknown_fields => {}
                None => {
                    // prost counts a field that it skips as a level.
                    depth.deeper()?;
                    message.encoded(number).for_each(|run| self.out.extend_from_slice(run));
                }
            }
        }
        Ok(())
    }

    fn copy_field(&mut self, member: &Member, message: &Message<'_>, depth: Depth) -> Result<()> {
        if let Some((entry, [key, value])) = member.entry() {
            return message.entries(member)?.into_iter().try_for_each(|(_, encoded)| {
                let entry = Message::parse(&entry, encoded)?;
                self.nested(member, |encoder| {
                    encoder.unless_default(|it| it.copy_field(&key, &entry, depth))?;
                    encoder.unless_default(|it| it.copy_field(&value, &entry, depth.deeper()?))
                })
            });
        }
        match member.kind() {
            Kind::Message(inner) if member.is_list() => {
                message.values(member).try_for_each(|value| {
                    let element = Message::parse(&inner, value?.bytes()?)?;
                    self.nested(member, |encoder| encoder.copy(&inner, &element, depth.deeper()?))
                })
            }
            Kind::Message(inner) => {
                let merged = message.message(member, &inner)?;
                self.nested(member, |encoder| encoder.copy(&inner, &merged, depth.deeper()?))
            }
            kind if member.is_list() => self.list(member, |encoder| {
                message.values(member).try_for_each(|value| {
                    encoder.scalar(member, checked(member, &kind, value?)?);
                    Ok(())
                })
            }),
            kind => {
                self.scalar(member, checked(member, &kind, message.scalar(member)?)?);
                Ok(())
            }
        }
    }

    /// Writes a scalar field or element. One of a packed list belongs in [`list`](Self::list).
    pub(crate) fn scalar(&mut self, member: &Member, value: Wire<'_>) {
        let is_default = matches!(value, Wire::Number(0) | Wire::Bytes([]));
        if is_default && !member.is_list() && !member.supports_presence() {
            return;
        }
        let form = member.wire_type();
        if !member.is_packed() {
            encoding::encode_key(member.number(), form, &mut self.out);
        }
        match (value, form) {
            (Wire::Number(bits), WireType::ThirtyTwoBit) => {
                self.out.extend((bits as u32).to_le_bytes())
            }
            (Wire::Number(bits), WireType::SixtyFourBit) => self.out.extend(bits.to_le_bytes()),
            (Wire::Number(bits), _) => encoding::encode_varint(bits, &mut self.out),
            (Wire::Bytes(bytes), _) => {
                encoding::encode_varint(bytes.len() as u64, &mut self.out);
                self.out.extend_from_slice(bytes);
            }
        }
    }

    pub(crate) fn list(
        &mut self,
        member: &Member,
        elements: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if member.is_packed() {
            self.unless_default(|encoder| encoder.nested(member, elements))
        } else {
            elements(self)
        }
    }

    /// Writes a field that holds what `contents` writes.
    pub(crate) fn nested(
        &mut self,
        member: &Member,
        contents: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if member.is_group() {
            encoding::encode_key(member.number(), WireType::StartGroup, &mut self.out);
            contents(self)?;
            encoding::encode_key(member.number(), WireType::EndGroup, &mut self.out);
            return Ok(());
        }
        encoding::encode_key(member.number(), WireType::LengthDelimited, &mut self.out);
        let start = self.out.len();
        contents(self)?;
        let end = self.out.len();
        encoding::encode_varint((end - start) as u64, &mut self.out);
        let length_bytes = self.out.len() - end;
        self.out[start..].rotate_right(length_bytes);
        Ok(())
    }

    /// Writes a field that holds an encoded message.
    pub(crate) fn message(&mut self, member: &Member, encoded: &[u8]) -> Result<()> {
        self.nested(member, |encoder| {
            encoder.out.extend_from_slice(encoded);
            Ok(())
        })
    }

    /// Takes back the one field that `write` writes, if it is zero or empty.
    pub(crate) fn unless_default(
        &mut self,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let start = self.out.len();
        write(self)?;
        let mut value = &self.out[start..];
        if encoding::decode_key(&mut value).is_ok() && value.iter().all(|&byte| byte == 0) {
            self.out.truncate(start);
        }
        Ok(())
    }
}

/// Refuses what prost would refuse, or cut in silence.
fn checked<'a>(member: &Member, kind: &Kind, value: Wire<'a>) -> Result<Wire<'a>> {
    match (kind, value) {
        (Kind::String, Wire::Bytes(bytes)) => text(bytes).map(|_| value),
        (
            Kind::Bool | Kind::Int32 | Kind::Uint32 | Kind::Sint32 | Kind::Enum(_),
            Wire::Number(bits),
        ) => {
            // Some encoders give a negative int32 only its own 32 bits.
            let narrow =
                bits_of(kind, integer(kind, bits)).filter(|&it| it == bits || bits >> 32 == 0);
            let too_wide =
                || invalid(format!("the field {:?} is too wide for {kind:?}", member.name()));
            narrow.map(Wire::Number).ok_or_else(too_wide)
        }
        _ => Ok(value),
    }
}

//! An encoded message as its descriptor reads it, in memory that doesn't grow with its lists.
//!
//! It follows protobuf's rules for a field that occurs more than once: the last scalar counts,
//! messages are merged, lists are joined, and a member of a oneof ends the one before it.

use prost::encoding::{self, WireType};
use prost_reflect::{ExtensionDescriptor, FieldDescriptor, Kind, MessageDescriptor};

use super::fields::Wire;
use crate::error::{Error, ErrorKind, Result};

/// How deep prost decodes. A map's entry is a level too.
const MOST_LEVELS: u32 = 100;

/// A field of a message, or an extension of it.
#[derive(Clone)]
pub(crate) enum Member {
    Field(FieldDescriptor),
    Extension(ExtensionDescriptor),
}

/// How many messages lie around one.
#[derive(Clone, Copy, Default)]
pub(crate) struct Depth(u32);

/// A message's runs in number order, each number's in their own order.
pub(crate) struct Message<'a>(Vec<Run<'a>>);

/// Occurrences of one field that follow each other, with their tags.
#[derive(Clone, Copy)]
struct Run<'a> {
    number: u32,
    encoded: &'a [u8],
}

/// A map's key, in the order of the generated types.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum MapKey<'a> {
    Integer(i128),
    Text(std::borrow::Cow<'a, str>),
}

macro_rules! of_either {
    ($($method:ident: $result:ty),*) => {$(
        pub(crate) fn $method(&self) -> $result {
            match self {
                Self::Field(field) => field.$method(),
                Self::Extension(extension) => extension.$method(),
            }
        }
    )*};
}

impl Member {
    of_either!(number: u32, kind: Kind, is_list: bool, is_map: bool, is_packed: bool);
    of_either!(is_group: bool, supports_presence: bool);

    pub(crate) fn numbered(message: &MessageDescriptor, number: u32) -> Option<Self> {
        let field = message.get_field(number).map(Self::Field);
        field.or_else(|| message.get_extension(number).map(Self::Extension))
    }

    /// Returns its name in JSON, where that of an extension is in brackets.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Field(field) => field.name(),
            Self::Extension(extension) => extension.json_name(),
        }
    }

    /// Returns where generated types encode it: by number, but a oneof by its lowest.
    pub(crate) fn position(&self) -> u32 {
        let Self::Field(field) = self else { return self.number() };
        let lowest =
            |oneof: prost_reflect::OneofDescriptor| oneof.fields().map(|it| it.number()).min();
        field.containing_oneof().and_then(lowest).unwrap_or(field.number())
    }

    /// Returns the key and the value of a map.
    pub(crate) fn entry(&self) -> Option<(MessageDescriptor, [Self; 2])> {
        let Kind::Message(entry) = self.is_map().then(|| self.kind())? else { return None };
        let parts = [entry.map_entry_key_field(), entry.map_entry_value_field()].map(Self::Field);
        Some((entry, parts))
    }

    /// Returns how one value of it is encoded.
    pub(crate) fn wire_type(&self) -> WireType {
        if self.is_group() { WireType::StartGroup } else { self.kind().wire_type() }
    }
}

impl Depth {
    pub(crate) fn deeper(self) -> Result<Self> {
        if self.0 < MOST_LEVELS {
            return Ok(Self(self.0 + 1));
        }
        let message = format!(
            "it nests messages more than {MOST_LEVELS} deep, so it could never be loaded; \
             in a Value, an object is three levels and a list two"
        );
        Err(Error::new(ErrorKind::TooLarge, message))
    }
}

impl<'a> Message<'a> {
    pub(crate) fn parse(descriptor: &MessageDescriptor, encoded: &'a [u8]) -> Result<Self> {
        Self::merge(descriptor, [Ok(Wire::Bytes(encoded))])
    }

    fn merge(
        descriptor: &MessageDescriptor,
        parts: impl IntoIterator<Item = Result<Wire<'a>>>,
    ) -> Result<Self> {
        let mut runs = Vec::new();
        for part in parts {
            let mut rest = part?.bytes()?;
            while !rest.is_empty() {
                let start = rest;
                let (number, ..) = take_field(&mut rest)?;
                while encoding::decode_key(&mut &*rest).is_ok_and(|(next, _)| next == number) {
                    take_field(&mut rest)?;
                }
                runs.push(Run { number, encoded: &start[..start.len() - rest.len()] });
            }
        }
        for oneof in descriptor.oneofs().filter(|oneof| oneof.fields().len() > 1) {
            let is_member = |run: &Run<'_>| oneof.fields().any(|it| it.number() == run.number);
            let Some(winner) = runs.iter().rfind(|run| is_member(run)).copied() else { continue };
            let loser = runs.iter().rposition(|run| is_member(run) && run.number != winner.number);
            let later = runs.split_off(loser.map_or(0, |last| last + 1));
            runs.retain(|run| !is_member(run));
            runs.extend(later);
        }
        runs.sort_by_key(|run| run.number);
        Ok(Self(runs))
    }

    pub(crate) fn numbers(&self) -> impl Iterator<Item = u32> {
        self.0.chunk_by(|a, b| a.number == b.number).map(|runs| runs[0].number)
    }

    pub(crate) fn has(&self, number: u32) -> bool {
        self.encoded(number).next().is_some()
    }

    /// Returns the occurrences of a field as they are, with their tags.
    pub(crate) fn encoded(&self, number: u32) -> impl Iterator<Item = &'a [u8]> {
        let from = &self.0[self.0.partition_point(|run| run.number < number)..];
        from.iter().take_while(move |run| run.number == number).map(|run| run.encoded)
    }

    /// Returns every value of a field, packed or not.
    pub(crate) fn values(&self, member: &Member) -> impl Iterator<Item = Result<Wire<'a>>> {
        let form = member.wire_type();
        let can_be_packed =
            member.is_list() && !matches!(form, WireType::LengthDelimited | WireType::StartGroup);
        let mut runs = self.encoded(member.number());
        let mut run: &[u8] = &[];
        let mut packed: &[u8] = &[];
        let mut next = move || loop {
            if !packed.is_empty() {
                return Wire::take(form, 0, &mut packed).map(Some).map_err(|_| malformed());
            }
            if run.is_empty() {
                let Some(next) = runs.next() else { return Ok(None) };
                run = next;
            }
            match take_field(&mut run)? {
                (_, found, value) if found == form => return Ok(Some(value)),
                (_, WireType::LengthDelimited, value) if can_be_packed => packed = value.bytes()?,
                _ => {
                    return Err(invalid(format!("the field {:?} has another type", member.name())));
                }
            }
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// Returns the value of a scalar field, which is zero or empty if it isn't there.
    pub(crate) fn scalar(&self, member: &Member) -> Result<Wire<'a>> {
        let default = match member.wire_type() {
            WireType::LengthDelimited => Wire::Bytes(&[]),
            _ => Wire::Number(0),
        };
        self.values(member).try_fold(default, |_, later| later)
    }

    /// Returns the message in a field, which is empty if it isn't there.
    pub(crate) fn message(&self, member: &Member, inner: &MessageDescriptor) -> Result<Self> {
        Self::merge(inner, self.values(member))
    }

    /// Returns a map's encoded entries in key order. Of those with one key, the last counts.
    pub(crate) fn entries(&self, map: &Member) -> Result<Vec<(MapKey<'a>, &'a [u8])>> {
        let Some((entry, [key, _])) = map.entry() else { return Ok(Vec::new()) };
        let mut entries = Vec::new();
        for encoded in self.values(map) {
            let encoded = encoded?.bytes()?;
            let key = match Self::parse(&entry, encoded)?.scalar(&key)? {
                Wire::Number(bits) => MapKey::Integer(integer(&key.kind(), bits)),
                Wire::Bytes(bytes) => MapKey::Text(text(bytes)?.into()),
            };
            entries.push((key, encoded));
        }
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Ok(entries)
    }
}

/// Returns the integer, bool or enum that the bits stand for.
pub(crate) fn integer(kind: &Kind, bits: u64) -> i128 {
    let zigzag = |bits: u64| i128::from(bits >> 1) ^ -i128::from(bits & 1);
    match kind {
        Kind::Bool => (bits != 0).into(),
        Kind::Int32 | Kind::Sfixed32 | Kind::Enum(_) => (bits as i32).into(),
        Kind::Uint32 | Kind::Fixed32 => (bits as u32).into(),
        Kind::Int64 | Kind::Sfixed64 => bits.cast_signed().into(),
        Kind::Sint32 => zigzag((bits as u32).into()),
        Kind::Sint64 => zigzag(bits),
        _ => bits.into(),
    }
}

/// The inverse of [`integer`], unless the kind has no such value.
pub(crate) fn bits_of(kind: &Kind, value: i128) -> Option<u64> {
    let bits = match kind {
        Kind::Sint32 | Kind::Sint64 => (value << 1 ^ value >> 127) as u64,
        _ => value as u64,
    };
    (integer(kind, bits) == value).then_some(bits)
}

pub(crate) fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| invalid("a string isn't valid UTF-8"))
}

pub(crate) fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRecord, cause)
}

fn malformed() -> Error {
    invalid("it isn't valid protobuf")
}

fn take_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, WireType, Wire<'a>)> {
    let (number, form) = encoding::decode_key(rest).map_err(|_| malformed())?;
    Ok((number, form, Wire::take(form, number, rest).map_err(|_| malformed())?))
}

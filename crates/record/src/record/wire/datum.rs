//! One value, between its three forms: in a record, in a key, and in a caller's hands.

use lodger_schema::{Column, Path, Scalar, Term, Value};
use prost::Message;
use prost::encoding::{self, WireType};
use prost_types::{Duration, Timestamp};

use super::fields::{RECORD, Wire, put_bytes, wire_type};
use super::function;
use crate::error::{Error, OrCorrupt, Result};
use crate::kv::tuple::{Desc, Element, Pack, Unpacker};

const NANOS: i128 = 1_000_000_000;

/// A value as a key sees it. Enums are numbers, and times are nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Datum<'a> {
    Null,
    Bool(bool),
    Int(i128),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl<'a> Datum<'a> {
    pub(super) fn read(scalar: &Scalar, wire: Wire<'a>) -> Result<Self> {
        let unzigzag = |bits: u64| (bits >> 1).cast_signed() ^ -(bits & 1).cast_signed();
        Ok(match scalar {
            Scalar::Bool => Self::Bool(wire.number()? != 0),
            Scalar::Int32 | Scalar::Sfixed32 | Scalar::Enum(_) => {
                Self::Int((wire.number()? as i32).into())
            }
            Scalar::Int64 | Scalar::Sfixed64 => Self::Int(wire.number()?.cast_signed().into()),
            Scalar::Uint32 | Scalar::Fixed32 => Self::Int((wire.number()? as u32).into()),
            Scalar::Uint64 | Scalar::Fixed64 => Self::Int(wire.number()?.into()),
            Scalar::Sint32 | Scalar::Sint64 => Self::Int(unzigzag(wire.number()?).into()),
            Scalar::Float => Self::Float(f32::from_bits(wire.number()? as u32).into()),
            Scalar::Double => Self::Float(f64::from_bits(wire.number()?)),
            Scalar::String => Self::Text(str::from_utf8(wire.bytes()?).or_corrupt(RECORD)?),
            Scalar::Bytes | Scalar::Any => Self::Bytes(wire.bytes()?),
            // The two messages have the same fields.
            Scalar::Timestamp | Scalar::Duration => {
                let time = Duration::decode(wire.bytes()?).or_corrupt(RECORD)?;
                Self::time(time.seconds, time.nanos)
            }
        })
    }

    /// The value of a field without presence that the record leaves out.
    pub(crate) fn default_of(scalar: &Scalar) -> Self {
        match scalar {
            Scalar::Bool => Self::Bool(false),
            Scalar::Float | Scalar::Double => Self::Float(0.0),
            Scalar::String => Self::Text(""),
            Scalar::Bytes => Self::Bytes(&[]),
            Scalar::Enum(values) => Self::Int(values.default_value().number().into()),
            _ => Self::Int(0),
        }
    }

    pub(crate) fn of(value: &'a Value) -> Self {
        match value {
            Value::Bool(value) => Self::Bool(*value),
            Value::Int(value) => Self::Int(*value),
            Value::Float(value) => Self::Float(*value),
            Value::String(text) => Self::Text(text),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::Timestamp(time) => Self::time(time.seconds, time.nanos),
            Value::Duration(time) => Self::time(time.seconds, time.nanos),
            _ => Self::Null,
        }
    }

    fn time(seconds: i64, nanos: i32) -> Self {
        Self::Int(i128::from(seconds) * NANOS + i128::from(nanos))
    }

    /// Enums stay numbers.
    pub(crate) fn to_value(self, scalar: &Scalar) -> Value {
        let whole = |seconds: i128| seconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        match (self, scalar) {
            (Self::Int(time), Scalar::Timestamp) => {
                let seconds = time.div_euclid(NANOS);
                let nanos = time.rem_euclid(NANOS);
                Timestamp { seconds: whole(seconds), nanos: nanos as i32 }.into()
            }
            (Self::Int(time), Scalar::Duration) => {
                Duration { seconds: whole(time / NANOS), nanos: (time % NANOS) as i32 }.into()
            }
            (Self::Null, _) => Value::Null,
            (Self::Bool(value), _) => value.into(),
            (Self::Int(value), _) => value.into(),
            (Self::Float(value), _) => value.into(),
            (Self::Text(text), _) => text.into(),
            (Self::Bytes(bytes), _) => bytes.into(),
        }
    }

    /// Enums get their names, as callers expect them.
    pub(crate) fn present(self, scalar: &Scalar) -> Value {
        if let (Self::Int(number), Scalar::Enum(values)) = (self, scalar)
            && let Some(known) = number.try_into().ok().and_then(|number| values.get_value(number))
        {
            return known.name().into();
        }
        self.to_value(scalar)
    }

    pub(crate) fn pack_column(self, descending: bool, out: &mut Vec<u8>) {
        if descending { Desc(self).pack_into(out) } else { self.pack_into(out) }
    }

    /// Appends the value to a record as the field at `path`, which crosses no list.
    pub(crate) fn write(self, path: &Path, scalar: &Scalar, out: &mut Vec<u8>) {
        let Some((leaf, parents)) = path.steps().split_last() else { return };
        let start = out.len();
        let mut put_number = |bits: u64| {
            encoding::encode_key(leaf.number, wire_type(scalar), out);
            match wire_type(scalar) {
                WireType::ThirtyTwoBit => out.extend((bits as u32).to_le_bytes()),
                WireType::SixtyFourBit => out.extend(bits.to_le_bytes()),
                _ => encoding::encode_varint(bits, out),
            }
        };
        match (self, scalar) {
            (Self::Null, _) => return,
            (Self::Bool(value), _) => put_number(value.into()),
            (Self::Int(_), Scalar::Timestamp | Scalar::Duration) => match self.to_value(scalar) {
                Value::Timestamp(time) => put_bytes(leaf.number, &time.encode_to_vec(), out),
                Value::Duration(time) => put_bytes(leaf.number, &time.encode_to_vec(), out),
                _ => return,
            },
            (Self::Int(value), Scalar::Sint32 | Scalar::Sint64) => {
                put_number((value << 1 ^ value >> 127) as u64);
            }
            (Self::Int(value), _) => put_number(value as u64),
            (Self::Float(value), Scalar::Float) => put_number((value as f32).to_bits().into()),
            (Self::Float(value), _) => put_number(value.to_bits()),
            (Self::Text(text), _) => put_bytes(leaf.number, text.as_bytes(), out),
            (Self::Bytes(bytes), _) => put_bytes(leaf.number, bytes, out),
        }
        for parent in parents.iter().rev() {
            put_bytes(parent.number, &out.split_off(start), out);
        }
    }

    /// Calls `read` with the next column of a stored key.
    pub(crate) fn unpack<T>(
        input: &mut Unpacker<'_>,
        read: impl FnOnce(Datum<'_>) -> T,
    ) -> Result<T> {
        let element = input.read_either_way().or_corrupt("a stored key")?;
        Ok(read(match &element {
            Element::Null => Datum::Null,
            Element::Bool(value) => Datum::Bool(*value),
            Element::Int(value) => Datum::Int(*value),
            Element::Double(value) => Datum::Float(*value),
            Element::String(text) => Datum::Text(text),
            Element::Bytes(bytes) => Datum::Bytes(bytes),
            _ => return Err(Error::corrupt("a stored key")),
        }))
    }
}

impl Pack for Datum<'_> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Null => Element::Null.pack_into(out),
            Self::Bool(value) => value.pack_into(out),
            Self::Int(value) => value.pack_into(out),
            // Values that are equal must have one key. All NaNs count as one, above infinity.
            Self::Float(value) if value.is_nan() => f64::from_bits(0x7ff8 << 48).pack_into(out),
            Self::Float(value) => (value + 0.0).pack_into(out),
            Self::Text(text) => text.pack_into(out),
            Self::Bytes(bytes) => bytes.pack_into(out),
        }
    }
}

/// Returns a caller's value as `term` would hold it, or why it can't.
pub(crate) fn operand(term: &Term, value: Value) -> Result<Value> {
    let value =
        term.scalar.accept(value).map_err(|cause| Error::invalid(format!("{term}: {cause}")))?;
    Ok(match value {
        // The field holds the float that is nearest to 0.1, so that is what 0.1 must find.
        Value::Float(wide) if term.scalar == Scalar::Float && (wide as f32).is_finite() => {
            (wide as f32).into()
        }
        Value::String(_) if let Some(function) = function::built_in(term)? => function(&[value])?,
        value => value,
    })
}

/// Packs a value for each of `columns`. `what` names them in an error.
pub(crate) fn pack_columns(what: &str, columns: &[Column], values: Vec<Value>) -> Result<Vec<u8>> {
    if values.len() != columns.len() {
        let names: Vec<String> = columns.iter().map(|column| column.term.to_string()).collect();
        let wanted = names.join(", ");
        let given = values.len();
        return Err(Error::invalid(match columns {
            [] => format!("there is no {what}, so it takes no values, but got {given}"),
            _ => format!("the {what} takes a value for each of ({wanted}), but got {given}"),
        }));
    }
    let mut packed = Vec::with_capacity(32);
    for (column, value) in columns.iter().zip(values) {
        Datum::of(&operand(&column.term, value)?).pack_column(column.descending, &mut packed);
    }
    Ok(packed)
}

pub(crate) fn unpack_value(scalar: &Scalar, input: &mut Unpacker<'_>) -> Result<Value> {
    Datum::unpack(input, |datum| datum.present(scalar))
}

/// Reads a value for each of `columns` from the front of `packed`.
pub(crate) fn unpack_values(columns: &[Column], packed: &[u8]) -> Result<Vec<Value>> {
    let mut input = Unpacker::new(packed);
    let mut values = Vec::with_capacity(columns.len());
    for column in columns {
        values.push(unpack_value(&column.term.scalar, &mut input)?);
    }
    Ok(values)
}

/// Shows packed columns in a message, such as `("work", 7)`.
pub(crate) fn describe(columns: &[Column], packed: &[u8]) -> String {
    match unpack_values(columns, packed) {
        Ok(values) => {
            format!("({})", values.iter().map(Value::to_string).collect::<Vec<_>>().join(", "))
        }
        Err(_) => format!("(\"{}\")", packed.escape_ascii()),
    }
}

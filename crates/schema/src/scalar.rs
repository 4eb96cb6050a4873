//! The types that a column can have.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::{EnumDescriptor, Kind};

use crate::{Value, unknown};

/// A type whose values have an order, and so can be part of a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "these are protobuf's own names")]
pub enum Scalar {
    Bool,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Float,
    Double,
    String,
    Bytes,
    Enum(EnumDescriptor),
    Timestamp,
    Duration,
    /// Whatever an application's key function returns.
    Any,
}

impl Scalar {
    pub(crate) fn of(kind: &Kind) -> Option<Self> {
        Some(match kind {
            Kind::Bool => Self::Bool,
            Kind::Int32 => Self::Int32,
            Kind::Int64 => Self::Int64,
            Kind::Uint32 => Self::Uint32,
            Kind::Uint64 => Self::Uint64,
            Kind::Sint32 => Self::Sint32,
            Kind::Sint64 => Self::Sint64,
            Kind::Fixed32 => Self::Fixed32,
            Kind::Fixed64 => Self::Fixed64,
            Kind::Sfixed32 => Self::Sfixed32,
            Kind::Sfixed64 => Self::Sfixed64,
            Kind::Float => Self::Float,
            Kind::Double => Self::Double,
            Kind::String => Self::String,
            Kind::Bytes => Self::Bytes,
            Kind::Enum(values) => Self::Enum(values.clone()),
            Kind::Message(message) => match message.full_name() {
                "google.protobuf.Timestamp" => Self::Timestamp,
                "google.protobuf.Duration" => Self::Duration,
                _ => return None,
            },
        })
    }

    /// Returns the width of an integer type, in bits.
    pub fn integer_bits(&self) -> Option<u32> {
        match self {
            Self::Int32 | Self::Uint32 | Self::Sint32 | Self::Fixed32 | Self::Sfixed32 => Some(32),
            Self::Int64 | Self::Uint64 | Self::Sint64 | Self::Fixed64 | Self::Sfixed64 => Some(64),
            _ => None,
        }
    }

    /// Whether values of the two types can share a column.
    pub fn sorts_with(&self, other: &Self) -> bool {
        self == other || (self.integer_bits().is_some() && other.integer_bits().is_some())
    }

    /// Returns `value` as this type, or why it isn't one. Null is a value of every type.
    ///
    /// An integer may lie outside the type's range: it then equals no stored value, and sorts where it should.
    pub fn accept(&self, value: Value) -> Result<Value, String> {
        match (self, &value) {
            (Self::Any, _)
            | (_, Value::Null)
            | (Self::Bool, Value::Bool(_))
            | (Self::Enum(_), Value::Int(_))
            | (Self::Float | Self::Double, Value::Float(_))
            | (Self::String, Value::String(_))
            | (Self::Bytes, Value::Bytes(_))
            | (Self::Timestamp, Value::Timestamp(_))
            | (Self::Duration, Value::Duration(_)) => Ok(value),
            (_, Value::Int(_)) if self.integer_bits().is_some() => Ok(value),
            (Self::Float | Self::Double, Value::Int(int)) => Ok(Value::Float(*int as f64)),
            (Self::Enum(values), Value::String(name)) => match values.get_value_by_name(name) {
                Some(known) => Ok(known.number().into()),
                None => name.parse().map(Value::Int).map_err(|_| {
                    unknown(
                        values.full_name(),
                        "value",
                        name,
                        values.values().map(|known| known.name().to_owned()),
                    )
                }),
            },
            (_, Value::String(text)) if let Some(parsed) = self.parse(text) => Ok(parsed),
            _ => Err(format!("{value} is not {}", self.describe())),
        }
    }

    fn parse(&self, text: &str) -> Option<Value> {
        match self {
            Self::Bool => text.to_ascii_lowercase().parse().ok().map(Value::Bool),
            Self::Float | Self::Double => text.parse().ok().map(Value::Float),
            Self::Bytes => BASE64_STANDARD.decode(text).ok().map(Value::Bytes),
            Self::Timestamp => text.parse().ok().map(Value::Timestamp),
            Self::Duration => text.parse().ok().map(Value::Duration),
            _ => text.parse().ok().map(Value::Int),
        }
    }

    fn describe(&self) -> &'static str {
        match self {
            Self::Bool => "true or false",
            Self::Float | Self::Double => "a number",
            Self::String => "a string",
            Self::Bytes => "bytes, or base64 text",
            Self::Enum(_) => "an enum's name or number",
            Self::Timestamp => "a time such as 2026-01-31T12:00:00Z",
            Self::Duration => "a duration such as 1.5s",
            _ => "an integer",
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enum(values) => f.write_str(values.full_name()),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

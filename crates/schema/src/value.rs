//! One value of a key or a filter.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_types::{Duration, Timestamp};

/// A value of any type that a key can hold.
///
/// Where a value is given for a field, a string is read as that field's type, as in JSON: `"17"`,
/// `"true"`, an enum's name, an RFC 3339 time, `"1.5s"`, or base64. Enums come back by name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A field that is unset.
    Null,
    /// A `bool`.
    Bool(bool),
    /// An integer of any width, or an enum's number.
    Int(i128),
    /// A `float` or `double`.
    Float(f64),
    /// A `string`.
    String(String),
    /// `bytes`.
    Bytes(Vec<u8>),
    /// A `google.protobuf.Timestamp`.
    Timestamp(Timestamp),
    /// A `google.protobuf.Duration`.
    Duration(Duration),
}

impl Value {
    /// Returns the text of a string, or the name of an enum's value.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// Returns an integer, if it fits in `T`.
    ///
    /// ```
    /// # use lodger_schema::Value;
    /// assert_eq!((Value::from(300).as_int(), Value::from(300).as_int::<u8>()), (Some(300_u32), None));
    /// ```
    pub fn as_int<T: TryFrom<i128>>(&self) -> Option<T> {
        if let Self::Int(value) = self { T::try_from(*value).ok() } else { None }
    }

    /// Returns text that tells the value from every other of its type, in any version of Rust.
    pub(crate) fn exact_text(&self) -> String {
        match self {
            Self::String(text) => text.clone(),
            Self::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
            Self::Float(value) => value.to_bits().to_string(),
            other => other.to_string(),
        }
    }
}

macro_rules! conversions {
    ($($variant:ident: $($source:ty),+;)*) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)*};
}

conversions! {
    Bool: bool;
    Int: i32, i64, i128, u32, u64;
    Float: f32, f64;
    String: String, &String, &str;
    Bytes: Vec<u8>, &[u8];
    Timestamp: Timestamp;
    Duration: Duration;
}

impl From<&Vec<u8>> for Value {
    fn from(bytes: &Vec<u8>) -> Self {
        Self::Bytes(bytes.clone())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Shows the value on one line, with text quoted, escaped and cut to a readable length.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut quoted = |text: &str| match text.char_indices().nth(80) {
            Some((cut, _)) => write!(f, "{:?}…", &text[..cut]),
            None => write!(f, "{text:?}"),
        };
        match self {
            Self::String(text) => quoted(text),
            Self::Bytes(bytes) => quoted(&BASE64_STANDARD.encode(bytes)),
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Timestamp(time) => time.fmt(f),
            Self::Duration(time) => time.fmt(f),
        }
    }
}

/// Serializes as proto3's JSON mapping does, except that every integer is a number.
impl serde::Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => out.serialize_none(),
            Self::Bool(value) => out.serialize_bool(*value),
            Self::Int(value) => out.serialize_i128(*value),
            Self::Float(value) if value.is_finite() => out.serialize_f64(*value),
            Self::Float(value) if value.is_nan() => out.serialize_str("NaN"),
            Self::Float(value) => {
                out.serialize_str(if *value < 0.0 { "-Infinity" } else { "Infinity" })
            }
            Self::String(text) => out.serialize_str(text),
            Self::Bytes(bytes) => out.serialize_str(&BASE64_STANDARD.encode(bytes)),
            Self::Timestamp(time) => out.collect_str(time),
            Self::Duration(time) => out.collect_str(time),
        }
    }
}

//! Reading one value that isn't a message.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use prost_reflect::{EnumDescriptor, Kind, Syntax};

use super::names::find_value;
use super::read::opened;
use super::{Decimal, ENUM_NUMBER, Json, parse_float};
use crate::error::Result;
use crate::record::wire::Wire;
use crate::record::wire::message::{bits_of, invalid};

/// The NaNs that `"NaN"` stands for. Rust doesn't promise the bits of its own.
pub(super) const FLOAT_NAN: u64 = 0x7fc0_0000;
pub(super) const DOUBLE_NAN: u64 = 0x7ff8_0000_0000_0000;

pub(super) const NULL_VALUE: &str = "google.protobuf.NullValue";

pub(super) enum Scalar<'a> {
    Bits(u64),
    Text(Cow<'a, str>),
    Bytes(Vec<u8>),
}

impl<'a> Scalar<'a> {
    pub(super) fn read(kind: &Kind, json: Json<'a>) -> Result<Self> {
        let json = json.unwrapped();
        Ok(Self::Bits(match (kind, json) {
            (Kind::String, Json::String(text)) => return Ok(Self::Text(text)),
            (Kind::String, Json::Number(digits)) => return Ok(Self::Text(digits.into())),
            (Kind::String, json) => return Err(json.is_not("a string")),
            (Kind::Bytes, json) => return bytes(&json).map(Self::Bytes),
            (Kind::Bool, json) => boolean(&json)?.into(),
            (Kind::Enum(values), json) => enum_value(kind, values, &json)?,
            (Kind::Float, json) => float::<f32>(&json, FLOAT_NAN, |it| it.to_bits().into())?,
            (Kind::Double, json) => float::<f64>(&json, DOUBLE_NAN, f64::to_bits)?,
            (_, json) => integer(kind, &json)?,
        }))
    }

    pub(super) fn wire(&self) -> Wire<'_> {
        match self {
            Self::Bits(bits) => Wire::Number(*bits),
            Self::Text(text) => Wire::Bytes(text.as_bytes()),
            Self::Bytes(bytes) => Wire::Bytes(bytes),
        }
    }
}

/// Other programs can't load a number that a closed enum doesn't have.
pub(super) fn is_closed(values: &EnumDescriptor) -> bool {
    values.parent_file().syntax() == Syntax::Proto2
}

fn text_of<'j>(json: &'j Json<'_>) -> Option<&'j str> {
    match json {
        Json::Number(digits) => Some(digits),
        Json::String(text) => Some(text),
        _ => None,
    }
}

fn integer(kind: &Kind, json: &Json<'_>) -> Result<u64> {
    let number = text_of(json).and_then(Decimal::parse).ok_or_else(|| json.is_not("a number"))?;
    if !number.is_whole() {
        return Err(json.is_not("a whole number"));
    }
    let bits = number.scaled(0).and_then(|value| bits_of(kind, value));
    bits.ok_or_else(|| invalid(format!("{json} is outside the range of {kind:?}")))
}

fn float<F>(json: &Json<'_>, nan: u64, to_bits: fn(F) -> u64) -> Result<u64>
where
    F: FromStr + LowerExp + Into<f64> + Copy,
{
    let text = text_of(json).ok_or_else(|| json.is_not("a number"))?;
    let name = if nan == FLOAT_NAN { "float" } else { "double" };
    if let Some(hex) = text.strip_prefix("NaN(0x").and_then(|rest| rest.strip_suffix(')')) {
        let is_nan = |&bits: &u64| match nan {
            FLOAT_NAN => u32::try_from(bits).is_ok_and(|bits| f32::from_bits(bits).is_nan()),
            _ => f64::from_bits(bits).is_nan(),
        };
        return u64::from_str_radix(hex, 16)
            .ok()
            .filter(is_nan)
            .ok_or_else(|| json.is_not("a NaN"));
    }
    match text.parse::<F>() {
        Ok(value) if value.into().is_nan() => Ok(nan),
        Ok(infinity) if text.ends_with(char::is_alphabetic) => Ok(to_bits(infinity)),
        Ok(_) => parse_float(text)
            .map(to_bits)
            .map_err(|it| invalid(format!("{json} {it} for a {name}"))),
        Err(_) => Err(json.is_not("a number")),
    }
}

fn boolean(json: &Json<'_>) -> Result<bool> {
    let word = text_of(json).filter(|text| text.len() <= 5).map(str::to_ascii_lowercase);
    match (json, word.as_deref()) {
        (&Json::Bool(value), _) => Ok(value),
        (_, Some("true" | "t" | "yes" | "y" | "1" | "1.0")) => Ok(true),
        (_, Some("false" | "f" | "no" | "n" | "0" | "0.0")) => Ok(false),
        _ => Err(json.is_not("true or false")),
    }
}

fn enum_value(kind: &Kind, values: &EnumDescriptor, json: &Json<'_>) -> Result<u64> {
    if let Some((_, number)) =
        opened(json, '{')?.marked('@').filter(|(name, _)| name == ENUM_NUMBER)
    {
        return integer(kind, &number);
    }
    let bits = match json {
        Json::Null if values.full_name() == NULL_VALUE => 0,
        Json::String(name) if Decimal::parse(name).is_none() => {
            i64::from(find_value(values, name).map_err(invalid)?).cast_unsigned()
        }
        Json::String(_) | Json::Number(_) => integer(kind, json)?,
        _ => return Err(json.is_not(&format!("a value of {}", values.full_name()))),
    };
    if is_closed(values) && values.get_value(bits as i32).is_none() {
        return Err(invalid(format!("the closed enum {} has no value {json}", values.full_name())));
    }
    Ok(bits)
}

pub(super) fn bytes(json: &Json<'_>) -> Result<Vec<u8>> {
    let Json::String(text) = json else { return Err(json.is_not("base64 text")) };
    let alphabet =
        if text.contains(['-', '_']) { BASE64_URL_SAFE_NO_PAD } else { BASE64_STANDARD_NO_PAD };
    alphabet.decode(text.trim_end_matches('=')).map_err(|_| json.is_not("base64 text"))
}

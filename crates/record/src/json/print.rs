//! Serializing an encoded message, with the field names of the `.proto` and default values shown.

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::{EnumDescriptor, Kind, MessageDescriptor};
use serde::ser::{self, Serialize, SerializeMap, SerializeSeq, Serializer};

use super::scalar::{DOUBLE_NAN, FLOAT_NAN, NULL_VALUE, is_closed};
use super::time::{print_duration, print_timestamp};
use super::well_known::{NULL, NUMBER, STRUCT, WellKnown, parse_paths, part, type_at};
use super::{ANY_TYPE, BINARY, ENUM_NUMBER};
use crate::error::Result;
use crate::record::wire::message::{Depth, MapKey, Member, Message, integer, text};
use crate::record::wire::{Encoder, Wire};

pub(crate) struct Printed<'p> {
    pub(crate) descriptor: &'p MessageDescriptor,
    pub(crate) message: &'p Message<'p>,
    pub(crate) depth: Depth,
}

/// One field of a message.
struct Field<'p>(&'p Printed<'p>, &'p Member);

/// A value of a field, or an element of a list.
struct One<'p> {
    kind: &'p Kind,
    value: Wire<'p>,
    depth: Depth,
}

/// How a message is shown.
enum Form<'p> {
    Fields,
    Text(String),
    Only(Member),
    Any { url: &'p str, inner: MessageDescriptor, contents: Message<'p> },
    EmptyAny,
    Binary(Vec<u8>),
}

/// Hands our error to serde.
fn checked<T, E: ser::Error>(outcome: Result<T>) -> Result<T, E> {
    outcome.map_err(E::custom)
}

impl Serialize for Printed<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match checked(self.form())? {
            Form::Fields => {
                let mut object = out.serialize_map(None)?;
                self.put_fields(&mut object)?;
                object.end()
            }
            Form::Text(text) => out.serialize_str(&text),
            Form::Only(member) => Field(self, &member).serialize(out),
            Form::Any { url, inner, contents } => {
                let depth = checked(self.depth.deeper())?;
                let contents = Printed { descriptor: &inner, message: &contents, depth };
                let mut object = out.serialize_map(None)?;
                object.serialize_entry(ANY_TYPE, url)?;
                match WellKnown::of(&inner) {
                    Some(_) => object.serialize_entry("value", &contents)?,
                    None => contents.put_fields(&mut object)?,
                }
                object.end()
            }
            Form::EmptyAny => out.serialize_map(Some(0))?.end(),
            Form::Binary(bytes) => out
                .collect_map([(BINARY, Base64Display::new(&bytes, &BASE64_STANDARD).to_string())]),
        }
    }
}

impl<'p> Printed<'p> {
    fn put_fields<M: SerializeMap>(&self, object: &mut M) -> Result<(), M::Error> {
        let fields = self.descriptor.fields().map(Member::Field);
        let mut members = fields.chain(self.descriptor.extensions().map(Member::Extension));
        members.try_for_each(|member| {
            let is_always_shown = matches!(member, Member::Field(_)) && !member.supports_presence();
            if is_always_shown || self.message.has(member.number()) {
                object.serialize_entry(member.name(), &Field(self, &member))?;
            }
            Ok(())
        })
    }

    fn form(&self) -> Result<Form<'p>> {
        let Some(well_known) = WellKnown::of(self.descriptor) else { return Ok(Form::Fields) };
        let usual = match well_known {
            WellKnown::Timestamp => {
                print_timestamp(self.integer(1)?, self.integer(2)?).map(Form::Text)
            }
            WellKnown::Duration => {
                print_duration(self.integer(1)?, self.integer(2)?).map(Form::Text)
            }
            WellKnown::FieldMask => self.paths()?.map(Form::Text),
            WellKnown::Any => self.any()?,
            WellKnown::Value => self.kind_of_value()?.map(Form::Only),
            WellKnown::Wrapper if self.looks_binary()? => None,
            WellKnown::Wrapper => Some(Form::Only(part(self.descriptor, 1)?)),
        };
        usual.map_or_else(|| self.encoded().map(Form::Binary), Ok)
    }

    /// Returns what reading its JSON would give.
    fn encoded(&self) -> Result<Vec<u8>> {
        let mut encoder = Encoder { drops_unknown_fields: true, ..Encoder::default() };
        encoder.copy(self.descriptor, self.message, self.depth)?;
        Ok(encoder.out)
    }

    fn scalar(&self, number: u32) -> Result<Wire<'p>> {
        self.message.scalar(&part(self.descriptor, number)?)
    }

    fn integer(&self, number: u32) -> Result<i128> {
        Ok(integer(&part(self.descriptor, number)?.kind(), self.scalar(number)?.number()?))
    }

    fn paths(&self) -> Result<Option<String>> {
        let member = part(self.descriptor, 1)?;
        let paths: Vec<&str> =
            self.message.values(&member).map(|path| text(path?.bytes()?)).collect::<Result<_>>()?;
        let mut shown = String::new();
        for (place, word) in paths.join(",").split('_').enumerate() {
            let mut letters = word.chars();
            shown.extend(letters.by_ref().take(place.min(1)).map(|it| it.to_ascii_uppercase()));
            shown.extend(letters);
        }
        Ok((parse_paths(&shown) == paths && !shown.trim_ascii_start().starts_with('{'))
            .then_some(shown))
    }

    /// An `Any` holds bytes, so it is taken apart only if putting it together would give the same.
    fn any(&self) -> Result<Option<Form<'p>>> {
        let url = text(self.scalar(1)?.bytes()?)?;
        let value = self.scalar(2)?.bytes()?;
        if url.is_empty() && value.is_empty() {
            return Ok(Some(Form::EmptyAny));
        }
        let opened = || {
            let inner = type_at(self.descriptor, url)?;
            let contents = Message::parse(&inner, value).ok()?;
            let depth = self.depth.deeper().ok()?;
            let again = Printed { descriptor: &inner, message: &contents, depth }.encoded().ok()?;
            (again == value).then_some(Form::Any { url, inner, contents })
        };
        Ok(opened())
    }

    fn kind_of_value(&self) -> Result<Option<Member>> {
        let kind = self.message.numbers().find_map(|it| Member::numbered(self.descriptor, it));
        let Some(member) = kind else { return Ok(None) };
        let has_form = match (member.number(), member.kind()) {
            (NULL, _) => self.integer(NULL)? == 0,
            (NUMBER, _) => f64::from_bits(self.scalar(NUMBER)?.number()?).is_finite(),
            (STRUCT, Kind::Message(inner)) => {
                let message = self.message.message(&member, &inner)?;
                !Printed { descriptor: &inner, message: &message, depth: self.depth }
                    .looks_binary()?
            }
            _ => true,
        };
        Ok(has_form.then_some(member))
    }

    /// Whether it is a `Struct` that would be taken for the binary form of another.
    fn looks_binary(&self) -> Result<bool> {
        let member = part(self.descriptor, 1)?;
        if !member.is_map() || self.message.values(&member).nth(1).is_some() {
            return Ok(false);
        }
        Ok(matches!(&self.message.entries(&member)?[..], [(MapKey::Text(key), _)] if key == BINARY))
    }
}

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self(&Printed { message, depth, .. }, member) = *self;
        if let Some((entry, [key, value])) = member.entry() {
            let mut object = out.serialize_map(None)?;
            for (name, encoded) in checked(message.entries(member))? {
                let name = match name {
                    MapKey::Integer(number) if key.kind() == Kind::Bool => {
                        (number != 0).to_string().into()
                    }
                    MapKey::Integer(number) => number.to_string().into(),
                    MapKey::Text(text) => text,
                };
                let message = &checked(Message::parse(&entry, encoded))?;
                let entry =
                    Printed { descriptor: &entry, message, depth: checked(depth.deeper())? };
                object.serialize_entry(&name, &Field(&entry, &value))?;
            }
            return object.end();
        }
        match &member.kind() {
            kind if member.is_list() => {
                let mut list = out.serialize_seq(None)?;
                for value in message.values(member) {
                    list.serialize_element(&One { kind, value: checked(value)?, depth })?;
                }
                list.end()
            }
            Kind::Message(descriptor) => {
                let message = &checked(message.message(member, descriptor))?;
                Printed { descriptor, message, depth: checked(depth.deeper())? }.serialize(out)
            }
            kind => One { kind, value: checked(message.scalar(member))?, depth }.serialize(out),
        }
    }
}

impl Serialize for One<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let bits = match (self.kind, self.value) {
            (Kind::Message(descriptor), Wire::Bytes(encoded)) => {
                let message = &checked(Message::parse(descriptor, encoded))?;
                let depth = checked(self.depth.deeper())?;
                return Printed { descriptor, message, depth }.serialize(out);
            }
            (Kind::String, Wire::Bytes(bytes)) => return out.serialize_str(checked(text(bytes))?),
            (_, Wire::Bytes(bytes)) => {
                return out.collect_str(&Base64Display::new(bytes, &BASE64_STANDARD));
            }
            (_, Wire::Number(bits)) => bits,
        };
        let float = f32::from_bits(bits as u32);
        let double = f64::from_bits(bits);
        match self.kind {
            Kind::Bool => out.serialize_bool(bits != 0),
            Kind::Float if float.is_finite() => out.serialize_f32(float),
            Kind::Float => out.serialize_str(&spelled_out(float.into(), bits, FLOAT_NAN)),
            Kind::Double if double.is_finite() => out.serialize_f64(double),
            Kind::Double => out.serialize_str(&spelled_out(double, bits, DOUBLE_NAN)),
            Kind::Enum(values) => put_enum(values, bits as i32, out),
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 | Kind::Uint32 | Kind::Fixed32 => {
                out.serialize_i64(integer(self.kind, bits) as i64)
            }
            // Many readers of JSON would round a number of 64 bits.
            kind => out.collect_str(&integer(kind, bits)),
        }
    }
}

fn spelled_out(not_finite: f64, bits: u64, usual_nan: u64) -> String {
    match not_finite {
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        _ if bits == usual_nan => "NaN".to_owned(),
        _ => format!("NaN({bits:#x})"),
    }
}

fn put_enum<S: Serializer>(
    values: &EnumDescriptor,
    number: i32,
    out: S,
) -> Result<S::Ok, S::Error> {
    match values.get_value(number) {
        Some(_) if values.full_name() == NULL_VALUE => out.serialize_none(),
        Some(value) => out.serialize_str(value.name()),
        None if is_closed(values) => out.collect_map([(ENUM_NUMBER, number)]),
        None => out.serialize_i32(number),
    }
}

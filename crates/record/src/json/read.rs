//! Turning JSON into a record's [canonical](crate::record::wire::canonical) encoding.

use std::borrow::Cow;

use lodger_schema::unknown;
use prost_reflect::{Kind, MessageDescriptor};
use prost_types::Timestamp;

use super::raw::Members;
use super::scalar::{NULL_VALUE, Scalar};
use super::well_known::WellKnown;
use super::{Json, find_field, parse_timestamp, quoted};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::RECORD_BYTES;
use crate::record::wire::message::{Depth, MapKey, Member, integer, invalid};
use crate::record::wire::{Encoder, check_required};

/// What an importer decides, where JSON alone doesn't.
pub trait Dialect {
    /// Reads a time that isn't in RFC 3339, from the text of a string or a number.
    fn time(&mut self, text: &str) -> Result<Timestamp, String>;

    /// Meets a field that the schema lacks, as `cause` says. If it returns `Ok`, that is left out.
    fn unknown_field(&mut self, cause: &dyn Fn() -> String) -> Result<(), String>;

    /// Meets a value other than null, in the field that these numbers lead to.
    fn value_at(&mut self, _path: &[u32]) {}
}

/// Takes only proto3's own times.
#[derive(Default)]
pub(crate) struct Standard {
    pub(crate) ignores_unknown: bool,
}

impl Dialect for Standard {
    fn time(&mut self, text: &str) -> Result<Timestamp, String> {
        Err(format!("{} is not a time such as 2026-01-31T12:00:00Z", quoted(text)))
    }

    fn unknown_field(&mut self, cause: &dyn Fn() -> String) -> Result<(), String> {
        if self.ignores_unknown { Ok(()) } else { Err(cause()) }
    }
}

pub(super) struct Reader<'d> {
    dialect: &'d mut dyn Dialect,
    /// The fields on the way to the value that is being read. After an error they say where that was.
    path: Vec<u32>,
    places: Vec<Place>,
}

enum Place {
    Field(Member),
    Element(usize),
    Key(String),
}

pub(crate) fn read(
    descriptor: &MessageDescriptor,
    json: &Json<'_>,
    dialect: &mut dyn Dialect,
) -> Result<Vec<u8>> {
    let mut reader = Reader { dialect, path: Vec::new(), places: Vec::new() };
    let mut encoder = Encoder::default();
    match reader.fields(&mut encoder, descriptor, json.members()?, Depth::default()) {
        Ok(()) => Ok(encoder.out),
        Err(error) if reader.places.is_empty() => Err(error),
        Err(error) => Err(error.within(format_args!("field {}", quoted(&reader.place())))),
    }
}

impl Reader<'_> {
    pub(super) fn fields(
        &mut self,
        out: &mut Encoder,
        descriptor: &MessageDescriptor,
        members: Members<'_>,
        depth: Depth,
    ) -> Result<()> {
        let mut given = Vec::with_capacity(members.len());
        for (name, json) in members {
            given.extend(self.find(descriptor, &name)?.map(|member| (member, json)));
        }
        given.sort_by_cached_key(|(member, _)| (member.position(), member.number()));
        if let Some([(twice, _), _]) =
            given.array_windows().find(|[a, b]| a.0.number() == b.0.number())
        {
            return Err(invalid(format!("the field {:?} is given twice", twice.name())));
        }
        given.retain(|(member, json)| !matches!(json, Json::Null) || can_hold_null(member));
        if let Some([a, b]) = given.array_windows().find(|[a, b]| a.0.position() == b.0.position())
        {
            let names = format!("{:?} and {:?}", a.0.name(), b.0.name());
            return Err(invalid(format!(
                "{names} are in one oneof, so only one of them can be set"
            )));
        }
        check_required(descriptor, |number| given.iter().any(|(it, _)| it.number() == number))?;

        for (member, json) in given {
            self.places.push(Place::Field(member.clone()));
            self.field(out, &member, json, depth)?;
            self.places.pop();
        }
        Ok(())
    }

    fn find(&mut self, descriptor: &MessageDescriptor, name: &str) -> Result<Option<Member>> {
        let member = match descriptor.get_extension_by_json_name(name) {
            Some(extension) => Some(Member::Extension(extension)),
            None => find_field(descriptor, name).map(Member::Field),
        };
        if member.is_none() {
            let known = || descriptor.fields().map(|field| field.name().to_owned());
            let cause = || unknown(descriptor.full_name(), "field", name, known());
            self.dialect.unknown_field(&cause).map_err(invalid)?;
        }
        Ok(member)
    }

    pub(super) fn field(
        &mut self,
        out: &mut Encoder,
        member: &Member,
        json: Json<'_>,
        depth: Depth,
    ) -> Result<()> {
        self.path.push(member.number());
        self.dialect.value_at(&self.path);
        if let Some((_, entry)) = member.entry() {
            self.map(out, member, &entry, &opened(&json, '{')?, depth)?;
        } else if member.is_list() {
            out.list(member, |out| self.list(out, member, &opened(&json, '[')?, depth))?;
        } else {
            self.value(out, member, json, depth)?;
        }
        self.path.pop();
        Ok(())
    }

    fn list(
        &mut self,
        out: &mut Encoder,
        member: &Member,
        json: &Json<'_>,
        depth: Depth,
    ) -> Result<()> {
        let mut index = 0;
        json.for_each(|element| {
            self.places.push(Place::Element(index));
            self.value(out, member, element, depth)?;
            self.places.pop();
            index += 1;
            Ok(())
        })
    }

    fn map(
        &mut self,
        out: &mut Encoder,
        member: &Member,
        [key, value]: &[Member; 2],
        json: &Json<'_>,
        depth: Depth,
    ) -> Result<()> {
        let kind = key.kind();
        let order = |name: &str| match Scalar::read(&kind, Json::String(name.into()))? {
            Scalar::Bits(bits) => Ok(MapKey::Integer(integer(&kind, bits))),
            _ => Ok::<_, Error>(MapKey::Text(Cow::Owned(name.to_owned()))),
        };
        let mut entries = json.members()?;
        entries.sort_by_cached_key(|(name, _)| order(name).ok());

        let mut previous = None;
        for (name, json) in entries {
            let key_order = Some(order(&name)?);
            if key_order == previous {
                return Err(invalid(format!("the key {} is given twice", quoted(&name))));
            }
            previous = key_order;
            self.places.push(Place::Key(name.to_string()));
            out.nested(member, |out| {
                out.unless_default(|out| self.value(out, key, Json::String(name), depth))?;
                out.unless_default(|out| self.value(out, value, json, depth.deeper()?))
            })?;
            self.places.pop();
        }
        Ok(())
    }

    /// Writes a field that isn't a list, or an element of one.
    fn value(
        &mut self,
        out: &mut Encoder,
        member: &Member,
        json: Json<'_>,
        depth: Depth,
    ) -> Result<()> {
        match member.kind() {
            Kind::Message(inner) => {
                out.nested(member, |out| self.message(out, &inner, json, depth.deeper()?))?;
            }
            kind => out.scalar(member, Scalar::read(&kind, json)?.wire()),
        }
        if out.out.len() > RECORD_BYTES {
            let message = format!("the record is over the limit of {RECORD_BYTES} bytes");
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }

    pub(super) fn message(
        &mut self,
        out: &mut Encoder,
        descriptor: &MessageDescriptor,
        json: Json<'_>,
        depth: Depth,
    ) -> Result<()> {
        match WellKnown::of(descriptor) {
            Some(well_known) => well_known.read(self, out, descriptor, json, depth),
            None => self.fields(out, descriptor, opened(&json, '{')?.members()?, depth),
        }
    }

    pub(super) fn time(&mut self, text: &str) -> Result<Timestamp> {
        parse_timestamp(text).map_or_else(|| self.dialect.time(text).map_err(invalid), Ok)
    }

    fn place(&self) -> String {
        let steps = self.places.iter().map(|place| match place {
            Place::Field(member) => format!(".{}", member.name()),
            Place::Element(index) => format!("[{index}]"),
            Place::Key(key) => format!(".{key}"),
        });
        String::from_iter(steps).split_off(1)
    }
}

/// Returns the list or object that a string holds as text, as in a column of SQL or CSV.
pub(super) fn opened<'j>(json: &'j Json<'_>, bracket: char) -> Result<Json<'j>> {
    match json {
        Json::String(text) if text.trim_ascii_start().starts_with(bracket) => Json::parse(text),
        Json::String(text) => Ok(Json::String(Cow::Borrowed(text))),
        other => Ok(other.clone()),
    }
}

/// For any other field, null means that it isn't set.
fn can_hold_null(member: &Member) -> bool {
    match member.kind() {
        _ if member.is_list() => false,
        Kind::Message(message) => WellKnown::of(&message) == Some(WellKnown::Value),
        Kind::Enum(values) => values.full_name() == NULL_VALUE,
        _ => false,
    }
}

//! JSON that is taken apart a level at a time, so that numbers keep their digits and no tree is built.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::error::{Error, ErrorKind, Result};
use crate::limits::RECORD_BYTES;
use crate::record::wire::message::invalid;

/// No map in a record can have more.
const MOST_MEMBERS: usize = RECORD_BYTES / 6;

/// One value. Lists and objects are still text.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "these are JSON's own names")]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    List(&'a str),
    Object(&'a str),
}

/// The members of an object, in their order.
pub(super) type Members<'a> = Vec<(Cow<'a, str>, Json<'a>)>;

impl<'a> Json<'a> {
    /// Reads one value. What a list or an object holds is checked when that is taken apart.
    pub fn parse(text: &'a str) -> Result<Self> {
        let text = text.trim_ascii();
        match text.as_bytes().first() {
            Some(b'{' | b'[') => Self::of(text),
            _ => Self::of(serde_json::from_str::<&RawValue>(text).map_err(malformed)?.get()),
        }
    }

    fn of(text: &'a str) -> Result<Self> {
        Ok(match text.as_bytes() {
            [b'n', ..] => Self::Null,
            [b't' | b'f', ..] => Self::Bool(text == "true"),
            [b'[', ..] => Self::List(text),
            [b'{', ..] => Self::Object(text),
            [b'"', .., b'"'] if !text.contains('\\') => {
                Self::String(text[1..text.len() - 1].into())
            }
            [b'"', ..] => {
                Self::String(serde_json::from_str::<String>(text).map_err(malformed)?.into())
            }
            _ => Self::Number(text),
        })
    }

    /// Calls `each` with the elements of a list.
    pub fn for_each(&self, mut each: impl FnMut(Self) -> Result<()>) -> Result<()> {
        let Self::List(text) = self else { return Err(self.is_not("a list")) };
        walk(text, &mut |_, element| each(element))
    }

    /// Returns the members of an object.
    pub fn members(&self) -> Result<Members<'a>> {
        let Self::Object(text) = self else { return Err(self.is_not("an object")) };
        let mut members = Vec::new();
        walk(text, &mut |name, value| {
            if members.len() == MOST_MEMBERS {
                let message = format!("an object is over the limit of {MOST_MEMBERS} members");
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
            members.push((name, value));
            Ok(())
        })?;
        Ok(members)
    }

    /// Returns the member of an object that has just one, if its name starts with `mark`.
    pub(super) fn marked(&self, mark: char) -> Option<(Cow<'a, str>, Self)> {
        let Self::Object(text) = self else { return None };
        text[1..].trim_ascii_start().strip_prefix('"')?.strip_prefix(mark)?;
        let [only] = self.members().ok()?.try_into().ok()?;
        Some(only)
    }

    /// Returns what one of MongoDB's wrappers holds, other than `$date`. Any other value stays as it is.
    pub fn unwrapped(self) -> Self {
        let Some((name, inner)) = self.marked('$') else { return self };
        match (&*name, inner) {
            ("$oid" | "$uuid", text @ Self::String(_)) => text,
            (
                "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal",
                Self::String(Cow::Borrowed(digits)),
            ) => Self::Number(digits),
            ("$binary", inner) => {
                let mut members = inner.members().into_iter().flatten();
                members.find(|(name, _)| name == "base64").map_or(self, |(_, text)| text)
            }
            _ => self,
        }
    }

    /// Returns what MongoDB's `$date` holds: a time as text, or milliseconds since 1970.
    pub fn as_date(&self) -> Option<Self> {
        self.marked('$').filter(|(name, _)| name == "$date").map(|(_, inner)| inner.unwrapped())
    }

    pub(super) fn is_not(&self, expected: &str) -> Error {
        invalid(format!("{self} is not {expected}"))
    }
}

/// Shows the value in a message.
impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Number(digits) if digits.len() > 80 => write!(f, "{digits:.80}…"),
            Self::Number(digits) => f.write_str(digits),
            Self::String(text) => f.write_str(&quoted(text)),
            Self::List(_) => f.write_str("a list"),
            Self::Object(_) => f.write_str("an object"),
        }
    }
}

/// Returns text for a message: in quotes, escaped, and cut if it is long.
pub fn quoted(text: &str) -> String {
    lodger_schema::Value::from(&text[..text.floor_char_boundary(400)]).to_string()
}

/// Calls `each` with what a list or an object holds. An element has an empty name.
fn walk<'a>(text: &'a str, each: Each<'_, 'a>) -> Result<()> {
    let mut walker = Walker { each, name: None, failure: None };
    let mut input = serde_json::Deserializer::from_str(text);
    let walked = input.deserialize_any(&mut walker).and_then(|()| input.end());
    walked.map_err(|error| match (walker.failure, walker.name) {
        (Some(failure), _) => failure,
        (None, Some(name)) => {
            // Python writes them bare.
            let is_suspect = ["NaN", "Infinity"].iter().any(|word| text.contains(word));
            let advice = if is_suspect { "; NaN and Infinity need quotes" } else { "" };
            invalid(format!("in {}: {}{advice}", quoted(&name), malformed(error)))
        }
        (None, None) => malformed(error),
    })
}

type Each<'w, 'a> = &'w mut dyn FnMut(Cow<'a, str>, Json<'a>) -> Result<()>;

struct Walker<'w, 'a> {
    each: Each<'w, 'a>,
    /// Of the member that is being read.
    name: Option<Cow<'a, str>>,
    failure: Option<Error>,
}

impl<'a> Walker<'_, 'a> {
    fn pass_on<E: de::Error>(&mut self, value: &'a RawValue) -> Result<(), E> {
        let value = Json::of(value.get()).map_err(E::custom)?;
        let name = self.name.take().unwrap_or_default();
        self.failure = (self.each)(name, value).err();
        if self.failure.is_some() { Err(E::custom("refused")) } else { Ok(()) }
    }
}

impl<'a> Visitor<'a> for &mut Walker<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or an object")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut elements: A) -> Result<(), A::Error> {
        while let Some(element) = elements.next_element()? {
            self.pass_on(element)?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<&RawValue>()? {
            if let Json::String(name) = Json::of(name.get()).map_err(de::Error::custom)? {
                self.name = Some(name);
            }
            self.pass_on(members.next_value()?)?;
        }
        Ok(())
    }
}

/// Leaves out serde_json's line and column, which count from the start of the value.
fn malformed(error: serde_json::Error) -> Error {
    let text = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    let cause = text.strip_suffix(&place).unwrap_or(&text);
    invalid(format!("malformed JSON: {}", cause.trim_start_matches("malformed JSON: ")))
}

//! The narrowest type that holds all the values of a column.

use std::collections::HashMap;

use lodger::unstable::import::{Decimal, Json, parse_float, quoted};
use lodger::{Error, ErrorKind, Result};

use crate::convert::DecimalMark;
use crate::convert::times::Written;
use crate::input::Cell;
use crate::{COLUMNS, bad_row, formula};

/// An object inside a record with more names than this is taken for a map.
const MOST_FIELDS: usize = 200;

/// Below this, a value is kept as JSON.
const DEEPEST: usize = 12;

#[derive(Default)]
pub(super) enum Shape {
    /// No value has been seen.
    #[default]
    Unknown,
    Bool,
    Number(Number),
    Time,
    /// A date, or a time with no zone.
    LocalTime,
    Text,
    Bytes,
    List(Box<Shape>),
    Object(Object),
    Anything,
}

/// What holds for all numbers of a column.
#[derive(Clone, Copy)]
pub(super) struct Number {
    pub(super) is_int64: bool,
    /// Also if it is written as `1.0`.
    is_whole: bool,
    is_double: bool,
    has_decimal_point: bool,
    has_decimal_comma: bool,
    /// How many digits follow the mark, if that is always the same.
    decimals: Option<usize>,
    /// With varying decimals, a zero at the end may mean something, as in the version `1.10`.
    has_padding: bool,
}

#[derive(Default)]
pub(super) struct Object {
    pub(super) columns: Vec<Column>,
    places: HashMap<String, usize>,
    pub(super) rows: u64,
}

#[derive(Default)]
pub(super) struct Column {
    pub(super) name: String,
    pub(super) shape: Shape,
    /// How many rows have a value.
    pub(super) filled: u64,
    /// Whether no value has to be told from zero or empty, if the rows so far don't decide that.
    pub(super) is_nullable: Option<bool>,
    pub(super) comments: Vec<String>,
}

impl Object {
    pub(super) fn with_columns(names: &[String]) -> Result<Self> {
        let mut object = Self::default();
        for (place, name) in names.iter().enumerate() {
            if object.place_of(name) != place {
                return Err(bad_row(format!("two columns have the name {}", quoted(name))));
            }
        }
        Ok(object)
    }

    fn place_of(&mut self, name: &str) -> usize {
        if let Some(&place) = self.places.get(name) {
            return place;
        }
        self.places.insert(name.to_owned(), self.columns.len());
        self.columns.push(Column { name: name.to_owned(), ..Column::default() });
        self.columns.len() - 1
    }

    pub(super) fn add_cells(&mut self, cells: &[Cell]) {
        self.rows += 1;
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            let shape = match cell {
                Cell::Null => continue,
                Cell::Written(text) if text.trim().is_empty() => continue,
                Cell::Written(_) | Cell::Text(_) if matches!(column.shape, Shape::Text) => {
                    Shape::Text
                }
                Cell::Written(text) => Shape::of_written(formula::unguard(text).trim()),
                Cell::Text(text) => Shape::of_text(text),
                Cell::Number(digits) => Shape::of_number(digits),
                Cell::Blob(_) => Shape::Bytes,
            };
            column.filled += 1;
            let was_number = matches!(column.shape, Shape::Number(_));
            // Any cell can be kept as text.
            column.shape = match std::mem::take(&mut column.shape).joined(shape) {
                Shape::Anything => Shape::Text,
                joined => joined,
            };
            if let (true, Shape::Text, Cell::Written(text) | Cell::Text(text)) =
                (was_number, &column.shape, cell)
            {
                column.comments.push(format!("It has numbers, but also {}.", quoted(text)));
            }
        }
    }

    pub(super) fn add_members<'j>(
        &mut self,
        members: Vec<(impl AsRef<str>, Json<'j>)>,
        depth: usize,
    ) -> Result<()> {
        self.rows += 1;
        for (name, value) in members {
            if self.columns.len() == COLUMNS && !self.places.contains_key(name.as_ref()) {
                let message = format!("the objects are over the limit of {COLUMNS} names");
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
            let place = self.place_of(name.as_ref());
            let column = &mut self.columns[place];
            if !matches!(value, Json::Null) {
                column.filled += 1;
                column.shape.add(value, depth)?;
            }
        }
        Ok(())
    }
}

impl Shape {
    #[cfg(feature = "sqlite")]
    pub(super) const INTEGER: Self =
        Self::Number(Number { is_int64: true, is_whole: true, ..Number::DOUBLE });
    #[cfg(feature = "sqlite")]
    pub(super) const DOUBLE: Self = Self::Number(Number::DOUBLE);

    pub(super) fn can_be_key(&self) -> bool {
        use Shape::*;
        matches!(self, Unknown | Text | LocalTime | Number(self::Number { is_whole: true, .. }))
    }

    fn of_text(text: &str) -> Self {
        match Written::parse(text) {
            Some(time) if time.is_complete() => Self::Time,
            Some(_) => Self::LocalTime,
            None => Self::Text,
        }
    }

    fn of_number(plain: &str) -> Self {
        let is_int64 = plain.parse::<i64>().is_ok();
        let digits = plain.trim_start_matches(['-', '0', '.']).trim_end_matches('0');
        let is_short =
            digits.bytes().take_while(|it| !b"eE".contains(it)).filter(u8::is_ascii_digit).count()
                <= 17;
        let is_id =
            Decimal::parse(plain).is_some() && !plain.contains(['.', 'e', 'E']) && plain.len() > 15;
        let is_double =
            parse_float::<f64>(plain).is_ok() && (is_short || plain.ends_with(".0")) && !is_id;
        let whole = Decimal::parse(plain).and_then(|it| it.scaled(0));
        let is_whole = whole.is_some_and(|it| i64::try_from(it).is_ok());
        Number { is_int64, is_whole, is_double, ..Number::DOUBLE }.or_text()
    }

    fn of_written(text: &str) -> Self {
        if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") {
            return Self::Bool;
        }
        let [with_point, with_comma] =
            [DecimalMark::Point, DecimalMark::Comma].map(|it| it.read(text));
        let is_ambiguous = with_point.is_some() && with_comma.is_some() && with_point != with_comma;
        // As numbers, a postcode would lose its zero, and a phone number its plus and its spaces.
        let is_code = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..])
            || text.contains(' ')
            || text.contains(['e', 'E']) && !text.contains(['.', ',', '-', '+']);
        let plain = with_point.as_ref().or(with_comma.as_ref());
        let fraction = plain.and_then(|it| it.split_once('.')).map_or("", |(_, it)| it);
        match plain.map(|plain| Self::of_number(plain)) {
            Some(Self::Number(number)) if !is_code => Number {
                is_int64: number.is_int64 && !is_ambiguous,
                is_whole: number.is_whole && !is_ambiguous,
                has_decimal_point: with_point.is_some(),
                has_decimal_comma: with_comma.is_some(),
                decimals: Some(fraction.len()),
                has_padding: fraction.len() > 1 && fraction.ends_with('0') && !is_ambiguous,
                ..number
            }
            .or_text(),
            _ => Self::of_text(text),
        }
    }

    fn add(&mut self, value: Json<'_>, depth: usize) -> Result<()> {
        let value = value.unwrapped();
        let shape = match (&mut *self, &value) {
            (Self::Anything, _) => return Ok(()),
            (_, Json::Null) => Self::Anything,
            (_, Json::Bool(_)) => Self::Bool,
            (_, Json::Number(digits)) => Self::of_number(digits),
            (Self::Text, Json::String(_)) => Self::Text,
            (_, Json::String(text)) => Self::of_text(text),
            _ if value.as_date().is_some() => Self::Time,
            _ if depth == DEEPEST => Self::Anything,
            (Self::Unknown, Json::List(_) | Json::Object(_)) => {
                let is_list = matches!(value, Json::List(_));
                *self = if is_list {
                    Self::List(Box::default())
                } else {
                    Self::Object(Object::default())
                };
                return self.add(value, depth);
            }
            (Self::List(element), Json::List(_)) => {
                return value.for_each(|it| element.add(it, depth + 1));
            }
            (Self::Object(object), Json::Object(_)) => {
                let members = value.members()?;
                if members.len().max(object.columns.len()) <= MOST_FIELDS {
                    return object.add_members(members, depth + 1);
                }
                Self::Anything
            }
            _ => Self::Anything,
        };
        *self = std::mem::take(self).joined(shape);
        Ok(())
    }

    /// `other` is that of one value, which is no list or object.
    fn joined(self, other: Self) -> Self {
        use Shape::*;
        match (self, other) {
            (Unknown, other) => other,
            (Bool, Bool) => Bool,
            (Time, Time) => Time,
            (Time | LocalTime, Time | LocalTime) => LocalTime,
            (Number(a), Number(b)) => self::Number {
                is_int64: a.is_int64 && b.is_int64,
                is_whole: a.is_whole && b.is_whole,
                is_double: a.is_double && b.is_double,
                has_decimal_point: a.has_decimal_point && b.has_decimal_point,
                has_decimal_comma: a.has_decimal_comma && b.has_decimal_comma,
                decimals: a.decimals.filter(|_| a.decimals == b.decimals),
                has_padding: a.has_padding || b.has_padding,
            }
            .or_text(),
            (Bytes, _) | (_, Bytes) => Bytes,
            (Number(_) | Time | LocalTime | Text, Number(_) | Time | LocalTime | Text) => Text,
            _ => Anything,
        }
    }
}

impl Number {
    const DOUBLE: Self = Self {
        is_int64: false,
        is_whole: false,
        is_double: true,
        has_decimal_point: true,
        has_decimal_comma: true,
        decimals: None,
        has_padding: false,
    };

    fn or_text(self) -> Shape {
        let has_one_mark = self.has_decimal_point || self.has_decimal_comma;
        if (self.is_int64 || self.is_double)
            && has_one_mark
            && (self.decimals.is_some() || !self.has_padding)
        {
            Shape::Number(self)
        } else {
            Shape::Text
        }
    }
}

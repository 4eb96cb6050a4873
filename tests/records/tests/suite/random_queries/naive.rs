//! Conditions and orders, evaluated on Rust structs with SQL's three truth values.

use std::cmp::Ordering;

use lodger::{Field, Filter, ListField, Value};
use lodger_tests::things::{Part, Thing};

/// A value that sorts as Lodger says that values do.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Null,
    Number(i128),
    Bytes(Vec<u8>),
}

impl From<&Value> for Key {
    fn from(value: &Value) -> Self {
        match value {
            Value::Bool(value) => Self::Number((*value).into()),
            Value::Int(value) => Self::Number(*value),
            Value::Float(value) if value.is_nan() => Self::Number(i128::MAX),
            Value::Float(value) => {
                Self::Number(i128::from(value.abs().to_bits()) * if *value < 0.0 { -1 } else { 1 })
            }
            Value::String(text) => Self::Bytes(text.clone().into()),
            Value::Bytes(bytes) => Self::Bytes(bytes.clone()),
            Value::Timestamp(time) => {
                Self::Number(i128::from(time.seconds) * 1_000_000_000 + i128::from(time.nanos))
            }
            _ => Self::Null,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Condition {
    And(Vec<Condition>),
    Or(Vec<Condition>),
    Not(Box<Condition>),
    Test(&'static str, Test),
    /// On one element of `parts`. The paths inside are written in full.
    SomePart(Box<Condition>),
    Word(&'static str),
}

#[derive(Clone, Debug)]
pub(crate) enum Test {
    Compare(&'static str, Value),
    Between(Value, Value),
    In(Vec<Value>),
    StartsWith(Value),
    IsNull,
}

pub(crate) fn is_list(path: &str) -> bool {
    ["tags", "numbers", "parts.codes", "main.codes"].contains(&path)
}

fn part_values(part: Option<&Part>, path: &str) -> Vec<Value> {
    match path {
        "name" => vec![part.map(|part| &part.name).into()],
        "size" => vec![part.and_then(|part| part.size).into()],
        _ => part.iter().flat_map(|part| &part.codes).map(|&code| code.into()).collect(),
    }
}

fn values(thing: &Thing, path: &str) -> Vec<Value> {
    vec![match path {
        "zone" => (&thing.zone).into(),
        "id" => thing.id.into(),
        "text" => (&thing.text).into(),
        "fold(text)" => thing.text.to_lowercase().into(),
        "label" => thing.label.clone().into(),
        "blob" => (&thing.blob).into(),
        "signed" => thing.signed.into(),
        "unsigned" => thing.unsigned.into(),
        "real" => thing.real.into(),
        "flag" => thing.flag.into(),
        "colour" => thing.colour.into(),
        "time" => thing.time.into(),
        "tags" => return thing.tags.iter().map(Value::from).collect(),
        "numbers" => return thing.numbers.iter().map(|&number| number.into()).collect(),
        _ => match path.split_once('.').unwrap() {
            ("main", path) => return part_values(thing.main.as_ref(), path),
            (_, path) => {
                return thing.parts.iter().flat_map(|part| part_values(Some(part), path)).collect();
            }
        },
    }]
}

pub(crate) fn keys(thing: &Thing, paths: &[&str]) -> Vec<Key> {
    paths.iter().map(|path| Key::from(&values(thing, path)[0])).collect()
}

pub(crate) fn compare(a: &Thing, b: &Thing, order: &[(&str, bool)]) -> Ordering {
    let one = |&(path, descending): &(&str, bool)| {
        let order = keys(a, &[path]).cmp(&keys(b, &[path]));
        if descending { order.reverse() } else { order }
    };
    order.iter().map(one).fold(Ordering::Equal, Ordering::then)
}

pub(crate) fn project(thing: &Thing, paths: &[&str]) -> Thing {
    fn keep<T: Default + Clone>(paths: &[&str], path: &str, value: &T) -> T {
        if paths.contains(&path) { value.clone() } else { T::default() }
    }
    let has = |prefix: &str| paths.iter().any(|path| path.starts_with(prefix));
    let part = |prefix: &str, part: &Part| Part {
        name: keep(paths, &format!("{prefix}name"), &part.name),
        size: keep(paths, &format!("{prefix}size"), &part.size),
        codes: keep(paths, &format!("{prefix}codes"), &part.codes),
    };
    Thing {
        zone: keep(paths, "zone", &thing.zone),
        id: keep(paths, "id", &thing.id),
        text: keep(paths, "text", &thing.text),
        label: keep(paths, "label", &thing.label),
        blob: keep(paths, "blob", &thing.blob),
        signed: keep(paths, "signed", &thing.signed),
        unsigned: keep(paths, "unsigned", &thing.unsigned),
        real: keep(paths, "real", &thing.real),
        flag: keep(paths, "flag", &thing.flag),
        colour: keep(paths, "colour", &thing.colour),
        time: keep(paths, "time", &thing.time),
        main: thing.main.as_ref().filter(|_| has("main.")).map(|main| part("main.", main)),
        parts: thing
            .parts
            .iter()
            .filter(|_| has("parts."))
            .map(|one| part("parts.", one))
            .collect(),
        tags: keep(paths, "tags", &thing.tags),
        numbers: keep(paths, "numbers", &thing.numbers),
        prose: String::new(),
    }
}

fn and(parts: impl Iterator<Item = Option<bool>> + Clone) -> Option<bool> {
    if parts.clone().any(|part| part == Some(false)) {
        Some(false)
    } else {
        parts.collect::<Option<Vec<_>>>().map(|_| true)
    }
}

fn or(parts: impl Iterator<Item = Option<bool>> + Clone) -> Option<bool> {
    and(parts.map(|part| part.map(|part| !part))).map(|none| !none)
}

impl Test {
    fn on(&self, path: &str, value: &Value) -> Option<bool> {
        let key = |value: &Value| match value {
            Value::String(text) if path.starts_with("fold") => {
                Some(Key::Bytes(text.to_lowercase().into()))
            }
            _ => Some(Key::from(value)).filter(|key| *key != Key::Null),
        };
        let order = |operand: &Value| Some(key(value)?.cmp(&key(operand)?));
        match self {
            Self::IsNull => Some(*value == Value::Null),
            Self::Compare(sign, operand) => order(operand).map(|order| match order {
                Ordering::Less => sign.contains('<'),
                Ordering::Equal => sign.contains('='),
                Ordering::Greater => sign.contains('>'),
            }),
            Self::Between(low, high) => {
                and([order(low).map(Ordering::is_ge), order(high).map(Ordering::is_le)].into_iter())
            }
            Self::In(operands) => {
                or(operands.iter().map(|operand| order(operand).map(Ordering::is_eq)))
            }
            Self::StartsWith(prefix) => match (key(value)?, key(prefix)?) {
                (Key::Bytes(bytes), Key::Bytes(prefix)) => Some(bytes.starts_with(&prefix)),
                other => panic!("{other:?}"),
            },
        }
    }
}

impl Condition {
    pub(crate) fn holds_for(&self, thing: &Thing) -> bool {
        self.truth(thing, None) == Some(true)
    }

    fn truth(&self, thing: &Thing, part: Option<&Part>) -> Option<bool> {
        match self {
            Self::And(all) => and(all.iter().map(|one| one.truth(thing, part))),
            Self::Or(any) => or(any.iter().map(|one| one.truth(thing, part))),
            Self::Not(inner) => inner.truth(thing, part).map(|truth| !truth),
            Self::SomePart(inner) => {
                Some(thing.parts.iter().any(|part| inner.truth(thing, Some(part)) == Some(true)))
            }
            Self::Word(word) => Some(thing.prose.split(' ').any(|theirs| theirs == *word)),
            Self::Test(path, test) => {
                let values = part.map_or_else(
                    || values(thing, path),
                    |part| part_values(Some(part), &path["parts.".len()..]),
                );
                match test {
                    Test::IsNull
                        if is_list(path) && part.is_none() && path.starts_with("parts.") =>
                    {
                        Some(thing.parts.iter().any(|part| part.codes.is_empty()))
                    }
                    Test::IsNull if is_list(path) => Some(values.is_empty()),
                    _ if is_list(path) || (part.is_none() && path.starts_with("parts.")) => {
                        Some(values.iter().any(|value| test.on(path, value) == Some(true)))
                    }
                    _ => test.on(path, &values[0]),
                }
            }
        }
    }

    pub(crate) fn filter(&self) -> Filter {
        self.filter_under("")
    }

    fn filter_under<M>(&self, prefix: &str) -> Filter<M> {
        match self {
            Self::And(all) => Filter::all(all.iter().map(|one| one.filter_under(prefix))),
            Self::Or(any) => Filter::any(any.iter().map(|one| one.filter_under(prefix))),
            Self::Not(inner) => !inner.filter_under(prefix),
            Self::SomePart(inner) => ListField::named("parts").any(inner.filter_under("parts.")),
            Self::Word(word) => lodger::__private::text_index::<M, ()>("words").matches(*word),
            Self::Test(path, test) => {
                let field = Field::<M>::named(path[prefix.len()..].to_owned());
                match test {
                    Test::Compare("=", value) => field.eq(value),
                    Test::Compare("<>", value) => field.ne(value),
                    Test::Compare("<", value) => field.lt(value),
                    Test::Compare("<=", value) => field.le(value),
                    Test::Compare(">", value) => field.gt(value),
                    Test::Compare(_, value) => field.ge(value),
                    Test::Between(low, high) => field.range(low.clone()..=high.clone()),
                    Test::In(values) => field.is_in(values),
                    Test::StartsWith(prefix) => field.starts_with(prefix),
                    Test::IsNull => field.is_null(),
                }
            }
        }
    }
}

//! Finding a field or an enum's value by a name that people have typed.

use lodger_schema::unknown;
use prost_reflect::{EnumDescriptor, FieldDescriptor, MessageDescriptor};

/// Returns a name's letters and digits in lower case, so that `On sale` and `on_sale` are alike.
pub fn loosely(name: &str) -> String {
    letters(name).collect()
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
}

/// Returns the field with this name or JSON name, or else the only one that has it [`loosely`].
pub fn find_field(message: &MessageDescriptor, name: &str) -> Option<FieldDescriptor> {
    let exact = message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name));
    exact.or_else(|| {
        let name = Some(loosely(name)).filter(|name| !name.is_empty())?;
        let is_alike = |known: &str| letters(known).eq(name.chars());
        only(message.fields().filter(|field| is_alike(field.name()) || is_alike(field.json_name())))
    })
}

/// Also finds `STATE_OPEN` of the enum `State` by `open`.
pub(super) fn find_value(values: &EnumDescriptor, name: &str) -> Result<i32, String> {
    let by_letters = |prefix: &str| {
        let wanted = loosely(prefix) + &loosely(name);
        only(values.values().filter(|value| letters(value.name()).eq(wanted.chars())))
    };
    let found = values.get_value_by_name(name).or_else(|| {
        // A sign or a symbol can be what tells `A+` from `A-`.
        let is_plain = name.chars().all(|c| c.is_alphanumeric() || " _-".contains(c));
        let is_whole =
            name.starts_with(char::is_alphanumeric) && name.ends_with(char::is_alphanumeric);
        (is_plain && is_whole).then(|| by_letters("").or_else(|| by_letters(values.name())))?
    });
    let known = || values.values().map(|value| value.name().to_owned());
    found.map(|it| it.number()).ok_or_else(|| unknown(values.full_name(), "value", name, known()))
}

fn only<T>(mut candidates: impl Iterator<Item = T>) -> Option<T> {
    candidates.next().filter(|_| candidates.next().is_none())
}

//! The option `(lodger.merge)`: how a device joins two edits of one field.

use std::collections::BTreeMap;

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use crate::{Error, Scalar, Site};

/// How two edits of one field are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
pub enum MergeRule {
    /// The later one wins.
    Last = 0,
    /// The additions and removals of both.
    Set = 1,
    /// The sum of both differences.
    Counter = 2,
    /// The changed lines of both.
    Text = 3,
}

/// Adds the rule of each field that has one, under the field's full name.
pub(crate) fn read(
    message: &MessageDescriptor,
    rules: &mut BTreeMap<String, i32>,
) -> Result<(), Error> {
    let Some(option) = message.parent_pool().get_extension_by_name("lodger.merge") else {
        return Ok(());
    };
    for field in message.fields() {
        let number = field.options().get_extension(&option).as_enum_number().unwrap_or_default();
        let rule = MergeRule::try_from(number).unwrap_or_default();
        if let Some(need) = unmet_need(rule, &field) {
            let site = Site::message(message.full_name()).field(field.name());
            return Err(site.error(format!("its merge rule needs {need}")));
        }
        rules.extend((rule != MergeRule::Last).then(|| (field.full_name().to_owned(), number)));
    }
    Ok(())
}

fn unmet_need(rule: MergeRule, field: &FieldDescriptor) -> Option<&'static str> {
    let is_integer = Scalar::of(&field.kind()).is_some_and(|it| it.integer_bits().is_some());
    let is_in_oneof = field.containing_oneof().is_some_and(|oneof| oneof.fields().len() > 1);
    match rule {
        MergeRule::Last => None,
        _ if is_in_oneof => Some("a field outside a oneof, which is merged as one"),
        MergeRule::Set => (!field.is_list() || field.is_group()).then_some("a repeated field"),
        MergeRule::Counter => (field.is_list() || !is_integer).then_some("one integer"),
        MergeRule::Text => {
            (field.is_list() || field.kind() != Kind::String).then_some("one string")
        }
    }
}

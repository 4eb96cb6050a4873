//! Comparing two versions of a message by field number, down through the messages and enums in it.

use std::collections::BTreeSet;

use prost_reflect::{Cardinality, EnumDescriptor, FieldDescriptor, Kind, MessageDescriptor};

use crate::{Error, Site};

#[derive(Default)]
pub(super) struct Comparison {
    pub(super) faults: Vec<Error>,
    pub(super) widened: Option<String>,
    waiting: Vec<(MessageDescriptor, MessageDescriptor)>,
}

impl Comparison {
    pub(super) fn of(old: &MessageDescriptor, new: &MessageDescriptor) -> Self {
        let mut comparison = Self { waiting: vec![(old.clone(), new.clone())], ..Self::default() };
        let mut seen = BTreeSet::new();
        while let Some((old, new)) = comparison.waiting.pop() {
            if seen.insert([&old, &new].map(|message| message.full_name().to_owned())) {
                comparison.messages(&old, &new);
            }
        }
        comparison
    }

    fn messages(&mut self, old: &MessageDescriptor, new: &MessageDescriptor) {
        let site = Site::message(new.full_name());
        let is_reserved = |message: &MessageDescriptor, number: u32| {
            message.reserved_ranges().any(|range| range.contains(&number))
        };
        for after in new.fields() {
            let number = after.number();
            let fault = match old.get_field(number) {
                Some(before) => self.fields(&before, &after).err(),
                None if is_reserved(old, number) => Some(format!(
                    "it reuses the number {number}, which is reserved because old records may hold it; give it a new number"
                )),
                None if after.cardinality() == Cardinality::Required => Some(
                    "it is new and required, but old records lack it; make it optional".to_owned(),
                ),
                None => None,
            };
            self.faults.extend(fault.map(|cause| site.clone().field(after.name()).error(cause)));
        }
        let is_free = |number: u32| new.get_field(number).is_none() && !is_reserved(new, number);
        for before in old.fields().filter(|before| is_free(before.number())) {
            let cause = format!(
                "the field is gone, but old records hold it; add `reserved {};` so that its number is never reused",
                before.number()
            );
            self.faults.push(site.clone().field(before.name()).error(cause));
        }
        // A gap in a range starts where the range does, or where something that fills it ends.
        let ends = new
            .reserved_ranges()
            .map(|range| range.end)
            .chain(new.fields().map(|field| field.number() + 1));
        let mut starts = old.reserved_ranges().map(|range| range.start).chain(ends);
        if let Some(number) = starts.find(|&number| is_reserved(old, number) && is_free(number)) {
            self.faults.push(site.error(format!(
                "the number {number} is no longer reserved; keep `reserved {number};`"
            )));
        }
    }

    fn fields(&mut self, old: &FieldDescriptor, new: &FieldDescriptor) -> Result<(), String> {
        let number = new.number();
        let remedy = format!("undo that, or reserve {number} and give the field a new number");
        let refuse = |what: &str, was: &str, is: &str| {
            if old.name() == new.name() {
                Err(format!("its {what} was {was} and is now {is}; {remedy}"))
            } else {
                Err(format!(
                    "it reuses the number {number} of {:?}, whose {what} was {was}, not {is}; {remedy}",
                    old.name()
                ))
            }
        };
        if let Some(namesake) =
            old.parent_message().get_field_by_name(new.name()).filter(|it| it.number() != number)
        {
            return Err(format!(
                "it had the number {}, and now reuses that of {:?}; give both their old numbers",
                namesake.number(),
                old.name()
            ));
        }
        if cardinality(old) != cardinality(new) {
            return refuse("cardinality", cardinality(old), cardinality(new));
        }
        match (old.kind(), new.kind()) {
            (Kind::Message(was), Kind::Message(is))
                if old.is_group() == new.is_group() && well_known(&was) == well_known(&is) =>
            {
                self.waiting.push((was, is));
            }
            (Kind::Enum(was), Kind::Enum(is)) => self.enums(&was, &is),
            (Kind::Int32 | Kind::Uint32, Kind::Int64)
            | (Kind::Uint32, Kind::Uint64)
            | (Kind::Sint32, Kind::Sint64) => {
                self.widened.get_or_insert_with(|| new.full_name().to_owned());
            }
            (was, is) if was == is => {}
            (was, is) => return refuse("type", &format!("{was:?}"), &format!("{is:?}")),
        }
        if old.supports_presence() != new.supports_presence() {
            let presence = |field: &FieldDescriptor| {
                if field.supports_presence() { "explicit" } else { "implicit" }
            };
            return refuse("presence", presence(old), presence(new));
        }
        if default(old) != default(new) {
            return refuse(
                "default",
                &format!("{:?}", default(old)),
                &format!("{:?}", default(new)),
            );
        }
        // Only siblings that both versions have matter: a program keeps those that it doesn't know.
        let is_in_both = |number: &u32| {
            [old, new].iter().all(|field| field.parent_message().get_field(*number).is_some())
        };
        let rivals = |field: &FieldDescriptor| -> BTreeSet<u32> {
            let members =
                Vec::from_iter(field.containing_oneof().iter().flat_map(|oneof| oneof.fields()));
            members
                .iter()
                .map(FieldDescriptor::number)
                .filter(|other| *other != number)
                .filter(is_in_both)
                .collect()
        };
        if rivals(old) != rivals(new) {
            return Err(format!(
                "it has moved into or out of a oneof with other old fields, so one could erase another; {remedy}"
            ));
        }
        Ok(())
    }

    fn enums(&mut self, old: &EnumDescriptor, new: &EnumDescriptor) {
        let site = Site::message(new.full_name());
        let is_reserved = |values: &EnumDescriptor, number: i32| {
            values.reserved_ranges().any(|range| range.contains(&number))
        };
        let is_free = |number: i32| new.get_value(number).is_none() && !is_reserved(new, number);
        let mut fault =
            |name: &str, cause: String| self.faults.push(site.clone().field(name).error(cause));
        for before in old.values().filter(|before| is_free(before.number())) {
            let number = before.number();
            fault(
                before.name(),
                format!("the value is gone, but old records hold it; add `reserved {number};`"),
            );
        }
        for after in new.values() {
            let name = after.name();
            let number = after.number();
            if let Some(before) =
                old.get_value_by_name(name).filter(|before| before.number() != number)
            {
                fault(
                    name,
                    format!("it was {} and is now {number}; keep its number", before.number()),
                );
            } else if is_reserved(old, number) {
                fault(
                    name,
                    format!("it reuses the reserved number {number}; give it a new number"),
                );
            }
        }
        let ends = new
            .reserved_ranges()
            .map(|range| *range.end())
            .chain(new.values().map(|value| value.number()));
        let mut starts = old
            .reserved_ranges()
            .map(|range| *range.start())
            .chain(ends.map(|end| end.saturating_add(1)));
        if let Some(number) = starts.find(|&number| is_reserved(old, number) && is_free(number)) {
            self.faults.push(site.error(format!(
                "the number {number} is no longer reserved; keep `reserved {number};`"
            )));
        }
    }
}

fn cardinality(field: &FieldDescriptor) -> &'static str {
    match field.cardinality() {
        _ if field.is_map() => "map",
        Cardinality::Repeated => "repeated",
        Cardinality::Required => "required",
        Cardinality::Optional => "singular",
    }
}

/// Other messages are compared by their fields alone, but these have a meaning beyond those.
fn well_known(message: &MessageDescriptor) -> Option<&str> {
    message.full_name().strip_prefix("google.protobuf.")
}

/// Returns what an unset field reads as, where a schema can choose that. An enum goes by number.
fn default(field: &FieldDescriptor) -> String {
    let declared = field.field_descriptor_proto().default_value();
    match field.kind() {
        Kind::Enum(values) => values
            .get_value_by_name(declared)
            .unwrap_or_else(|| values.default_value())
            .number()
            .to_string(),
        _ => declared.to_owned(),
    }
}

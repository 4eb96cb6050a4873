//! The hash of a message with all that it contains.
//!
//! It also goes into a schema's [digest](crate::digest), so it is part of the stored format.

use std::collections::{BTreeMap, BTreeSet};

use prost_reflect::{Kind as FieldKind, MessageDescriptor};
use sha2::{Digest, Sha256};

/// Takes a sequence of facts, each set apart by its length.
#[derive(Default)]
pub(crate) struct Facts(Sha256);

impl Facts {
    pub(crate) fn add(&mut self, label: &str, fact: impl ToString) {
        for part in [label, &fact.to_string()] {
            self.0.update((part.len() as u64).to_be_bytes());
            self.0.update(part);
        }
    }

    pub(crate) fn add_if(&mut self, label: &str, holds: bool) {
        if holds {
            self.add(label, "");
        }
    }

    pub(crate) fn add_set(&mut self, label: &str, facts: impl IntoIterator<Item = impl ToString>) {
        let facts = BTreeSet::from_iter(facts.into_iter().map(|fact| fact.to_string()));
        facts.iter().for_each(|fact| self.add(label, fact));
    }

    /// Takes ranges with their ends included, and joins those that touch.
    fn add_reserved(&mut self, ranges: impl Iterator<Item = (i64, i64)>) {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            kept.1 = if touches { next.1.max(kept.1) } else { kept.1 };
            touches
        });
        ranges
            .iter()
            .for_each(|(first, last)| self.add("reserved", format_args!("{first} {last}")));
    }

    pub(crate) fn finish<const N: usize>(self) -> [u8; N] {
        let hash = self.0.finalize();
        std::array::from_fn(|byte| hash[byte])
    }

    pub(crate) fn add_messages(&mut self, root: &MessageDescriptor) {
        for (name, kind) in reachable(root) {
            self.add("type", name);
            match kind {
                FieldKind::Message(message) => self.add_fields(&message),
                FieldKind::Enum(values) => {
                    let by_name: BTreeMap<String, i32> = values
                        .values()
                        .map(|value| (value.name().to_owned(), value.number()))
                        .collect();
                    by_name.iter().for_each(|(name, number)| self.add(name, number));
                    self.add("default", values.default_value().number());
                    self.add_reserved(
                        values
                            .reserved_ranges()
                            .map(|range| ((*range.start()).into(), (*range.end()).into())),
                    );
                }
                _ => {}
            }
        }
    }

    fn add_fields(&mut self, message: &MessageDescriptor) {
        self.add_if("map", message.is_map_entry());
        self.add_reserved(
            message.reserved_ranges().map(|range| (range.start.into(), i64::from(range.end) - 1)),
        );
        for field in message.fields() {
            let proto = field.field_descriptor_proto();
            self.add(field.name(), field.number());
            self.add("json", field.json_name());
            self.add(proto.label().as_str_name(), proto.r#type().as_str_name());
            self.add("of", type_name(&field.kind()).unwrap_or_default());
            self.add("default", proto.default_value());
            self.add_if("presence", field.supports_presence());
            if let Some(oneof) = field.containing_oneof().filter(|oneof| !oneof.is_synthetic()) {
                self.add("oneof", oneof.name());
            }
        }
    }
}

pub(crate) fn of_message(message: &MessageDescriptor) -> u64 {
    let mut facts = Facts::default();
    facts.add_messages(message);
    u64::from_be_bytes(facts.finish())
}

fn type_name(kind: &FieldKind) -> Option<&str> {
    match kind {
        FieldKind::Message(message) => Some(message.full_name()),
        FieldKind::Enum(values) => Some(values.full_name()),
        _ => None,
    }
}

/// Returns `root` and the messages and enums inside it, by name.
pub(crate) fn reachable(root: &MessageDescriptor) -> BTreeMap<String, FieldKind> {
    let mut found = BTreeMap::new();
    let mut waiting = vec![FieldKind::Message(root.clone())];
    while let Some(kind) = waiting.pop() {
        let is_new = type_name(&kind)
            .is_some_and(|name| found.insert(name.to_owned(), kind.clone()).is_none());
        if let (true, FieldKind::Message(message)) = (is_new, &kind) {
            waiting.extend(message.fields().map(|field| field.kind()));
        }
    }
    found
}

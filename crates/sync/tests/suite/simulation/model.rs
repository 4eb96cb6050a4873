//! What users are promised, with no notion of tags, bases or merges.
//!
//! Every edit writes a *mark* that no other does: a text, a tag, or one digit of the counter in base 4.
//! An edit *supersedes* the marks that its device showed before it and doesn't show afterwards.

use std::collections::{BTreeMap, BTreeSet};

use lodger::{AnyRecord, Conflict};
use serde_json::{Value, json};

use crate::schema;

pub(super) const DIGITS: u32 = 30;

#[derive(Default)]
pub(super) struct Model {
    /// The key of the record that each was written in.
    written: BTreeMap<String, String>,
    superseded: BTreeSet<String>,
    pub(super) increments: u32,
    pub(super) has_lost: bool,
    pub(super) has_purged: bool,
    /// The server has lost a push whose answer its device never had. If another device returns that
    /// version, nothing shows that the two are one edit.
    pub(super) has_lost_a_doubt: bool,
}

/// An older device holds fields that it can't show.
pub(super) fn in_full(record: &AnyRecord) -> Value {
    json!(AnyRecord::from_protobuf(&schema(true), record.record_type(), record.encoded()).unwrap())
}

fn marks(record: Option<&AnyRecord>) -> BTreeSet<String> {
    marks_in(&record.map(in_full).unwrap_or_default())
}

fn marks_in(record: &Value) -> BTreeSet<String> {
    fn texts(value: &Value, found: &mut BTreeSet<String>) {
        match value {
            Value::String(text) if text.starts_with('m') => drop(found.insert(text.clone())),
            Value::Array(elements) => elements.iter().for_each(|element| texts(element, found)),
            Value::Object(fields) => fields.values().for_each(|field| texts(field, found)),
            _ => {}
        }
    }
    let mut found = BTreeSet::from_iter(
        (0..DIGITS).filter(|&place| digit(record, place) > 0).map(|it| format!("+{it}")),
    );
    texts(record, &mut found);
    found
}

fn digit(record: &Value, place: u32) -> i64 {
    record["likes"].as_str().map_or(0, |likes| likes.parse::<i64>().unwrap()) >> (2 * place) & 3
}

impl Model {
    pub(super) fn edit(&mut self, before: Option<&AnyRecord>, after: Option<&AnyRecord>) {
        let Some(key) = before.or(after).map(|record| record.key().unwrap().to_string()) else {
            return;
        };
        // Only a deletion also takes the fields that an older device can't show.
        let shown = if after.is_some() { marks_in(&json!(before)) } else { marks(before) };
        let [before, after] = [before, after].map(marks);
        self.superseded.extend(&shown - &after);
        self.written.extend((&after - &before).into_iter().map(|mark| (mark, key.clone())));
    }

    /// Takes the server's records at the end, and the conflicts of all devices.
    pub(super) fn check(
        &self,
        records: &[AnyRecord],
        conflicts: &[Conflict],
    ) -> Result<(), String> {
        let kept = BTreeSet::from_iter(records.iter().flat_map(|record| marks(Some(record))));
        let listed = BTreeSet::from_iter(
            conflicts.iter().flat_map(|conflict| marks(conflict.lost.as_ref())),
        );
        for (mark, key) in &self.written {
            if !(kept.contains(mark)
                || listed.contains(mark)
                || self.superseded.contains(mark)
                || mark.starts_with('+') && self.has_lost_a_doubt)
            {
                return Err(format!("{mark} of {key} is gone"));
            }
            // A deletion that everybody has purged can't be returned.
            let may_be_back = self.has_lost && self.has_purged || self.has_lost_a_doubt;
            let has_conflict = conflicts.iter().any(|conflict| conflict.key.to_string() == *key);
            if kept.contains(mark)
                && self.superseded.contains(mark)
                && !has_conflict
                && !may_be_back
            {
                return Err(format!("{mark} of {key} is back"));
            }
        }
        let counts_twice =
            |record: &&AnyRecord| (0..DIGITS).any(|place| digit(&in_full(record), place) > 1);
        match records.iter().find(counts_twice).filter(|_| !self.has_lost_a_doubt) {
            Some(record) => Err(format!("{record:?} counts twice")),
            None => Ok(()),
        }
    }
}

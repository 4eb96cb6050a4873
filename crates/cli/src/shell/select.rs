//! Running a `SELECT`, and printing its result.

use std::collections::HashMap;

use lodger::{AnyRecord, RecordStore, Select};
use serde::{Serialize, Serializer};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::escape;
use crate::failure::Result;
use crate::output::Output;

/// Some fields of a record, in the order in which they were asked for.
struct Columns<'a> {
    paths: &'a [String],
    record: &'a AnyRecord,
}

pub(super) fn run(select: Select, store: &RecordStore, out: &mut Output) -> Result<()> {
    let Select { query, fields, limit, counts, explains, .. } = select;
    if explains {
        let plan = store.read(|tx| tx.explain(query))?;
        return out.answer(&json!({"plan": plan}), &plan);
    }
    if counts {
        let count = store.read(|tx| tx.count(query))?;
        return out.answer(&json!({"count": count}), count);
    }

    // One more row than is shown tells whether there are more.
    let shown = out.limit(limit);
    let is_cut = limit.is_none() && shown < usize::MAX;
    let mut records = store.iter(if is_cut { query.limit(shown + 1) } else { query });
    let mut list = out.list("records");
    for record in records.by_ref().take(shown) {
        let record = &record?;
        if fields.is_empty() {
            list.push(record)
        } else {
            list.push(&Columns { paths: &fields, record })
        }?;
    }
    let out = list.end(&[])?;
    if records.next().transpose()?.is_some() {
        out.remark(format_args!("These are the first {shown}. For more, add a LIMIT."))?;
    }
    Ok(())
}

impl Serialize for Columns<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        use serde::ser::Error;
        let json = escape::json(self.record).map_err(Error::custom)?;
        let record = RawValue::from_string(json).map_err(Error::custom)?;
        out.collect_map(self.paths.iter().map(|path| (path, pick(&record, path))))
    }
}

/// Returns the value at a dotted path as it was printed, since reading a number could round it. A path
/// through a list gives a list.
fn pick(json: &RawValue, path: &str) -> Option<Box<RawValue>> {
    if let Ok(elements) = serde_json::from_str::<Vec<&RawValue>>(json.get()) {
        return to_raw_value(&Vec::from_iter(elements.iter().map(|element| pick(element, path))))
            .ok();
    }
    let fields: HashMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
    match path.split_once('.') {
        Some((first, rest)) => pick(fields.get(first)?, rest),
        None => fields.get(path).map(|&value| value.to_owned()),
    }
}

//! A record's type and primary key, for code with no generated types.

use std::fmt;
use std::sync::Arc;

use lodger_schema::{RecordType, Value};
use serde::ser::SerializeSeq;

/// The type and primary key of a record, for code that has no generated types.
#[derive(Clone, Debug)]
pub struct RecordKey {
    record_type: Arc<str>,
    values: Vec<Value>,
    /// A bit for each value that proto3's JSON mapping writes as a string: the 64-bit integers.
    quoted: u16,
}

impl RecordKey {
    /// Makes a key from the type's short or full name and a value for each field, zone first.
    pub fn new(
        record_type: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Self {
        Self {
            record_type: record_type.into().into(),
            values: values.into_iter().map(Into::into).collect(),
            quoted: 0,
        }
    }

    pub(crate) fn of(record_type: &RecordType, name: Arc<str>, values: Vec<Value>) -> Self {
        let is_wide = record_type
            .primary_key
            .iter()
            .map(|column| column.term.scalar.integer_bits() == Some(64));
        let quoted = is_wide.rfold(0, |later, is_wide| later << 1 | u16::from(is_wide));
        Self { record_type: name, values, quoted }
    }

    /// Returns the name of the type. In a key that came from a store it is the full name.
    pub fn record_type(&self) -> &str {
        &self.record_type
    }

    /// Returns the value of each field, zone first.
    pub fn values(&self) -> &[Value] {
        &self.values
    }
}

impl PartialEq for RecordKey {
    fn eq(&self, other: &Self) -> bool {
        (&self.record_type, &self.values) == (&other.record_type, &other.values)
    }
}

impl fmt::Display for RecordKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values: Vec<String> = self.values.iter().map(Value::to_string).collect();
        write!(f, "{} ({})", self.record_type, values.join(", "))
    }
}

/// Serializes the values as a list, each as it would stand in the record's JSON.
impl serde::Serialize for RecordKey {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut list = out.serialize_seq(Some(self.values.len()))?;
        for (place, value) in self.values.iter().enumerate() {
            if self.quoted.checked_shr(place as u32).is_some_and(|bits| bits & 1 == 1) {
                list.serialize_element(&value.to_string())?
            } else {
                list.serialize_element(value)?
            }
        }
        list.end()
    }
}

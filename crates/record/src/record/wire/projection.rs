//! Cutting an encoded record down to some of its fields.

use std::collections::BTreeMap;

use lodger_schema::Step;

use super::Fields;
use super::fields::put_bytes;
use crate::error::Result;

/// Some fields of a message, nested ones included.
#[derive(Clone, Debug, Default)]
pub(crate) struct Projection(
    /// By field number: which parts of it, or `None` for the whole.
    BTreeMap<u32, Option<Projection>>,
);

impl Projection {
    pub(crate) fn add(&mut self, steps: &[Step]) {
        match steps {
            [] => {}
            [last] => drop(self.0.insert(last.number, None)),
            [first, rest @ ..] => {
                if let Some(parts) =
                    self.0.entry(first.number).or_insert_with(|| Some(Self::default()))
                {
                    parts.add(rest);
                }
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it keeps all of a field rather than parts, or `None` if it keeps nothing of it.
    pub(crate) fn keeps_whole(&self, number: u32) -> Option<bool> {
        self.0.get(&number).map(Option::is_none)
    }

    /// Whether it keeps all that `other` keeps.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|(number, theirs)| match (self.0.get(number), theirs) {
            (Some(None), _) => true,
            (Some(Some(ours)), Some(theirs)) => ours.includes(theirs),
            _ => false,
        })
    }

    /// Encodes the message with only these fields.
    pub(crate) fn apply(&self, message: &Fields<'_>) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        for (&number, parts) in &self.0 {
            for field in message.get(number) {
                match parts {
                    None => out.extend_from_slice(field.encoded),
                    Some(parts) => {
                        put_bytes(number, &parts.apply(&Fields::merge([field.value])?)?, &mut out)
                    }
                }
            }
        }
        Ok(out)
    }
}

impl<'s> FromIterator<&'s [Step]> for Projection {
    fn from_iter<I: IntoIterator<Item = &'s [Step]>>(paths: I) -> Self {
        let mut projection = Self::default();
        paths.into_iter().for_each(|steps| projection.add(steps));
        projection
    }
}

//! The way from a record to a field inside it.

use std::fmt;

use prost_reflect::{Cardinality, FieldDescriptor, Kind, MessageDescriptor};

use crate::{Scalar, unknown};

/// As deep as prost decodes, so a longer path could never reach anything.
const MAX_STEPS: usize = 100;

/// A dotted path such as `author.name`, resolved to field numbers.
///
/// A map is a list of entries with the fields `key` and `value`. A wrapper such as
/// `google.protobuf.Int32Value` stands for the scalar in it.
#[derive(Clone, Debug)]
pub struct Path {
    text: String,
    steps: Vec<Step>,
    target: Target,
}

/// One field on a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    /// The field's number.
    pub number: u32,
    /// Whether it is a list or a map.
    pub repeated: bool,
    /// Whether its absence means null, and not the default value.
    pub optional: bool,
}

/// What lies at the end of a path; for a list, what its elements are.
#[derive(Clone, Debug)]
pub enum Target {
    /// A value with an order.
    Scalar(Scalar),
    /// Any other message.
    Message(MessageDescriptor),
}

impl Path {
    /// Follows `text` from `root`, or says which name is wrong.
    pub fn resolve(root: &MessageDescriptor, text: &str) -> Result<Self, String> {
        let mut steps = Vec::new();
        let mut kind = Kind::Message(root.clone());
        let mut previous = "";
        for name in text.split('.') {
            let Kind::Message(message) = &kind else {
                return Err(format!("{previous:?} is not a message, so it has no field {name:?}"));
            };
            let field = message.get_field_by_name(name).ok_or_else(|| {
                unknown(
                    message.full_name(),
                    "field",
                    name,
                    message.fields().map(|field| field.name().to_owned()),
                )
            })?;
            if field.is_group() {
                return Err(format!(
                    "{name:?} is a proto2 group, which paths can't enter; make it a message"
                ));
            }
            if steps.len() == MAX_STEPS {
                return Err(format!("a path can have at most {MAX_STEPS} fields"));
            }
            steps.push(Step::of(&field));
            kind = field.kind();
            previous = name;
        }
        if let Some(wrapped) = kind.as_message().and_then(wrapped_field) {
            steps.push(Step::of(&wrapped));
            kind = wrapped.kind();
        }
        let target = match (Scalar::of(&kind), kind) {
            (None, Kind::Message(message)) => Target::Message(message),
            (scalar, _) => Target::Scalar(scalar.unwrap_or(Scalar::Any)),
        };
        Ok(Self { text: text.to_owned(), steps, target })
    }

    /// Returns the fields on the way.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Returns the steps up to the last list on the way. They are empty if there is none.
    pub fn list_steps(&self) -> &[Step] {
        &self.steps[..self.steps.iter().rposition(|step| step.repeated).map_or(0, |last| last + 1)]
    }

    /// Returns what lies at the end.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// Returns the type at the end, or why values there have no order.
    pub fn scalar(&self) -> Result<&Scalar, String> {
        match &self.target {
            Target::Scalar(scalar) => Ok(scalar),
            Target::Message(message) => {
                let example = message
                    .fields()
                    .next()
                    .map(|field| format!(", such as \"{self}.{}\"", field.name()));
                Err(format!(
                    "\"{self}\" is a message; name one of its fields{}",
                    example.unwrap_or_default()
                ))
            }
        }
    }

    /// Whether the path goes through a list.
    pub fn fans_out(&self) -> bool {
        !self.list_steps().is_empty()
    }

    /// Whether the value can be null.
    pub fn is_nullable(&self) -> bool {
        self.steps[self.list_steps().len()..].iter().any(|step| step.optional)
    }

    /// Returns the path as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl PartialEq for Path {
    fn eq(&self, other: &Self) -> bool {
        self.steps == other.steps
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Step {
    fn of(field: &FieldDescriptor) -> Self {
        // Encoders leave a default key or value out of a map's entry, whatever the syntax.
        let optional = field.supports_presence()
            && field.cardinality() == Cardinality::Optional
            && !field.parent_message().is_map_entry();
        Self {
            number: field.number(),
            repeated: field.cardinality() == Cardinality::Repeated,
            optional,
        }
    }
}

fn wrapped_field(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    message
        .get_field(1)
        .filter(|_| message.parent_file().name() == "google/protobuf/wrappers.proto")
}

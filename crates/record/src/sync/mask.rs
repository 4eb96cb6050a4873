//! Saving only the fields that a mask names.

use lodger_schema::Path;

use crate::error::{Error, Result};
use crate::record::wire::{Fields, patch};
use crate::schema::compiled::CompiledType;

/// Returns `stored` with the fields at `paths` as they are in `given`.
pub(super) fn merge(
    record_type: &CompiledType,
    key: &[u8],
    stored: Option<&[u8]>,
    given: &[u8],
    paths: &[String],
) -> Result<Vec<u8>> {
    let descriptor = &record_type.def().message;
    let mut numbered = Vec::new();
    for text in paths {
        let path = Path::resolve(descriptor, text).map_err(Error::invalid)?;
        let steps = &path.steps()[..text.split('.').count()];
        if steps.iter().rev().skip(1).any(|step| step.repeated) {
            return Err(Error::invalid(format!(
                "a field mask can name a list, but {text:?} is inside one"
            )));
        }
        numbered.push(Vec::from_iter(steps.iter().map(|step| step.number)));
    }
    let paths = numbered.iter().map(Vec::as_slice);
    let merged =
        patch::apply(descriptor, stored.unwrap_or_default(), given, paths, patch::Rivals::Erase)?;
    if record_type.key_of(&Fields::parse(&merged)?)? != key {
        return Err(Error::invalid("the field mask would change the primary key"));
    }
    Ok(merged)
}

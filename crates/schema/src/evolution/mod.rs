//! Whether one version of a schema can follow another.
//!
//! It can if the new one reads all that the old one wrote, and the old one misreads nothing that the
//! new one writes. The rules are transitive, so each version is checked against one predecessor. For
//! that, a number that goes out of use must be reserved, and stay so.

mod fields;

use fields::Comparison;

use crate::definition::is_among;
use crate::{Column, Definition, Error, RecordType, Site};

/// What became of each record type of a schema in a later version, in the order of the earlier one.
#[derive(Clone, Debug)]
pub struct Succession {
    /// Its place in the later version, or `None` if it was removed.
    pub places: Vec<Option<usize>>,
    /// A field in it that now takes wider integers, if there is one.
    pub widened: Vec<Option<String>>,
}

impl Succession {
    /// Returns the succession of a schema by itself.
    pub fn identity(schema: &Definition) -> Self {
        let types = schema.records().len();
        Self { places: (0..types).map(Some).collect(), widened: vec![None; types] }
    }

    /// Checks that `new` can follow `old`, or lists every reason why not.
    pub fn check(old: &Definition, new: &Definition) -> Result<Self, Vec<Error>> {
        let was = old.family();
        let is = new.family();
        if was != is {
            return Err(vec![Error::general(format!(
                "its family is {is:?}, not {was:?}; if the package was renamed, add option (lodger.schema).family = {was:?}"
            ))]);
        }
        let mut succession = Self::identity(old);
        let mut faults = Vec::<Error>::new();
        for (place, before) in old.records().iter().enumerate() {
            let heir = heir_of(before, old, new).unwrap_or_else(|fault| {
                faults.push(fault);
                None
            });
            succession.places[place] = heir;
            let Some(after) = heir.map(|heir| &new.records()[heir]) else { continue };
            if succession.places[..place].contains(&heir) {
                faults.push(
                    Site::message(after.message.full_name())
                        .error("it is renamed from two record types; keep one in renamed_from"),
                );
            }
            let fields = Comparison::of(&before.message, &after.message);
            succession.widened[place] = fields.widened;
            faults.extend(check_key(before, after).err());
            // A message that lies in several record types is at fault once.
            for fault in fields.faults {
                if faults.iter().all(|known| known.to_string() != fault.to_string()) {
                    faults.push(fault);
                }
            }
        }
        if faults.is_empty() { Ok(succession) } else { Err(faults) }
    }

    /// Goes on through the next version.
    pub fn extend(&mut self, next: &Self) {
        for (place, widened) in self.places.iter_mut().zip(&mut self.widened) {
            *widened = widened.take().or_else(|| next.widened[(*place)?].clone());
            *place = place.and_then(|place| next.places[place]);
        }
    }
}

/// Returns the place in `new` of the type that takes over the records of `before`.
fn heir_of(
    before: &RecordType,
    old: &Definition,
    new: &Definition,
) -> Result<Option<usize>, Error> {
    let name = before.message.full_name();
    let place_in = |schema: &Definition, name: &str| {
        schema.records().iter().position(|record| record.message.full_name() == name)
    };
    // Once a type has its new name, the option is history, and the old name is free again.
    let mut renamed = new.records().iter().enumerate().filter(|(_, record)| {
        place_in(old, record.message.full_name()).is_none()
            && is_among(before, &record.renamed_from, record.message.package_name())
    });
    let heir = renamed.next().map(|(place, _)| place).or_else(|| place_in(new, name));
    let cause = match heir {
        _ if renamed.next().is_some() => {
            "two record types are renamed from it; keep one".to_owned()
        }
        None if !is_among(before, &new.whole.removed, &new.whole.package) => format!(
            "the record type is gone; to remove its records, add option (lodger.schema).removed = {name:?}, \
             or to keep them, give its new message option (lodger.record).renamed_from = {name:?}"
        ),
        _ => return Ok(heir),
    };
    Err(Site::message(name).error(cause))
}

fn check_key(before: &RecordType, after: &RecordType) -> Result<(), Error> {
    let zone = |record: &RecordType| record.primary_key[..usize::from(record.has_zone)].to_vec();
    let (what, was, is) = if !Column::are_alike(&zone(before), &zone(after)) {
        ("zone", zone(before), zone(after))
    } else if !Column::are_alike(&before.primary_key, &after.primary_key) {
        ("primary key", before.primary_key.clone(), after.primary_key.clone())
    } else {
        return Ok(());
    };
    let [was, is] =
        [was, is].map(|key| Vec::from_iter(key.iter().map(Column::to_string)).join(", "));
    Err(Site::message(after.message.full_name()).error(format!(
        "the {what} was ({was}) and is now ({is}), but records are stored under it; \
         keep it, or add a new record type and copy the records"
    )))
}

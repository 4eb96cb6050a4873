//! Extends Lodger twice: with a key function, the geohash of a place, and with an index kind that
//! counts places in the cells of every zoom level.

use lodger::index::{Change, IndexKind, Update};
use lodger::kv::{Atomic, Counters};
use lodger::{Database, Error, ErrorKind, Field, Reader, RecordStore, Result, Value};
use places::Place;

#[allow(unreachable_pub, reason = "generated code is public")]
mod places {
    lodger::include_schema!("places");
}

const DIGITS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
const PRECISION: usize = 6;

/// Halves the longitude and the latitude by turns. Places in one cell share a prefix.
fn geohash(arguments: &[Value]) -> Result<Value> {
    let &[Value::Float(latitude @ -90.0..=90.0), Value::Float(longitude @ -180.0..=180.0)] =
        arguments
    else {
        return Err(Error::new(ErrorKind::InvalidRecord, "that is no place on earth"));
    };
    let mut axes = [(longitude, 0.0, 180.0), (latitude, 0.0, 90.0)];
    let mut bits = (0..).map(|turn| {
        let (value, middle, reach) = &mut axes[turn % 2];
        let is_above = *value >= *middle;
        *reach /= 2.0;
        *middle += if is_above { *reach } else { -*reach };
        usize::from(is_above)
    });
    let mut digit =
        || char::from(DIGITS[bits.by_ref().take(5).fold(0, |high, bit| high << 1 | bit)]);
    Ok((0..PRECISION).map(|_| digit()).collect::<String>().into())
}

/// Counts records under every prefix of their key. Atomic additions keep writers from conflicting.
struct Heatmap;

impl IndexKind for Heatmap {
    fn prepare(&self, change: &Change<'_>, update: &mut Update<'_>) -> Result<()> {
        let entries = change.entries()?;
        for (entries, delta) in [(entries.removed, -1), (entries.added, 1)] {
            for entry in entries {
                let [Value::String(hash)] = &change.values(&entry)?[..] else { continue };
                for cell in (1..=hash.len()).filter_map(|len| hash.get(..len)) {
                    update.atomic(cell, Atomic::AddCounters(Counters::one(0, delta)));
                }
            }
        }
        Ok(())
    }
}

fn places_in(tx: &Reader<'_>, cell: &str) -> Result<i128> {
    Ok(Counters::decode(tx.view(Place::DENSITY)?.get(cell)?.as_deref())?.get(0))
}

fn names_in(tx: &Reader<'_>, cell: &str) -> Result<Vec<String>> {
    let in_cell = Field::named("geo.hash(latitude, longitude)").starts_with(cell);
    let page = tx.query(Place::query().filter(in_cell).forbid_full_scan())?;
    Ok(page.into_iter().map(|place| place.name).collect())
}

fn place(name: &str, latitude: f64, longitude: f64) -> Place {
    Place { name: name.into(), latitude, longitude }
}

fn sights() -> Result<RecordStore> {
    let db = Database::options()
        .key_function("geo.hash", geohash)
        .index_kind("geo.heatmap", Heatmap)
        .temporary()?;
    let store = RecordStore::open(&db, ["sights"], places::schema())?;
    store.write(|tx| {
        tx.save(&place("Eiffel Tower", 48.8584, 2.2945))?;
        tx.save(&place("Louvre", 48.8606, 2.3376))?;
        tx.save(&place("Atomium", 50.8949, 4.3415))
    })?;
    Ok(store)
}

fn main() -> Result<()> {
    sights()?.read(|tx| {
        for cell in ["u", "u09t", "u09tu"] {
            println!("{cell}: {} in the heatmap, {:?}", places_in(tx, cell)?, names_in(tx, cell)?);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_extensions_follow_a_place_that_moves() {
        let store = sights().unwrap();
        let paris =
            || store.read(|tx| Ok((places_in(tx, "u09t")?, names_in(tx, "u09t")?))).unwrap();
        assert_eq!(paris(), (2, vec!["Eiffel Tower".into(), "Louvre".into()]));
        store.write(|tx| tx.save(&place("Louvre", 24.5337, 54.3981))).unwrap();
        assert_eq!(paris(), (1, vec!["Eiffel Tower".into()]));
        assert_eq!(store.verify().unwrap(), []);
    }

    #[test]
    fn the_error_of_a_key_function_refuses_the_save() {
        let error =
            sights().unwrap().write(|tx| tx.save(&place("Atlantis", 91.0, 0.0))).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidRecord && error.to_string().contains("Atlantis"),
            "{error}"
        );
    }

    #[test]
    fn a_program_without_the_extensions_cannot_leave_their_indexes_behind() {
        let store =
            RecordStore::open(&Database::temporary().unwrap(), ["sights"], places::schema())
                .unwrap();
        let error = store.write(|tx| tx.save(&place("Louvre", 48.8606, 2.3376))).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Unregistered && error.to_string().contains("geo.hash"),
            "{error}"
        );
    }
}

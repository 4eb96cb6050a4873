//! Harms one file of a cleanly closed database, and holds it to three rules.
//!
//! 1. An open that fails says `Corrupt`, names the remedy, and changes no byte.
//! 2. After one that succeeds, each read is right or says `Corrupt`, and a check finds the damage.
//! 3. A salvage gives a sound database. A tenant that it doesn't name has lost nothing and keeps its
//!    tokens, and one that it names has none left.

mod image;
mod sample;

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use lodger::{Database, ErrorKind, RecordStore, Salvage};
use tempfile::TempDir;

pub use self::image::{Harm, Image};
use self::sample::{Contents, DELETED, MOVED, Sample, Shape, Tenant};
use crate::schema;

const MOST_HARMS_PER_SAMPLE: u32 = 200;

/// What a campaign counted.
#[derive(Debug, Default)]
pub struct Outcomes {
    /// The open failed.
    pub refused: u32,
    /// The open succeeded, and a check of the files found the damage.
    pub found: u32,
    /// The file isn't in use.
    pub harmless: u32,
    /// The salvage lost nothing.
    pub whole: u32,
    /// The salvage named some tenants.
    pub attributed: u32,
    /// The salvage expired every token.
    pub unattributed: u32,
}

/// Tries `count` harms, each on a fresh copy.
pub fn campaign(count: u32, seed: u64) -> Result<Outcomes> {
    let shapes = [Shape::Layered, Shape::Compacted, Shape::Journal];
    let per_sample = count.div_ceil(shapes.len() as u32).min(MOST_HARMS_PER_SAMPLE);
    let mut rng = Rng::with_seed(seed);
    let mut outcomes = Outcomes::default();
    for (first, shape) in (0..count).step_by(per_sample as usize).zip(shapes.iter().cycle()) {
        let sample = Sample::new(*shape, &mut rng)?;
        let sound = open(&sample, &sample.image)?;
        ensure!(sound == Opened::Unharmed, "a {shape:?} sample is unsound to begin with");
        for number in first..count.min(first + per_sample) {
            let (path, harm) = sample.image.choose_harm(&mut rng);
            try_harm(&sample, &path, harm, &mut outcomes).with_context(|| {
                format!("harm {number}: {harm:?} to {path:?} of a {shape:?} sample")
            })?;
        }
    }
    Ok(outcomes)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Opened {
    Refused,
    Damaged,
    Unharmed,
}

fn try_harm(sample: &Sample, path: &Path, harm: Harm, outcomes: &mut Outcomes) -> Result<()> {
    let image = sample.image.harmed(path, harm);
    *match open(sample, &image)? {
        Opened::Refused => &mut outcomes.refused,
        Opened::Damaged => &mut outcomes.found,
        Opened::Unharmed => &mut outcomes.harmless,
    } += 1;

    let lost = salvage(sample, &image)?.lost;
    *match lost.iter().map(|loss| &loss.tenant).min() {
        None => &mut outcomes.whole,
        Some(Some(_)) => &mut outcomes.attributed,
        Some(None) => &mut outcomes.unattributed,
    } += 1;
    Ok(())
}

/// Opens it twice, because a first recovery must not hide anything.
fn open(sample: &Sample, image: &Image) -> Result<Opened> {
    let folder = image.write()?;
    let open = || match Database::open(&folder) {
        Ok(db) => read_all(sample, &db),
        Err(error) => {
            // Another digit in `lodger.format` is another format, for all that anyone can tell.
            let names_remedy =
                error.kind() == ErrorKind::Corrupt && error.to_string().contains("salvage");
            ensure!(names_remedy || error.kind() == ErrorKind::UnsupportedFormat, "{error:?}");
            Ok(Opened::Refused)
        }
    };
    let first = open()?;
    ensure!(
        first != Opened::Refused || Image::read(folder.path())? == *image,
        "files have changed"
    );
    let second = open().context("at the second open")?;
    ensure!(second == first, "it was {first:?}, and then {second:?}");
    Ok(first)
}

fn read_all(sample: &Sample, db: &Database) -> Result<Opened> {
    let is_damaged = !db.verify_files()?.is_empty();
    for (name, tenant) in &sample.tenants {
        match RecordStore::open_existing(db, [name]).and_then(|store| Contents::of(&store)) {
            Ok(contents) => ensure!(contents == tenant.contents, "{name} has changed in silence"),
            Err(error) => ensure!(is_damaged && error.kind() == ErrorKind::Corrupt, "{error:?}"),
        }
    }
    Ok(if is_damaged { Opened::Damaged } else { Opened::Unharmed })
}

fn salvage(sample: &Sample, image: &Image) -> Result<Salvage> {
    let (source, destination) = (image.write()?, TempDir::with_prefix("lodger-salvage-")?);
    let report = Database::salvage(&source, &destination)?;
    ensure!(Image::read(source.path())? == *image, "the salvage has changed its source");
    check_salvaged(sample, &Database::open(&destination)?, &report)
        .context(format!("{report:#?}"))?;
    Ok(report)
}

fn check_salvaged(sample: &Sample, db: &Database, report: &Salvage) -> Result<()> {
    ensure!(db.verify_files()?.is_empty() && report.unfinished.is_empty(), "it is unfinished");
    let is_named = |name: &str| {
        report.lost.iter().any(|loss| loss.tenant.as_ref().is_none_or(|it| it.to_string() == name))
    };
    let (mut stores, mut records) = (0, 0);
    for path in db.tenants() {
        let store = RecordStore::open_existing(db, &path?)?;
        let name = store.path().to_string();
        ensure!(store.verify()?.is_empty(), "{name} fails to verify");
        ensure!(sample.tenants.contains_key(&name) || is_named(&name), "{name} is back");
        for item in Contents::of(&store)?.items {
            let is_owner = |owner: &String| *owner == name || name.starts_with("lost+found/");
            let was_saved = sample.history.iter().any(|it| it.1 == item.record && is_owner(&it.0));
            ensure!(was_saved, "{name} has {item:?}, which it was never given");
            records += 1;
        }
        stores += 1;
    }
    ensure!((stores, records) == (report.stores, report.records), "it has miscounted");

    for (name, tenant) in &sample.tenants {
        check_tenant(db, name, tenant, is_named(name)).with_context(|| format!("in {name}"))?;
    }
    let absence = |name| RecordStore::open_existing(db, [name]).err().map(|error| error.kind());
    ensure!(is_named(MOVED) || absence(MOVED) == Some(ErrorKind::Moved), "a move is forgotten");
    ensure!(is_named(DELETED) || absence(DELETED) == Some(ErrorKind::NotFound), "it is back");

    // A new store must not land on the keys of an old one.
    let newcomer = RecordStore::open(db, ["new"], schema::schema())?;
    newcomer.save(&sample.history[0].1)?;
    ensure!(Contents::of(&newcomer)?.items.len() == 1, "a store id was given out again");
    Ok(())
}

fn check_tenant(db: &Database, name: &str, tenant: &Tenant, is_named: bool) -> Result<()> {
    let store = RecordStore::open(db, [name], schema::schema())?;
    match (store.changes(Some(&tenant.token)), is_named) {
        (Err(error), true) if error.kind() == ErrorKind::TokenExpired => {}
        (Ok(page), false) if page.changes.is_empty() => {
            ensure!(Contents::of(&store)? == tenant.contents, "it has lost something in silence");
        }
        (answer, _) => bail!("its token gives {answer:?}"),
    }
    Ok(())
}

impl fmt::Display for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { refused, found, harmless, whole, attributed, unattributed } = self;
        write!(
            f,
            "{refused} refused at the open, {found} found by a check, {harmless} harmless; salvages: \
             {whole} lost nothing, {attributed} named tenants, {unattributed} expired every token"
        )
    }
}

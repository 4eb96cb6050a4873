//! Damaged files give an error or an intact earlier state, never a wrong value.
#![cfg(test)]

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use lodger::{Durability, ErrorKind};
use lodger_faults::{Step, WRITERS, Workload, kind_of};
use tempfile::tempdir;
use walkdir::WalkDir;

const JOURNAL: &str = "data/0.jnl";

/// The bytes at the start of a batch in the journal: a tag, a count and a sequence number.
const BATCH_HEADER: usize = 13;

/// The files of a closed database.
#[derive(Clone)]
struct Image {
    files: BTreeMap<PathBuf, Vec<u8>>,
    steps: usize,
    /// Where the last few batches lie in the journal. No table holds them.
    recent: Vec<Range<usize>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Refused,
    Earlier,
    Unharmed,
}

impl Image {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        // Opening cuts the journal down to what it holds, so its length is then a batch's end.
        let write = |steps: u32| {
            let db = Workload::Keys.open(folder.path()).unwrap();
            let mut log = db.log().unwrap();
            for turn in 0..steps {
                let step = Step::next(&log, turn % WRITERS);
                log.insert(db.commit(step, Durability::Relaxed, &[]).unwrap(), step);
            }
            drop(db);
            Workload::Keys.open(folder.path()).unwrap();
            (log.len(), fs::metadata(folder.path().join(JOURNAL)).unwrap().len() as usize)
        };
        let mut ends = Vec::new();
        let mut tables = Vec::new();
        let mut files = BTreeMap::new();
        // Flushes come when they like. Go on until there are tables, and four batches after them.
        while tables.len() < 2 || ends.len() < 5 {
            ends.push(write(if tables.len() < 2 { 100 } else { 1 }));
            files = read_files(folder.path());
            let now = files.keys().filter(|path| path.starts_with("data/keyspaces/1/tables"));
            let now: Vec<PathBuf> = now.cloned().collect();
            if now != tables {
                (tables, ends) = (now, Vec::new());
            }
        }
        let recent = ends.windows(2).map(|pair| pair[0].1..pair[1].1).rev().take(4).rev().collect();
        Self { files, steps: ends[ends.len() - 1].0, recent }
    }

    fn file(&mut self, path: impl AsRef<Path>) -> &mut Vec<u8> {
        self.files.entry(path.as_ref().into()).or_default()
    }

    /// Opens a copy after `damage`, twice, because a first recovery must not hide anything.
    fn outcome(&self, what: &str, damage: impl FnOnce(&mut Self)) -> Outcome {
        let (mut image, folder) = (self.clone(), tempdir().unwrap());
        damage(&mut image);
        for (path, bytes) in image.files {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        let read_all = || {
            let db = Workload::Keys.open(folder.path())?;
            let log = db.log()?;
            db.check(&log).map(|()| log.len())
        };
        let judge = |()| match read_all() {
            Ok(steps) if steps == self.steps => Outcome::Unharmed,
            Ok(_) => Outcome::Earlier,
            Err(error) if kind_of(&error) == Some(ErrorKind::Corrupt) => Outcome::Refused,
            Err(error) => panic!("{what}: {error:?}"),
        };
        let [first, _] = [(); 2].map(judge);
        first
    }

    fn flip(&self, path: &Path, at: usize, bit: u8) -> Outcome {
        let what = format!("bit {bit} of byte {at} in {}", path.display());
        self.outcome(&what, |image| image.file(path)[at] ^= 1 << bit)
    }

    fn truncate(&self, path: &Path, len: usize) -> Outcome {
        let what = format!("{} cut to {len} bytes", path.display());
        self.outcome(&what, |image| image.file(path).truncate(len))
    }

    /// Damages files that `chosen` picks at random places, and returns the outcomes that occurred.
    fn spray(&self, chosen: impl Fn(&Path) -> bool) -> Vec<Outcome> {
        let mut rng = Rng::with_seed(1);
        let files = self.files.iter().filter(|(path, bytes)| chosen(path) && !bytes.is_empty());
        let mut outcomes = Vec::new();
        for (round, (path, bytes)) in files.cycle().take(trials()).enumerate() {
            // A table keeps its index and its description at the end.
            let from = if rng.bool() { 0 } else { bytes.len().saturating_sub(2000) };
            let at = rng.usize(from..bytes.len());
            outcomes.push(match round % 5 {
                0 => self.truncate(path, at),
                _ => self.flip(path, at, rng.u8(..8)),
            });
        }
        outcomes
    }
}

fn trials() -> usize {
    std::env::var("LODGER_DAMAGE_TRIALS").map_or(100, |trials| trials.parse().unwrap())
}

fn read_files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| (path.strip_prefix(folder).unwrap().into(), fs::read(path).unwrap());
    paths.filter(|path| path.is_file()).map(read).collect()
}

fn is_table(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("tables"))
}

#[test]
fn an_undamaged_copy_is_whole() {
    assert_eq!(Image::new().outcome("nothing", |_| {}), Outcome::Unharmed);
}

#[test]
fn damage_to_a_table_is_an_error_or_does_no_harm() {
    let outcomes = Image::new().spray(is_table);
    assert!(outcomes.contains(&Outcome::Refused) && !outcomes.contains(&Outcome::Earlier));
}

#[test]
fn damage_to_the_lists_of_tables_is_an_error_or_does_no_harm() {
    let outcomes = Image::new().spray(|path| path.starts_with("data/keyspaces") && !is_table(path));
    assert!(outcomes.contains(&Outcome::Refused) && !outcomes.contains(&Outcome::Earlier));
}

#[test]
fn damage_to_the_journal_is_an_error_or_leaves_an_earlier_state() {
    let outcomes = Image::new().spray(|path| path == JOURNAL);
    assert!(outcomes.contains(&Outcome::Refused) && outcomes.contains(&Outcome::Earlier));
}

#[test]
fn a_flipped_sequence_number_neither_skips_nor_reorders_a_commit() {
    let image = Image::new();
    for batch in image.recent.iter().map(|batch| batch.start).chain([0]) {
        for at in batch..batch + BATCH_HEADER {
            image.flip(JOURNAL.as_ref(), at, if at % 2 == 0 { 1 } else { 7 });
        }
    }
}

#[test]
fn a_gap_between_two_journals_is_an_error() {
    let mut image = Image::new();
    let split = image.recent[2].start;
    *image.file("data/1.jnl") = image.file(JOURNAL).split_off(split);
    assert_eq!(image.truncate(JOURNAL.as_ref(), split), Outcome::Unharmed);
    assert_eq!(image.truncate(JOURNAL.as_ref(), split - 1), Outcome::Refused);
}

#[test]
fn a_table_that_claims_billions_of_sections_is_an_error() {
    let image = Image::new();
    let (path, bytes) = image.files.iter().rfind(|(path, _)| is_table(path)).unwrap();
    let contents = bytes.windows(4).rposition(|magic| magic == b"TOC!").unwrap();
    assert_eq!(image.flip(path, contents + 7, 7), Outcome::Refused);
}

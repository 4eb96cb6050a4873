//! A torn tail is cut off, damage is refused, and neither is taken for the other.
#![cfg(test)]

use std::fs;
use std::ops::Range;
use std::path::Path;

use lodger::{Durability, ErrorKind};
use lodger_faults::damage::{self, Harm, Image};
use lodger_faults::{Step, Workload, kind_of};
use tempfile::{TempDir, tempdir};

const JOURNAL: &str = "data/0.jnl";

/// The bytes at the start of a batch in the journal: a tag, a count and a sequence number.
const BATCH_HEADER: usize = 13;

const STEPS: usize = 6;

/// A database whose commits are all in its journal, as a kill and as a close leave it.
struct Journal {
    crashed: Image,
    closed: Image,
    /// Where each step lies.
    batches: Vec<Range<usize>>,
}

#[derive(Debug, PartialEq, Eq)]
enum Outcome {
    Refused,
    Steps(usize),
}

impl Journal {
    fn new(durability: Durability) -> Self {
        let folder = tempdir().unwrap();
        // Reopening spares us the zeros that a new journal ends in.
        drop(Workload::Keys.open(folder.path()).unwrap());
        let db = Workload::Keys.open(folder.path()).unwrap();
        let length = || fs::metadata(folder.path().join(JOURNAL)).unwrap().len() as usize;
        let commit = |number| {
            let start = length();
            db.commit(Step { writer: 0, number }, durability, &[7; 2000]).unwrap();
            start..length()
        };
        let batches = (1..=STEPS as u64).map(commit).collect();
        let crashed = Image::read(folder.path()).unwrap();
        drop(db);
        Self { crashed, closed: Image::read(folder.path()).unwrap(), batches }
    }

    /// Harms in the middle of a step. After the flip, the batch still parses.
    fn harms(&self, step: usize) -> [Harm; 3] {
        let middle = self.batches[step].start + 1000;
        [Harm::Flip(middle * 8), Harm::Zero(middle / 512), Harm::Cut(middle)]
    }
}

/// Opens a copy twice, because a first recovery must not hide anything.
fn open(image: &Image) -> (Outcome, TempDir) {
    let folder = image.write().unwrap();
    let read_all = || {
        let db = Workload::Keys.open(folder.path())?;
        let log = db.log()?;
        db.check(&log).map(|()| log.len())
    };
    let [first, second] = [(); 2].map(|()| match read_all() {
        Ok(steps) => Outcome::Steps(steps),
        Err(error) if kind_of(&error) == Some(ErrorKind::Corrupt) => Outcome::Refused,
        Err(error) => panic!("{error:?}"),
    });
    assert_eq!(first, second);
    assert!(first != Outcome::Refused || Image::read(folder.path()).unwrap() == *image);
    (first, folder)
}

fn outcome(image: &Image, harm: Harm) -> Outcome {
    open(&image.harmed(JOURNAL, harm)).0
}

#[test]
fn no_harm_to_a_closed_database_costs_data_in_silence() {
    let outcomes = damage::campaign(60, 1).unwrap();
    let kinds = [
        outcomes.refused,
        outcomes.found,
        outcomes.whole,
        outcomes.attributed,
        outcomes.unattributed,
    ];
    assert!(!kinds.contains(&0), "{outcomes}");
}

#[test]
fn a_bad_last_entry_is_a_torn_tail_after_a_crash_and_damage_after_a_close() {
    let journal = Journal::new(Durability::Synced);
    for harm in journal.harms(STEPS - 1) {
        assert_eq!(outcome(&journal.crashed, harm), Outcome::Steps(STEPS - 1), "{harm:?}");
        assert_eq!(outcome(&journal.closed, harm), Outcome::Refused, "{harm:?}");
    }
}

#[test]
fn a_bad_entry_before_a_later_one_is_damage_only_if_it_had_been_synced() {
    let [synced, relaxed] = [Durability::Synced, Durability::Relaxed].map(Journal::new);
    for harm in &synced.harms(3)[..2] {
        assert_eq!(outcome(&synced.crashed, *harm), Outcome::Refused, "{harm:?}");
    }
    for harm in relaxed.harms(3) {
        assert_eq!(outcome(&relaxed.crashed, harm), Outcome::Steps(3), "{harm:?}");
        assert_eq!(outcome(&relaxed.closed, harm), Outcome::Refused, "{harm:?}");
    }
}

#[test]
fn the_bytes_that_are_cut_off_are_kept_aside() {
    let journal = Journal::new(Durability::Relaxed);
    let mut torn = journal.crashed.harmed(JOURNAL, journal.harms(3)[0]);
    let (_, folder) = open(&torn);
    let aside = Image::read(&folder.path().join("data/set-aside")).unwrap();
    assert_eq!(Vec::from_iter(aside.0.values()), [&torn.file(JOURNAL)[journal.batches[3].start..]]);
}

#[test]
fn the_error_has_the_file_the_offset_and_the_remedy() {
    let journal = Journal::new(Durability::Synced);
    let folder = journal.closed.harmed(JOURNAL, journal.harms(2)[0]).write().unwrap();
    let message = lodger::Database::open(&folder).unwrap_err().to_string();
    let offset = format!("0.jnl is damaged at offset {}:", journal.batches[2].start);
    assert!(message.contains(&offset) && message.contains("lodger salvage"), "{message}");
}

/// The checksum of a batch doesn't cover its start.
#[test]
fn a_flipped_sequence_number_neither_skips_nor_reorders_a_commit() {
    let journal = Journal::new(Durability::Synced);
    for start in [0, journal.batches[2].start, journal.batches[STEPS - 1].start] {
        for at in start..start + BATCH_HEADER {
            let outcome = outcome(&journal.closed, Harm::Flip(at * 8 + [1, 7][at % 2]));
            assert!(matches!(outcome, Outcome::Refused | Outcome::Steps(STEPS)), "{at}");
        }
    }
}

#[test]
fn a_gap_between_two_journals_is_damage() {
    let Journal { mut crashed, batches, .. } = Journal::new(Durability::Synced);
    let split = batches[3].start;
    *crashed.file("data/1.jnl") = crashed.file(JOURNAL).split_off(split);
    assert_eq!(open(&crashed).0, Outcome::Steps(STEPS));
    for harm in [Harm::Cut(split - 1), Harm::Cut(batches[2].start), Harm::Remove] {
        assert_eq!(outcome(&crashed, harm), Outcome::Refused, "{harm:?}");
    }
}

#[test]
fn a_table_that_claims_billions_of_sections_is_damage() {
    let folder = Journal::new(Durability::Relaxed).closed.write().unwrap();
    Workload::Keys.open(folder.path()).unwrap().compact().unwrap();
    let image = Image::read(folder.path()).unwrap();
    let tables = Path::new("data/keyspaces/1/tables");
    let (path, bytes) = image.0.iter().find(|(path, _)| path.starts_with(tables)).unwrap();
    let contents = bytes.windows(4).rposition(|magic| magic == b"TOC!").unwrap();
    assert_eq!(open(&image.harmed(path, Harm::Flip((contents + 7) * 8 + 7))).0, Outcome::Refused);
}

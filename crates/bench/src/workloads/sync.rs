//! A new device's first sync, a day of offline edits, and one edit from device to device.

use std::time::Duration;

use anyhow::Result;
use lodger::Durability;

use super::BATCH;
use crate::runner::{Answer, Runner};
use crate::sides::devices::{self, Devices};

const OFFLINE_EDITS: usize = 10_000;
const LIVE_EDITS: usize = 50;

/// Between two live edits, so that neither side is still busy with the one before.
const PAUSE: Duration = Duration::from_millis(100);

pub(super) fn run(runner: &mut Runner<'_>) -> Result<()> {
    let mut devices = devices::start(runner.side, &runner.setup(Durability::Relaxed))?;
    let mut numbers = Vec::from_iter(0..runner.size(runner.data.usual_count()));
    let save = |devices: &mut dyn Devices, runner: &Runner<'_>, numbers: &[usize], revision| {
        let record = |&number: &usize| runner.data.record(number, revision);
        numbers.chunks(BATCH).try_for_each(|batch| devices.save(batch.iter().map(record).collect()))
    };
    save(&mut *devices, runner, &numbers, 0)?;
    devices.push()?;

    if runner.wants("sync-first") {
        for _ in 0..runner.rounds() {
            devices.wipe()?;
            runner.time("sync-first", vec![()], |()| devices.pull(), |()| None)?;
        }
        runner.finish("sync-first", |_| read_back(&mut *devices))?;
    }
    let mut rng = runner.data.rng(0);
    if runner.wants("sync-push") {
        for revision in 1..=runner.rounds() {
            rng.shuffle(&mut numbers);
            let edited = numbers.len().min(runner.operations(OFFLINE_EDITS));
            save(&mut *devices, runner, &numbers[..edited], revision)?;
            runner.time("sync-push", vec![()], |()| devices.push(), |()| None)?;
        }
        runner.finish("sync-push", |_| devices.pull().and_then(|()| read_back(&mut *devices)))?;
    }
    if runner.wants("sync-live") {
        devices.pull()?;
        devices.go_live()?;
        for _ in 0..runner.rounds() {
            let edit =
                |_| runner.data.record(rng.usize(..numbers.len()), rng.u32(1 << 16..1 << 24));
            let edits = (0..runner.operations(LIVE_EDITS)).map(edit).collect();
            runner.time_with_pauses("sync-live", edits, PAUSE, |record| devices.relay(record))?;
        }
        runner.finish("sync-live", |_| read_back(&mut *devices))?;
    }
    Ok(())
}

fn read_back(devices: &mut dyn Devices) -> Result<Vec<Answer>> {
    let mut records = devices.records()?;
    records.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    Ok(vec![Answer::of_records(&records)])
}

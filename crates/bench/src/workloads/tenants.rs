//! Work that is spread over many small tenants.

use anyhow::Result;
use lodger::Durability;
use parking_lot::Mutex;

use crate::runner::{Answer, Runner};
use crate::schema::Package;
use crate::sides::{self, Indexes};

const THREADS: usize = 32;
const WRITING_TENANTS: usize = 1000;
const RECORDS_EACH: usize = 20;
const SAVES: usize = 3200;

const NEW_TENANTS: usize = 600;

const IDLE_TENANTS: usize = 100_000;
const OPENS: usize = 3000;

/// Idle tenants share so many different records, which lets SQLite's files be copied into place.
const KINDS_OF_TENANT: usize = 100;

/// Threads save one record a commit, with a sync, each time to a random tenant.
pub(super) fn save_durably(runner: &mut Runner<'_>) -> Result<()> {
    let count = runner.size(WRITING_TENANTS);
    let tenants = sides::tenants(
        runner.side,
        &runner.setup(Durability::Synced),
        Indexes::TextAndRank,
        count,
    )?;
    let mut stores = Vec::new();
    for tenant in 0..count {
        let mut store = tenants.create(tenant)?;
        for revision in 0..=runner.updates() {
            let numbers = tenant * RECORDS_EACH..(tenant + 1) * RECORDS_EACH;
            store.save(numbers.map(|number| runner.data.record(number, revision)).collect())?;
        }
        stores.push(Mutex::new(store));
    }

    let mut rng = runner.data.rng(0);
    let mut saved = Vec::new();
    for _ in 0..runner.rounds() {
        let mut inputs = vec![Vec::new(); THREADS];
        for save in 0..runner.operations(SAVES) {
            let tenant = rng.usize(..count);
            let record = runner.data.record(count * RECORDS_EACH + saved.len(), 0);
            saved.push((tenant, record.name.clone()));
            inputs[save % THREADS].push((tenant, vec![record]));
        }
        runner.time_threads("save-durable", inputs, |(tenant, record)| {
            stores[tenant].lock().save(record)
        })?;
    }
    runner.finish("save-durable", |_| {
        saved.iter().map(|(tenant, name)| Ok(answer(stores[*tenant].lock().get(name)?))).collect()
    })
}

/// Creates a store, saves a record and closes the store.
pub(super) fn create(runner: &mut Runner<'_>) -> Result<()> {
    let tenants =
        sides::tenants(runner.side, &runner.setup(Durability::Relaxed), Indexes::TextAndRank, 1)?;
    let step = runner.operations(NEW_TENANTS);
    let mut count = 0;
    for _ in 0..runner.rounds() {
        let inputs =
            (count..count + step).map(|tenant| (tenant, vec![runner.data.record(tenant, 0)]));
        let create = |(tenant, record)| tenants.create(tenant)?.save(record);
        runner.time("new-tenant", inputs.collect(), create, |()| None)?;
        count += step;
    }
    runner.share_disk_among(count);
    runner.finish("new-tenant", |data| {
        (0..count)
            .map(|tenant| Ok(answer(tenants.load_once(tenant, &data.original(tenant).name)?)))
            .collect()
    })
}

/// Opens a random store, loads its record and closes the store.
pub(super) fn open(runner: &mut Runner<'_>) -> Result<()> {
    let tenants =
        sides::tenants(runner.side, &runner.setup(Durability::Relaxed), Indexes::TextAndRank, 1)?;
    let records: Vec<_> =
        (0..KINDS_OF_TENANT).map(|number| runner.data.record(number, 0)).collect();
    let count = runner.size(IDLE_TENANTS);
    let mut rng = runner.data.rng(0);
    tenants.populate(count, &records)?;
    for _ in 0..runner.rounds() {
        let inputs = (0..runner.operations(OPENS)).map(|_| rng.usize(..count)).collect();
        let load = |tenant: usize| tenants.load_once(tenant, &records[tenant % records.len()].name);
        runner.time("open", inputs, load, |record| Some(answer(record)))?;
    }
    runner.share_disk_among(count);
    runner.finish("open", |_| Ok(Vec::new()))
}

fn answer(record: Option<Package>) -> Answer {
    Answer::of_records(record.as_slice())
}

//! Costs at one size and at ten times that. They should grow no more than logarithmically.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::{Cost, Site, compare};
use crate::footprint;
use crate::report::bytes;
use crate::schema::{FullPackage, Package, Player};
use crate::sides::ours::{self, Packages};
use crate::sides::{self, Board, Indexes, Setup, Side, Store};
use crate::workloads::{BATCH, import};

/// Calls `grow` with the numbers up to a tenth of `largest`, and then with the rest.
pub(super) fn at_two_sizes(
    largest: usize,
    mut grow: impl FnMut(Range<usize>) -> Result<Vec<Cost>>,
) -> Result<()> {
    let tenth = largest.div_ceil(10);
    let before = grow(0..tenth)?;
    let after = grow(tenth..largest)?;
    compare([&format!("at {tenth}"), &format!("at {largest}")], &before, &after);
    Ok(())
}

pub(super) fn costs(site: &Site, store: &mut dyn Store, count: usize) -> Result<Vec<Cost>> {
    let mut rng = site.data.rng(0);
    let mut any = || site.data.record(rng.usize(..count), rng.u32(1..1 << 24));
    Ok(vec![
        site.cost("load", &mut any, |it| store.get(&it.name))?,
        site.cost("page", &mut any, |it| store.page(&it.section, it.size))?,
        site.cost("covered page", &mut any, |it| store.covered_page(&it.section, it.size))?,
        site.cost("update", &mut any, |it| store.save(vec![it]))?,
    ])
}

pub(super) fn scores(site: &Site, score: fn(u32) -> u32) -> Result<()> {
    let mut board = ours::only_store(&ours::database(&site.setup())?)?;
    let mut rng = site.data.rng(0);
    let mut count = 0;
    let player = |id| Player { id, score: score(id) };
    at_two_sizes(site.size(1_000_000), |numbers| {
        let players: Vec<_> = (count..numbers.end as u32).map(player).collect();
        players.chunks(BATCH).try_for_each(|batch| Board::save(&mut board, batch))?;
        count += players.len() as u32;
        let rank =
            site.cost("rank of a score", || score(rng.u32(..count)), |score| board.rank(score))?;
        let at = site.cost(
            "record at a position",
            || rng.u32(..count),
            |at| board.at_position(at.into()),
        )?;
        let position_of = |id| Ok(board.read(|tx| tx.position_of(Player::BOARD, id))?);
        let position = site.cost("position of a record", || rng.u32(..count), position_of)?;
        let next = || {
            count += 1;
            player(count - 1)
        };
        Ok(vec![
            rank,
            at,
            position,
            site.cost("insert", next, |player| Board::save(&mut board, &[player]))?,
        ])
    })
}

pub(super) fn store(site: &Site) -> Result<()> {
    let mut store = Packages::<FullPackage>::alone(&site.setup())?;
    at_two_sizes(site.size(600_000), |numbers| {
        import(&mut store, &site.data, numbers.clone(), 0)?;
        costs(site, &mut store, numbers.end)
    })
}

/// The huge tenant has a record for every five tiny ones, and its number is in the midst of theirs.
pub(super) fn tenants(site: &Site) -> Result<()> {
    let tenants = sides::tenants(Side::Lodger, &site.setup(), Indexes::TextAndRank, 1)?;
    let mut rng = site.data.rng(0);
    let largest = site.size(1_000_000);
    let mut huge = tenants.open(largest)?;
    at_two_sizes(largest, |numbers| {
        let records = numbers.start.div_ceil(5)..numbers.end.div_ceil(5);
        for tenant in numbers.clone() {
            tenants.open(tenant)?.save(vec![site.data.original(tenant)])?;
            if tenant == numbers.start.midpoint(numbers.end) {
                import(&mut *huge, &site.data, records.clone(), 0)?;
            }
        }
        let mut any = || {
            let tenant = rng.usize(..numbers.end);
            (tenant, site.data.record(tenant, rng.u32(1..1 << 24)))
        };
        let visit = |(tenant, record): (usize, Package)| {
            ensure!(
                tenants.load_once(tenant, &record.name)?.is_some(),
                "a tenant's record is missing"
            );
            Ok(())
        };
        let update = |(tenant, record)| tenants.open(tenant)?.save(vec![record]);
        let tiny = [
            site.cost("tiny: open and load", &mut any, visit)?,
            site.cost("tiny: open and update", &mut any, update)?,
        ];
        Ok([costs(site, &mut *huge, records.end)?, tiny.into()].concat())
    })?;
    println!("  peak memory: {}", footprint::peak_memory().map_or("unknown".into(), bytes));
    println!("  disk: {}", bytes(footprint::disk(site.folder.path())));
    Ok(())
}

pub(super) fn small_cache(site: &Site) -> Result<()> {
    let count = site.size(300_000);
    let size = |number| lodger::prost::Message::encoded_len(&site.data.original(number)) as u64;
    let data_bytes: u64 = (0..count).map(size).sum();
    let with_cache = |cache_bytes: u64| {
        let folder = tempfile::tempdir_in(site.folder.path())?;
        let setup = Setup {
            folder: folder.path().into(),
            cache_bytes: cache_bytes.max(64 << 10),
            ..site.setup()
        };
        let mut store = Packages::<FullPackage>::alone(&setup)?;
        import(&mut store, &site.data, 0..count, 0)?;
        (0..count).try_for_each(|number| store.get(&site.data.original(number).name).map(drop))?;
        costs(site, &mut store, count)
    };
    let caches = [4 * data_bytes, data_bytes / 10];
    let [large, small] = caches.map(|cache| format!("cache of {}", bytes(cache)));
    compare([&large, &small], &with_cache(caches[0])?, &with_cache(caches[1])?);
    Ok(())
}

pub(super) fn reopen(site: &Site) -> Result<()> {
    let open_and_load = |setup: &Setup| {
        let began = Instant::now();
        let store = Packages::<FullPackage>::alone(setup)?;
        ensure!(store.get(&site.data.original(0).name)?.is_some(), "the first record is missing");
        Ok(began.elapsed().as_secs_f64() * 1e6)
    };
    let median = |setup: &Setup| -> Result<f64> {
        let mut times = (0..9).map(|_| open_and_load(setup)).collect::<Result<Vec<_>>>()?;
        Ok(crate::report::percentile(&mut times, 50))
    };
    let tiny = Setup { folder: site.setup().folder.join("tiny"), ..site.setup() };
    import(&mut Packages::<FullPackage>::alone(&tiny)?, &site.data, 0..1, 0)?;
    at_two_sizes(site.size(600_000), |numbers| {
        let mut store = Packages::<FullPackage>::alone(&site.setup())?;
        import(&mut store, &site.data, numbers, 0)?;
        let began = Instant::now();
        drop(store);
        Ok(vec![
            ("close", began.elapsed().as_secs_f64() * 1e6),
            ("first open and load", open_and_load(&site.setup())?),
            ("later ones", median(&site.setup())?),
            ("the same with one record", median(&tiny)?),
        ])
    })
}

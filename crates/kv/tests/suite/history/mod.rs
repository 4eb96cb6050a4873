//! Threads that contend for a few keys while the engine flushes and compacts.

mod checker;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use lodger_kv::tuple::{pack, unpack};
use lodger_kv::{Atomic, Result, Subspace, Transaction};

use self::checker::Committed;
use super::{Fixture, churning, integer};

const THREADS: u32 = 6;
const ROUNDS: u32 = 500;
const LISTS: usize = 12;
const ACCOUNTS: u32 = 8;

/// Runs `round` many times on each thread, with an id of its own and a generator seeded by it.
fn race<T: Send>(round: impl Fn(u32, &mut Rng) -> T + Sync) -> Vec<T> {
    let run = |thread: u32| -> Vec<T> {
        let ids = thread * ROUNDS..(thread + 1) * ROUNDS;
        ids.map(|id| round(id, &mut Rng::with_seed(id.into()))).collect()
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || run(thread))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// Gives other threads their chance to interfere, and the engine something to flush.
fn dawdle(tx: &mut Transaction, id: u32) -> Result<()> {
    thread::yield_now();
    tx.set(pack(("ballast", id % 100)), [0; 2048])
}

/// Each list is a partition. Even ones are a single value, and odd ones a row for each item, whose
/// appends read nothing.
fn read_list(tx: &Transaction, list: usize) -> Result<Vec<u32>> {
    let space = Subspace::new(list as u64);
    if list.is_multiple_of(2) {
        return unpack(&tx.get(space.prefix())?.unwrap_or_default());
    }
    tx.range(&space).map(|row| unpack(&row?.1)).collect()
}

fn append(tx: &mut Transaction, list: usize, item: u32) -> Result<()> {
    let space = Subspace::new(list as u64);
    if list.is_multiple_of(2) {
        return tx.set(space.prefix(), pack((read_list(tx, list)?, item)));
    }
    let stamp = tx.next_stamp()?;
    tx.set_stamped_key(&space.pack_stamped((), stamp, ()), pack(item))
}

#[test]
fn list_appends_are_strictly_serializable() {
    let db = Fixture::with(churning());
    let clock = AtomicUsize::new(0);
    let history = race(|id, rng| {
        let (reads, appends) = (rng.usize(0..=3), rng.usize(0..=2));
        let to_read = rng.choose_multiple(0..LISTS, reads);
        let appended = rng.choose_multiple(0..LISTS, appends);
        let began = clock.fetch_add(1, SeqCst);
        let read = db.transact(|tx| {
            let read = to_read.iter().map(|&list| Ok((list, read_list(tx, list)?)));
            let read = read.collect::<Result<_>>()?;
            for &list in &appended {
                append(tx, list, id)?;
                dawdle(tx, id)?;
            }
            Ok(read)
        });
        Committed { id, during: (began, clock.fetch_add(1, SeqCst)), read: read.unwrap(), appended }
    });

    let db = db.reopen();
    let lists = db.read(|tx| (0..LISTS).map(|list| read_list(tx, list)).collect());
    let lists: Vec<Vec<u32>> = lists.unwrap();
    assert_eq!(checker::check(&history, &lists), Ok(()));
}

#[test]
fn transfers_neither_make_money_nor_overdraw() {
    let db = Fixture::with(churning());
    let account = |number: u32| pack((number, "balance"));
    let accounts: Vec<_> = (0..ACCOUNTS).map(account).collect();
    let balances = |db: &Fixture| -> Vec<i64> {
        db.read(|tx| tx.get_many(&accounts)).unwrap().into_iter().map(integer).collect()
    };
    accounts.iter().for_each(|key| _ = db.put(key, 100i64.to_le_bytes()));

    let transfers = race(|id, rng| {
        let (from, to, amount) = (rng.u32(..ACCOUNTS), rng.u32(..ACCOUNTS), rng.i64(1..80));
        let paid = db.transact(|tx| {
            let balance = integer(tx.get(account(from))?);
            let paid = if balance >= amount { amount } else { 0 };
            dawdle(tx, id)?;
            tx.set(account(from), (balance - paid).to_le_bytes())?;
            tx.atomic(account(to), Atomic::Add(paid))?;
            Ok(paid)
        });
        let seen = balances(&db);
        assert!(seen.iter().sum::<i64>() == 800 && seen.iter().all(|&n| n >= 0), "{seen:?}");
        (from as usize, to as usize, paid.unwrap())
    });

    let mut expected = vec![100; accounts.len()];
    for (from, to, paid) in transfers {
        expected[from] -= paid;
        expected[to] += paid;
    }
    assert_eq!(balances(&db.reopen()), expected);
}

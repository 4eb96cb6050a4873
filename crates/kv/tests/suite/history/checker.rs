//! Decides whether a history of list appends is strictly serializable.
//!
//! Each item is appended once and none is removed, so a list's final value gives the order of its
//! writes, and any read of it says which writes it followed. That yields every "must come before"
//! between transactions, with no help from the database's versions. Real time adds more. The
//! history is strictly serializable exactly if together they form no cycle.

use std::collections::HashMap;

/// A transaction that committed. Items are the ids of the transactions that appended them.
#[derive(Clone, Debug, Default)]
pub(super) struct Committed {
    pub(super) id: u32,
    /// Ticks of one clock, taken before the transaction began and after it returned.
    pub(super) during: (usize, usize),
    /// Lists that it read, before appending to them.
    pub(super) read: Vec<(usize, Vec<u32>)>,
    pub(super) appended: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Violation {
    /// A list lacks a committed append, or holds another.
    WrongItems {
        list: usize,
    },
    /// A transaction read a value that the list never had.
    WrongRead {
        id: u32,
    },
    Cycle,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node {
    Transaction(u32),
    Tick(usize),
}

pub(super) fn check(history: &[Committed], lists: &[Vec<u32>]) -> Result<(), Violation> {
    use Node::{Tick, Transaction};
    let mut edges = Vec::new();
    for (list, items) in lists.iter().enumerate() {
        let writers = history.iter().filter(|tx| tx.appended.contains(&list)).map(|tx| tx.id);
        if sorted(writers) != sorted(items.iter().copied()) {
            return Err(Violation::WrongItems { list });
        }
        edges.extend(items.windows(2).map(|pair| (Transaction(pair[0]), Transaction(pair[1]))));
    }
    for tx in history {
        let this = Transaction(tx.id);
        for (list, seen) in &tx.read {
            let unseen = lists[*list].strip_prefix(&seen[..]);
            let unseen = unseen.ok_or(Violation::WrongRead { id: tx.id })?;
            edges.extend(seen.last().map(|&writer| (Transaction(writer), this)));
            edges.extend(
                unseen.first().filter(|&&id| id != tx.id).map(|&id| (this, Transaction(id))),
            );
        }
        edges.extend([(Tick(tx.during.0), this), (this, Tick(tx.during.1))]);
    }
    let ticks = history.iter().map(|tx| tx.during.1).max().unwrap_or(0);
    edges.extend((0..ticks).map(|tick| (Tick(tick), Tick(tick + 1))));
    if has_cycle(&edges) { Err(Violation::Cycle) } else { Ok(()) }
}

fn sorted(ids: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut ids: Vec<u32> = ids.collect();
    ids.sort_unstable();
    ids
}

/// Removes nodes that have nothing before them. Only a cycle can keep an edge from going.
fn has_cycle(edges: &[(Node, Node)]) -> bool {
    let mut after: HashMap<Node, Vec<Node>> = HashMap::new();
    let mut before: HashMap<Node, usize> = HashMap::new();
    for &(from, to) in edges {
        after.entry(from).or_default().push(to);
        *before.entry(to).or_default() += 1;
    }
    let mut free: Vec<Node> = after.keys().filter(|n| !before.contains_key(n)).copied().collect();
    while let Some(node) = free.pop() {
        for next in after.remove(&node).unwrap_or_default() {
            if *before.entry(next).and_modify(|count| *count -= 1).or_default() == 0 {
                free.push(next);
            }
        }
    }
    !after.is_empty()
}

fn tx(id: u32, during: (usize, usize), read: &[(usize, &[u32])], appended: &[usize]) -> Committed {
    let read = read.iter().map(|&(list, items)| (list, items.to_vec())).collect();
    Committed { id, during, read, appended: appended.to_vec() }
}

#[test]
fn it_allows_an_old_read_only_while_the_write_is_under_way() {
    let history = |reading| [tx(1, (0, 2), &[(0, &[])], &[0]), tx(2, reading, &[(0, &[])], &[])];
    assert_eq!(check(&history((1, 3)), &[vec![1]]), Ok(()));
    assert_eq!(check(&history((3, 4)), &[vec![1]]), Err(Violation::Cycle));
}

#[test]
fn it_finds_write_skew() {
    let history = [tx(1, (0, 2), &[(1, &[])], &[0]), tx(2, (1, 3), &[(0, &[])], &[1])];
    assert_eq!(check(&history, &[vec![1], vec![2]]), Err(Violation::Cycle));
}

#[test]
fn it_finds_a_read_of_half_a_commit() {
    let history = [tx(1, (0, 2), &[], &[0, 1]), tx(2, (1, 3), &[(0, &[1]), (1, &[])], &[])];
    assert_eq!(check(&history, &[vec![1], vec![1]]), Err(Violation::Cycle));
}

#[test]
fn it_finds_a_lost_append_and_a_dirty_read() {
    let history = [tx(1, (0, 2), &[], &[0]), tx(2, (1, 3), &[(0, &[9])], &[])];
    assert_eq!(check(&history, &[vec![]]), Err(Violation::WrongItems { list: 0 }));
    assert_eq!(check(&history, &[vec![1]]), Err(Violation::WrongRead { id: 2 }));
}

//! Each index against a full scan of the model.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use fastrand::Rng;
use lodger::{Arg, Continuation, Page, RankIndex, Reader, Result, Value};
use lodger_tests::games::Player;

use super::naive::Tenant;
use super::{LEAGUES, WORDS};

pub(crate) fn all(rng: &mut Rng, tx: &Reader<'_>, tenant: &Tenant) {
    let players: Vec<&Player> = tenant.players.values().collect();
    let league = LEAGUES[rng.usize(..3)];
    let in_league: Vec<&Player> =
        players.iter().copied().filter(|player| player.league == league).collect();
    values(rng, tx, &players, league, &in_league);
    text(rng, tx, &players, league, &in_league);
    aggregates(tx, tenant, &players, league, &in_league);

    let by_score = players.iter().filter_map(|player| Some((Reverse(player.score?), *player)));
    ranks(rng, tx, Player::BOARD, by_score.collect(), false, |score| score.0, Reverse(3));
    let by_level = in_league.iter().map(|player| (player.level, *player));
    ranks(rng, tx, Player::LEAGUE_BOARD.group(league), by_level.collect(), true, |level| level, 9);
    let by_lap = players.iter().flat_map(|player| {
        BTreeSet::from_iter(&player.laps).into_iter().map(|lap| (*lap, *player))
    });
    ranks(rng, tx, Player::FASTEST, by_lap.collect(), false, |lap| lap, 31);
}

fn all_pages<T>(mut page: impl FnMut(Option<Continuation>) -> Result<Page<T>>) -> Vec<T> {
    let (mut rows, mut after) = (Vec::new(), None);
    loop {
        let page = page(after).unwrap();
        rows.extend(page.items);
        let Some(next) = page.next else { return rows };
        after = Some(next);
    }
}

fn assert_rows<'p>(found: Vec<Player>, expected: impl IntoIterator<Item = &'p Player>) {
    assert_eq!(found, expected.into_iter().cloned().collect::<Vec<_>>());
}

fn values(
    rng: &mut Rng,
    tx: &Reader<'_>,
    players: &[&Player],
    league: &str,
    in_league: &[&Player],
) {
    let size = rng.usize(1..40);
    assert_rows(
        all_pages(|after| tx.query(Player::scan().limit(size).after(after))),
        players.iter().copied(),
    );
    assert_rows(
        tx.query(Player::scan().eq(league).reverse()).unwrap().items,
        in_league.iter().copied().rev(),
    );
    assert_eq!(tx.count(Player::query()).unwrap(), players.len() as u64);

    let mut by_level: Vec<&Player> =
        in_league.iter().copied().filter(|player| (1..4).contains(&player.level)).collect();
    by_level.sort_by_key(|player| Reverse(player.level));
    let scan = || Player::BY_LEVEL.eq(league).range(1..4);
    assert_rows(
        all_pages(|after| tx.query(scan().limit(size).after(after))),
        by_level.iter().copied(),
    );
    let bios = tx.query(lodger::Query::from(scan()).select([Player::BIO])).unwrap();
    assert!(
        bios.items.iter().map(|player| &player.bio).eq(by_level.iter().map(|player| &player.bio))
    );

    let badge = WORDS[rng.usize(..8)];
    let holders =
        players.iter().copied().filter(|player| player.badges.iter().any(|held| held == badge));
    assert_rows(tx.query(Player::PLAYER_BADGES_VALUE.eq(badge)).unwrap().items, holders);
    let mut by_nick = players.to_vec();
    by_nick.sort_by_key(|player| &player.nick);
    assert_rows(
        all_pages(|after| tx.query(Player::PLAYER_NICK_UNIQUE.limit(size).after(after))),
        by_nick,
    );
}

fn text(rng: &mut Rng, tx: &Reader<'_>, players: &[&Player], league: &str, in_league: &[&Player]) {
    let [a, b] = [(); 2].map(|()| WORDS[rng.usize(..8)]);
    let queries = [
        (a.to_owned(), format!(" {a} ")),
        (format!("{}*", &a[..3]), format!(" {}", &a[..3])),
        (format!("\"{a} {b}\""), format!(" {a} {b} ")),
    ];
    for (query, needle) in queries {
        let has = |text: &String| format!(" {text} ").contains(&needle);
        let hits =
            all_pages(|after| tx.search(Player::WORDS.matching(&*query).limit(17).after(after)));
        assert!(hits.is_sorted_by(|a, b| a.score >= b.score));
        let mut found: Vec<Player> = hits.into_iter().map(|hit| hit.record).collect();
        found.sort_by_key(|player| (player.league.clone(), player.id));
        assert_rows(
            found,
            players
                .iter()
                .copied()
                .filter(|player| has(&player.bio) || player.badges.iter().any(has)),
        );

        let hits =
            tx.search(Player::LEAGUE_WORDS.group(league).matching(&*query).order_by_key()).unwrap();
        assert_rows(
            hits.into_iter().map(|hit| hit.record).collect(),
            in_league.iter().copied().filter(|player| has(&player.bio)),
        );
    }
}

fn aggregates(
    tx: &Reader<'_>,
    tenant: &Tenant,
    players: &[&Player],
    league: &str,
    in_league: &[&Player],
) {
    let scores = || in_league.iter().filter_map(|player| player.score);
    assert_eq!(tx.aggregate(Player::PER_LEAGUE.group(league)).unwrap(), in_league.len() as u64);
    assert_eq!(
        tx.aggregate(Player::POINTS.group(league)).unwrap(),
        scores().map(i128::from).sum::<i128>()
    );
    assert_eq!(tx.aggregate(Player::LOWEST.group(league)).unwrap(), scores().min());
    let laps = players.iter().flat_map(|player| &player.laps).map(|&lap| i128::from(lap));
    assert_eq!(tx.aggregate(Player::TIME_PLAYED).unwrap(), laps.sum::<i128>());
    let veterans = players.iter().filter(|player| player.level >= 2);
    assert_eq!(
        tx.aggregate(Player::HIGHEST).unwrap(),
        veterans.filter_map(|player| player.score).max()
    );
    assert_eq!(
        tx.aggregate(Player::LOWEST_EVER).unwrap(),
        tenant.history.iter().map(|(_, score)| *score).min()
    );
    let ever =
        tenant.history.iter().filter(|(theirs, _)| theirs == league).map(|(_, score)| *score);
    assert_eq!(tx.aggregate(Player::HIGHEST_EVER.group(league)).unwrap(), ever.max());

    let mut per_badge: BTreeMap<&String, u64> = BTreeMap::new();
    players
        .iter()
        .flat_map(|player| BTreeSet::from_iter(&player.badges))
        .for_each(|badge| *per_badge.entry(badge).or_default() += 1);
    let groups = all_pages(|after| tx.groups(Player::PER_BADGE.groups().limit(3).after(after)));
    let expected = per_badge.into_iter().map(|(badge, count)| (vec![Value::from(badge)], count));
    assert!(groups.into_iter().map(|group| (group.key, group.value)).eq(expected));
}

/// `entries` come in primary key order, with each score as something that sorts best first.
fn ranks<K: Ord + Copy + Debug, S: Arg<S> + Clone>(
    rng: &mut Rng,
    tx: &Reader<'_>,
    index: RankIndex<Player, (), S>,
    mut entries: Vec<(K, &Player)>,
    dense: bool,
    score: fn(K) -> S,
    some_score: K,
) {
    entries.sort_by_key(|(score, _)| *score);
    let rank = |of: K| {
        let mut before: Vec<K> =
            entries.iter().map(|(score, _)| *score).filter(|score| *score < of).collect();
        before.dedup_by(|a, b| dense && a == b);
        before.len() as u64
    };
    assert_eq!(tx.count_ranked(index.clone()).unwrap(), entries.len() as u64);
    assert_eq!(tx.rank(index.clone(), score(some_score)).unwrap(), rank(some_score));
    assert_eq!(tx.at_position(index.clone(), entries.len() as u64).unwrap(), None);

    let start = rng.usize(..=entries.len());
    let found = all_pages(|after| {
        tx.ranking(index.clone().starting_at(start as u64).limit(23).after(after))
    });
    let expected = entries
        .iter()
        .zip(0..)
        .skip(start)
        .map(|((score, player), position)| (position, rank(*score), *player));
    assert!(found.iter().map(|row| (row.position, row.rank, &row.record)).eq(expected));

    for (position, (its_score, player)) in entries.iter().enumerate().filter(|_| rng.u8(..10) == 0)
    {
        assert_eq!(tx.rank(index.clone(), score(*its_score)).unwrap(), rank(*its_score));
        assert_eq!(tx.at_position(index.clone(), position as u64).unwrap().as_ref(), Some(*player));
        let best = entries.iter().position(|(_, other)| other == player).unwrap();
        assert_eq!(
            tx.position_of(index.clone(), (&player.league, player.id)).unwrap(),
            Some(best as u64)
        );
        assert_eq!(
            tx.rank_of(index.clone(), (&player.league, player.id)).unwrap(),
            Some(rank(entries[best].0))
        );
    }
}

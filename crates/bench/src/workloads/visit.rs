//! One user's request, among far more users than the cache holds: open the store, read a page,
//! search, fetch changes, and save an edit.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use fastrand::Rng;
use lodger::Durability;

use super::import;
use crate::data::Data;
use crate::data::searches::{Kind, Search};
use crate::runner::{Answer, Runner};
use crate::schema::Package;
use crate::sides::{self, Indexes, PAGE, Side, Tenants};

const TENANTS: usize = 10_000;
const RECORDS_EACH: usize = 200;
const CHANGES: usize = 20;
const VISITS: usize = 2000;

/// Larger than any package, so that a page starts with the largest.
const ANY_SIZE: u64 = 1 << 40;

struct Request<'a> {
    tenant: usize,
    section: &'a str,
    search: Search,
    token: &'a str,
    edit: Package,
}

struct Response {
    page: Vec<Package>,
    hits: Vec<Package>,
    changes: Vec<Package>,
}

pub(super) fn run(runner: &mut Runner<'_>) -> Result<()> {
    let count = runner.size(TENANTS);
    let setup = runner.setup(Durability::Relaxed);
    let side = runner.side;
    let open = || sides::tenants(side, &setup, Indexes::Text, 1);
    let tokens = runner.prepare_apart(|| populate(&*open()?, runner, count))?;
    let tenants = open()?;
    let section = commonest_section(&runner.data)?;
    let mut rng = runner.data.rng(0);
    for _ in 0..runner.rounds() {
        let request = |_| Request::random(&runner.data, &section, &tokens, &mut rng);
        let requests = (0..runner.operations(VISITS)).map(request).collect();
        runner.time(
            "visit",
            requests,
            |request| serve(&*tenants, request),
            |it| Some(answer(it)),
        )?;
    }
    runner.share_disk_among(count);
    runner.finish("visit", |_| Ok(Vec::new()))
}

/// Returns for each tenant the token of a device that lacks its last changes.
fn populate(tenants: &dyn Tenants, runner: &Runner<'_>, count: usize) -> Result<Vec<String>> {
    let mut tokens = Vec::new();
    for tenant in 0..count {
        let mut store = tenants.create(tenant)?;
        let end = (tenant + 1) * RECORDS_EACH;
        import(&mut *store, &runner.data, end - RECORDS_EACH..end - CHANGES, 0)?;
        tokens.push(store.token()?);
        import(&mut *store, &runner.data, end - CHANGES..end, 0)?;
        if runner.side == Side::SqliteFiles {
            store.tidy()?;
        }
    }
    tenants.tidy()?;
    Ok(tokens)
}

fn commonest_section(data: &Data) -> Result<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for number in (0..data.usual_count()).step_by(7) {
        *counts.entry(data.original(number).section).or_default() += 1;
    }
    let commonest = counts.into_iter().min_by_key(|&(_, count)| Reverse(count));
    commonest.map(|(section, _)| section).context("there are no records")
}

impl<'a> Request<'a> {
    /// It searches for a word that one of the tenant's records began with.
    fn random(data: &Data, section: &'a str, tokens: &'a [String], rng: &mut Rng) -> Self {
        let tenant = rng.usize(..tokens.len());
        let numbers = tenant * RECORDS_EACH..(tenant + 1) * RECORDS_EACH;
        let text = data.original(rng.usize(numbers.clone())).description;
        let words = text.split(' ').filter(|word| word.bytes().all(|it| it.is_ascii_lowercase()));
        let word = rng.choice(Vec::from_iter(words.filter(|word| !word.is_empty())));
        Self {
            tenant,
            section,
            search: Search::new(Kind::Word, word.unwrap_or("library")),
            token: &tokens[tenant],
            edit: data.record(rng.usize(numbers), rng.u32(1..1 << 24)),
        }
    }
}

fn serve(tenants: &dyn Tenants, request: Request<'_>) -> Result<Response> {
    let mut store = tenants.open(request.tenant)?;
    let page = store.page(request.section, ANY_SIZE)?;
    let hits = store.search(&request.search)?;
    let changes = store.changes(request.token, CHANGES)?;
    store.save(vec![request.edit])?;
    Ok(Response { page, hits, changes })
}

/// One file scores by the lengths of all tenants' texts, so it may choose and order its hits otherwise.
fn answer(Response { page, mut hits, changes }: Response) -> Answer {
    hits.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    if hits.len() == PAGE {
        hits.fill(Package::default());
    }
    Answer::of_records(&[page, hits, changes].concat())
}

//! Checking a store's indexes, feed and counters against its records.

mod due;
mod feed;
mod repair;

use std::fmt;

pub(crate) use self::feed::Tokens;
pub use self::repair::Repair;
use crate::error::{Error, ErrorKind, Result};
use crate::format::areas::{Check, StoreArea};
use crate::format::ids::IndexId;
use crate::indexing::audit::compare::{
    Emit, MOST_PROBLEMS, compare, digest_of_counters, digest_of_stored_counters, stored_rows,
};
use crate::indexing::audit::records::for_each_record;
use crate::indexing::{Audit, CompiledIndex};
use crate::kv;
use crate::schema::IndexState;
use crate::store::shares::Share;
use crate::store::state::StoreState;
use crate::store::{Reader, RecordStore, assets, recount};

/// A disagreement that [`RecordStore::verify`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The index at fault, or `None` for the records, their feed and their counters.
    pub index: Option<String>,
    /// What is wrong, and where.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.index {
            Some(index) => write!(f, "index {index:?}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

/// What is checked, and mended, as one.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Records,
    Area(Check),
    Index(IndexId),
}

struct Finding {
    part: Part,
    problem: Problem,
}

impl RecordStore {
    /// Recomputes every readable index, the change feed and the counts of records and bytes from the
    /// records, and returns what differs: up to 100 problems for each. It also checks references, shares and the content of assets.
    ///
    /// It reads one snapshot for as long as it takes, and holds no writer up.
    pub fn verify(&self) -> Result<Vec<Problem>> {
        let findings = self.at_home(Self::findings)?;
        Ok(findings
            .into_iter()
            .map(|finding| finding.problem)
            .chain(self.check_pointers()?.1)
            .collect())
    }

    /// Returns the shares that their users can't list, and a problem for each. In a cluster, that is the directory's.
    fn check_pointers(&self) -> Result<(Vec<Share>, Vec<Problem>)> {
        let unlisted = match self.unlisted_shares() {
            // The store's own check reports that.
            Err(error) if is_finding(&error) => Vec::new(),
            unlisted => unlisted?,
        };
        let problem = |Share { zone, subject, .. }: &Share| Problem {
            index: None,
            message: format!(
                "the zone {zone:?} is shared with {subject:?}, but isn't in that user's list"
            ),
        };
        let problems = unlisted.iter().take(MOST_PROBLEMS).map(problem).collect();
        Ok((unlisted, problems))
    }

    fn findings(&self) -> Result<Vec<Finding>> {
        self.long_read(|store| {
            let tx = store.kv();
            let state = &*store.state;
            let mut findings = Vec::new();
            let mut add = |part: Part, index: Option<&String>, messages: Result<Vec<String>>| {
                let messages = match messages {
                    Err(error) if is_finding(&error) => vec![error.to_string()],
                    messages => messages?,
                };
                let listed = messages.into_iter().take(MOST_PROBLEMS);
                findings.extend(listed.map(|message| Finding {
                    part,
                    problem: Problem { index: index.cloned(), message },
                }));
                Ok::<_, Error>(())
            };
            add(Part::Records, None, check_records(tx, state))?;
            let mut checks =
                Vec::from_iter(StoreArea::ALL.iter().filter_map(|area| area.rules().check));
            checks.dedup();
            for check in checks {
                let messages = match check {
                    Check::Feed => feed::check(tx, state),
                    Check::Usage => check_usage(tx, state),
                    Check::Due => due::check(store),
                    Check::References => gathered(|report| check_references(store, report)),
                    Check::Assets => gathered(|report| store.check_assets(report)),
                    Check::Shares => store.shares().map(|_| Vec::new()),
                };
                add(Part::Area(check), None, messages)?;
            }
            for index in state.stored_schema.distinct_indexes() {
                if state.index_state(index.id) == IndexState::Readable {
                    let messages = check_index(tx, state, index);
                    add(Part::Index(index.id), Some(&index.def.name), messages)?;
                }
            }
            Ok(findings)
        })
    }
}

/// Whether an error says something about the store, and not about our reading it.
fn is_finding(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::Corrupt | ErrorKind::AnalyzerChanged | ErrorKind::Unregistered
    )
}

fn check_records(tx: &kv::Transaction, state: &StoreState) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    for record_type in state.all_types() {
        let records = state.keys.records(record_type.id);
        for row in tx.range(&records) {
            let (key, stored) = row?;
            let checked = record_type.check_stored(records.strip(&key)?, &stored);
            problems.extend(checked.err().map(|error| error.to_string()));
            if problems.len() == MOST_PROBLEMS {
                return Ok(problems);
            }
        }
    }
    Ok(problems)
}

fn gathered(check: impl FnOnce(&mut dyn FnMut(String)) -> Result<()>) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    check(&mut |problem| problems.extend((problems.len() < MOST_PROBLEMS).then_some(problem)))?;
    Ok(problems)
}

/// A device gets its records in any order, so it can lack a target.
fn check_references(store: &Reader<'_>, report: &mut dyn FnMut(String)) -> Result<()> {
    let state = &*store.state;
    for relation in
        store.relations(&state.stored_schema)?.iter().filter(|_| !state.header.schema.is_device)
    {
        for_each_record(store.kv(), &state.keys, relation.source.id, |record| {
            match relation
                .links_in(record.key, record.fields)
                .and_then(|links| store.check_targets(links))
            {
                Err(error) if !error.is_about_storage() => report(error.to_string()),
                checked => checked?,
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn check_index(
    tx: &kv::Transaction,
    state: &StoreState,
    index: &CompiledIndex,
) -> Result<Vec<String>> {
    let members =
        state.stored_schema.members(index.id).map(|(record_type, it)| (&**record_type, &**it));
    Audit::run(tx, state.index_context(), index, members.collect())
}

fn check_usage(tx: &kv::Transaction, state: &StoreState) -> Result<Vec<String>> {
    let expected = |emit: Emit<'_>| {
        for record_type in state.all_types() {
            let counters = recount(tx, state, record_type)?;
            if !counters.is_zero() {
                emit(&state.keys.usage(record_type.id), digest_of_counters(&counters), &|| {
                    record_type.name().to_owned()
                });
            }
        }
        let counters = assets::recount(tx, state)?;
        if !counters.is_zero() {
            emit(&state.keys.asset_usage(), digest_of_counters(&counters), &|| {
                "the assets".to_owned()
            });
        }
        Ok(())
    };
    let space = state.keys.area(StoreArea::Usage);
    compare("count of records and bytes", expected, |emit| {
        stored_rows(tx, &space, digest_of_stored_counters, emit)
    })
}

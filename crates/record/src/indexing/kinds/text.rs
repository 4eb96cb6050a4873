//! TEXT indexes: each group is one index of `lodger-search`, under `group`.

use lodger_schema::{Index, is_custom};
use lodger_search::{Analyzer, Config, Document, Field};

use crate::error::{Error, Result};
use crate::format::groups::groups;
use crate::format::ids::IndexId;
use crate::indexing::audit::compare::Emit;
use crate::indexing::kinds::{CompiledKind, EntryShape};
use crate::indexing::{
    Audit, Change, CompiledIndex, Extensions, IndexContext, IndexKind, Update, UpkeepDue,
};
use crate::kv;
use crate::kv::Subspace;
use crate::kv::tuple::Packed;
use crate::record::wire::{self, Datum, Fields, PathTree};

pub(crate) struct Text {
    pub(crate) config: Config,
    /// One for each field, since lists in different fields don't multiply.
    fields: Vec<PathTree>,
}

impl Text {
    pub(crate) fn compile(def: &Index, extensions: &Extensions) -> Result<Self> {
        let analyzer = match &def.analyzer {
            name if is_custom(name) => extensions.analyzers.get(name)?,
            name if def.stop_words => Analyzer::named(name)?.with_stop_words()?,
            name => Analyzer::named(name)?,
        };
        let mut names = Vec::new();
        let mut fields = Vec::new();
        for (column, &weight) in def.key().iter().zip(&def.weights) {
            let mut tree = PathTree::default();
            column.term.paths.iter().for_each(|path| tree.add(path.steps(), &column.term.scalar));
            names.push(Field { name: column.term.to_string(), weight });
            fields.push(tree);
        }
        let config =
            extensions.text_cache.iter().fold(Config::new(analyzer, names), Config::with_cache);
        Ok(Self { config, fields })
    }

    /// Returns each text of a record, with the number of its field in the index.
    pub(crate) fn texts<'r>(&self, record: &Fields<'r>) -> Result<Vec<(usize, &'r str)>> {
        let mut texts = Vec::with_capacity(self.fields.len());
        for (number, field) in self.fields.iter().enumerate() {
            for datum in field.rows(record)? {
                if let Datum::Text(text) = datum {
                    texts.push((number, text));
                }
            }
        }
        Ok(texts)
    }

    pub(crate) fn document(&self, record: &Fields<'_>) -> Result<Document> {
        Ok(self.config.analyze(self.texts(record)?)?)
    }

    pub(crate) fn open(
        &self,
        context: IndexContext<'_>,
        index: IndexId,
        group: &[u8],
    ) -> lodger_search::Index<'_> {
        lodger_search::Index::new(
            &self.config,
            group_space(context, index, group),
            context.incarnation.0,
        )
    }
}

fn group_space(context: IndexContext<'_>, index: IndexId, group: &[u8]) -> Subspace {
    context.keys.index(index).child(Packed(group))
}

impl CompiledIndex {
    pub(crate) fn text(&self) -> Result<&Text> {
        self.kind_as("TEXT")
    }

    /// Returns the group of a text index that holds the record, if any does.
    pub(crate) fn text_group(&self, record: Option<&Fields<'_>>) -> Result<Option<Vec<u8>>> {
        Ok(self.entries(record)?.first().map(|entry| entry.group().0.to_vec()))
    }
}

impl IndexKind for Text {
    fn prepare<'a>(&self, change: &Change<'a>, update: &mut Update<'a>) -> Result<()> {
        let Change { context, index, key, .. } = *change;
        let text = index.text()?;
        let placed = |record: Option<&Fields<'_>>| -> Result<Option<(Vec<u8>, Document)>> {
            index
                .text_group(record)?
                .zip(record)
                .map(|(group, record)| Ok((group, text.document(record)?)))
                .transpose()
        };
        let mut old = placed(change.old)?;
        let new = placed(change.new)?;
        let replaced = old
            .take_if(|(old, _)| new.as_ref().is_some_and(|(new, _)| new == old))
            .map(|(_, document)| document);
        let due = move |is_due: bool, group| is_due.then_some(UpkeepDue { index: index.id, group });
        if let Some((group, document)) = old {
            update.then_maybe_due(move |tx, _| {
                Ok(due(text.open(context, index.id, &group).remove(tx, key, &document)?, group))
            });
        }
        if let Some((group, document)) = new {
            update.then_maybe_due(move |tx, _| {
                Ok(due(
                    text.open(context, index.id, &group).put(
                        tx,
                        key,
                        replaced.as_ref(),
                        &document,
                    )?,
                    group,
                ))
            });
        }
        Ok(())
    }

    fn verify(&self, audit: &mut Audit<'_>) -> Result<()> {
        let context = audit.index_context();
        let tx = audit.transaction();
        let (record_type, index) = audit.first_member();
        let text = index.text()?;
        let expected = |audit: &mut Audit<'_>, emit: Emit<'_>| {
            audit.for_each_record(|_, change| {
                if let Some((group, record)) = index.text_group(change.new)?.zip(change.new) {
                    let digest = text.config.digest(&text.document(record)?)?;
                    emit(&[&group, change.key].concat(), digest.max(1), &|| {
                        record_type.describe(change.key)
                    });
                }
                Ok(())
            })
        };
        let stored = |emit: Emit<'_>| {
            groups(tx, context.keys.index(index.id), index.def.group_len, None).try_for_each(
                |group| {
                    let group = group?.packed;
                    // An empty text has the digest 0, which would pass for no document at all.
                    let visit = |key: &[u8], digest: u64| {
                        emit(&[&group, key].concat(), digest.max(1), &|| record_type.describe(key))
                    };
                    text.open(context, index.id, &group).audit(tx, visit).map_err(|error| {
                        Error::from(error).within(format_args!(
                            "group {}",
                            wire::describe(index.def.group(), &group)
                        ))
                    })
                },
            )
        };
        audit.compare(expected, stored)
    }
}

impl CompiledKind for Text {
    fn entries(&self) -> EntryShape {
        EntryShape::GroupOnly
    }

    /// Folds the group's log into a segment, or goes on with a merge.
    fn upkeep(
        &self,
        tx: &mut kv::Transaction,
        context: IndexContext<'_>,
        due: &UpkeepDue,
    ) -> Result<bool> {
        Ok(self.open(context, due.index, &due.group).upkeep(tx)?)
    }
}

//! What a caller asks for: a filter, an order, some fields and a page.

use std::borrow::Cow;
use std::marker::PhantomData;

use super::page::{Paging, paging_methods};
use super::{AnyRecord, Field, FieldName, Filter, KeyScan, Stored};
use crate::kv::tuple::Pack;
use crate::record::expr::{Expr, Name};

/// Which records are wanted, in what order, and how many at a time.
///
/// Rows that the order doesn't tell apart, or all rows if there is none, come in whatever order the
/// plan reads them. That order is the same for every page.
///
/// ```
/// # use lodger::*;
/// # use lodger_notes::{Note, notes};
/// # let (db, store, note) = lodger_notes::setting()?;
/// let wanted = Note::FOLDER.eq("work") & (Note::STARS.ge(3) | Note::TAGS.contains("tax"));
/// let query = Note::query().filter(wanted).order_by_desc(Note::EDITED).limit(20);
///
/// let page = store.query(query.clone())?;
/// assert_eq!(page.items, [note]);
/// if let Some(next) = page.next {
///     store.query(query.after(next))?;
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Query<R = AnyRecord> {
    pub(crate) request: Request,
    pub(super) rows: PhantomData<fn() -> R>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    /// Of a dynamic query. None means all.
    pub(crate) types: Vec<String>,
    pub(crate) filter: Filter<()>,
    /// Terms, and whether each descends.
    pub(crate) order: Vec<(Name, bool)>,
    pub(crate) skip: u64,
    pub(crate) select: Option<Vec<Name>>,
    pub(crate) index: Option<Name>,
    pub(crate) forbids_full_scan: bool,
    pub(crate) scan: Option<KeyScan>,
    pub(crate) paging: Paging,
}

impl Query<AnyRecord> {
    /// Starts a query over the record types with these short or full names.
    ///
    /// Each of them must have the fields that the query uses.
    pub fn of(record_types: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::of_types(record_types.into_iter().map(Into::into).collect())
    }

    /// Starts a query over every record type.
    pub fn all() -> Self {
        Self::of_types(Vec::new())
    }
}

impl<R> Query<R> {
    pub(crate) fn of_types(types: Vec<String>) -> Self {
        Self { request: Request { types, ..Request::default() }, rows: PhantomData }
    }

    /// Keeps the records that meet `filter`, and any filter given before.
    pub fn filter(mut self, filter: Filter<R>) -> Self {
        self.request.filter = self.request.filter.and(filter.retyped());
        self
    }

    /// Keeps the records of one zone. Those of a type without zones are in `""`.
    pub fn in_zone(self, zone: impl Into<String>) -> Self {
        self.filter(Filter::new(Expr::Zone(zone.into()), 0))
    }

    /// Sorts by `field`, after any field given before. Null comes first.
    pub fn order_by<T>(mut self, field: Field<R, T>) -> Self {
        self.request.order.push((field.name, false));
        self
    }

    /// Like [`order_by`](Self::order_by), with the greatest first and null last.
    pub fn order_by_desc<T>(mut self, field: Field<R, T>) -> Self {
        self.request.order.push((field.name, true));
        self
    }

    /// Passes over the first rows of the result. Later pages don't skip again.
    pub fn skip(mut self, rows: u64) -> Self {
        self.request.skip = rows;
        self
    }

    /// Returns only the primary key and these fields, from an index alone if one covers them.
    ///
    /// Saving such a record would erase its other fields.
    pub fn select(mut self, fields: impl IntoIterator<Item = impl Into<FieldName<R>>>) -> Self {
        self.request
            .select
            .get_or_insert_default()
            .extend(fields.into_iter().map(|field| field.into().0));
        self
    }

    /// Reads through the index with this name, or fails if that can't give the whole result.
    pub fn using(mut self, index: impl Into<Cow<'static, str>>) -> Self {
        self.request.index = Some(index.into());
        self
    }

    /// Fails with `IndexNeeded` rather than read every record to find a few.
    pub fn forbid_full_scan(mut self) -> Self {
        self.request.forbids_full_scan = true;
        self
    }

    /// Returns each record with its version and times.
    pub fn stored(self) -> Query<Stored<R>> {
        Query { request: self.request, rows: PhantomData }
    }

    paging_methods!(request.paging);
}

/// What a continuation is tied to, beside the plan.
impl Pack for Request {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (&self.filter.expr, &self.scan, self.order.len() as u64).pack_into(out);
        self.order.iter().for_each(|(term, descending)| (&**term, descending).pack_into(out));
    }
}

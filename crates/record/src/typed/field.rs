//! Handles for fields. Generated code has one for each, such as `Note::TITLE`.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use lodger_schema::{COLLATE, FOLD, Value};

use super::{AnyRecord, Arg, Filter, Prefix, value_of};
use crate::format::version::Version;
use crate::record::expr::{Expr, Name, Test, VERSION};

/// A single field of type `T` in a message of type `M`, or a value computed from fields.
#[derive(Clone, Debug)]
pub struct Field<M = AnyRecord, T = Value> {
    pub(crate) name: Name,
    types: PhantomData<fn(M) -> T>,
}

/// A repeated field with elements of type `T`.
#[derive(Clone, Debug)]
pub struct ListField<M, T>(Field<M, T>);

/// A map from `K` to `V`.
#[derive(Clone, Debug)]
pub struct MapField<M, K, V>(Field<M, (K, V)>);

/// Any field of `M`, for [`Query::select`](crate::Query::select). Handles and dotted paths convert into it.
#[derive(Clone, Debug)]
pub struct FieldName<M>(pub(crate) Name, PhantomData<fn(M)>);

impl<M> Field<M, Value> {
    /// Names a field by its dotted path, or calls a key function, as in `fold(email)`.
    ///
    /// A condition on a path through a list holds if it does for any element.
    pub fn named(term: impl Into<Cow<'static, str>>) -> Self {
        Self::new(term.into())
    }
}

impl<M> Field<M, Version> {
    /// The version of a record's last save. Its dynamic name is `version()`.
    pub fn version() -> Self {
        Self::declared(VERSION)
    }
}

impl<T> Field<T, T> {
    /// The element itself, in a condition on a list or map of plain values.
    pub fn element() -> Self {
        Self::declared("")
    }
}

impl<M> Field<M, String> {
    /// The text without regard to case. An index on `fold(field)` serves it.
    pub fn folded(self) -> Self {
        Self::new(format!("{FOLD}({})", self.name).into())
    }

    /// The text in the order that people expect: `Éclair` before `eggs`, and `note 2` before `note 10`.
    /// An index on `collate(field)` serves it.
    pub fn collated(self) -> Self {
        Self::new(format!("{COLLATE}({})", self.name).into())
    }

    /// The same by the rules of a language, such as `sv`. An index on `collate(field, 'sv')` serves it.
    pub fn collated_for(self, locale: &str) -> Self {
        Self::new(format!("{COLLATE}({}, '{locale}')", self.name).into())
    }
}

impl<M, T> Field<M, T> {
    pub(crate) const fn declared(name: &'static str) -> Self {
        Self::new(Cow::Borrowed(name))
    }

    const fn new(name: Name) -> Self {
        Self { name, types: PhantomData }
    }

    /// Holds if the field equals `value`.
    pub fn eq(self, value: impl Arg<T>) -> Filter<M> {
        self.test(Test::OneOf(vec![value_of(value)]))
    }

    /// Holds if the field has a value other than `value`.
    pub fn ne(self, value: impl Arg<T>) -> Filter<M> {
        self.test(Test::NoneOf(vec![value_of(value)]))
    }

    /// Holds if the field is less than `value`.
    pub fn lt(self, value: impl Arg<T>) -> Filter<M> {
        self.test(Test::Range(Bound::Unbounded, Bound::Excluded(value_of(value))))
    }

    /// Holds if the field is at most `value`.
    pub fn le(self, value: impl Arg<T>) -> Filter<M> {
        self.test(Test::Range(Bound::Unbounded, Bound::Included(value_of(value))))
    }

    /// Holds if the field is greater than `value`.
    pub fn gt(self, value: impl Arg<T>) -> Filter<M> {
        self.test(Test::Range(Bound::Excluded(value_of(value)), Bound::Unbounded))
    }

    /// Holds if the field is at least `value`.
    pub fn ge(self, value: impl Arg<T>) -> Filter<M> {
        self.test(Test::Range(Bound::Included(value_of(value)), Bound::Unbounded))
    }

    /// Holds if the field lies in a range, such as `3..=5`.
    pub fn range<A: Arg<T> + Clone>(self, range: impl RangeBounds<A>) -> Filter<M> {
        self.test(Test::range(range))
    }

    /// Holds if the field equals one of `values`.
    pub fn is_in(self, values: impl IntoIterator<Item = impl Arg<T>>) -> Filter<M> {
        self.test(Test::OneOf(values.into_iter().map(value_of).collect()))
    }

    /// Holds if the field has a value that is none of `values`.
    pub fn is_not_in(self, values: impl IntoIterator<Item = impl Arg<T>>) -> Filter<M> {
        self.test(Test::NoneOf(values.into_iter().map(value_of).collect()))
    }

    /// Holds if the field starts with `prefix`.
    pub fn starts_with(self, prefix: impl Arg<T>) -> Filter<M>
    where
        T: Prefix,
    {
        self.test(Test::StartsWith(value_of(prefix)))
    }

    /// Holds if the field is unset. One without presence never is. A list counts as null if it is empty.
    pub fn is_null(self) -> Filter<M> {
        self.test(Test::Null)
    }

    /// Holds if the field is set.
    pub fn is_not_null(self) -> Filter<M> {
        self.test(Test::NotNull)
    }

    /// Goes on to a field of the message in this field.
    pub fn field<U>(self, inner: Field<T, U>) -> Field<M, U> {
        Field::new(format!("{}.{}", self.name, inner.name).into())
    }

    /// Holds if the message in this field meets `filter`.
    pub fn has(self, filter: Filter<T>) -> Filter<M> {
        filter.within(self.name)
    }

    fn test(self, test: Test) -> Filter<M> {
        Filter::new(Expr::Test(self.name, test), 0)
    }
}

impl<M> ListField<M, Value> {
    /// Names a repeated field or a map by its dotted path. A map's elements have a `key` and a `value`.
    pub fn named(path: impl Into<Cow<'static, str>>) -> Self {
        Self(Field::named(path))
    }
}

impl<M, T> ListField<M, T> {
    pub(crate) const fn declared(name: &'static str) -> Self {
        Self(Field::declared(name))
    }

    /// Holds if an element equals `value`.
    pub fn contains(self, value: impl Arg<T>) -> Filter<M> {
        self.0.eq(value)
    }

    /// Holds if an element equals one of `values`.
    pub fn contains_any(self, values: impl IntoIterator<Item = impl Arg<T>>) -> Filter<M> {
        self.0.is_in(values)
    }

    /// Holds if one and the same element meets all of `filter`. For plain values, see [`Field::element`].
    pub fn any(self, filter: Filter<T>) -> Filter<M> {
        self.0.has(filter)
    }

    /// Holds if the list has no elements.
    pub fn is_empty(self) -> Filter<M> {
        self.0.is_null()
    }
}

impl<M, K, V> MapField<M, K, V> {
    pub(crate) const fn declared(name: &'static str) -> Self {
        Self(Field::declared(name))
    }

    /// Holds if the map has `key`.
    pub fn contains_key(self, key: impl Arg<K>) -> Filter<M> {
        self.0.has(Field::<_, K>::declared("key").eq(key))
    }

    /// Holds if the map has `key`, and its value meets `filter`. For plain values, see [`Field::element`].
    pub fn at(self, key: impl Arg<K>, filter: Filter<V>) -> Filter<M> {
        self.0.has(Field::<_, K>::declared("key").eq(key) & filter.within("value".into()))
    }

    /// Holds if any value meets `filter`.
    pub fn any_value(self, filter: Filter<V>) -> Filter<M> {
        self.0.has(filter.within("value".into()))
    }

    /// Holds if the map has no entries.
    pub fn is_empty(self) -> Filter<M> {
        self.0.is_null()
    }
}

impl Test {
    pub(super) fn range<T, A: Arg<T> + Clone>(range: impl RangeBounds<A>) -> Self {
        Self::Range(
            range.start_bound().cloned().map(value_of),
            range.end_bound().cloned().map(value_of),
        )
    }
}

impl<M, T> From<Field<M, T>> for FieldName<M> {
    fn from(field: Field<M, T>) -> Self {
        Self(field.name, PhantomData)
    }
}

impl<M, T> From<ListField<M, T>> for FieldName<M> {
    fn from(field: ListField<M, T>) -> Self {
        field.0.into()
    }
}

impl<M, K, V> From<MapField<M, K, V>> for FieldName<M> {
    fn from(field: MapField<M, K, V>) -> Self {
        field.0.into()
    }
}

impl<M> From<&str> for FieldName<M> {
    fn from(path: &str) -> Self {
        Self(path.to_owned().into(), PhantomData)
    }
}

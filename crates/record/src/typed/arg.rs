//! How Rust values become the columns of a key, and come back from them.

use lodger_schema::Value;
use prost_types::{Duration, Timestamp};

use crate::error::{Error, Result};
use crate::format::version::Version;
use crate::record::key::RecordKey;

/// A Rust value that can stand for a field, group or key of type `T`.
///
/// That is a `T` or a reference to one, `&str` for a string, a slice for bytes, a tuple of such
/// values for a tuple, and an `Option` of any of them, with `None` for null.
pub trait Arg<T>: sealed::Push<T> {}

impl<T, A: sealed::Push<T>> Arg<T> for A {}

/// A protobuf enum. `lodger-build` implements it.
pub trait Enum: Copy + Into<i32> + TryFrom<i32> {}

/// The columns of a key that a [`Scan`](crate::Scan) has yet to narrow.
pub trait Columns {
    /// The next column.
    type First;
    /// Those after it.
    type Rest;
}

/// A type whose values have prefixes: strings and bytes.
pub trait Prefix {}

impl Prefix for String {}
impl Prefix for Vec<u8> {}
impl Prefix for Value {}

/// What an aggregate can return.
pub trait FromValue: sealed::Take {}

impl<T: sealed::Take> FromValue for T {}

mod sealed {
    use super::{Result, Value};

    #[diagnostic::on_unimplemented(message = "a `{Self}` can't stand for a `{T}`")]
    pub trait Push<T> {
        fn push(self, values: &mut Vec<Value>);
    }

    pub trait Take: Sized {
        /// Whether an enum should come as its name.
        const BY_NAME: bool = false;

        fn take(value: Value) -> Result<Self>;
    }
}

pub(crate) fn values_of<T>(argument: impl Arg<T>) -> Vec<Value> {
    let mut values = Vec::with_capacity(2);
    argument.push(&mut values);
    values
}

pub(crate) fn value_of<T>(argument: impl Arg<T>) -> Value {
    values_of(argument).pop().unwrap_or(Value::Null)
}

macro_rules! arguments {
    ($($target:ty: $($source:ty),+;)*) => {$($(
        impl sealed::Push<$target> for $source {
            fn push(self, values: &mut Vec<Value>) {
                values.push(self.to_owned().into());
            }
        }
    )+)*};
}

arguments! {
    bool: bool, &bool;
    i32: i32, &i32;
    i64: i64, &i64;
    u32: u32, &u32;
    u64: u64, &u64;
    f32: f32, &f32;
    f64: f64, &f64;
    String: String, &String, &str;
    Vec<u8>: Vec<u8>, &Vec<u8>, &[u8];
    Timestamp: Timestamp, &Timestamp;
    Duration: Duration, &Duration;
    Value: Value, &Value, bool, i32, i64, i128, u32, u64, f32, f64, String, &String, &str, Vec<u8>, &[u8], Timestamp, Duration;
}

impl<const N: usize> sealed::Push<Vec<u8>> for &[u8; N] {
    fn push(self, values: &mut Vec<Value>) {
        values.push(self[..].into());
    }
}

impl<E: Enum> sealed::Push<E> for E {
    fn push(self, values: &mut Vec<Value>) {
        values.push(Value::from(self.into()));
    }
}

impl sealed::Push<Version> for Version {
    fn push(self, values: &mut Vec<Value>) {
        values.push(self.to_string().into());
    }
}

impl<T, A: sealed::Push<T>> sealed::Push<T> for Option<A> {
    fn push(self, values: &mut Vec<Value>) {
        match self {
            Some(argument) => argument.push(values),
            None => values.push(Value::Null),
        }
    }
}

impl sealed::Push<Vec<Value>> for Vec<Value> {
    fn push(mut self, values: &mut Vec<Value>) {
        values.append(&mut self);
    }
}

impl<A: Into<Value>, const N: usize> sealed::Push<Vec<Value>> for [A; N] {
    fn push(self, values: &mut Vec<Value>) {
        values.extend(self.map(Into::into));
    }
}

impl sealed::Push<RecordKey> for &RecordKey {
    fn push(self, values: &mut Vec<Value>) {
        values.extend_from_slice(self.values());
        values.push(self.record_type().into());
    }
}

impl sealed::Push<RecordKey> for RecordKey {
    fn push(self, values: &mut Vec<Value>) {
        sealed::Push::<RecordKey>::push(&self, values);
    }
}

impl Columns for Vec<Value> {
    type First = Value;
    type Rest = Self;
}

impl<E: Enum> Columns for E {
    type First = E;
    type Rest = ();
}

/// Implements the traits for a tuple, and then for each shorter one.
macro_rules! tuples {
    ($last:ident $last_argument:ident) => {};
    ($first:ident $first_argument:ident $(, $rest:ident $argument:ident)+) => {
        #[allow(unused_parens, reason = "the rest of a pair is one type")]
        impl<$first, $($rest),+> Columns for ($first, $($rest),+) {
            type First = $first;
            type Rest = ($($rest),+);
        }

        impl<$first, $($rest,)+ $first_argument: sealed::Push<$first>, $($argument: sealed::Push<$rest>),+>
            sealed::Push<($first, $($rest),+)> for ($first_argument, $($argument),+)
        {
            #[allow(non_snake_case, reason = "each value is named for its type")]
            fn push(self, values: &mut Vec<Value>) {
                let ($first_argument, $($argument),+) = self;
                $first_argument.push(values);
                $($argument.push(values);)+
            }
        }

        tuples!($($rest $argument),+);
    };
}

tuples!(A A0, B B0, C C0, D D0, E E0, F F0, G G0, H H0, I I0, J J0, K K0, L L0);

fn mismatch<T>(value: &Value) -> Error {
    Error::invalid(format!("{value} doesn't fit a {}", std::any::type_name::<T>()))
}

macro_rules! scalars {
    ($($scalar:ty: $variant:ident => $convert:expr;)*) => {$(
        impl Columns for $scalar {
            type First = Self;
            type Rest = ();
        }

        impl sealed::Take for $scalar {
            fn take(value: Value) -> Result<Self> {
                let taken = if let Value::$variant(inner) = value.clone() { $convert(inner) } else { None };
                taken.ok_or_else(|| mismatch::<Self>(&value))
            }
        }
    )*};
}

fn narrow<T: TryFrom<i128>>(wide: i128) -> Option<T> {
    wide.try_into().ok()
}

scalars! {
    bool: Bool => Some;
    i32: Int => narrow;
    i64: Int => narrow;
    i128: Int => Some;
    u32: Int => narrow;
    u64: Int => narrow;
    f32: Float => |wide| Some(wide as f32);
    f64: Float => Some;
    String: String => Some;
    Vec<u8>: Bytes => Some;
    Timestamp: Timestamp => Some;
    Duration: Duration => Some;
}

impl Columns for Value {
    type First = Self;
    type Rest = ();
}

impl sealed::Take for Value {
    const BY_NAME: bool = true;

    fn take(value: Value) -> Result<Self> {
        Ok(value)
    }
}

impl<E: Enum> sealed::Take for E {
    fn take(value: Value) -> Result<Self> {
        E::try_from(i32::take(value.clone())?).map_err(|_| mismatch::<Self>(&value))
    }
}

impl<T: sealed::Take> sealed::Take for Option<T> {
    const BY_NAME: bool = T::BY_NAME;

    fn take(value: Value) -> Result<Self> {
        (value != Value::Null).then(|| T::take(value)).transpose()
    }
}

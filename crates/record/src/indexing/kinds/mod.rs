//! The kinds of index, and what each stores.

pub(crate) mod aggregate;
pub(crate) mod rank;
pub(crate) mod text;
pub(crate) mod value;

//! Rust's own types as tuple elements.

use std::any::type_name;

use super::decode::malformed;
use super::{Desc, Element, Pack, Packed, Unpack, Unpacker, code, encode};
use crate::{Error, Result, Versionstamp};

fn mismatch<T>(found: impl std::fmt::Debug) -> Error {
    malformed(format_args!("expected {}, found {found:?}", type_name::<T>()))
}

macro_rules! scalars {
    ($($variant:ident: $($scalar:ty),+;)*) => {$($(
        impl Pack for $scalar {
            fn pack_into(&self, out: &mut Vec<u8>) {
                Element::$variant((*self).into()).pack_into(out);
            }
        }

        impl Unpack<'_> for $scalar {
            fn unpack_from(input: &mut Unpacker<'_>) -> Result<Self> {
                match input.read()? {
                    Element::$variant(value) => value.try_into().map_err(|_| mismatch::<Self>(value)),
                    other => Err(mismatch::<Self>(other)),
                }
            }
        }
    )+)*};
}

// `u8` is left out so that a slice of it can mean bytes.
scalars! {
    Int: i8, i16, i32, i64, i128, u16, u32, u64;
    Float: f32;
    Double: f64;
    Bool: bool;
    Versionstamp: Versionstamp;
}

macro_rules! strings {
    ($($variant:ident: $borrowed:ty, $owned:ty;)*) => {$(
        impl Pack for $borrowed {
            fn pack_into(&self, out: &mut Vec<u8>) {
                Element::$variant(self.into()).pack_into(out);
            }
        }

        impl Pack for $owned {
            fn pack_into(&self, out: &mut Vec<u8>) {
                self[..].pack_into(out);
            }
        }

        impl Unpack<'_> for $owned {
            fn unpack_from(input: &mut Unpacker<'_>) -> Result<Self> {
                match input.read()? {
                    Element::$variant(value) => Ok(value.into_owned()),
                    other => Err(mismatch::<Self>(other)),
                }
            }
        }
    )*};
}

strings! {
    String: str, String;
    Bytes: [u8], Vec<u8>;
}

impl<const N: usize> Pack for [u8; N] {
    fn pack_into(&self, out: &mut Vec<u8>) {
        self[..].pack_into(out);
    }
}

impl<'a> Unpack<'a> for Element<'a> {
    fn unpack_from(input: &mut Unpacker<'a>) -> Result<Self> {
        input.element(0)
    }
}

impl<T: Pack + ?Sized> Pack for &T {
    fn pack_into(&self, out: &mut Vec<u8>) {
        (**self).pack_into(out);
    }
}

impl<T: Pack> Pack for Option<T> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.pack_into(out),
            None => Element::Null.pack_into(out),
        }
    }
}

impl<'a, T: Unpack<'a>> Unpack<'a> for Option<T> {
    fn unpack_from(input: &mut Unpacker<'a>) -> Result<Self> {
        if input.eat(code::NULL) { Ok(None) } else { input.read().map(Some) }
    }
}

impl<T: Pack> Pack for Desc<T> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        encode::descending(&self.0, out);
    }
}

impl<'a, T: Unpack<'a>> Unpack<'a> for Desc<T> {
    fn unpack_from(input: &mut Unpacker<'a>) -> Result<Self> {
        if !input.eat(code::DESC) {
            return Err(mismatch::<Self>(input.read::<Element<'_>>()?));
        }
        input.descending(Unpacker::read).map(Self)
    }
}

impl Pack for Packed<'_> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }
}

/// Takes all the elements that are left, without reading them.
impl<'a> Unpack<'a> for Packed<'a> {
    fn unpack_from(input: &mut Unpacker<'a>) -> Result<Self> {
        Ok(Self(std::mem::replace(input, Unpacker::new(&[])).rest()))
    }
}

impl<T: Pack> Pack for [T] {
    fn pack_into(&self, out: &mut Vec<u8>) {
        self.iter().for_each(|element| element.pack_into(out));
    }
}

impl<T: Pack> Pack for Vec<T> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        self[..].pack_into(out);
    }
}

/// Takes all the elements that are left.
impl<'a, T: Unpack<'a>> Unpack<'a> for Vec<T> {
    fn unpack_from(input: &mut Unpacker<'a>) -> Result<Self> {
        std::iter::from_fn(|| (!input.rest().is_empty()).then(|| input.read())).collect()
    }
}

impl Pack for () {
    fn pack_into(&self, _: &mut Vec<u8>) {}
}

macro_rules! tuples {
    ($(($($name:ident $index:tt),+))*) => {$(
        impl<$($name: Pack),+> Pack for ($($name,)+) {
            fn pack_into(&self, out: &mut Vec<u8>) {
                $(self.$index.pack_into(out);)+
            }
        }

        impl<'a, $($name: Unpack<'a>),+> Unpack<'a> for ($($name,)+) {
            fn unpack_from(input: &mut Unpacker<'a>) -> Result<Self> {
                Ok(($(input.read::<$name>()?,)+))
            }
        }
    )*};
}

tuples! {
    (A 0)
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

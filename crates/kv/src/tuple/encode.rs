//! Packing values into bytes that sort as the values do.

use super::{Element, Pack, code};

impl Pack for Element<'_> {
    fn pack_into(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(code::NULL),
            Self::Bytes(bytes) => escaped(code::BYTES, bytes, out),
            Self::String(text) => escaped(code::STRING, text.as_bytes(), out),
            Self::Tuple(elements) => nested(elements, out),
            Self::Int(value) => integer(*value, out),
            Self::Float(value) => float(code::FLOAT, value.to_be_bytes(), out),
            Self::Double(value) => float(code::DOUBLE, value.to_be_bytes(), out),
            Self::Bool(value) => out.push(if *value { code::TRUE } else { code::FALSE }),
            Self::Uuid(bytes) => fixed(code::UUID, bytes, out),
            Self::Versionstamp(stamp) => fixed(code::VERSIONSTAMP, &stamp.to_bytes(), out),
            Self::Desc(element) => descending(&**element, out),
        }
    }
}

pub(super) fn descending(element: &impl Pack, out: &mut Vec<u8>) {
    out.push(code::DESC);
    let start = out.len();
    element.pack_into(out);
    if out.get(start).copied().is_some_and(code::is_open_ended) {
        out.push(0);
    }
    out[start..].iter_mut().for_each(|byte| *byte = !*byte);
}

fn fixed(code: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(code);
    out.extend_from_slice(bytes);
}

fn escaped(code: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.push(code);
    for run in bytes.split_inclusive(|&byte| byte == 0) {
        out.extend_from_slice(run);
        if run.ends_with(&[0]) {
            out.push(code::ESCAPE);
        }
    }
    out.push(0);
}

fn nested(elements: &[Element<'_>], out: &mut Vec<u8>) {
    out.push(code::TUPLE);
    for element in elements {
        element.pack_into(out);
        if matches!(element, Element::Null) {
            out.push(code::ESCAPE);
        }
    }
    out.push(0);
}

fn integer(value: i128, out: &mut Vec<u8>) {
    let magnitude = value.unsigned_abs();
    let len = 16 - magnitude.leading_zeros() as u8 / 8;
    match (value < 0, len <= 8) {
        (false, true) => out.push(code::ZERO + len),
        (true, true) => out.push(code::ZERO - len),
        (false, false) => out.extend([code::LONG_POSITIVE, len]),
        (true, false) => out.extend([code::LONG_NEGATIVE, !len]),
    }
    let ordered = if value < 0 { !magnitude } else { magnitude };
    out.extend_from_slice(&ordered.to_be_bytes()[16 - usize::from(len)..]);
}

/// Negative floats sort backwards by their bits, so they are inverted; the others move above them.
fn float<const N: usize>(code: u8, mut bits: [u8; N], out: &mut Vec<u8>) {
    if bits[0] & 0x80 == 0 {
        bits[0] ^= 0x80;
    } else {
        bits = bits.map(|byte| !byte);
    }
    fixed(code, &bits, out);
}

//! Numbers as people write them, with either decimal mark and with thousands set apart.

use std::str::FromStr;

use lodger::Error;
use lodger::unstable::import::{Decimal, quoted};

use crate::bad_option;

/// What stands between a number's whole part and its fraction. The other may set thousands apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

/// Reads the numbers of one file. The first that has just one meaning settles the mark for all.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Numbers {
    pub(super) mark: Option<DecimalMark>,
    /// Whether `1.234` is taken for a fraction while the mark isn't known.
    pub(super) presumes_point: bool,
}

impl Numbers {
    /// Returns it as JSON would have it.
    pub(super) fn read(&mut self, text: &str) -> Result<String, String> {
        use DecimalMark::{Comma, Point};
        if text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Ok(text.to_owned());
        }
        let shown = quoted(text);
        let (mark, plain) = match (self.mark, Point.read(text), Comma.read(text)) {
            (_, Some(one), Some(other)) if one == other => return Ok(one),
            (Some(Point), Some(plain), _) | (None, Some(plain), None) => (Point, plain),
            (Some(Comma), _, Some(plain)) | (None, None, Some(plain)) => (Comma, plain),
            (None, Some(plain), Some(_))
                if self.presumes_point && !text.contains(',') && !text.ends_with(".000") =>
            {
                (Point, plain)
            }
            (None, Some(one), Some(other)) => {
                return Err(format!(
                    "{shown} can be {one} or {other}; give --decimal point or --decimal comma"
                ));
            }
            (_, None, None) if is_special(text) => return Ok(text.to_owned()),
            (_, None, None) if text.contains(char::is_numeric) && !text.starts_with('#') => {
                return Err(format!(
                    "{shown} is not a number of just a leading sign, the digits 0 to 9 and marks; format the column as plain numbers"
                ));
            }
            (_, None, None) => {
                return Err(format!(
                    "{shown} is not a number; if it stands for no value, give --null {shown}"
                ));
            }
            (Some(mark), ..) => {
                let mark = if mark == Point { "point" } else { "comma" };
                return Err(format!(
                    "{shown} doesn't fit the decimal {mark} that other cells or --decimal have set"
                ));
            }
        };
        self.mark = Some(mark);
        Ok(plain)
    }
}

impl DecimalMark {
    /// Returns the number with a decimal point and no thousands, if it is one with this mark.
    pub(crate) fn read(self, text: &str) -> Option<String> {
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (sign, unsigned) = match text.strip_prefix(['-', '−']) {
            Some(unsigned) => ("-", unsigned),
            None => ("", text.strip_prefix('+').unwrap_or(text)),
        };
        let (mantissa, exponent) =
            unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let (whole, fraction) = mantissa.split_at(mantissa.find(mark).unwrap_or(mantissa.len()));

        let groups =
            Vec::from_iter(whole.split([other, ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']));
        let is_well_grouped = match &groups[..] {
            // India groups by two above the first thousand.
            [first, middle @ .., last] => {
                (1..=3).contains(&first.len())
                    && !first.starts_with('0')
                    && [2, 3].iter().any(|&len| middle.iter().all(|group| group.len() == len))
                    && last.len() == 3
            }
            _ => true,
        };
        let plain = [sign, &groups.concat(), &fraction.replacen(mark, ".", 1), exponent].concat();
        let is_number = is_well_grouped
            && !unsigned.starts_with(['-', '+'])
            && Decimal::parse(&plain).is_some();
        is_number.then_some(plain)
    }
}

impl FromStr for DecimalMark {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err(bad_option("the decimal marks are point and comma")),
        }
    }
}

/// NaN and the infinities.
fn is_special(text: &str) -> bool {
    text.starts_with("NaN(") || text.parse::<f64>().is_ok()
}

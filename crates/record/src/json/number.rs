//! Numbers from their decimal text, exactly or not at all.

use std::fmt::LowerExp;
use std::str::FromStr;

/// A number as it was written, without the zeros at either end of its digits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal {
    is_negative: bool,
    digits: String,
    /// The power of ten of the last digit.
    exponent: i64,
}

impl Decimal {
    /// Reads a sign, digits with or without a point, and an exponent.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let kept = all.trim_end_matches('0');
        let exponent =
            i64::from(exponent) - fraction.len() as i64 + (all.len() - kept.len()) as i64;
        Some(Self {
            is_negative: text.starts_with('-'),
            digits: kept.trim_start_matches('0').to_owned(),
            exponent: if kept.is_empty() { 0 } else { exponent },
        })
    }

    /// Returns whether it has no fraction.
    pub fn is_whole(&self) -> bool {
        self.exponent >= 0
    }

    /// Returns it times ten to the power of `shift`, if that is whole and has at most 30 digits.
    pub fn scaled(&self, shift: u32) -> Option<i128> {
        let zeros = u32::try_from(self.exponent + i64::from(shift)).ok()?;
        if self.digits.len() + zeros as usize > 30 {
            return None;
        }
        let size = self.digits.parse().unwrap_or(0) * 10_i128.pow(zeros);
        Some(if self.is_negative { -size } else { size })
    }
}

/// Returns the nearest `f32` or `f64`, or why that would be another number.
///
/// Few fractions have an exact binary form, so those are rounded. A whole number, which may well be
/// an id, has to keep every digit that was written.
pub fn parse_float<F>(text: &str) -> Result<F, &'static str>
where
    F: FromStr + LowerExp + Into<f64> + Copy,
{
    let (Some(written), Ok(nearest)) = (Decimal::parse(text), text.parse::<F>()) else {
        return Err("is not a number");
    };
    let wide: f64 = nearest.into();
    if wide.is_infinite() {
        return Err("is too large");
    }
    if wide == 0.0 && !written.digits.is_empty() {
        return Err("is too close to zero");
    }
    if !written.is_whole() || wide.abs() < f64::from(1 << f32::MANTISSA_DIGITS) {
        return Ok(nearest);
    }
    // Programs print the fewest digits that tell a float from the next, or round to a fixed number.
    let forms = [
        format!("{nearest:e}"),
        format!("{wide:e}"),
        format!("{wide:.*e}", written.digits.len() - 1),
        serde_json::json!(wide).to_string(),
        serde_json::to_string(&(wide as f32))
            .ok()
            .filter(|_| size_of::<F>() == 4)
            .unwrap_or_default(),
    ];
    let is_kept = forms.iter().any(|form| Decimal::parse(form).as_ref() == Some(&written));
    if is_kept { Ok(nearest) } else { Err("has too many digits") }
}

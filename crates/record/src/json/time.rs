//! The times that JSON has a form for.

use std::ops::RangeInclusive;

use prost_types::{Duration, Timestamp};

use super::Decimal;

const NANOS: i128 = 1_000_000_000;

/// The seconds of the years 1 to 9999.
const TIMES: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

/// Ten thousand years.
const LONGEST: u64 = 315_576_000_000;

/// Reads RFC 3339. It takes nothing that a `Timestamp` would change: no leap second, and no time finer
/// than a nanosecond.
pub fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let (clock, rest) = text.split_at_checked("2026-01-31T12:00:00".len())?;
    let (fraction, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-'])?);
    let nanos = Decimal::parse(&format!("0{fraction}"))?.scaled(9)?;
    let is_whole = has_form(clock, "0000-00-00T00:00:00")
        && !clock.ends_with("60")
        && (fraction.is_empty() || fraction.starts_with('.') && !fraction.contains(['e', 'E']))
        && (zone.eq_ignore_ascii_case("Z") || has_form(&zone[1..], "00:00"));
    let time: Timestamp = is_whole.then(|| [clock, zone].concat().to_uppercase())?.parse().ok()?;
    timestamp_at(i128::from(time.seconds) * NANOS + nanos)
}

fn has_form(text: &str, form: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| match wanted {
        b'0' => byte.is_ascii_digit(),
        b'T' => b"Tt ".contains(&byte),
        _ => byte == wanted,
    };
    text.len() == form.len() && text.bytes().zip(form.bytes()).all(fits)
}

/// Returns the time so many nanoseconds after 1970, if it lies in the years 1 to 9999.
pub fn timestamp_at(nanos: i128) -> Option<Timestamp> {
    let seconds = i64::try_from(nanos.div_euclid(NANOS)).ok().filter(|it| TIMES.contains(it))?;
    Some(Timestamp { seconds, nanos: nanos.rem_euclid(NANOS) as i32 })
}

pub(super) fn parse_duration(text: &str) -> Option<Duration> {
    duration_of(Decimal::parse(text.strip_suffix('s')?)?.scaled(9)?)
}

fn duration_of(nanos: i128) -> Option<Duration> {
    let seconds = i64::try_from(nanos / NANOS).ok().filter(|it| it.unsigned_abs() <= LONGEST)?;
    Some(Duration { seconds, nanos: (nanos % NANOS) as i32 })
}

/// Returns `None` if reading the text would give other fields.
pub(super) fn print_timestamp(seconds: i128, nanos: i128) -> Option<String> {
    let time = timestamp_at(seconds * NANOS + nanos)?;
    (nanos == time.nanos.into()).then(|| time.to_string())
}

/// The same for a duration.
pub(super) fn print_duration(seconds: i128, nanos: i128) -> Option<String> {
    let duration = duration_of(seconds * NANOS + nanos)?;
    (nanos == duration.nanos.into()).then(|| duration.to_string())
}

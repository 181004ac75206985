//! Parses durations and sizes as people write them in a config file.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Unexpected, Visitor};

use crate::error::Error;
use crate::file_name::is_number;
use crate::id::fold;

/// The largest whole number that JavaScript holds exactly.
const MAX_EXACT: f64 = 9_007_199_254_740_991.0;

/// Reads a duration such as `90m` or `1d12h`, to the millisecond. The units are `ms`, `s`, `m`, `h`
/// and `d`; a number alone counts in `bare_unit`s.
///
/// ```
/// use std::time::Duration;
/// use turnkeep_session_store::internal::parse_duration;
///
/// let hour = Duration::from_secs(3600);
/// assert_eq!(parse_duration("1h30m", hour)?, parse_duration("1.5", hour)?);
/// # Ok::<(), turnkeep_session_store::Error>(())
/// ```
pub fn parse_duration(text: &str, bare_unit: Duration) -> Result<Duration, Error> {
    let folded = fold(text);
    let millis = match number(&folded) {
        Some(count) => Some(count * bare_unit.as_millis() as f64),
        None => sum_of_terms(&folded),
    };
    let millis = millis.map(f64::round).filter(|millis| *millis <= MAX_EXACT);
    millis
        .map(|millis| Duration::from_millis(millis as u64))
        .ok_or_else(|| Error::InvalidDuration { text: text.into() })
}

/// Reads a size such as `4096` or `1.5gb`. The units `k`, `m`, `g` and `t` are powers of 1024.
pub fn parse_bytes(text: &str) -> Result<u64, Error> {
    let folded = fold(text);
    let bytes = split_number(&folded).and_then(|(count, unit)| {
        let power = ["", "k", "m", "g", "t"]
            .iter()
            .position(|prefix| *prefix == unit.strip_suffix('b').unwrap_or(unit))?;
        Some((count * (1_u64 << (10 * power)) as f64).round())
    });
    bytes
        .filter(|bytes| bytes.is_finite())
        .map(|bytes| bytes as u64)
        .ok_or_else(|| Error::InvalidSize { text: text.into() })
}

fn sum_of_terms(mut text: &str) -> Option<f64> {
    const UNITS: [(&str, f64); 5] =
        [("ms", 1.0), ("s", 1e3), ("m", 6e4), ("h", 36e5), ("d", 864e5)];
    let mut sum = 0.0;
    loop {
        let (count, rest) = split_number(text)?;
        let (millis, rest) =
            UNITS.iter().find_map(|(unit, millis)| Some((millis, rest.strip_prefix(unit)?)))?;
        sum += count * millis;
        if rest.is_empty() {
            return Some(sum);
        }
        text = rest;
    }
}

fn split_number(text: &str) -> Option<(f64, &str)> {
    let rest = text.trim_start_matches(|digit: char| digit.is_ascii_digit() || digit == '.');
    Some((number(&text[..text.len() - rest.len()])?, rest))
}

fn number(text: &str) -> Option<f64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    text.parse().ok().filter(|_| is_number(whole) && is_number(fraction))
}

/// A configured duration whose bare unit is this many hours, or `false` for "keep for ever".
pub(crate) struct Retention<const HOURS: u64>(pub(crate) Option<Duration>);

/// A configured lifetime of conversations: a [`Retention`] in days, of an hour or more.
pub(crate) struct Lifetime(pub(crate) Option<Duration>);

/// A configured size, or `false` for none.
pub(crate) struct Size(pub(crate) Option<u64>);

impl<'de, const HOURS: u64> Deserialize<'de> for Retention<HOURS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserializer.deserialize_any(Scalar("a duration such as \"30d\", or false"))?;
        if text.as_ref().is_some_and(|text| text.trim().ends_with('M')) {
            return Err(de::Error::custom(
                "`M` could mean minutes or months; write `m`, or days such as \"180d\"",
            ));
        }
        let span = text.map(|text| parse_duration(&text, Duration::from_hours(HOURS)));
        span.transpose().map(Self).map_err(de::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Lifetime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Retention::<24>::deserialize(deserializer)?.0 {
            Some(span) if span < Duration::from_hours(1) => Err(de::Error::custom(format_args!(
                "{} seconds is under an hour, and would remove conversations in use; `m` means \
                 minutes, so write months as days, such as \"180d\", or false to keep for ever",
                span.as_secs()
            ))),
            span => Ok(Self(span)),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = deserializer.deserialize_any(Scalar("a size such as \"500mb\", or false"))?;
        text.map(|text| parse_bytes(&text)).transpose().map(Self).map_err(de::Error::custom)
    }
}

/// A serde visitor that reads a string or a number as text, and `false` as nothing. It holds what
/// to say it expected.
#[derive(Clone, Copy)]
struct Scalar(&'static str);

impl Visitor<'_> for Scalar {
    type Value = Option<String>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.0)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
        if value { Err(E::invalid_value(Unexpected::Bool(true), &self)) } else { Ok(None) }
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self::Value, E> {
        Ok(Some(value.to_string()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self::Value, E> {
        Ok(Some(value.to_string()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self::Value, E> {
        Ok(Some(value.to_string()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self::Value, E> {
        Ok(Some(value.into()))
    }
}

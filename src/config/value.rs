//! The kinds of value that keys take. Each is checked as it is read, so that an error has its place.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use turnkeep_session_store::internal::{parse_bytes, parse_duration};

/// An extension trait that calls a setter only if the file has a value for it.
pub(super) trait Apply: Sized {
    fn apply<T>(self, value: Option<T>, setter: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => setter(self, value),
            None => self,
        }
    }
}

impl<Settings> Apply for Settings {}

/// An object that is only a switch.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
pub(super) struct Switch {
    pub(super) enabled: Option<bool>,
}

/// A size in bytes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Bytes(pub(super) u64);

impl TryFrom<Value> for Bytes {
    type Error = turnkeep_session_store::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        parse_bytes(&as_text(&value)).map(Self)
    }
}

/// A duration whose bare unit is the minute.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Minutes(pub(super) Duration);

impl TryFrom<Value> for Minutes {
    type Error = turnkeep_session_store::Error;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        parse_duration(&as_text(&value), Duration::from_mins(1)).map(Self)
    }
}

/// A share of the context window.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Ratio(pub(super) f64);

impl TryFrom<f64> for Ratio {
    type Error = String;

    fn try_from(ratio: f64) -> Result<Self, String> {
        match ratio {
            0.0..=1.0 => Ok(Self(ratio)),
            _ => Err(format!("{ratio} is not a ratio from 0 to 1")),
        }
    }
}

/// The price of writing to a cache, divided by that of reading from it.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct PriceRatio(pub(super) f64);

impl TryFrom<f64> for PriceRatio {
    type Error = String;

    fn try_from(ratio: f64) -> Result<Self, String> {
        match ratio {
            1.0..=f64::MAX => Ok(Self(ratio)),
            _ => Err(format!(
                "{ratio} is not 1 or more; divide the price of a cache write by that of a read"
            )),
        }
    }
}

/// A number of things. A fraction is rounded down, as OpenClaw does.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Count(pub(super) u64);

impl TryFrom<f64> for Count {
    type Error = String;

    fn try_from(count: f64) -> Result<Self, String> {
        match count {
            0.0..=f64::MAX => Ok(Self(count as u64)),
            _ => Err(format!("{count} is not a count of 0 or more")),
        }
    }
}

/// The name of a time zone.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ZoneName(pub(super) String);

impl TryFrom<String> for ZoneName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        match jiff::tz::TimeZone::get(name.trim()) {
            Ok(_) => Ok(Self(name.trim().into())),
            Err(_) => {
                Err(format!("{name:?} is not a time zone known here, such as `Europe/Lisbon`"))
            }
        }
    }
}

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

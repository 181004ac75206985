//! The health report of the engines, and its quarantines.

use std::fmt;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use crate::epoch::millis;

/// A report of which engine is active, and which are quarantined.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EngineHealth {
    pub(super) selected: String,
    pub(super) active: String,
    pub(super) version: Option<String>,
    pub(super) quarantines: Vec<Quarantine>,
}

impl EngineHealth {
    /// Returns the id that the engine slot setting selects.
    pub fn selected(&self) -> &str {
        &self.selected
    }

    /// Returns the id of the active engine: the selected one, or `legacy` as its fallback.
    pub fn active(&self) -> &str {
        &self.active
    }

    /// Returns the version of the active engine.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Returns every quarantine in force, ordered by engine id.
    pub fn quarantines(&self) -> &[Quarantine] {
        &self.quarantines
    }
}

/// A record of the failure that disabled an engine until it is registered again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Quarantine {
    pub(super) engine: String,
    pub(super) operation: &'static str,
    pub(super) reason: String,
    #[serde(serialize_with = "as_millis")]
    pub(super) time: SystemTime,
}

impl Quarantine {
    /// Returns the engine's id.
    pub fn engine(&self) -> &str {
        &self.engine
    }

    /// Returns the operation that failed: `resolve`, `factory`, `contract-validation`, or a
    /// member's name in camel case.
    pub fn operation(&self) -> &str {
        self.operation
    }

    /// Returns the message of the error or panic.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Returns the time of the failure.
    pub fn time(&self) -> SystemTime {
        self.time
    }
}

impl fmt::Display for Quarantine {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { engine, operation, reason, .. } = self;
        write!(
            formatter,
            "context engine `{engine}` failed in {operation} ({reason}); \
             `legacy` stands in until it is registered again"
        )
    }
}

fn as_millis<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u64(millis(*time))
}

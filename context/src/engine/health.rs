use std::fmt;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use crate::epoch::millis;

/// Which engine is at work, and which were taken out of service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EngineHealth {
    pub(super) selected: String,
    pub(super) active: String,
    pub(super) version: Option<String>,
    pub(super) quarantines: Vec<Quarantine>,
}

impl EngineHealth {
    /// The id that the slot selects.
    pub fn selected(&self) -> &str {
        &self.selected
    }

    /// The id of the engine at work: the selected one, or `legacy` in its place.
    pub fn active(&self) -> &str {
        &self.active
    }

    /// The version of the engine at work.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Every quarantine in force, by engine id.
    pub fn quarantines(&self) -> &[Quarantine] {
        &self.quarantines
    }
}

/// The failure that took an engine out of service, until it registers again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Quarantine {
    pub(super) engine: String,
    pub(super) operation: &'static str,
    pub(super) reason: String,
    #[serde(serialize_with = "as_millis")]
    pub(super) time: SystemTime,
}

impl Quarantine {
    /// The engine's id.
    pub fn engine(&self) -> &str {
        &self.engine
    }

    /// `resolve`, `factory`, `contract-validation`, or a member's name in camel case.
    pub fn operation(&self) -> &str {
        self.operation
    }

    /// The error or the panic's message.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// When it happened.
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

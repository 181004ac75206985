//! Routes messages to conversations, decides when a session is reset, and plans a store's
//! maintenance. The keys, rows and file names are those of OpenClaw's `sessions.json`, so that
//! either program can take over the other's folder.
//!
//! This crate never touches a file, a clock, the environment or a source of random numbers. The
//! time, the zone, fresh ids and listings of files come in as arguments, and each decision goes out
//! as a value that says what to do and why. The `turnkeep` crate does the rest.
//!
//! - **Routing:** [`SessionSettings::route`] turns an [`Inbound`] message into a [`Route`], which
//!   chooses the [`SessionKey`].
//! - **Resets:** an [`OpenInput`] takes the [`Row`] under that key, and returns an [`OpenDecision`]
//!   to continue the session or begin another.
//! - **Maintenance:** an [`Inventory`] of rows and files returns a [`MaintenancePlan`].
//!
//! ```
//! use std::collections::HashMap;
//! use std::time::{Duration, UNIX_EPOCH};
//! use turnkeep_session_store::*;
//!
//! let settings = SessionSettings::default().with_reset(ResetRule::daily(4));
//! let mut store = HashMap::<SessionKey, Row>::new();
//! let mut receive = |inbound: &Inbound, fresh_id: SessionId, hour: u64| {
//!     let route = settings.route(inbound);
//!     let has_separate_row = route.separate_key().is_some_and(|key| store.contains_key(key));
//!     let key = route.choose(store.get(route.key()), has_separate_row);
//!     let now = UNIX_EPOCH + Duration::from_secs(hour * 3600);
//!     let decision = OpenInput::new(key, store.get(key), fresh_id, now)
//!         .with_inbound(inbound)
//!         .open(&settings, &FixedOffset::UTC);
//!     store.insert(key.clone(), decision.row().clone());
//!     decision.started()
//! };
//!
//! let mira = Inbound::direct("telegram", "5550101");
//! assert_eq!(receive(&mira, "s1".parse()?, 1), Start::New);
//! assert_eq!(receive(&mira, "s2".parse()?, 3), Start::Continued);
//! assert_eq!(receive(&mira, "s3".parse()?, 5), Start::RolledOver(ResetReason::Daily));
//! # Ok::<(), Error>(())
//! ```
//!
//! A new shape of key goes in `routing/keys.rs`, a reset rule in `reset/rule.rs`, and a row field
//! in `row/fields.rs`. A new maintenance step goes in `maintenance/mod.rs`, with its reason in
//! `maintenance/plan.rs`.

mod checkpoint;
mod document;
mod epoch;
mod error;
mod file_name;
mod folder;
mod id;
mod json;
mod key;
mod lock;
mod maintenance;
mod opening;
mod quantity;
mod record;
mod reset;
mod rollover;
mod routing;
mod row;
mod settings;

pub use checkpoint::{Checkpoint, CheckpointSide};
pub use error::Error;
pub use file_name::{ArchiveReason, archive_name};
pub use folder::StoreFolder;
pub use id::{AgentId, SessionId};
pub use key::{SessionKey, SessionKind};
pub use lock::LockSettings;
pub use maintenance::{
    CronSettings, DiskUsage, FileReason, FileRemoval, Inventory, ListedFile, MaintenanceMode,
    MaintenancePlan, MaintenanceSettings, Pass, RowReason, RowRemoval,
};
pub use opening::{OpenDecision, OpenInput, Start};
pub use reset::{FixedOffset, NextReset, ResetReason, ResetRule, ResetType, Zone};
pub use routing::{Inbound, Route};
pub use row::{
    ChatType, CheckpointReason, Delivery, FlushOutcome, OverrideSource, Row, SendPolicy,
};
pub use settings::{DmScope, SessionSettings};

/// Items that only turnkeep's own crates use. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::document::Document;
    pub use crate::file_name::{base, session_of};
    pub use crate::maintenance::{
        Erasure, MaintenanceDue, MaintenanceSchedule, Sieve, TranscriptOrigin,
    };
    pub use crate::quantity::{parse_bytes, parse_duration};
    pub use crate::record::{RECORD_FOLDER, Record, RecordLine};
    pub use crate::routing::FormerKey;
    pub use crate::row::{Receipt, RowFlag, RowSignal, SkillsPrompt, TurnUsage};
}

#[cfg(test)]
mod tests;

//! Storage backends that keep sessions in files that OpenClaw can also open, in memory, in
//! SQLite (feature `sqlite`) or in Postgres (feature `postgres`). Each backend holds, for every agent, rows that change by
//! compare-and-swap, named logs of bytes, and leases that give one writer at a time a conversation.
//!
//! This crate reads no more of a transcript than its header, and decides no policy. It never blocks the executor
//! that it is called from, never takes a store that it cannot read for an empty one, and never lets
//! a writer that has been superseded write.
//!
//! [`Backend`] is the trait, and [`Files`] the usual choice. A write names its [`Lease`] and the
//! [`Position`] or [`RowVersion`] that it expects. [`Maintenance`] removes expired rows and logs.
//!
//! A new backend implements [`Backend`] and must pass `check_conformance` (feature `conformance`),
//! in any crate. In this one it gets a folder beside `src/postgres/`, a feature and an export in
//! `src/lib.rs`; `src/memory.rs` is the shortest model. A new rule of the contract gets a check in
//! `src/conformance/`.
//!
//! ```
//! use turnkeep_session_store::{AgentId, SessionKey};
//! use turnkeep_storage::{Append, Backend, Error, Files, LeaseRequest, LockSettings};
//!
//! # futures_lite::future::block_on(async {
//! # let state_root = tempfile::tempdir()?;
//! let files = Files::open(&state_root)?;
//! let (agent, key) = (AgentId::default(), SessionKey::new("agent:main:main"));
//!
//! let lease = files.lease(LeaseRequest::new(&agent, &key, LockSettings::default())).await?;
//! let first = files.append(Append::new(&lease, "s1.jsonl", None, b"one\n")).await?;
//! files.append(Append::new(&lease, "s1.jsonl", Some(first), b"two\n")).await?;
//!
//! let stale = files.append(Append::new(&lease, "s1.jsonl", Some(first), b"other\n")).await;
//! assert!(matches!(stale, Err(Error::Conflict { .. })));
//!
//! files.sync(&lease).await?;
//! files.release(lease).await?;
//! # Ok::<(), Box<dyn std::error::Error>>(()) }).unwrap();
//! ```

#![cfg_attr(docsrs, feature(doc_cfg))]

mod backend;
#[cfg(any(feature = "conformance", test))]
mod conformance;
mod copy;
mod durability;
mod error;
mod files;
mod layout;
mod lease;
mod log;
mod log_page;
mod maintenance;
mod memory;
mod naming;
#[cfg(feature = "postgres")]
mod postgres;
mod queue;
mod records;
mod request;
mod row;
mod row_page;
#[cfg(feature = "sqlite")]
mod sqlite;

pub use backend::{Backend, Pending};
#[cfg(any(feature = "conformance", test))]
pub use conformance::{ConformanceReport, check_conformance};
pub use copy::{CopyReport, copy};
pub use durability::Durability;
pub use error::Error;
pub use files::{Files, Salvage};
pub use layout::Layout;
pub use lease::{Hold, Lease, Progress};
pub use log::{Chunk, LogInfo, Position};
pub use log_page::LogPage;
pub use maintenance::{Forget, Maintenance, MaintenanceReport};
pub use memory::Memory;
pub use naming::check_log_name;
#[cfg(feature = "postgres")]
pub use postgres::{Postgres, PostgresSettings};
pub use request::{
    Append, LeaseRequest, ListFolder, Locate, LockLog, ReadLog, ReadRows, Remove, Rename, Span,
    SwapRows,
};
pub use row::{RowChange, RowVersion, StoredRow};
pub use row_page::RowPage;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;
pub use turnkeep_session_store::LockSettings;

/// Items that only turnkeep's own crates use. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::records::{read_reservation, with_all_predecessors, write_records};
}

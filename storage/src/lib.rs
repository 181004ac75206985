//! Where sessions are kept: files, memory or Postgres, with locks and leases.

mod backend;
#[cfg(any(feature = "conformance", test))]
mod conformance;
mod copy;
mod error;
mod files;
mod lease;
mod log;
mod memory;
mod naming;
#[cfg(feature = "postgres")]
mod postgres;
mod queue;
mod request;
mod row;

#[cfg(test)]
#[path = "../../tests/support/vectors.rs"]
mod vector_files;

pub use backend::{Backend, Durability, Pending};
#[cfg(any(feature = "conformance", test))]
pub use conformance::{ConformanceReport, check_conformance};
pub use copy::{CopyReport, copy};
pub use error::Error;
pub use files::{Files, Salvage};
pub use lease::{Hold, Lease, Progress};
pub use log::{Chunk, LogInfo, Position};
pub use memory::Memory;
#[cfg(feature = "postgres")]
pub use postgres::{Postgres, PostgresSettings};
pub use request::{
    Append, LeaseRequest, Locate, LockLog, ReadLog, ReadRows, Remove, Rename, Span, SwapRows,
};
pub use row::{RowChange, RowVersion, StoredRow};
pub use turnkeep_session_store::LockSettings;

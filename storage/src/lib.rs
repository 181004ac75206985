//! Where sessions are kept: files, memory or Postgres, with locks and leases.

mod backend;
mod error;
mod files;
mod lease;
mod log;
mod naming;
mod queue;
mod request;
mod row;

#[cfg(test)]
#[path = "../../tests/support/vectors.rs"]
mod vector_files;

pub use backend::{Backend, Durability, Pending};
pub use error::Error;
pub use files::{Files, Salvage};
pub use lease::{Hold, Lease, Progress};
pub use log::{Chunk, LogInfo, Position};
pub use request::{
    Append, LeaseRequest, Locate, LockLog, ReadLog, ReadRows, Remove, Rename, Span, SwapRows,
};
pub use row::{RowChange, RowVersion, StoredRow};
pub use turnkeep_session_store::LockSettings;

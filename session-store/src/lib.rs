//! Session keys, routing, rows, reset policy and maintenance plans.

mod document;
mod epoch;
mod error;
mod file_name;
mod folder;
mod id;
mod json;
mod key;
mod lock;
mod row;

pub use document::Document;
pub use error::Error;
pub use file_name::{ArchiveReason, FileClass, archive_name};
pub use folder::StoreFolder;
pub use id::{AgentId, SessionId};
pub use key::{SessionKey, SessionKind};
pub use lock::LockSettings;
pub use row::{ChatType, Delivery, OverrideSource, Row, SendPolicy, SkillsPrompt};

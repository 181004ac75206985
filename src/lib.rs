//! Memory for agent runtimes and chat gateways. turnkeep routes a message to its session, stores the
//! conversation as an append-only tree, and before each model call builds a prompt that is valid,
//! fits, and keeps the provider's cache warm, pruning and compacting as needed.
//!
//! It never calls a model, runs a tool or starts an executor. Those are the host's, and its futures
//! run under any executor, or a bare `block_on`.
//!
//! Two types matter: [`Sessions`], of which a host keeps one, and the [`Turn`] that it hands out for
//! each message. What most hosts need is at this crate's root. The rest is in the crates that it
//! puts together, which are here as modules.
//!
//! ```
//! use turnkeep::{Api, Extractive, Failure, Inbound, Memory, Message, Model, Prompt, Request};
//! use turnkeep::{Sessions, Step};
//!
//! # async fn call_model(_: &Prompt) -> Result<Message, Failure> { Ok(Message::assistant("Hi.")) }
//! # futures_lite::future::block_on(async {
//! let sessions = Sessions::builder(Memory::new()).summarizer(Extractive).build()?;
//! let request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 128_000));
//!
//! let mut turn = sessions.begin(&Inbound::direct("telegram", "5550101")).await?;
//! turn.append(Message::user("Hello!")).await?;
//! let reply = loop {
//!     let Step::Send(prompt) = turn.prepare(&request).await? else { continue };
//!     match call_model(&prompt).await {
//!         Ok(reply) => break reply,
//!         Err(failure) => turn.recover(failure).await?,
//!     };
//! };
//! turn.append(reply).await?;
//! turn.finish().await?;
//! # Ok::<(), turnkeep::Error>(()) }).unwrap();
//! ```

mod cache;
mod clock;
mod config;
mod error;
#[cfg(doctest)]
mod manual;
mod reader;
mod session;
mod sessions;
mod store;
mod surface;
mod turn;

pub use turnkeep_compaction::{
    CompactionReason, CompactionReport, Extractive, Notice, Summarizer, SummaryError, SummaryReply,
    SummaryRequest,
};
pub use turnkeep_context::{Prompt, Request, SilentFilter, Tool, deliverable};
pub use turnkeep_providers::{Api, Diagnosis, Failure, Model};
pub use turnkeep_session_store::{
    AgentId, FlushOutcome, Inbound, ResetReason, Row, SessionId, SessionKey, Start,
};
#[cfg(feature = "postgres")]
pub use turnkeep_storage::Postgres;
pub use turnkeep_storage::{Durability, Files, Memory};
pub use turnkeep_transcript::{Block, Draft, EntryId, Message, Role, StopReason, ToolCall, Usage};

pub use clock::{Clock, ManualClock};
pub use config::{Config, ConfigError, LegacyKey};
pub use error::Error;
pub use reader::Reader;
pub use sessions::{Sessions, SessionsBuilder, Status};
pub use surface::{compaction, context, providers, pruning, session_store, storage, transcript};
pub use turn::{Background, Flush, Step, Subagent, Turn, TurnReport};

//! Memory for agent runtimes and chat gateways. turnkeep routes a message to its session, stores the
//! conversation as an append-only tree, and before each model call builds a prompt that is valid,
//! fits, and keeps the provider's cache warm, pruning and compacting as needed.
//!
//! It never calls a model, runs a tool or starts an executor. Those are the host's, and its futures
//! run under any executor, or a bare `block_on`.
//!
//! Two types matter: [`Sessions`], of which a host keeps one, and the [`Turn`] that it hands out for
//! each message. What most hosts need is at this crate's root. The modules hold the settings, the
//! traits that a host may implement, and the parts that work alone. The manual is in [`guide`].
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
//!
//! # Where the code is
//!
//! A *key* names a conversation, and its *row* names the current *session* and holds its counters.
//! A session's *transcript* is a tree of entries, whose live *branch* is what the model sees. A
//! *lease* makes one turn the key's only writer. A *cut* is a stored decision to shorten or leave out
//! a message in prompts, and a *successor* is a new transcript that a compaction may begin.
//!
//! This crate does the I/O and puts steps in order. `sessions/` routes a message and opens its
//! session, `turn/` carries out the planner's actions, `session/` makes the writes under the lease,
//! and `store/` reads and writes transcripts and rows through the backend. The rules are in the
//! sans-IO crates, of which `turnkeep-session-store` has those for keys and rows.
//!
//! | To add or change | Start in the crate |
//! | --- | --- |
//! | A provider: its wire format, history repairs and errors | `turnkeep-providers` |
//! | A storage backend | `turnkeep-storage` |
//! | A pruning rule | `turnkeep-pruning` |
//! | When a compaction is due | `turnkeep-compaction`, in `trigger/governor/` |
//! | What a compaction keeps, and its summary | `turnkeep-compaction`, in `plan/` and `summarize/` |
//! | What happens before a model call, or after one fails | `turnkeep-context`, in `planner/` |
//! | Routing, resets and maintenance plans | `turnkeep-session-store` |
//! | An entry type, or a way to read a transcript | `turnkeep-transcript` |

#![cfg_attr(docsrs, feature(doc_cfg))]

#[macro_use]
mod doc_setup;

mod cache;
mod clock;
mod config;
mod error;
#[cfg(any(doc, doctest))]
pub mod guide;
mod reader;
mod session;
mod sessions;
mod store;
mod summaries;
mod surface;
mod trace;
mod turn;

pub use turnkeep_compaction::{
    CompactionReason, CompactionReport, Extractive, Notice, Summarizer, SummaryError, SummaryReply,
    SummaryRequest,
};
pub use turnkeep_context::{Prompt, Request, SilentFilter, Tool, deliverable};
pub use turnkeep_providers::{Api, Diagnosis, Failure, Model};
#[cfg(feature = "wire")]
pub use turnkeep_providers::{Delta, ReplyStream, citations};
pub use turnkeep_session_store::{
    AgentId, FlushOutcome, Inbound, ResetReason, Row, SessionId, SessionKey, Start,
};
#[cfg(feature = "postgres")]
pub use turnkeep_storage::Postgres;
#[cfg(feature = "sqlite")]
pub use turnkeep_storage::Sqlite;
pub use turnkeep_storage::{Durability, Files, Memory};
pub use turnkeep_transcript::{
    Block, Draft, EntryId, MediaSource, Message, Role, Sender, StopReason, ToolCall, Usage,
};

pub use clock::{Clock, ManualClock};
pub use config::{Config, ConfigError, LegacyKey};
pub use error::{Error, Result};
pub use reader::{Export, Reader};
pub use sessions::{Listing, Sessions, SessionsBuilder, Status};
pub use surface::{compaction, context, providers, pruning, session_store, storage, transcript};
pub use turn::{Background, Flush, Step, Subagent, Turn, TurnReport};

//! What each LLM provider accepts and answers: history repair, wire formats and error classification.
//!
//! This crate never touches a file, a socket, a clock or a thread, and never changes a stored message.
//!
//! A [`Model`] names an API and its limits. [`Hygiene`] repairs a history until that API would accept
//! it, a [`Body`] encodes the request, and [`Model::read_reply`] decodes the response. A [`Classifier`]
//! says what kind of failure an error is.
//!
//! ```
//! use turnkeep_providers::{Api, Body, BodyInput, Hygiene, Model};
//! use turnkeep_transcript::{Block, Item, Message};
//!
//! let call = Block::tool_call("c1", "read", serde_json::json!({}));
//! let history = [Message::user("Read it."), Message::assistant_blocks([call])].map(Item::from);
//!
//! // The call has no result, which the API would refuse.
//! let model = Model::new(Api::OpenAiChat, "gpt-5", 400_000);
//! let repaired = Hygiene::default().apply(&history, &model, true);
//! assert_eq!((repaired.items().len(), repaired.repairs().len()), (3, 1));
//!
//! let body = serde_json::to_value(Body::new(BodyInput::new(&model, repaired.items(), 1024)))?;
//! assert_eq!(body["messages"][2]["role"], "tool");
//! # Ok::<(), serde_json::Error>(())
//! ```
//!
//! # Adding a provider
//!
//! A provider that speaks one of the five APIs needs at most its quirks in `hygiene/target.rs` and its
//! error wording in `failure/wording.rs`. A new API is a variant of [`Api`] in `model.rs` and an encoder
//! and decoder in `wire/`; the compiler then points at each `match` that must handle it.

mod failure;
mod hygiene;
mod model;
mod tool;
#[cfg(feature = "wire")]
mod wire;

pub use failure::{Classifier, Diagnosis, Failure, Overflow};
pub use hygiene::{Hygiene, ImageResizer, Repair, RepairKind, RepairedHistory, ResizeRequest};
pub use model::{Api, Model, UnknownApi};
pub use tool::ToolSpec;
#[cfg(feature = "wire")]
pub use wire::{Body, BodyInput, CacheMarks, ReplyError};

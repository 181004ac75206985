//! History repair, wire formats and error classification for LLM providers.
//!
//! This crate never touches a file, a socket, a clock or a thread, and never changes a stored message.
//!
//! A [`Model`] names an API and its limits. [`Hygiene`] repairs a history so that the API accepts it,
//! a [`Body`] encodes the request, and [`Model::read_reply`] or a [`ReplyStream`] decodes the response. A [`Classifier`]
//! classifies a failed call. None of them needs the `turnkeep` crate:
//!
//! ```
//! # #[cfg(feature = "wire")] {
//! use turnkeep_providers::{Api, Body, BodyInput, Hygiene, Model, RepairKind, Tool};
//! use turnkeep_transcript::{Block, Item, Message};
//!
//! let model = Model::new(Api::OpenAiChat, "gpt-5", 400_000);
//! let tools = [Tool::new("read", "Reads the notes.", serde_json::json!({"type": "object"}))];
//! let call = Block::tool_call("c1", "read", serde_json::json!({}));
//! let history = [Message::user("Read it."), Message::assistant_blocks([call])].map(Item::from);
//!
//! // The call has no result, which the API would reject.
//! let repaired = Hygiene::default().apply(&history, &model, !tools.is_empty());
//! assert_eq!(repaired.repairs()[0].kind(), RepairKind::ResultAdded);
//!
//! let input = BodyInput::new(&model, repaired.items(), 1024).with_tools(&tools);
//! let body = serde_json::to_value(Body::new(input))?;
//! assert_eq!(body["messages"][2]["role"], "tool");
//!
//! // Post `body` with your own HTTP client, and decode the response.
//! let response = br#"{"choices": [{"message": {"content": "I could not read it."}}]}"#;
//! let reply = model.read_reply(response, std::time::SystemTime::now())?;
//! assert_eq!(reply.text(), "I could not read it.");
//! # }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Adding a provider
//!
//! A provider that speaks one of the five APIs needs at most a row of quirks in `quirks.rs` and its
//! error wording in `failure/wording.rs`.
//!
//! A new API is a variant of [`Api`] in `model.rs`, listed in `Api::ALL` too, with a folder of an
//! encoder and decoders in `wire/` that `wire/mod.rs` and `wire/body.rs` call. The compiler does not find the
//! rules that single out one API, so search `hygiene/` for `Api::`. If its prompt cache expires, add
//! it to `eligibility.rs` in `turnkeep-pruning`.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod failure;
mod hygiene;
mod json;
mod media;
mod model;
mod quirks;
mod server_compaction;
mod tool;
#[cfg(feature = "wire")]
mod wire;

pub use failure::{Classifier, Diagnosis, Failure, Overflow};
pub use hygiene::{
    Hygiene, ImageResizer, Repair, RepairKind, RepairedHistory, RepairedTools, ResizeRequest,
};
pub use model::{Api, Model, UnknownApi};
pub use quirks::Quirk;
pub use tool::Tool;
#[cfg(feature = "wire")]
pub use wire::{
    Body, BodyInput, CacheMarks, Citation, Conversation, Delta, ImportError, ReplyError,
    ReplyStream, citations,
};

/// Items that only turnkeep's own crates use. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::hygiene::{Preamble, PrefixDigest, plain};
    pub use crate::server_compaction::ServerCompaction;
    #[cfg(feature = "wire")]
    pub use crate::wire::HistoryWriter;
}

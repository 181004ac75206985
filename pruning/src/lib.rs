//! Token estimates for a model's prompt, and pruning of its tool results and old images.
//!
//! It never changes a stored message, and touches no file, clock or network. It reads messages
//! through [`MessageView`], so they can be of the host's own type, and returns indices and
//! edits for the host to apply to one request.
//!
//! An [`Estimator`] counts tokens, and [`ContextSize`] adds its count to what the provider
//! reported. A [`Pass`] prunes old results when that pays, or once the provider's cache has expired, and
//! [`ResultLimits`] truncates large ones at any time. Both return [`Edit`]s.
//!
//! ```
//! use std::time::{Duration, UNIX_EPOCH};
//! use turnkeep_pruning::{Estimator, Pass, PruningMode, PruningSettings};
//! use turnkeep_transcript::Message;
//!
//! let mut messages = vec![
//!     Message::user("What does the log say?"),
//!     Message::tool_result("c1", "read", "all is well\n".repeat(2000)),
//!     Message::assistant("That all is well."),
//! ];
//! let settings =
//!     PruningSettings::default().with_mode(PruningMode::AllModels).with_keep_last_assistants(1);
//! let last_request = UNIX_EPOCH;
//! let now = last_request + Duration::from_secs(600);
//!
//! for change in Pass::new(&settings, 16_000).with_clock(Some(last_request), now).plan(&messages) {
//!     messages[change.index()] = change.edit().apply(&messages[change.index()]);
//! }
//! assert!(Estimator::o200k().messages(&messages) < 2000);
//! ```
//!
//! # Adding a pruning rule
//!
//! A rule for which old results to shrink goes in `pass.rs` or `cost.rs`, with its setting in `settings.rs`, and
//! a size limit goes in `limits.rs`. The setting's config key goes in the facade's `config/pruning.rs`
//! and `config/keys.rs`. Sessions run the rules from `prompt/builder.rs` in `turnkeep-context`.
//!
//! A new way to shrink a message is a variant of [`Edit`], whose serde form is stored in
//! transcripts. `turnkeep-context` must then apply it in `prompt/state.rs`, where only a message's
//! last pruning edit counts, and name it in `prompt/cut_log.rs` and `prompt/report.rs`.

mod clock;
mod cost;
mod defaults;
mod edit;
mod eligibility;
mod limits;
mod mask;
mod measure;
mod old_media;
mod pass;
mod settings;
#[cfg(test)]
mod tests;
mod tokens;
mod truncation;
#[cfg(test)]
mod vectors;

pub use edit::{Change, Edit, Replacement};
pub use limits::ResultLimits;
pub use old_media::old_media_end;
pub use pass::Pass;
pub use settings::{PruningMode, PruningSettings};
pub use tokens::{ContextSize, Estimator, Tokenizer};
pub use turnkeep_transcript::{MessageView, Part, Role, StopReason, Usage};

/// Items that only turnkeep's own crates use. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::clock::CacheClock;
    pub use crate::defaults::AnthropicAuth;
    pub use crate::eligibility::is_eligible;
    pub use crate::measure::{char_size, head, length, tail, text_length};
    pub use crate::tokens::newest_usage;
}

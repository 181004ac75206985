//! Keeps a conversation inside a model's window by replacing its older part with a summary. This
//! crate decides when to do that and where to cut, writes the requests for a summarising model,
//! checks the answers, and copies preserved text (pins and standing rules) through word for word.
//!
//! It does no I/O, reads no clock and changes no conversation, so a compaction that fails leaves
//! nothing to undo. It reads your messages through [`MessageView`], and returns decisions, indices
//! and text.
//!
//! The compactor lives here too. It is the part that `turnkeep` calls to run the host's
//! [`CompactionHook`], [`CompactionProvider`]s and [`Summarizer`], in that order.
//!
//! To use the policy alone, call a [`Fitter`]. To drive its steps yourself, as for an asynchronous
//! summariser, ask a [`Governor`] before each model call whether to send, flush, truncate or compact.
//! A [`Plan`] carries out one compaction, and its [`SummaryJob`] returns the
//! requests to send.
//!
//! ```
//! use turnkeep_compaction::{
//!     Brief, Budget, CompactionSettings, Decision, Governor, Load, Plan, Slot, SummaryCache,
//! };
//! use turnkeep_pruning::{ContextSize, Estimator};
//! use turnkeep_transcript::Message;
//!
//! let (settings, estimator) = (CompactionSettings::default(), Estimator::default());
//! let messages: Vec<Message> = (0..200)
//!     .flat_map(|day| [Message::user(format!("Plan day {day}.")), Message::assistant("Done.")])
//!     .collect();
//!
//! let size = ContextSize::of(&messages, &estimator, 0);
//! let load = Load::new(Budget::new(4_096, &settings)?, size);
//! let Decision::Compact(order) = Governor::new(&settings).decide(&load)? else { panic!() };
//!
//! let slots: Vec<_> = messages.iter().map(|m| Slot::Message(m, estimator.message(m))).collect();
//! let plan = Plan::new(&slots, Brief::new(&settings, &estimator, order)).unwrap();
//! // A real host sends `request.system()` and `request.user()` to its model here.
//! let job = plan.job(4_096, None)?;
//! let narrative = job.run(&mut SummaryCache::default(), |request| Ok(request.extract()))?;
//! let summary = plan.finish(&narrative)?;
//!
//! let kept = &messages[plan.first_kept().unwrap()..];
//! assert!(estimator.text(summary.text()) + estimator.messages(kept) < 2_048);
//! # Ok::<(), turnkeep_compaction::Error>(())
//! ```
//!
//! A new trigger or retry rule goes in `trigger/governor/mod.rs`, a rule for the cut point in
//! `plan/cut.rs`, and a new kind of preserved text in `carry/preserved.rs`. The summariser's prompt
//! is in `summarize/instructions.rs`, and the order of fallbacks in `compactor/run.rs`.

#![cfg_attr(docsrs, feature(doc_cfg))]

mod carry;
mod compactor;
mod content;
mod error;
#[cfg(feature = "providers")]
mod failure;
mod fit;
mod plan;
mod settings;
mod summarize;
#[cfg(test)]
mod test_chat;
#[cfg(test)]
mod tests;
mod text;
mod trigger;
#[cfg(test)]
mod vectors;

pub use carry::preserved::{PinChange, PreservedText};
pub use compactor::{
    AuthorFuture, Authored, CompactOptions, CompactTarget, CompactionHook, CompactionProvider,
    CompactionReport, Extractive, HookFuture, HookVerdict, NewCompaction, PendingCompaction,
    ProviderFuture, SessionTarget, Summarizer, SummaryAuthor, SummaryFuture, SummarySource,
    SummarySpan,
};
pub use error::{Error, Flaw, Sizes, SummaryError};
pub use fit::{Fitted, Fitter};
pub use plan::cut::Slot;
pub use plan::{Brief, Plan, Summary};
pub use settings::{CompactionMode, CompactionSettings, IdentifierPolicy};
pub use summarize::exchange::{SummaryReply, SummaryRequest};
pub use summarize::job::{SummaryCache, SummaryJob};
pub use summarize::narrative::Narrative;
pub use trigger::budget::Budget;
pub use trigger::flush::{FlushDirective, FlushState};
pub use trigger::flush_settings::FlushSettings;
pub use trigger::governor::{Decision, Governor};
pub use trigger::load::{EngineRole, Load};
pub use trigger::notice::Notice;
pub use trigger::order::{CompactionReason, Order};
pub use turnkeep_transcript::{MessageView, Part, Role, StopReason, Usage};

/// Items that only turnkeep's own crates use. They may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::carry::pins::{
        PreservedTextSearch, pin_origins, pins, preserved, restore_pins_entry, withdrawals,
    };
    pub use crate::compactor::{CompactionTask, Compactor, FinishedCompaction, Summarized};
    pub use crate::plan::sections::reminder;
    pub use crate::summarize::offer::{CacheOffer, CachedPrefix};
}

//! Where a host can step into a compaction.

use std::pin::Pin;

use turnkeep_transcript::{Branch, Item};

use super::written::NewCompaction;
use crate::{CompactionReason, IdentifierPolicy, Plan, SummaryError};

/// What a hook or a provider is told about a compaction that is about to happen.
#[derive(Clone, Copy, Debug)]
pub struct PendingCompaction<'a> {
    pub(super) plan: &'a Plan<'a, Item>,
    pub(super) branch: &'a Branch,
    pub(super) reason: CompactionReason,
    pub(super) identifier_policy: &'a IdentifierPolicy,
}

impl<'a> PendingCompaction<'a> {
    /// What set it off.
    pub fn reason(&self) -> CompactionReason {
        self.reason
    }

    /// The live part of the transcript, for a hook that chooses a cut of its own.
    pub fn branch(&self) -> &'a Branch {
        self.branch
    }

    /// The compaction that puts `summary` in place of the history and the turn's prefix.
    pub fn with_summary(&self, summary: impl Into<String>) -> NewCompaction {
        let first_kept = self.plan.first_kept().and_then(|index| self.branch.entries().get(index));
        NewCompaction::new(summary, first_kept.map(|entry| entry.id().clone()))
    }

    /// The whole turns that go out of view, oldest first.
    pub fn history(&self) -> &'a [&'a Item] {
        self.plan.history()
    }

    /// The beginning of the turn that the cut splits, which goes out of view too.
    pub fn turn_prefix(&self) -> &'a [&'a Item] {
        self.plan.turn_prefix()
    }

    /// The summary that the new one replaces, less what code added to it.
    pub fn previous_summary(&self) -> Option<&'a str> {
        self.plan.previous_summary()
    }

    /// What the summary should dwell on: the caller's focus, or else the configured instructions.
    pub fn focus(&self) -> Option<&'a str> {
        self.plan.focus()
    }

    /// How ids, addresses and file names are to be treated.
    pub fn identifier_policy(&self) -> &'a IdentifierPolicy {
        self.identifier_policy
    }

    /// The size of the context now.
    pub fn tokens_before(&self) -> u64 {
        self.plan.tokens_before()
    }

    /// The length to aim for. A much longer text is cut.
    pub fn target_tokens(&self) -> u64 {
        self.plan.target_tokens()
    }
}

/// Is asked before every built-in compaction, and may forbid it or supply its result.
///
/// ```
/// use turnkeep_compaction::CompactionReason;
/// use turnkeep_compaction::{CompactionHook, HookFuture, HookVerdict, PendingCompaction};
///
/// struct OnlyWhenNeeded;
///
/// impl CompactionHook for OnlyWhenNeeded {
///     fn before_compact<'a>(&'a self, compaction: PendingCompaction<'a>) -> HookFuture<'a> {
///         let is_early = compaction.reason() == CompactionReason::Threshold;
///         Box::pin(async move { if is_early { HookVerdict::Veto } else { HookVerdict::Proceed } })
///     }
/// }
/// ```
pub trait CompactionHook: Send + Sync {
    /// Runs under the compaction's deadline.
    fn before_compact<'a>(&'a self, compaction: PendingCompaction<'a>) -> HookFuture<'a>;
}

/// A hook's verdict, once it has one.
pub type HookFuture<'a> = Pin<Box<dyn Future<Output = HookVerdict> + Send + 'a>>;

/// What a [`CompactionHook`] wants done.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HookVerdict {
    /// Compact as usual.
    Proceed,
    /// Leave the conversation as it is.
    Veto,
    /// Use this summary, cut and details; [`PendingCompaction::with_summary`] keeps the planned cut.
    /// Pins, standing rules and the open request are still added, and it must still make the
    /// context smaller. Like any summary, it is cut if it is over the size limit.
    Supply(NewCompaction),
}

/// Writes summaries in its own way. It is registered under an id, which the settings select.
pub trait CompactionProvider: Send + Sync {
    /// The text is used without an audit. After an error or a blank text the built-in summariser
    /// takes over, but a cancellation or a timeout ends the compaction.
    fn summarize<'a>(&'a self, compaction: PendingCompaction<'a>) -> ProviderFuture<'a>;
}

/// A provider's summary, once it has one.
pub type ProviderFuture<'a> =
    Pin<Box<dyn Future<Output = Result<String, SummaryError>> + Send + 'a>>;

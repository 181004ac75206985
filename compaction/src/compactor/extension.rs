//! The hook and provider traits, through which a host takes part in a compaction.

use std::pin::Pin;

use turnkeep_transcript::{Branch, Item};

use super::written::NewCompaction;
use crate::{CompactionReason, IdentifierPolicy, Plan, SummaryError};

/// The input to a hook or a provider: a compaction that is about to happen.
#[derive(Clone, Copy, Debug)]
pub struct PendingCompaction<'a> {
    pub(super) plan: &'a Plan<'a, Item>,
    pub(super) branch: &'a Branch,
    pub(super) reason: CompactionReason,
    pub(super) identifier_policy: &'a IdentifierPolicy,
}

impl<'a> PendingCompaction<'a> {
    /// Returns what triggered the compaction.
    pub fn reason(&self) -> CompactionReason {
        self.reason
    }

    /// Returns the live part of the transcript, for a hook that chooses a cut of its own.
    pub fn branch(&self) -> &'a Branch {
        self.branch
    }

    /// Returns a compaction that keeps the planned cut and uses `summary`, for a hook to supply.
    pub fn with_summary(&self, summary: impl Into<String>) -> NewCompaction {
        let first_kept = self.plan.first_kept().and_then(|index| self.branch.entries().get(index));
        NewCompaction::new(summary, first_kept.map(|entry| entry.id().clone()))
    }

    /// Returns the whole turns that go out of view, oldest first.
    pub fn history(&self) -> &'a [&'a Item] {
        self.plan.history()
    }

    /// Returns the beginning of the turn that the cut splits, which goes out of view too.
    pub fn turn_prefix(&self) -> &'a [&'a Item] {
        self.plan.turn_prefix()
    }

    /// Returns the previous summary's body, without the lists and the preserved text.
    pub fn previous_summary(&self) -> Option<&'a str> {
        self.plan.previous_summary()
    }

    /// Returns the summary's focus: the caller's, or else the configured instructions.
    pub fn focus(&self) -> Option<&'a str> {
        self.plan.focus()
    }

    /// Returns the policy for ids, addresses and file names.
    pub fn identifier_policy(&self) -> &'a IdentifierPolicy {
        self.identifier_policy
    }

    /// Returns the size of the context before the compaction, in tokens.
    pub fn tokens_before(&self) -> u64 {
        self.plan.tokens_before()
    }

    /// Returns the summary's target length in tokens. A much longer text is truncated.
    pub fn target_tokens(&self) -> u64 {
        self.plan.target_tokens()
    }
}

/// A hook that runs before every built-in compaction, and may veto it or supply its result.
///
/// ```
/// use turnkeep::CompactionReason;
/// use turnkeep::context::{CompactionHook, HookFuture, HookVerdict, PendingCompaction};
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
    /// Returns the verdict on a compaction. It runs under the compaction's deadline.
    fn before_compact<'a>(&'a self, compaction: PendingCompaction<'a>) -> HookFuture<'a>;
}

/// The future that [`CompactionHook::before_compact`] returns.
pub type HookFuture<'a> = Pin<Box<dyn Future<Output = HookVerdict> + Send + 'a>>;

/// A [`CompactionHook`]'s decision: proceed, veto, or supply the result.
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

/// A custom writer of summaries, registered under an id that the settings select.
///
/// ```
/// use turnkeep::SummaryError;
/// use turnkeep::context::{CompactionProvider, PendingCompaction, ProviderFuture};
///
/// # async fn call_service(_: &str, _: &[String]) -> std::io::Result<String> { Ok("Notes.".into()) }
/// struct Service;
///
/// impl CompactionProvider for Service {
///     fn summarize<'a>(&'a self, compaction: PendingCompaction<'a>) -> ProviderFuture<'a> {
///         let items = compaction.history().iter().chain(compaction.turn_prefix());
///         let texts: Vec<String> = items.map(|item| item.message().text().into()).collect();
///         let previous = compaction.previous_summary().unwrap_or_default();
///         Box::pin(async move { call_service(previous, &texts).await.map_err(SummaryError::failed) })
///     }
/// }
/// ```
pub trait CompactionProvider: Send + Sync {
    /// Writes the summary's text, which is used without an audit.
    ///
    /// # Errors
    ///
    /// [`SummaryError::Cancelled`] and [`SummaryError::Timeout`] end the compaction, though a
    /// timeout still allows the extractive fallback. After any other error, or a blank text,
    /// compaction falls back to the summariser.
    fn summarize<'a>(&'a self, compaction: PendingCompaction<'a>) -> ProviderFuture<'a>;
}

/// The future that [`CompactionProvider::summarize`] returns.
pub type ProviderFuture<'a> =
    Pin<Box<dyn Future<Output = Result<String, SummaryError>> + Send + 'a>>;

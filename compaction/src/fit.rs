//! Fits a list of the host's own messages to a window in one call, with no storage and no executor.

use std::collections::BTreeMap;

use turnkeep_pruning::{
    Change, ContextSize, Edit, Estimator, Pass, PruningSettings, Replacement, ResultLimits,
};
use turnkeep_transcript::{MessageView, Part, Role, StopReason};

use crate::trigger::order::WRAPPER_TOKENS;
use crate::{
    Brief, Budget, CompactionSettings, Decision, Error, Governor, Load, Order, Plan, Slot, Summary,
    SummaryCache, SummaryError, SummaryReply, SummaryRequest,
};

/// The pruning and compaction policies, run on any [`MessageView`] until the messages fit a window.
///
/// It suits a runtime that keeps its own history, and a unit test of your settings.
///
/// ```
/// use turnkeep::compaction::Fitter;
/// use turnkeep::Message;
///
/// let day = |day| [Message::user(format!("Plan day {day}.")), Message::assistant("Done.")];
/// let mut messages: Vec<Message> = (0..200).flat_map(day).collect();
///
/// // A real host sends `request.system()` and `request.user()` to its model here.
/// let fitted = Fitter::new(4_096).fit(&messages, |request| Ok(request.extract()))?;
/// messages.drain(..fitted.first_kept());
///
/// assert!(fitted.summary().is_some() && fitted.tokens() < 2_048);
/// # Ok::<(), turnkeep::compaction::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fitter {
    window: u64,
    overhead: u64,
    pruning: PruningSettings,
    compaction: CompactionSettings,
    estimator: Estimator,
    is_cache_cold: bool,
    previous: Option<Summary>,
}

/// What to send in place of the messages that a [`Fitter`] was given.
#[derive(Clone, Debug)]
pub struct Fitted {
    summary: Option<Summary>,
    first_kept: usize,
    replacements: Vec<(usize, Replacement)>,
    tokens: u64,
}

impl Fitted {
    /// Returns the summary to send before the kept messages: a new one, or else the previous one.
    pub fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref()
    }

    /// Returns the index of the first message to send. The summary stands for those before it.
    pub fn first_kept(&self) -> usize {
        self.first_kept
    }

    /// Returns the new content of each kept message that has shrunk, with its index. Keep it for
    /// later requests, or they miss the provider's cache.
    pub fn replacements(&self) -> &[(usize, Replacement)] {
        &self.replacements
    }

    /// Returns the estimated size of the request.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }
}

impl Fitter {
    /// Creates a fitter for a window of this many tokens, with the default settings.
    pub fn new(window: u64) -> Self {
        let (pruning, compaction, estimator) = Default::default();
        Self {
            window,
            overhead: 0,
            pruning,
            compaction,
            estimator,
            is_cache_cold: true,
            previous: None,
        }
    }

    /// Sets the pruning settings. Pruning is off by default.
    #[must_use]
    pub fn with_pruning(self, pruning: PruningSettings) -> Self {
        Self { pruning, ..self }
    }

    /// Sets the compaction settings.
    #[must_use]
    pub fn with_compaction(self, compaction: CompactionSettings) -> Self {
        Self { compaction, ..self }
    }

    /// Sets the estimator that counts tokens.
    #[must_use]
    pub fn with_estimator(self, estimator: Estimator) -> Self {
        Self { estimator, ..self }
    }

    /// Sets the tokens of the system prompt and the tools, which take room too.
    #[must_use]
    pub fn with_overhead(self, overhead: u64) -> Self {
        Self { overhead, ..self }
    }

    /// Sets whether the provider still has the last request in its cache. By default it does not, so
    /// pruning costs nothing.
    #[must_use]
    pub fn with_warm_cache(self, is_warm: bool) -> Self {
        Self { is_cache_cold: !is_warm, ..self }
    }

    /// Sets the summary of what came before the messages, from an earlier call.
    #[must_use]
    pub fn with_previous(self, previous: Option<Summary>) -> Self {
        Self { previous, ..self }
    }

    /// Prunes, truncates and summarises until the messages fit. `summarize` answers each request for a
    /// summary.
    ///
    /// # Errors
    ///
    /// [`Error::ContextOverflow`], with the size of each part, if they cannot be made to fit. If a
    /// summary would have been needed for that, the error is the summariser's.
    pub fn fit<Message: MessageView>(
        &self,
        messages: &[Message],
        mut summarize: impl FnMut(&SummaryRequest) -> Result<SummaryReply, SummaryError>,
    ) -> Result<Fitted, Error> {
        let budget = Budget::new(self.window, &self.compaction)?;
        let limits = ResultLimits::new(self.window, &self.pruning);
        let mut shown: Vec<_> =
            messages.iter().map(|message| Shown { message, new: None }).collect();
        let pass = Pass::new(&self.pruning, self.window).with_cache_lost(self.is_cache_cold);
        apply(pass.plan(&shown), &mut shown);
        for result in shown.iter_mut().filter(|each| each.role() == Role::ToolResult) {
            limits.cap_edits().iter().for_each(|edit| result.apply(edit));
        }

        let (mut summary, mut first_kept) = (self.previous.clone(), 0);
        let (mut governor, mut failure) = (Governor::new(&self.compaction), None);
        loop {
            let live = &mut shown[first_kept..];
            let summary_tokens =
                summary.as_ref().map(|summary| self.estimator.text(summary.text()));
            let tokens = (self.overhead
                + summary_tokens.map_or(0, |tokens| tokens + WRAPPER_TOKENS))
            .saturating_add(self.estimator.messages(live));
            let load = Load::new(budget, ContextSize::new(0, tokens))
                .with_overhead(self.overhead)
                .with_freeable_chars(limits.freeable_chars(live));
            match governor.decide(&load).map_err(|error| failure.take().unwrap_or(error))? {
                Decision::Send => {
                    let changed = shown.into_iter().enumerate().skip(first_kept);
                    let replacements =
                        changed.filter_map(|(at, each)| Some((at, each.new?))).collect();
                    return Ok(Fitted { summary, first_kept, replacements, tokens });
                }
                Decision::Flush => {}
                Decision::Truncate { excess_tokens } => {
                    let size = |result: &Shown<'_, Message>| self.estimator.message(result);
                    apply(limits.plan_overflow(live, excess_tokens, size), live);
                }
                Decision::Compact(order) => {
                    match self.compact(live, summary.as_ref(), order, &mut summarize) {
                        Ok(None) | Err(Error::NoGain) => {}
                        Ok(Some((new, covered))) => {
                            (summary, first_kept) = (Some(new), first_kept + covered);
                            governor.compacted();
                        }
                        Err(error) if governor.can_go_on_after(&error) => failure = Some(error),
                        Err(error) => return Err(error),
                    }
                }
            }
        }
    }

    /// Returns a summary and the number of messages that it covers. The summariser reads the originals.
    fn compact<Message: MessageView>(
        &self,
        live: &[Shown<'_, Message>],
        previous: Option<&Summary>,
        order: Order,
        summarize: impl FnMut(&SummaryRequest) -> Result<SummaryReply, SummaryError>,
    ) -> Result<Option<(Summary, usize)>, Error> {
        let slots =
            live.iter().map(|each| Slot::Message(each.message, self.estimator.message(each)));
        let (slots, mut brief) =
            (Vec::from_iter(slots), Brief::new(&self.compaction, &self.estimator, order));
        if let Some(previous) = previous {
            brief = brief.with_previous(previous.text(), Some(previous.details()));
        }
        let Some(plan) = Plan::new(&slots, brief) else { return Ok(None) };
        let narrative =
            plan.job(self.window, None)?.run(&mut SummaryCache::default(), summarize)?;
        Ok(Some((plan.finish(&narrative)?, plan.first_kept().unwrap_or(live.len()))))
    }
}

fn apply<Message: MessageView>(plan: Vec<Change>, shown: &mut [Shown<'_, Message>]) {
    plan.iter().for_each(|change| shown[change.index()].apply(change.edit()));
}

/// A host's message, seen through the edits that have been made to it.
struct Shown<'a, Message> {
    message: &'a Message,
    new: Option<Replacement>,
}

impl<Message: MessageView> Shown<'_, Message> {
    fn apply(&mut self, edit: &Edit) {
        let Some(next) = edit.replacement(self) else { return };
        self.new = Some(match (self.new.take(), next) {
            (Some(Replacement::Parts(old)), Replacement::Parts(new)) => Replacement::Parts(
                BTreeMap::from_iter(old.into_iter().chain(new)).into_iter().collect(),
            ),
            (Some(Replacement::Whole(_)), Replacement::Parts(only)) => {
                Replacement::Whole(only.into_iter().map(|(_, text)| text).collect())
            }
            (_, next) => next,
        });
    }
}

impl<Message: MessageView> MessageView for Shown<'_, Message> {
    fn role(&self) -> Role {
        self.message.role()
    }

    fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let (whole, parts) = match &self.new {
            Some(Replacement::Whole(text)) => (Some(Part::Text(text)), &[][..]),
            Some(Replacement::Parts(parts)) => (None, &parts[..]),
            None => (None, &[][..]),
        };
        let own = self.message.parts().enumerate().filter(move |_| whole.is_none());
        whole.into_iter().chain(own.map(|(index, part)| {
            let new = parts.binary_search_by_key(&index, |part| part.0).map(|at| &*parts[at].1);
            match (part, new) {
                (Part::ToolCall { id, name, .. }, Ok(arguments)) => {
                    Part::ToolCall { id, name, arguments }
                }
                (_, new) => new.map_or(part, Part::Text),
            }
        }))
    }

    fn tool_call_id(&self) -> Option<&str> {
        self.message.tool_call_id()
    }

    fn tool_name(&self) -> Option<&str> {
        self.message.tool_name()
    }

    fn has_signed_calls(&self) -> bool {
        self.message.has_signed_calls()
    }

    fn stop_reason(&self) -> Option<StopReason> {
        self.message.stop_reason()
    }

    fn measured(&self, key: u64, measure: impl FnOnce() -> u64) -> u64 {
        if self.new.is_some() { measure() } else { self.message.measured(key, measure) }
    }
}

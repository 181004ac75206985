//! Hands the session's state to the shaper.

use std::collections::HashSet;

use turnkeep_context::{
    Assembly, BuiltPrompt, CutLog, PromptBuilder, PromptFingerprint, PromptInput, PromptSize,
    Reduction,
};
use turnkeep_transcript::{Entry, Item};

use super::{Assembled, Call, LeasedSession};
use crate::Error;

impl LeasedSession {
    pub(crate) fn shape(&mut self, call: &Call, assembly: Assembly) -> BuiltPrompt {
        let addition = assembly.system_prompt_addition().unwrap_or_default();
        let built = self.with_shaper(call, assembly.items(), |builder, input| {
            builder.shape(&input.with_system_addition(addition))
        });
        let through = self.branch().entries().last().map(Entry::id).cloned();
        self.assembled = Some(Assembled { assembly, through });
        built
    }

    pub(crate) fn assembly(&self) -> Option<&Assembly> {
        self.assembled.as_ref().map(|assembled| &assembled.assembly)
    }

    /// The engine's estimate, or 0 if it made none that still holds.
    pub(crate) fn engine_estimate(&self) -> u64 {
        self.since_assembly().map_or(0, |(assembly, _)| assembly.estimated_tokens())
    }

    /// The size of the context with no call about to be made: what the engine last showed the
    /// model and all since, or else the whole history.
    pub(crate) fn measure(&mut self, call: &Call) -> PromptSize {
        let items = match self.since_assembly() {
            Some((assembly, later)) => {
                let later: HashSet<_> = later.iter().map(Entry::id).collect();
                let is_later = |item: &&Item| item.entry_id().is_some_and(|id| later.contains(id));
                let added = self.branch().items().iter().filter(is_later);
                assembly.items().iter().chain(added).cloned().collect()
            }
            None => self.branch().repaired().into_owned(),
        };
        let addition = self.assembly().and_then(Assembly::system_prompt_addition);
        let addition = addition.unwrap_or_default().to_owned();
        self.with_shaper(call, &items, |builder, input| {
            builder.measure(&input.with_system_addition(&addition))
        })
    }

    /// The estimate for a history as it would be sent.
    pub(super) fn message_tokens(&mut self, call: &Call, items: &[Item]) -> u64 {
        self.with_shaper(call, items, |builder, input| builder.measure(&input)).message_tokens()
    }

    /// The last assembly and the entries after it, unless the branch has done more than grow.
    fn since_assembly(&self) -> Option<(&Assembly, &[Entry])> {
        let (Assembled { assembly, through }, entries) =
            (self.assembled.as_ref()?, self.branch().entries());
        let later =
            &entries[entries.iter().rposition(|entry| Some(entry.id()) == through.as_ref())? + 1..];
        let boundary = self.branch().boundary().map(Entry::id);
        later.iter().all(|entry| Some(entry.id()) != boundary).then_some((assembly, later))
    }

    /// The history at the size at which the model sees it.
    pub(crate) fn shown(&mut self, call: &Call) -> Vec<Item> {
        let items = self.branch().repaired().into_owned();
        self.with_shaper(call, &items, |builder, input| builder.view(&input))
    }

    /// Stores what handing out this prompt commits the session to.
    pub(crate) async fn note_sent(&mut self, built: &BuiltPrompt) -> Result<(), Error> {
        if let Some(record) = built.record() {
            self.append_record(record).await?;
        }
        self.live.state.mark = Some(built.fingerprint().clone());
        self.has_unrecorded_requests = false;
        Ok(())
    }

    /// Cuts the prompt that was last shaped, for good. Says whether there was anything to cut.
    pub(crate) async fn reduce(&mut self, reduction: Reduction) -> Result<bool, Error> {
        let Some(record) = self.live.state.builder.reduce(reduction) else { return Ok(false) };
        self.append_record(&record).await.map(|()| true)
    }

    /// The row has the mark of the last finished turn, whichever process ran it.
    pub(crate) fn follow_last_turn(&mut self, was_finished: bool) {
        self.has_unrecorded_requests = !was_finished;
        if was_finished {
            self.live.state.mark = self.row().prompt_fingerprint();
        }
    }

    pub(crate) fn mark(&self) -> Option<&PromptFingerprint> {
        self.live.state.mark.as_ref()
    }

    fn with_shaper<T>(
        &mut self,
        call: &Call,
        items: &[Item],
        work: impl FnOnce(&mut PromptBuilder, PromptInput<'_>) -> T,
    ) -> T {
        let live = &mut self.live.state;
        let cut_log = live.cut_log.get_or_insert_with(|| CutLog::of(live.journal.branch()));
        let (settings, now) = (self.shared.config.pruning(), self.shared.now());
        let input = PromptInput::new(items, cut_log, &call.request, settings, &call.estimator, now);
        let input = input.with_unrecorded_requests(self.has_unrecorded_requests);
        work(&mut live.builder, input.with_fingerprint(live.mark.as_ref()))
    }
}

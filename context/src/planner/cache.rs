//! The state that one session's prompts share, kept in step with its branch.

use std::borrow::Cow;
use std::collections::HashSet;

use turnkeep_providers::internal::ServerCompaction;
use turnkeep_transcript::{Branch, Entry, EntryId, Item, Role};

use super::{Facts, ModelCall, StatedLimits};
use crate::engine::Assembly;
use crate::prompt::{
    BuiltPrompt, CutLog, CutRecord, Pins, PromptBuilder, PromptFingerprint, PromptInput,
    PromptSize, Reduction,
};

/// The cached state from which one session's prompts are built and measured.
///
/// It lives in this process, and has nothing to do with the provider's prompt cache. Its methods
/// for a compaction are in `compaction.rs`.
///
/// It follows the branch that it is shown, so a caller that appends need not tell it.
#[derive(Debug, Default)]
pub struct PromptCache {
    builder: PromptBuilder,
    pub(super) cut_log: CutLog,
    pub(super) pins: Pins,
    /// The limits that providers have stated to this session.
    pub stated_limits: StatedLimits,
    /// How much of the branch `cut_log` and `pins` have read.
    read_to: Option<Position>,
    /// The fingerprint of the last prompt that was handed out.
    pub fingerprint: Option<PromptFingerprint>,
    /// An earlier turn was never finished, and no prompt has been handed out since.
    pub has_unrecorded_requests: bool,
    /// The engine's last assembly, and where the branch ended at the time.
    assembled: Option<(Assembly, Option<EntryId>)>,
}

/// The end of a branch, by which a later one can be recognised as its continuation.
#[derive(Debug, PartialEq, Eq)]
struct Position {
    session_id: Option<String>,
    len: usize,
    last: Option<EntryId>,
    off_branch_len: usize,
}

impl Position {
    /// Returns the position after the first `len` entries, if the branch has that many.
    fn after(len: usize, branch: &Branch) -> Option<Self> {
        Some(Self {
            session_id: branch.header().map(|header| header.id().to_owned()),
            len,
            last: branch.entries().get(..len)?.last().map(Entry::id).cloned(),
            off_branch_len: branch.off_branch().len(),
        })
    }
}

impl PromptCache {
    /// Creates an empty cache whose prompts `builder` builds.
    pub fn new(builder: PromptBuilder) -> Self {
        Self { builder, ..Self::default() }
    }

    /// Forgets what it has read, because another writer has changed the transcript. `fingerprint`
    /// is the one in the session's row.
    pub fn reload(&mut self, fingerprint: Option<PromptFingerprint>) {
        (self.read_to, self.fingerprint) = (None, fingerprint);
    }

    /// Takes over from the session's last turn, whichever process ran it. `fingerprint` is the one
    /// in the row, which only a finished turn has brought up to date.
    pub fn follow_turn(&mut self, was_finished: bool, fingerprint: Option<PromptFingerprint>) {
        self.has_unrecorded_requests = !was_finished;
        if was_finished {
            self.fingerprint = fingerprint;
        }
    }

    /// Drops the state that must not outlast a turn.
    pub fn end_turn(&mut self) {
        (self.assembled, self.has_unrecorded_requests) = (None, false);
    }

    /// Drops the last assembly, because its engine has compacted in a store of its own.
    pub fn forget_assembly(&mut self) {
        self.assembled = None;
    }

    /// Applies a record that will not be stored, for a dry run on a branch that does not change.
    pub fn apply_unstored(&mut self, record: &CutRecord) {
        self.cut_log.add(record);
    }

    /// Returns what the engine last chose to show the model.
    pub fn assembly(&self) -> Option<&Assembly> {
        self.assembled.as_ref().map(|(assembly, _)| assembly)
    }

    /// Measures the context with no call about to be made: what the engine last showed the model
    /// and all since, or else the whole history.
    pub fn measure(&mut self, facts: &Facts<'_>) -> PromptSize {
        let items = match self.since_assembly(facts.branch) {
            Some((assembly, later)) => {
                let later: HashSet<_> = later.iter().map(Entry::id).collect();
                let is_later = |item: &&Item| item.entry_id().is_some_and(|id| later.contains(id));
                let added = facts.branch.items().iter().filter(is_later);
                assembly.items().iter().chain(added).cloned().collect()
            }
            None => facts.branch.repaired().into_owned(),
        };
        let history = self.history(facts, &items);
        self.measure_items(facts, &history)
    }

    /// Returns the messages that a prompt of `items` is built from.
    pub(super) fn history<'a>(&mut self, facts: &Facts<'_>, items: &'a [Item]) -> Cow<'a, [Item]> {
        self.read_cuts(facts.branch);
        history(items, facts.call, &self.cut_log, &self.pins)
    }

    /// Measures a prompt of `items`. The engine's addition to the system prompt is in it, since its
    /// bytes may decide whether an image is shed.
    pub(super) fn measure_items(&mut self, facts: &Facts<'_>, items: &[Item]) -> PromptSize {
        let addition = self.system_addition();
        let (builder, input) = self.input(facts, items);
        builder.measure(&PromptInput { system_addition: &addition, ..input })
    }

    pub(super) fn system_addition(&self) -> String {
        self.assembly().and_then(Assembly::system_prompt_addition).unwrap_or_default().to_owned()
    }

    /// Builds the prompt for an assembly, and keeps the assembly for later measurements.
    pub(super) fn build(&mut self, facts: &Facts<'_>, assembly: Assembly) -> BuiltPrompt {
        let addition = assembly.system_prompt_addition().unwrap_or_default();
        let history = self.history(facts, assembly.items());
        let (builder, input) = self.input(facts, &history);
        let built = builder.build(&PromptInput { system_addition: addition, ..input });
        self.assembled = Some((assembly, facts.branch.entries().last().map(Entry::id).cloned()));
        built
    }

    /// Returns the cuts that would make the last prompt smaller, if there are any.
    pub(super) fn reduce(&mut self, reduction: Reduction) -> Option<CutRecord> {
        self.builder.reduce(reduction)
    }

    /// Returns the engine's estimate, or 0 if it made none that still holds.
    pub(super) fn engine_estimate(&self, branch: &Branch) -> u64 {
        self.since_assembly(branch).map_or(0, |(assembly, _)| assembly.estimated_tokens())
    }

    /// Returns the builder, and its input for `items` under the cuts of the current branch.
    pub(super) fn input<'a>(
        &'a mut self,
        facts: &Facts<'a>,
        items: &'a [Item],
    ) -> (&'a mut PromptBuilder, PromptInput<'a>) {
        let Facts { branch, call, pruning, now, .. } = *facts;
        self.read_cuts(branch);
        let input = PromptInput {
            has_unrecorded_requests: self.has_unrecorded_requests,
            fingerprint: self.fingerprint.as_ref(),
            threshold: call.budget().threshold(),
            ..PromptInput::new(items, &self.cut_log, call.request(), pruning, call.estimator(), now)
        };
        (&mut self.builder, input)
    }

    /// Reads only the new entries if the branch has merely grown, and otherwise all of it.
    pub(super) fn read_cuts(&mut self, branch: &Branch) {
        let is_continued = |old: &Position| Position::after(old.len, branch).as_ref() == Some(old);
        match self.read_to.take().filter(is_continued) {
            Some(old) => {
                let new = &branch.entries()[old.len..];
                self.cut_log.read_entries(new);
                if new.iter().any(Pins::are_changed_by) {
                    self.pins = Pins::of(branch);
                }
            }
            None => (self.cut_log, self.pins) = (CutLog::of(branch), Pins::of(branch)),
        }
        self.read_to = Position::after(branch.entries().len(), branch);
    }

    /// Returns the last assembly and the entries after it, unless the branch has done more than grow.
    fn since_assembly<'a>(&'a self, branch: &'a Branch) -> Option<(&'a Assembly, &'a [Entry])> {
        let ((assembly, through), entries) = (self.assembled.as_ref()?, branch.entries());
        let last_seen = entries.iter().rposition(|entry| Some(entry.id()) == through.as_ref())?;
        let (later, boundary) = (&entries[last_seen + 1..], branch.boundary().map(Entry::id));
        later.iter().all(|entry| Some(entry.id()) != boundary).then_some((assembly, later))
    }
}

/// Returns `items` from the last summary that the call's provider made on its side, with every pin in view.
/// If the provider has refused that summary, the original messages are sent.
pub(super) fn history<'a>(
    items: &'a [Item],
    call: &ModelCall,
    cut_log: &CutLog,
    pins: &Pins,
) -> Cow<'a, [Item]> {
    let request = call.request();
    let is_summary = |item: &Item| ServerCompaction::is_in(item.message(), request.model());
    let start = request.server_compaction.and_then(|_| items.iter().rposition(is_summary));
    match start.filter(|&start| cut_log.leaves_whole(&items[start])) {
        Some(start) => pins.show_in(&items[start..], 1),
        None => {
            let has_summary =
                items.first().is_some_and(|item| item.message().role() == Role::CompactionSummary);
            pins.show_in(items, has_summary.into())
        }
    }
}

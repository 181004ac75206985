//! Prompt fingerprints, which explain cache misses and tell whether reported usage still holds.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use turnkeep_providers::internal::ServerCompaction;
use turnkeep_pruning::internal::newest_usage;
use turnkeep_pruning::{ContextSize, Estimator};
use turnkeep_transcript::{Item, Role};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::miscount::{Count, Miscount};
use super::report::{CutReason, PrefixChange};
use super::request::Request;
use super::state::MessageStates;
use super::tally::{Prefix, Tallies, Tally};
use crate::epoch::millis;

/// A digest of a prompt, enough to tell whether, and why, the next one does not extend it.
///
/// It is a few hashes and counts with none of the text, and means the same in another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PromptFingerprint {
    /// Milliseconds since the epoch.
    sent_at: u64,
    model: u64,
    system: u64,
    tools: u64,
    summary: Option<u64>,
    /// The history as it was given.
    history: Span,
    /// What each kind of cut did to it.
    cuts: BTreeMap<CutReason, u64>,
    /// The messages as they went out.
    sent: Span,
    had_one_off_messages: bool,
    /// The tokens that were not history.
    overhead: u64,
    /// The reported usage that still held, if any did. Whatever is older is void.
    anchor: Option<Anchor>,
}

/// The length and hash of a prefix of some messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Span {
    count: usize,
    hash: u64,
}

impl Span {
    fn of(tally: &Tally) -> Self {
        Self { count: tally.len(), hash: tally.whole().hash }
    }

    fn begins(self, tally: &Tally) -> bool {
        tally.first(self.count).is_some_and(|start| start.hash == self.hash)
    }
}

/// The conditions under which a provider's reported usage still holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Anchor {
    /// The hash of what was shown, up to the reply that reported the usage.
    shown: u64,
    /// The overhead of the request that it answered.
    overhead: u64,
}

impl PromptFingerprint {
    pub(crate) fn age(&self, now: SystemTime) -> Duration {
        Duration::from_millis(millis(now).saturating_sub(self.sent_at))
    }

    /// Returns whether a request of `history` opens as this one did: with the same model, tools,
    /// system prompt and summary. If not, none of the provider's cache applies to it.
    pub(super) fn opens_like(&self, request: &Request, history: &[Item]) -> bool {
        let Opening { model, system, tools, summary } = Opening::of(request, history);
        (model, system, tools, summary) == (self.model, self.system, self.tools, self.summary)
    }
}

/// The hashes of all that precedes a prompt's ordinary messages.
struct Opening {
    model: u64,
    system: u64,
    tools: u64,
    summary: Option<u64>,
}

impl Opening {
    fn of(request: &Request, history: &[Item]) -> Self {
        let model = request.model();
        let names = [model.api().as_str(), model.provider(), model.id()];
        let abilities =
            [model.reasoning(), model.accepts_images(), request.is_stand_in()].map(u64::from);
        let summary = history.iter().find(|item| item.message().role() == Role::CompactionSummary);
        let providers_summary =
            history.first().filter(|item| ServerCompaction::is_in(item.message(), model));
        Self {
            model: names.iter().map(|name| xxh3_64(name.as_bytes())).chain(abilities).fold(0, mix),
            system: mix(0, request.system.measures.hash),
            tools: mix(0, request.tools.measures.hash),
            summary: summary.or(providers_summary).map(|item| mix(0, item.message().fingerprint())),
        }
    }
}

/// A prompt at each stage of its making, beside the previous prompt's fingerprint.
pub(super) struct Stages<'a> {
    pub(super) request: &'a Request,
    pub(super) history: &'a [Item],
    pub(super) states: &'a MessageStates,
    pub(super) tallies: &'a Tallies,
    pub(super) sent: &'a [Item],
    pub(super) overhead: u64,
    /// The oldest message that this very call has cut.
    pub(super) first_new_cut: Option<usize>,
    pub(super) last: Option<&'a PromptFingerprint>,
}

/// The result of comparing a prompt with the previous one.
pub(super) struct Comparison {
    pub(super) fingerprint: PromptFingerprint,
    pub(super) prefix_change: Option<PrefixChange>,
    /// `None` if no reported usage holds.
    pub(super) anchored_size: Option<ContextSize>,
    pub(super) miscount: Option<Miscount>,
}

impl Stages<'_> {
    pub(super) fn compare(&self, estimator: &Estimator, now: SystemTime) -> Comparison {
        let mut fingerprint = self.fingerprint(now);
        let mut miscount = None;
        let anchored = newest_usage(self.history).and_then(|(position, usage)| {
            let anchor = self.anchor_at(position, &fingerprint)?;
            let history = &self.states.shown()[..self.states.shown_before(position)];
            let sent = &self.sent[..self.place_sent(position).unwrap_or(0)];
            let count = Count {
                usage,
                sent,
                reply: self.history[position].message(),
                history,
                history_tokens: self.shown_before(position).tokens,
                overhead: anchor.overhead,
            };
            // A request that is not on record may have had any system prompt and tools.
            if self.is_on_record(position) || count.may_be_a_sum() {
                miscount = count.judge(self.request, estimator);
            }
            let grown = self.overhead.saturating_sub(anchor.overhead);
            let shrunk = anchor.overhead.saturating_sub(self.overhead);
            let estimated = self.tokens_after(position, estimator).saturating_add(grown);
            let size = ContextSize::new(usage.total().saturating_sub(shrunk), estimated);
            (miscount.is_none() && self.is_credible(position, size, now)).then_some((anchor, size))
        });
        let (anchor, anchored_size) = anchored.unzip();
        fingerprint.anchor = anchor;
        Comparison {
            prefix_change: self.prefix_change(&fingerprint),
            anchored_size,
            miscount,
            fingerprint,
        }
    }

    /// Returns the tokens after a reply, as it is stored or as it is sent, whichever is more: a
    /// repair may have moved an older result behind it, or made one up.
    fn tokens_after(&self, position: usize, estimator: &Estimator) -> u64 {
        let behind =
            self.place_sent(position).map(|place| &self.sent[place + 1..]).unwrap_or_default();
        let tokens = |is_counted: fn(&&Item) -> bool| {
            let sizes = behind.iter().filter(is_counted).map(|each| estimator.message(each));
            sizes.fold(0, u64::saturating_add)
        };
        let stored = tokens(|item| item.entry_id().is_some());
        let made_up =
            tokens(|item| item.entry_id().is_none() && item.message().role() == Role::ToolResult);
        let as_shown = self.tallies.shown.whole().tokens - self.shown_before(position + 1).tokens;
        as_shown.max(stored).saturating_add(made_up)
    }

    fn shown_before(&self, position: usize) -> Prefix {
        self.tallies.shown.first(self.states.shown_before(position)).unwrap_or_default()
    }

    /// Returns where a message of the history is among those that are sent.
    fn place_sent(&self, position: usize) -> Option<usize> {
        let id = self.history[position].entry_id()?;
        self.sent.iter().rposition(|item| item.entry_id() == Some(id))
    }

    fn fingerprint(&self, now: SystemTime) -> PromptFingerprint {
        let Opening { model, system, tools, summary } = Opening::of(self.request, self.history);
        PromptFingerprint {
            sent_at: millis(now),
            model,
            system,
            tools,
            summary,
            history: Span::of(&self.tallies.history),
            cuts: self.cuts_before(self.history.len()),
            sent: Span::of(&self.tallies.sent),
            had_one_off_messages: !self.request.one_off_messages().is_empty(),
            overhead: self.overhead,
            anchor: None,
        }
    }

    /// Returns why the prefix changed. The first stage that differs is the reason.
    fn prefix_change(&self, fingerprint: &PromptFingerprint) -> Option<PrefixChange> {
        let Some(last) = self.last else {
            return (replies(self.history) > 0).then_some(PrefixChange::Unrecorded);
        };
        let has_history = last.history.begins(&self.tallies.history);
        Some(if last.model != fingerprint.model {
            PrefixChange::Model
        } else if last.tools != fingerprint.tools {
            PrefixChange::Tools
        } else if last.system != fingerprint.system {
            PrefixChange::SystemPrompt
        } else if has_history && self.has_unrecorded_requests(last) {
            PrefixChange::Unrecorded
        } else if last.sent.begins(&self.tallies.sent) {
            return None;
        } else if fingerprint.summary.is_some() && last.summary != fingerprint.summary {
            PrefixChange::Compaction
        } else if !has_history {
            PrefixChange::History
        } else if let Some(reason) = self.changed_cut(last) {
            PrefixChange::Cut(reason)
        } else if last.had_one_off_messages {
            PrefixChange::OneOffMessages
        } else {
            PrefixChange::Repair
        })
    }

    /// Returns whether the reply at this position answered the fingerprinted request, or an earlier one.
    fn is_on_record(&self, position: usize) -> bool {
        self.last.is_some_and(|last| position <= last.history.count)
    }

    /// Returns whether to trust reported usage. A count for a request that is not on record may be
    /// of a shorter history, a smaller system prompt or another model, so it may only raise the
    /// estimate. If it is dated in the future the clock has gone back, and nothing shows whether a
    /// compaction came after it.
    fn is_credible(&self, position: usize, size: ContextSize, now: SystemTime) -> bool {
        if self.is_on_record(position) {
            return true;
        }
        let has_summary = self.history[0].message().role() == Role::CompactionSummary;
        let is_undated = has_summary && self.history[position].message().timestamp() > Some(now);
        !is_undated
            && size.total() >= self.overhead.saturating_add(self.tallies.sent.whole().tokens)
    }

    /// Returns the anchor of usage that still holds. It holds if everything up to its reply is
    /// shown as it was in the request that it counted.
    fn anchor_at(&self, position: usize, fingerprint: &PromptFingerprint) -> Option<Anchor> {
        let (covered, shown) =
            (&self.states.all()[..=position], self.shown_before(position + 1).hash);
        let overhead = match self.last {
            // Another program wrote it. That one also caps results and removes old media, but
            // knows nothing of the cut log.
            None => {
                let mut reasons =
                    covered.iter().flat_map(|state| &state.steps).map(|step| step.reason);
                (reasons.all(|reason| matches!(reason, CutReason::ResultCap | CutReason::OldMedia)))
                    .then_some(self.overhead)?
            }
            Some(last) if last.model != fingerprint.model => return None,
            Some(last) if position < last.history.count => {
                last.anchor.filter(|anchor| anchor.shown == shown)?.overhead
            }
            Some(last) => {
                let holds = last.history.begins(&self.tallies.history)
                    && self.changed_cut(last).is_none()
                    && self.first_new_cut.is_none_or(|cut| cut > position)
                    && self.states.all()[position].shown.is_some();
                holds.then_some(last.overhead)?
            }
        };
        Some(Anchor { shown, overhead })
    }

    /// Returns whether more replies follow than the one that the fingerprinted request can have
    /// had. The history must begin as the fingerprint says.
    fn has_unrecorded_requests(&self, last: &PromptFingerprint) -> bool {
        replies(&self.history[last.history.count..]) > 1
    }

    fn changed_cut(&self, last: &PromptFingerprint) -> Option<CutReason> {
        let cuts = self.cuts_before(last.history.count);
        let differs = |reason: &&CutReason| cuts.get(reason) != last.cuts.get(reason);
        cuts.keys().chain(last.cuts.keys()).filter(differs).min().copied()
    }

    /// Hashes the cuts before `end`, by reason. Rules are hashed, not their effects: a new rule can
    /// hide an older one, as clearing hides a trim, and it is the new one that moved the prefix.
    fn cuts_before(&self, end: usize) -> BTreeMap<CutReason, u64> {
        let mut hashes = BTreeMap::new();
        for (position, state) in self.states.with_cuts().take_while(|(position, _)| *position < end)
        {
            let mut note = |reason, value| {
                let hash = hashes.entry(reason).or_default();
                *hash = mix(mix(*hash, position as u64), value);
            };
            state.rules.iter().for_each(|rule| note(rule.reason(), 0));
            if state.steps.iter().any(|step| step.reason == CutReason::OldMedia) {
                note(CutReason::OldMedia, 0);
            }
            // The cap comes last, so it answers for any change that no earlier stage explains.
            if let (false, Some(shown)) = (state.steps.is_empty(), &state.shown) {
                note(CutReason::ResultCap, shown.fingerprint());
            }
        }
        hashes
    }
}

fn replies(items: &[Item]) -> usize {
    let messages = items.iter().map(Item::message);
    messages.filter(|message| message.role() == Role::Assistant && !message.is_mirror()).count()
}

/// Combines two hashes into 52 bits, which survive a program that reads JSON numbers as doubles.
pub(super) fn mix(hash: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), hash) >> 12
}

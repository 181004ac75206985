//! The prompt builder, with its input and output.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use turnkeep_providers::internal::Preamble;
use turnkeep_providers::{Hygiene, ImageResizer, Quirk, RepairedHistory};
use turnkeep_pruning::{Change, Estimator, Pass, PruningMode, PruningSettings, old_media_end};
use turnkeep_transcript::{Item, MessageView, Part, Role, StopReason};

use super::cut_log::{CutLog, CutRecord, Decisions, Rule};
use super::fingerprint::{PromptFingerprint, Stages};
use super::outgoing::Prompt;
use super::reduction::{Reduction, release_old_media, shed_bytes};
use super::report::{CutReason, PrefixChange, PromptReport};
use super::request::{Request, System};
use super::size::PromptSize;
use super::state::{CutContext, MessageStates};
use super::tally::{Tallies, Tally};

/// The prompt builder, which turns one session's context into prompts.
///
/// It applies the [`CutLog`], prunes, removes old images, limits tool results, repairs the history
/// for its provider and measures the outcome. It caches its work only to save time: a new builder
/// returns the same prompt.
///
/// ```
/// use std::time::UNIX_EPOCH;
/// use turnkeep_context::Request;
/// use turnkeep_context::internal::{CutLog, PromptBuilder, PromptInput};
/// use turnkeep_providers::{Api, Model};
/// use turnkeep_pruning::{Estimator, PruningSettings};
/// use turnkeep_transcript::{Item, Message};
///
/// let request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 128_000));
/// let (settings, estimator) = (PruningSettings::default(), Estimator::o200k());
/// let (mut builder, mut cut_log) = (PromptBuilder::default(), CutLog::default());
/// let items = [Item::new("e1".into(), Message::user("Hello"))];
///
/// let input = PromptInput::new(&items, &cut_log, &request, &settings, &estimator, UNIX_EPOCH);
/// let built = builder.build(&input);
/// assert_eq!(built.prompt.messages().len(), 1);
///
/// // If the prompt is sent, store the record and give the fingerprint to the next call.
/// if let Some(record) = &built.record {
///     cut_log.add(record);
/// }
/// ```
#[derive(Default)]
pub struct PromptBuilder {
    resizer: Option<Arc<dyn ImageResizer>>,
    states: Option<MessageStates>,
    estimator: Estimator,
    hygiene: Hygiene,
    tallies: Tallies,
    extended_system: Option<ExtendedSystem>,
}

impl fmt::Debug for PromptBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("PromptBuilder")
            .field("hygiene", &self.hygiene)
            .finish_non_exhaustive()
    }
}

/// A system prompt with an engine's addition, kept so that it is measured once.
#[derive(Debug)]
struct ExtendedSystem {
    base_hash: u64,
    addition: String,
    whole: Arc<System>,
}

/// The input of a [`PromptBuilder`].
#[derive(Clone, Copy, Debug)]
pub struct PromptInput<'a> {
    pub(crate) items: &'a [Item],
    pub(crate) cut_log: &'a CutLog,
    pub(crate) request: &'a Request,
    pub(crate) settings: &'a PruningSettings,
    pub(crate) estimator: &'a Estimator,
    pub(crate) now: SystemTime,
    /// Text that an engine puts before the system prompt.
    pub(crate) system_addition: &'a str,
    /// The fingerprint of the last prompt that was sent.
    pub(crate) fingerprint: Option<&'a PromptFingerprint>,
    /// Whether an unfinished turn may have sent prompts after the fingerprinted one.
    pub(crate) has_unrecorded_requests: bool,
    /// The size from which all tool results together are capped even though pruning is off.
    pub(crate) threshold: u64,
}

impl<'a> PromptInput<'a> {
    /// Creates an input. `items` is the context as rebuilt or assembled, before any cut or repair.
    pub fn new(
        items: &'a [Item],
        cut_log: &'a CutLog,
        request: &'a Request,
        settings: &'a PruningSettings,
        estimator: &'a Estimator,
        now: SystemTime,
    ) -> Self {
        Self {
            items,
            cut_log,
            request,
            settings,
            estimator,
            now,
            system_addition: "",
            fingerprint: None,
            has_unrecorded_requests: false,
            threshold: 0,
        }
    }
}

/// A prompt, and what to store if it is sent.
#[derive(Clone, Debug)]
pub struct BuiltPrompt {
    /// The prompt to send.
    pub prompt: Prompt,
    /// The cuts that this prompt is the first to make. Store them before it is sent, and only then.
    pub record: Option<CutRecord>,
    /// The fingerprint to pass to the next call, if this prompt is sent.
    pub fingerprint: PromptFingerprint,
}

impl BuiltPrompt {
    /// Returns the prompt's size, for the check against the budget.
    pub fn size(&self) -> &PromptSize {
        self.prompt.report.size()
    }
}

impl PromptBuilder {
    /// Sets the resizer for images over a provider's limit, which would otherwise become notes.
    #[must_use]
    pub fn with_resizer(mut self, resizer: Arc<dyn ImageResizer>) -> Self {
        self.hygiene.set_resizer(Arc::clone(&resizer));
        self.resizer = Some(resizer);
        self
    }

    /// Builds the prompt for a model call. It may still be over the window: see
    /// [`BuiltPrompt::size`].
    pub fn build(&mut self, input: &PromptInput<'_>) -> BuiltPrompt {
        self.build_with(input, true)
    }

    /// Measures the context when no call is about to be made, as at the end of a turn. Nothing is
    /// pruned that was not pruned before.
    pub fn measure(&mut self, input: &PromptInput<'_>) -> PromptSize {
        *self.build_with(input, false).size()
    }

    /// Returns the items at the size at which the model sees them, without repairs or excluded
    /// entries. Compaction chooses its cut point by these.
    pub fn view(&mut self, input: &PromptInput<'_>) -> Vec<Item> {
        let request = &input.request.clone().with_stand_in(false);
        let input = &PromptInput { request, ..*input };
        let caps_total = request.is_pruned_by_ttl(input.settings);
        let scope = Scope { may_prune: false, caps_total, is_crowded: false };
        cut(&mut self.states, input, scope, &mut Decisions::default()).shown().to_vec()
    }

    /// Returns the record that reduces the last prompt built, or `None` if nothing would help.
    /// Store it, add it to the cut log and build again.
    pub fn reduce(&mut self, reduction: Reduction) -> Option<CutRecord> {
        let mut decisions = Decisions::default();
        reduction.apply(self.states.as_mut()?, &self.estimator, &mut decisions);
        decisions.into_record()
    }

    /// Returns a builder with the same resizer and nothing cached.
    pub(crate) fn fresh(&self) -> Self {
        self.resizer.iter().cloned().fold(Self::default(), Self::with_resizer)
    }

    pub(super) fn build_with(&mut self, input: &PromptInput<'_>, may_prune: bool) -> BuiltPrompt {
        let caps_total = input.request.is_pruned_by_ttl(input.settings);
        let mut scope = Scope { may_prune, caps_total, is_crowded: false };
        let mut built = self.build_once(input, scope);
        // Old media goes well before a summary would be started, since that may spare one.
        if !input.settings.old_media_removed()
            && built.size().context().total() >= input.threshold / 3 * 2
            && built.prompt.has_images()
        {
            scope.is_crowded = true;
            built = self.build_once(input, scope);
        }
        if caps_total || built.size().context().total() < input.threshold {
            return built;
        }
        self.build_once(input, Scope { caps_total: true, ..scope })
    }

    fn build_once(&mut self, input: &PromptInput<'_>, scope: Scope) -> BuiltPrompt {
        let PromptInput { estimator, now, .. } = *input;
        if self.estimator != *estimator {
            (self.estimator, self.tallies) = (estimator.clone(), Tallies::default());
        }
        let request = self.with_addition(input.request, input.system_addition);
        let mut decisions = Decisions::default();
        let input = &PromptInput { request: &request, ..*input };
        let states = cut(&mut self.states, input, scope, &mut decisions);
        let (repaired, mut size) = repair_within_bytes(
            &mut self.hygiene,
            &mut self.tallies.sent,
            states,
            input,
            &mut decisions,
        );
        self.tallies.history.follow(input.items, None);
        self.tallies.shown.follow(states.shown(), Some(estimator));
        let digest = repaired.digest();
        let (items, mut repairs) = repaired.into_shared();
        repairs.extend_from_slice(request.tools.repairs());

        let stages = Stages {
            request: &request,
            history: input.items,
            states,
            tallies: &self.tallies,
            sent: &items,
            overhead: size.overhead_tokens(),
            first_new_cut: decisions.first_position,
            last: input.fingerprint,
        };
        let comparison = stages.compare(estimator, now);

        size.context = comparison.anchored_size.unwrap_or(size.context);
        size.miscount = comparison.miscount;
        size.freeable_chars = states.cut_context.limits.freeable_chars(states.shown());
        let report = PromptReport {
            size,
            cuts: states.cuts(),
            repairs,
            prefix_change: (comparison.prefix_change)
                .or(input.has_unrecorded_requests.then_some(PrefixChange::Unrecorded)),
        };
        BuiltPrompt {
            prompt: Prompt { request, items, report, digest, is_cached_summary: false },
            record: decisions.into_record(),
            fingerprint: comparison.fingerprint,
        }
    }

    fn with_addition(&mut self, request: &Request, addition: &str) -> Request {
        let (mut request, addition) = (request.clone(), addition.trim());
        if addition.is_empty() {
            return request;
        }
        let base_hash = request.system.measures.hash;
        self.extended_system.take_if(|old| old.base_hash != base_hash || old.addition != addition);
        let extended = self.extended_system.get_or_insert_with(|| {
            let whole = System::new(match request.system() {
                "" => addition.to_owned(),
                base => format!("{addition}\n\n{base}"),
            });
            ExtendedSystem { base_hash, addition: addition.to_owned(), whole }
        });
        request.system = Arc::clone(&extended.whole);
        request
    }
}

/// The new cuts that one build may make.
#[derive(Clone, Copy)]
struct Scope {
    may_prune: bool,
    /// Whether the limit on all tool results together applies.
    caps_total: bool,
    /// Whether old media goes although pruning is off.
    is_crowded: bool,
}

/// Applies the cuts of the cut log, and decides on those that are now due.
fn cut<'a>(
    memo: &'a mut Option<MessageStates>,
    input: &PromptInput<'_>,
    Scope { may_prune, caps_total, is_crowded }: Scope,
    decisions: &mut Decisions,
) -> &'a mut MessageStates {
    let PromptInput { items, cut_log, request, settings, estimator, now, fingerprint, .. } = *input;
    let cut_context = CutContext::new(request, settings, estimator);
    let limits = cut_context.limits;
    memo.take_if(|states| states.cut_context != cut_context);
    let states = memo.get_or_insert_with(|| MessageStates::new(cut_context));

    // An edit voids the reasoning that is bound to its prefix, so all that can wait for a cold cache do.
    let is_bound = request.model().has_quirk(Quirk::PrefixBoundReasoning);
    let is_cold = fingerprint.is_none_or(|fingerprint| fingerprint.age(now) >= settings.ttl());
    let may_edit = !is_bound || (is_cold && may_prune);
    let waits_for_cache =
        settings.images_held_until_cold() || is_bound || settings.mode() == PruningMode::Cost;
    let holds_media = waits_for_cache || !settings.old_media_removed();
    states.follow(items, cut_log, if holds_media { 0 } else { old_media_end(items) });
    states.truncate(&limits.plan_tool_loop(states.shown()), CutReason::ToolLoopCap, decisions);
    if may_prune {
        let has_pruned = match settings.mode() {
            PruningMode::Cost => !request.is_stand_in() && mask(states, input, is_bound, decisions),
            _ => may_edit && request.is_pruned_by_ttl(settings) && prune(states, input, decisions),
        };
        if settings.old_media_removed() && waits_for_cache && (has_pruned || is_cold) {
            release_old_media(states, decisions);
        }
    }
    if may_edit && is_crowded {
        release_old_media(states, decisions);
    }
    if may_edit && caps_total {
        states.truncate(&limits.plan_total(states.shown()), CutReason::ResultTotal, decisions);
    }
    states
}

/// Runs a pruning pass by the cache's TTL, and returns whether it changed anything.
fn prune(states: &mut MessageStates, input: &PromptInput<'_>, decisions: &mut Decisions) -> bool {
    let model = input.request.model();
    let plan = Pass::new(input.settings, model.window())
        .with_clock(input.cut_log.refreshed_at(model), input.now)
        .plan_after(&states.weighed(), |index| states.pruning_at(index));
    let has_pruned = impose_all(states, plan, decisions);
    if has_pruned {
        decisions.restart_clock(model, input.now);
    }
    has_pruned
}

/// Runs a pruning pass if that pays, and returns whether it changed anything.
fn mask(
    states: &mut MessageStates,
    input: &PromptInput<'_>,
    is_bound: bool,
    decisions: &mut Decisions,
) -> bool {
    let PromptInput { items, request, settings, now, fingerprint, .. } = *input;
    // Each request of a tool loop refreshes the cache. Where none is on record, the last reply dates one.
    let refreshed_at = match fingerprint.filter(|_| !input.has_unrecorded_requests) {
        Some(last) => now.checked_sub(last.age(now)),
        None => items.iter().rfind(|item| item.role() == Role::Assistant).and_then(Item::timestamp),
    };
    let plan = Pass::new(settings, request.model().window())
        .with_clock(refreshed_at, now)
        .with_cache_lost(fingerprint.is_some_and(|last| !last.opens_like(request, items)))
        .with_bound_reasoning(is_bound)
        .plan_after(states.shown(), |index| states.pruning_at(index));
    impose_all(states, plan, decisions)
}

fn impose_all(states: &mut MessageStates, plan: Vec<Change>, decisions: &mut Decisions) -> bool {
    let mut has_changed = false;
    for change in plan {
        has_changed |= states.impose(change.index(), Rule::Prune(change.edit().clone()), decisions);
    }
    has_changed
}

/// Repairs the history, and drops images until it fits the byte limit. Bytes are counted after
/// repairs, so that no image is dropped for a model that is not sent it.
fn repair_within_bytes(
    hygiene: &mut Hygiene,
    sent: &mut Tally,
    states: &mut MessageStates,
    &PromptInput { request, estimator, .. }: &PromptInput<'_>,
    decisions: &mut Decisions,
) -> (RepairedHistory, PromptSize) {
    let (model, limit) = (request.model(), request.model().max_request_bytes());
    loop {
        let mut items = Cow::Borrowed(states.shown());
        if !request.one_off_messages().is_empty() {
            // A paused turn is resumed only if it ends the request.
            let is_paused = |item: &&Item| item.message().stop_reason() == Some(StopReason::Paused);
            let end = items.len() - items.iter().rev().take_while(is_paused).count();
            items
                .to_mut()
                .splice(end..end, request.one_off_messages().iter().cloned().map(Item::from));
        }
        let hash = request.system.measures.hash ^ request.tools.measures.hash.rotate_left(1);
        let has_cuts = states.with_cuts().any(|(_, state)| !state.steps.is_empty());
        hygiene.set_preamble(Preamble { hash, has_cuts });
        let repaired = hygiene.apply(&items, model, !request.tools.sent().is_empty());
        sent.follow(repaired.items(), Some(estimator));
        let size = PromptSize::estimate(request, sent.whole(), estimator);
        let excess = size.bytes().saturating_sub(limit);
        let sends_media = || repaired.items().iter().flat_map(Item::parts).any(Part::is_media);
        if excess == 0 || !sends_media() || !shed_bytes(states, excess, limit / 4, decisions) {
            return (repaired, size);
        }
    }
}

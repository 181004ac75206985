use std::sync::Arc;
use std::time::SystemTime;

use turnkeep_providers::{Hygiene, ImageResizer, RepairedHistory};
use turnkeep_pruning::{Edit, Estimator, Pass, PruningSettings, old_media_end};
use turnkeep_transcript::Item;

use super::ledger::{Decisions, Ledger, LedgerRecord, Rule};
use super::mark::{PromptMark, Stages};
use super::outgoing::Prompt;
use super::relief::{Relief, shed_bytes};
use super::report::{CutReason, PrefixChange, PromptReport};
use super::request::{Request, System};
use super::size::PromptSize;
use super::slot::{Frame, Slots};

/// Turns one session's context into prompts.
///
/// It applies the [`Ledger`], prunes, removes old images, limits tool results, repairs the history
/// for its provider and measures the outcome. It remembers its work only to save time: a new shaper
/// gives the same prompt.
///
/// ```
/// use std::time::UNIX_EPOCH;
/// use turnkeep_context::{Api, Ledger, Model, Request, ShapeInput, Shaper};
/// use turnkeep_pruning::{Estimator, PruningSettings};
/// use turnkeep_transcript::{Item, Message};
///
/// let request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 128_000));
/// let (settings, estimator) = (PruningSettings::default(), Estimator::o200k());
/// let (mut shaper, mut ledger) = (Shaper::default(), Ledger::default());
/// let items = [Item::new("e1".into(), Message::user("Hello"))];
///
/// let input = ShapeInput::new(&items, &ledger, &request, &settings, &estimator, UNIX_EPOCH);
/// let shaped = shaper.shape(&input);
/// assert_eq!(shaped.prompt().messages().len(), 1);
///
/// // If the prompt is sent, store the record and give the mark to the next call.
/// if let Some(record) = shaped.record() {
///     ledger.add(record);
/// }
/// ```
#[derive(Debug, Default)]
pub struct Shaper {
    slots: Option<Slots>,
    estimator: Estimator,
    hygiene: Hygiene,
    extended_system: Option<ExtendedSystem>,
}

/// A system prompt with an engine's addition, kept so that it is measured once.
#[derive(Debug)]
struct ExtendedSystem {
    base_hash: u64,
    addition: String,
    whole: Arc<System>,
}

/// What a [`Shaper`] works from.
#[derive(Clone, Copy, Debug)]
pub struct ShapeInput<'a> {
    items: &'a [Item],
    ledger: &'a Ledger,
    request: &'a Request,
    settings: &'a PruningSettings,
    estimator: &'a Estimator,
    now: SystemTime,
    system_addition: &'a str,
    mark: Option<&'a PromptMark>,
    has_unrecorded_requests: bool,
}

impl<'a> ShapeInput<'a> {
    /// `items` is the context as it was rebuilt or assembled, before any cut or repair.
    pub fn new(
        items: &'a [Item],
        ledger: &'a Ledger,
        request: &'a Request,
        settings: &'a PruningSettings,
        estimator: &'a Estimator,
        now: SystemTime,
    ) -> Self {
        Self {
            items,
            ledger,
            request,
            settings,
            estimator,
            now,
            system_addition: "",
            mark: None,
            has_unrecorded_requests: false,
        }
    }

    /// Sets text that an engine puts before the system prompt.
    #[must_use]
    pub fn with_system_addition(self, system_addition: &'a str) -> Self {
        Self { system_addition, ..self }
    }

    /// Sets the mark of the last prompt that was sent.
    #[must_use]
    pub fn with_mark(self, mark: Option<&'a PromptMark>) -> Self {
        Self { mark, ..self }
    }

    /// Says that prompts may have gone out since the marked one, in a turn that was never finished.
    #[must_use]
    pub fn with_unrecorded_requests(self, has_unrecorded_requests: bool) -> Self {
        Self { has_unrecorded_requests, ..self }
    }
}

/// A prompt, and what to store if it is sent.
#[derive(Clone, Debug)]
pub struct Shaped {
    prompt: Prompt,
    record: Option<LedgerRecord>,
    mark: PromptMark,
}

impl Shaped {
    /// What to send.
    pub fn prompt(&self) -> &Prompt {
        &self.prompt
    }

    /// Its size, for the check against the budget.
    pub fn size(&self) -> &PromptSize {
        self.prompt.report.size()
    }

    /// The cuts that this prompt is the first to make. Store them before it is sent, and only then.
    pub fn record(&self) -> Option<&LedgerRecord> {
        self.record.as_ref()
    }

    /// What the next call needs to know of this prompt, if it is sent.
    pub fn mark(&self) -> &PromptMark {
        &self.mark
    }

    /// Gives up the prompt.
    pub fn into_prompt(self) -> Prompt {
        self.prompt
    }
}

impl Shaper {
    /// Shrinks images that are over a provider's limit, where they would become notes.
    #[must_use]
    pub fn with_resizer(mut self, resizer: Arc<dyn ImageResizer>) -> Self {
        self.hygiene.set_resizer(resizer);
        self
    }

    /// The prompt for a model call. It may still be over the window: see [`Shaped::size`].
    pub fn shape(&mut self, input: &ShapeInput<'_>) -> Shaped {
        self.build(input, true)
    }

    /// The size of the context when no call is about to be made, as at the end of a turn.
    /// Nothing is pruned that was not pruned before.
    pub fn measure(&mut self, input: &ShapeInput<'_>) -> PromptSize {
        *self.build(input, false).size()
    }

    /// The items at the size at which the model sees them, without repairs or excluded entries.
    /// Compaction chooses its cut point by these.
    pub fn view(&mut self, input: &ShapeInput<'_>) -> Vec<Item> {
        let request = &input.request.clone().with_stand_in(false);
        let input = &ShapeInput { request, ..*input };
        cut(&mut self.slots, input, false, &mut Decisions::default()).shown_items().collect()
    }

    /// The record that relieves the prompt that was last shaped, or `None` if nothing would help.
    /// Store it, add it to the ledger and shape again.
    pub fn relieve(&mut self, relief: Relief) -> Option<LedgerRecord> {
        let mut decisions = Decisions::default();
        relief.apply(self.slots.as_mut()?, &self.estimator, &mut decisions);
        decisions.into_record()
    }

    fn build(&mut self, input: &ShapeInput<'_>, may_prune: bool) -> Shaped {
        let ShapeInput { estimator, now, .. } = *input;
        self.estimator = estimator.clone();
        let request = self.with_addition(input.request, input.system_addition);
        let mut decisions = Decisions::default();
        let slots = cut(&mut self.slots, input, may_prune, &mut decisions);
        let (repaired, mut size) =
            repair_within_bytes(&mut self.hygiene, slots, &request, estimator, &mut decisions);
        let (items, repairs) = repaired.into_parts();

        let stages = Stages {
            request: &request,
            history: input.items,
            slots: slots.all(),
            sent: &items,
            overhead: size.overhead_tokens(),
            first_new_cut: decisions.first_position,
            last: input.mark,
        };
        let comparison = stages.compare(estimator, now);

        let shown = slots.shown();
        size.context = comparison.anchored_size.unwrap_or(size.context);
        size.freeable_chars = slots.frame.limits.freeable_chars(&shown);
        let report = PromptReport {
            size,
            cuts: slots.cuts(),
            repairs,
            prefix_change: (comparison.prefix_change)
                .or(input.has_unrecorded_requests.then_some(PrefixChange::Unrecorded)),
        };
        Shaped {
            prompt: Prompt { request, items, report },
            record: decisions.into_record(),
            mark: comparison.mark,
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

/// Applies the cuts of the ledger, and decides on those that are now due.
fn cut<'a>(
    memo: &'a mut Option<Slots>,
    input: &ShapeInput<'_>,
    may_prune: bool,
    decisions: &mut Decisions,
) -> &'a mut Slots {
    let ShapeInput { items, ledger, request, settings, now, mark, .. } = *input;
    let frame = Frame::new(request, settings);
    let limits = frame.limits;
    memo.take_if(|slots| slots.frame != frame);
    let slots = memo.get_or_insert_with(|| Slots::new(frame));

    let holds_images = settings.images_held_until_cold();
    slots.follow(items, ledger, if holds_images { 0 } else { old_media_end(items) });
    slots.truncate(&limits.plan_tool_loop(&slots.shown()), CutReason::ToolLoopCap, decisions);
    if may_prune {
        let has_pruned = request.is_pruned(settings) && prune(slots, input, decisions);
        let is_cold = mark.is_none_or(|mark| mark.age(now) >= settings.ttl());
        if holds_images && (has_pruned || is_cold) {
            release_old_media(slots, decisions);
        }
    }
    slots.truncate(&limits.plan_total(&slots.shown()), CutReason::ResultTotal, decisions);
    slots
}

/// Runs a pass, and returns whether it changed anything.
fn prune(slots: &mut Slots, input: &ShapeInput<'_>, decisions: &mut Decisions) -> bool {
    let model = input.request.model();
    let plan = Pass::new(input.settings, model.window())
        .with_clock(input.ledger.refreshed_at(model), input.now)
        .plan_after(&slots.weighed(), |index| slots.pruning_at(index));
    let mut has_pruned = false;
    for change in plan {
        has_pruned |= slots.impose(change.index(), Rule::Prune(change.edit().clone()), decisions);
    }
    if has_pruned {
        decisions.restart_clock(model, input.now);
    }
    has_pruned
}

fn release_old_media(slots: &mut Slots, decisions: &mut Decisions) {
    let shown = slots.shown();
    let with_media: Vec<usize> = (0..old_media_end(&shown))
        .filter(|&index| Edit::RemoveOldMedia.replacement(shown[index]).is_some())
        .collect();
    for index in with_media {
        slots.impose(index, Rule::RemoveOldMedia, decisions);
    }
}

/// Bytes are counted after repairs, so that no image is shed for a model that is not sent it.
fn repair_within_bytes(
    hygiene: &mut Hygiene,
    slots: &mut Slots,
    request: &Request,
    estimator: &Estimator,
    decisions: &mut Decisions,
) -> (RepairedHistory, PromptSize) {
    let (model, limit) = (request.model(), request.model().max_request_bytes());
    loop {
        let one_off = request.one_off_messages().iter().cloned().map(Item::from);
        let items: Vec<Item> = slots.shown_items().chain(one_off).collect();
        let repaired = hygiene.apply(&items, model, !request.tools().is_empty());
        let size = PromptSize::estimate(request, repaired.items(), estimator);
        let excess = size.bytes().saturating_sub(limit);
        if excess == 0
            || !model.accepts_images()
            || !shed_bytes(slots, excess, limit / 4, decisions)
        {
            return (repaired, size);
        }
    }
}

//! Message states: each stored message beside the cut form that the model sees.

use turnkeep_providers::internal::plain;
use turnkeep_pruning::internal::{char_size, text_length};
use turnkeep_pruning::{Change, Edit, Estimator, PruningSettings, ResultLimits};
use turnkeep_transcript::{Block, EntryId, Item, MediaSource, Message, MessageView, Part, Role};

use super::cut_log::{CutLog, Decisions, Rule, cut_log_key};
use super::report::{Cut, CutReason};
use super::request::Request;

/// A medium that takes more of the window than this leaves no room to ask about it and be answered.
const LARGEST_MEDIUM_PERCENT: u64 = 85;

/// The model and limits that a message's cuts depend on, besides its own rules.
#[derive(Debug, PartialEq)]
pub(super) struct CutContext {
    model_id: String,
    pub(super) window: u64,
    is_stand_in: bool,
    pub(super) limits: ResultLimits,
    estimator: Estimator,
}

impl CutContext {
    pub(super) fn new(
        request: &Request,
        settings: &PruningSettings,
        estimator: &Estimator,
    ) -> Self {
        let (model, is_stand_in) = (request.model(), request.is_stand_in());
        let limits = ResultLimits::new(model.window(), settings);
        Self {
            model_id: model.id().to_owned(),
            window: model.window(),
            is_stand_in,
            limits,
            estimator: estimator.clone(),
        }
    }

    /// Returns a rule in its stored form, limited to this model if a fallback model refused it.
    fn scope(&self, rule: Rule) -> Rule {
        match rule {
            Rule::ShedImages(_) | Rule::DropReasoning if self.is_stand_in => {
                Rule::ForStandIn { model: self.model_id.clone(), rule: Box::new(rule) }
            }
            rule => rule,
        }
    }

    /// Undoes [`scope`](Self::scope) for a rule that was made for this fallback model.
    fn unscope<'a>(&self, rule: &'a Rule) -> &'a Rule {
        match rule {
            Rule::ForStandIn { model, rule } if self.is_stand_in && *model == self.model_id => rule,
            rule => rule,
        }
    }

    fn leaves_out(&self, rule: &Rule) -> bool {
        match *rule {
            Rule::Exclude => true,
            Rule::SetAside { window } => self.is_stand_in && self.window <= window,
            _ => false,
        }
    }
}

/// One cut that changed a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct AppliedCut {
    pub(super) reason: CutReason,
    removed_chars: u64,
}

/// A stored message, the rules that apply to it, and the result of applying them.
#[derive(Debug)]
pub(super) struct MessageState {
    item: Item,
    pub(super) rules: Vec<Rule>,
    is_old: bool,
    pub(super) steps: Vec<AppliedCut>,
    /// The message as the model sees it, or `None` if it is excluded.
    pub(super) shown: Option<Message>,
    /// The message as pruning measures it: `shown`, but with its old media.
    weighed: Option<Message>,
}

impl MessageState {
    /// Applies the rules to the stored message, so the result does not depend on when each came.
    fn derive(item: &Item, rules: &[Rule], is_old: bool, cut_context: &CutContext) -> Self {
        let mut cutting = Cutting { message: spelled_out(item.message()), steps: Vec::new() };
        let (mut shown, mut weighed) = (None, None);
        if let Some(rule) = rules.iter().find(|rule| cut_context.leaves_out(rule)) {
            let removed_chars = char_size(item);
            cutting.steps.push(AppliedCut { reason: rule.reason(), removed_chars });
        } else {
            let id = item.entry_id().map(EntryId::as_str).or(item.tool_call_id());
            cutting.follow(rules, id, cut_context);
            let mut with_media = Cutting { message: cutting.message.clone(), steps: Vec::new() };
            if is_old || rules.contains(&Rule::RemoveOldMedia) {
                cutting.step(CutReason::OldMedia, |message| Edit::RemoveOldMedia.apply(message));
            }
            let had_media = !with_media.message.is_same(&cutting.message);
            cutting.limit(rules, cut_context);
            if had_media {
                with_media.limit(rules, cut_context);
            }
            weighed = Some(if had_media { with_media.message } else { cutting.message.clone() });
            shown = Some(cutting.message);
        }
        Self {
            item: item.clone(),
            rules: rules.to_vec(),
            is_old,
            steps: cutting.steps,
            shown,
            weighed,
        }
    }

    fn is_derived_from(&self, item: &Item, rules: &[Rule], is_old: bool) -> bool {
        self.item.is_same(item) && self.rules == rules && self.is_old == is_old
    }

    fn is_cut(&self) -> bool {
        !self.rules.is_empty() || !self.steps.is_empty()
    }

    fn outcome(&self) -> [Option<u64>; 2] {
        [&self.shown, &self.weighed].map(|message| message.as_ref().map(Message::fingerprint))
    }
}

/// A message on its way through the cuts.
struct Cutting {
    message: Message,
    steps: Vec<AppliedCut>,
}

impl Cutting {
    fn step(&mut self, reason: CutReason, cut: impl FnOnce(&Message) -> Message) {
        let after = cut(&self.message);
        if !after.is_same(&self.message) {
            let removed_chars = char_size(&self.message).saturating_sub(char_size(&after));
            self.steps.push(AppliedCut { reason, removed_chars });
            self.message = after;
        }
    }

    /// Applies the rules that come before the size limits. `id` is the one that `recall_expand` takes.
    fn follow(&mut self, rules: &[Rule], id: Option<&str>, cut_context: &CutContext) {
        for rule in rules {
            match *cut_context.unscope(rule) {
                Rule::ShedImages(reason) => {
                    self.step(reason, |each| without_media(each, reason, |_| true))
                }
                Rule::DropReasoning => self.step(CutReason::RefusedHistory, plain),
                _ => {}
            }
        }
        let most = cut_context.window / 100 * LARGEST_MEDIUM_PERCENT;
        let is_large = |part: Part<'_>| {
            matches!(part, Part::Media { .. }) && cut_context.estimator.part(part) > most
        };
        self.step(CutReason::LargeMedia, |each| {
            without_media(each, CutReason::LargeMedia, is_large)
        });
        if let Some(edit) = last_pruning(rules) {
            let reason = if edit.clears() { CutReason::Cleared } else { CutReason::Trimmed };
            let edit = id.map_or_else(|| edit.clone(), |id| edit.naming(id));
            self.step(reason, |each| edit.apply(each));
        }
    }

    fn limit(&mut self, rules: &[Rule], cut_context: &CutContext) {
        if self.message.role() != Role::ToolResult {
            return;
        }
        let binding = rules.iter().filter_map(|rule| match rule {
            Rule::Truncate { reason, max_chars, model, window } => (*model == cut_context.model_id
                || cut_context.window <= *window)
                .then_some((*max_chars, *reason)),
            _ => None,
        });
        let cap = cut_context.limits.cap();
        match binding.min() {
            Some((max_chars, reason)) => {
                self.step(reason, |each| truncated(each, max_chars.min(cap)))
            }
            None => self.step(CutReason::ResultCap, |result| {
                cut_context
                    .limits
                    .cap_edits()
                    .iter()
                    .fold(result.clone(), |each, edit| edit.apply(&each))
            }),
        }
    }
}

/// Turns a block of an unknown type into its text, since it is sent, and so measured, as text.
fn spelled_out(message: &Message) -> Message {
    fn hidden_text(block: &Block) -> Option<&str> {
        matches!(block.part(), Part::Other).then(|| block.str_field("text"))?
    }
    if !message.blocks().iter().any(|block| hidden_text(block).is_some()) {
        return message.clone();
    }
    let blocks = message.blocks().iter();
    message.with_blocks(blocks.map(|block| hidden_text(block).map_or(block.clone(), Block::text)))
}

fn last_pruning(rules: &[Rule]) -> Option<&Edit> {
    rules.iter().rev().find_map(|rule| match rule {
        Rule::Prune(edit) => Some(edit),
        _ => None,
    })
}

/// Truncates a result. Each truncated block gets a note, so very many are first joined into one.
fn truncated(result: &Message, max_chars: u64) -> Message {
    let edit = Edit::truncate(max_chars);
    let cut = edit.apply(result);
    if text_length(&cut) <= max_chars {
        return cut;
    }
    let others = result.blocks().iter().filter(|block| block.as_text().is_none()).cloned();
    edit.apply(&result.with_blocks([Block::text(result.text())].into_iter().chain(others)))
}

/// Replaces the media that `goes` selects with notes that give the reason.
fn without_media(message: &Message, reason: CutReason, goes: impl Fn(Part<'_>) -> bool) -> Message {
    let goes = |block: &Block| block.part().is_media() && goes(block.part());
    if !message.blocks().iter().any(goes) {
        return message.clone();
    }
    let why = match reason {
        CutReason::RefusedImage => "the provider refused it",
        CutReason::LargeMedia => "it is too long for this model",
        _ => "the request was too large",
    };
    message.with_blocks(message.blocks().iter().map(|block| match block.part() {
        _ if !goes(block) => block.clone(),
        Part::Media { media_type, name, .. } => {
            Block::text(format!("[file {:?} left out: {why}]", name.unwrap_or(media_type)))
        }
        _ => Block::text(format!("[image left out: {why}]")),
    }))
}

/// Returns the bytes of a message's media, counting at least 1 for each, however empty.
pub(super) fn media_bytes(message: &Message) -> u64 {
    let bytes = |part: Part<'_>| match part {
        Part::Image { data, .. } | Part::Media { source: MediaSource::Base64(data), .. } => {
            data.len().max(1) as u64
        }
        part => part.is_media().into(),
    };
    message.parts().map(bytes).sum()
}

/// The message states of one history, cached between calls so that a message is cut once.
///
/// A position counts all messages; an index counts those that are not excluded.
#[derive(Debug)]
pub(super) struct MessageStates {
    pub(super) cut_context: CutContext,
    all: Vec<MessageState>,
    /// The position of each index.
    positions: Vec<usize>,
    /// The message at each index, as the model sees it.
    shown: Vec<Item>,
    /// The positions of the messages that have a rule or a cut, in order.
    cut: Vec<usize>,
    /// The first position that a rule has left out since the lists were updated.
    stale_from: usize,
}

impl MessageStates {
    pub(super) fn new(cut_context: CutContext) -> Self {
        Self {
            cut_context,
            all: Vec::new(),
            positions: Vec::new(),
            shown: Vec::new(),
            cut: Vec::new(),
            stale_from: 0,
        }
    }

    /// Updates the states for a history whose first `old_end` messages lose their media.
    pub(super) fn follow(&mut self, items: &[Item], cut_log: &CutLog, old_end: usize) {
        self.all.truncate(items.len());
        let mut first_changed =
            std::mem::replace(&mut self.stale_from, usize::MAX).min(self.all.len());
        for (position, item) in items.iter().enumerate() {
            let (rules, is_old) = (cut_log.rules_of(item), position < old_end);
            if self
                .all
                .get(position)
                .is_some_and(|state| state.is_derived_from(item, rules, is_old))
            {
                continue;
            }
            let state = MessageState::derive(item, rules, is_old, &self.cut_context);
            match self.all.get_mut(position) {
                Some(old) => *old = state,
                None => self.all.push(state),
            }
            first_changed = first_changed.min(position);
        }
        self.relist_from(first_changed);
    }

    /// Updates the lists that follow from the states, after those from `start` on have changed.
    fn relist_from(&mut self, start: usize) {
        let kept = self.shown_before(start);
        self.positions.truncate(kept);
        self.shown.truncate(kept);
        self.cut.truncate(self.cut.partition_point(|&position| position < start));
        for (position, state) in self.all.iter().enumerate().skip(start) {
            if let Some(shown) = &state.shown {
                self.positions.push(position);
                self.shown.push(state.item.with_message(shown.clone()));
            }
            self.cut.extend(state.is_cut().then_some(position));
        }
    }

    pub(super) fn all(&self) -> &[MessageState] {
        &self.all
    }

    pub(super) fn shown(&self) -> &[Item] {
        &self.shown
    }

    /// Returns how many of the messages before a position are shown.
    pub(super) fn shown_before(&self, position: usize) -> usize {
        self.positions.partition_point(|&other| other < position)
    }

    /// Returns the messages that have a rule or a cut, with their positions.
    pub(super) fn with_cuts(&self) -> impl Iterator<Item = (usize, &MessageState)> {
        self.cut.iter().map(|&position| (position, &self.all[position]))
    }

    pub(super) fn weighed(&self) -> Vec<&Message> {
        self.all.iter().filter_map(|state| state.weighed.as_ref()).collect()
    }

    pub(super) fn pruning_at(&self, index: usize) -> Option<&Edit> {
        last_pruning(&self.all[self.positions[index]].rules)
    }

    pub(super) fn cuts(&self) -> Vec<Cut> {
        let cuts = self.with_cuts().flat_map(|(_, state)| {
            state.steps.iter().map(|&AppliedCut { reason, removed_chars }| Cut {
                entry_id: state.item.entry_id().cloned(),
                reason,
                removed_chars,
            })
        });
        cuts.collect()
    }

    /// Applies a rule to a message, if that changes it, and returns whether it did. Indices stay as they
    /// are until the next [`follow`](Self::follow), even if the rule leaves the message out.
    pub(super) fn impose(&mut self, index: usize, rule: Rule, decisions: &mut Decisions) -> bool {
        let (position, rule) = (self.positions[index], self.cut_context.scope(rule));
        let state = &mut self.all[position];
        let rules = [state.rules.as_slice(), std::slice::from_ref(&rule)].concat();
        let ruled = MessageState::derive(&state.item, &rules, state.is_old, &self.cut_context);
        if ruled.outcome() == state.outcome() {
            return false;
        }
        *state = ruled;
        decisions.push(cut_log_key(&state.item), rule);
        match &state.shown {
            Some(shown) => self.shown[index] = state.item.with_message(shown.clone()),
            None => self.stale_from = self.stale_from.min(position),
        }
        if let Err(place) = self.cut.binary_search(&position) {
            self.cut.insert(place, position);
        }
        decisions.first_position = Some(decisions.first_position.unwrap_or(position).min(position));
        true
    }

    pub(super) fn truncate(
        &mut self,
        plan: &[Change],
        reason: CutReason,
        decisions: &mut Decisions,
    ) {
        for change in plan {
            if let Edit::Truncate { max_chars, .. } = *change.edit() {
                let (model, window) = (self.cut_context.model_id.clone(), self.cut_context.window);
                let rule = Rule::Truncate { reason, max_chars, model, window };
                self.impose(change.index(), rule, decisions);
            }
        }
    }
}

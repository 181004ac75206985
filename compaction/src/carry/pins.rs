//! Reads the preserved text (pins and standing rules) of a branch.

use std::collections::HashMap;

use serde_json::{Value, json};
use turnkeep_transcript::{Branch, Draft, Entry, EntryKind, Role};

use super::rules::attribution;
use crate::{PinChange, PreservedText};

/// Returns the texts that are pinned on this branch, oldest first.
pub fn pins(branch: &Branch) -> Vec<String> {
    preserved(branch).pins().to_vec()
}

/// Returns the pins and standing rules that are in force on this branch.
///
/// None from before a reset entry is among them, until a [`PreservedTextSearch`] has found the pins that
/// outlive a timed one and they have been reinstated.
pub fn preserved(branch: &Branch) -> PreservedText {
    let mut preserved = branch.compaction().and_then(carried_by).unwrap_or_default();
    changes(branch).for_each(|change| preserved.apply(&change));
    preserved
}

/// Returns each pin in force, with the index of the live entry that brought it: the summary that
/// holds it, the message that restored it, or the entry that pinned it.
pub fn pin_origins(branch: &Branch) -> Vec<(String, Option<usize>)> {
    let (mut origins, summary) = (HashMap::new(), branch.compaction().map(Entry::id));
    for (index, entry) in branch.entries().iter().enumerate() {
        let carried = (Some(entry.id()) == summary).then(|| carried_by(entry)).flatten();
        match carried.map(PinChange::Reinstate).or_else(|| change(entry)) {
            Some(PinChange::Pin(text)) => _ = origins.entry(text).or_insert(index),
            Some(PinChange::Unpin(text)) => _ = origins.remove(&text),
            Some(PinChange::Reinstate(shown)) => {
                origins.extend(shown.pins().iter().map(|pin| (pin.clone(), index)));
            }
            None => {}
        }
    }
    let with_origin = |pin: String| {
        let origin = origins.get(&pin).copied();
        (pin, origin)
    };
    pins(branch).into_iter().map(with_origin).collect()
}

/// Returns each pin or rule that the history still shows although it has been taken back, with the
/// index of the live entry that took it back.
pub fn withdrawals(branch: &Branch) -> Vec<(String, usize)> {
    let mut shown = branch.compaction().and_then(carried_by).unwrap_or_default();
    let mut withdrawn = Vec::new();
    for (index, entry) in branch.entries().iter().enumerate() {
        match change(entry) {
            Some(restored @ PinChange::Reinstate(_)) => shown.apply(&restored),
            Some(PinChange::Pin(text)) => withdrawn.retain(|(other, _)| *other != text),
            Some(PinChange::Unpin(text)) => {
                let is_shown = shown.pins().contains(&text) || shown.rules().contains(&text);
                if is_shown && withdrawn.iter().all(|(other, _)| *other != text) {
                    withdrawn.push((text, index));
                }
            }
            None => {}
        }
    }
    let in_force = preserved(branch);
    withdrawn.retain(|(text, _)| !in_force.rules().contains(text));
    withdrawn
}

/// Returns the texts that the host has unpinned and no user has said since. A summariser that reads the
/// message which gave such a rule must not bring it back.
pub(crate) fn ended_rules(branch: &Branch) -> Vec<String> {
    let mut ended = Vec::new();
    for entry in branch.entries() {
        let said = entry.message().filter(|said| said.role() == Role::User && !ended.is_empty());
        if let Some(text) = said.map(|said| said.text()) {
            ended.retain(|rule: &String| !text.contains(attribution(rule).1));
        } else if let Some(PinChange::Unpin(text)) = change(entry) {
            ended.push(text);
        }
    }
    ended
}

/// Returns the entry that restores pins and rules after a summary that left them out, if any.
pub fn restore_pins_entry(preserved: PreservedText) -> Option<Draft> {
    let text = Some(preserved.standing_text()).filter(|text| !text.is_empty())?;
    let draft = Draft::custom_message(PinChange::CUSTOM_TYPE, Value::String(text), false);
    Some(draft.with_details(json!(PinChange::Reinstate(preserved))))
}

/// A search for the preserved text from before another program's compaction or a timed reset.
#[derive(Debug)]
pub struct PreservedTextSearch(PreservedText);

impl PreservedTextSearch {
    /// Creates a search if the context starts at another writer's summary or at a timed reset, with
    /// nothing reinstated since.
    pub fn if_needed(branch: &Branch) -> Option<Self> {
        let boundary =
            branch.compaction().or(branch.boundary().filter(|last| last.is_timed_reset()))?;
        let since = branch.entries().iter().rev().take_while(|entry| entry.id() != boundary.id());
        let is_reinstated =
            || since.filter_map(change).any(|change| matches!(change, PinChange::Reinstate(_)));
        (carried_by(boundary).is_none() && !is_reinstated()).then(|| Self(PreservedText::default()))
    }

    /// Takes the next entry of the whole branch, root first.
    pub fn feed(&mut self, entry: &Entry) {
        if let Some(preserved) = carried_by(entry) {
            self.0 = preserved;
        } else if entry.kind() == EntryKind::Reset {
            // Pins are the host's. Rules and requests are words of the conversation that has ended.
            let before = std::mem::take(&mut self.0);
            for pin in before.pins().iter().filter(|_| entry.is_timed_reset()) {
                self.0.apply(&PinChange::Pin(pin.clone()));
            }
        } else if let Some(change) = change(entry) {
            self.0.apply(&change);
        }
    }

    /// Returns the preserved text in force at the leaf.
    pub fn finish(self) -> PreservedText {
        self.0
    }
}

/// Returns the pin changes since the last reset. Those in the kept tail are read again, which does
/// no harm. One of them may have been appended while the last summary was being written.
pub(crate) fn changes(branch: &Branch) -> impl Iterator<Item = PinChange> {
    let since_reset = branch.entries().rsplit(|entry| entry.kind() == EntryKind::Reset).take(1);
    since_reset.flatten().filter_map(change)
}

fn change(entry: &Entry) -> Option<PinChange> {
    let is_ours = entry.custom_type() == Some(PinChange::CUSTOM_TYPE);
    is_ours.then(|| entry.data().or_else(|| entry.details()))?
}

fn carried_by(entry: &Entry) -> Option<PreservedText> {
    (entry.kind() == EntryKind::Compaction)
        .then(|| PreservedText::from_details(&entry.details()?))?
}

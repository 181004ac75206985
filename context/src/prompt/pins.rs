//! Keeps the host's pins in every prompt, whatever an engine, a fallback model or a provider leaves out.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use turnkeep_compaction::internal::{pin_origins, withdrawals};
use turnkeep_compaction::{PinChange, PreservedText};
use turnkeep_transcript::{Branch, Entry, EntryId, EntryKind, Item, Message, Role};

/// The pins in force on a branch, each with a message that shows it, and the withdrawals of those that
/// a summary still shows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pins(Vec<Pin>);

/// One pin, and where a prompt shows it.
#[derive(Clone, Debug)]
struct Pin {
    note: Item,
    place: Place,
}

/// The place of a pin in the history. Where a prompt lacks that entry, the note goes at its start.
#[derive(Clone, Debug)]
enum Place {
    /// This summary or message has the pin in its text, so no note is needed.
    Inside(EntryId),
    /// It was pinned after this message. A note there leaves the cached prefix alone.
    After(EntryId),
    Start,
}

impl Pins {
    pub(crate) fn of(branch: &Branch) -> Self {
        let entries = branch.entries();
        // A summary is stored after its kept tail, but shown before it.
        let is_shown =
            |entry: &&Entry| entry.item().is_some() && entry.kind() != EntryKind::Compaction;
        let place = |origin: Option<usize>| match origin.map(|index| (index, entries[index].kind()))
        {
            Some((index, EntryKind::Custom)) => (entries[..index].iter().rfind(is_shown))
                .map_or(Place::Start, |entry| Place::After(entry.id().clone())),
            Some((index, _)) => Place::Inside(entries[index].id().clone()),
            None => Place::Start,
        };
        let pins = (pin_origins(branch).into_iter())
            .map(|(text, origin)| Pin { note: note(standing(text)), place: place(origin) });
        let withdrawn = withdrawals(branch).into_iter().map(|(text, index)| Pin {
            note: note(format!("This no longer applies, although it stands above: {text}")),
            place: place(Some(index)),
        });
        Self(pins.chain(withdrawn).collect())
    }

    /// Returns whether the pins may be others once this entry is appended.
    pub(crate) fn are_changed_by(entry: &Entry) -> bool {
        match entry.kind() {
            EntryKind::Message => false,
            EntryKind::Compaction | EntryKind::Reset => true,
            _ => entry.custom_type() == Some(PinChange::CUSTOM_TYPE),
        }
    }

    /// Returns `items` with a note for each pin that they do not show. The notes that have no place of
    /// their own follow the first `lead` items.
    pub(crate) fn show_in<'a>(&self, items: &'a [Item], lead: usize) -> Cow<'a, [Item]> {
        if self.0.is_empty() {
            return Cow::Borrowed(items);
        }
        let present: HashSet<&EntryId> = items.iter().filter_map(Item::entry_id).collect();
        let (mut first, mut after) = (Vec::new(), HashMap::<_, Vec<_>>::new());
        for Pin { note, place } in &self.0 {
            match place {
                Place::Inside(id) if present.contains(id) => {}
                Place::After(id) if present.contains(id) => {
                    after.entry(id).or_default().push(note.clone())
                }
                _ => first.push(note.clone()),
            }
        }
        let mut shown = Vec::with_capacity(items.len() + self.0.len());
        for (index, item) in items.iter().enumerate() {
            if index == lead {
                shown.append(&mut first);
            }
            shown.push(item.clone());
            shown.extend(item.entry_id().and_then(|id| after.remove(id)).unwrap_or_default());
        }
        shown.append(&mut first);
        Cow::Owned(shown)
    }
}

fn standing(pin: String) -> String {
    let mut alone = PreservedText::default();
    alone.apply(&PinChange::Pin(pin));
    alone.standing_text()
}

fn note(text: String) -> Item {
    let message = Message::user(text).with_field("role", "custom");
    Item::from(message.with_field("customType", PinChange::CUSTOM_TYPE))
}

/// Returns whether a message may hold pins, and so must stay in view.
pub(super) fn holds_pins(message: &Message) -> bool {
    match message.role() {
        Role::CompactionSummary => true,
        Role::Custom => {
            message.field::<String>("customType").as_deref() == Some(PinChange::CUSTOM_TYPE)
        }
        _ => false,
    }
}

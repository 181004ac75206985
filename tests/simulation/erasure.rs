//! Erases a conversation, and searches all of storage for what should have gone or stayed.

use std::collections::BTreeSet;

use serde_json::json;

use crate::contents::Contents;
use crate::event::Event;
use crate::model::Conversation;
use crate::words::Marker;
use crate::world::World;

impl World {
    pub(crate) async fn erase_anyone(&self) {
        if let Some(who) = self.hazards.pick_any(&self.with_sessions()) {
            // The first has a thread, and the most forks.
            let is_first = self.hazards.chance(50) && self.conversation(0).session.is_some();
            self.erase(if is_first { 0 } else { who }).await;
        }
    }

    /// Asks again until the call returns, so an erase that was cut short must end as a whole one does.
    pub(crate) async fn erase(&self, who: usize) {
        let (host, key, family) = (self.any_host(), self.key_of(who), self.family_of(who));
        let before = Contents::of(&self.backend.memory);
        self.erased_in_engine.lock().clear();
        while self.attempt(who, "erase", host.sessions.erase(&key)).await.done().is_none() {}
        self.hazards.note(Event::Erased);

        let after = Contents::of(&self.backend.memory);
        let mut conversations = self.conversations.borrow_mut();
        let (erased, others): (Vec<_>, Vec<_>) =
            conversations.iter().enumerate().partition(|(who, _)| family.contains(who));
        for (other, conversation) in &others {
            is_untouched(*other, conversation, &before, &after);
        }
        for (member, conversation) in &erased {
            has_left_no_text(*member, conversation, &after);
            if let Some(session) = &conversation.session {
                let is_told = self.erased_in_engine.lock().contains(session.key.as_str());
                assert!(is_told, "an erase did not reach the engine's copy of c{member}");
                self.hazards.note_if(*member != who, Event::ForkErased);
            }
        }
        // Another sender may have the same id on another channel, or have had the key before.
        let addresses_of = |group: &[(usize, &Conversation)]| -> BTreeSet<_> {
            group.iter().flat_map(|(who, each)| self.addresses(*who, each)).collect()
        };
        for address in addresses_of(&erased).difference(&addresses_of(&others)) {
            let holder = after.all().find(|(_, text)| text.contains(address));
            assert!(holder.is_none(), "an erase left an address\n{address} in {holder:?}");
        }

        for member in family {
            let conversation = &mut conversations[member];
            (conversation.session, conversation.ended) = (None, Vec::new());
            (conversation.keys, conversation.files) = Default::default();
        }
    }

    /// A conversation with its threads, subagents and branches, and theirs.
    pub(crate) fn family_of(&self, who: usize) -> BTreeSet<usize> {
        let mut family = BTreeSet::from([who]);
        // A child comes after its parent in the list.
        for (child, conversation) in self.conversations.borrow().iter().enumerate() {
            if conversation.parent.is_some_and(|parent| family.contains(&parent)) {
                family.insert(child);
            }
        }
        family
    }

    /// The keys of a conversation and the ids of its senders, as JSON has them.
    fn addresses(&self, who: usize, conversation: &Conversation) -> Vec<String> {
        let senders = self.people.iter().filter(|(_, theirs)| *theirs == who);
        // Every row holds the name of its agent, which one family of ids imitates.
        let ids = senders.map(|(person, _)| person.id()).filter(|id| *id != "main");
        let keys = conversation.keys.iter().map(|key| key.as_str());
        keys.chain(ids.map(|id| id as &str)).map(|text| json!(text).to_string()).collect()
    }
}

fn has_left_no_text(who: usize, conversation: &Conversation, after: &Contents) {
    for (name, text) in after.all() {
        let left = Marker::all_in(text).find(|marker| conversation.own_words.contains(marker));
        assert!(left.is_none(), "an erase left words of c{who}\n{left:?} in {name}");
        assert!(!has_file(conversation, name), "an erase left a file of c{who}\n{name}");
    }
}

fn is_untouched(who: usize, conversation: &Conversation, before: &Contents, after: &Contents) {
    if let Some(key) = conversation.session.as_ref().map(|session| session.key.as_str()) {
        let is_same = before.rows.get(key) == after.rows.get(key);
        assert!(is_same, "an erase took the row of c{who}, who is another\n{key}");
    }
    for (name, text) in before.logs.iter().filter(|(name, _)| has_file(conversation, name)) {
        let is_same = after.logs.get(name) == Some(text);
        assert!(is_same, "an erase took a file of c{who}, who is another\n{name}");
    }
}

/// An archive's name begins with its transcript's.
fn has_file(conversation: &Conversation, name: &str) -> bool {
    conversation.files.iter().any(|file| name.starts_with(file))
}

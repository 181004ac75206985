//! Goes back in a conversation, or purges one of its messages, under the same faults as any step.

use turnkeep::{EntryId, Role};

use crate::contents::Contents;
use crate::event::Event;
use crate::hazards::Weather;
use crate::model::Said;
use crate::words::Marker;
use crate::world::World;

impl World {
    /// Rewinds to before a message, and half of the time switches back again.
    pub(crate) async fn edit(&self, who: usize) {
        let Some((marker, id)) = self.any_message(who) else { return };
        let (host, key, line) = (self.any_host(), self.key_of(who), self.session(who).line.clone());
        let place = line.iter().position(|other| *other == marker).unwrap();
        let goes_back = self.hazards.chance(50);
        let call = async {
            let mut turn = host.sessions.begin_key(&key).await?;
            turn.rewind(&id).await?;
            if goes_back {
                turn.switch_to(&id).await?;
            }
            turn.finish().await
        };
        self.conversation(who).may_go_back = true;
        let what = format!("rewind to {marker:?}, and back: {goes_back}");
        let is_done = self.attempt(who, &what, call).await.done().is_some();
        if !self.adopt_revision(who) {
            return;
        }
        let (now, rewound) = (self.session(who).line.clone(), &line[..place]);
        // After a checkpoint was restored, an edit brings back the replacements of later rewrites.
        let is_replaced = |expected: &[Marker]| {
            let is_merged = self.setup.has_successors && (1..now.len()).contains(&expected.len());
            let mut from_the_end = now.iter().rev().zip(expected.iter().rev());
            (now.len() == expected.len() || is_merged)
                && from_the_end.all(|(new, old)| new == old || !line.contains(new))
        };
        // Just after its summary, a successor has only the last reply that this covers, and its results.
        let stored = self.stored(who).unwrap();
        let last = stored.context.entries().iter().rfind(|entry| entry.item().is_some());
        let is_at_summary = self.setup.has_successors
            && last.is_some_and(|last| {
                stored.context.compaction().is_some_and(|it| it.id() == last.id())
            });
        let is_last_step = |expected: &[Marker]| {
            is_at_summary && now.len() <= 4 && now.iter().all(|marker| expected.contains(marker))
        };
        let is_like = |expected: &[Marker]| {
            self.ends_alike(&now, expected) || is_replaced(expected) || is_last_step(expected)
        };
        let is_right = match (is_done, goes_back) {
            (true, true) => is_like(&line),
            (true, false) => is_like(rewound) && !now.contains(&marker),
            (false, _) => is_like(&line) || is_like(rewound),
        };
        assert!(is_right, "an edit ended in the wrong place\n{line:?}\n{now:?}");
        self.hazards.note_if(is_done, if goes_back { Event::SwitchedBack } else { Event::Rewound });
    }

    /// Asks again until the call returns, so a purge that was cut short must end as a whole one does.
    pub(crate) async fn purge(&self, who: usize) {
        let Some((marker, id)) = self.any_message(who) else { return };
        if !self.conversation(who).own_words.contains(&marker) {
            return;
        }
        let (host, key, line) = (self.any_host(), self.key_of(who), self.session(who).line.clone());
        let was_summarised = self.stored(who).unwrap().in_view(marker).is_none();
        // What a recall tool has returned may quote the message.
        let is_recalled =
            |said: &Said| said.message.tool_name().is_some_and(|name| name.starts_with("recall_"));
        let recalled = Vec::from_iter(
            self.session(who)
                .said
                .iter()
                .filter(|(_, said)| is_recalled(said))
                .map(|(marker, _)| *marker),
        );
        let what = format!("purge {marker:?}");
        // In a large family, a purge makes too many calls ever to get through a storm.
        let (weather, mut attempts) = (self.hazards.weather(), 0..200);
        while self.attempt(who, &what, host.sessions.purge(&key, &id)).await.done().is_none() {
            if attempts.next().is_none() {
                self.hazards.set_weather(Weather::default());
            }
        }
        self.hazards.set_weather(weather);
        self.hazards.note(if was_summarised { Event::PurgedFromSummary } else { Event::Purged });

        for (name, text) in Contents::of(&self.backend.memory).all() {
            let line = text.lines().find(|line| Marker::all_in(line).any(|found| found == marker));
            assert!(line.is_none(), "a purge left the text\n{name}: {line:?}");
        }
        for member in self.family_of(who) {
            let mut conversation = self.conversation(member);
            // The versions that a rewrite made of the message go with it.
            let kept = Contents::of(&self.backend.memory).markers();
            for session in &mut conversation.ended {
                session.said.retain(|other, said| {
                    kept.contains(other)
                        || !(*other == marker || said.is_replaced || is_recalled(said))
                });
            }
            // A purged call keeps its place, but not its marker.
            for said in conversation.session.iter_mut().flat_map(|it| it.said.values_mut()) {
                said.answers.take_if(|call| !kept.contains(call));
            }
            conversation.may_go_back = true;
            drop(conversation);
            self.adopt_revision(member);
        }
        let now = self.session(who).line.clone();
        let is_spared =
            |other: &Marker| *other != marker && (now.contains(other) || !recalled.contains(other));
        let others = Vec::from_iter(line.into_iter().filter(is_spared));
        assert!(self.ends_alike(&now, &others), "a purge took other messages\n{others:?}\n{now:?}");
    }

    /// A merge of files may add older messages at the start. A successor has only the newest, after the
    /// last reply that its summary covers and that reply's results.
    fn ends_alike(&self, first: &[Marker], second: &[Marker]) -> bool {
        let longest_step = if self.setup.has_successors { 4 } else { 0 };
        let is_end = |part: &[Marker], whole: &[Marker]| {
            let mut splits = (0..=longest_step).filter_map(|len| part.split_at_checked(len));
            splits.any(|(step, rest)| {
                whole
                    .strip_suffix(rest)
                    .is_some_and(|older| step.iter().all(|it| older.contains(it)))
                    && (!rest.is_empty() || step.len() < 2)
            })
        };
        is_end(first, second) || is_end(second, first)
    }

    fn any_message(&self, who: usize) -> Option<(Marker, EntryId)> {
        let history = self.stored(who)?.history();
        let messages =
            history.iter().filter(|item| item.message().role() != Role::CompactionSummary);
        let marked = messages
            .filter_map(|item| Some((Marker::of(item.message())?, item.entry_id()?.clone())));
        self.hazards.pick_any(&Vec::from_iter(marked))
    }

    /// Takes the conversation as it now is, and no longer expects to find what has left its branch.
    fn adopt_revision(&self, who: usize) -> bool {
        if self.conversation(who).session.is_none() {
            return false;
        }
        let Some(stored) = self.audit(who, false) else { return false };
        let session = &mut *self.session(who);
        // A rewrite has given later entries new ids.
        for item in stored.history() {
            let said = Marker::of(item.message()).and_then(|marker| session.said.get_mut(&marker));
            if let (Some(said), Some(id)) = (said, item.entry_id())
                && item.message().role() != Role::CompactionSummary
            {
                said.entry_id = id.clone();
            }
        }
        session.said.retain(|marker, _| session.line.contains(marker));
        session.said.values_mut().for_each(|said| said.file.clone_from(&session.file));
        true
    }
}

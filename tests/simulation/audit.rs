//! Reads what is really stored, holds it against the model, and moves the model on where the
//! library had a choice: when to compact, and whether a call that did not return took effect.

use std::collections::BTreeSet;

use futures_lite::future::block_on;
use turnkeep::storage::{Backend, ReadLog};
use turnkeep::transcript::{Branch, Item};
use turnkeep::{Clock, Reader, Row, SessionKey};
use turnkeep_compaction::internal::pins;

use crate::contents::Contents;
use crate::event::Event;
use crate::model::{Address, Compaction, Session};
use crate::promises;
use crate::setup::{DAY, Retention};
use crate::words::Marker;
use crate::world::World;

/// One conversation as a new process would find it.
pub(crate) struct Stored {
    pub(crate) key: SessionKey,
    pub(crate) row: Row,
    pub(crate) reader: Reader,
    pub(crate) context: Branch,
}

impl Stored {
    /// The active branch of the present transcript.
    pub(crate) fn history(&self) -> Vec<Item> {
        let mut page = block_on(self.reader.tail(50)).unwrap();
        let mut history = page.items().to_vec();
        while let Some(cursor) = page.older() {
            page = block_on(self.reader.page_before(cursor, 50)).unwrap();
            history.splice(0..0, page.items().iter().cloned());
        }
        history
    }

    pub(crate) fn in_view(&self, marker: Marker) -> Option<&Item> {
        self.context.items().iter().find(|item| Marker::of(item.message()) == Some(marker))
    }
}

impl World {
    pub(crate) fn key_of(&self, who: usize) -> SessionKey {
        match &self.conversation(who).address {
            Address::Chat(inbound) => block_on(self.auditor.route(inbound)).unwrap(),
            Address::Key(key) => key.clone(),
        }
    }

    pub(crate) fn stored(&self, who: usize) -> Option<Stored> {
        let key = self.key_of(who);
        let row = block_on(self.auditor.row(&key)).unwrap()?;
        let reader = block_on(self.auditor.reader(&key)).unwrap()?;
        let (agent, file) = (key.agent().unwrap(), reader.transcript());
        let end = block_on(self.backend.memory.read(ReadLog::last(&agent, &file, 0))).unwrap();
        let end = end.map(|chunk| chunk.end());
        // Parsing takes most of a run's time, so a log that has not changed is not read again.
        let last_read = &mut self.conversation(who).last_read;
        last_read.take_if(|(known_end, _)| *known_end != end);
        let (_, context) =
            last_read.get_or_insert_with(|| (end, block_on(reader.context()).unwrap()));
        Some(Stored { key, row, context: context.clone(), reader })
    }

    /// Audits the conversations that the step has had to do with, or whose row has changed hands.
    pub(crate) fn audit_after_step(&self) {
        let count = self.conversations.borrow().len();
        for who in 0..count {
            let row = block_on(self.auditor.row(&self.key_of(who))).unwrap();
            let expected =
                self.conversation(who).session.as_ref().map(|session| session.id.clone());
            let is_due = self.conversation(who).was_called || self.hazards.chance(5);
            if (is_due || row.and_then(|row| row.session_id()) != expected)
                && let Some(stored) = self.audit(who, false)
            {
                let said: Vec<_> = self.session(who).said.keys().copied().collect();
                self.look_up(who, &stored, self.hazards.pick_any(&said), self.hazards.chance(10));
            }
            let mut conversation = self.conversation(who);
            (conversation.may_end, conversation.may_go_back) = (false, false);
            (conversation.was_called, conversation.may_expire) = (false, false);
        }
        if self.setup.is_default() {
            self.audit_archives();
        }
        promises::no_two_conversations_share_a_key_or_a_file(&self.conversations.borrow());
        assert!(
            !self.backend.was_sync_missed(),
            "a turn ended, or a pass removed rows, before its writes were synced"
        );
        for agent in block_on(self.auditor.agents()).unwrap() {
            assert_eq!(
                block_on(self.backend.memory.leased(&agent)).unwrap(),
                [],
                "a lease was kept"
            );
        }
    }

    /// What people said in sessions that have ended is still stored, however long ago that was.
    fn audit_archives(&self) {
        let conversations = self.conversations.borrow();
        let ended = conversations.iter().flat_map(|each| &each.ended);
        for session in ended.filter(|session| !session.key.is_subagent()) {
            let files: BTreeSet<_> = session.said.values().map(|said| &said.file).collect();
            let is_its = |name: &str| files.iter().any(|file| name.starts_with(*file));
            promises::an_archive_is_kept(session, &Contents::of_logs(&self.backend.memory, is_its));
            let is_old = !files.is_empty() && self.clock.now() > session.used + 60 * DAY;
            self.hazards.note_if(is_old, Event::ArchiveKeptForMonths);
        }
    }

    pub(crate) fn audit_all_that_was_said(&self) {
        let count = self.conversations.borrow().len();
        for who in 0..count {
            let Some(stored) = self.audit(who, false) else { continue };
            promises::the_transcript_is_what_was_said(&self.session(who), &stored.history());
            let said: Vec<_> = self.session(who).said.keys().copied().collect();
            self.look_up(who, &stored, said.into_iter().filter(|_| self.hazards.chance(15)), false);
        }
    }

    /// `is_held` says that the caller's turn has had the lease since the last audit.
    pub(crate) fn audit(&self, who: usize, is_held: bool) -> Option<Stored> {
        let stored = self.stored(who);
        self.end_session_if_gone(who, stored.as_ref(), is_held);
        let stored = stored?;
        if self.conversation(who).session.is_none() {
            self.begin_session(who, &stored);
        }
        self.follow(who, &stored.row, &stored.context);
        if self.conversation(who).may_go_back {
            self.adopt(who, &stored);
        }
        let session = self.session(who);
        promises::nothing_acknowledged_is_lost(&session, &stored);
        if self.hazards.chance(5) {
            promises::the_transcript_is_what_was_said(&session, &stored.history());
        }
        drop(session);
        Some(stored)
    }

    /// Takes note of a move to another transcript.
    pub(crate) fn follow_row(&self, who: usize, row: &Row) {
        let file = row.text("sessionFile").unwrap().to_owned();
        self.conversation(who).files.insert(file.clone());
        let may_go_back = self.conversation(who).may_go_back;
        let session = &mut *self.session(who);
        if session.file != file {
            self.hazards.note_if(!may_go_back, Event::Successor);
            (session.id, session.file) = (row.session_id().unwrap(), file);
            session.moved = session.line.len();
        }
    }

    /// Takes note of a compaction too, and checks it.
    pub(crate) fn follow(&self, who: usize, row: &Row, context: &Branch) {
        self.follow_row(who, row);
        let may_go_back = self.conversation(who).may_go_back;
        let (session, compaction) = (&mut *self.session(who), compaction_of(context));
        if session.compaction != compaction && !may_go_back {
            (session.compaction, session.compacted) = (compaction, session.line.len());
            if let Some(prompt) = &mut session.last_prompt {
                prompt.was_compacted_since = true;
            }
            promises::compaction_keeps_pins_and_pairs(session, context);
            self.hazards.note_if(!session.pins.is_empty(), Event::PinCarried);
        }
    }

    fn end_session_if_gone(&self, who: usize, stored: Option<&Stored>, is_held: bool) {
        let mut conversation = self.conversation(who);
        let Some(session) = &conversation.session else { return };
        if stored.is_some_and(|Stored { row, .. }| {
            row.session_id().as_ref() == Some(&session.id)
                || row.predecessors().contains(&session.file)
        }) {
            return;
        }
        let may_retire = self.setup.may_retire(session, self.clock.now());
        assert!(!is_held && (conversation.may_end || may_retire), "c{who} lost its session");
        self.hazards.note_if(stored.is_none() && !conversation.may_end, Event::RowRetired);
        let ended = conversation.session.take();
        conversation.ended.extend(ended);
        self.log(format!("  c{who} has ended"));
    }

    /// A new session is empty, has the pins of one that expired, or is a fork of its parent.
    fn begin_session(&self, who: usize, stored: &Stored) {
        let (id, file) = (stored.row.session_id().unwrap(), stored.reader.transcript());
        let mut session = Session::new(id, stored.key.clone(), file, self.clock.now());
        let outliving = self.conversation(who).pins_after_expiry();
        let has_old_pins = !outliving.is_empty() && pins(&stored.context) == outliving;
        if has_old_pins {
            session.known.extend(outliving.iter().flat_map(|pin| Marker::all_in(pin)));
        }
        let is_fork = !has_old_pins && !stored.context.items().is_empty();
        let parent = self.conversation(who).parent.filter(|_| is_fork);
        if let Some(parent) = parent {
            let parent = self.conversation(parent);
            session.known = parent.ever_told.clone();
            let excluded = parent.session.iter().flat_map(|session| session.excluded.clone());
            session.excluded = excluded.filter(|(_, step)| *step < self.step.get()).collect();
        }
        let mut conversation = self.conversation(who);
        let is_chat = matches!(conversation.address, Address::Chat(_));
        self.hazards.note_if(is_chat && parent.is_some(), Event::ThreadForked);
        self.hazards
            .note_if(is_chat && stored.key.as_str().contains(":apart:"), Event::KeysCollided);
        conversation.ever_told.extend(&session.known);
        conversation.keys.insert(stored.key.clone());
        conversation.session = Some(session);
        drop(conversation);
        self.adopt(who, stored);
    }

    /// Takes a copy's contents as they are. Whoever asked for the copy checks it against its source.
    fn adopt(&self, who: usize, stored: &Stored) {
        let session = &mut *self.session(who);
        session.line.clear();
        for item in stored.history() {
            session.add(item.entry_id().unwrap().clone(), item.message().clone(), None);
        }
        session.compaction = compaction_of(&stored.context);
        session.compacted = if session.compaction.is_some() { session.line.len() } else { 0 };
        (session.moved, session.pins) = (0, pins(&stored.context));
        if let Some(prompt) = &mut session.last_prompt {
            (prompt.was_rewritten_since, prompt.was_compacted_since) = (true, true);
        }
    }

    /// The disk budget may take a predecessor. Nothing else may.
    fn look_up(
        &self,
        who: usize,
        stored: &Stored,
        markers: impl IntoIterator<Item = Marker>,
        by_search: bool,
    ) {
        let logs = block_on(self.backend.memory.list(&stored.key.agent().unwrap())).unwrap();
        let files: BTreeSet<_> = logs.iter().map(|log| log.name()).collect();
        let session = self.session(who);
        for marker in markers {
            let said = &session.said[&marker];
            if self.setup.retention != Retention::DiskBudget || files.contains(&*said.file) {
                promises::nothing_is_forgotten(&stored.reader, marker, said, by_search);
                self.hazards.note_if(stored.in_view(marker).is_none(), Event::FoundOutOfView);
            }
        }
    }
}

fn compaction_of(context: &Branch) -> Option<Compaction> {
    context.compaction().map(|entry| Compaction {
        summary: entry.summary().unwrap_or_default().to_owned(),
        tokens_before: entry.tokens_before(),
        time: entry.timestamp(),
    })
}

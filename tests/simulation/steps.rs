//! What can happen in one step of a run.

use std::time::Duration;

use turnkeep::session_store::{Pass, ResetReason};
use turnkeep::{AgentId, Background, Clock, Error, Inbound, Role, SessionKey, Start};

use crate::attempt::Outcome;
use crate::contents::Contents;
use crate::event::Event;
use crate::exchange::Exchange;
use crate::model::Address;
use crate::promises;
use crate::setup::HOUR;
use crate::world::{Host, Task, World};

impl World {
    /// The tasks of a step, which run side by side.
    pub(crate) fn any_step(&self) -> Vec<Task<'_>> {
        let live = self.with_sessions();
        self.is_work_racing.set(false);
        if !self.spawned.borrow().is_empty() && self.hazards.chance(30) {
            return self.race_background();
        }
        let kind = self.hazards.within(0..100);
        self.is_racing.set(matches!(kind, 0..12 | 45..47));
        vec![match (kind, self.hazards.pick_any(&live)) {
            (0..12, _) => return self.race(),
            (12..20, _) => Box::pin(async { self.move_clock() }),
            (20..25, _) => Box::pin(self.restart()),
            (25..29, _) => Box::pin(self.clean_up(self.any_host())),
            (29..34, Some(who)) => Box::pin(self.compact(who)),
            (34..39, Some(who)) => Box::pin(self.use_checkpoint(who)),
            (39, Some(who)) => Box::pin(self.reset(who)),
            (40, Some(who)) => Box::pin(self.erase(who)),
            (41..45, Some(who)) => Box::pin(self.work_in_background(who)),
            (45..47, _) => return self.race_passes(),
            (47..59, _) if self.setup.is_default() => Box::pin(self.run_automation_for_weeks()),
            (59..63, Some(who)) if self.setup.is_default() => Box::pin(self.reset(who)),
            (63..68, Some(who)) => Box::pin(self.edit(who)),
            (68..72, Some(who)) => Box::pin(self.purge(who)),
            _ => Box::pin(self.chat(self.any_person())),
        }]
    }

    /// With no faults left, nobody may be stuck, whatever has gone before.
    pub(crate) async fn go_on_with_everyone(&self) {
        self.is_racing.set(false);
        self.is_work_racing.set(false);
        for who in self.with_sessions() {
            // An earlier turn's maintenance may have retired it, and its key is then anybody's.
            if self.conversation(who).session.is_none() {
                continue;
            }
            let (host, key) = (self.start_host(), self.key_of(who));
            let request = self.request(who);
            let model = request.model().clone();
            let window = model.window().max(4096);
            self.conversation(who).request = request.with_model(model.with_window(window));
            let turn =
                self.attempt(who, "begin", host.sessions.begin_key(&key)).await.done().unwrap();
            assert!(
                Exchange::new(self, host, who, turn).run(false).await,
                "a conversation is stuck"
            );
            self.audit_after_step();
            if self.hazards.chance(50) {
                break;
            }
        }
    }

    pub(crate) fn with_sessions(&self) -> Vec<usize> {
        let all = self.conversations.borrow();
        (0..all.len()).filter(|who| all[*who].session.is_some()).collect()
    }

    /// The first talks most, so that one conversation grows long.
    fn any_person(&self) -> usize {
        if self.hazards.chance(40) { 0 } else { self.hazards.within(0..self.people.len()) }
    }

    fn race(&self) -> Vec<Task<'_>> {
        let (first, second) = (self.any_person(), self.any_person());
        self.hazards.note(Event::Race);
        self.hazards.note_if(self.people[first].1 == self.people[second].1, Event::RaceOnOneKey);
        let third: Task<'_> = match self.hazards.chance(50) {
            true => Box::pin(self.clean_up(self.any_host())),
            false => Box::pin(self.annotate(self.people[first].1)),
        };
        vec![Box::pin(self.chat(first)), Box::pin(self.chat(second)), third]
    }

    /// Runs work that was spawned earlier, beside a turn, a reset, an erase or a restart.
    fn race_background(&self) -> Vec<Task<'_>> {
        let (who, work) = self.spawned.borrow_mut().remove(0);
        self.is_racing.set(true);
        self.hazards.note(Event::BackgroundRaced);
        let has_session = self.with_sessions().contains(&who);
        let rival: Task<'_> = match self.hazards.within(0..8) {
            0 if has_session => Box::pin(self.reset(who)),
            1 if has_session => Box::pin(self.erase(who)),
            2 => Box::pin(self.restart()),
            _ => Box::pin(
                self.chat(self.people.iter().position(|(_, theirs)| *theirs == who).unwrap_or(0)),
            ),
        };
        vec![Box::pin(self.run_background(who, "work in the background, late", work)), rival]
    }

    pub(crate) async fn run_background(&self, who: usize, what: &str, work: Background) {
        self.is_work_racing.set(self.is_racing.get());
        self.attempt(who, what, work).await;
        let stored = self.with_sessions().contains(&who).then(|| self.stored(who)).flatten();
        let last = stored.and_then(|stored| stored.context.entries().last().cloned());
        let is_summary = last.is_some_and(|last| last.custom_type() == Some("turnkeep.summary"));
        self.hazards.note_if(is_summary, Event::SummaryStoredAhead);
    }

    /// Both hosts clean up at once, while somebody talks.
    fn race_passes(&self) -> Vec<Task<'_>> {
        self.hazards.note(Event::RaceOfPasses);
        let mut tasks: Vec<Task<'_>> = vec![Box::pin(self.chat(self.any_person()))];
        for host in self.hosts.borrow().clone() {
            tasks.push(Box::pin(self.clean_up(host)));
        }
        tasks
    }

    async fn chat(&self, person: usize) {
        let (host, (person, who)) = (self.any_host(), &self.people[person]);
        let (is_trigger, is_heartbeat) = (self.hazards.chance(3), self.hazards.chance(6));
        let inbound = match (is_trigger, is_heartbeat) {
            (true, _) => person.inbound().with_text("/new").with_authorized(true),
            (_, true) if self.step.get().is_multiple_of(2) => {
                person.inbound().with_system_event(true)
            }
            _ => person.inbound().with_text("Hello").with_heartbeat(is_heartbeat),
        };
        self.expect_message(*who, &inbound, is_trigger);
        let what = format!("begin on host {} with {:?}", host.number, inbound.text());
        let Some(turn) = self.attempt(*who, &what, host.sessions.begin(&inbound)).await.done()
        else {
            return;
        };
        let start = turn.started();
        assert!(!is_trigger || start != Start::Continued, "a trigger did not reset");
        match start {
            Start::RolledOver(ResetReason::Trigger) => self.hazards.note(Event::ResetByTrigger),
            Start::RolledOver(_) => self.hazards.note(Event::Expired),
            _ => self.hazards.note_if(is_heartbeat, Event::Heartbeat),
        }
        let exchange = Exchange::new(self, host, *who, turn);
        if matches!(start, Start::RolledOver(reason) if reason.is_timed()) {
            let pins = self.conversation(*who).pins_after_expiry();
            assert_eq!(self.session(*who).pins, pins, "the pins did not outlive a timed reset");
            self.hazards.note_if(!pins.is_empty(), Event::PinOutlivedReset);
        }
        if !inbound.is_system_event() {
            self.session(*who).used = self.clock.now();
        }
        exchange.run(true).await;
    }

    fn expect_message(&self, who: usize, inbound: &Inbound, is_trigger: bool) {
        let mut conversation = self.conversation(who);
        let may_expire = (conversation.session.as_ref()).is_some_and(|session| {
            self.setup.may_expire(session.began, session.used, self.clock.now())
        });
        conversation.may_expire |= may_expire && !is_trigger && !inbound.is_system_event();
        conversation.may_end |= is_trigger || conversation.may_expire;
    }

    async fn work_in_background(&self, who: usize) {
        let (host, key) = (self.any_host(), self.key_of(who));
        let what = format!("begin by key on host {}", host.number);
        if let Some(turn) = self.attempt(who, &what, host.sessions.begin_key(&key)).await.done() {
            Exchange::new(self, host, who, turn).run(true).await;
        }
    }

    /// Changes a row with no lease, behind the back of a turn.
    async fn annotate(&self, who: usize) {
        if self.conversation(who).session.is_none()
            || self.setup.may_retire(&self.session(who), self.clock.now())
        {
            return;
        }
        let (host, key, name) =
            (self.any_host(), self.key_of(who), format!("note{}", self.issue()));
        let call = host.sessions.update_row(&key, |row| row.set(&name, true));
        let Some(row) = self.attempt(who, "annotate the row", call).await.done() else { return };
        let mut session = self.session(who);
        if row.session_id().as_ref() == Some(&session.id) {
            self.hazards.note(Event::RowAnnotated);
            session.annotations.push(name.clone());
        }
    }

    fn move_clock(&self) {
        let minutes = Duration::from_secs(600);
        let span = self.hazards.pick(&[minutes, minutes, minutes, HOUR, 11 * HOUR, 60 * HOUR]);
        let (event, now) = match self.hazards.chance(70) {
            true => (Event::ClockForward, self.clock.now() + span),
            false => (Event::ClockBack, self.clock.now() - span),
        };
        self.hazards.note(event);
        self.log(format!("  {event:?} by {span:?}"));
        self.clock.set(now);
        for session in self.conversations.borrow_mut().iter_mut().flat_map(|each| &mut each.session)
        {
            (session.began, session.used) = (session.began.min(now), session.used.min(now));
        }
    }

    async fn restart(&self) {
        self.hazards.note(Event::Restart);
        let (place, new) = (self.hazards.within(0..2), self.start_host());
        let old = std::mem::replace(&mut self.hosts.borrow_mut()[place], new);
        let shutdown = async {
            old.sessions.engines().dispose().await;
            Ok(())
        };
        self.attempt(0, &format!("shut host {} down", old.number), shutdown).await;
    }

    async fn clean_up(&self, host: Host) {
        let (agent, pass) = (AgentId::default(), Pass::cleanup().enforcing());
        if let Some(report) =
            self.attempt(0, "clean up", host.sessions.clean_up(&agent, &pass)).await.done()
        {
            self.hazards.note_if(!report.plan().files().is_empty(), Event::FileCleanedUp);
        }
    }

    async fn compact(&self, who: usize) {
        let (host, request, before) =
            (self.any_host(), self.request(who), self.stored(who).unwrap());
        let call = host.sessions.compact(&before.key, &request, Some("the tomatoes"));
        match self.attempt(who, &format!("compact for {}", request.model().window()), call).await {
            Outcome::Done(Some(report)) => self.check_compaction(who, &report),
            Outcome::Done(None) | Outcome::Failed(Error::Compaction(_)) => {
                self.hazards.note(Event::CompactionFailed);
                promises::a_failed_compaction_changes_nothing(&before, &self.stored(who).unwrap());
            }
            _ => {}
        }
    }

    async fn use_checkpoint(&self, who: usize) {
        let (host, before) = (self.any_host(), self.stored(who).unwrap());
        let Some(checkpoint) = self.hazards.pick_any(&before.row.checkpoints()) else { return };
        let (copy, event, outcome) = if self.hazards.chance(50) {
            let call = host.sessions.restore_checkpoint(&before.key, checkpoint.id());
            let outcome = self.attempt(who, "restore a checkpoint", call).await;
            if self.stored(who).unwrap().row.session_id() != before.row.session_id() {
                self.conversation(who).may_go_back = true;
            }
            (who, Event::CheckpointRestored, outcome)
        } else {
            let key = SessionKey::for_agent(
                &before.key.agent().unwrap(),
                &format!("branch:{}", self.issue()),
            );
            let child = self.add_child(who, Address::Key(key.clone()));
            let call = host.sessions.branch_checkpoint(&before.key, checkpoint.id(), &key);
            (
                child,
                Event::CheckpointBranched,
                self.attempt(child, "branch from a checkpoint", call).await,
            )
        };
        let stored = self.audit(copy, false);
        if let Some(session) = self.conversation(copy).session.as_mut() {
            // The checkpoint may be older than any of them.
            session.excluded.clear();
        }
        if outcome.done().is_some() {
            self.hazards.note(event);
            let last = stored.unwrap().history().pop().map(|item| item.message().role());
            // A purge takes the summaries that were written after its message.
            let contents = Contents::of(&self.backend.memory);
            let has_purged = contents.all().any(|(_, text)| text.contains("turnkeep.purged"));
            assert!(
                last == Some(Role::CompactionSummary) || has_purged,
                "a checkpoint does not end at its compaction"
            );
        }
    }

    async fn reset(&self, who: usize) {
        let (host, key) = (self.any_host(), self.key_of(who));
        self.conversation(who).may_end = true;
        if self.attempt(who, "reset", host.sessions.reset(&key)).await.done().is_some() {
            self.hazards.note(Event::ResetByHost);
            assert_eq!(self.stored(who).unwrap().history(), [], "a reset left a history");
        }
    }
}

//! A host's loop for one turn, with all that can come between its steps.

use serde_json::{Value, json};
use turnkeep::{
    Block, EntryId, Error, Flush, FlushOutcome, Message, Prompt, Request, Step, StopReason,
    ToolCall, Turn,
};

use crate::attempt::Outcome;
use crate::event::Event;
use crate::words::{Marker, image};
use crate::world::{Host, World};
use crate::{promises, provider};

const MAX_FAILED_CALLS: usize = 24;

/// Why a turn stops short of a last reply.
pub(crate) enum Stop {
    Finish,
    Abort,
    Abandon,
}

pub(crate) struct Exchange<'a> {
    pub(crate) world: &'a World,
    pub(crate) host: Host,
    pub(crate) who: usize,
    pub(crate) turn: Turn,
    pub(crate) has_sent: bool,
}

impl<'a> Exchange<'a> {
    pub(crate) fn new(world: &'a World, host: Host, who: usize, mut turn: Turn) -> Self {
        world.audit(who, false);
        assert_eq!(turn.key(), &world.session(who).key, "a turn is on another conversation's key");
        turn.set_workspace_instructions("## Red Lines\nLeave the gate shut.\n");
        Self { world, host, who, turn, has_sent: false }
    }

    /// Says whether the model had the last word.
    pub(crate) async fn run(mut self, is_eventful: bool) -> bool {
        let stop = self.converse(is_eventful).await.err();
        let is_answered = stop.is_none();
        self.end(stop.unwrap_or(Stop::Finish)).await;
        is_answered
    }

    async fn converse(&mut self, is_eventful: bool) -> Result<(), Stop> {
        let hazards = &self.world.hazards;
        let question = self.user_message(is_eventful);
        self.append(question, None).await?;
        let mut rounds = if is_eventful { hazards.pick(&[0, 0, 1, 1, 2, 4]) } else { 0 };
        loop {
            if is_eventful && hazards.chance(25) {
                self.interlude().await?;
            }
            let prompt = self.call_model().await?;
            let calls =
                (0..rounds.min(hazards.within(1..4))).map(|_| self.any_call(&prompt)).collect();
            let reply = self.reply(&prompt, calls);
            if is_eventful && hazards.chance(4) {
                let reason = hazards.pick(&[StopReason::Aborted, StopReason::Error]);
                self.append(reply.with_stop_reason(reason), None).await?;
                return Err(if reason == StopReason::Aborted { Stop::Abort } else { Stop::Finish });
            }
            let is_stored = self.append(reply.clone(), None).await?;
            if rounds == 0 {
                return Ok(());
            }
            rounds -= 1;
            self.run_tools(&reply, Marker::of(&reply).filter(|_| is_stored)).await?;
        }
    }

    /// Prepares and recovers until the provider takes a prompt.
    async fn call_model(&mut self) -> Result<Prompt, Stop> {
        let (world, who) = (self.world, self.who);
        for _ in 0..MAX_FAILED_CALLS {
            let request = self.request();
            let what =
                format!("prepare for {} in {}", request.model().id(), request.model().window());
            let outcome = world.attempt(who, &what, self.turn.prepare(&request)).await;
            let is_given_up = matches!(
                outcome,
                Outcome::Failed(Error::Compaction(_) | Error::TooManyBytes { .. })
            );
            let prompt = match self.settle(outcome)? {
                Some(Step::Send(prompt)) => prompt,
                Some(Step::Flush(flush)) => {
                    self.flush(flush, &request).await?;
                    continue;
                }
                _ if is_given_up => return Err(Stop::Finish),
                _ => continue,
            };
            self.check_prompt(&prompt);
            let tokens = provider::tokens_of(&prompt, &world.setup.estimator(prompt.model()));
            let Some(failure) = provider::refusal(&prompt, tokens, &world.hazards) else {
                return Ok(prompt);
            };
            world.hazards.note(Event::ProviderRefused);
            let outcome = world
                .attempt(who, &format!("recover from {failure}"), self.turn.recover(failure))
                .await;
            if matches!(outcome, Outcome::Failed(Error::Provider { .. })) {
                return Err(Stop::Finish);
            }
            world.hazards.note_if(self.settle(outcome)?.is_some(), Event::Recovered);
        }
        panic!("the retries of a turn never ended");
    }

    /// After a call that did not return, looks at what it left, and either drops the turn or goes on.
    pub(crate) fn settle<T>(&self, outcome: Outcome<T>) -> Result<Option<T>, Stop> {
        let (world, is_dropped) = (self.world, matches!(outcome, Outcome::Dropped));
        let done = outcome.done();
        if done.is_none() {
            world.audit(self.who, true);
            if world.hazards.chance(25) {
                return Err(Stop::Abandon);
            }
            world.hazards.note_if(is_dropped, Event::WentOnAfterDrop);
        }
        Ok(done)
    }

    /// For calls that have brought the turn up to date with storage.
    pub(crate) fn check_branch(&self) {
        self.world.follow(self.who, self.turn.row(), self.turn.branch());
        promises::the_context_is_what_was_said(&self.world.session(self.who), self.turn.branch());
    }

    /// Says whether the message is stored.
    async fn append(&mut self, message: Message, answers: Option<Marker>) -> Result<bool, Stop> {
        let (world, who, marker) = (self.world, self.who, Marker::of(&message).unwrap());
        let what =
            format!("append {marker:?}, {:?} of {} bytes", message.role(), message.json_len());
        if world.hazards.chance(20) {
            return self.append_once(marker, message, answers, &what).await.map(|()| true);
        }
        let outcome = world.attempt(who, &what, self.turn.append(message.clone())).await;
        let entry_id = match &outcome {
            Outcome::Done(id) => Some(id.clone()),
            _ => self.stored_id(marker),
        };
        let is_stored = entry_id.is_some();
        self.note_stored(entry_id, message, answers);
        if self.settle(outcome)?.is_some() {
            self.check_branch();
        }
        Ok(is_stored)
    }

    /// Repeats the call until it returns, as a channel that delivers at least once does.
    async fn append_once(
        &mut self,
        marker: Marker,
        message: Message,
        answers: Option<Marker>,
        what: &str,
    ) -> Result<(), Stop> {
        let (world, id, mut was_stored) =
            (self.world, EntryId::new(format!("m{}", marker.0)), false);
        loop {
            let call = self.turn.append_once(id.clone(), message.clone());
            let outcome = world.attempt(self.who, &format!("{what} once"), call).await;
            if let Outcome::Done(is_new) = outcome {
                assert_eq!(is_new, !was_stored, "append_once misreports");
                world.hazards.note_if(was_stored, Event::AppendRepeated);
            }
            if !was_stored
                && (matches!(outcome, Outcome::Done(_)) || self.stored_id(marker).is_some())
            {
                was_stored = true;
                self.note_stored(Some(id.clone()), message.clone(), answers);
            }
            if self.settle(outcome)?.is_some() && world.hazards.chance(80) {
                return Ok(());
            }
        }
    }

    /// Any call may first complete a move to a successor, so the row is read before the model is told.
    fn note_stored(&self, entry_id: Option<EntryId>, message: Message, answers: Option<Marker>) {
        let Some(entry_id) = entry_id else { return };
        self.world.follow_row(self.who, self.turn.row());
        self.world.session(self.who).add(entry_id, message, answers);
    }

    pub(crate) fn stored_id(&self, marker: Marker) -> Option<EntryId> {
        self.world.stored(self.who)?.in_view(marker)?.entry_id().cloned()
    }

    pub(crate) fn request(&self) -> Request {
        let request = self.world.request(self.who);
        let tools = [request.tools(), &self.host.sessions.engine_tools()].concat();
        request.with_tools(tools)
    }

    fn user_message(&self, may_be_odd: bool) -> Message {
        let hazards = &self.world.hazards;
        let bytes =
            if may_be_odd && hazards.chance(3) { 9000 } else { hazards.pick(&[20, 60, 300, 900]) };
        let mut blocks = vec![Block::text(self.world.marker_for(self.who).text(bytes, hazards))];
        if may_be_odd && hazards.chance(10) {
            blocks.push(image(hazards));
        }
        Message::user_blocks(blocks)
    }

    fn reply(&self, prompt: &Prompt, calls: Vec<(&str, Value)>) -> Message {
        let (marker, estimator) =
            (self.world.marker_for(self.who), self.world.setup.estimator(prompt.model()));
        provider::reply(prompt, marker, calls, &estimator, &self.world.hazards)
    }

    fn any_call<'p>(&self, prompt: &'p Prompt) -> (&'p str, Value) {
        let hazards = &self.world.hazards;
        let names: Vec<_> = prompt.tools().iter().map(|tool| tool.name()).collect();
        let name =
            hazards.pick_any(&names).filter(|_| hazards.chance(95)).unwrap_or("no such tool!");
        (name, json!({"path": "beds.toml"}))
    }

    async fn run_tools(&mut self, reply: &Message, called_by: Option<Marker>) -> Result<(), Stop> {
        let hazards = &self.world.hazards;
        hazards.note(Event::ToolLoop);
        for call in reply.tool_calls() {
            match hazards.within(0..50) {
                0 => {
                    hazards.note(Event::CallLeftOpen);
                    return Err(if hazards.chance(50) { Stop::Abort } else { Stop::Abandon });
                }
                1 => continue,
                2 | 3 => {
                    hazards.note(Event::Steered);
                    let steering = self.user_message(true);
                    self.append(steering, None).await?;
                }
                _ => {}
            }
            let result = self.run_tool(call).await?;
            self.append(result, called_by).await?;
        }
        Ok(())
    }

    async fn run_tool(&mut self, call: ToolCall<'_>) -> Result<Message, Stop> {
        let (world, hazards) = (self.world, &self.world.hazards);
        let marker = world.marker_for(self.who);
        if let Some(answer) = self.ask_engine(call.name()).await? {
            return Ok(Message::tool_result(call.id(), call.name(), format!("{marker} {answer}")));
        }
        let bytes = if hazards.chance(4) { 20_000 } else { hazards.pick(&[20, 300, 700, 1500]) };
        hazards.note_if(bytes > 10_000, Event::HugeResult);
        let mut blocks = vec![Block::text(marker.text(bytes, hazards))];
        blocks.extend(hazards.chance(8).then(|| image(hazards)));
        let result = Message::tool_result(call.id(), call.name(), "").with_blocks(blocks);
        Ok(result.with_field("isError", hazards.chance(10)))
    }

    /// Has `recall` look for something that was said. Any other engine's tool ignores its arguments.
    async fn ask_engine(&mut self, name: &str) -> Result<Option<String>, Stop> {
        let (world, who) = (self.world, self.who);
        let wanted = {
            let session = world.session(who);
            // Its search passes over its own answers.
            let is_fit = |marker: &Marker| {
                let tool = session.said[marker].message.tool_name().unwrap_or_default();
                !session.excluded.contains_key(marker) && !tool.starts_with("recall")
            };
            world.hazards.pick_any(&session.line.iter().copied().filter(is_fit).collect::<Vec<_>>())
        };
        let Some(wanted) = wanted.filter(|_| name != "read") else { return Ok(None) };
        let entry_id = world.session(who).said[&wanted].entry_id.clone();
        let arguments = json!({"query": wanted.to_string(), "id": entry_id});
        let asking = Message::assistant_blocks([Block::tool_call("ask", name, arguments)]);
        let call = self.turn.run_engine_tool(asking.tool_calls().next().unwrap());
        let outcome = world.attempt(who, &format!("run {name} for {wanted:?}"), call).await;
        let Some(answer) = self.settle(outcome)?.flatten() else { return Ok(None) };
        let answer = answer.text().into_owned();
        let session = &mut *world.session(who);
        promises::conversations_stay_apart(session, "an engine's answer", &answer);
        let is_recalled = Marker::all_in(&answer).any(|marker| marker == wanted);
        // A rewrite gives later entries new ids, which the model must search for.
        let is_id_stale =
            name == "recall_expand" && session.said.values().any(|said| said.is_replaced);
        let must_recall = world.setup.recalls_everything() && !is_id_stale;
        assert!(is_recalled || !must_recall, "{name} did not find a message\n{wanted:?}: {answer}");
        world.hazards.note_if(is_recalled, Event::Recalled);
        // Spoilt, or a quotation would pass for the message itself.
        Ok(Some(answer.replace("zq", "z-")))
    }

    async fn flush(&mut self, mut flush: Flush, request: &Request) -> Result<(), Stop> {
        let (world, who) = (self.world, self.who);
        self.check_branch();
        if world.hazards.chance(30) {
            world.hazards.note(Event::FlushDeclined);
            return Ok(());
        }
        let mut result = FlushOutcome::Done;
        for calls in [vec![("read", json!({}))], vec![]] {
            let Ok(prompt) = flush.prompt(request) else {
                result = FlushOutcome::Failed;
                break;
            };
            self.check_request(&prompt, true);
            let reply = self.reply(&prompt, calls);
            flush.append(reply.clone());
            for call in reply.tool_calls() {
                flush.append(Message::tool_result(call.id(), call.name(), "Saved."));
            }
            world.hazards.note(Event::FlushRun);
        }
        let outcome =
            world.attempt(who, "report a flush", self.turn.report_flush(flush, result)).await;
        self.settle(outcome).map(drop)
    }

    async fn end(self, stop: Stop) {
        let Self { world, who, turn, has_sent, .. } = self;
        let outcome = match stop {
            Stop::Finish => world.attempt(who, "finish", turn.finish()).await,
            Stop::Abort => {
                world.hazards.note(Event::TurnAborted);
                world.attempt(who, "abort", turn.abort()).await
            }
            Stop::Abandon => {
                world.hazards.note(Event::TurnDropped);
                world.conversation(who).note_mishap();
                return world.log(format!("  c{who} drops the turn"));
            }
        };
        let Some(mut report) = outcome.done() else { return };
        world.hazards.note(Event::TurnFinished);
        let has_cleaned = report.maintenance().iter().any(|pass| !pass.plan().files().is_empty());
        world.hazards.note_if(has_cleaned, Event::FileCleanedUp);
        world.hazards.note_if(report.quarantine().is_some(), Event::EngineQuarantined);
        world.hazards.note_if(report.is_second_sender(), Event::SharedSession);
        report.compactions().iter().for_each(|compaction| world.check_compaction(who, compaction));
        // In a race, the next turn may have sent a prompt of its own by now.
        if let Some(prompt) = world.conversation(who).last_prompt() {
            prompt.is_on_record |= has_sent && !world.is_racing.get();
        }
        match (report.take_background(), world.hazards.within(0..10)) {
            (Some(work), 0..4) => world.run_background(who, "work in the background", work).await,
            (Some(work), 4..8) => world.spawned.borrow_mut().push((who, work)),
            _ => {}
        }
    }
}

//! What a host may do in the middle of a turn, beside talking.

use turnkeep::context::{Replacements, SubagentEnd};
use turnkeep::transcript::Item;
use turnkeep::{Block, Role, Subagent};
use turnkeep_compaction::internal::pins;
use turnkeep_context::internal::CutLog;

use crate::attempt::Outcome;
use crate::event::Event;
use crate::exchange::{Exchange, Stop};
use crate::model::Address;
use crate::promises::markers;
use crate::provider::any_request;
use crate::words::Marker;

impl Exchange<'_> {
    pub(crate) async fn interlude(&mut self) -> Result<(), Stop> {
        match self.world.hazards.within(0..12) {
            0..3 => self.change_pins().await,
            3..5 => self.exclude().await,
            5..7 => self.rewrite().await,
            7 => self.compact().await,
            8 => Box::pin(self.spawn()).await,
            _ => {
                self.world.hazards.note(Event::ModelSwitched);
                self.world.conversation(self.who).request = any_request(&self.world.hazards);
                Ok(())
            }
        }
    }

    async fn change_pins(&mut self) -> Result<(), Stop> {
        let (world, who, request) = (self.world, self.who, self.request());
        let mut changed = world.session(who).pins.clone();
        let (event, outcome) = if !changed.is_empty() && world.hazards.chance(40) {
            let pin = changed.remove(world.hazards.within(0..changed.len()));
            // The note that showed the pin leaves the history.
            if let Some(prompt) = world.conversation(who).last_prompt() {
                prompt.was_rewritten_since = true;
            }
            (Event::Unpinned, world.attempt(who, "unpin", self.turn.unpin(&pin)).await)
        } else {
            let pin = world.marker_for(who).text(world.hazards.pick(&[20, 150]), &world.hazards);
            changed.push(pin.clone());
            (Event::Pinned, world.attempt(who, "pin", self.turn.pin(&pin, &request)).await)
        };
        if matches!(outcome, Outcome::Done(()))
            || pins(&world.stored(who).unwrap().context) == changed
        {
            world.hazards.note(event);
            world.session(who).pins = changed;
        }
        self.settle(outcome).map(drop)
    }

    /// Takes a message that no summary can have quoted yet.
    async fn exclude(&mut self) -> Result<(), Stop> {
        let (world, who) = (self.world, self.who);
        let is_fresh = |marker, _: &Item| {
            let session = world.session(who);
            session.line[session.compacted..].contains(&marker)
        };
        let Some((marker, item)) = self.any_message(is_fresh) else { return Ok(()) };
        let entry_id = item.entry_id().unwrap();
        let outcome =
            world.attempt(who, &format!("exclude {marker:?}"), self.turn.exclude(entry_id)).await;
        let is_stored = || CutLog::of(&world.stored(who).unwrap().context).is_excluded(entry_id);
        if matches!(outcome, Outcome::Done(())) || is_stored() {
            world.hazards.note(Event::Excluded);
            world.session(who).excluded.insert(marker, world.step.get());
        }
        self.settle(outcome).map(drop)
    }

    async fn rewrite(&mut self) -> Result<(), Stop> {
        let (world, who) = (self.world, self.who);
        let is_input = |_, item: &Item| item.message().role() != Role::Assistant;
        let Some((old, item)) = self.any_message(is_input) else { return Ok(()) };
        let new = world.marker_for(who);
        let message = item.message().with_blocks([Block::text(new.text(40, &world.hazards))]);
        let replacements = Replacements::new([(item.entry_id().unwrap().clone(), message.clone())]);
        let what = format!("rewrite {old:?} as {new:?}");
        let outcome = world.attempt(who, &what, self.turn.rewrite(replacements)).await;
        match self.stored_id(new) {
            Some(entry_id) => {
                world.hazards.note(Event::Rewritten);
                world.follow_row(who, self.turn.row());
                world.session(who).replace(old, entry_id, message);
            }
            None => assert!(!matches!(outcome, Outcome::Done(_)), "a rewrite was lost"),
        }
        self.settle(outcome).map(drop)
    }

    async fn compact(&mut self) -> Result<(), Stop> {
        let request = self.request();
        let outcome =
            self.world.attempt(self.who, "compact", self.turn.compact(&request, None)).await;
        if self.settle(outcome)?.is_some() {
            self.check_branch();
        }
        Ok(())
    }

    async fn spawn(&mut self) -> Result<(), Stop> {
        let (world, who, wants_fork) = (self.world, self.who, self.world.hazards.chance(60));
        let subagent = if wants_fork { Subagent::forked() } else { Subagent::isolated() };
        let outcome =
            world.attempt(who, &format!("spawn {subagent:?}"), self.turn.spawn(subagent)).await;
        let Some(turn) = self.settle(outcome)? else { return Ok(()) };
        let key = turn.key().clone();
        let child = world.add_child(who, Address::Key(key.clone()));
        let exchange = Exchange::new(world, self.host.clone(), child, turn);

        let history = world.stored(who).unwrap().history();
        let has_reply = history.iter().any(|item| item.message().role() == Role::Assistant);
        let inherited = world.session(child).line.clone();
        if wants_fork && (has_reply || !inherited.is_empty()) {
            world.hazards.note(Event::SubagentForked);
            assert_eq!(inherited, markers(&history), "a fork differs from its parent");
        } else {
            world.hazards.note(Event::SubagentIsolated);
            assert_eq!(inherited, [], "an isolated subagent has a history");
        }
        exchange.run(false).await;
        let ending = self.host.sessions.end_subagent(&key, SubagentEnd::Completed);
        world.attempt(child, "end the subagent", ending).await;
        Ok(())
    }

    /// One of the messages that are in view, by what is stored.
    fn any_message(&self, is_fit: impl Fn(Marker, &Item) -> bool) -> Option<(Marker, Item)> {
        let context = self.world.audit(self.who, true)?.context;
        let marked = context
            .items()
            .iter()
            .filter_map(|item| Some((Marker::of(item.message())?, item.clone())));
        let fit: Vec<_> = marked.filter(|(marker, item)| is_fit(*marker, item)).collect();
        self.world.hazards.pick_any(&fit)
    }
}

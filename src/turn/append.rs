//! What a host writes during a turn.

use serde_json::Value;
use turnkeep_compaction::PinChange;
use turnkeep_compaction::internal::{pins, preserved};
use turnkeep_context::internal::CutRecord;
use turnkeep_context::{Maintained, Replacements, Request};
use turnkeep_session_store::Row;
use turnkeep_session_store::internal::RowFlag;
use turnkeep_transcript::{Draft, EntryId, Message, Role, ToolCall};

use super::Turn;
use crate::Error;

impl Turn {
    /// Stores a message. Once this returns, the message survives the end of the process.
    ///
    /// If it fails, the session is as it was, unless a database's answer was lost on the way. Then,
    /// and if its future is dropped, the message is stored whole or not at all, and only
    /// [`append_once`](Self::append_once) is safe to repeat.
    ///
    /// A reply that names no model is stored as from the one that was last prepared for.
    pub async fn append(&mut self, message: Message) -> Result<EntryId, Error> {
        let draft = self.draft(message);
        let (id, _) = self.session.append(draft).await?;
        self.note_stored(&id);
        Ok(id)
    }

    /// Stores a message under the host's own id, such as a channel's message id, unless the
    /// transcript has that id already, or the one that it succeeded. Says whether it was stored now.
    pub async fn append_once(
        &mut self,
        id: impl Into<EntryId>,
        message: Message,
    ) -> Result<bool, Error> {
        let draft = self.draft(message).with_id(id.into());
        let (id, is_new) = self.session.append(draft).await?;
        if is_new {
            self.note_stored(&id);
        }
        Ok(is_new)
    }

    /// Stores any kind of entry: a label, a change of model, state of the host's own, or a move to
    /// another place in the tree, with or without a summary of the branch that is left.
    pub async fn append_entry(&mut self, draft: Draft) -> Result<EntryId, Error> {
        let leaf = self.branch().leaf().cloned();
        let (id, is_new) = self.session.append(draft).await?;
        if is_new && self.branch().leaf() != leaf.as_ref() {
            self.note_stored(&id);
        }
        Ok(id)
    }

    /// Replaces messages, by appending a copy of the branch from the first of them on. The old
    /// entries stay in the transcript.
    pub async fn rewrite(&mut self, replacements: Replacements) -> Result<Maintained, Error> {
        self.session.rewrite(replacements).await
    }

    /// Leaves one entry out of all later prompts and summaries. It stays in the transcript, where
    /// history pages, search and recall still find it.
    pub async fn exclude(&mut self, id: &EntryId) -> Result<(), Error> {
        self.session.reconcile().await?;
        if !self.branch().items().iter().any(|item| item.entry_id() == Some(id)) {
            return Err(Error::NoEntry { id: id.clone() });
        }
        self.session.append_record(&CutRecord::exclude(id.clone())).await
    }

    /// Has every later compaction carry `text` word for word, whatever the summariser writes.
    ///
    /// Fails if the pins together would leave the model of `request` no room.
    pub async fn pin(&mut self, text: &str, request: &Request) -> Result<(), Error> {
        self.session.reconcile().await?;
        let call = self.session.shared().model_call(request)?;
        preserved(self.branch()).check_pin(text, call.budget(), call.estimator())?;
        self.session.set_flag(RowFlag::HasPreservedText, true).await?;
        self.change_pins(PinChange::Pin(text.to_owned())).await
    }

    /// Ends a pin, or a rule that the user gave, from the next compaction on.
    pub async fn unpin(&mut self, text: &str) -> Result<(), Error> {
        self.change_pins(PinChange::Unpin(text.to_owned())).await
    }

    /// The texts that are pinned, oldest first.
    pub fn pins(&self) -> Vec<String> {
        pins(self.branch())
    }

    /// The rules that compactions have found in the user's own words, oldest first.
    pub fn standing_rules(&self) -> Vec<String> {
        preserved(self.branch()).rules().to_vec()
    }

    /// Changes the session's row. `change` runs again if another writer changed the row first.
    pub async fn update_row(
        &mut self,
        mut change: impl FnMut(&mut Row) -> Result<(), turnkeep_session_store::Error> + Send,
    ) -> Result<(), Error> {
        self.session.reconcile().await?;
        let now = self.session.shared().now();
        self.session.try_update_row(|row| Ok(change(row).map(|()| row.touch(now))?)).await
    }

    /// Runs a call of one of [`Sessions::engine_tools`](crate::Sessions::engine_tools), and gives
    /// the result to append. `None` means that the tool is the host's own.
    pub async fn run_engine_tool(&mut self, call: ToolCall<'_>) -> Result<Option<Message>, Error> {
        let arguments: Value = serde_json::from_str(call.arguments()).unwrap_or_default();
        let (engine, mut view) = self.engine_and_view();
        let reply = engine.call_tool(call.name(), &arguments, &mut view).await?;
        Ok(reply.map(|reply| match reply.is_error() {
            true => Message::tool_error(call.id(), call.name(), reply.text()),
            false => Message::tool_result(call.id(), call.name(), reply.text()),
        }))
    }

    async fn change_pins(&mut self, change: PinChange) -> Result<(), Error> {
        let draft = Draft::custom(PinChange::CUSTOM_TYPE, serde_json::json!(change));
        self.session.append(draft).await.map(drop)
    }

    fn draft(&self, mut message: Message) -> Draft {
        if message.role() == Role::Assistant
            && message.model().is_none()
            && let Some(call) = &self.state.call
        {
            let model = call.request().model();
            message = message.with_model(model.api().as_str(), model.provider(), model.id());
        }
        Draft::message(message)
    }

    fn note_stored(&mut self, id: &EntryId) {
        let newest = self.branch().items().last();
        let Some(item) = newest.filter(|item| item.entry_id() == Some(id)).cloned() else { return };
        self.planner.on_reply(item.message());
        self.engine.record(item);
    }
}

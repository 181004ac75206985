//! The host's writes during a turn: messages, other entries, pins and the row.

use std::slice;

use serde_json::Value;
use turnkeep_compaction::PinChange;
use turnkeep_compaction::internal::{pins, preserved};
use turnkeep_context::internal::CutRecord;
use turnkeep_context::{Maintained, Replacements, Request};
use turnkeep_session_store::Row;
use turnkeep_session_store::internal::{Receipt, RowFlag};
use turnkeep_transcript::{Draft, EntryId, Message, Role, ToolCall};

use super::Turn;
use crate::Error;

impl Turn {
    /// Appends a message, and returns its id. Once this returns, it survives the end of the
    /// process.
    ///
    /// A reply that names no model is stored as from the one that was last prepared for.
    ///
    /// # Errors
    ///
    /// [`Error::Transcript`] if the message is too long or too deeply nested: shorten it.
    /// [`Error::Storage`] if the backend fails or the lease is lost.
    ///
    /// After an error the session is as it was, unless a database's answer was lost on the way.
    /// Then, and if the future is dropped, the message is stored whole or not at all, and only
    /// [`append_once`](Self::append_once) is safe to retry.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// let id = turn.append(Message::user("And of Sweden?")).await?;
    /// assert_eq!(turn.branch().leaf(), Some(&id));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn append(&mut self, message: Message) -> Result<EntryId, Error> {
        let draft = self.draft(message);
        let (id, _) = self.session.append(draft).await?;
        self.note_stored(slice::from_ref(&id));
        Ok(id)
    }

    /// Appends many messages in one write, and returns their ids. It is the way to import a history.
    ///
    /// # Errors
    ///
    /// As for [`append`](Self::append). If any message is refused, none is stored. A crash or a dropped
    /// future may leave the first few.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// let ids = turn.append_all([Message::user("And of Sweden?"), Message::assistant("Stockholm.")]).await?;
    /// assert_eq!(turn.branch().leaf(), ids.last());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    #[doc(alias = "import", alias = "extend")]
    pub async fn append_all(
        &mut self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Vec<EntryId>, Error> {
        let drafts = messages.into_iter().map(|message| self.draft(message)).collect();
        let ids = self.session.append_all(drafts).await?;
        self.note_stored(&ids);
        Ok(ids)
    }

    /// Appends a message idempotently under the host's own id, and returns whether it was new.
    ///
    /// The id may be a channel's message id. Nothing is stored if the transcript, or the one that
    /// it succeeded, has that id already.
    ///
    /// The conversation's last 32 user messages are known after a reset too, by their id and text, unless
    /// their turn failed or was never finished. For the reset trigger itself, use
    /// [`Inbound::with_message_id`](crate::Inbound::with_message_id).
    ///
    /// # Errors
    ///
    /// [`Error::IdTaken`] if the id is that of another user message, which a fork has copied.
    /// [`Error::Transcript`] if the id is empty, or the message is too long or too deeply nested.
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`, and begin a new turn
    /// if it is `LeaseLost`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Message;
    ///
    /// assert!(turn.append_once("telegram-812", Message::user("And of Sweden?")).await?);
    /// assert!(!turn.append_once("telegram-812", Message::user("And of Sweden?")).await?);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn append_once(
        &mut self,
        id: impl Into<EntryId>,
        message: Message,
    ) -> Result<bool, Error> {
        let id = id.into();
        let receipt = receipt_for(&id, &message);
        if receipt.as_ref().is_some_and(|receipt| self.row().has_receipt(receipt)) {
            return Ok(false);
        }
        let draft = self.draft(message).with_id(id);
        let (id, is_new) = self.session.append(draft).await?;
        if is_new {
            self.note_stored(slice::from_ref(&id));
        } else if receipt.is_some()
            && self.row().forked_from_parent() == Some(true)
            && let Some(copied) = self.session.inherited(&id).await?
            && receipt_for(&id, &copied) != receipt
        {
            return Err(Error::IdTaken { id });
        }
        self.state.receipts.extend(receipt);
        Ok(is_new)
    }

    /// Appends an entry of any kind, and returns its id.
    ///
    /// It may be a label, a change of model, state of the host's own, or a move to another place in
    /// the tree, with or without a summary of the branch that is left.
    ///
    /// # Errors
    ///
    /// [`Error::Transcript`] if the entry refers to an unknown id, or is too long or too deeply
    /// nested: correct it. [`Error::Storage`] as for [`append`](Self::append).
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Draft;
    ///
    /// turn.append_entry(Draft::thinking_level_change("high")).await?;
    /// assert_eq!(turn.branch().thinking_level(), Some("high"));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn append_entry(&mut self, draft: Draft) -> Result<EntryId, Error> {
        let leaf = self.branch().leaf().cloned();
        let (id, is_new) = self.session.append(draft).await?;
        if is_new && self.branch().leaf() != leaf.as_ref() {
            self.note_stored(slice::from_ref(&id));
        }
        Ok(id)
    }

    /// Replaces messages, by appending a copy of the branch from the first of them on. The old
    /// entries stay in the transcript, so remove a secret with [`Sessions::purge`](crate::Sessions::purge).
    ///
    /// # Errors
    ///
    /// [`Error::NoEntry`] if a message is out of the model's view, where a summary would go on repeating
    /// it: purge it, or rewind to it. [`Error::Transcript`] if the transcript is unreadable or cannot
    /// take a replacement.
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`, and begin a new turn
    /// if it is `LeaseLost`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Message, context::Replacements};
    ///
    /// let id = turn.append(Message::user("And of Swedn?")).await?;
    /// turn.rewrite(Replacements::new([(id, Message::user("And of Sweden?"))])).await?;
    /// assert_eq!(turn.branch().items()[2].message().text(), "And of Sweden?");
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn rewrite(&mut self, replacements: Replacements) -> Result<Maintained, Error> {
        for id in replacements.ids() {
            if self.session.is_out_of_view(id).await? {
                return Err(Error::NoEntry { id: id.clone() });
            }
        }
        self.session.rewrite(replacements).await
    }

    /// Excludes one entry from all later prompts and summaries.
    ///
    /// It stays in the transcript, where history pages, search and recall still find it. To delete it,
    /// use [`Sessions::purge`](crate::Sessions::purge).
    ///
    /// # Errors
    ///
    /// [`Error::NoEntry`] if the entry is not in the live context, so there is nothing to exclude.
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`, and begin a new turn
    /// if it is `LeaseLost`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Message, Step};
    ///
    /// let id = turn.append(Message::user("Sorry, wrong chat.")).await?;
    /// turn.append(Message::user("And of Sweden?")).await?;
    /// turn.exclude(&id).await?;
    /// let Step::Send(prompt) = turn.prepare(&request).await? else { unreachable!() };
    /// assert!(prompt.messages().all(|message| !message.text().contains("wrong chat")));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn exclude(&mut self, id: &EntryId) -> Result<(), Error> {
        self.session.reconcile().await?;
        if !self.branch().items().iter().any(|item| item.entry_id() == Some(id)) {
            return Err(Error::NoEntry { id: id.clone() });
        }
        let record = CutRecord::exclude_from(self.branch().items(), id.clone());
        self.session.append_record(&record).await
    }

    /// Pins `text`, so that every prompt from the next one on has it verbatim, whatever a
    /// summariser writes.
    ///
    /// # Errors
    ///
    /// [`Error::Compaction`] if the pins together would leave the model of `request` no room:
    /// shorten the text or [`unpin`](Self::unpin) another. [`Error::Storage`] if the backend fails:
    /// retry if it is `Unavailable`, and begin a new turn if it is `LeaseLost`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_turn)]
    /// use turnkeep::CompactionReport;
    ///
    /// turn.pin("The booking code is QX-4471.", &request).await?;
    /// let report: CompactionReport = turn.compact(&request, None).await?.expect("a long history");
    /// assert!(report.summary().unwrap().contains("The booking code is QX-4471."));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn pin(&mut self, text: &str, request: &Request) -> Result<(), Error> {
        self.session.reconcile().await?;
        let call = self.session.model_call(request)?;
        preserved(self.branch()).check_pin(text, call.budget(), call.estimator())?;
        self.session.set_flag(RowFlag::HasPreservedText, true).await?;
        self.change_pins(PinChange::Pin(text.to_owned())).await
    }

    /// Removes a pin, or a standing rule that the user gave. If the current summary holds it,
    /// the next prompt says that it no longer applies.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] if the backend fails: retry if it is `Unavailable`, and begin a new turn
    /// if it is `LeaseLost`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Api, Model, Request};
    ///
    /// let request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 128_000));
    /// turn.pin("The booking code is QX-4471.", &request).await?;
    /// turn.unpin("The booking code is QX-4471.").await?;
    /// assert!(turn.pins().is_empty());
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn unpin(&mut self, text: &str) -> Result<(), Error> {
        self.change_pins(PinChange::Unpin(text.to_owned())).await
    }

    /// Returns the pinned texts, oldest first.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::{Api, Model, Request};
    ///
    /// let request = Request::new(Model::new(Api::OpenAiChat, "gpt-4o", 128_000));
    /// turn.pin("The booking code is QX-4471.", &request).await?;
    /// assert_eq!(turn.pins(), ["The booking code is QX-4471."]);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn pins(&self) -> Vec<String> {
        pins(self.branch())
    }

    /// Returns the rules that compactions have found in the user's own words, oldest first.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(long_turn)]
    /// use turnkeep::Message;
    ///
    /// turn.append(Message::user("Never book a flight without asking me.")).await?;
    /// turn.append(Message::assistant("Understood.")).await?;
    /// assert!(turn.standing_rules().is_empty());
    /// turn.compact(&request, None).await?;
    /// assert_eq!(turn.standing_rules(), ["Never book a flight without asking me."]);
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub fn standing_rules(&self) -> Vec<String> {
        preserved(self.branch()).rules().to_vec()
    }

    /// Updates the session's row. `change` is retried if another writer changed the row first.
    ///
    /// # Errors
    ///
    /// [`Error::Row`] if `change` fails, and nothing is stored then. [`Error::Storage`] if the
    /// backend fails: retry if it is `Unavailable`, and begin a new turn if it is `LeaseLost`.
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(turn)]
    /// use turnkeep::Row;
    ///
    /// turn.update_row(|row: &mut Row| row.set("label", "Trip")).await?;
    /// assert_eq!(turn.row().label(), Some("Trip"));
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
    pub async fn update_row(
        &mut self,
        mut change: impl FnMut(&mut Row) -> Result<(), turnkeep_session_store::Error> + Send,
    ) -> Result<(), Error> {
        self.session.reconcile().await?;
        let now = self.session.shared().now();
        self.session.try_update_row(|row| Ok(change(row).map(|()| row.touch(now))?)).await
    }

    /// Runs a call to an engine's tool, and returns the result to append, or `None` for a host's
    /// tool.
    ///
    /// [`Sessions::engine_tools`](crate::Sessions::engine_tools) lists the engine's tools. A
    /// failure of the engine's own becomes an error result for the model.
    ///
    /// # Errors
    ///
    /// [`Error::Storage`] or [`Error::Transcript`] if the engine's read or write of the session
    /// fails. Retry if the backend is `Unavailable`, or append a [`Message::tool_error`].
    ///
    /// # Examples
    ///
    /// ```
    #[doc = given!(sessions)]
    /// use turnkeep::{Block, Message, context::RecallEngine};
    ///
    /// sessions.engines().select(RecallEngine::ID);
    /// let mut turn = sessions.begin(&inbound).await?;
    /// let query = serde_json::json!({"query": "Oslo"});
    /// let reply = Message::assistant_blocks([Block::tool_call("call_1", "recall_search", query)]);
    /// for call in reply.tool_calls() {
    ///     let result = turn.run_engine_tool(call).await?.expect("an engine's tool");
    ///     assert!(result.text().contains("Oslo."));
    /// }
    /// # Ok::<(), turnkeep::Error>(()) }).unwrap();
    /// ```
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
        Draft::message(self.planner.stamp(message))
    }

    /// Tells the planner and the engine of the messages among these entries, which were just appended.
    fn note_stored(&mut self, ids: &[EntryId]) {
        let items = self.session.branch().items();
        let newest = &items[items.len().saturating_sub(ids.len())..];
        for (item, _) in newest.iter().zip(ids).filter(|(item, id)| item.entry_id() == Some(id)) {
            self.planner.on_reply(item.message());
            self.state.usage = self.state.usage + item.message().usage().unwrap_or_default();
            self.engine.record(item.clone());
        }
    }
}

/// Returns the receipt for a user's message. Nothing else is delivered by a channel.
fn receipt_for(id: &EntryId, message: &Message) -> Option<Receipt> {
    (message.role() == Role::User).then(|| Receipt::of_message(id.as_str(), &message.text()))
}
